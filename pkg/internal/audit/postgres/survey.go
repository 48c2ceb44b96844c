package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
)

const (
	coverageLock = `LOCK TABLE parley.coverage IN EXCLUSIVE MODE`
	// rememberDropped is how long a dropped table that nobody named, and that had no rules of its own, stays in parley.tables.
	rememberDropped = 30 * 24 * time.Hour
)

// coverage is the state in parley.coverage.
type coverage struct {
	Home     home   `json:"home"`
	Database string `json:"database"`
	// Copy is set for a database that began as a copy of another source's.
	Copy bool `json:"copy"`
	// Schemas are those whose every table is captured.
	Schemas   []string  `json:"schemas"`
	Machinery machinery `json:"machinery"`
	// Casts is set if some type has a cast to json that the triggers must avoid.
	Casts bool `json:"casts"`
	// Settled is a time before which no transaction that the last look could not see had written anything.
	Settled time.Time `json:"settled"`
	// Pending is the look that becomes Settled once all the transactions before its own have ended.
	Pending moment `json:"pending"`
	// Position is where the log ended at the last look.
	Position int64 `json:"position"`
}

type moment struct {
	At  time.Time `json:"at"`
	XID int64     `json:"xid"`
}

// survey compares the catalog with what the last look saw, within one transaction.
type survey struct {
	notes
	coverage coverage
	tables   []*table
	// present has the tables that exist by oid, and inOrder has them with parents first.
	present map[uint32]*table
	inOrder []*table
	// Whatever this survey finds has happened between since and now, and was numbered after position.
	since, now time.Time
	position   int64
	// first is set for a schema that has just been installed or upgraded.
	first bool
	// moved is set for a database that was restored, copied or upgraded, in which versions and numbers say nothing.
	moved, copied bool
	crashed       bool
}

// openSurvey needs coverageLock.
func (c *capture) openSurvey(ctx context.Context, tx pgx.Tx) (*survey, error) {
	s := &survey{present: map[uint32]*table{}}
	var format int
	var oldest, position int64
	var now moment
	// The clock is read before the transaction id is taken, and both before the catalog.
	if err := tx.QueryRow(ctx, `
		SELECT state, statement_timestamp(), txid_current(), txid_snapshot_xmin(txid_current_snapshot()),
			(SELECT coalesce(max(position), 0) FROM parley.log WHERE lane = 'changes'), NOT EXISTS (SELECT FROM parley.uncrashed), format
		FROM parley.coverage, parley.capture`).Scan(&s.coverage, &now.At, &now.XID, &oldest, &position, &s.crashed, &format); err != nil {
		return nil, err
	}
	if err := pgdb.CheckFormat(format); err != nil {
		return nil, err
	}
	here, err := c.readHome(ctx, tx)
	if err != nil {
		return nil, err
	}
	was := &s.coverage
	s.first, s.now, s.position = was.Settled.IsZero(), now.At, was.Position
	s.moved = !s.first && here != was.Home
	if s.since = was.Settled; s.first {
		s.since = now.At
	}
	switch {
	case s.first || s.moved || oldest >= now.XID:
		was.Settled, was.Pending = now.At, now
	case oldest > was.Pending.XID:
		was.Settled, was.Pending = was.Pending.At, now
	}
	was.Home, was.Position = here, position
	s.tables, err = loadTables(ctx, tx, "true")
	return s, err
}

// run brings the state up to date with the catalog and with what the user has chosen, and notes what has changed.
func (s *survey) run(ctx context.Context, tx pgx.Tx, database string, chosen choice) error {
	s.coverage.Database = database
	if s.moved && !s.copied {
		if err := doubt(ctx, tx, s.since, "the database was restored, copied or upgraded"); err != nil {
			return err
		}
	}
	if err := s.checkMachinery(ctx, tx); err != nil {
		return err
	}
	shapes, err := s.readCatalog(ctx, tx, chosen)
	if err != nil {
		return err
	}
	s.findDropped(shapes)
	s.followRules(shapes)
	for _, now := range shapes {
		if err := s.consider(ctx, tx, now, chosen); err != nil {
			return err
		}
	}
	if err := s.applyChoice(chosen); err != nil {
		return err
	}
	if err := s.applyRules(chosen.rules); err != nil {
		return err
	}
	s.noteAncestry()
	if err := s.findUnseen(ctx, tx); err != nil {
		return err
	}
	return s.save(ctx, tx)
}

func (s *survey) readCatalog(ctx context.Context, tx pgx.Tx, chosen choice) ([]shape, error) {
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT parley.cast_types())`).Scan(&s.coverage.Casts); err != nil {
		return nil, err
	}
	oids, names, schemas := []uint32{}, []string{}, append([]string{}, s.coverage.Schemas...)
	for _, t := range s.tables {
		if t.exists() {
			oids = append(oids, t.relation)
		}
		if t.Uninstalled.IsZero() {
			names = append(names, t.Names...)
		}
	}
	for _, target := range chosen.tables {
		oids, schemas = append(oids, target.OIDs...), append(schemas, target.Schema)
	}
	return readShapes(ctx, tx, oids, names, schemas)
}

// findUnseen records a gap for each table that wrote to the outbox and was gone before any look.
func (s *survey) findUnseen(ctx context.Context, tx pgx.Tx) error {
	known := []uint32{}
	for _, t := range s.tables {
		known = append(known, t.relation)
	}
	// One that has a trigger was made after the catalog was read. A foreign partition records writes, and is not watched.
	rows, _ := tx.Query(ctx, `
		WITH gone AS (
			DELETE FROM parley.unseen WHERE relation::oid = ANY ($1)
				OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgfoid = 'parley.record_change'::regproc)
				OR relation IN (SELECT ftrelid FROM pg_foreign_table) RETURNING *)
		SELECT schema_name, table_name, since FROM gone
		WHERE relation::oid <> ALL ($1) AND relation NOT IN (SELECT ftrelid FROM pg_foreign_table)`, known) // the error comes with the rows
	var name tableName
	var since time.Time
	_, err := pgx.ForEachRow(rows, []any{&name.Schema, &name.Table, &since}, func() error {
		s.gap(name, earlier(since, s.since), s.now, "the table came and went between two looks at the catalog")
		return nil
	})
	return err
}

func (s *survey) save(ctx context.Context, tx pgx.Tx) error {
	forgotten := []int64{}
	s.tables = slices.DeleteFunc(s.tables, func(t *table) bool {
		needed := t.exists() || t.Gap != nil || t.Named || !t.ByParent && len(t.Rules.Names) > 0
		forget := !needed && s.now.Sub(t.Dropped) > rememberDropped
		if forget {
			forgotten = append(forgotten, t.id)
		}
		return forget
	})
	if _, err := tx.Exec(ctx, `DELETE FROM parley.tables WHERE id = ANY ($1)`, forgotten); err != nil {
		return err
	}
	if err := saveTables(ctx, tx, s.tables); err != nil {
		return err
	}
	if err := s.grantToOwners(ctx, tx); err != nil {
		return err
	}
	if s.crashed {
		if _, err := tx.Exec(ctx, `INSERT INTO parley.uncrashed DEFAULT VALUES`); err != nil {
			return err
		}
	}
	if _, err := tx.Exec(ctx, `UPDATE parley.coverage SET state = $1`, encode(s.coverage)); err != nil {
		return err
	}
	return s.write(ctx, tx)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
