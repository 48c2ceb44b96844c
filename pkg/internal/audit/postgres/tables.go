package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// table is a row of parley.tables: a table that is or was captured.
type table struct {
	id int64
	// relation is the table's oid today, which after a restore is not the one in Seen.
	relation uint32
	// saved and savedRules are what the database has.
	saved      []byte
	savedRules rules

	Seen shape `json:"seen"`
	// Names are all that it has had. A table that takes one of them is captured in its place.
	Names []string `json:"names"`
	// Keys are the key columns that it has had, the latest first.
	Keys  [][]string `json:"keys,omitempty"`
	Rules rules      `json:"rules"`
	// Lineage is its name and those of its captured ancestors, as last recorded. It is nil if it has none.
	Lineage []tableName `json:"lineage,omitempty"`
	// Fresh is set from when the user names a table until it has its triggers. Nothing is promised for that time.
	Fresh bool `json:"fresh,omitempty"`
	// ByParent is set while its parent's trigger is all that its rows need.
	ByParent bool `json:"by_parent,omitempty"`
	// Scrub is set while the outbox or the log can hold values that Rules conceal.
	Scrub bool `json:"scrub,omitempty"`
	// Named is set for one that the user has named, and for those that took its place.
	Named       bool      `json:"named,omitempty"`
	Dropped     time.Time `json:"dropped,omitzero"`
	Uninstalled time.Time `json:"uninstalled,omitzero"`
	Gap         *openGap  `json:"gap,omitempty"`
}

// openGap is a gap whose end is not recorded yet.
type openGap struct {
	From   time.Time   `json:"from"`
	Causes []string    `json:"causes"`
	Names  []tableName `json:"names"`
	// UnlessEmpty withdraws the gap if the table has never held a row when it gets its triggers.
	UnlessEmpty bool `json:"unless_empty,omitempty"`
	// Continued is set once the part before From has been recorded.
	Continued bool `json:"continued,omitempty"`
}

func (t *table) exists() bool { return t.Dropped.IsZero() }

func (t *table) isCaptured() bool { return t.exists() && t.Uninstalled.IsZero() }

func (t *table) openGap(from time.Time, cause string) {
	if t.Fresh {
		return
	}
	if t.Gap == nil {
		t.Gap = &openGap{From: from}
	}
	t.Gap.UnlessEmpty = false
	t.Gap.Causes, t.Gap.Names = including(t.Gap.Causes, cause), including(t.Gap.Names, t.Seen.Name)
}

// see takes the table's shape as the one to compare the next with.
func (t *table) see(now shape) {
	t.Seen, t.relation, t.Names = now, now.OID, including(t.Names, now.Name.SQL)
	if t.Gap != nil {
		t.Gap.Names = including(t.Gap.Names, now.Name)
	}
	if now.Key != nil && (t.Keys == nil || !slices.Equal(t.Keys[0], now.Key)) {
		const keysKept = 3
		t.Keys = append([][]string{now.Key}, t.Keys[:min(len(t.Keys), keysKept-1)]...)
	}
}

func including[T comparable](set []T, member T) []T {
	if slices.Contains(set, member) {
		return set
	}
	return append(set, member)
}

// loadTables reads the rows that meet a condition.
func loadTables(ctx context.Context, tx pgx.Tx, condition string, args ...any) ([]*table, error) {
	rows, _ := tx.Query(ctx, `SELECT id, relation::oid, state FROM parley.tables WHERE `+condition+` ORDER BY id`, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*table, error) { // the query's error comes with the rows
		t := &table{}
		err := row.Scan(&t.id, &t.relation, &t.saved)
		if err == nil {
			err = json.Unmarshal(t.saved, t)
		}
		t.saved, t.savedRules = encode(t), t.Rules
		t.savedRules.Names = maps.Clone(t.Rules.Names)
		return t, err
	})
}

// saveTables writes those that have changed.
func saveTables(ctx context.Context, tx pgx.Tx, tables []*table) error {
	for _, t := range tables {
		state := encode(t)
		if bytes.Equal(state, t.saved) {
			continue
		}
		if _, err := tx.Exec(ctx, `INSERT INTO parley.tables VALUES ($1, $2::oid, $3)
			ON CONFLICT (id) DO UPDATE SET relation = excluded.relation, state = excluded.state`, t.id, t.relation, state); err != nil {
			return err
		}
		t.saved = state
	}
	return nil
}

// encode panics on a type that JSON cannot hold, which is a bug and not bad input.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}
