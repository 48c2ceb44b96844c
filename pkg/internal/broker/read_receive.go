package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/inflight"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	defaultBatch  = 100
	candidatePage = 16
	maxCandidates = 256
	firstPoll     = 50 * time.Millisecond
	slowestPoll   = time.Second
	// meteredPause trades an idle reader's bill against the wait of the first message after a quiet spell.
	meteredPause = 2 * time.Second
)

// receiveParams is a checked receive request.
type receiveParams struct {
	parley.ReceiveRequest
	handle uuid.UUID
	nonce  uint64
	// turn is set by ReceiveTurn, and gets the leased group.
	turn *txn.Known
}

func emptyBatch() parley.Batch { return parley.Batch{Messages: []parley.Received{}} }

// Receive leases the best ready group and returns its messages, waiting for one as long as the request allows.
func (b *Broker) Receive(ctx context.Context, request parley.ReceiveRequest) (parley.Batch, error) {
	batch, err := b.receive(ctx, receiveParams{ReceiveRequest: request, nonce: b.db.RandomNumber()})
	if b.config.Metered && batch.Lease == "" && err == nil {
		batch.PauseSeconds = meteredPause.Seconds()
	}
	return batch, err
}

func (b *Broker) receive(ctx context.Context, params receiveParams) (parley.Batch, error) {
	giveUpAt, poll := time.Now().Add(time.Duration(params.WaitSeconds*float64(time.Second))), slowestPoll
	if b.db.Shared {
		poll = firstPoll
	}
	for {
		if err := b.transact(ctx, params.locate); err != nil {
			return parley.Batch{}, err
		}
		// Listening starts before looking, so that an arrival in between is not missed.
		waiter := b.waiters.add(params.Queue, params.Group)
		batch, err := b.receiveNow(ctx, params)
		if errors.Is(err, errNoRelaySlot) {
			batch, err = emptyBatch(), nil
		}
		left := time.Until(giveUpAt)
		if err != nil || batch.Lease != "" || left <= 0 {
			b.waiters.abandon(waiter)
			return batch, err
		}
		inflight.Waiting(ctx)
		if !b.waiters.wait(ctx, waiter, min(left, poll)) {
			return emptyBatch(), nil
		}
		poll = min(slowestPoll, poll*3/2)
	}
}

// locate checks the request, and finds the group of the dialog that it names.
func (params *receiveParams) locate(t *tx) error {
	request := params.ReceiveRequest
	if params.handle != uuid.Nil {
		request.Group = ""
	}
	if err := cmp.Or(t.checkReceive(request), t.DB.CheckRunning(t.Ctx)); err != nil {
		return err
	}
	queue, _ := t.Catalog.Queue(params.Queue)
	if err := state.CheckEnabled(t.Tx, queue); err != nil || params.Handle == "" {
		return err
	}
	handle, err := state.ParseHandle(params.Handle)
	if err != nil {
		return err
	}
	e, err := txn.Fetch[dialog.Endpoint](t.Ctx, t.DB, state.EndpointKey(handle))
	switch {
	case err != nil:
		return err
	case e == nil || e.Queue != params.Queue:
		return refuse.Numbered(parley.ErrNotFound, errnum.HandleUnknown, "queue %q has no dialog with handle %s", params.Queue, handle)
	case e.Ended:
		return refuse.Numbered(parley.ErrDialogEnded, errnum.HandleUnknown, "dialog %s has been ended on this side", handle)
	}
	params.handle, params.Group = handle, e.Group
	return nil
}

func (t *tx) checkReceive(request parley.ReceiveRequest) error {
	if err := fields.CheckName("queue", request.Queue, limits.NameChars); err != nil {
		return err
	}
	queue, queueErr := t.Catalog.Queue(request.Queue)
	_, waitErr := fields.Duration("wait_seconds", request.WaitSeconds, limits.Wait)
	_, leaseErr := fields.Duration("lease_seconds", request.LeaseSeconds, limits.Lease)
	switch {
	case request.Max < 0:
		return refuse.Malformed("max: must be from 1 to %d", limits.MessagesPerCall)
	case request.Max > limits.MessagesPerCall:
		return refuse.With(parley.ErrTooLarge, "max: must be from 1 to %d", limits.MessagesPerCall)
	case request.Group != "" && request.Handle != "":
		return refuse.Malformed("give group or handle, not both")
	}
	return cmp.Or(waitErr, leaseErr, fields.CheckOptionalName("group", request.Group), queueErr,
		t.Permit(catalog.RightReceive, request.Queue), queue.CheckRelay(request.Source))
}

// receiveNow leases the first group of the ready index that is still free. The index is only a hint: the conditional write
// of the lease decides.
func (b *Broker) receiveNow(ctx context.Context, params receiveParams) (parley.Batch, error) {
	if params.Group != "" {
		return b.lease(ctx, params, params.Group)
	}
	batch, seen := emptyBatch(), 0
	// A group that cannot be read must not keep readers from the others.
	var damaged error
	ready := store.Range{Partition: state.ReadyFamily + params.Queue, Limit: candidatePage}
	err := b.db.WalkIndex(ctx, store.Ready, ready, func(entry store.Entry) (bool, error) {
		if _, taken := b.leasing.LoadOrStore(entry.Item, true); taken {
			return true, nil
		}
		defer b.leasing.Delete(entry.Item)
		_, id, _ := state.GroupIn(entry.Item)
		leased, err := b.lease(ctx, params, id)
		if err == nil {
			batch = leased
		} else if errors.Is(err, errNoRelaySlot) {
			return false, err
		} else if damaged = err; errors.Is(err, parley.ErrUnavailable) && !errors.Is(err, state.ErrMissing) || errors.Is(err, parley.ErrBusy) {
			return false, err
		}
		seen++
		return batch.Lease == "" && seen < maxCandidates, nil
	})
	if batch.Lease != "" {
		return batch, nil
	}
	return batch, cmp.Or(err, damaged)
}

// lease commits a lease on one group. The batch is empty if the group is not ready, or another reader has it.
func (b *Broker) lease(ctx context.Context, params receiveParams, id string) (parley.Batch, error) {
	var batch parley.Batch
	err := b.transact(ctx, func(t *tx) error {
		batch = emptyBatch()
		stored, err := t.findGroup(params.Queue, id)
		if err != nil {
			return err
		}
		group := stored.Value
		if group == nil && params.Group != "" && params.handle == uuid.Nil {
			return unknownGroup(params.Queue, id)
		}
		if group == nil {
			return nil
		}
		// The lease is this call's own if the reply to its commit was lost.
		if group.Lease != nil && group.Lease.Nonce == params.nonce {
			group.Lease = nil
		}
		if err := t.advanceGroup(group); err != nil {
			return err
		}
		if status := group.Status(); status == parley.GroupReady || status == parley.GroupIdle && params.LeaseOnly && params.Group != "" {
			batch, err = t.takeLease(group, params)
		}
		return err
	})
	return batch, err
}

// takeLease reads the group's waiting messages and notes them in a lease. They are consumed only by the reader's commit.
func (t *tx) takeLease(group *dialog.Group, params receiveParams) (parley.Batch, error) {
	var err error
	reader := t.broker.segments.NewReader(t.Tx, group, cmp.Or(params.Max, defaultBatch))
	if !params.LeaseOnly {
		if err := reader.Fill(params.handle, params.Narrow); err != nil || len(reader.Messages) == 0 {
			return emptyBatch(), err
		}
	}
	batch := parley.Batch{Queue: group.Queue, Group: group.ID, Messages: reader.Messages, Checkpoint: new(group.Checkpoint)}
	if batch.Dialogs, err = reader.Dialogs(); err != nil {
		return emptyBatch(), err
	}
	if batch.State, err = state.ReadGroupState(t.Tx, group); err != nil {
		return emptyBatch(), err
	}
	slot := 0
	if params.Source != "" {
		if slot, err = t.takeRelaySlot(group, params.nonce); err != nil {
			return emptyBatch(), err
		}
	}
	length := cmp.Or(time.Duration(params.LeaseSeconds*float64(time.Second)), defaultLease)
	group.Lease = &dialog.Lease{Nonce: params.nonce, ExpiresAt: t.Now + int64(length), Spans: reader.Spans, Slot: slot, TakenAt: t.Now}
	if params.turn != nil {
		t.noteTurn(group, params.turn)
	}
	batch.Lease, batch.ExpiresAt = leaseToken{group.Queue, group.ID, params.nonce}.String(), txn.TimeOf(group.Lease.ExpiresAt)
	return batch, nil
}
