package state

import (
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
)

// RelaySlot is one of a procedure queue's max_readers. It is taken in the commit that starts a lease, and freed in the one that
// ends it.
type RelaySlot struct {
	// Group holds the slot, with the lease Nonce. It is empty for a free one.
	Group string `cbor:"1,keyasint,omitempty"`
	Nonce uint64 `cbor:"2,keyasint,omitempty"`
	// TakenAt is when a relay last took it.
	TakenAt int64 `cbor:"3,keyasint"`
}

// RelaySlotKey is the key of a slot, counted from 1.
func RelaySlotKey(queue string, number int) store.Key {
	return store.Key{Partition: "relays#" + queue, Sort: txn.Sortable(int64(number))}
}

// RelaySlots reads those of a queue's first count slots that have ever been taken, by number.
func RelaySlots(t *txn.Tx, queue string, count int) (map[int]*RelaySlot, error) {
	slots := map[int]*RelaySlot{}
	within := store.Range{Partition: RelaySlotKey(queue, 0).Partition, To: txn.Sortable(int64(count) + 1), Limit: max(1, count)}
	items, err := t.DB.Store.Query(t.Ctx, within)
	if err != nil {
		return nil, txn.Transient(err)
	}
	for _, item := range items {
		if slots[int(txn.NumberAt(item.Key.Sort))], err = txn.Decode[RelaySlot](item); err != nil {
			return nil, err
		}
	}
	return slots, nil
}

// FreeRelaySlot returns the number of a slot that the transaction may take, or 0 if all are held.
func FreeRelaySlot(t *txn.Tx, queue string, count int) (int, error) {
	slots, err := RelaySlots(t, queue, count)
	if err != nil || count == 0 {
		return 0, err
	}
	// A random choice keeps relays from contending for one slot, and a choice among the first keeps the stored slots few.
	var numbers []int
	for number := 1; number <= min(count, len(slots)+1); number++ {
		numbers = append(numbers, number)
	}
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return slots[number] != nil && slots[number].Group != "" })
	number := 1 + int(t.DB.RandomNumber()%uint64(count))
	if len(numbers) > 0 {
		number = numbers[t.DB.RandomNumber()%uint64(len(numbers))]
	}
	slot, err := txn.Load[RelaySlot](t, RelaySlotKey(queue, number), nil)
	if err != nil || slot.Value == nil || slot.Value.Group == "" {
		return number, err
	}
	if len(numbers) > 0 {
		return 0, txn.ErrRerun
	}
	// A restore can leave a slot whose lease is gone. Each receive that finds all slots held checks one of them.
	holder, err := txn.Fetch[dialog.Group](t.Ctx, t.DB, GroupKey(queue, slot.Value.Group))
	if err != nil || holder != nil && holder.Lease != nil && holder.Lease.Nonce == slot.Value.Nonce {
		return 0, err
	}
	return number, nil
}
