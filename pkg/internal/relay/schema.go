package relay

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
)

//go:embed sql
var scripts embed.FS

func script(names ...string) (sql string) {
	for _, name := range names {
		text, err := scripts.ReadFile("sql/" + name + ".sql")
		if err != nil {
			panic(err) // the files are embedded
		}
		sql += string(text) + "\n"
	}
	return sql
}

func functions() string { return script("sending", "verbs", "inbox", "watches") }

// InstallScript is the SQL that installs or upgrades the schema parley, for both capture and the relay.
func InstallScript() string { return pgdb.InstallScript(script("tables") + functions()) }

// Install runs InstallScript if the schema is missing or old, and gives a new one its source and instance.
func Install(ctx context.Context, tx pgx.Tx, source, broker string) error {
	format, err := pgdb.InstalledFormat(ctx, tx.Conn())
	if err != nil || format > pgdb.Format {
		return cmp.Or(err, pgdb.CheckFormat(format))
	}
	if format < pgdb.Format {
		if _, err := tx.Exec(ctx, InstallScript()); err != nil && format == 0 {
			return fmt.Errorf("create the schema parley: %w", err)
		} else if err != nil {
			return fmt.Errorf("upgrade the schema parley, which takes the role that owns it: %w", err)
		}
	}
	// An update would wait for a snapshot even if it changed nothing.
	var isNew bool
	if err = tx.QueryRow(ctx, `SELECT source = '' FROM parley.capture`).Scan(&isNew); err == nil && isNew {
		_, err = tx.Exec(ctx, `UPDATE parley.capture SET source = $1, broker = $2`, source, broker)
	}
	return err
}

// KeepName notes the database's name, by which a relay tells it from a copy.
func KeepName(ctx context.Context, tx pgx.Tx) error {
	var kept bool
	err := tx.QueryRow(ctx, `SELECT database IS NOT DISTINCT FROM current_database() FROM parley.relay`).Scan(&kept)
	if err == nil && !kept {
		_, err = tx.Exec(ctx, `UPDATE parley.relay SET database = current_database()`)
	}
	return err
}

// install commits nothing to a database that belongs to another source or instance.
func (r *Relay) install(ctx context.Context, db *pgx.Conn) error {
	health, err := r.client.Health(ctx)
	if err != nil {
		return err
	}
	r.broker = health.Broker
	for try := 0; ; try++ {
		err := pgdb.Transact(ctx, db, pgx.ReadCommitted, pgdb.InstallLock+"; "+pgdb.GiveWay, func(tx pgx.Tx) error {
			if err := Install(ctx, tx, r.options.Source, r.broker); err != nil {
				return err
			}
			return r.claim(ctx, tx)
		})
		if !pgdb.HasCode(err, pgdb.LockNotAvailable) {
			return err
		}
		if try%20 == 2 {
			r.options.Logger.Info("waiting for the transactions that use the schema parley to end")
		}
		if err := (clock.System{}).Pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *Relay) claim(ctx context.Context, tx pgx.Tx) error {
	var source, broker, name, original string
	err := tx.QueryRow(ctx, `
		SELECT source, broker, current_database(), coalesce(database, current_database()) FROM parley.capture, parley.relay`).
		Scan(&source, &broker, &name, &original)
	switch {
	case err != nil:
	case source != r.options.Source:
		err = fmt.Errorf("database %s is source %q; give that name", name, source)
	case broker != r.broker && r.options.TakeOver:
		_, err = tx.Exec(ctx, `UPDATE parley.capture SET broker = $1`, r.broker)
	case broker != r.broker:
		err = fmt.Errorf("database %s is relayed to the instance with broker id %s; to replace it, give --take-over", name, broker)
	case name != original && !r.options.TakeOver:
		err = fmt.Errorf("database %s is a copy or a restore of database %s; if it replaces the original, give --take-over", name, original)
	}
	if err != nil {
		return err
	}
	return KeepName(ctx, tx)
}

// StopWatching is the SQL that drops the triggers of all watches, and fires them.
const StopWatching = `SELECT parley.unwatch(relation) FROM (SELECT relation FROM parley.watches
	UNION SELECT tgrelid FROM pg_trigger WHERE tgfoid = 'parley.note_change'::regproc AND tgparentid = 0) tables`

// CheckRemovable refuses to remove the inbox while a message in it could come again.
func CheckRemovable(ctx context.Context, tx pgx.Tx) error {
	var waiting int
	if err := tx.QueryRow(ctx, `SELECT count(*) FROM parley.inbox WHERE NOT consumed`).Scan(&waiting); err != nil || waiting == 0 {
		return err
	}
	return fmt.Errorf("the triggers are gone, but the instance may not have consumed %d of the messages in parley.inbox; "+
		"let their handlers finish or delete the rows, and run this again", waiting)
}

// RemovalSteps drop the relay's part of the schema.
func RemovalSteps() []string {
	return []string{StopWatching, pgdb.DropFunctions(functions()), `
		DROP TABLE parley.relay, parley.catalog, parley.contracts, parley.inbox, parley.ops, parley.counters,
			parley.watched, parley.watches, parley.changed, parley.pruned;
		DROP SEQUENCE parley.watch_order`}
}
