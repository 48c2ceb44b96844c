package txn

import (
	"bytes"
	"context"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// Record is an item as a transaction sees it. Change or replace Value, or set it to nil to delete the item.
// A record that has changed is written on condition that the stored item has not.
type Record[T any] struct {
	// Stored is the item as it was read.
	Stored store.Item
	Value  *T
	// Guarded makes the commit depend on the stored item even if the record does not change.
	Guarded bool

	index Indexer[T]
}

// Indexer fills in the index keys and the expiry of an item that is about to be written. It may be nil.
type Indexer[T any] func(db *DB, value *T, item *store.Item)

type anyRecord interface {
	read() store.Item
	write(*DB) (store.Write, bool)
}

func (r *Record[T]) read() store.Item { return r.Stored }

func (r *Record[T]) write(db *DB) (store.Write, bool) {
	write := store.Write{Action: store.Check, Item: store.Item{Key: r.Stored.Key}, Expect: r.Stored.Version}
	if r.Value == nil {
		if r.Stored.Version != store.Absent {
			write.Action = store.Delete
		}
		return write, r.Guarded || write.Action == store.Delete
	}
	item := store.Item{Key: r.Stored.Key, Data: codec.Encode(r.Value)}
	if bytes.Equal(item.Data, r.Stored.Data) {
		return write, r.Guarded
	}
	if r.index != nil {
		r.index(db, r.Value, &item)
	}
	write.Action, write.Item = store.Put, item
	return write, true
}

// Before is the value that the transaction read, or the zero value.
func (r *Record[T]) Before() *T {
	if old, err := Decode[T](r.Stored); len(r.Stored.Data) > 0 && err == nil {
		return old
	}
	return new(T)
}

// Load reads an item once per transaction. A missing one has a nil Value.
func Load[T any](t *Tx, key store.Key, index Indexer[T]) (*Record[T], error) {
	if known := Loaded[T](t, key); known != nil {
		return known, nil
	}
	stored, value, err := FetchItem[T](t.Ctx, t.DB, key)
	if err != nil {
		return nil, err
	}
	return track(t, &Record[T]{Stored: stored, Value: value, index: index}), nil
}

// Loaded returns the record that the transaction already has under the key, or nil.
func Loaded[T any](t *Tx, key store.Key) *Record[T] {
	if known, ok := t.records[key]; ok {
		return known.(*Record[T])
	}
	return nil
}

// Create adds an item under a key that is new, which saves the read.
func Create[T any](t *Tx, key store.Key, value *T, index Indexer[T]) *Record[T] {
	return track(t, &Record[T]{Stored: store.Item{Key: key}, Value: value, index: index})
}

func track[T any](t *Tx, r *Record[T]) *Record[T] {
	t.records[r.Stored.Key] = r
	t.readOrder = append(t.readOrder, r)
	return r
}

// Peek reads an item as the transaction has it so far, and does not make the commit depend on it.
func Peek[T any](t *Tx, key store.Key) (*T, error) {
	if known := Loaded[T](t, key); known != nil {
		return known.Value, nil
	}
	return Fetch[T](t.Ctx, t.DB, key)
}

// Fetch reads an item outside any transaction. A missing one is nil.
func Fetch[T any](ctx context.Context, db *DB, key store.Key) (*T, error) {
	_, value, err := FetchItem[T](ctx, db, key)
	return value, err
}

// FetchItem is Fetch that also returns the stored item.
func FetchItem[T any](ctx context.Context, db *DB, key store.Key) (store.Item, *T, error) {
	stored, err := db.get(ctx, key)
	if err != nil {
		return stored, nil, Transient(fmt.Errorf("read %q: %w", key.Partition, err))
	}
	if stored.Version == store.Absent {
		return stored, nil, nil
	}
	value, err := Decode[T](stored)
	return stored, value, err
}

// Decode reads an item that a query has returned.
func Decode[T any](item store.Item) (*T, error) {
	value := new(T)
	if err := codec.Decode("a stored item", item.Data, value); err != nil {
		return nil, fmt.Errorf("item %q %q: %w", item.Key.Partition, item.Key.Sort, err)
	}
	return value, nil
}
