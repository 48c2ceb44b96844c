package formats

import (
	"slices"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// A fixture is never rewritten. A new format adds its own, and must still pass on this one.
func TestFormat1OpensWhole(t *testing.T) {
	carryOn(t, unpack(t, "testdata/format-1.zip"))
}

// carryOn finishes all that fill began.
func carryOn(t *testing.T, directory string) {
	held := manifestIn[manifest](t, directory)
	s := openSite(t, directory, held.Now)
	ctx, child, master := AsAdmin(t), s.child, s.master
	s.resume(t)

	// The stored frames alone must bring these messages: nothing has been retransmitted yet.
	for _, parcel := range held.InFlight {
		Check(t, master.Deliver(ctx, parcel.Frame))
	}
	master.Expect("open", "plain")
	got := master.Read("orders")
	if !slices.Equal(Gist(got), []string{`{"id": 42.0}`, "\x00\xff", "sealed", largeBody, "before the drain", "after the drain"}) {
		t.Fatalf("the master has %.40q", Gist(got))
	}
	Equal(t, []any{got[0].Message, got[0].Sender}, []any{firstRequest().Messages[0], "child"})
	s.Settle()
	Equal(t, List(t, child.Transmission, parley.Filter{}), nil)

	Equal(t, Must(child.Begin(ctx, firstRequest(), "first"))(t), held.Begun)
	Equal(t, Must(child.Send(ctx, byKey("later"), ""))(t).FirstSequence, 1)
	Equal(t, string(List(t, child.Items, parley.Filter{Table: "stock", Key: `{"shop":"a","item":7.0}`})[0]), `{"shop":"a","item":7,"count":12345678901234567890}`)
	Equal(t, List(t, child.Groups, parley.Filter{State: "parked"})[0].Cause, "it fails")
	Equal(t, len(List(t, child.Events, parley.Filter{Kind: "group_parked"})), 1)
	Must(child.Retry(ctx, parley.RetryRequest{Queue: "parked", All: true}))(t)
	child.Expect("parked", "poison")

	master.Say(got[0].Handle, "reply")
	s.Advance(15 * time.Minute)
	batch := child.Take("web")
	Equal(t, []any{Gist(batch.Messages), string(batch.State), batch.Dialogs[0].Name}, []any{[]string{"timer pay", "reply"}, `{"step":1}`, "order"})
	master.Expect("orders", "later")
	child.Expect("leased", "leased")
	Refused(t, ErrorOf(child.Do(held.Lease)), parley.ErrLeaseLost, 0)

	shipped := s.ship(t, 4)
	Equal(t, []int64{shipped.Already, shipped.Shipped}, []int64{3, 1})
	var rows []string
	for row, err := range reading.NewReader(master, reading.Query{Table: "orders"}).Rows(ctx) {
		Check(t, err)
		rows = append(rows, row.Sender+" "+string(row.After))
	}
	Equal(t, rows, []string{`child {"id":0}`, `child {"id":1}`, `child {"id":2}`, `child {"id":3}`})
}
