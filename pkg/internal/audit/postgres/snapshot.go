package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
)

// takeSnapshots reads each of the user's tables that has had no snapshot since its last gap.
func (c *capture) takeSnapshots(ctx context.Context, s *survey) error {
	var named []*table
	for _, name := range c.chosen.tables {
		named = append(named, s.known(name)...)
		name.OIDs = nil // it may be another table's name by now
		named = append(named, s.known(name)...)
	}
	due := s.withDescendants(named)
	rows, _ := c.db.Query(ctx, `SELECT relation::oid FROM parley.snapshots`) // the error comes with the rows
	var taken uint32
	if _, err := pgx.ForEachRow(rows, []any{&taken}, func() error {
		delete(due, s.present[taken])
		return nil
	}); err != nil {
		return err
	}
	for _, t := range s.inOrder {
		if !due[t] || !t.isCaptured() || !t.Seen.HoldsRows || !t.Seen.recordsRows() {
			continue
		}
		switch err := c.takeSnapshot(ctx, t.Seen); {
		case err == nil:
			delete(c.warned, -t.id)
		case !c.started || !pgdb.HasCode(err, "") || c.db.IsClosed():
			return fmt.Errorf("snapshot of %s: %w", t.Seen.Name.SQL, err)
		case !c.warned[-t.id]:
			c.warned[-t.id] = true
			c.Logger.Warn("cannot take a snapshot yet", "table", t.Seen.Name.SQL, "error", err.Error())
		}
	}
	return nil
}

func (c *capture) takeSnapshot(ctx context.Context, of shape) error {
	// The transaction's view is fixed by its first query, which must follow the locks.
	locks := `LOCK TABLE ONLY ` + of.Name.SQL + ` IN ACCESS SHARE MODE;
		SET LOCAL lock_timeout = 0; LOCK TABLE parley.capture IN EXCLUSIVE MODE`
	if c.started {
		locks = pgdb.GiveWay + "; " + locks
	}
	return pgdb.Transact(ctx, c.db, pgx.RepeatableRead, locks, func(tx pgx.Tx) error {
		var rows *int64
		err := tx.QueryRow(ctx, `SELECT parley.take_snapshot($1::oid) WHERE to_regclass($2) = $1::oid`, of.OID, of.Name.SQL).Scan(&rows)
		if rows != nil {
			c.Logger.Info("took a snapshot", "table", of.Name.SQL, "rows", *rows)
		}
		if errors.Is(err, pgx.ErrNoRows) {
			return nil // the next look finds what has taken its name
		}
		return err
	})
}
