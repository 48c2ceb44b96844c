package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// TableName is a table within a database.
type TableName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// Ancestry is part of the image after of a ddl row: all that the table is now a partition of, or inherits from, at any depth.
// Parents is nil in a ddl row about something else.
type Ancestry struct {
	Parents []TableName `json:"parents"`
}

// AncestryOf reads the image after of a ddl row.
func AncestryOf(after []byte) (ancestry Ancestry) {
	if json.Unmarshal(after, &ancestry) != nil {
		return Ancestry{}
	}
	return ancestry
}

// Capture says only once what a table is a part of, and its later rows are found by that. So when such a ddl row expires,
// or the one that ends it, its names stay. The types of a table's columns are said only once too, and stay likewise.

// keepAncestry returns the write that keeps them for a chunk that is deleted, if it has any.
func keepAncestry(sourceID, chunkID string, entries []entry) []parley.Op {
	var kept []entry
	for _, e := range entries {
		if e.Table != ddlTable {
			continue
		}
		c := unpackDetails(e.Change)
		dropped := bytes.HasPrefix(c.After, []byte(`{"change":"dropped"`))
		if c.Op == DDL && (AncestryOf(c.After).Parents != nil || dropped || coltypes.IsImage(c.After)) {
			names := Change{Database: c.Database, Schema: c.Schema, Table: c.Table, Op: DDL, After: c.After}
			kept = append(kept, entry{Change: names, Ordinal: e.Ordinal})
		}
	}
	if kept == nil {
		return nil
	}
	return []parley.Op{ancestryItems.Set(items.Key{Part: ancestryPart + sourceID, ID: chunkID}, items.Pack(kept))}
}

// DDLRow is a ddl row. Of an expired one only the table and the image after are sure to be left.
type DDLRow struct {
	Change
	Expired bool
}

// DDL reads the source's ddl rows, oldest first. Of those that have expired, it has at least all that give parents or drop a table.
func (s *OpenSource) DDL(ctx context.Context) ([]DDLRow, error) {
	found := map[int64]Change{}
	notes := &scan{tables: s.tables, last: s.Changes, damaged: func(err error) error { return err }}
	notes.series = slices.DeleteFunc(slices.Clone(s.series), func(table items.Item[series]) bool { return !table.Value.admits(ddlTable) })
	for row, err := range notes.rows(ctx) {
		if err != nil {
			return nil, err
		}
		if c := unpackDetails(row.Change); c.Op == DDL {
			found[row.Ordinal] = c
		}
	}
	// These are read last, since retention may be moving rows here.
	if err := s.addKept(ctx, found); err != nil {
		return nil, err
	}
	var rows []DDLRow
	for _, ordinal := range slices.Sorted(maps.Keys(found)) {
		rows = append(rows, DDLRow{found[ordinal], ordinal <= s.Expired})
	}
	return rows, nil
}

// Types reads the column types that the source's rows refer to.
func (s *OpenSource) Types(ctx context.Context) (coltypes.Set, error) {
	rows, err := s.DDL(ctx)
	types := coltypes.Set{}
	for _, row := range rows {
		if table := coltypes.FromImage(row.After); table != nil {
			types[table.ID] = table
		}
	}
	return types, err
}

func (s *OpenSource) addKept(ctx context.Context, found map[int64]Change) error {
	if s.Expired == 0 {
		return nil
	}
	for item, err := range ancestryItems.List(ctx, s.tables, ancestryPart+s.ID, parley.Filter{Limit: 1000}) {
		var kept []entry
		if err = cmp.Or(err, items.Unpack("the names of expired rows", item.Value, &kept)); err != nil {
			return err
		}
		for _, e := range kept {
			if _, stored := found[e.Ordinal]; !stored {
				found[e.Ordinal] = e.Change
			}
		}
	}
	return nil
}
