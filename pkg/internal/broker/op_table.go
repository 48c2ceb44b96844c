package broker

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/tables"
	"github.com/parleymq/parley/pkg/parley"
)

// Items reads an application table. With a whole key or the first of two attributes the read is consistent and in key order;
// otherwise it may lag behind commits.
func (b *Broker) Items(ctx context.Context, filter parley.Filter) (parley.Page[json.RawMessage], error) {
	return state.ListItems(ctx, b.db, b.config.Blobs, filter)
}

// tableChange is a put, delete or check.
type tableChange struct {
	action    store.Action
	table     catalog.Table
	key       tables.Key
	item      json.RawMessage
	condition *parley.Condition
}

func (t *tx) putItem(op parley.PutOp) error {
	table, err := state.PermittedTable(t.Tx, op.Table, catalog.RightWrite)
	if err != nil {
		return err
	}
	key, err := tables.KeyOfItem(table.Key, op.Item)
	if err != nil {
		return err
	}
	return t.changeTable(tableChange{store.Put, table, key, op.Item, op.If})
}

func (t *tx) deleteItem(op parley.KeyOp) error {
	return t.changeByKey(store.Delete, catalog.RightWrite, op)
}

func (t *tx) checkItem(op parley.KeyOp) error {
	if op.If == nil {
		return refuse.Malformed("if: is required")
	}
	return t.changeByKey(store.Check, catalog.RightRead, op)
}

func (t *tx) changeByKey(action store.Action, right catalog.Right, op parley.KeyOp) error {
	table, err := state.PermittedTable(t.Tx, op.Table, right)
	if err != nil {
		return err
	}
	key, err := tables.ParseKey(table.Key, op.Key)
	if err != nil {
		return err
	}
	return t.changeTable(tableChange{action: action, table: table, key: key, condition: op.If})
}

func (t *tx) changeTable(change tableChange) error {
	// Whether such a condition holds tells the item's values, even in a commit that is refused.
	if change.condition != nil && change.condition.Equals != nil {
		if err := t.Permit(catalog.RightRead, change.table.Name); err != nil {
			return refuse.At("if.equals", err)
		}
	}
	_, own, isUsers := state.UserTable(t.DB, change.table)
	key := state.ItemKey(change.table.Name, change.key.Parts)
	if isUsers {
		key = state.ItemKey("#"+own.Name, change.key.Parts)
	}
	if t.tableItems[key] {
		return refuse.Malformed("item %s of table %q appears twice in the commit; give one op both the change and the condition",
			change.key.JSON, change.table.Name)
	}
	if t.tableItems == nil {
		t.tableItems = map[store.Key]bool{}
	}
	t.tableItems[key] = true
	if !isUsers {
		t.noteChange(change, key)
		return t.changeStoredItem(key, change)
	}
	t.noteChange(change, store.Key{})
	write := &store.TableWrite{Table: own, Key: change.key.JSON, Item: change.item, If: change.condition}
	t.WriteTable(store.Write{Action: change.action, Table: write}, refuse.At(t.opPath, change.unmet("does not meet the condition")))
	_, err := tables.CheckCondition(change.condition)
	return err
}

func (c tableChange) unmet(reason string) error {
	return refuse.With(parley.ErrConditionFailed, "item %s of table %q %s", c.key.JSON, c.table.Name, reason)
}

// changeStoredItem changes an item of a table that lives in the instance's own store.
func (t *tx) changeStoredItem(key store.Key, change tableChange) error {
	var next *tableitem.Item
	switch above := t.broker.config.AuditSpillBytes; {
	case change.action != store.Put:
	case above > 0 && len(change.item) > above && change.table.IsAudits():
		next = t.uploads.values.Spill(t.Tx, key, change.item, &t.spilledValues)
	default:
		next = &tableitem.Item{JSON: change.item}
	}
	index := func(_ *txn.DB, _ *tableitem.Item, item *store.Item) {
		item.Indexed[store.Listing] = t.DB.IndexKey(state.ItemsFamily+change.table.Name, key, strings.Join(change.key.Parts, txn.Separator))
	}
	if change.condition == nil {
		write := store.Write{Action: change.action, Item: store.Item{Key: key}}
		if next != nil {
			write.Item.Data = codec.Encode(next)
			index(t.DB, next, &write.Item)
		}
		t.Write(write)
		return nil
	}
	stored, err := txn.Load(t.Tx, key, index)
	if err != nil {
		return err
	}
	current, err := t.comparedJSON(stored, change.condition)
	if err != nil {
		return err
	}
	if reason, err := tables.Unmet(change.condition, current); err != nil {
		return err
	} else if reason != "" {
		return change.unmet(reason)
	}
	if stored.Guarded = true; change.action != store.Check {
		stored.Value = next
	}
	return nil
}

// comparedJSON is what a condition needs to see of an item. Only one that compares attributes needs its blob.
func (t *tx) comparedJSON(stored *txn.Record[tableitem.Item], condition *parley.Condition) (json.RawMessage, error) {
	switch {
	case stored.Value == nil:
		return nil, nil
	case condition.Equals == nil:
		return json.RawMessage("{}"), nil
	}
	texts, err := tableitem.Read(t.Tx, t.broker.config.Blobs, nil, tableitem.Found{Item: stored.Value, Stored: stored.Stored})
	return texts[0], err
}
