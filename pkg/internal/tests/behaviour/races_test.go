package behaviour

import (
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func replyIfOpen(handle string) parley.Op {
	return parley.Op{Send: &parley.SendRequest{Handle: handle, Messages: Texts("reply"), IfOpen: true}}
}

func TestIfOpenDropsOnlyWhatAnEndedDialogCannotTake(t *testing.T) {
	onBothPaths(t, func(t *testing.T, c *Cluster, near, far *Node) {
		begun := near.Open(toOrders("a"))
		c.Settle()
		batch := far.Take("orders")
		handle := batch.Messages[0].Handle
		Equal(t, batch.Dialogs[0].State, parley.StateConversing)
		near.Finish(parley.EndRequest{Handle: begun.Handle, Error: &parley.DialogError{Code: 1, Description: "never mind"}})
		c.Settle()

		wrongType := replyIfOpen(handle)
		wrongType.Send.Messages[0].Type = "Nonsense"
		Refused(t, ErrorOf(far.Do(batch.Lease, wrongType)), parley.ErrNotFound, 8428, "Nonsense")
		Refused(t, ErrorOf(far.Do(batch.Lease, replyIfOpen("@typo"))), parley.ErrNotFound, 8426, "typo")
		end := parley.Op{End: &parley.EndRequest{Handle: handle, IfOpen: true}}
		timer := parley.Op{Timer: &parley.TimerOp{Handle: handle, Name: "late", AfterSeconds: new(1.0), IfOpen: true}}
		var dropped []bool
		for _, result := range Must(far.Do(batch.Lease, replyIfOpen(handle), timer, end, end))(t).Results {
			dropped = append(dropped, result.Dropped)
		}
		Equal(t, dropped, []bool{true, true, false, true})
		events := eventsOf(t, far, parley.EventDiscarded)
		Equal(t, len(events), 2)
		Contains(t, events[0].Message+events[1].Message, "dropped 1 message: the dialog is in state ERROR", `timer "late"`)

		c.Advance(time.Hour)
		Equal(t, near.State(begun.Handle), "")
		other := near.Open(toOrders())
		request := parley.SendRequest{Handles: []string{begun.Handle, other.Handle}, Messages: Texts("b"), IfOpen: true}
		sent := Must(near.Send(AsAdmin(t), request, ""))(t).Results
		Equal(t, [2]bool{sent[0].Dropped, sent[1].Dropped}, [2]bool{true, false})
		c.Settle()
		far.Expect("orders", "b")
	})
}

func TestANarrowedRetryShowsAnEndThatCameDuringTheCall(t *testing.T) {
	onBothPaths(t, func(t *testing.T, c *Cluster, near, far *Node) {
		begun := near.Open(toOrders("a", "b"))
		c.Settle()
		fail := func(state parley.DialogState, gist ...string) {
			t.Helper()
			batch := Must(far.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "orders", Narrow: true}))(t)
			Equal(t, Gist(batch.Messages), gist)
			Equal(t, batch.Dialogs[0].State, state)
			Must(far.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: batch.Lease}))(t)
		}
		fail(parley.StateConversing, "a", "b")
		fail(parley.StateConversing, "a")
		near.Finish(parley.EndRequest{Handle: begun.Handle})
		c.Settle()
		fail(parley.StateDisconnectedInbound, "a", "b", "end")
		fail(parley.StateDisconnectedInbound, "a")
	})
}

func TestALargeGroupHasStatesOnlyForTheDialogsOfItsBatch(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop)
	request := toOrders()
	request.Group = "g"
	for size := 1; size <= 33; size++ {
		n.Open(request)
		batch := Must(n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "web", Group: "g", LeaseOnly: true}))(t)
		Equal(t, batch.Dialogs[0].State == parley.StateStartedOutbound, size <= 32)
		Must(n.Do(batch.Lease))(t)
	}
	request.Messages = Texts("a")
	n.Open(request)
	n.Say(n.Expect("orders", "a")[0].Handle, "reply")
	Equal(t, n.Take("web").Dialogs[33].State, parley.StateConversing)
}
