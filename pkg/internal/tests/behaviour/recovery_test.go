package behaviour

import (
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/blob/memblob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func restorablePair(t *testing.T) (c *Cluster, near, far *Node) {
	t.Helper()
	t.Parallel()
	c = NewCluster(t, Memory)
	return c, c.Add("near", nearCatalog, Restorable), c.Add("far", farCatalog, Restorable)
}

func recoverBy(t *testing.T, n *Node, choice parley.Recovery) parley.RecoverResult {
	t.Helper()
	for {
		if result := Must(n.Recover(AsAdmin(t), parley.RecoverRequest{Choice: choice}))(t); !result.More {
			return result
		}
	}
}

func TestARestoredInstanceDoesNothingUntilItIsRecovered(t *testing.T) {
	c, near, far := restorablePair(t)
	handle := near.Open(toOrders("before")).Handle
	c.Settle()
	batch := far.Take("orders")
	target := batch.Messages[0].Handle
	far.Say(target, "unsent")
	c.TakeFrames()
	far.Restart()
	Refused(t, ErrorOf(far.Recover(AsAdmin(t), parley.RecoverRequest{Choice: parley.RecoveryResume})), parley.ErrWrongState, 0, "running")

	BackUp(far)()
	c.Clock.Advance(time.Hour)
	Must(far.Tick(AsAdmin(t)))(t)
	far.Restart()
	Must(far.Apply("queues: [{name: another}]", parley.ApplyOptions{}))(t)
	Equal(t, c.TakeFrames(), nil)
	near.Say(handle, "meanwhile")
	for _, err := range []error{
		far.Deliver(AsAdmin(t), c.TakeFrames()[0].Frame),
		ErrorOf(far.Health(AsAdmin(t))),
		ErrorOf(far.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "another"})),
		ErrorOf(far.Send(AsAdmin(t), parley.SendRequest{Handle: target, Messages: Texts("no")}, "")),
	} {
		Refused(t, err, parley.ErrInstanceStopped, 0, "restored for a test", "parley recover")
	}
	Equal(t, far.State(target), parley.StateConversing)
	status := statusOf(t, far)
	Equal(t, []any{status.Stopped.CheckDone, status.Stopped.Checked, status.Stopped.Damaged}, []any{true, 2, 0})
	expectFinding(t, status.Findings, "instance_stopped", "--new-id")

	otherProcess := Must(broker.Open(AsAdmin(t), far.Config))(t)
	Equal(t, recoverBy(t, far, parley.RecoveryResume).Failed, 0)
	Equal(t, recoverBy(t, far, parley.RecoveryResume).Broker, Must(otherProcess.Health(AsAdmin(t)))(t).Broker)
	c.Advance(time.Minute)
	Equal(t, far.Expect("orders", "before", "meanwhile")[0].Attempt, 1)
	near.Expect("web", "unsent")
	Equal(t, findingCodes(statusOf(t, far).Findings), nil)
}

func TestResumingFindsALossOnADialogThatIsIdle(t *testing.T) {
	c, near, far := restorablePair(t)
	behind, whole := near.Open(toOrders("a")).Handle, near.Open(toOrders("b")).Handle
	c.Settle()
	far.Read("orders")
	restore := BackUp(far)
	near.Say(behind, "acknowledged, then lost")
	unknown := near.Open(toOrders("begun after the backup")).Handle
	c.Settle()

	restore()
	recoverBy(t, far, parley.RecoveryResume)
	c.Advance(time.Minute)
	far.Expect("orders", "error -9719")
	Equal(t, near.Expect("web", "error -9720")[0].Handle, behind)
	Equal(t, near.State(whole), parley.StateConversing)
	Equal(t, List(t, far.Transmission, parley.Filter{}), nil)

	near.Finish(parley.EndRequest{Handle: unknown})
	c.Settle()
	Contains(t, eventsOf(t, near, parley.EventLateError)[0].Message, "no longer has the dialog", "restored")
	Contains(t, eventsOf(t, far, parley.EventInstanceStopped)[0].Message, "is not here")
}

func TestErroringDialogsReachesBothSidesOfEveryPage(t *testing.T) {
	c, near, far := restorablePair(t)
	beginMany(t, near, 130, toOrders("unread"))
	c.Settle()
	BackUp(far)()
	Equal(t, Must(far.Recover(AsAdmin(t), parley.RecoverRequest{Choice: parley.RecoveryErrorDialogs}))(t).More, true)
	Refused(t, ErrorOf(far.Recover(AsAdmin(t), parley.RecoverRequest{Choice: parley.RecoveryResume})), parley.ErrWrongState, 0, "error_dialogs")
	far.Restart()
	Equal(t, recoverBy(t, far, parley.RecoveryErrorDialogs).Failed, 130)
	c.Advance(time.Minute)
	Equal(t, strings.Count(strings.Join(Gist(far.Read("orders")), " "), "error -9719 unread"), 130)
	Equal(t, strings.Count(strings.Join(Gist(near.Read("web")), " "), "error -9720"), 130)
}

func TestACopyWithANewIDLeavesTheOriginalsDialogsAlone(t *testing.T) {
	c, near, _ := restorablePair(t)
	Must(near.Apply("queues: [{name: own}]\nservices: [{name: Own, queue: own, contracts: [DEFAULT]}]", parley.ApplyOptions{}))(t)
	local := parley.SendRequest{From: "Web", To: "Own", Key: "k", Messages: Texts("local")}
	keyed := Must(near.Send(AsAdmin(t), local, ""))(t).Handle
	handle := near.Open(toOrders("a")).Handle
	c.Settle()
	near.Say(handle, "unacknowledged")
	c.TakeFrames()
	oldID := near.ID()

	BackUp(near)()
	result := recoverBy(t, near, parley.RecoveryNewID)
	if result.Broker == oldID || result.Broker != near.ID() || result.Failed != 3 {
		t.Fatalf("got %+v after broker %s", result, oldID)
	}
	near.Expect("web", "error -9719", "error -9719")
	Equal(t, near.Finish(parley.EndRequest{Handle: handle}).Discarded, 1)
	c.Clock.Advance(time.Hour)
	c.Tick()
	Equal(t, c.TakeFrames(), nil)

	near.Expect("own", "error -9719", "local")
	near.Finish(parley.EndRequest{Handle: keyed})
	Must(near.Send(AsAdmin(t), local, ""))(t)
	near.Expect("own", "local")
}

func TestTheCheckFindsWhatARestoreLacks(t *testing.T) {
	large := strings.Repeat("x", 5000)
	for name, damage := range map[string]struct {
		lose   func(store.Key) bool
		blobs  bool
		report string
		read   []string
	}{
		"a segment":   {lose: func(k store.Key) bool { return k.Sort == "in#0000000000000001" }, report: "lost 2 unread messages, from sequence 1", read: []string{"error -9719", "a"}},
		"a blob":      {blobs: true, report: "lost 1 unread message, from sequence 2", read: []string{"error -9719", "a", "b"}},
		"a group":     {lose: func(k store.Key) bool { return k.Sort == "group" }, report: "its group had lost it", read: []string{"error -9719", "a", "b", large}},
		"an endpoint": {lose: func(k store.Key) bool { return k.Sort == "endpoint" }, report: "names 1 dialog that it does not have"},
	} {
		t.Run(name, func(t *testing.T) {
			c, near, far := restorablePair(t)
			handle := near.Open(toOrders()).Handle
			for _, body := range []string{"a", "b", large} {
				near.Say(handle, body)
				c.Settle()
			}
			near.Finish(parley.EndRequest{Handle: handle})
			c.Settle()
			if damage.blobs {
				far.Config.Blobs = memblob.New(c.Clock.Now)
				BackUp(far)()
			} else {
				BackUp(far)(damage.lose)
			}
			c.Tick()
			expectFinding(t, statusOf(t, far).Findings, "restore_damaged", damage.report)
			Equal(t, eventsOf(t, far, parley.EventDiscarded), nil)
			recoverBy(t, far, parley.RecoveryResume)
			Contains(t, eventsOf(t, far, parley.EventDiscarded)[0].Message, damage.report)
			far.Expect("orders", damage.read...)
		})
	}
}

func TestTheCheckFindsALostOutgoingMessage(t *testing.T) {
	c, near, _ := restorablePair(t)
	c.Unreachable[AddressOf("far")] = true
	near.Say(near.Open(toOrders("a")).Handle, "b")
	BackUp(near)(func(k store.Key) bool { return k.Sort == "out#0000000000000001" })
	Equal(t, recoverBy(t, near, parley.RecoveryResume).Failed, 1)
	Contains(t, eventsOf(t, near, parley.EventDiscarded)[0].Message, "lost 1 unacknowledged message")
	near.Expect("web", "error -9719")
	Equal(t, List(t, near.Transmission, parley.Filter{})[0].Count, 1)
}

func TestOpeningAgainIsNoRestore(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop)
		n.Restart()
		Equal(t, statusOf(t, n).Stopped, nil)
	})
}

func TestAnotherTableWithTheSameItemsIsARestore(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, DynamoDB)
	original, copied := c.Add("original", ""), c.Add("copy", "")
	item := Must(original.Config.Store.Get(AsAdmin(t), store.Key{Partition: "instance", Sort: "instance"}))(t)
	Check(t, copied.Config.Store.Commit(AsAdmin(t), []store.Write{{Item: item, Unconditional: true}}))
	copied.Restart()
	Refused(t, ErrorOf(copied.Health(AsAdmin(t))), parley.ErrInstanceStopped, 0, "filled from another table")
}

func TestALivingProcessNoticesATableRestoredUnderItsName(t *testing.T) {
	c, table := inMemory(t), &PlacedStore{Store: memory.New(), ID: "original"}
	n := c.Add("shop", shop, func(config *broker.Config) { config.Store = table })
	handle, items := n.Open(toOrders("a")).Handle, table.Items()
	Must(n.Apply("queues: [{name: later}]", parley.ApplyOptions{}))(t)
	*table = PlacedStore{Store: memory.Restore(items), ID: "restored"}
	c.Clock.Advance(2 * time.Minute)
	Refused(t, ErrorOf(n.Send(AsAdmin(t), parley.SendRequest{Handle: handle, Messages: Texts("b")}, "")), parley.ErrInstanceStopped, 0)
	Equal(t, len(statusOf(t, n).Queues), 2)
}
