package formats

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

var asRelay = parley.ReceiveRequest{Queue: "orders", Source: "shop", LeaseSeconds: 3600}

// relayFixture is an instance with a procedure, whose one slot is taken, and a reported problem.
type relayFixture struct {
	Lease string
	Now   time.Time
	Items []store.Item
}

func TestWriteRelay(t *testing.T) {
	needsWriteFlag(t)
	n := NewCluster(t, Memory).Add("shop", `
queues: [{name: web}, {name: orders, max_attempts: 1, activation: {procedure: take_order, source: shop}}]
services: [{name: Web, queue: web}, {name: Orders, queue: orders, contracts: [DEFAULT]}]`)
	for _, key := range []string{"first", "second"} {
		Must(n.Send(AsAdmin(t), parley.SendRequest{From: "Web", To: "Orders", Key: key, Messages: Texts(key)}, ""))(t)
	}
	Must(n.ReportProblem(AsAdmin(t), parley.ProblemRequest{Source: "shop", Code: "send_refused", Queue: "web", Message: "held"}))(t)
	lease := Must(n.Receive(AsAdmin(t), asRelay))(t).Lease
	fixture := relayFixture{lease, n.Now(), n.Config.Store.(*memory.Store).Items()}
	writeNew(t, "relay.json", Must(json.Marshal(fixture))(t))
}

func TestACatalogOfFormat2OpensWithItsRelaysLeaseAndProblem(t *testing.T) {
	t.Parallel()
	fixture := parse[relayFixture](t, string(Must(os.ReadFile("testdata/format-2-relay.json"))(t)))
	n := NewCluster(t, Memory).Add("shop", "", func(config *broker.Config) {
		config.Store, config.Clock = memory.Restore(fixture.Items), clock.NewManual(fixture.Now)
	})
	Equal(t, Must(n.Status(AsAdmin(t), parley.StatusOptions{}))(t).Problems[0].Message, "held")
	Equal(t, Must(n.Receive(AsAdmin(t), asRelay))(t).Lease, "")
	Equal(t, Must(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: fixture.Lease}))(t), parley.RollbackResult{Attempts: 1, Parked: true})
	Equal(t, Must(n.Receive(AsAdmin(t), asRelay))(t).Messages[0].Key, "second")
}
