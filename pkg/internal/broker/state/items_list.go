package state

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/tables"
	"github.com/parleymq/parley/pkg/parley"
)

const boundBytes = 480

// ListItems reads a page of an application table.
func ListItems(ctx context.Context, db *txn.DB, blobs blob.Store, filter parley.Filter) (parley.Page[json.RawMessage], error) {
	return txn.List(ctx, db, filter, func(t *txn.Tx, p *txn.Pager[json.RawMessage]) error {
		table, err := PermittedTable(t, filter.Table, catalog.RightRead)
		if err != nil {
			return err
		}
		var key tables.Key
		if filter.Key != "" {
			if key, err = tables.ParseLeadingKey(table.Key, json.RawMessage(filter.Key)); err != nil {
				return err
			}
		}
		if err := CheckBounds(filter, len(key.Parts) == len(table.Key)); err != nil {
			return err
		}
		reader, own, isUsers := UserTable(db, table)
		if !isUsers {
			stored := &storedPage{Pager: p}
			if err := stored.list(t, table, key, filter); err != nil {
				return err
			}
			var substitute func(store.Key, string) (json.RawMessage, error)
			if filter.ShowDamaged {
				substitute = func(key store.Key, cause string) (json.RawMessage, error) { return damagedItem(table, key, cause) }
			}
			p.Page.Items, err = tableitem.Read(t, blobs, substitute, stored.found...)
			return err
		}
		found, err := reader.ReadTable(ctx, store.TableQuery{
			Table: own, Key: key.JSON, Prefix: filter.Prefix, From: filter.From, To: filter.To, Limit: p.Limit, Page: p.From,
		})
		if p.Page.Items = append(p.Page.Items, found.Items...); found.NextPage != "" {
			p.ResumeAt(found.NextPage)
		}
		return txn.Unavailable(err)
	})
}

// damagedItem stands for an item whose blob is lost. Only the audit's items have blobs, and their keys are strings.
func damagedItem(table catalog.Table, key store.Key, cause string) (json.RawMessage, error) {
	item := map[string]string{"damaged": cause}
	parts := []string{strings.TrimPrefix(key.Partition, ItemKey(table.Name, []string{""}).Partition), key.Sort}
	for i, attribute := range table.Key {
		item[attribute] = strings.TrimPrefix(parts[i], tables.StringPart(""))
	}
	return json.Marshal(item)
}

// CheckBounds refuses a prefix or range that does not go with the key, or is too long.
func CheckBounds(filter parley.Filter, wholeKey bool) error {
	switch bounds := filter.Prefix + filter.From + filter.To; {
	case wholeKey && bounds != "":
		return refuse.Malformed("key: names one item, so it takes no prefix, from or to")
	case filter.Prefix != "" && filter.From+filter.To != "":
		return refuse.Malformed("give prefix or a range, not both")
	case max(len(filter.Prefix), len(filter.From), len(filter.To)) > boundBytes || strings.ToValidUTF8(bounds, "") != bounds:
		return refuse.Malformed("prefix, from and to hold at most %d bytes of UTF-8", boundBytes)
	}
	return nil
}

// keyRanges are the key parts that a filter selects: numbers, if its bounds are numbers, and then strings.
func keyRanges(filter parley.Filter) []store.Range {
	text := store.Range{From: tables.StringPart(cmp.Or(filter.Prefix, filter.From))}
	if filter.Prefix != "" {
		text.To = store.PrefixEnd(text.From)
		return []store.Range{text}
	}
	numbers := store.Range{To: tables.StringPart("")}
	fromIsNumber, toIsNumber := true, true
	if filter.From != "" {
		numbers.From, fromIsNumber = tables.NumberPart(filter.From)
	}
	if filter.To != "" {
		numbers.To, toIsNumber = tables.NumberPart(filter.To)
		text.To = tables.StringPart(filter.To)
	}
	if fromIsNumber && toIsNumber {
		return []store.Range{numbers, text}
	}
	return []store.Range{text}
}

// storedPage finds a page's items first, so that their blobs can be read together.
type storedPage struct {
	*txn.Pager[json.RawMessage]
	found []tableitem.Found
}

func (p *storedPage) add(stored store.Item, item *tableitem.Item) {
	p.Add(nil, item.Size())
	p.found = append(p.found, tableitem.Found{Item: item, Stored: stored})
}

func (p *storedPage) list(t *txn.Tx, table catalog.Table, key tables.Key, filter parley.Filter) error {
	addKey := func(key store.Key) error {
		stored, item, err := txn.FetchItem[tableitem.Item](t.Ctx, t.DB, key)
		if item != nil {
			p.add(stored, item)
		}
		return err
	}
	if len(key.Parts) == len(table.Key) {
		return addKey(ItemKey(table.Name, key.Parts))
	}
	for _, within := range keyRanges(filter) {
		var err error
		if len(key.Parts) == 0 {
			within.Partition = ItemsFamily + table.Name
			err = p.Walk(t, store.Listing, "", within, func(entry store.Entry) error { return addKey(entry.Item) })
		} else {
			within.Partition = ItemKey(table.Name, key.Parts).Partition
			err = p.listPartition(t, within)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *storedPage) listPartition(t *txn.Tx, within store.Range) error {
	within.From, within.Limit = max(within.From, p.From[:min(len(p.From), store.SortKeyBytes)]), p.Limit+1
	for p.Page.NextPage == "" && (within.To == "" || within.From < within.To) {
		items, err := t.DB.Store.Query(t.Ctx, within)
		if err != nil || len(items) == 0 {
			return txn.Unavailable(err)
		}
		for _, stored := range items {
			if !p.HasRoom(stored.Key.Sort) {
				return nil
			}
			item, err := txn.Decode[tableitem.Item](stored)
			if err != nil {
				return err
			}
			p.add(stored, item)
		}
		within.From = store.After(items[len(items)-1].Key.Sort)
	}
	return nil
}
