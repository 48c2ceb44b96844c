package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func watchOp(text, fields string) string {
	return fmt.Sprintf(`{"watch": {"service": "Web", "text": %q, %s}}`, text, fields)
}

// expectNotified consumes the notifications in web, each as "text type source info", in any order.
func expectNotified(t *testing.T, n *Node, want ...string) {
	t.Helper()
	var got []string
	for _, message := range n.Read("web") {
		var body parley.QueryNotification
		Equal(t, message.Type, parley.TypeQueryNotification)
		Check(t, message.Decode(&body))
		got = append(got, strings.Join([]string{body.Text, body.Type, body.Source, body.Info}, " "))
	}
	Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func expectNoWatchLeft(t *testing.T, c *Cluster, n *Node) {
	t.Helper()
	c.Settle()
	expectNothingOpen(t, n)
	Equal(t, List(t, n.Dialogs, parley.Filter{State: "CLOSED"}), nil)
	for _, table := range []string{"stock", "lines"} {
		Equal(t, len(Must(n.Config.Store.Query(AsAdmin(t), store.Range{Partition: "watches#" + table, Limit: 1}))(t)), 0)
	}
}

// NOT-1, NOT-2, NOT-3
func TestAWatchFiresOnceForWhatItCoversAndLeavesNoDialog(t *testing.T) {
	onEveryTable(t, func(t *testing.T, c *Cluster, n *Node) {
		Check(t, commitJSON(t, n, "",
			watchOp("key", `"table": "stock", "key": {"id": "ab"}`), watchOp("shorter key", `"table": "stock", "key": {"id": "a"}, "timeout_seconds": 60`),
			watchOp("prefix", `"table": "stock", "prefix": "a"`), watchOp("order", `"table": "lines", "key": {"order": "o"}`)))
		Check(t, commitJSON(t, n, "", putStock(`{"id": "b"}`), `{"check": {"table": "stock", "key": {"id": "ab"}, "if": "absent"}}`,
			`{"put": {"table": "lines", "item": {"order": "other", "line": 1}}}`))
		Refused(t, commitJSON(t, n, "", `{"put": {"table": "stock", "item": {"id": "ab"}, "if": "exists"}}`), parley.ErrConditionFailed, 0)
		expectNotified(t, n)

		Check(t, commitJSON(t, n, "", `{"put": {"table": "stock", "item": {"id": "ab"}, "if": "absent"}}`, `{"delete": {"table": "lines", "key": {"order": "o", "line": 2}}}`))
		expectNotified(t, n, "key change data insert", "prefix change data insert", "order change data delete")
		Check(t, commitJSON(t, n, "", putStock(`{"id": "ab", "left": 1}`)))
		c.Advance(61 * time.Second)
		expectNotified(t, n, "shorter key change timeout expired")
		expectNoWatchLeft(t, c, n)
	})
}

func TestNoChangeSlipsBetweenAReadAndItsWatch(t *testing.T) {
	onEveryTable(t, func(t *testing.T, _ *Cluster, n *Node) {
		Check(t, commitJSON(t, n, "", putStock(`{"id": "a", "version": 2}`)))
		Check(t, commitJSON(t, n, "",
			watchOp("stale", `"table": "stock", "key": {"id": "a"}, "if": {"equals": {"version": 1}}`),
			watchOp("fresh", `"table": "stock", "key": {"id": "a"}, "if": {"equals": {"version": 2}}`)))
		expectNotified(t, n, "stale change data already_changed")
		Check(t, commitJSON(t, n, "", `{"put": {"table": "stock", "item": {"id": "a", "version": 3}, "if": "exists"}}`))
		expectNotified(t, n, "fresh change data update")
	})
}

// interruptedStore runs before once, ahead of the next commit. With dies, that commit is the process's last.
type interruptedStore struct {
	store.Store
	before     func()
	dies, dead bool
}

func (s *interruptedStore) Commit(ctx context.Context, writes []store.Write) error {
	if s.dead {
		return errors.New("the process has died")
	}
	if before := s.before; before != nil {
		s.before = nil
		before()
	}
	s.dead = s.dies
	return s.Store.Commit(ctx, writes)
}

func TestAWatchSurvivesARaceWithAWriterAndTheWritersDeath(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		interrupted := &interruptedStore{}
		n := c.Add("shop", shop, func(config *broker.Config) { interrupted.Store, config.Store = config.Store, interrupted })
		watch := func(text string) func() {
			return func() { Check(t, commitJSON(t, n, "", watchOp(text, `"table": "stock"`))) }
		}
		interrupted.before = watch("the table's first")
		Check(t, commitJSON(t, n, "", putStock(`{"id": "a"}`)))
		expectNotified(t, n, "the table's first change data merge")

		interrupted.before = func() { watch("raced")(); interrupted.dies = true }
		Check(t, commitJSON(t, n, "", putStock(`{"id": "a"}`)))
		interrupted.dies, interrupted.dead = false, false
		expectNotified(t, n)
		c.Advance(11 * time.Second)
		expectNotified(t, n, "raced change data update")
	})
}

func TestAChangeFindsItsWatchesAmongMany(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := c.Add("shop", shop)
	var want []string
	for i := range 500 {
		Check(t, commitJSON(t, n, "", watchOp("other", fmt.Sprintf(`"table": "stock", "key": {"id": "%c%d"}`, []rune("aéèz")[i%4], i))))
	}
	for i := range 130 {
		Check(t, commitJSON(t, n, "", watchOp("hit", []string{`"table": "stock"`, `"table": "stock", "prefix": "é"`, `"table": "stock", "key": {"id": "z9x"}`}[i%3])))
		want = append(want, "hit change data insert")
	}
	Check(t, commitJSON(t, n, "", putStock(`{"id": "z9x"}`), putStock(`{"id": "é5x"}`)))
	c.Settle()
	expectNotified(t, n, want...)
}

func TestAFanOutOfWatchesDoesNotHoldUpATimer(t *testing.T) {
	t.Parallel()
	c, interrupted := NewCluster(t, Memory), &interruptedStore{}
	n := c.Add("shop", shop, func(config *broker.Config) { interrupted.Store, config.Store = config.Store, interrupted })
	const watches = 200
	for range watches {
		Check(t, commitJSON(t, n, "", watchOp("hit", `"table": "stock"`)))
	}
	n.Open(toOrders("order"))
	handle := n.Expect("orders", "order")[0].Handle
	Check(t, commitJSON(t, n, "", putStock(`{"id": "a"}`), fmt.Sprintf(`{"timer": {"handle": %q, "after_seconds": 0.05}}`, handle)))

	// Each commit takes 10 ms.
	commits, firedAfter := 0, 0
	var slow func()
	slow = func() {
		c.Clock.Advance(10 * time.Millisecond)
		if firedAfter == 0 && len(List(t, n.Messages, parley.Filter{Queue: "orders"})) > 0 {
			firedAfter = commits
		}
		commits, interrupted.before = commits+1, slow
	}
	interrupted.before = slow
	c.Tick()
	interrupted.before = nil
	Equal(t, firedAfter > 0 && firedAfter < 30, true, firedAfter)
	Equal(t, len(n.Read("web")), watches)
}

func TestWatchesThatAreCancelledUnreadOrDroppedAreReclaimed(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		set := Must(n.Do("", parley.Op{Watch: &parley.WatchOp{Table: "stock", Service: "Web"}}))(t).Results[0]
		Refused(t, ErrorOf(n.Send(AsAdmin(t), parley.SendRequest{Handle: set.Handle, Messages: Texts("x")}, "")), parley.ErrContractViolation, 8431)
		n.Finish(parley.EndRequest{Handle: set.Handle})
		Check(t, commitJSON(t, n, "", watchOp("unread", `"table": "stock", "keep_seconds": 60`), watchOp("dropped", `"table": "lines"`)))
		Check(t, commitJSON(t, n, "", putStock(`{"id": "a"}`)))
		c.Advance(61 * time.Second)
		Equal(t, len(eventsOf(t, n, "discarded")), 1)
		Must(n.Apply(strings.Replace(shop, ", {name: lines, key: [order, line]}", "", 1), parley.ApplyOptions{Prune: true}))(t)
		expectNotified(t, n, "dropped change object drop")
		expectNoWatchLeft(t, c, n)
	})
}

func TestBadWatchesAreRefused(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := c.Add("shop", shop+"users: [{name: cache}]\ngrants: [{name: all, user: cache, rights: [receive], queue: '*'}, {name: stock, user: cache, rights: [read], table: stock}]")
	for fields, part := range map[string]string{
		`"key": {"id": "a"}, "prefix": "a"`: "key", `"prefix": "a", "if": "exists"`: "if", `"prefix": "\u001e"`: "prefix",
		`"timeout_seconds": -1`: "timeout_seconds", `"key": {"name": "a"}`: "key.id",
	} {
		Refused(t, commitJSON(t, n, "", watchOp("", `"table": "stock", `+fields)), parley.ErrMalformed, 0, "ops[0].watch: "+part)
	}
	expectNoWatchLeft(t, c, n)
	asCache := func(op parley.Op) error {
		return ErrorOf(n.Commit(access.WithCaller(t.Context(), access.User("cache")), parley.CommitRequest{Ops: []parley.Op{op}}, ""))
	}
	Check(t, asCache(parley.Op{Watch: &parley.WatchOp{Table: "stock", Service: "Web"}}))
	Refused(t, asCache(parley.Op{Watch: &parley.WatchOp{Table: "lines", Service: "Web"}}), parley.ErrForbidden, 0, "lines")
	Refused(t, asCache(parley.Op{Begin: &parley.BeginRequest{From: parley.NotificationService, To: "Web"}}), parley.ErrForbidden, 0, "admin")
}

func TestAStreamFiresTheWatchesThatWereSetBeforeItsChange(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := c.Add("shop", shop)
	Must(n.Apply("tables: [{name: stock, key: [id], dynamodb: Stock}]", parley.ApplyOptions{}))(t)
	Check(t, commitJSON(t, n, "", watchOp("early", `"table": "stock", "key": {"id": 7}`)))
	change := []broker.OutsideChange{{DynamoDB: "Stock", Key: []byte(`{"id": 7.0}`), Info: "update", At: c.Clock.Now()}}
	c.Advance(time.Minute)
	Check(t, commitJSON(t, n, "", watchOp("late", `"table": "stock", "key": {"id": 7}`)))
	Check(t, errors.Join(n.FireWatches(AsAdmin(t), change), n.FireWatches(AsAdmin(t), change)))
	expectNotified(t, n, "early change data update")
}
