package behaviour

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func timerIn(handle, name string, after time.Duration) parley.Op {
	return parley.Op{Timer: &parley.TimerOp{Handle: handle, Name: name, AfterSeconds: new(after.Seconds())}}
}

func TestADrainedKeyedDialogStaysOpenForItsTimersAndItsGroups(t *testing.T) {
	onBothPaths(t, func(t *testing.T, c *Cluster, near, far *Node) {
		handle := sendByKey(t, near, "order")
		Must(near.Do("", timerIn(handle, "sender's", 3*time.Hour)))(t)
		near.Finish(parley.EndRequest{Handle: handle, Drain: true})
		c.Settle()
		batch := far.Take("orders")
		target := batch.Messages[0].Handle
		Must(far.Do(batch.Lease, timerIn(target, "dialog's", 2*time.Hour), timerIn("", "group's", 4*time.Hour)))(t)
		c.Advance(150 * time.Minute)
		far.Expect("orders", "timer dialog's")
		c.Settle()
		Equal(t, findingCodes(statusOf(t, far).Findings), nil)
		expectFinding(t, whyOf(t, far, target), "dialog_drained")

		c.Advance(2 * time.Hour)
		batch = far.Take("orders")
		Equal(t, Gist(batch.Messages), []string{"timer group's"})
		Must(far.Do(batch.Lease, parley.Op{Send: &parley.SendRequest{Handle: target, Messages: Texts("timed out")}}))(t)
		c.Settle()
		near.Expect("web", "timer sender's", "timed out")
		c.Advance(time.Minute)
		expectNothingOpen(t, near, far)
		Equal(t, eventsOf(t, far, parley.EventDiscarded), nil)
	})
}

func TestAGroupsTimerPassesToTheKeysNextDialogOrIsCancelled(t *testing.T) {
	onBothPaths(t, func(t *testing.T, c *Cluster, near, far *Node) {
		Must(near.Send(AsAdmin(t), lastByKey("first"), ""))(t)
		c.Settle()
		Must(far.Do(far.Take("orders").Lease, timerIn("", "late", 24*time.Hour)))(t)
		c.Settle()
		Must(near.Send(AsAdmin(t), lastByKey("second"), ""))(t)
		c.Settle()
		group := List(t, far.Groups, parley.Filter{Queue: "orders"})
		Equal(t, [3]int{len(group), len(group[0].Dialogs), len(group[0].Timers)}, [3]int{1, 1, 1})
		Must(far.Do(far.Take("orders").Lease, parley.Op{Timer: &parley.TimerOp{Name: "late", Cancel: true}}))(t)
		c.Advance(time.Minute)
		expectNothingOpen(t, near, far)
	})
}

func firedWatch(t *testing.T, c *Cluster, n *Node) (handle string) {
	t.Helper()
	watch := parley.Op{Watch: &parley.WatchOp{Table: "stock", Service: "Web", Group: "g", KeepSeconds: 60}}
	handle = Must(n.Do("", watch))(t).Results[0].Handle
	Must(n.Do("", parley.Op{Put: &parley.PutOp{Table: "stock", Item: json.RawMessage(`{"id": "1"}`)}}))(t)
	c.Settle()
	return handle
}

func TestAConsumedWatchStaysOpenForTimers(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		firedWatch(t, c, n)
		Must(n.Do(n.Take("web").Lease, timerIn("", "later", time.Hour)))(t)
		c.Advance(10 * time.Minute)
		c.Advance(time.Hour)
		n.Expect("web", "timer later")
		c.Settle()
		expectNothingOpen(t, n)
	})
}

func TestTimersThatGoWithoutTheirApplicationsEndLeaveAnEvent(t *testing.T) {
	t.Parallel()
	withGroupTimer := func(n *Node) string {
		n.Open(toOrders("a"))
		batch := n.Take("orders")
		Must(n.Do(batch.Lease, timerIn("", "late", time.Hour)))(t)
		return batch.Messages[0].Handle
	}
	for cause, lose := range map[string]func(*Cluster, *Node){
		"keep_seconds": func(c *Cluster, n *Node) {
			Must(n.Do("", timerIn(firedWatch(t, c, n), "late", time.Hour)))(t)
			c.Advance(2 * time.Minute)
		},
		"moved": func(_ *Cluster, n *Node) {
			Must(n.Do("", parley.Op{Move: &parley.MoveOp{Handle: withGroupTimer(n), Group: "other"}}))(t)
		},
		"end-dialogs": func(_ *Cluster, n *Node) {
			withGroupTimer(n)
			Must(n.EndDialogs(AsAdmin(t), parley.EndDialogsRequest{Service: "Orders"}))(t)
		},
	} {
		c := NewCluster(t, Memory)
		n := c.Add("shop", shop)
		lose(c, n)
		var said string
		for _, event := range eventsOf(t, n, parley.EventDiscarded) {
			said += event.Message
		}
		Contains(t, said, cause, `dropped 1 timer, such as "late"`)
	}
}

func TestTheTimersOfABuiltInHandlerKeepNoDialogOpen(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := c.Add("shop", shop)
	Must(n.Apply("queues: [{name: orders, activation: {builtin: audit}}]", parley.ApplyOptions{}))(t)
	sendByKey(t, n, "rows")
	batch := n.Take("orders")
	Must(n.Do(batch.Lease, timerIn(batch.Messages[0].Handle, "rotate", time.Hour), timerIn("", "receipt", time.Hour)))(t)
	Must(n.Send(AsAdmin(t), lastByKey(), ""))(t)
	c.Settle()
	expectNothingOpen(t, n)
}

func TestATimerThatIsCancelledOrReplacedDuringAReceiveIsNotDelivered(t *testing.T) {
	for name, later := range map[string]*float64{"cancelled": nil, "replaced": new(3600.0)} {
		t.Run(name, func(t *testing.T) {
			c, items := NewCluster(t, Memory), &interruptedStore{}
			n := c.Add("shop", shop, func(config *broker.Config) { items.Store, config.Store = config.Store, items })
			n.Open(toOrders("a", "b"))
			batch := n.Take("orders")
			target := batch.Messages[0].Handle
			ops := []parley.Op{timerIn(target, "due", time.Second)}
			Must(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: batch.Lease, Consumed: new(1), Ops: ops}, ""))(t)
			c.Advance(time.Minute)

			items.before = func() {
				Must(n.Do("", parley.Op{Timer: &parley.TimerOp{Handle: target, Name: "due", AfterSeconds: later, Cancel: later == nil}}))(t)
			}
			n.Expect("orders", "b")
			if c.Advance(2 * time.Hour); later != nil {
				n.Expect("orders", "timer due")
			}
		})
	}
}
