// Package store is the port to an instance's durable state. It offers what DynamoDB offers and no more,
// so that one engine runs on every adapter.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Store holds items. Keys are UTF-8 and order as bytes. Returned Data must not be modified,
// and a caller must not modify Data that it has committed.
type Store interface {
	// Get is a consistent read. A missing item has Version Absent.
	Get(ctx context.Context, key Key) (Item, error)
	// Query reads a partition in sort order. It sees every finished commit, and may see half of a running one.
	// It returns fewer than Limit items only at the end of the range or once it holds QueryBytes of data.
	Query(ctx context.Context, within Range) ([]Item, error)
	// QueryIndex reads an index partition in sort order. It may lag behind the items.
	// It returns fewer than Limit entries only at the end of the range.
	QueryIndex(ctx context.Context, index Index, within Range) ([]Entry, error)
	// Commit applies all writes or none, durably. Its errors are a *ConditionError, ErrConflict and ErrTooLarge,
	// after which nothing was written by this attempt, or any other, after which the writes may yet land.
	Commit(ctx context.Context, writes []Write) error
	// Discard deletes unindexed items that nothing refers to any more. It is neither atomic nor durable.
	Discard(ctx context.Context, keys []Key) error
}

// ManyGetter is a store across a network, where one call for several items saves time.
type ManyGetter interface {
	// GetMany is Get for at most CommitItems distinct keys. It reads them in no order, so it may see half of a running commit,
	// and it may leave any out.
	GetMany(ctx context.Context, keys []Key) ([]Item, error)
}

// ManyQuerier is a store across a network that can read several index partitions side by side.
type ManyQuerier interface {
	// QueryIndexMany is QueryIndex for each range. The entries come in the order of their ranges.
	QueryIndexMany(ctx context.Context, index Index, ranges []Range) ([]Entry, error)
}

// Reclaimer is a store that must be asked to give the disk space of deleted items back.
type Reclaimer interface {
	Reclaim(ctx context.Context) error
}

// Expirer is a Store that has to be told to delete expired items.
type Expirer interface {
	Expire(ctx context.Context, now time.Time) error
}

// Key names an item.
type Key struct{ Partition, Sort string }

// Version is a random token that each put replaces. Unlike a counter it cannot recur after a delete.
type Version uint64

// Absent is the version of an item that does not exist.
const Absent Version = 0

// Index names one of the sparse, keys-only indexes.
type Index int

// The indexes.
const (
	Ready   Index = iota // groups that a reader can take
	Due                  // work that waits for a time
	Listing              // what operators list
	IndexCount
)

// Item is a stored record.
type Item struct {
	Key     Key
	Version Version
	Data    []byte
	// Indexed is the item's key in each index; the zero Key leaves it out. No two items share an index key.
	Indexed [IndexCount]Key
	// ExpiresUnix, unless 0, is the second after which the item may be deleted. It stays readable until it is.
	ExpiresUnix int64
}

// Entry is a row of an index.
type Entry struct {
	Sort string
	Item Key
}

// Range selects the sort keys From (inclusive) to To (exclusive; empty for no end) of one partition.
type Range struct {
	Partition string
	From, To  string
	// Limit must be positive.
	Limit int
}

// Holds reports whether the sort key lies in the range.
func (r Range) Holds(sort string) bool {
	return sort >= r.From && (r.To == "" || sort < r.To)
}

// After returns the least sort key above sort.
func After(sort string) string { return sort + "\x00" }

// PrefixEnd returns a sort key above every key that is prefix followed by assigned Unicode characters.
func PrefixEnd(prefix string) string { return prefix + "\U0010FFFF" }

// Action is what a Write does.
type Action int

// The actions.
const (
	Put Action = iota
	Delete
	Check
)

// Write is one step of a commit. Delete and Check use only the Item's key.
type Write struct {
	Action Action
	Item   Item
	// Expect is the version that the item must have, unless Unconditional.
	Expect        Version
	Unconditional bool
	// Table, when set, makes this a write to the user's own table; only Action applies beside it.
	Table *TableWrite
}

// ConditionError tells which write's condition failed: the first, if several did.
type ConditionError struct{ Write int }

func (e *ConditionError) Error() string {
	return fmt.Sprintf("the condition of write %d failed", e.Write)
}

var (
	// ErrConflict means that contention or throttling turned the call away; it is worth retrying.
	ErrConflict = errors.New("the store is busy")
	// ErrTooLarge means that a commit is over a limit.
	ErrTooLarge = errors.New("over a limit of the store")
)
