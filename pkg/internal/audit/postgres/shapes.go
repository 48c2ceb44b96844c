package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// shape is what the catalog says of a table. A version is the xmin of catalog rows, which changes whenever they are written,
// even back to what they were, and which neither vacuum nor freezing changes.
type shape struct {
	OID         uint32    `json:"oid"`
	Name        tableName `json:"name"`
	NameVersion string    `json:"name_version"`
	Owner       string    `json:"owner"`
	// HoldsRows is false for a partitioned table.
	HoldsRows      bool      `json:"holds_rows"`
	Unlogged       bool      `json:"unlogged"`
	Partition      bool      `json:"partition"`
	File           uint32    `json:"file"`
	Parents        []uint32  `json:"parents"`
	ParentNames    string    `json:"parent_names"`
	LinkVersions   string    `json:"link_versions"`
	Columns        []column  `json:"columns"`
	ColumnVersions string    `json:"column_versions"`
	Key            []string  `json:"key"`
	Triggers       []trigger `json:"triggers"`
}

type tableName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// SQL is quoted and qualified.
	SQL string `json:"sql"`
}

type column struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Type   string `json:"type"`
}

type trigger struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Enabled string `json:"enabled"`
	// Inherited is set for a partition's copy of its parent's trigger.
	Inherited bool   `json:"inherited"`
	ForRows   bool   `json:"for_rows"`
	Argument  string `json:"argument"`
	// Sound means that it calls our function for all events, with no condition.
	Sound bool `json:"sound"`
}

// enabledAlways also covers sessions that replicate into the table.
const enabledAlways = "A"

func (t trigger) works() bool { return t.Sound && t.Enabled == enabledAlways }

// working returns the triggers that record every row change, or else every truncate.
func (s shape) working(forRows bool) []trigger {
	return slices.DeleteFunc(slices.Clone(s.Triggers), func(t trigger) bool { return !t.works() || t.ForRows != forRows })
}

func (s shape) recordsRows() bool { return len(s.working(true)) > 0 }

func (s shape) hasColumn(name string) bool {
	return slices.ContainsFunc(s.Columns, func(c column) bool { return c.Name == name })
}

// readShapes reads all that could be captured.
func readShapes(ctx context.Context, tx pgx.Tx, oids []uint32, names, schemas []string) ([]shape, error) {
	rows, _ := tx.Query(ctx, shapesSQL, oids, names, schemas, true) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowTo[shape])
}

// readTree reads one table, followed by its partitions and the tables that inherit from it.
func readTree(ctx context.Context, tx pgx.Tx, oid uint32) ([]shape, error) {
	rows, _ := tx.Query(ctx, shapesSQL, []uint32{oid}, []string{}, []string{}, false) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowTo[shape])
}
