package broker

import (
	"context"
	"errors"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Slot is one of a queue's max_readers permits to run a handler. It has an item of its own, in no index, so that taking,
// renewing and leaving it cost one write unit each. Slots are stored only on a shared store.
type Slot struct {
	Queue  string
	Number int
	// ExpiresAt is when another reader may take the slot over.
	ExpiresAt time.Time
	nonce     uint64
	// written is the item as this reader last wrote it.
	written txn.Known
}

type storedSlot struct {
	Nonce     uint64 `cbor:"1,keyasint"`
	ExpiresAt int64  `cbor:"2,keyasint"`
}

// NoSlotError says that all of a queue's slots are held.
type NoSlotError struct {
	// FirstExpiry is when one comes free if its reader is dead.
	FirstExpiry time.Time
}

func (*NoSlotError) Error() string { return "the queue has as many readers as max_readers allows" }

func slotKey(queue string, number int) store.Key {
	return store.Key{Partition: "readers#" + queue, Sort: txn.Sortable(int64(number))}
}

// TakeSlot takes one of the queue's first count slots for a time, or returns a *NoSlotError.
func (b *Broker) TakeSlot(ctx context.Context, queue string, count int, length time.Duration) (*Slot, error) {
	slot := &Slot{Queue: queue, nonce: b.db.RandomNumber()}
	err := b.transact(ctx, func(t *tx) error {
		if slot.ExpiresAt = txn.TimeOf(t.Now).Add(length); !b.db.Shared {
			return nil
		}
		free, err := t.freeSlot(slot, count)
		if err == nil {
			free.Value = &storedSlot{Nonce: slot.nonce, ExpiresAt: slot.ExpiresAt.UnixNano()}
			slot.Number = int(txn.NumberAt(free.Stored.Key.Sort))
			t.onCommit = append(t.onCommit, func() { slot.written = t.Written(free.Stored.Key) })
		}
		return err
	})
	return slot, err
}

// freeSlot prefers a slot that is already the caller's, as after a lost reply.
func (t *tx) freeSlot(slot *Slot, count int) (*txn.Record[storedSlot], error) {
	if count > 0 && !t.MayHaveLanded() {
		first, err := txn.Load[storedSlot](t.Tx, slotKey(slot.Queue, 0), nil)
		if err != nil || first.Value == nil {
			return first, err
		}
	}
	within := store.Range{Partition: slotKey(slot.Queue, 0).Partition, To: txn.Sortable(int64(count)), Limit: count}
	items, err := t.DB.Store.Query(t.Ctx, within)
	if err != nil {
		return nil, txn.Transient(err)
	}
	held, firstExpiry := map[int]bool{}, txn.Never
	for _, item := range items {
		stored, err := txn.Decode[storedSlot](item)
		if err != nil {
			return nil, err
		}
		if stored.Nonce == slot.nonce {
			return txn.Load[storedSlot](t.Tx, item.Key, nil)
		}
		if stored.ExpiresAt > t.Now {
			held[int(txn.NumberAt(item.Key.Sort))], firstExpiry = true, min(firstExpiry, stored.ExpiresAt)
		}
	}
	for number := range count {
		if held[number] {
			continue
		}
		free, err := txn.Load[storedSlot](t.Tx, slotKey(slot.Queue, number), nil)
		if err != nil || free.Value == nil || free.Value.ExpiresAt <= t.Now || free.Value.Nonce == slot.nonce {
			return free, err
		}
	}
	return nil, &NoSlotError{FirstExpiry: txn.TimeOf(firstExpiry)}
}

// RenewSlot makes a slot last that long from now. After a takeover it refuses with parley.ErrLeaseLost.
func (b *Broker) RenewSlot(ctx context.Context, slot *Slot, length time.Duration) error {
	expiresAt := txn.TimeOf(b.db.Now()).Add(length)
	err := b.changeSlot(ctx, slot, &storedSlot{Nonce: slot.nonce, ExpiresAt: expiresAt.UnixNano()})
	if err == nil {
		slot.ExpiresAt = expiresAt
	}
	return err
}

// LeaveSlot frees a slot, unless it has been taken over.
func (b *Broker) LeaveSlot(ctx context.Context, slot *Slot) error {
	if err := b.changeSlot(ctx, slot, nil); !errors.Is(err, parley.ErrLeaseLost) {
		return err
	}
	return nil
}

func (b *Broker) changeSlot(ctx context.Context, slot *Slot, next *storedSlot) error {
	if !b.db.Shared {
		return nil
	}
	written := slot.written
	slot.written = nil
	return b.transact(txn.WithKnown(ctx, written), func(t *tx) error {
		stored, err := txn.Load[storedSlot](t.Tx, slotKey(slot.Queue, slot.Number), nil)
		if err != nil {
			return err
		}
		if stored.Value == nil || stored.Value.Nonce != slot.nonce {
			return refuse.With(parley.ErrLeaseLost, "another reader of queue %q has taken this one's place", slot.Queue)
		}
		stored.Value = next
		t.onCommit = append(t.onCommit, func() { slot.written = t.Written(stored.Stored.Key) })
		return nil
	})
}
