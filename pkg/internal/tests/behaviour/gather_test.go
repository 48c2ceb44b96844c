package behaviour

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	mastersQueue = "https://sqs.eu-west-1.amazonaws.com/111122223333/master-inbound.fifo"
	// aSecond allows for an instance's time, which runs a few nanoseconds ahead of a clock that stands still.
	aSecond = time.Second + time.Microsecond
)

// gathering is a dialog from a child to its master whose first message has just been acknowledged.
type gathering struct {
	*Cluster
	child, master *Node
	handle        string
}

func openGathering(t *testing.T, address, contract string) gathering {
	c := NewCluster(t, Memory)
	shared := fmt.Sprintf(`
transport: {allow: [public]}
contracts: [{name: %q, messages: {DEFAULT: any}}]
queues: [{name: q}]
`, contract)
	child := c.Add("child", shared+fmt.Sprintf("services: [{name: Source, queue: q}]\nroutes: [{name: up, service: Master, address: %q}]", address),
		func(config *broker.Config) { config.AuditFrameEvery = audit.FrameEvery })
	master := c.Add("master", shared+fmt.Sprintf(`
services: [{name: Master, queue: q, contracts: [%q], send: [public]}]
routes: [{name: down, service: Source, address: %q}]`, contract, AddressOf("child")), func(config *broker.Config) { config.Address = address })
	begun := child.Open(parley.BeginRequest{From: "Source", To: "Master", Contract: contract, Encryption: new(false), Messages: Texts("first")})
	c.Settle()
	master.Expect("q", "first")
	return gathering{c, child, master, begun.Handle}
}

func TestAnAuditDialogSendsOneFrameInSixSecondsToAQueue(t *testing.T) {
	g := openGathering(t, mastersQueue, catalog.AuditContract)
	for range 3 {
		var sent []string
		for i := range 6 {
			Equal(t, len(g.TakeFrames()), 0)
			sent = append(sent, fmt.Sprint(i))
			g.child.Say(g.handle, sent[i])
			row := List(t, g.child.Transmission, parley.Filter{})[0]
			Equal(t, []any{row.Stuck, row.Failures, strings.Contains(row.Status, "more messages")}, []any{false, 0, true})
			g.child.Restart()
			g.Clock.Advance(aSecond)
			g.Tick()
		}
		frames := g.TakeFrames()
		Equal(t, len(frames), 1)
		Equal(t, List(t, g.child.Transmission, parley.Filter{})[0].Failures, 0)
		g.Deliver(frames...)
		g.Settle()
		g.master.Expect("q", sent...)
	}
}

func TestAnAuditDialogWaitsOnlyAMomentOverHTTP(t *testing.T) {
	g := openGathering(t, AddressOf("master"), catalog.AuditContract)
	g.child.Say(g.handle, "one")
	g.child.Say(g.handle, "two")
	Equal(t, len(g.TakeFrames()), 0)
	g.Advance(51 * time.Millisecond)
	g.master.Expect("q", "one", "two")
}

func TestGatheredMessagesThatAreLostAreSentAgain(t *testing.T) {
	g := openGathering(t, mastersQueue, catalog.AuditContract)
	g.child.Say(g.handle, "lost")
	g.Clock.Advance(6 * aSecond)
	g.Tick()
	Equal(t, len(g.TakeFrames()), 1)
	g.child.Say(g.handle, "next")
	g.Advance(3 * aSecond)
	g.master.Expect("q")
	g.Advance(aSecond)
	g.master.Expect("q", "lost")
	g.Advance(6 * aSecond)
	g.master.Expect("q", "next")
}

func TestWhatDoesNotWaitForMoreMessages(t *testing.T) {
	expectAtOnce := func(g gathering, body string) {
		t.Helper()
		g.child.Say(g.handle, body)
		g.Settle()
		g.master.Expect("q", body)
	}
	expectAtOnce(openGathering(t, mastersQueue, "Other"), "of another contract")

	g := openGathering(t, mastersQueue, catalog.AuditContract)
	expectAtOnce(g, strings.Repeat("a backlog", 4000))
	g.Advance(6 * aSecond)
	expectAtOnce(g, "after a silence")
	g.Clock.Advance(-time.Hour)
	expectAtOnce(g, "after the clock was set back")

	g.child.Say(g.handle, "before the end")
	g.child.Finish(parley.EndRequest{Handle: g.handle})
	g.Settle()
	Equal(t, len(g.master.Read("q")), 2)
}
