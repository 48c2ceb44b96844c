// Package pgdb is what capture and the relay share: the connection to PostgreSQL, and the schema parley.
package pgdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/parleymq/parley/pkg/parley"
)

const (
	oldestServer = 130000
	// Nothing is set for the session, which a pooler may hand to another client after each transaction.
	// A position must be on disk before it is shipped, and a process that hangs must not keep its locks.
	settings = `SET LOCAL synchronous_commit = on; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL jit = off;
		SET LOCAL idle_in_transaction_session_timeout = '1min'; SET LOCAL search_path = pg_catalog, pg_temp;
		SET LOCAL parley.capturing = on`

	// GiveWay makes a transaction fail with LockNotAvailable after a moment, since writers queue behind a lock that is waited for.
	GiveWay = `SET LOCAL lock_timeout = '50ms'`
	// LockNotAvailable is an error code.
	LockNotAvailable = "55P03"
)

// Config reads a DSN, which may have a pool's settings, and makes its connections fit for a pooler.
func Config(dsn, application string) (*pgxpool.Config, error) {
	pool, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config := pool.ConnConfig
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], application)
	config.RuntimeParams["client_encoding"] = "UTF8"
	// A named statement would stay behind on a pooler's connection.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return pool, nil
}

// Connect refuses a database that is too old, or whose text has no known encoding.
func Connect(ctx context.Context, dsn, application string) (*pgx.Conn, error) {
	config, err := Config(dsn, application)
	if err != nil {
		return nil, err
	}
	db, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, err
	}
	var version int
	var encoding string
	err = db.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding')`).
		Scan(&version, &encoding)
	switch {
	case err != nil:
	case version < oldestServer:
		err = fmt.Errorf("this needs PostgreSQL 13 or later, and the server has %d", version/10000)
	case encoding == "SQL_ASCII":
		err = errors.New("the database's encoding is SQL_ASCII, so its text cannot be read reliably; it needs a real one, such as UTF8")
	default:
		return db, nil
	}
	Close(db)
	return nil, err
}

// Close works after the caller's context has ended.
func Close(db *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = db.Close(ctx) // the socket closes either way
}

// Beginner is a connection or a pool.
type Beginner interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Transact runs a transaction of Parley's own, which starts with the statements in first.
func Transact(ctx context.Context, db Beginner, level pgx.TxIsoLevel, first string, work func(pgx.Tx) error) error {
	begin := fmt.Sprintf("BEGIN ISOLATION LEVEL %s; %s", level, settings)
	return pgx.BeginTxFunc(ctx, db, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		if first != "" {
			if _, err := tx.Exec(ctx, first); err != nil {
				return err
			}
		}
		return work(tx)
	})
}

// Exec runs one statement through Transact, and returns how many rows it touched.
func Exec(ctx context.Context, db Beginner, sql string, args ...any) (rows int64, err error) {
	err = Transact(ctx, db, pgx.ReadCommitted, "", func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, sql, args...)
		rows = tag.RowsAffected()
		return err
	})
	return rows, err
}

// HasCode reports whether the server refused with one of these codes, or classes of codes.
func HasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(failure.Code, code) })
}

// IsOutage reports whether an error of the broker or of the database is worth waiting for.
func IsOutage(db *pgx.Conn, err error) bool {
	if _, refused := errors.AsType[*parley.Error](err); refused {
		return parley.IsTemporary(err) || errors.Is(err, parley.ErrInternal) || errors.Is(err, parley.ErrDialogEnded)
	}
	if HasCode(err, "") && !db.IsClosed() {
		// A database that has become a standby is left, so that the next connection can find the primary.
		Close(db)
		return HasCode(err, "08", "25", "40", "53", "55", "57", "58")
	}
	return db.IsClosed()
}
