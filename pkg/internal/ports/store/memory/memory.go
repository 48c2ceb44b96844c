// Package memory is a store that lasts as long as its process, for tests.
package memory

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/ordered"
)

// Store implements store.Store and store.Expirer.
type Store struct {
	mutex sync.RWMutex
	items *ordered.Map[*store.Item]
	// byKey has the same items, and is quicker for one.
	byKey   map[store.Key]*store.Item
	indexes [store.IndexCount]*ordered.Map[store.Key]
}

// New makes an empty store.
func New() *Store {
	s := &Store{items: ordered.New[*store.Item](), byKey: map[store.Key]*store.Item{}}
	for index := range s.indexes {
		s.indexes[index] = ordered.New[store.Key]()
	}
	return s
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.get(key), ctx.Err()
}

// GetMany implements store.ManyGetter, so that the quickest tests read ahead as on AWS.
func (s *Store) GetMany(ctx context.Context, keys []store.Key) (items []store.Item, err error) {
	items = make([]store.Item, len(keys))
	for i, key := range keys {
		if items[i], err = s.Get(ctx, key); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Query implements store.Store.
func (s *Store) Query(ctx context.Context, within store.Range) ([]store.Item, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	var items []store.Item
	size := 0
	for _, item := range s.items.Within(within) {
		items = append(items, *item)
		if size += len(item.Data); size >= store.QueryBytes {
			break
		}
	}
	return items, ctx.Err()
}

// QueryIndex implements store.Store.
func (s *Store) QueryIndex(ctx context.Context, index store.Index, within store.Range) ([]store.Entry, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return ordered.Entries(s.indexes[index], within), ctx.Err()
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, writes []store.Write) error {
	if err := errors.Join(ctx.Err(), store.CheckCommit(writes)); err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i, write := range writes {
		if !write.Unconditional && s.get(write.Item.Key).Version != write.Expect {
			return &store.ConditionError{Write: i}
		}
	}
	for _, write := range writes {
		switch write.Action {
		case store.Put:
			s.add(write.Item)
		case store.Delete:
			s.remove(write.Item.Key)
		}
	}
	return nil
}

// Discard implements store.Store.
func (s *Store) Discard(ctx context.Context, keys []store.Key) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, key := range keys {
		s.remove(key)
	}
	return ctx.Err()
}

// Expire implements store.Expirer.
func (s *Store) Expire(ctx context.Context, now time.Time) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, item := range s.items.Values() {
		if item.ExpiresUnix != 0 && item.ExpiresUnix < now.Unix() {
			s.remove(item.Key)
		}
	}
	return ctx.Err()
}

// Items returns every item, so that a test can see what is left over or copy the store.
func (s *Store) Items() []store.Item {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	items := make([]store.Item, 0, len(s.byKey))
	for _, item := range s.items.Values() {
		items = append(items, *item)
	}
	return items
}

// Restore makes a store that holds items, as a backup would.
func Restore(items []store.Item) *Store {
	s := New()
	for _, item := range items {
		s.add(item)
	}
	return s
}

func (s *Store) add(item store.Item) {
	s.reindex(s.get(item.Key), item)
	s.items.Set(item.Key, &item)
	s.byKey[item.Key] = &item
}

func (s *Store) remove(key store.Key) {
	if old := s.byKey[key]; old != nil {
		s.reindex(*old, store.Item{})
		s.items.Delete(key)
		delete(s.byKey, key)
	}
}

func (s *Store) reindex(old, item store.Item) {
	for index, key := range item.Indexed {
		if key == old.Indexed[index] {
			continue
		}
		s.indexes[index].Delete(old.Indexed[index])
		if key != (store.Key{}) {
			s.indexes[index].Set(key, item.Key)
		}
	}
}

func (s *Store) get(key store.Key) store.Item {
	if item := s.byKey[key]; item != nil {
		return *item
	}
	return store.Item{Key: key}
}
