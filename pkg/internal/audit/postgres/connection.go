package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
)

// connect does nothing while the connection is good.
func (c *capture) connect(ctx context.Context) error {
	if c.db != nil && !c.db.IsClosed() {
		return nil
	}
	db, err := pgdb.Connect(ctx, c.DSN, "parley capture")
	if err != nil {
		return err
	}
	c.db = db
	err = db.QueryRow(ctx, `SELECT current_database(), has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE')`).
		Scan(&c.database, &c.seesServerID)
	if err != nil {
		pgdb.Close(db)
	}
	return err
}

// close stops the procedures too.
func (c *capture) close() {
	c.relay.Stop()
	pgdb.Close(c.db)
}

// transact runs a transaction with capture's settings, which starts with the statements in first.
func (c *capture) transact(ctx context.Context, first string, work func(pgx.Tx) error) error {
	return pgdb.Transact(ctx, c.db, pgx.ReadCommitted, first, work)
}

// exec runs one statement with capture's settings, and returns how many rows it touched.
func (c *capture) exec(ctx context.Context, sql string, args ...any) (rows int64, err error) {
	return pgdb.Exec(ctx, c.db, sql, args...)
}

// briefly runs a transaction that locks a table, and tries again for as long as it has to give way.
func (c *capture) briefly(ctx context.Context, table, first string, change func(pgx.Tx) error) error {
	for try := 0; ; try++ {
		if err := c.transact(ctx, first+"; "+pgdb.GiveWay, change); !pgdb.HasCode(err, pgdb.LockNotAvailable) {
			return err
		}
		if err := c.awaitTable(ctx, table, try); err != nil {
			return err
		}
	}
}

func (c *capture) awaitTable(ctx context.Context, table string, try int) error {
	if try%20 == 2 {
		c.Logger.Info("waiting for the transactions that use a table to end", "table", table)
	}
	return clock.System{}.Pause(ctx, 500*time.Millisecond)
}
