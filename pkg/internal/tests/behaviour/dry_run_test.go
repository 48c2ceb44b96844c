package behaviour

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

type countedBlobs struct {
	blob.Store
	puts int
}

func (c *countedBlobs) Put(ctx context.Context, key string, data []byte) error {
	c.puts++
	return c.Store.Put(ctx, key, data)
}

func TestADryRunRefusesWhatTheCommitRefusesAndWritesNothing(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		var metered meteredStore
		var blobs countedBlobs
		n := c.Add("shop", shop+`
users: [{name: relay}]
grants: [{name: a, user: relay, rights: [receive], queue: orders}, {name: b, user: relay, rights: [write], table: stock}]`,
			metered.install, func(config *broker.Config) { blobs.Store, config.Blobs = config.Blobs, &blobs })
		order := parley.Message{Type: "Order", JSON: json.RawMessage(`{"id": 1}`)}
		n.Open(parley.BeginRequest{From: "Web", To: "Orders", Contract: "Ordering", Messages: []parley.Message{order}})
		batch := n.Take("orders")
		reply := func(message parley.Message) []parley.Op {
			return []parley.Op{{Send: &parley.SendRequest{Handle: batch.Messages[0].Handle, Messages: []parley.Message{message}}}}
		}
		puts := func(count int) (ops []parley.Op) {
			for i := range count {
				ops = append(ops, parley.Op{Put: &parley.PutOp{Table: "stock", Item: fmt.Appendf(nil, `{"id": %d}`, i)}})
			}
			return ops
		}
		commit := func(ops []parley.Op, dryRun bool) error {
			relay := access.WithCaller(t.Context(), access.User("relay"))
			return ErrorOf(n.Commit(relay, parley.CommitRequest{Lease: batch.Lease, Ops: ops, DryRun: dryRun}, ""))
		}
		for name, ops := range map[string][]parley.Op{
			"contract":   reply(parley.Text("", "x")),
			"type":       reply(parley.Text("Nonsense", "x")),
			"direction":  reply(order),
			"validation": reply(parley.Text("Note", "<a>")),
			"body size":  reply(parley.Text("Receipt", strings.Repeat("x", 4<<20+1))),
			"rights":     {{Begin: &parley.BeginRequest{From: "Orders", To: "Payroll"}}},
			"items":      puts(98),
		} {
			dry, wet := commit(ops, true), commit(ops, false)
			if dry == nil || wet == nil || dry.Error() != wet.Error() {
				t.Fatalf("%s: the dry run gives %v and the commit %v", name, dry, wet)
			}
		}
		large := reply(parley.Text("Receipt", strings.Repeat("x", 1<<20)))
		writes := metered.writes.Load()
		Check(t, commit(large, true))
		Check(t, commit(puts(97), true))
		Equal(t, [2]int{int(metered.writes.Load() - writes), blobs.puts}, [2]int{0, 0})
		n.Expect("web")
		Check(t, commit(large, false))
		Equal(t, len(n.Read("web")), 1)
	})
}
