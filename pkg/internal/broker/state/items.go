package state

import (
	"cmp"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

// ItemsFamily is followed by a table, and lists its items.
const ItemsFamily = "items#"

// ItemKey is where the item with those key parts is stored.
func ItemKey(table string, parts []string) store.Key {
	key := store.Key{Partition: "item#" + table + txn.Separator + parts[0], Sort: "item"}
	if len(parts) > 1 {
		key.Sort = parts[1]
	}
	return key
}

// UserTable returns the user's own DynamoDB table, if the catalog names one and the store can reach it.
func UserTable(db *txn.DB, table catalog.Table) (store.UserTables, store.Table, bool) {
	reader, ok := db.Store.(store.UserTables)
	return reader, store.Table{Name: table.DynamoDB, KeyAttributes: table.Key}, ok && table.DynamoDB != ""
}

// PermittedTable finds a table on which the caller has the right.
func PermittedTable(t *txn.Tx, name string, right catalog.Right) (catalog.Table, error) {
	table, err := t.Catalog.Table(name)
	return table, cmp.Or(err, t.Permit(right, name))
}
