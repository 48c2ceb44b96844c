// Package items reads and writes the audit's tables as typed items with revisions.
package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Tables reads application tables, and the listings that tell a handler how its dialogs stand.
// Both the broker and the Go client implement it.
type Tables interface {
	Items(ctx context.Context, filter parley.Filter) (parley.Page[json.RawMessage], error)
	Dialogs(ctx context.Context, filter parley.Filter) (parley.Page[parley.Dialog], error)
	Messages(ctx context.Context, filter parley.Filter) (parley.Page[parley.Received], error)
}

// Key is the key of an item of the audit's tables.
type Key struct {
	Part string `json:"part"`
	ID   string `json:"id"`
}

// Table reads and writes one of the audit's tables as items of type T.
type Table[T any] string

// Item is a value under its key.
type Item[T any] struct {
	Key
	Format int `json:"format"`
	// Revision is what a conditional write compares. It is 0 for an item that does not exist.
	Revision int64 `json:"revision"`
	Value    T     `json:"value"`
	// Lost says why the instance cannot read the item. Only its key is known then.
	Lost string `json:"damaged,omitempty"`
}

// Get returns the zero value, with revision 0, if there is no such item.
func (t Table[T]) Get(ctx context.Context, from Tables, key Key) (Item[T], error) {
	for item, err := range t.Scan(ctx, from, parley.Filter{Key: string(Encode(key))}) {
		return item, err
	}
	return Item[T]{Key: key}, nil
}

// List reads a part in the order of its ids, within the bounds of a filter.
func (t Table[T]) List(ctx context.Context, from Tables, part string, bounds parley.Filter) iter.Seq2[Item[T], error] {
	bounds.Key = string(Encode(map[string]string{"part": part}))
	return t.Scan(ctx, from, bounds)
}

// ListForRemoval is List that gives a damaged item as its key alone, so that it cannot keep those behind it for ever.
func (t Table[T]) ListForRemoval(ctx context.Context, from Tables, part string, bounds parley.Filter) iter.Seq2[Item[T], error] {
	return func(yield func(Item[T], error) bool) {
		for item, err := range t.List(ctx, from, part, bounds) {
			if errors.Is(err, ErrDamaged) {
				item, err = Item[T]{Key: item.Key}, nil
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

// Page reads one page of a part, undecoded.
func (t Table[T]) Page(ctx context.Context, from Tables, part string, bounds parley.Filter) (parley.Page[json.RawMessage], error) {
	bounds.Table, bounds.Key = string(t), string(Encode(map[string]string{"part": part}))
	return readPage(ctx, from, bounds)
}

// readPage asks for damaged items only once it has met one, since the first release does not know the parameter.
func readPage(ctx context.Context, from Tables, filter parley.Filter) (parley.Page[json.RawMessage], error) {
	page, err := from.Items(ctx, filter)
	if filter.ShowDamaged = errors.Is(err, parley.ErrDamaged); filter.ShowDamaged {
		return from.Items(ctx, filter)
	}
	return page, err
}

// Scan reads the items that a filter selects. It stops after any error but that of a damaged item.
func (t Table[T]) Scan(ctx context.Context, from Tables, filter parley.Filter) iter.Seq2[Item[T], error] {
	filter.Table = string(t)
	pages := func(ctx context.Context, filter parley.Filter) (parley.Page[json.RawMessage], error) {
		return readPage(ctx, from, filter)
	}
	return func(yield func(Item[T], error) bool) {
		for text, err := range parley.All(ctx, pages, filter) {
			var item Item[T]
			if err == nil {
				err = t.Decode(text, &item)
			}
			if !yield(item, err) || err != nil && !errors.Is(err, ErrDamaged) {
				return
			}
		}
	}
}

// ErrDamaged marks an item that was read and cannot be decoded, as opposed to a read that failed.
var ErrDamaged = errors.New("damaged")

// Collect gathers a listing, and gives up at its first error.
func Collect[T any](listed iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range listed {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// formatOf is 1, unless the value has a method Format. With a later one, a build that would misread the value refuses it.
func formatOf(value any) int {
	if versioned, ok := value.(interface{ Format() int }); ok {
		return versioned.Format()
	}
	return 1
}

// Decode refuses an item that is damaged or of a later format.
func (t Table[T]) Decode(text []byte, item *Item[T]) error {
	err := json.Unmarshal(text, item)
	format := formatOf(item.Value)
	switch {
	case item.Lost != "":
		return t.damaged(item.Key, item.Lost)
	case item.Format > format:
		return refuse.With(parley.ErrUnsupportedFormat,
			"item %q of part %q of table %s has format version %d and this build reads version %d",
			item.ID, item.Part, t, item.Format, format)
	case err != nil || item.Format != format || item.Revision < 1:
		return t.damaged(item.Key, cmp.Or(err, errors.New("it has no format or revision")).Error())
	}
	return nil
}

// damaged gives the key as a delete op takes it.
func (t Table[T]) damaged(key Key, cause string) error {
	return refuse.Because(refuse.With(parley.ErrDamaged, "item %s of table %s is damaged: %s", Encode(key), t, cause), ErrDamaged)
}

// Put writes the item's next revision, provided that the stored one is still the one that was read.
func (t Table[T]) Put(item *Item[T]) parley.Op {
	condition := item.asRead()
	item.Format = formatOf(item.Value)
	item.Revision++
	return parley.Op{Put: &parley.PutOp{Table: string(t), Item: Encode(item), If: condition}}
}

func (i Item[T]) asRead() *parley.Condition {
	if i.Revision == 0 {
		return &parley.Condition{Absent: true}
	}
	return &parley.Condition{Equals: Encode(map[string]int64{"revision": i.Revision})}
}

// Unchanged makes a commit depend on an item that it does not write.
func (t Table[T]) Unchanged(item Item[T]) parley.Op {
	return parley.Op{Check: &parley.KeyOp{Table: string(t), Key: Encode(item.Key), If: item.asRead()}}
}

// Add writes an item that must not exist yet.
func (t Table[T]) Add(key Key, value T) parley.Op { return t.Put(&Item[T]{Key: key, Value: value}) }

// Set writes an item whatever was there, for one that has a single writer or whose last write may win.
func (t Table[T]) Set(key Key, value T) parley.Op {
	op := t.Add(key, value)
	op.Put.If = nil
	return op
}

// Remove deletes an item whatever its revision.
func (t Table[T]) Remove(key Key) parley.Op {
	return parley.Op{Delete: &parley.KeyOp{Table: string(t), Key: Encode(key)}}
}

// Encode panics on a type that JSON cannot hold, which is a bug and not bad input.
func Encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
