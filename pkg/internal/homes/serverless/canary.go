package serverless

import (
	"context"
	"slices"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// A canary is an item that the test of a stack writes to its table, and that a trigger's function deletes.
// The stream's triggers and the sweep only make up for lost wake-ups, so nothing else shows that one of them is dead.
const canaryPartition = "canary"

// withoutCanaries deletes the canaries among the keys, and returns the others.
func (in *Instance) withoutCanaries(ctx context.Context, keys []store.Key) []store.Key {
	return slices.DeleteFunc(keys, func(key store.Key) bool {
		if key.Partition == canaryPartition {
			in.warn("could not delete a canary", in.broker.DB().Store.Discard(ctx, []store.Key{key}))
		}
		return key.Partition == canaryPartition
	})
}

func (in *Instance) deleteSweepsCanary(ctx context.Context) error {
	key := store.Key{Partition: canaryPartition, Sort: "sweep"}
	item, err := in.broker.DB().Store.Get(ctx, key)
	if err != nil || item.Version == store.Absent {
		return err
	}
	return in.broker.DB().Store.Discard(ctx, []store.Key{key})
}
