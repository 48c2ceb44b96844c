package broker

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	causeBytes    = 2000
	retryPerCall  = 500
	reasonMaxSize = 2000
)

// failLease ends a lease as a failure, and applies the queue's poison policy if that was the last attempt.
func (t *tx) failLease(group *dialog.Group, cause string, notBefore int64) error {
	// A queue that has been dropped has the default policy.
	queue, _ := t.Catalog.Queue(group.Queue)
	if !group.Fail(refuse.Cut(cause, causeBytes), notBefore, queue) {
		return nil
	}
	event := parley.Event{
		Kind: parley.EventGroupParked, Service: group.Service, Queue: group.Queue, Group: group.ID, Count: int64(group.Trouble.Attempts),
	}
	event.Message = fmt.Sprintf("group %q is parked after %d failures; the last: %s", group.ID, group.Trouble.Attempts, group.Trouble.Cause)
	t.RecordEvent(event)
	if queue.Poison != catalog.PoisonDisableQueue {
		return nil
	}
	disabled, err := txn.Load[state.DisabledQueue](t.Tx, state.QueueKey(group.Queue), nil)
	if err == nil && disabled.Value == nil {
		disabled.Value = &state.DisabledQueue{Group: group.ID, At: t.Now}
		event.Kind, event.Message = parley.EventQueueDisabled, fmt.Sprintf("queue %q is turned off because group %q keeps failing",
			group.Queue, group.ID)
		t.RecordEvent(event)
	}
	return err
}

func (t *tx) enable(queue string) error {
	disabled, err := txn.Load[state.DisabledQueue](t.Tx, state.QueueKey(queue), nil)
	if err == nil {
		disabled.Value = nil
	}
	return err
}

// Retry releases parked groups, or retransmits a dialog's messages at once.
func (b *Broker) Retry(ctx context.Context, request parley.RetryRequest) (parley.RetryResult, error) {
	switch {
	case fields.CountSet(request.Group != "", request.All, request.Handle != "") != 1:
		return parley.RetryResult{}, refuse.Malformed("give queue with group or all, or give handle")
	case request.Handle != "":
		return b.retryTransmission(ctx, request)
	case request.Reroute:
		return parley.RetryResult{}, refuse.Malformed("reroute: needs a handle")
	}
	var result parley.RetryResult
	err := b.transact(ctx, func(t *tx) error {
		_, err := t.Catalog.Queue(request.Queue)
		if err := cmp.Or(err, fields.CheckOptionalName("group", request.Group), t.Permit(catalog.RightReceive, request.Queue)); err != nil {
			return err
		}
		if request.Group != "" {
			if result.Released, err = t.retryGroup(request.Queue, request.Group); err != nil {
				return err
			}
		}
		return t.enable(request.Queue)
	})
	if err == nil && request.All {
		result, err = b.retryParked(ctx, request.Queue)
	}
	b.config.Wakeups.Ready(request.Queue)
	return result, err
}

func (t *tx) retryGroup(queue, id string) (released int, err error) {
	stored, err := t.findGroup(queue, id)
	if err != nil {
		return 0, err
	}
	if stored.Value == nil {
		return 0, unknownGroup(queue, id)
	}
	if status := stored.Value.Status(); status != parley.GroupParked && status != parley.GroupDelayed {
		return 0, nil
	}
	stored.Value.Retry()
	return 1, nil
}

func (b *Broker) retryParked(ctx context.Context, queue string) (parley.RetryResult, error) {
	entries, err := b.db.ScanIndex(ctx, store.Ready, store.Range{Partition: state.ParkedFamily + queue, Limit: retryPerCall})
	result := parley.RetryResult{More: len(entries) == retryPerCall}
	for _, entry := range entries {
		released := 0
		err = b.transact(ctx, func(t *tx) error {
			stored, err := t.findGroup(queue, entry.Sort)
			if err == nil && stored.Value != nil && stored.Value.Trouble.Parked {
				stored.Value.Retry()
				released = 1
			}
			return err
		})
		if err != nil {
			break
		}
		result.Released += released
	}
	return result, err
}

// Skip drops the first waiting message of a dialog in a parked group, records why, and releases the group.
func (b *Broker) Skip(ctx context.Context, request parley.SkipRequest) (parley.SkipResult, error) {
	if strings.TrimSpace(request.Reason) == "" || len(request.Reason) > reasonMaxSize {
		return parley.SkipResult{}, refuse.Malformed("reason: is required, and holds at most %d bytes", reasonMaxSize)
	}
	var result parley.SkipResult
	err := b.transact(ctx, func(t *tx) error {
		group, e, err := t.parkedGroup(request)
		if err != nil && result.ID != "" && t.MayHaveLanded() {
			return nil
		}
		if err != nil {
			return err
		}
		result.ID, err = t.skip(group, e, request)
		return cmp.Or(err, t.enable(group.Queue))
	})
	return result, err
}

// parkedGroup returns a nil endpoint when the request names the group itself.
func (t *tx) parkedGroup(request parley.SkipRequest) (*dialog.Group, *endpoint, error) {
	var e *endpoint
	var err error
	if request.Handle != "" || request.Group == "" {
		if e, err = t.ownEndpoint(request.Handle); err != nil {
			return nil, nil, err
		}
		request.Queue, request.Group = e.Queue, e.Group
	}
	queue, err := t.Catalog.Queue(request.Queue)
	if err := cmp.Or(err, fields.CheckOptionalName("group", request.Group), t.Permit(catalog.RightReceive, request.Queue)); err != nil {
		return nil, nil, err
	}
	group, err := t.lockGroup(request.Queue, request.Group)
	if err == nil && !group.Trouble.Parked && group.Trouble.Attempts < queue.Attempts() {
		err = refuse.With(parley.ErrWrongState, "group %q is %s; only a message of a group that has failed %d times can be skipped",
			group.ID, group.Status(), queue.Attempts())
	}
	return group, e, err
}

func (t *tx) skip(group *dialog.Group, e *endpoint, request parley.SkipRequest) (string, error) {
	event := parley.Event{Service: group.Service, Queue: group.Queue, Group: group.ID}
	reader := t.broker.segments.NewReader(t.Tx, group, 1)
	handle := uuid.Nil
	if e != nil {
		handle, event = e.handle, e.event("", "")
	}
	for _, member := range group.Waiting() {
		if member.Handle == handle {
			if err := reader.Add(member); err != nil {
				return "", err
			}
		}
	}
	if len(reader.Messages) == 0 {
		return "", refuse.With(parley.ErrWrongState, "no message of that dialog is waiting")
	}
	first := reader.Messages[0]
	if first.Sequence != request.Sequence {
		return "", refuse.With(parley.ErrWrongState, "sequence: only the first waiting message can be skipped, and that is %d", first.Sequence)
	}
	event.Kind, event.Count = parley.EventSkipped, 1
	event.Message = fmt.Sprintf("message %d of type %q was skipped by %s: %s",
		first.Sequence, first.Type, access.Describe(t.Ctx), request.Reason)
	t.RecordEvent(event)
	err := t.consumeSpan(group, reader.Spans[0])
	group.Succeed(1)
	return first.ID, err
}
