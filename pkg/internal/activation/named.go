package activation

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
)

// beginWith runs one turn of the group that a wake-up names, and reports whether the pool has more to do.
func (p *readerPool) beginWith(ctx context.Context, named broker.ReadyGroup) (bool, error) {
	known, ready, err := p.config.Broker.LookAt(ctx, named)
	if !ready {
		// Whoever has taken the group looks for others afterwards.
		return false, err
	}
	settings, err := p.settings(ctx, p.queue)
	if settings.Activation.Readers() == 0 {
		return true, err
	}
	slot, err := p.takeSlot(txn.WithKnown(ctx, known), settings.Activation.Readers())
	if slot != nil {
		_, err = p.nextTurn(ctx, slot, named.Group, known)
		err = p.leave(ctx, slot, err)
	}
	if err != nil || p.slotsFull || p.paused() {
		return false, err
	}
	// A wake-up does nothing while every slot is held, so a process that has left a slot must look once more.
	_, waiting, err := p.look(ctx, p.queue)
	if waiting && p.pastLastStart() {
		return false, p.askForMore(ctx)
	}
	return waiting, err
}
