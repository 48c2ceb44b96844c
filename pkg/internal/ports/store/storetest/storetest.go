// Package storetest is the conformance suite of the store port.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// Run holds an adapter to the port. Open returns a new, empty store whose indexes do not lag.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"an item comes back as it was put":          roundTrip,
		"several items come in one call":            getMany,
		"each action honours its condition":         conditions,
		"a commit is all or nothing":                atomicity,
		"concurrent commits are isolated":           isolation,
		"limits are DynamoDB's":                     limits,
		"discard takes any number of keys":          discard,
		"an ended context stops every call":         endedContext,
		"an item outlasts its expiry until deleted": expiry,
		"ranges are in byte order and half open":    ranges,
		"a query stops at its byte limit":           queryBytes,
		"indexes follow their items":                indexes,
		"keys and bounds can be of any length":      longKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// Item is an item of partition "p" at version 1, with its sort key as its data.
func Item(sort string) store.Item {
	return store.Item{Key: store.Key{Partition: "p", Sort: sort}, Version: 1, Data: []byte(sort)}
}

// Puts writes items whatever is there.
func Puts(items ...store.Item) []store.Write {
	writes := make([]store.Write, len(items))
	for i, item := range items {
		writes[i] = store.Write{Action: store.Put, Item: item, Unconditional: true}
	}
	return writes
}

// Numbered makes items that sort in their order.
func Numbered(count int) []store.Item {
	items := make([]store.Item, count)
	for i := range items {
		items[i] = Item(fmt.Sprintf("%04d", i))
	}
	return items
}

// Keys are the items' keys.
func Keys(items []store.Item) []store.Key {
	var keys []store.Key
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

// All reads partition "p".
func All(t *testing.T, s store.Store) []store.Item {
	t.Helper()
	return Must(s.Query(t.Context(), store.Range{Partition: "p", Limit: 10_000}))(t)
}

func roundTrip(t *testing.T, s store.Store) {
	key := store.Key{Partition: "dialog#\x1f\"é\\ <&>", Sort: "\x00😀\U0010FFFF"}
	Equal(t, Must(s.Get(t.Context(), key))(t), store.Item{Key: key})
	item := store.Item{Key: key, Version: math.MaxUint64, ExpiresUnix: time.Now().Add(time.Hour).Unix()}
	for i := range 256 {
		item.Data = append(item.Data, byte(i))
	}
	item.Indexed[store.Ready], item.Indexed[store.Listing] = store.Key{Partition: "r", Sort: "1"}, store.Key{Partition: "l", Sort: "2"}
	Check(t, s.Commit(t.Context(), Puts(item)))
	Equal(t, Must(s.Get(t.Context(), key))(t), item)
	Equal(t, Must(s.Query(t.Context(), store.Range{Partition: key.Partition, Limit: 1}))(t), []store.Item{item})

	bare := store.Item{Key: key, Version: math.MaxUint64 - 1}
	Equal(t, s.Commit(t.Context(), []store.Write{{Item: bare, Expect: bare.Version}}), error(&store.ConditionError{}))
	Check(t, s.Commit(t.Context(), []store.Write{{Item: bare, Expect: item.Version}}))
	got := Must(s.Get(t.Context(), key))(t)
	Equal(t, len(got.Data), 0)
	got.Data = nil
	Equal(t, got, bare)
	Check(t, s.Commit(t.Context(), nil))
}

// conditions tries each write alone and beside another, since an adapter may take a short cut for one.
func conditions(t *testing.T, s store.Store) {
	for _, action := range []store.Action{store.Put, store.Delete, store.Check} {
		for _, stored := range []store.Version{store.Absent, 1} {
			for _, write := range []store.Write{{Expect: store.Absent}, {Expect: 1}, {Expect: 2}, {Unconditional: true}} {
				for others := range 2 {
					write.Action, write.Item = action, Item(fmt.Sprint(action, stored, write.Expect, write.Unconditional, others))
					checkCondition(t, s, stored, write, others)
				}
			}
		}
	}
}

func checkCondition(t *testing.T, s store.Store, stored store.Version, write store.Write, others int) {
	if stored != store.Absent {
		Check(t, s.Commit(t.Context(), Puts(write.Item)))
	}
	write.Item.Version = 3
	wantVersion, wantErr := map[store.Action]store.Version{store.Put: 3, store.Check: stored}[write.Action], error(nil)
	if !write.Unconditional && write.Expect != stored {
		wantVersion, wantErr = stored, &store.ConditionError{Write: others}
	}
	err := s.Commit(t.Context(), append(Puts(Numbered(others)...), write))
	got := Must(s.Get(t.Context(), write.Item.Key))(t).Version
	if fmt.Sprint(err) != fmt.Sprint(wantErr) || got != wantVersion {
		t.Errorf("%s: got version %d and %v, want %d and %v", write.Item.Key.Sort, got, err, wantVersion, wantErr)
	}
}

func atomicity(t *testing.T, s store.Store) {
	Check(t, s.Commit(t.Context(), Puts(Item("kept"))))
	added := Item("added")
	added.Indexed[store.Due] = store.Key{Partition: "due", Sort: "1"}
	Equal(t, s.Commit(t.Context(), []store.Write{
		{Action: store.Put, Item: added},
		{Action: store.Delete, Item: Item("kept"), Expect: 1},
		{Action: store.Check, Item: Item("missing"), Expect: 1},
		{Action: store.Put, Item: Item("also missing"), Expect: 1},
	}), error(&store.ConditionError{Write: 2}))
	Equal(t, All(t, s), []store.Item{Item("kept")})
	Equal(t, len(Must(s.QueryIndex(t.Context(), store.Due, store.Range{Partition: "due", Limit: 9}))(t)), 0)
}

func isolation(t *testing.T, s store.Store) {
	const writers, increments = 6, 5
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for done, tries := 0, 0; done < increments; tries++ {
				counter, err := s.Get(t.Context(), Item("counter").Key)
				if err == nil {
					next := store.Write{Item: store.Item{Key: counter.Key, Version: counter.Version + 1}, Expect: counter.Version}
					err = s.Commit(t.Context(), append(Puts(Item(fmt.Sprint("mark", writer, tries))), next))
				}
				if _, lost := errors.AsType[*store.ConditionError](err); err == nil {
					done++
				} else if !lost && !errors.Is(err, store.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
	items := All(t, s)
	Equal(t, items[0].Version, writers*increments)
	Equal(t, len(items[1:]), writers*increments)
}

func sized(item store.Item, size int) store.Item {
	item.Data = append(item.Data, bytes.Repeat([]byte{'x'}, size-item.Size())...)
	return item
}

func limits(t *testing.T, s store.Store) {
	heavy := Numbered(10)
	for i := range heavy {
		heavy[i] = sized(heavy[i], store.CommitBytes/10+1)
	}
	longIndexKey := Item("a")
	longIndexKey.Indexed[store.Ready] = store.Key{Partition: "r", Sort: strings.Repeat("s", store.SortKeyBytes+1)}
	for name, items := range map[string][]store.Item{
		"items": Numbered(store.CommitItems + 1), "bytes": heavy, "item": {sized(Item("a"), store.ItemBytes+1)},
		"sort key": {Item(strings.Repeat("s", store.SortKeyBytes+1))}, "index key": {longIndexKey},
	} {
		if err := s.Commit(t.Context(), Puts(items...)); !errors.Is(err, store.ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for cause, items := range map[string][]store.Item{
		"twice": {Item("a"), Item("a")}, "empty part": {Item("")}, "needs a version": {{Key: Item("a").Key}},
	} {
		Contains(t, fmt.Sprint(s.Commit(t.Context(), Puts(items...))), cause)
	}
	Equal(t, len(All(t, s)), 0)

	// moto's limit is a little under DynamoDB's.
	fullest := append(Numbered(store.CommitItems-1), sized(Item("large"), store.ItemBytes-5000))
	Check(t, s.Commit(t.Context(), Puts(fullest...)))
	Equal(t, All(t, s), fullest)
}

func discard(t *testing.T, s store.Store) {
	items := Numbered(60)
	Check(t, s.Commit(t.Context(), Puts(items...)))
	Check(t, s.Discard(t.Context(), nil))
	Check(t, s.Discard(t.Context(), append(Keys(items[1:]), items[59].Key, Item("missing").Key)))
	Equal(t, All(t, s), items[:1])
}

func endedContext(t *testing.T, s store.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	within := store.Range{Partition: "p", Limit: 1}
	for i, err := range []error{
		s.Commit(ctx, Puts(Item("a"))), ErrorOf(s.Get(ctx, Item("a").Key)), ErrorOf(s.Query(ctx, within)),
		ErrorOf(s.QueryIndex(ctx, store.Ready, within)), s.Discard(ctx, []store.Key{Item("b").Key}),
	} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
	Equal(t, len(All(t, s)), 0)
}

func expiry(t *testing.T, s store.Store) {
	now := time.Now()
	expiring := func(sort string, after int64) store.Item {
		item := Item(sort)
		item.ExpiresUnix, item.Indexed[store.Due] = now.Unix()+after, store.Key{Partition: "due", Sort: sort}
		return item
	}
	Check(t, s.Commit(t.Context(), Puts(
		expiring("expired", -1), expiring("just now", 0), expiring("kept for good", -1), expiring("renewed", -1))))
	Check(t, s.Commit(t.Context(), Puts(Item("kept for good"), expiring("renewed", 60))))
	items := []store.Item{expiring("expired", -1), expiring("just now", 0), Item("kept for good"), expiring("renewed", 60)}
	Equal(t, All(t, s), items)
	if expirer, ok := s.(store.Expirer); ok {
		Check(t, expirer.Expire(t.Context(), now))
		Equal(t, All(t, s), items[1:])
		Equal(t, indexed(t, s, store.Due, store.Range{Partition: "due", Limit: 9}), []string{"just now", "renewed"})
	}
}
