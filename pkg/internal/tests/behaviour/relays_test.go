package behaviour

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func withProcedure(settings string) string {
	return `
queues: [{name: web}, {name: orders, activation: {procedure: take_order, source: shop, ` + settings + `}}]
services: [{name: Web, queue: web}, {name: Orders, queue: orders, contracts: [DEFAULT]}]
`
}

var asRelay = parley.ReceiveRequest{Queue: "orders", Source: "shop"}

func relayTakes(t *testing.T, n *Node) parley.Batch {
	t.Helper()
	return Must(n.Receive(AsAdmin(t), asRelay))(t)
}

func TestRelaysTogetherHoldAtMostMaxReadersLeases(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", withProcedure("max_readers: 2"))
		for range 6 {
			n.Open(toOrders("a", "b"))
		}
		first, second := relayTakes(t, n), relayTakes(t, n)
		n.Restart()
		takesOneMore := func(after string) parley.Batch {
			t.Helper()
			batch := relayTakes(t, n)
			Equal(t, [2]bool{batch.Lease != "", relayTakes(t, n).Lease != ""}, [2]bool{true, false}, after)
			return batch
		}
		Equal(t, relayTakes(t, n).Lease, "")
		Must(n.Do(first.Lease))(t)
		first = takesOneMore("a commit")
		Must(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: first.Lease, Postpone: true}))(t)
		first = takesOneMore("a rollback")

		next := Must(n.Commit(AsAdmin(t), parley.CommitRequest{Lease: second.Lease, Consumed: new(1), Next: &asRelay}, ""))(t).Next
		Equal(t, [2]bool{next.Lease != "", relayTakes(t, n).Lease != ""}, [2]bool{true, false})

		Must(n.Extend(AsAdmin(t), parley.ExtendRequest{Lease: first.Lease, LeaseSeconds: 120}))(t)
		c.Advance(time.Minute)
		takesOneMore("a lease has run out")
		Equal(t, len(n.Take("orders").Messages) > 0, true, "a reader that is no relay needs no slot")
	})
}

func TestCompetingRelaysKeepToMaxReaders(t *testing.T) {
	t.Parallel()
	for _, home := range []Home{Memory, Pebble} {
		n := NewCluster(t, home).Add("shop", withProcedure("max_readers: 3"))
		for range 60 {
			n.Open(toOrders("a"))
		}
		var inside, over, done atomic.Int64
		var relays sync.WaitGroup
		for range 8 {
			relays.Go(func() {
				for done.Load() < 60 && !t.Failed() {
					batch, err := n.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "orders", Source: "shop", WaitSeconds: 0.02})
					if err == nil && batch.Lease != "" {
						if inside.Add(1) > 3 {
							over.Add(1)
						}
						time.Sleep(time.Millisecond)
						inside.Add(-1)
						_, err = n.Do(batch.Lease)
						done.Add(1)
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		relays.Wait()
		Equal(t, [2]int64{over.Load(), done.Load()}, [2]int64{0, 60})
	}
}

func TestARelayGetsNothingFromAQueueThatIsOffOrNotItsOwn(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", withProcedure(`status: "off"`))
	n.Open(toOrders("a"))
	Equal(t, relayTakes(t, n).Lease, "")
	for _, request := range []parley.ReceiveRequest{{Queue: "orders", Source: "other"}, {Queue: "web", Source: "shop"}} {
		Refused(t, ErrorOf(n.Receive(AsAdmin(t), request)), parley.ErrWrongState, 0, "has no procedure in source")
	}
	n.Expect("orders", "a")
}

func TestTheCatalogChecksProceduresAndAttempts(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", "users: [{name: u}]")
	for queue, problem := range map[string]string{
		"activation: {procedure: p}":                        "source: is required",
		"activation: {function: f, source: s}":              "only a procedure has a source",
		"activation: {procedure: p, source: s, builtin: b}": "exactly one of",
		"activation: {procedure: p, source: s, user: u}":    "rights of its relay",
		"max_attempts: 0":                                   "max_attempts: must be from 1 to 10000",
	} {
		Contains(t, ErrorOf(n.Apply("queues: [{name: q, "+queue+"}]", parley.ApplyOptions{})).Error(), problem)
	}
}

func TestOnlyACatalogThatTheFirstReleaseWouldMisreadHasFormat2(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", "")
	for _, step := range []struct {
		queue  string
		format byte
	}{{"poison: park", 1}, {"max_attempts: 3", 2}, {"activation: {procedure: p, source: s}", 2}, {"activation: {function: f}", 1}} {
		applied := Must(n.Apply("queues: [{name: q, "+step.queue+"}]", parley.ApplyOptions{}))(t)
		chunks := store.Range{Partition: "catalog#" + string(rune('0'+applied.Version)), Limit: 1}
		Equal(t, Must(n.Config.Store.Query(t.Context(), chunks))(t)[0].Data[0], step.format, step.queue)
		before := Must(n.CatalogDocument(AsAdmin(t)))(t)
		n.Restart()
		Equal(t, Must(n.CatalogDocument(AsAdmin(t)))(t).Queues, before.Queues)
	}
}

func TestMaxAttemptsSetsWhenAGroupParks(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop)
	Must(n.Apply("queues: [{name: orders, max_attempts: 2}]", parley.ApplyOptions{}))(t)
	n.Open(toOrders("a"))
	var handle string
	for _, want := range []parley.RollbackResult{{Attempts: 1}, {Attempts: 2, Parked: true}} {
		batch := n.Take("orders")
		handle = batch.Messages[0].Handle
		Equal(t, Must(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: batch.Lease}))(t), want)
	}
	Must(n.Apply("queues: [{name: orders, max_attempts: 9}]", parley.ApplyOptions{}))(t)
	Must(n.Skip(AsAdmin(t), parley.SkipRequest{Handle: handle, Reason: "parked under the earlier setting"}))(t)
}

func TestStatusShowsAProcedureQueueThatNoRelayReads(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", withProcedure("max_readers: 1"))
		n.Open(toOrders("a"))
		n.Open(toOrders("b"))
		Equal(t, findingCodes(statusOf(t, n).Findings), nil)
		c.Advance(time.Minute)
		expectFinding(t, statusOf(t, n).Findings, "relay_not_reading", `"orders"`, "parley postgres relay DSN --source shop")
		Must(n.Do(relayTakes(t, n).Lease))(t)
		Equal(t, findingCodes(statusOf(t, n).Findings), nil, "a relay between two groups")
		c.Advance(time.Minute)
		Equal(t, findingCodes(statusOf(t, n).Findings), []string{"relay_not_reading"})
	})
}

func TestAReportedProblemShowsUntilItIsCleared(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", shop+`
users: [{name: relay}, {name: other}]
grants: [{name: a, user: relay, rights: [receive], queue: web}, {name: b, user: other, rights: [receive], queue: orders}]`)
		relay, other := access.WithCaller(t.Context(), access.User("relay")), access.WithCaller(t.Context(), access.User("other"))
		report := parley.ProblemRequest{Source: "shop", Code: "send_refused", Queue: "web", Message: "key 7 is held back"}
		clearing := parley.ProblemRequest{Source: "shop", Code: "send_refused", Clear: true}
		Equal(t, Must(n.ReportProblem(relay, report))(t).Changed, true)
		c.Advance(200 * time.Minute)
		Equal(t, Must(n.ReportProblem(relay, report))(t).Changed, false)
		n.Restart()
		expectFinding(t, Must(n.Status(relay, parley.StatusOptions{}))(t).Findings, "send_refused", `"shop", for 3 hours: key 7`, "--clear")
		Equal(t, findingCodes(Must(n.Status(other, parley.StatusOptions{}))(t).Findings), nil)

		takeover, unscoped := report, report
		takeover.Queue, unscoped.Queue, unscoped.Source = "orders", "", "another"
		for _, request := range []parley.ProblemRequest{report, clearing, takeover, unscoped} {
			Refused(t, ErrorOf(n.ReportProblem(other, request)), parley.ErrForbidden, 0)
		}
		Equal(t, Must(n.ReportProblem(relay, clearing))(t).Changed, true)
		Equal(t, Must(n.ReportProblem(relay, clearing))(t).Changed, false)
		Equal(t, findingCodes(statusOf(t, n).Findings), nil)
	})
}

func TestProblemsAreCheckedAndBounded(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop)
	for _, bad := range []parley.ProblemRequest{
		{Source: "s", Code: "Bad Code", Message: "m"}, {Code: "c", Message: "m"}, {Source: "s", Code: "c"},
		{Source: "s", Code: "c", Message: "m", Level: parley.LevelInfo},
	} {
		Refused(t, ErrorOf(n.ReportProblem(AsAdmin(t), bad)), parley.ErrMalformed, 0)
	}
	report := func(queue string, i int) error {
		return ErrorOf(n.ReportProblem(AsAdmin(t), parley.ProblemRequest{Source: string(rune('α' + i)), Code: "c", Queue: queue, Message: "m"}))
	}
	for i := range 100 {
		Check(t, report("web", i))
	}
	Refused(t, report("web", 100), parley.ErrTooLarge, 0, "100 problems")
	Check(t, report("orders", 100))
	Equal(t, len(statusOf(t, n).Problems), 101)
}

func TestStatusShowsGroupsThatReadersTakeAndNeverFinish(t *testing.T) {
	t.Parallel()
	for code, turn := range map[string]func(*Node, string) error{
		"groups_failing": func(n *Node, lease string) error {
			return ErrorOf(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: lease, Reason: "boom", RetryAfterSeconds: 600}))
		},
		"groups_postponed": func(n *Node, lease string) error {
			return ErrorOf(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: lease, Reason: "down", RetryAfterSeconds: 600, Postpone: true}))
		},
		"groups_held": func(n *Node, lease string) error {
			return ErrorOf(n.Extend(AsAdmin(t), parley.ExtendRequest{Lease: lease, LeaseSeconds: 600}))
		},
	} {
		c := NewCluster(t, Memory)
		n := c.Add("shop", shop)
		n.Open(toOrders("a"))
		Check(t, turn(n, n.Take("orders").Lease))
		c.Advance(time.Minute)
		Equal(t, findingCodes(statusOf(t, n).Findings), nil, code)
		c.Advance(5 * time.Minute)
		Equal(t, findingCodes(statusOf(t, n).Findings), []string{code})
		c.Advance(5 * time.Minute)
		n.Expect("orders", "a")
		Equal(t, findingCodes(statusOf(t, n).Findings), nil, code)
	}
}

func TestStatusShowsAtOnceAGroupThatWouldHaveParkedButForPoisonOff(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop)
	Must(n.Apply(`queues: [{name: orders, poison: "off"}]`, parley.ApplyOptions{}))(t)
	n.Open(toOrders("a"))
	failUntilParked(t, n, "orders", "", "boom")
	expectFinding(t, statusOf(t, n).Findings, "groups_failing", "boom", "parley why")
}
