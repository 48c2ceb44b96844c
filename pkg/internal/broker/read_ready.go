package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// HasReady reports whether the index shows a group that a reader of the queue could take.
func (b *Broker) HasReady(ctx context.Context, queue catalog.Queue) (bool, error) {
	if err := b.db.CheckRunning(ctx); err != nil {
		return false, txn.UnlessStopped(err)
	}
	entries, err := b.db.ScanIndex(ctx, store.Ready, store.Range{Partition: state.ReadyFamily + queue.Name, Limit: candidatePage})
	// A lagging index still shows the group that has just been leased, and a reader started for it costs writes.
	if len(entries) < candidatePage && !slices.ContainsFunc(entries, func(entry store.Entry) bool { return b.mayBeReady(ctx, entry.Item) }) {
		return false, err
	}
	return b.isEnabled(ctx, queue)
}

func (b *Broker) isEnabled(ctx context.Context, queue catalog.Queue) (bool, error) {
	err := b.transact(ctx, func(t *tx) error { return state.CheckEnabled(t.Tx, queue) })
	if errors.Is(err, parley.ErrQueueDisabled) {
		return false, nil
	}
	return err == nil, err
}

// mayBeReady confirms an entry of the ready index, which can lag on a shared store. A failed read counts as ready, so that
// the receive reports it.
func (b *Broker) mayBeReady(ctx context.Context, key store.Key) bool {
	if !b.db.Shared {
		return true
	}
	ready, err := b.isReady(ctx, key)
	return ready || err != nil
}

// isReady reads the group itself, where an index may lag.
func (b *Broker) isReady(ctx context.Context, key store.Key) (bool, error) {
	group, err := txn.Fetch[dialog.Group](ctx, b.db, key)
	return group != nil && group.Status() == parley.GroupReady, err
}

// StillReady returns those of the wanted queues in which a group that a change stream has shown is still ready.
// It reads the groups themselves, so a lagging index hides none. Keys of other items are ignored.
func (b *Broker) StillReady(ctx context.Context, keys []store.Key, wanted func(queue string) (bool, error)) ([]string, error) {
	var queues []string
	var failure error
	settled, seen := map[string]bool{}, map[store.Key]bool{}
	for _, key := range keys {
		queue, id, isGroup := state.GroupIn(key)
		if !isGroup || settled[queue] || seen[key] {
			continue
		}
		seen[key] = true
		if isWanted, err := wanted(queue); !isWanted {
			settled[queue], failure = true, errors.Join(failure, err)
			continue
		}
		ready, err := b.isReady(ctx, state.GroupKey(queue, id))
		if failure = errors.Join(failure, txn.Unavailable(err)); ready {
			settled[queue], queues = true, append(queues, queue)
		}
	}
	return queues, failure
}
