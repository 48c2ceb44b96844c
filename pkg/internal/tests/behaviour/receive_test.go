package behaviour

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func receive(t *testing.T, n *Node, request parley.ReceiveRequest) parley.Batch {
	t.Helper()
	return Must(n.Receive(AsAdmin(t), request))(t)
}

// RCV-1, RCV-4, GRP-2, GRP-3.
func TestReceiveTakesOneGroupInQueuingOrderAndLocksIt(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		a, b := n.Open(toOrders("a1")).Handle, n.Open(toOrders("b1")).Handle
		n.Say(a, "a2", "a3")
		first := receive(t, n, parley.ReceiveRequest{Queue: "orders", Max: 1})
		Equal(t, Gist(first.Messages), []string{"a1"})
		Must(n.Do(first.Lease))(t)

		second := n.Take("orders")
		Equal(t, Gist(second.Messages), []string{"b1"})
		n.Say(b, "b2")
		n.Say(second.Messages[0].Handle, "a plain send needs no lock")
		end := parley.EndRequest{Handle: second.Messages[0].Handle}
		Refused(t, ErrorOf(n.End(AsAdmin(t), end, "")), parley.ErrGroupLocked, 0, second.Group)
		n.Expect("orders", "a2", "a3")
		Equal(t, n.Take("orders"), parley.Batch{Messages: []parley.Received{}})

		Must(n.Do(second.Lease))(t)
		n.Expect("orders", "b2")
	})
}

// RCV-2, RCV-5.
func TestReceiveGoesDialogByDialogAndCanChoose(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		var handles, targets []string
		for range 12 {
			request := toOrders("hello")
			request.Group = "g"
			handles = append(handles, n.Open(request).Handle)
			targets = append(targets, n.Read("orders")[0].Handle)
		}
		for _, round := range []string{"x", "y"} {
			for i, target := range targets {
				n.Say(target, fmt.Sprint(round, i))
			}
		}
		one := receive(t, n, parley.ReceiveRequest{Queue: "web", Handle: handles[11]})
		Equal(t, []any{Gist(one.Messages), len(one.Dialogs)}, []any{[]string{"x11", "y11"}, 12})
		Equal(t, receive(t, n, parley.ReceiveRequest{Queue: "web", Group: "g"}).Lease, "")
		Must(n.Do(one.Lease))(t)

		ten := receive(t, n, parley.ReceiveRequest{Queue: "web", Group: "g"})
		Equal(t, strings.Join(Gist(ten.Messages), " "), "x0 y0 x1 y1 x2 y2 x3 y3 x4 y4 x5 y5 x6 y6 x7 y7 x8 y8 x9 y9")
		Must(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: ten.Lease, Consumed: new(17)}, ""))(t)
		n.Expect("web", "x9", "y9", "x10", "y10", "y8")

		Refused(t, ErrorOf(n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "orders", Group: "g"})), parley.ErrNotFound, 8436)
		Refused(t, ErrorOf(n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "orders", Handle: handles[0]})), parley.ErrNotFound, 8426)
		Refused(t, ErrorOf(n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "nowhere"})), parley.ErrNotFound, 0, "nowhere")
		Refused(t, ErrorOf(n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "web", WaitSeconds: 21})), parley.ErrMalformed, 0, "wait_seconds")
	})
}

// RCV-6.
func TestReceiveWaitsForAMessageOrItsQueueBeingTurnedOff(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		Equal(t, receive(t, n, parley.ReceiveRequest{Queue: "orders", WaitSeconds: 0.05}).Lease, "")
		var batch parley.Batch
		done := make(chan error)
		wait := func() {
			var err error
			batch, err = n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "orders", WaitSeconds: 20})
			done <- err
		}
		go wait()
		n.Open(toOrders("a"))
		Check(t, <-done)
		Equal(t, Gist(batch.Messages), []string{"a"})

		go wait()
		Must(n.Apply("queues: [{name: orders, status: off}]", parley.ApplyOptions{}))(t)
		Refused(t, <-done, parley.ErrQueueDisabled, 9617)
	})
}

// RCV-7, RCV-8.
func TestRollbackPutsMessagesBackAndPeekTakesNothing(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		n.Open(toOrders("a", "b"))
		n.Finish(parley.EndRequest{Handle: n.Open(toOrders("c")).Handle})
		first := n.Take("orders")
		Equal(t, len(List(t, n.Messages, parley.Filter{Queue: "orders", Limit: 1})), 4)
		Equal(t, Gist(List(t, n.Messages, parley.Filter{Handle: first.Messages[0].Handle, Limit: 1})), []string{"a", "b"})
		summary := List(t, n.Queues, parley.Filter{Queue: "orders"})[0]
		Equal(t, summary, parley.Queue{Name: "orders", Status: "on", Messages: 4, ReadyGroups: 1, LeasedGroups: 1, OldestAt: first.Messages[0].EnqueuedAt})

		for range 2 {
			Equal(t, Must(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: first.Lease}))(t), parley.RollbackResult{Attempts: 1})
		}
		Refused(t, ErrorOf(n.Do(first.Lease)), parley.ErrLeaseLost, 0)
		again := n.Expect("orders", "a", "b", "c", "end")[0]
		Equal(t, []any{again.ID, again.Attempt}, []any{first.Messages[0].ID, 2})
	})
}

func TestALeaseIsFenced(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		n.Open(toOrders("a"))
		slow := n.Take("orders")
		c.Advance(29 * time.Second)
		extended := Must(n.Extend(AsAdmin(t), parley.ExtendRequest{Lease: slow.Lease, LeaseSeconds: 60}))(t)
		Equal(t, extended.ExpiresAt.Truncate(time.Second), c.Clock.Now().Add(time.Minute))
		c.Advance(59 * time.Second)
		n.Expect("orders")

		c.Advance(2 * time.Second)
		quick := n.Take("orders")
		reply := func(text string) parley.Op {
			return parley.Op{Send: &parley.SendRequest{Handle: slow.Messages[0].Handle, Messages: Texts(text)}}
		}
		Refused(t, ErrorOf(n.Do(slow.Lease, reply("slow"))), parley.ErrLeaseLost, 0)
		Refused(t, ErrorOf(n.Extend(AsAdmin(t), parley.ExtendRequest{Lease: slow.Lease, LeaseSeconds: 60})), parley.ErrLeaseLost, 0)
		Refused(t, ErrorOf(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: slow.Lease})), parley.ErrLeaseLost, 0)
		first := Must(n.Do(quick.Lease, reply("quick")))(t)
		Equal(t, Must(n.Do(quick.Lease, reply("quick")))(t), first)
		Refused(t, ErrorOf(n.Do(quick.Lease, reply("other"))), parley.ErrLeaseLost, 0)
		n.Expect("web", "quick")
	})
}

func TestARefusedCommitChangesNothingAndKeepsTheLease(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		handle := n.Open(toOrders("a")).Handle
		batch := n.Take("orders")
		good := []parley.Op{
			{Send: &parley.SendRequest{Handle: batch.Messages[0].Handle, Messages: Texts("reply")}},
			{State: &parley.StateOp{Value: json.RawMessage(`{"n":12345678901234567890123}`), If: &parley.Condition{Absent: true}}},
			{Begin: &parley.BeginRequest{From: "Orders", To: "Orders", As: "side"}},
		}
		Refused(t, ErrorOf(n.Do(batch.Lease, append(good[:3:3], parley.Op{End: &parley.EndRequest{Handle: "@other"}})...)), parley.ErrNotFound, 8426, "ops[3].end")
		Refused(t, ErrorOf(n.Do(batch.Lease, parley.Op{})), parley.ErrMalformed, 0, "ops[0]", "exactly one")
		Refused(t, ErrorOf(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: batch.Lease, Consumed: new(2)}, "")), parley.ErrMalformed, 0, "consumed")
		n.Expect("web")

		n.Say(handle, "b")
		result := Must(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: batch.Lease, Ops: good, Next: &parley.ReceiveRequest{Queue: "orders"}}, ""))(t)
		next := *result.Next
		Equal(t, []any{Gist(next.Messages), string(next.State), result.Results[2].Group}, []any{[]string{"b"}, `{"n":12345678901234567890123}`, batch.Group})
		Equal(t, next.Dialogs[1], parley.GroupDialog{Handle: result.Results[2].Handle, Name: "side", State: parley.StateStartedOutbound, Contract: "DEFAULT", Initiator: true})
		Must(n.Do(next.Lease, parley.Op{Send: &parley.SendRequest{Handle: "@side", Messages: Texts("named")}}))(t)
		n.Expect("orders", "named")
		n.Expect("web", "reply")
	})
}

func TestStateGoesWithTheLastDialogUnlessItIsKept(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		set := func(group, value string, keepSeconds float64) error {
			return ErrorOf(n.Do("", parley.Op{State: &parley.StateOp{Queue: "web", Group: group, Value: json.RawMessage(value), KeepSeconds: keepSeconds}}))
		}
		open := func(group string) string {
			return n.Open(parley.BeginRequest{From: "Web", To: "Orders", Group: group}).Handle
		}
		stateOf := func(group string) string {
			handle := open(group)
			defer n.Finish(parley.EndRequest{Handle: handle})
			return string(List(t, n.Groups, parley.Filter{Queue: "web", Group: group})[0].State)
		}
		Refused(t, set("none", "1", 0), parley.ErrNotFound, 8436, "keep_seconds")
		Refused(t, set("big", `"`+strings.Repeat("x", 64<<10)+`"`, 1), parley.ErrTooLarge, 0, "64 KiB")

		handle := open("brief")
		Check(t, set("brief", "1", 0))
		Check(t, set("kept", "2", 100))
		n.Finish(parley.EndRequest{Handle: handle})
		c.Advance(99 * time.Second)
		Equal(t, []string{stateOf("brief"), stateOf("kept")}, []string{"", "2"})
		c.Advance(101 * time.Second)
		expectNothingOpen(t, n)
		Equal(t, stateOf("kept"), "")
	})
}

func TestNextKeepsQueuingOrderAndSeesWhatItsCommitDid(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		a := n.Open(toOrders("a1", "a2")).Handle
		n.Open(toOrders("b1"))
		n.Say(a, "a3")
		request := parley.ReceiveRequest{Queue: "orders", Max: 1}
		var seen []string
		for batch := receive(t, n, request); batch.Lease != ""; {
			seen = append(seen, Gist(batch.Messages)[0]+":"+string(batch.State))
			state := parley.Op{State: &parley.StateOp{Value: fmt.Append(nil, len(seen))}}
			batch = *Must(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: batch.Lease, Ops: []parley.Op{state}, Next: &request}, ""))(t).Next
		}
		Equal(t, seen, []string{"a1:", "a2:1", "b1:", "a3:2"})
	})
}
