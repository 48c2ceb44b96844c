package broker

import (
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// conclude runs after every plan and before the write. It updates groups and successors, turns staged messages into
// segments, claims transmissions and records losses. Doing that here means that no plan can forget a step.
func (t *tx) conclude() error {
	for _, group := range t.groups {
		if err := t.releaseKept(group.Value); err != nil {
			return err
		}
	}
	// The list grows as successors are released.
	for i := 0; i < len(t.endpoints); i++ {
		if err := t.endNotices(t.endpoints[i]); err != nil {
			return err
		}
		if err := t.propagate(t.endpoints[i]); err != nil {
			return err
		}
	}
	if err := t.cutSegments(); err != nil {
		return err
	}
	if err := t.spillValues(); err != nil {
		return err
	}
	for _, e := range t.endpoints {
		if err := t.claimTransmission(e); err != nil {
			return err
		}
		t.leaveRetryToSweep(e)
		t.recordLosses(e)
	}
	for _, group := range t.groups {
		if err := t.dropIfObsolete(group); err != nil {
			return err
		}
	}
	if err := t.freeRelaySlots(); err != nil {
		return err
	}
	t.traceChanges()
	return t.storeChanges()
}

// propagate marks an endpoint's group as having messages to read, and releases the endpoint's successor once that may start.
func (t *tx) propagate(e *endpoint) error {
	// A built-in handler's timers only look after their dialog, so they do not keep a drained one open.
	if e.Drained() && t.Catalog.HasBuiltin(e.Queue) {
		e.Timers = e.Timers.Fired()
	}
	if e.NeedsListing() {
		group, err := t.group(e.Queue, e.Group)
		if err != nil {
			return err
		}
		group.Sync(e.Endpoint, t.Now)
	}
	if !e.Succession.Holding || !e.SuccessorMayStart() {
		return nil
	}
	successor, err := t.findEndpoint(dialog.HandleOf(e.Succession.Successor, e.Initiator))
	if err != nil {
		return err
	}
	if successor == nil {
		e.Release(nil)
		return nil
	}
	e.Release(successor.Endpoint)
	return t.propagate(successor)
}

// recordLosses records an event for a failure that no application raised or will read, and for sent messages that are given
// up.
func (t *tx) recordLosses(e *endpoint) {
	if failure := e.Failure; failure != nil && !e.hadFailed && (e.Ended || failure.Code < 0) {
		event := e.event(parley.EventDialogError, "the dialog with %q failed with error %d: %s", e.FarService, failure.Code, failure.Description)
		if e.Ended {
			event.Kind = parley.EventLateError
		}
		event.Number = failure.Code
		t.RecordEvent(event)
	}
	if lost := e.Out.Next.Sequence - e.Out.Acked.Sequence; lost > 0 && e.Abandoned() && !e.wasAbandoned && !e.Out.LaneGiven {
		event := e.event(parley.EventDiscarded, "the dialog ended with %s that %q had not acknowledged, from sequence %d",
			plural.Of(lost, "sent message"), e.FarService, e.Out.Acked.Sequence)
		event.Count = lost
		t.RecordEvent(event)
	}
}

// dropIfObsolete deletes a group, and its state, once it has no dialog and no state to keep.
func (t *tx) dropIfObsolete(stored *txn.Record[dialog.Group]) error {
	group := stored.Value
	if group == nil || !group.Obsolete(t.Now) {
		return nil
	}
	if group.HasState && stored.Stored.Version == store.Absent && group.Service == "" {
		return refuse.Numbered(parley.ErrNotFound, errnum.GroupUnknown,
			"queue %q has no group %q; begin a dialog in it, or give its state keep_seconds", group.Queue, group.ID)
	}
	stored.Value = nil
	if !group.HasState {
		return nil
	}
	groupState, err := txn.Load[state.GroupState](t.Tx, state.GroupStateKey(group.Queue, group.ID), nil)
	if err == nil {
		groupState.Value = nil
	}
	return err
}
