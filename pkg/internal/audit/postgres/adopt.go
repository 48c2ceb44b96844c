package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
)

// consider brings one table's state up to date, and starts to capture it if it is new.
func (s *survey) consider(ctx context.Context, tx pgx.Tx, now shape, chosen choice) error {
	t := s.present[now.OID]
	if t == nil {
		var err error
		if t, err = s.adopt(ctx, tx, now, chosen); t == nil {
			return err
		}
	} else {
		if t.isCaptured() {
			s.compare(t, now)
		}
		renamed := t.Seen.Name != now.Name
		if t.see(now); renamed {
			s.succeed(t)
		}
	}
	s.inOrder = append(s.inOrder, t)
	if !t.isCaptured() && (s.capturedParents(now) != nil || chosen.adds(now.OID)) {
		s.ddl(now.Name, "added", "the table is captured again")
		t.openGap(t.Uninstalled, "capture was uninstalled from the table")
		t.Uninstalled = time.Time{}
	}
	if t.isCaptured() && !now.recordsRows() && t.Gap == nil && now.HoldsRows {
		t.openGap(s.since, stillUnrecorded)
	}
	return nil
}

func (s *survey) capturedParents(child shape) (parents []*table) {
	for _, oid := range child.Parents {
		if parent := s.present[oid]; parent != nil && parent.isCaptured() {
			parents = append(parents, parent)
		}
	}
	return parents
}

// predecessors are the other tables that have had a table's name.
func (s *survey) predecessors(t *table) []*table {
	return slices.DeleteFunc(slices.Clone(s.tables), func(other *table) bool {
		return other == t || !slices.Contains(other.Names, t.Seen.Name.SQL)
	})
}

// succeed hands a table what belongs to the name that it has just taken, and reports whether that name is captured.
func (s *survey) succeed(t *table) (captured bool) {
	for _, other := range s.predecessors(t) {
		t.Rules.take(other.Rules.onOther(t.Seen))
		if other.Uninstalled.IsZero() {
			captured, t.Named = true, t.Named || other.Named
		}
	}
	if captured {
		t.Uninstalled = time.Time{}
		s.ddl(t.Seen.Name, "replaced", "another table has taken this name")
		t.openGap(s.since, "another table has taken this name")
	}
	return captured
}

// adopt starts to capture a table that no look has seen, if there is a reason to.
func (s *survey) adopt(ctx context.Context, tx pgx.Tx, now shape, chosen choice) (*table, error) {
	t, parents := &table{id: 1}, s.capturedParents(now)
	if len(s.tables) > 0 {
		t.id = s.tables[len(s.tables)-1].id + 1
	}
	t.see(now)
	watched := slices.Contains(s.coverage.Schemas, now.Name.Schema)
	var err error
	switch {
	case s.succeed(t):
	case s.first && (now.Triggers != nil || slices.ContainsFunc(parents, func(parent *table) bool { return !parent.Fresh })):
		err = s.takeOver(ctx, tx, t)
	case slices.ContainsFunc(parents, func(parent *table) bool { return !parent.Fresh }):
		err = s.addChild(ctx, tx, t)
	case parents == nil && watched || now.Triggers != nil:
		s.ddl(now.Name, "added", "the table is new in a captured schema")
		s.openUnlessEmpty(t, "the table was written to before it had a trigger")
		s.copyRules(t)
	case parents != nil || chosen.adds(now.OID):
		t.Fresh = true
		if s.first {
			err = s.doubtLogged(ctx, tx, t)
		}
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s.tables, s.present[now.OID] = append(s.tables, t), t
	return t, nil
}

func (s *survey) openUnlessEmpty(t *table, cause string) {
	if t.Seen.HoldsRows {
		t.openGap(s.since, cause)
		t.Gap.UnlessEmpty = true
	}
}

// lastLogged is when a table's name was last in the log, if it is there.
func lastLogged(ctx context.Context, tx pgx.Tx, name tableName) (last *time.Time, err error) {
	err = tx.QueryRow(ctx, `SELECT max(made_at) FROM parley.log WHERE lane = 'changes' AND schema_name = $1 AND table_name = $2`,
		name.Schema, name.Table).Scan(&last)
	return last, err
}

// takeOver adopts a table that a schema of format 1 captured, or should have. That format kept no record of its looks.
func (s *survey) takeOver(ctx context.Context, tx pgx.Tx, t *table) error {
	if t.Named = t.Seen.Parents == nil; t.Seen.recordsRows() {
		return nil
	}
	last, err := lastLogged(ctx, tx, t.Seen.Name)
	if last == nil {
		last = new(time.Unix(0, 0))
	}
	t.openGap(*last, "the table had no working trigger when capture was upgraded")
	return err
}

// doubtLogged opens a gap for a table without triggers whose name a schema of format 1 has recorded changes under.
func (s *survey) doubtLogged(ctx context.Context, tx pgx.Tx, t *table) error {
	last, err := lastLogged(ctx, tx, t.Seen.Name)
	if last != nil {
		t.Fresh = false
		t.openGap(*last, "the table had lost its trigger before capture was upgraded")
	}
	return err
}

// addChild adopts a new partition of a captured table, or a table that now inherits from one.
func (s *survey) addChild(ctx context.Context, tx pgx.Tx, t *table) error {
	s.ddl(t.Seen.Name, "attached", "the table was attached to "+t.Seen.ParentNames)
	if t.Seen.Partition && t.Seen.HoldsRows && t.Seen.recordsRows() && !s.moved {
		if whole, err := s.recordedFromBirth(ctx, tx, t.Seen); whole || err != nil {
			return err
		}
	}
	s.openUnlessEmpty(t, "the table joined "+t.Seen.ParentNames+" with rows that were not recorded")
	return nil
}

// recordedFromBirth reports whether a new partition has had its parent's trigger all along, and was never truncated.
//
// ATTACH rewrites each column's catalog row but not the system columns', and any change of a trigger comes after
// its dependencies were written. A truncate within the creating transaction keeps the file, so the rows are counted too.
func (s *survey) recordedFromBirth(ctx context.Context, tx pgx.Tx, now shape) (whole bool, err error) {
	if now.File != now.OID {
		return false, nil
	}
	err = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `
			SELECT EXISTS (
				SELECT FROM pg_attribute born
				JOIN pg_attribute a ON a.attrelid = born.attrelid AND a.xmin = born.xmin AND a.cmin = born.cmin
				JOIN pg_trigger t ON t.tgrelid = born.attrelid AND t.xmin = born.xmin AND t.tgname = $3
				JOIN pg_depend d ON d.classid = 'pg_trigger'::regclass AND d.objid = t.oid AND d.xmin = t.xmin
				WHERE born.attrelid = $1 AND born.attnum = -1 AND a.attnum > 0 AND t.cmin::text::bigint < d.cmin::text::bigint
			) AND (SELECT count(*) FROM ONLY `+now.Name.SQL+`) = (
				SELECT count(*) FILTER (WHERE op = 'insert') - count(*) FILTER (WHERE op = 'delete') FROM (
					SELECT op, relation FROM parley.outbox
					UNION ALL SELECT op, relation FROM parley.log WHERE lane = 'changes' AND position > $2
				) recorded WHERE relation::oid = $1)`, now.OID, s.position, now.working(true)[0].Name).Scan(&whole)
	})
	if pgdb.HasCode(err, pgdb.LockNotAvailable, "42") {
		return false, nil // in doubt it is a gap
	}
	return whole, err
}
