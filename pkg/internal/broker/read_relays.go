package broker

import (
	"errors"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
)

// errNoRelaySlot ends a relay's search for a group: max_readers leases are out already.
var errNoRelaySlot = errors.New("the queue's relays hold as many groups as max_readers allows")

// relayLease is a lease with a slot, as the transaction found it.
type relayLease struct {
	group *dialog.Group
	nonce uint64
	slot  int
}

func (l relayLease) ended() bool { return l.group.Lease == nil || l.group.Lease.Nonce != l.nonce }

// takeRelaySlot finds a slot for a lease that is about to start. It prefers one that the same commit would free.
func (t *tx) takeRelaySlot(group *dialog.Group, nonce uint64) (number int, err error) {
	queue, _ := t.Catalog.Queue(group.Queue)
	for _, lease := range t.relayLeases {
		if lease.group == group && lease.slot <= queue.Activation.Readers() {
			number = lease.slot
		}
	}
	if number == 0 {
		if number, err = state.FreeRelaySlot(t.Tx, queue.Name, queue.Activation.Readers()); err != nil {
			return 0, err
		} else if number == 0 {
			return 0, errNoRelaySlot
		}
	}
	slot, err := txn.Load[state.RelaySlot](t.Tx, state.RelaySlotKey(queue.Name, number), nil)
	if err == nil {
		slot.Value = &state.RelaySlot{Group: group.ID, Nonce: nonce, TakenAt: t.Now}
	}
	return number, err
}

// freeRelaySlots frees the slots of the leases that the transaction ends, however it ends them.
func (t *tx) freeRelaySlots() error {
	for _, lease := range t.relayLeases {
		if !lease.ended() {
			continue
		}
		slot, err := txn.Load[state.RelaySlot](t.Tx, state.RelaySlotKey(lease.group.Queue, lease.slot), nil)
		if err != nil {
			return err
		}
		if slot.Value != nil && slot.Value.Nonce == lease.nonce {
			slot.Value = &state.RelaySlot{TakenAt: slot.Value.TakenAt}
			t.onCommit = append(t.onCommit, func() { t.broker.waiters.wake(lease.group.Queue, "", true) })
		}
	}
	return nil
}
