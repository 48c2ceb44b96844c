package txn

import (
	"context"
	"slices"
	"sync"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// Known is items that the running call has read or written already. They may be out of date.
type Known []store.Item

// Find returns the item with the key, if it is known.
func (k Known) Find(key store.Key) (store.Item, bool) {
	if i := slices.IndexFunc(k, func(item store.Item) bool { return item.Key == key }); i >= 0 {
		return k[i], true
	}
	return store.Item{}, false
}

// Without leaves out the item with the key.
func (k Known) Without(key store.Key) Known {
	return slices.DeleteFunc(slices.Clone(k), func(item store.Item) bool { return item.Key == key })
}

type knownKey struct{}

type unusedItems struct {
	mutex sync.Mutex
	items Known
}

// WithKnown lets each item stand in for the first read of its key under the context. To a transaction that is an early read:
// its conditions catch an item that has changed since, and the rerun asks the store. So the plan must write the item,
// or not depend on reading it after another.
func WithKnown(ctx context.Context, items Known) context.Context {
	if len(items) == 0 {
		return ctx
	}
	return context.WithValue(ctx, knownKey{}, &unusedItems{items: items})
}

func (db *DB) get(ctx context.Context, key store.Key) (store.Item, error) {
	if unused, ok := ctx.Value(knownKey{}).(*unusedItems); ok {
		if item, found := unused.take(key); found {
			return item, nil
		}
	}
	return db.Store.Get(ctx, key)
}

func (u *unusedItems) take(key store.Key) (store.Item, bool) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	item, found := u.items.Find(key)
	if found {
		u.items = u.items.Without(key)
	}
	return item, found
}

// ReadsAhead reports whether the store can read several items in one call.
func (db *DB) ReadsAhead() bool {
	_, ok := db.Store.(store.ManyGetter)
	return ok
}

// ReadAhead reads items in one call, and with them checks a cached catalog that has run out. It may return none:
// what it cannot read is left to the reads that follow, which report the failure.
func (db *DB) ReadAhead(ctx context.Context, keys ...store.Key) Known {
	many, ok := db.Store.(store.ManyGetter)
	if !ok {
		return nil
	}
	if db.freshCatalog() == nil {
		keys = append(slices.Clip(keys), catalogKey)
	}
	if len(keys) < 2 {
		return nil
	}
	readAt := db.Clock.Now()
	items, err := many.GetMany(ctx, keys)
	if err != nil {
		return nil
	}
	if pointer, found := Known(items).Find(catalogKey); found {
		_, _ = db.refreshCatalogAsOf(WithKnown(ctx, Known{pointer}), readAt) // after a failure the transaction tries for itself
	}
	return Known(items).Without(catalogKey)
}

// Written returns the item that the commit has put under the key, or none. Call it from AfterCommit.
func (t *Tx) Written(key store.Key) Known {
	for _, write := range t.written {
		if write.Action == store.Put && write.Table == nil && write.Item.Key == key {
			return Known{write.Item}
		}
	}
	return nil
}
