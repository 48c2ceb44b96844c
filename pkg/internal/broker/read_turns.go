package broker

import (
	"context"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// ReadyGroup names a group that a commit has left ready, so that a reader needs no index to find it.
// It only chooses what to read: it may be lost, repeated or out of date.
type ReadyGroup struct {
	Queue string `json:"queue"`
	Group string `json:"group,omitempty"`
	// Handle is the dialog that is first in line, if one is.
	Handle uuid.UUID `json:"handle,omitzero"`
}

// Key is where the group is stored.
func (g ReadyGroup) Key() store.Key { return state.GroupKey(g.Queue, g.Group) }

// LookAt reports whether a reader could take the group now. It returns what it has read in the same call, for TakeSlot and
// ReceiveTurn.
func (b *Broker) LookAt(ctx context.Context, named ReadyGroup) (txn.Known, bool, error) {
	keys, endpointKey := []store.Key{named.Key(), slotKey(named.Queue, 0)}, state.EndpointKey(named.Handle)
	if named.Handle != uuid.Nil {
		keys = append(keys, endpointKey)
	}
	known := b.db.ReadAhead(ctx, keys...)
	// A lease does not depend on the endpoint, so that must be no older than the group. One commit's items share a version.
	group, _ := known.Find(named.Key())
	if e, _ := known.Find(endpointKey); e.Version != group.Version || e.Version == store.Absent {
		known = known.Without(endpointKey)
	}
	if ready, err := b.isReady(txn.WithKnown(ctx, known), named.Key()); !ready {
		return nil, false, txn.Unavailable(err)
	}
	if err := b.db.CheckRunning(ctx); err != nil {
		return nil, false, txn.UnlessStopped(err)
	}
	current, err := b.db.Catalog(ctx)
	if err != nil {
		return nil, false, err
	}
	queue, _ := current.Queue(named.Queue)
	enabled, err := b.isEnabled(ctx, queue)
	return known, enabled, err
}

// ReceiveTurn is Receive for a reader that Parley runs itself. It also returns what CommitTurn need not read again.
func (b *Broker) ReceiveTurn(ctx context.Context, request parley.ReceiveRequest) (parley.Batch, txn.Known, error) {
	var leased txn.Known
	batch, err := b.receive(ctx, receiveParams{ReceiveRequest: request, nonce: b.db.RandomNumber(), turn: &leased})
	return batch, leased, err
}

// noteTurn follows the lease of a ReceiveTurn.
func (t *tx) noteTurn(group *dialog.Group, leased *txn.Known) {
	key := state.GroupKey(group.Queue, group.ID)
	if t.broker.config.SweepRecovers {
		t.AnnounceDue(key, group.Timers.NextAt())
	}
	// An arrival on another dialog would change the group, and a refused commit costs more than a read.
	if t.DB.Shared && len(group.Members) == 1 {
		t.onCommit = append(t.onCommit, func() { *leased = t.Written(key) })
	}
}
