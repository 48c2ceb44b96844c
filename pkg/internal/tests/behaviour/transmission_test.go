package behaviour

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func waiting(t *testing.T, n *Node) []parley.Transmission {
	t.Helper()
	return List(t, n.Transmission, parley.Filter{})
}

// SND-3, TRN-1, TRN-2, TRN-4, TRN-5, ERR-3.
func TestMessagesWaitWithAReasonWhileTheFarInstanceIsDown(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		c.Unreachable[far.Config.Address] = true
		handle := near.Open(toOrders("a", "b")).Handle
		near.Finish(parley.EndRequest{Handle: handle})
		c.Settle()
		rows := List(t, near.Transmission, parley.Filter{Limit: 1})
		Equal(t, []any{len(rows), rows[0].Handle, rows[0].FarService, rows[0].Kind, rows[0].Count, rows[1].Kind, rows[1].Sequence},
			[]any{2, handle, "Orders", "message", int64(2), "end", int64(2)})
		Contains(t, rows[0].Status, "cannot reach http://far.test (9753)", "connection refused")

		for _, longest := range []float64{4, 8, 16, 32, 60, 60} {
			delay := waiting(t, near)[0].RetryAt.Sub(c.Clock.Now())
			if seconds := delay.Round(time.Second).Seconds(); seconds > longest || seconds < longest*3/4 {
				t.Fatalf("a delay of %v is not within a quarter below %v seconds", delay, longest)
			}
			c.Advance(delay + time.Millisecond)
		}

		near.Restart()
		c.Unreachable[far.Config.Address] = false
		c.Advance(20 * 24 * time.Hour)
		Equal(t, waiting(t, near), nil)
		far.Expect("orders", "a", "b", "end")
	})
}

// TRN-1, TRN-3, RTE-6.
func TestAMessageLeavesOnlyWhenAcknowledged(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		handle := near.Open(toOrders("a")).Handle
		first := c.TakeFrames()
		c.Deliver(first...)
		Equal(t, len(c.TakeFrames()), 1)
		Equal(t, len(waiting(t, near)), 1)

		c.Clock.Advance(5 * time.Second)
		c.Tick()
		again := c.TakeFrames()
		if again[0].ID == first[0].ID || again[0].OrderKey != first[0].OrderKey {
			t.Fatalf("SQS would swallow or reorder %+v after %+v", again[0].ID, first[0].ID)
		}
		Contains(t, waiting(t, near)[0].Status, "no acknowledgement from http://far.test")
		c.Deliver(again[0], again[0])
		c.Settle()
		Equal(t, waiting(t, near), nil)
		Equal(t, List(t, near.Dialogs, parley.Filter{Handle: handle})[0].FarBroker, far.ID())
		far.Expect("orders", "a")
	})
}

// TRN-3, ST-3.
func TestAGapHealsWithinARoundTrip(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		handle := near.Open(toOrders("lost")).Handle
		c.TakeFrames()
		for _, body := range []string{"b", "c"} {
			near.Say(handle, body)
			c.Deliver(c.TakeFrames()[0])
		}
		Equal(t, List(t, far.Dialogs, parley.Filter{})[0].State, parley.StateStartedInbound)
		far.Expect("orders")

		c.Deliver(c.TakeFrames()...)
		c.Deliver(c.TakeFrames()...)
		far.Expect("orders", "lost", "b", "c")
	})
}

func TestFragmentsSurviveLossRepetitionAndReordering(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		body := strings.Repeat("0123456789abcdef!", 100_000)
		near.Open(toOrders(body))
		frames := c.TakeFrames()
		Equal(t, len(frames), 4)
		c.Deliver(frames[0], frames[0], frames[3], frames[1])
		far.Expect("orders")
		c.Settle()
		c.Deliver(frames...)
		if got := Gist(far.Read("orders")); !slices.Equal(got, []string{body}) {
			t.Fatalf("got %d messages, or not the one sent", len(got))
		}
	})
}

func TestTheUnacknowledgedWindowIsBounded(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		handle := near.Open(toOrders()).Handle
		var sent []string
		for range 8 {
			for range 1000 {
				sent = append(sent, fmt.Sprint(len(sent)))
			}
			near.Say(handle, sent[len(sent)-1000:]...)
		}
		frames := c.TakeFrames()
		Equal(t, len(frames), 1)
		c.Deliver(frames...)
		Equal(t, List(t, far.Dialogs, parley.Filter{})[0].Received, dialog.WindowMessages/1000*1000+1000)
		c.Settle()
		var got []string
		for range 8 {
			batch := receive(t, far, parley.ReceiveRequest{Queue: "orders", Max: 1000})
			got = append(got, Gist(batch.Messages)...)
			Must(far.Do(batch.Lease))(t)
		}
		Equal(t, got, sent)
	})
}

// ST-16, ST-17.
func TestAReplayCannotReviveAClosedDialog(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		near.Finish(parley.EndRequest{Handle: near.Open(toOrders("once")).Handle})
		opening := c.TakeFrames()
		c.Deliver(opening...)
		target := far.Expect("orders", "once", "end")[0].Handle
		far.Finish(parley.EndRequest{Handle: target})
		c.Settle()

		c.Advance(13 * 24 * time.Hour)
		far.Expire()
		Equal(t, far.State(target), parley.StateClosed)
		c.Deliver(opening...)
		c.Advance(3 * 24 * time.Hour)
		far.Expire()
		Refused(t, far.Deliver(AsAdmin(t), opening[0].Frame), parley.ErrFrameRefused, 0, "14 days")
		far.Expect("orders")
		expectNothingOpen(t, near, far)
	})
}

// TRN-3.
func TestACorruptFrameIsRefusedOnRecordAndNotAcknowledged(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		near.Open(toOrders("a"))
		frame := c.TakeFrames()[0].Frame
		future := slices.Clone(frame)
		future[4] = 2
		Refused(t, far.Deliver(AsAdmin(t), future), parley.ErrFrameRefused, 0, "format version 2")
		Refused(t, far.Deliver(AsAdmin(t), frame[:len(frame)-1]), parley.ErrFrameRefused, 0, "damaged")
		for range 3 {
			Refused(t, far.Deliver(AsAdmin(t), []byte("hello")), parley.ErrFrameRefused, 0, "not a Parley frame")
		}
		Equal(t, c.TakeFrames(), nil)
		Equal(t, len(eventsOf(t, far, "undeliverable")), 3)
		expectNothingOpen(t, far)
	})
}

// VAL-2, VAL-3, VAL-4: the two sides may define a type or a contract differently.
func TestArrivalsAreCheckedAgainstTheReceiversCatalog(t *testing.T) {
	const lax = "message_types: [{name: A}, {name: B}]\ncontracts: [{name: C, messages: {DEFAULT: any, A: any, B: any}}]"
	const accepts = "\nservices: [{name: Orders, queue: orders, contracts: [C], send: [public]}]"
	for _, test := range []struct{ strict, want string }{
		{"message_types: [{name: A, validation: well_formed_xml}]\ncontracts: [{name: C, messages: {DEFAULT: any, A: any}}]", "error -9615"},
		{"message_types: [{name: A, validation: empty}]\ncontracts: [{name: C, messages: {DEFAULT: any, A: any}}]", "error -8430"},
		{"message_types: [{name: A}]\ncontracts: [{name: C, messages: {DEFAULT: any, A: target}}]", "error -8457"},
		{"message_types: [{name: A}]\ncontracts: [{name: C, messages: {DEFAULT: any}}]", "error -8498"},
		{"contracts: [{name: C, messages: {DEFAULT: any}}]", "error -8428"},
	} {
		t.Run(test.want, func(t *testing.T) {
			OnEveryStore(t, func(t *testing.T, c *Cluster) {
				near, far := twoInstances(c)
				Must(near.Apply(lax, parley.ApplyOptions{}))(t)
				Must(far.Apply(test.strict+accepts, parley.ApplyOptions{}))(t)
				request := toOrders()
				request.Contract, request.Messages = "C", []parley.Message{parley.Text("A", "bad")}
				near.Open(request)
				c.Settle()
				near.Expect("web", test.want)
				far.Expect("orders")

				request.Messages = append(Texts("good"), parley.Text("A", "bad"), parley.Text("", "behind it"))
				handle := near.Open(request).Handle
				c.Settle()
				near.Expect("web", test.want)
				far.Expect("orders", test.want, "good")
				Equal(t, near.Finish(parley.EndRequest{Handle: handle}).Discarded, 2)
			})
		})
	}
}

func TestAFrameFromAClockThatIsDaysAheadIsRefused(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		far := c.Add("far", farCatalog)
		near := c.Add("near", nearCatalog, func(config *broker.Config) { config.Clock = clock.NewManual(c.Clock.Now().Add(25 * time.Hour)) })
		near.Open(toOrders("a"))
		Refused(t, far.Deliver(AsAdmin(t), c.TakeFrames()[0].Frame), parley.ErrFrameRefused, 0, "a day ahead")
		expectNothingOpen(t, far)
	})
}
