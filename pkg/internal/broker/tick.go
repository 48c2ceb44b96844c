package broker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	duePage = 100
	// duePerFamily bounds one Tick, so that no kind of work starves the others.
	duePerFamily = 1000
)

var dueFamilies = []string{state.BusyFamily, state.TimedFamily, state.TransmitFamily}

// Tick does what is due: it fires timers, ends leases and lifetimes, retransmits, and clears up after closed dialogs.
// It returns when something is next due, or the zero time; work that it causes itself is announced through Wakeups.
// One item's error does not keep it from the others.
func (b *Broker) Tick(ctx context.Context) (time.Time, error) { return b.tick(ctx, b.runDue) }

// runOtherDue does what has fallen due during a fan-out of watches, except other fan-outs. The next Tick reports what fails.
func (b *Broker) runOtherDue(ctx context.Context) {
	_, _ = b.tick(ctx, func(ctx context.Context, key store.Key) error {
		if strings.HasPrefix(key.Partition, changesPrefix) {
			return nil
		}
		return b.runDue(ctx, key)
	})
}

func (b *Broker) tick(ctx context.Context, run func(context.Context, store.Key) error) (time.Time, error) {
	// Notifications and watches begin dialogs and read tables, whoever has asked for the tick.
	ctx = access.AsAdmin(ctx)
	if current, err := b.db.CurrentStop(ctx); err != nil {
		return time.Time{}, txn.Unavailable(err)
	} else if current != nil {
		return b.checkRestored(ctx, current)
	}
	var next int64
	var failure error
	now := b.db.Now()
	if b.trust.ScheduleRenewal(now) {
		b.config.Wakeups.Transmit()
	}
	for _, family := range dueFamilies {
		done := 0
		due := store.Range{Partition: family, To: txn.Sortable(txn.Never), Limit: duePage}
		err := b.db.WalkIndex(ctx, store.Due, due, func(entry store.Entry) (bool, error) {
			if at := txn.NumberAt(entry.Sort); at > now || done == duePerFamily {
				next = dialog.Earliest(next, at)
				return false, nil
			}
			if err := run(ctx, entry.Item); err == nil {
				done++
			} else if failure == nil {
				failure = fmt.Errorf("do what is due for %q: %w", entry.Item.Partition, err)
			}
			return true, ctx.Err()
		})
		if err != nil {
			return txn.TimeOf(next), err
		}
	}
	return txn.TimeOf(next), failure
}

func (b *Broker) runDue(ctx context.Context, key store.Key) error {
	if handle, ok := state.HandleIn(key); ok {
		return b.runDueDialog(ctx, handle)
	}
	switch kind, _, _ := strings.Cut(key.Partition, "#"); kind + "#" {
	case watchesPrefix:
		return b.runDueWatch(ctx, key)
	case changesPrefix:
		return b.runDueChanges(ctx, key)
	case noticePrefix:
		return b.runDueNotice(ctx, key)
	case announcedPrefix:
		return b.runDueAnnouncement(ctx, key)
	}
	queue, id, ok := state.GroupIn(key)
	if !ok {
		return refuse.With(parley.ErrUnsupportedFormat, "this build does not know that kind of item; upgrade Parley")
	}
	return b.transact(ctx, func(t *tx) error {
		stored, err := t.findGroup(queue, id)
		if err != nil || stored.Value == nil {
			return err
		}
		return t.advanceGroup(stored.Value)
	})
}

func (b *Broker) runDueDialog(ctx context.Context, handle uuid.UUID) error {
	return b.transact(ctx, func(t *tx) error {
		e, err := t.findEndpoint(handle)
		if e == nil {
			return err
		}
		if e.Closed() && !e.Swept {
			if e.Swept, err = b.sweepDialog(ctx, e.Endpoint); err != nil {
				return txn.Transient(err)
			} else if !e.Swept {
				b.config.Wakeups.Due(txn.TimeOf(t.Now))
			}
		}
		e.Timers.Fire(t.Now)
		e.Expire(t.Now)
		t.timeOut(e)
		if e.ReadyToClose() {
			if err := t.closeDrained(e); err != nil {
				return err
			}
		}
		if err := t.expireWatchDialog(e); err != nil {
			return err
		}
		if e.Forgettable() {
			return t.forget(e)
		}
		return t.syncDirect(e)
	})
}

// sweepDialog deletes a closed dialog's messages, and reports whether it got to the end.
func (b *Broker) sweepDialog(ctx context.Context, e *dialog.Endpoint) (bool, error) {
	lanes := []state.Lane{state.InLaneOf(e)}
	if e.In.NextPiece > 0 {
		lanes = append(lanes, state.FragmentLaneOf(e))
	}
	if !e.Out.LaneGiven {
		lanes = append(lanes, state.OutLaneOf(e))
	}
	for _, each := range lanes {
		if done, err := b.segments.Discard(ctx, each.AllRows()); !done {
			return false, err
		}
	}
	return true, nil
}

// SweepBlobs deletes the blobs that no segment or item points to, and returns how many.
func (b *Broker) SweepBlobs(ctx context.Context) (int, error) { return b.segments.SweepBlobs(ctx) }
