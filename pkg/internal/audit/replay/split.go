package replay

import (
	"context"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// Debezium splits an update of the key into a delete and an insert. Both name the same record of the database's log.

// logFields are the fields of Debezium's source object that name one record: for PostgreSQL, SQL Server and Db2, MySQL, and Oracle.
var logFields = [][]string{{"lsn"}, {"commit_lsn", "change_lsn"}, {"file", "pos", "row"}, {"scn", "rs_id", "ssn"}}

// logRecord is nil for a row that cannot be half of an update. An initial snapshot's rows share one place in the log, but are no inserts.
func logRecord(row audit.Row) []image.Condition {
	if row.Op != audit.Insert && row.Op != audit.Delete {
		return nil
	}
	source := image.Parse(row.Origin)
	for _, fields := range logFields {
		if !slices.ContainsFunc(fields, func(name string) bool { return source.Get(name) == nil || string(source.Get(name)) == "null" }) {
			return source.Identify(fields)
		}
	}
	return nil
}

// join keeps the other half of a split update, if the row is one, and notes the trail that leads on from there.
func (h *historian) join(ctx context.Context, half audit.Row) error {
	record := logRecord(half)
	query := reading.Query{
		Sender: half.Sender, Source: half.Source, Table: h.query.Table, Ops: []audit.Op{audit.Insert, audit.Delete},
		Transaction: half.Transaction, Since: half.Time, Until: half.Time.Add(time.Microsecond), LargestRow: h.query.LargestRow,
	}
	var others []audit.Row
	for row, err := range rowsOf(ctx, h.tables, query, originOf(half)) {
		if err != nil {
			return err
		}
		if row.Ordinal == half.Ordinal || fullName(row) != fullName(half) || !image.Parse(row.Origin).Meets(record) {
			continue
		}
		if others = append(others, row); len(others) > 1 {
			return nil // a record of many rows, as from COPY
		}
	}
	if len(others) == 0 || others[0].Op == half.Op {
		return nil
	}
	isNew, err := h.keep(others[0])
	if isNew {
		h.trails = append(h.trails, trail{update: others[0], forward: half.Op == audit.Delete, split: true})
	}
	return err
}
