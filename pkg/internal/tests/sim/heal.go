package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/parley"
)

const maxHealingRounds = 60

// heal stops the faults and demands that everything drains, ends, and is deleted.
func (w *world) heal() {
	w.tracef("the faults stop")
	w.faultRate, w.apps.turns = 0, nil
	w.network.link.state = healthy
	if w.encryption {
		w.members.heal()
	}
	w.sources.heal()
	if w.withTimers {
		w.jump(longestTimer)
	}
	w.drain()
	if w.restore {
		w.checkRestoresWereNoticed()
		return
	}
	if w.withWatches {
		w.watches.checkAllFired()
	}
	if w.withTimers {
		w.timers.checkAllFired()
	}
	if w.audit {
		w.sources.check()
	}
	for round := 0; w.endEverything(); round++ {
		if w.drain(); round == maxHealingRounds {
			w.failf("dialogs stay open: %+v", w.openDialogs())
		}
	}
	w.ledger.checkNothingVanished()
	// The last repeats of frames come now, and must revive nothing.
	known := maps.Clone(w.apps.known)
	for range 7 {
		w.jump(8 * 24 * time.Hour)
		for _, in := range w.instances {
			in.tidy()
		}
		w.drain()
		w.endLatecomers(known)
	}
	if open := w.openDialogs(); len(open) > 0 {
		w.failf("dialogs came back: %+v", open)
	}
	for _, in := range w.instances {
		in.checkNothingIsLeft()
	}
}

// drain works until every queue is empty and nothing waits to be transmitted, but for what only an end can free.
func (w *world) drain() {
	for range maxHealingRounds {
		w.jump(61 * time.Second)
		w.network.link.resumeDue()
		busy := len(w.network.link.waiting) > 0
		for _, in := range w.instances {
			before := len(in.backlog)
			in.tick()
			busy = busy || len(in.backlog) > 0 && len(in.backlog) != before
		}
		for w.network.deliverOne() {
			busy = true
		}
		for _, in := range w.instances {
			busy = in.readEverything() || busy
		}
		if !busy && !w.anythingWaits() {
			return
		}
	}
	var waiting []string
	for _, in := range w.instances {
		for _, row := range list(in, inspect.Instance.Transmission, parley.Filter{}) {
			waiting = append(waiting, fmt.Sprintf("%s: the %s of %s: %s", in.name(), row.Kind, row.Handle, row.Status))
		}
		w.logf("%s has the queues %+v", in.name(), list(in, inspect.Instance.Queues, parley.Filter{}))
	}
	w.logf("open dialogs: %+v", w.openDialogs())
	w.failf("the instances do not drain; waiting are %q", waiting)
}

func (in *instance) readEverything() (readAny bool) {
	a := &in.world.apps
	queues := []string{clientQueue, serverQueue}
	if a.world.withWatches {
		queues = append(queues, watchQueue)
	}
	for _, queue := range queues {
		in.background(func(ctx context.Context, p *process) error {
			_, err := p.Retry(ctx, parley.RetryRequest{Queue: queue, All: true})
			return err
		})
		// What has a handler is left to activation, which must get through it alone.
		for in.handlerOf(queue) == nil && a.receive(in, queue) {
			a.finishTurn(0)
			readAny = true
		}
	}
	return (a.world.activation || a.world.audit) && in.activate() || readAny
}

func (w *world) anythingWaits() bool {
	return slices.ContainsFunc(w.instances, func(in *instance) bool {
		waits := func(row parley.Transmission) bool { return !row.RetryAt.IsZero() }
		holds := func(queue parley.Queue) bool { return queue.Messages > 0 }
		return slices.ContainsFunc(list(in, inspect.Instance.Transmission, parley.Filter{}), waits) ||
			slices.ContainsFunc(list(in, inspect.Instance.Queues, parley.Filter{}), holds)
	})
}

func (w *world) openDialogs() []parley.Dialog {
	var open []parley.Dialog
	for _, in := range w.instances {
		open = append(open, list(in, inspect.Instance.Dialogs, parley.Filter{})...)
	}
	return open
}

// endEverything takes one step towards closing each dialog, and reports whether any was open.
func (w *world) endEverything() (anyOpen bool) {
	// An end can release a successor, whose messages must be read before it is ended in turn.
	var listed [][]parley.Dialog
	for _, in := range w.instances {
		listed = append(listed, list(in, inspect.Instance.Dialogs, parley.Filter{}))
	}
	for _, in := range w.instances {
		for _, open := range listed[in.number] {
			if isAuditDialog(open) {
				continue
			}
			anyOpen = true
			s := w.apps.know(in, open.Handle, open.Initiator)
			s.conversation = open.ConversationID
			request := parley.EndRequest{Handle: open.Handle}
			switch over := open.State == parley.StateError || open.State == parley.StateDisconnectedInbound; {
			case w.apps.cleanedUp[open.ConversationID]:
				request.Cleanup = true
			case over:
				request.Resend = open.Key != ""
			default:
				request.Drain = true
			}
			w.apps.commitEnd(s, request)
		}
	}
	return anyOpen
}

// endLatecomers ends the targets that a late frame has opened for the first time, behind their initiator's cleanup.
func (w *world) endLatecomers(knownBefore map[string]*side) {
	for _, in := range w.instances {
		for _, open := range list(in, inspect.Instance.Dialogs, parley.Filter{}) {
			if name := addressOf(in.number) + open.Handle; !open.Initiator && w.apps.cleanedUp[open.ConversationID] && knownBefore[name] == nil {
				knownBefore[name] = w.apps.know(in, open.Handle, false)
				knownBefore[name].conversation = open.ConversationID
				w.apps.commitEnd(knownBefore[name], parley.EndRequest{Handle: open.Handle, Cleanup: true})
				w.drain()
			}
		}
	}
}

// lastingKinds are the items whose number does not grow with the traffic.
var lastingKinds = []string{"instance", "catalog", "item", "keyring", "peers", "readers"}

func (in *instance) checkNothingIsLeft() {
	w := in.world
	in.tidy()
	spilled := 0
	for _, item := range in.items.Items() {
		kind, _, _ := strings.Cut(item.Key.Partition, "#")
		if kind == "item" && item.Data[0] == (tableitem.Item{}).NewestFormat() {
			spilled++
		}
		if !slices.Contains(lastingKinds, kind) && item.ExpiresUnix == 0 && !in.isLastingTombstone(item) {
			w.failf("instance %d is left with item %q", in.number, item.Key)
		}
	}
	for info, err := range in.blobs.List(context.Background(), "") {
		w.must(err)
		if spilled--; !strings.HasPrefix(info.Key, tableitem.BlobOwner) {
			w.failf("instance %d is left with blob %s", in.number, info.Key)
		}
	}
	if spilled != 0 {
		w.failf("instance %d has %d more table items that point to blobs than it has blobs", in.number, spilled)
	}
}

// isLastingTombstone allows for the one that cannot expire: its initiator was cleaned up, and so never showed that it had heard.
func (in *instance) isLastingTombstone(item store.Item) bool {
	handle, ok := strings.CutPrefix(item.Key.Partition, "dialog#")
	if !ok || isSegment(item.Key) {
		return false
	}
	found := list(in, inspect.Instance.Dialogs, parley.Filter{Handle: handle})
	return len(found) == 1 && in.world.apps.cleanedUp[found[0].ConversationID]
}
