package behaviour

import (
	"strconv"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func lastByKey(bodies ...string) parley.SendRequest {
	request := byKey(bodies...)
	request.Last = true
	return request
}

func TestLastClosesAKeysDialogOnBothSidesAndKeepsItsOrder(t *testing.T) {
	onBothPaths(t, func(t *testing.T, c *Cluster, near, far *Node) {
		first := Must(near.Send(AsAdmin(t), lastByKey("a"), ""))(t).Handle
		second := sendByKey(t, near, "b")
		Equal(t, first == second, false)
		Equal(t, Must(near.Send(AsAdmin(t), lastByKey(), ""))(t).Handle, second)
		Equal(t, Must(near.Send(AsAdmin(t), lastByKey(), ""))(t).Handle, "")
		c.Settle()
		batch := far.Take("orders")
		Equal(t, [2]string{Gist(batch.Messages)[0], batch.Messages[0].Key}, [2]string{"a", "k"})
		reply := parley.Op{Send: &parley.SendRequest{Handle: batch.Messages[0].Handle, Messages: Texts("thanks")}}
		Must(far.Do(batch.Lease, reply))(t)
		c.Settle()
		far.Expect("orders", "b")
		Equal(t, near.Expect("web", "thanks")[0].Key, "k")
		c.Advance(time.Minute)
		expectNothingOpen(t, near, far)
		Equal(t, Must(near.Send(AsAdmin(t), lastByKey(), ""))(t).Handle, "")
		expectNothingOpen(t, near, far)
	})
}

func TestLastAndIfOpenAreRefusedWhereTheyMeanNothing(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop)
	ifOpen, unknown := byKey("a"), lastByKey()
	ifOpen.IfOpen, unknown.From = true, "Typo"
	Refused(t, ErrorOf(n.Send(AsAdmin(t), ifOpen, "")), parley.ErrMalformed, 0, "if_open")
	Refused(t, ErrorOf(n.Send(AsAdmin(t), parley.SendRequest{Handle: n.Open(toOrders()).Handle, Last: true}, "")), parley.ErrMalformed, 0, "last")
	Contains(t, ErrorOf(n.Send(AsAdmin(t), unknown, "")).Error(), `from: service "Typo" is not in the catalog`)
}

func TestAKeyFindsItsDialogsOnBothSides(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		other := byKey("b")
		other.Key = "other"
		Must(near.Send(AsAdmin(t), other, ""))(t)
		near.Open(toOrders("c"))
		handle := sendByKey(t, near, "a")
		c.Settle()
		for _, n := range []*Node{near, far} {
			found := List(t, n.Dialogs, parley.Filter{Key: "k"})
			Equal(t, [2]any{len(found), found[0].Key}, [2]any{1, "k"})
			expectFinding(t, whyOf(t, n, "k"), "dialog_open", found[0].Handle)
		}
		expectFinding(t, whyOf(t, near, "k"), "dialog_open", handle)
		expectFinding(t, whyOf(t, far, "k"), "group_ready")
		Refused(t, ErrorOf(near.Why(AsAdmin(t), parley.WhyRequest{Subject: "absent"})), parley.ErrNotFound, 0)
	})
}

func TestStatusShowsIdleKeyedDialogsAndItsFixEndsOnlyThose(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := c.Add("shop", shop)
	sendToAll := func(keys int) {
		for i := range keys {
			request := byKey("a")
			request.Key = strconv.Itoa(i)
			Must(n.Send(AsAdmin(t), request, ""))(t)
		}
		n.Read("orders")
	}
	n.Open(toOrders("no key"))
	sendToAll(107)
	c.Advance(2 * time.Hour)
	sendToAll(107)
	Equal(t, findingCodes(statusOf(t, n).Findings), nil, "old keys that are in use")
	c.Advance(2 * time.Hour)
	sendToAll(2)
	expectFinding(t, statusOf(t, n).Findings, "keyed_dialogs_idle", `"Web" has about 105`, "--keyed --older-than 1h0m0s --drain")
	ended := Must(n.EndDialogs(AsAdmin(t), parley.EndDialogsRequest{Service: "Web", Keyed: true, OlderThanSeconds: 3600, Drain: true}))(t)
	Equal(t, len(ended.Items), 105)
	c.Advance(time.Minute)
	Equal(t, len(List(t, n.Dialogs, parley.Filter{Service: "Web"})), 3)
	Equal(t, findingCodes(statusOf(t, n).Findings), nil)
}
