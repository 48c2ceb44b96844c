package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/tables"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	changesPrefix = "changes#"
	watchPage     = 100
	// firedInline is the most watches that a writer fires before it answers. More are left to a tick,
	// which stops after each such number to do what else is due.
	firedInline = 25
	// streamSkew allows for a stream's whole seconds, and for its clock not being ours.
	streamSkew = 5 * time.Second
)

// itemChange is a write to an application table. With an empty Path, the table was dropped.
type itemChange struct {
	Table string `cbor:"1,keyasint"`
	Path  string `cbor:"2,keyasint,omitempty"`
	Key   []byte `cbor:"3,keyasint,omitempty"`
	Info  string `cbor:"4,keyasint"`
	// Before, unless 0, limits the change to the watches that were set before that time.
	Before int64 `cbor:"5,keyasint,omitempty"`

	// unknownOld is the item to read to tell whether a put without a condition inserts or updates.
	unknownOld store.Key
}

// pendingChanges goes into the commit that changes a watched table, and is deleted once the watches have fired.
type pendingChanges struct {
	Changes []itemChange `cbor:"1,keyasint"`
	DueAt   int64        `cbor:"2,keyasint"`
}

func indexChanges(db *txn.DB, pending *pendingChanges, item *store.Item) {
	item.Indexed[store.Due] = db.DueKey(state.TimedFamily, item.Key, pending.DueAt)
}

// noteChange remembers a table write for the watches. Stored is the item's key in the store, or zero for a DynamoDB table of
// the user's.
func (t *tx) noteChange(change tableChange, stored store.Key) {
	noted := itemChange{Table: change.table.Name, Path: pathOf(change.key), Key: change.key.JSON}
	switch {
	case change.action == store.Check:
		return
	case change.action == store.Delete:
		noted.Info = parley.WatchInfoDelete
	case change.condition == nil:
		noted.Info, noted.unknownOld = parley.WatchInfoMerge, stored
	case change.condition.Absent:
		noted.Info = parley.WatchInfoInsert
	default:
		noted.Info = parley.WatchInfoUpdate
	}
	t.changes = append(t.changes, noted)
}

func (t *tx) noteDroppedTables(next *catalog.Catalog) {
	for _, table := range t.Catalog.Document.Tables {
		if _, err := next.Table(table.Name); err != nil {
			t.changes = append(t.changes, itemChange{Table: table.Name, Info: parley.WatchInfoDrop})
		}
	}
}

// storeChanges arranges for the watches on what this commit changes to fire after it, even if the process dies.
func (t *tx) storeChanges() error {
	if len(t.changes) == 0 {
		return nil
	}
	b, key := t.broker, store.Key{Partition: changesPrefix + t.NewID().String(), Sort: "changes"}
	watched, err := b.anyWatched(t.Ctx, t.changes)
	if err != nil {
		return err
	}
	if watched {
		for i := range t.changes {
			if err := t.tellInsertFromUpdate(&t.changes[i]); err != nil {
				return err
			}
		}
		txn.Create(t.Tx, key, &pendingChanges{Changes: t.changes, DueAt: t.Now + int64(followUpWithin)}, indexChanges)
	}
	t.onCommit = append(t.onCommit, func() {
		var err error
		if !watched {
			// The table's first watch may have been set meanwhile.
			watched, err = b.anyWatched(t.Ctx, t.changes)
		}
		if watched {
			err = b.fireOrHandOver(t.Ctx, key, t.changes)
		}
		t.leaveToTick(err)
	})
	return nil
}

func (t *tx) tellInsertFromUpdate(change *itemChange) error {
	if change.unknownOld == (store.Key{}) {
		return nil
	}
	old, err := txn.Fetch[tableitem.Item](t.Ctx, t.DB, change.unknownOld)
	if change.Info = parley.WatchInfoUpdate; old == nil {
		change.Info = parley.WatchInfoInsert
	}
	return err
}

func byTable(changes []itemChange) map[string][]itemChange {
	grouped := map[string][]itemChange{}
	for _, change := range changes {
		grouped[change.Table] = append(grouped[change.Table], change)
	}
	return grouped
}

func (b *Broker) anyWatched(ctx context.Context, changes []itemChange) (bool, error) {
	for _, table := range slices.Sorted(maps.Keys(byTable(changes))) {
		if watched, err := txn.Fetch[watchedTable](ctx, b.db, watchedKey(table)); err != nil || watched != nil {
			return watched != nil, err
		}
	}
	return false, nil
}

// fireOrHandOver fires the watches on the changes now or, if they are many, leaves them to the next tick.
func (b *Broker) fireOrHandOver(ctx context.Context, key store.Key, changes []itemChange) error {
	hits, err := b.watchesHit(ctx, changes)
	if err != nil {
		return err
	}
	if len(hits) > firedInline {
		return b.setPending(ctx, key, &pendingChanges{Changes: changes, DueAt: b.db.Now()})
	}
	return b.firePending(ctx, key, hits)
}

func (b *Broker) runDueChanges(ctx context.Context, key store.Key) error {
	pending, err := txn.Fetch[pendingChanges](ctx, b.db, key)
	if pending == nil {
		return err
	}
	hits, err := b.watchesHit(ctx, pending.Changes)
	if err != nil {
		return err
	}
	return b.firePending(ctx, key, hits)
}

func (b *Broker) firePending(ctx context.Context, key store.Key, hits map[store.Key]itemChange) error {
	if err := b.fireAll(ctx, hits); err != nil {
		return err
	}
	return b.setPending(ctx, key, nil)
}

func (b *Broker) setPending(ctx context.Context, key store.Key, pending *pendingChanges) error {
	return b.transact(ctx, func(t *tx) error {
		stored, err := txn.Load(t.Tx, key, indexChanges)
		if err == nil {
			stored.Value = pending
		}
		return err
	})
}

func (b *Broker) fireAll(ctx context.Context, hits map[store.Key]itemChange) (failure error) {
	fired := 0
	// In order, so that a seed of the simulation replays exactly.
	for _, key := range slices.SortedFunc(maps.Keys(hits), func(a, b store.Key) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Sort, b.Sort))
	}) {
		change := hits[key]
		if fired++; fired > firedInline && fired%firedInline == 1 {
			b.runOtherDue(ctx)
		}
		notification := parley.QueryNotification{Source: parley.WatchSourceData, Info: change.Info, Key: change.Key}
		if change.Path == "" {
			notification.Source = parley.WatchSourceObject
		}
		failure = errors.Join(failure, b.transact(ctx, func(t *tx) error {
			stored, err := txn.Load(t.Tx, key, indexWatch)
			if err != nil || stored.Value == nil {
				return err
			}
			return t.fire(stored, notification)
		}))
		if ctx.Err() != nil {
			return errors.Join(failure, ctx.Err())
		}
	}
	return failure
}

// watchesHit finds all watches that cover the changes before any fires. Otherwise it could fire a watch that was set in
// reaction to this change.
func (b *Broker) watchesHit(ctx context.Context, changes []itemChange) (map[store.Key]itemChange, error) {
	hits := map[store.Key]itemChange{}
	for table, changes := range byTable(changes) {
		within := store.Range{Partition: watchesPrefix + table, Limit: watchPage}
		for more := true; more; {
			items, err := b.db.Store.Query(ctx, within)
			if err != nil {
				return nil, txn.Unavailable(err)
			}
			if len(items) == 0 {
				break
			}
			for _, item := range items {
				if err := addHit(hits, item, changes); err != nil {
					return nil, err
				}
			}
			within.From, more = nextWatch(items[len(items)-1].Key.Sort, changes)
		}
	}
	return hits, nil
}

func addHit(hits map[store.Key]itemChange, item store.Item, changes []itemChange) error {
	scope, _, _ := strings.Cut(item.Key.Sort, endOfScope)
	for _, change := range changes {
		if change.Path != "" && !strings.HasPrefix(change.Path, scope) {
			continue
		}
		w, err := txn.Decode[watch](item)
		if err != nil {
			return err
		}
		if change.Before == 0 || w.CreatedAt < change.Before {
			hits[item.Key] = change
			return nil
		}
	}
	return nil
}

// nextWatch is the least sort key after last at which a watch could cover one of the changes, so that a scan skips the
// watches on other items.
func nextWatch(last string, changes []itemChange) (next string, more bool) {
	scope, _, _ := strings.Cut(last, endOfScope)
	for _, change := range changes {
		if change.Path == "" || strings.HasPrefix(change.Path, scope) {
			return store.After(last), true
		}
		for end := 1; end <= len(change.Path); end++ {
			if leading := change.Path[:end]; leading > last && utf8.ValidString(leading) && (!more || leading < next) {
				next, more = leading, true
			}
		}
	}
	return next, more
}

// OutsideChange is a write to one of the user's DynamoDB tables, as its stream shows it.
type OutsideChange struct {
	// DynamoDB is the table's name there, and Key a JSON object of its key attributes.
	DynamoDB string
	Key      json.RawMessage
	// Info is insert, update or delete.
	Info string
	At   time.Time
}

// FireWatches fires the watches that cover the changes. A repeat is harmless.
func (b *Broker) FireWatches(ctx context.Context, outside []OutsideChange) error {
	current, err := b.db.RefreshCatalog(ctx)
	if err != nil {
		return err
	}
	var changes []itemChange
	for _, change := range outside {
		for _, table := range current.Document.Tables {
			if table.DynamoDB != change.DynamoDB {
				continue
			}
			// A key that a commit could not hold, such as a binary one, is covered by watches on the whole table only.
			path := txn.Separator
			if key, err := tables.ParseKey(table.Key, change.Key); err == nil {
				path = pathOf(key)
			}
			changes = append(changes, itemChange{
				Table: table.Name, Path: path, Key: change.Key, Info: change.Info, Before: change.At.Add(streamSkew).UnixNano(),
			})
		}
	}
	hits, err := b.watchesHit(ctx, changes)
	if err != nil {
		return err
	}
	return b.fireAll(ctx, hits)
}
