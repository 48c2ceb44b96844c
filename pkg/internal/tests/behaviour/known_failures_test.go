package behaviour

// These are the ways in which Service Broker, and SQS FIFO used in its place, are known to hurt.
// docs/troubleshooting.md lists them under the same numbers.

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/ports/keys/memkeys"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/ports/transport/sqstransport"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const aDay = 24 * time.Hour

func inMemory(t *testing.T) *Cluster {
	t.Parallel()
	return NewCluster(t, Memory)
}

func TestKnownFailure01LeakedEndpointsAreCountedAndCleanedUp(t *testing.T) {
	c := inMemory(t)
	n := c.Add("shop", shop)
	for range 250 {
		n.Finish(parley.EndRequest{Handle: n.Open(toOrders("fire and forget")).Handle})
	}
	n.Read("orders")
	Equal(t, statusOf(t, n).Services[0].Leaked, 0)
	c.Advance(3*aDay + time.Minute)
	status := statusOf(t, n)
	Equal(t, status.Services[0].Leaked, 250)
	expectFinding(t, status.Findings, "dialogs_leaked", "250 dialogs", "3 days", "parley end-dialogs --service Orders --state DISCONNECTED_INBOUND")

	request := parley.EndDialogsRequest{Service: "Orders", State: parley.StateDisconnectedInbound}
	interrupted := Must(n.EndDialogs(AsAdmin(t), request))(t)
	Equal(t, []any{len(interrupted.Items), interrupted.NextPage != ""}, []any{200, true})
	Equal(t, len(Must(n.EndDialogs(AsAdmin(t), request))(t).Items), 50)
	c.Settle()
	expectNothingOpen(t, n)
}

func TestKnownFailure02ATombstoneStopsReplaysAndThenGoes(t *testing.T) {
	c := inMemory(t)
	near, far := twoInstances(c)
	handle := near.Open(toOrders("once")).Handle
	first := c.TakeFrames()
	c.Deliver(first...)
	c.Settle()
	target := far.Expect("orders", "once")[0].Handle
	far.Finish(parley.EndRequest{Handle: target, Cleanup: true})
	near.Finish(parley.EndRequest{Handle: handle})
	c.Settle()
	for _, step := range []struct {
		wait  time.Duration
		state parley.DialogState
	}{{13 * aDay, parley.StateClosed}, {3 * aDay, ""}} {
		c.Advance(step.wait)
		Check(t, far.Config.Store.(interface {
			Expire(context.Context, time.Time) error
		}).Expire(AsAdmin(t), c.Clock.Now()))
		c.Deliver(first...)
		far.Expect("orders")
		Equal(t, far.State(target), step.state)
	}
}

func TestKnownFailure03ARejectionAfterTheSendersEndIsRecorded(t *testing.T) {
	c := inMemory(t)
	near, far := twoInstances(c)
	Must(far.Apply("services: [{name: Orders, queue: orders, send: [public]}]", parley.ApplyOptions{}))(t)
	near.Finish(parley.EndRequest{Handle: near.Open(toOrders("fire", "forget")).Handle})
	c.Settle()
	findings := statusOf(t, near).Findings
	expectFinding(t, findings, "recent_late_error", "-8408", "does not accept contract")
	expectFinding(t, findings, "recent_discarded", "2 sent messages")
	expectFinding(t, statusOf(t, far).Findings, "recent_undeliverable", "was rejected")
}

func TestKnownFailure04PoisonParksOnlyItsGroup(t *testing.T) {
	n := inMemory(t).Add("shop", shop)
	n.Open(toOrders("poison", "behind it"))
	batch, _ := failOrders(t, n, 5)
	n.Open(toOrders("healthy"))
	n.Expect("orders", "healthy")
	status := statusOf(t, n)
	Equal(t, []any{status.Queues[0].Status, status.Parked[0].Group, status.Parked[0].Cause != ""}, []any{"on", batch.Group, true})
	Must(n.Retry(AsAdmin(t), parley.RetryRequest{Queue: "orders", All: true}))(t)
	n.Expect("orders", "poison", "behind it")
}

func TestKnownFailure05AnExpiringCertificateIsNamedInTime(t *testing.T) {
	c := inMemory(t)
	withKeys := func(config *broker.Config) { config.Keys = memkeys.New() }
	near, far := c.Add("near", nearCatalog, withKeys), c.Add("far", farCatalog, withKeys)
	pin := func(on, of *Node, more string) {
		certificate := Must(of.ExportCertificate(AsAdmin(t), parley.ExportRequest{}))(t)
		Must(on.Apply(fmt.Sprintf("users: [{name: %s}]\ncertificates: [{name: pin, user: %[1]s, pem: %q}]\n%s", of.Config.Name, certificate.PEM, more), parley.ApplyOptions{}))(t)
	}
	pin(near, far, "bindings: [{name: orders, service: Orders, user: far}]")
	pin(far, near, "")
	// A clock that is behind the one that made the certificates does not find them invalid.
	c.Clock.Advance(-30 * time.Minute)
	handle := near.Open(parley.BeginRequest{From: "Web", To: "Orders", Messages: Texts("early")}).Handle
	c.Settle()
	Equal(t, far.Expect("orders", "early")[0].Sender, "near")

	c.Advance(340 * aDay)
	expectFinding(t, statusOf(t, near).Findings, "certificate_expiring", "valid until", "parley cert rotate")
	c.Advance(30 * aDay)
	near.Say(handle, "late")
	c.Settle()
	expectFinding(t, whyOf(t, near, handle), "transmission_stuck", `"far"`, "expired")

	for _, n := range []*Node{near, far} {
		Must(n.RotateCertificates(AsAdmin(t), parley.RotateRequest{}))(t)
		Must(n.RotateCertificates(AsAdmin(t), parley.RotateRequest{Activate: true}))(t)
	}
	pin(near, far, "")
	pin(far, near, "")
	c.Advance(2 * time.Minute)
	far.Expect("orders", "late")
	Equal(t, slices.ContainsFunc(findingCodes(statusOf(t, near).Findings), func(code string) bool { return strings.HasPrefix(code, "certificate") }), false)
}

func TestKnownFailure06AHugeTransmissionQueueIsSummedUpCheaply(t *testing.T) {
	c, meter := inMemory(t), &meteredStore{}
	near := c.Add("near", nearCatalog, meter.install)
	c.Unreachable[AddressOf("far")] = true
	handle := near.Open(toOrders("first")).Handle
	c.Advance(time.Hour)
	statusOf(t, near)
	few := meter.during(func() { statusOf(t, near) })
	for range 50 {
		near.Say(handle, slices.Repeat([]string{"more"}, 1000)...)
	}
	var status parley.Status
	Equal(t, meter.during(func() { status = statusOf(t, near) }), few)
	Equal(t, status.Findings[0].Level, parley.LevelError)
	expectFinding(t, status.Findings, "transmission_stuck", "50001 messages", "minutes", "connection refused")
}

func TestKnownFailure07ARestoredCopyStopsLoudlyAndCanRunBesideTheOriginal(t *testing.T) {
	c, near, far := restorablePair(t)
	handle := near.Open(toOrders("a")).Handle
	c.Settle()
	copied := c.Add("copy", "", func(config *broker.Config) { config.Store, config.Blobs = far.Config.Store, far.Config.Blobs })
	BackUp(copied)()
	Equal(t, copied.ID(), far.ID())
	expectFinding(t, statusOf(t, copied).Findings, "instance_stopped", "--resume", "--error-dialogs", "--new-id")
	Equal(t, recoverBy(t, copied, parley.RecoveryNewID).Broker != far.ID(), true)
	near.Say(handle, "b")
	c.Advance(time.Hour)
	far.Expect("orders", "a", "b")
	near.Expect("web")
}

func TestKnownFailure08ActivationNeedsNoWakeUpAndSaysWhyItIsIdle(t *testing.T) {
	c := inMemory(t)
	n := c.Add("shop", strings.Replace(shop, "{name: orders}", "{name: orders, activation: {builtin: work}}", 1))
	n.Open(toOrders("a"))
	// The wake-up is lost, and the first reader dies without a word.
	Must(n.TakeSlot(AsAdmin(t), "orders", 1, 30*time.Second))(t)
	n.Take("orders")
	c.Advance(10 * time.Minute)
	expectFinding(t, statusOf(t, n).Findings, "queue_unread", "handler should be running")

	sweep := func(builtins map[string]activation.Builtin) {
		dispatcher := activation.New(activation.Config{Broker: n.Broker, Clock: c.Clock, Builtins: builtins})
		Equal(t, Must(dispatcher.Waiting(AsAdmin(t)))(t), []string{"orders"})
		Check(t, dispatcher.Serve(AsAdmin(t), "orders"))
	}
	sweep(nil)
	expectFinding(t, statusOf(t, n).Findings, "recent_activation_failed", `no built-in handler "work"`)
	c.Advance(time.Minute)
	var handled []string
	sweep(map[string]activation.Builtin{"work": func(_ context.Context, _ inspect.Instance, batch parley.Batch) (parley.CommitRequest, error) {
		handled = append(handled, Gist(batch.Messages)...)
		return parley.CommitRequest{}, nil
	}})
	Equal(t, handled, []string{"a"})
}

func TestKnownFailure09BodiesKeepTheirBytesInAnyEncoding(t *testing.T) {
	n := inMemory(t).Add("shop", shop)
	handle := n.Open(parley.BeginRequest{From: "Web", To: "Orders", Contract: "Ordering"}).Handle
	note := func(body string) error {
		return ErrorOf(n.Send(AsAdmin(t), parley.SendRequest{Handle: handle, Messages: []parley.Message{parley.Bytes("Note", []byte(body))}}, ""))
	}
	if err := note("<row>a\x00b</row>"); !errors.Is(err, parley.ErrValidationFailed) {
		t.Fatalf("a NUL in XML gave %v", err)
	}
	for _, body := range Encodings("<row>é</row>") {
		Check(t, note(body))
		n.Expect("orders", body)
	}
	n.Open(toOrders("a\x00b"))
	n.Expect("orders", "a\x00b")
}

func TestKnownFailure10AStaleHandleHasATypedErrorAndAKeyHasNone(t *testing.T) {
	c := inMemory(t)
	n := c.Add("shop", shop)
	stale := sendByKey(t, n, "a")
	n.Finish(parley.EndRequest{Handle: n.Expect("orders", "a")[0].Handle})
	Refused(t, ErrorOf(n.Send(AsAdmin(t), parley.SendRequest{Handle: stale, Messages: Texts("b")}, "")), parley.ErrDialogEnded, 8429)
	Equal(t, sendByKey(t, n, "b") != stale, true)
	c.Advance(time.Hour)
	expectFinding(t, statusOf(t, n).Findings, "queue_unread", `nothing is reading queue "orders"`)
	n.Expect("orders", "b")
}

func TestKnownFailure11WatchesReclaimTheirDialogsAndUnusedOnesAreReported(t *testing.T) {
	c := inMemory(t)
	n := c.Add("shop", shop)
	for range 20 {
		Check(t, commitJSON(t, n, "", `{"watch": {"table": "stock", "service": "Web", "timeout_seconds": 30}}`))
		c.Advance(31 * time.Second)
		Equal(t, len(n.Read("web")), 1)
	}
	c.Settle()
	expectNothingOpen(t, n)

	Check(t, commitJSON(t, n, "", `{"watch": {"table": "stock", "service": "Web"}}`))
	beginMany(t, n, 3, toOrders())
	c.Advance(2 * time.Hour)
	findings := statusOf(t, n).Findings
	Equal(t, findingCodes(findings), []string{"dialogs_unused"})
	expectFinding(t, findings, "dialogs_unused", "3 dialogs", "STARTED_OUTBOUND")
}

func TestKnownFailure12ADeepBacklogHidesNoOtherGroup(t *testing.T) {
	n := inMemory(t).Add("shop", shop)
	handle := n.Open(toOrders()).Handle
	// SQS looks 120,000 messages deep.
	for range 121 {
		n.Say(handle, slices.Repeat([]string{"x"}, 1000)...)
	}
	Equal(t, len(n.Take("orders").Messages), 100)
	n.Open(toOrders("behind it all"))
	n.Expect("orders", "behind it all")
}

// deduplicate drops what SQS would: a parcel whose id it has seen.
func deduplicate(seen map[string]bool, parcels []transport.Parcel) []transport.Parcel {
	return slices.DeleteFunc(parcels, func(parcel transport.Parcel) bool {
		repeated := seen[parcel.ID]
		seen[parcel.ID] = true
		return repeated
	})
}

func TestKnownFailure13DeduplicationEatsNeitherAnEqualBodyNorAResend(t *testing.T) {
	c, seen := inMemory(t), map[string]bool{}
	near, far := twoInstances(c)
	handle := near.Open(toOrders("same")).Handle
	c.Deliver(deduplicate(seen, c.TakeFrames())...)
	c.Deliver(deduplicate(seen, c.TakeFrames())...)
	near.Say(handle, "same")
	Equal(t, len(deduplicate(seen, c.TakeFrames())), 1)
	c.Clock.Advance(time.Minute)
	c.Tick()
	c.Deliver(deduplicate(seen, c.TakeFrames())...)
	far.Expect("orders", "same", "same")
}

func TestKnownFailure14NothingPassesAGapUnlessAnOperatorSaysSo(t *testing.T) {
	c := inMemory(t)
	near, far := twoInstances(c)
	handle := near.Open(toOrders("first")).Handle
	deadLettered := c.TakeFrames()
	near.Say(handle, "second")
	c.Deliver(c.TakeFrames()...)
	far.Expect("orders")
	c.Advance(time.Minute)
	c.Deliver(deadLettered...)

	batch, _ := failOrders(t, far, 5)
	Equal(t, Gist(batch.Messages), []string{"first", "second"})
	c.Advance(aDay)
	far.Expect("orders")
	Must(far.Skip(AsAdmin(t), parley.SkipRequest{Handle: batch.Messages[0].Handle, Reason: "cancelled by phone"}))(t)
	far.Expect("orders", "second")
	Contains(t, eventsOf(t, far, parley.EventSkipped)[0].Message, "cancelled by phone")
}

// failsOn cannot store one frame.
type failsOn struct {
	*Node
	frame []byte
}

func (f failsOn) Deliver(ctx context.Context, frame []byte) error {
	if slices.Equal(frame, f.frame) {
		return parley.ErrUnavailable
	}
	return f.Node.Deliver(ctx, frame)
}

func TestKnownFailure15AFailureInABatchKeepsTheRestOfItsGroupOnly(t *testing.T) {
	c := inMemory(t)
	near, far := twoInstances(c)
	a, b := near.Open(toOrders()).Handle, near.Open(toOrders()).Handle
	var batch []sqstransport.Message
	for _, send := range [][2]string{{a, "a1"}, {b, "b1"}, {a, "a2"}, {a, "a3"}, {b, "b2"}} {
		near.Say(send[0], send[1])
		parcel := c.TakeFrames()[0]
		batch = append(batch, sqstransport.Message{ID: parcel.ID, Group: parcel.OrderKey, Body: base64.StdEncoding.EncodeToString(parcel.Frame)})
	}
	logger := slog.New(slog.DiscardHandler)
	Equal(t, sqstransport.DeliverBatch(AsAdmin(t), failsOn{far, sqstransport.Decode(batch[2].Body)}, batch, logger), []bool{true, true, false, false, true})
	Equal(t, slices.Sorted(slices.Values(Gist(far.Read("orders")))), []string{"a1", "b1", "b2"})
	Equal(t, sqstransport.DeliverBatch(AsAdmin(t), far, batch[2:4], logger), []bool{true, true})
	far.Expect("orders", "a2", "a3")
}

func TestKnownFailure16OrderRestsOnNothingThatAQueuePromises(t *testing.T) {
	c, random := inMemory(t), rand.New(rand.NewPCG(16, 16))
	near, far := twoInstances(c)
	handle := near.Open(toOrders()).Handle
	var sent, received []string
	var adrift []transport.Parcel
	for round := 0; len(received) < 60 && round < 2000; round++ {
		if len(sent) < 60 {
			sent = append(sent, fmt.Sprint(round))
			near.Say(handle, sent[round])
		}
		c.Clock.Advance(3 * time.Second)
		c.Tick()
		for _, parcel := range c.TakeFrames() {
			adrift = append(adrift, slices.Repeat([]transport.Parcel{parcel}, random.IntN(3))...)
		}
		random.Shuffle(len(adrift), func(i, j int) { adrift[i], adrift[j] = adrift[j], adrift[i] })
		c.Deliver(adrift[len(adrift)/2:]...)
		adrift, received = adrift[:len(adrift)/2], append(received, Gist(far.Read("orders"))...)
	}
	c.Deliver(adrift...)
	Equal(t, append(received, Gist(far.Read("orders"))...), sent)
}
