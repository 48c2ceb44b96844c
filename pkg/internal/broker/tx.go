package broker

import (
	"context"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// tx is one try of a transaction, with the endpoints, groups and messages that it has touched.
type tx struct {
	*txn.Tx
	broker *Broker
	// uploads is shared by all tries, so that a rerun does not upload its blobs again.
	uploads       *uploads
	spills        int
	spilledValues tableitem.Pending
	// recovering lets the transaction write although the instance is stopped.
	recovering bool
	// dryRun says that nothing will be written, so no blob is uploaded.
	dryRun bool

	endpoints   []*endpoint
	groups      []*txn.Record[dialog.Group]
	relayLeases []relayLease
	staged      []*stagedRun
	changes     []itemChange
	tableItems  map[store.Key]bool
	consumed    int
	traced      []parley.Event
	// leased is the group whose lease this commit shows, and named the dialogs that it has begun with a name.
	leased *dialog.Group
	named  map[string]uuid.UUID
	opPath string

	// What follows the commit.
	jobs     []claim
	spent    []state.Run
	onCommit []func()
}

// transact is txn.DB.Update for a plan that changes dialogs or groups. Like any plan there, it must be harmless to repeat.
func (b *Broker) transact(ctx context.Context, plan func(*tx) error) error {
	var shared uploads
	return b.db.Update(ctx, func(base *txn.Tx) error {
		t := &tx{Tx: base, broker: b, uploads: &shared}
		t.BeforeWrite, t.AfterCommit, t.AfterDoubt = t.checkMayWrite, t.afterCommit, t.afterDoubt
		if err := plan(t); err != nil {
			return err
		}
		return t.conclude()
	})
}

// rehearse is transact without the write.
func (b *Broker) rehearse(ctx context.Context, plan func(*tx) error) error {
	return b.db.DryRun(ctx, func(base *txn.Tx) error {
		t := &tx{Tx: base, broker: b, uploads: new(uploads), dryRun: true}
		t.BeforeWrite = t.checkMayWrite
		if err := plan(t); err != nil {
			return err
		}
		return t.conclude()
	})
}

// checkMayWrite keeps a stopped instance's dialogs, groups and tables as the restore left them. Its catalog can still change.
func (t *tx) checkMayWrite() error {
	if t.recovering || len(t.endpoints)+len(t.groups)+len(t.tableItems) == 0 {
		return nil
	}
	return t.DB.CheckRunning(t.Ctx)
}

// afterCommit does what must wait until the commit is durable: transmitting, waking readers and deleting finished segments.
// If a crash loses any of it, a later tick does it.
func (t *tx) afterCommit(wrote bool) {
	b := t.broker
	for _, job := range t.jobs {
		b.links.Enqueue(t.withWritten(job))
	}
	if wrote {
		t.count()
		t.wakeReaders()
	}
	for _, follow := range t.onCommit {
		follow()
	}
	for _, spent := range t.spent {
		// What stays behind is deleted when the dialog closes.
		if err := b.segments.DiscardRun(t.Ctx, spent); err != nil && t.Ctx.Err() == nil {
			b.db.Logger.Warn("could not delete finished messages", "error", err)
		}
	}
}

// afterDoubt wakes readers for a commit that may have landed, or may yet.
func (t *tx) afterDoubt() {
	t.wakeReaders()
	t.broker.config.OnMissed()
}

func (t *tx) wakeReaders() {
	config := &t.broker.config
	var named []ReadyGroup
	for _, stored := range t.groups {
		if group := stored.Value; group != nil && group.Lease == nil {
			ready := group.Status() == parley.GroupReady
			t.broker.waiters.wake(group.Queue, group.ID, ready)
			if ready && config.OnReady != nil {
				named = append(named, ReadyGroup{Queue: group.Queue, Group: group.ID, Handle: group.Waiting()[0].Handle})
			} else if ready {
				config.Wakeups.Ready(group.Queue)
			}
		}
	}
	if named != nil {
		config.OnReady(named)
	}
}
