package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/relay"
)

// Uninstall stops capturing Tables, records that, and ships what is left. Without any it removes all that Run installed.
// From a copy of another source's database it ships nothing.
func Uninstall(ctx context.Context, shipper *audit.Shipper, options Options) (Result, error) {
	options.Once, options.Snapshot = true, false
	c, err := open(ctx, shipper, options)
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	if format, err := pgdb.InstalledFormat(ctx, c.db); format == 0 {
		return Result{}, err
	}
	c.uninstalling = true
	if err = c.start(ctx); errors.Is(err, errUninstalledCopy) {
		c.Logger.Info("the database is a copy, so nothing that it holds is shipped", "database", c.database)
		return Result{}, c.uninstallCopy(ctx)
	}
	if err == nil && len(c.Tables) == 0 {
		err = c.briefly(ctx, "a watched table", pgdb.InstallLock, func(tx pgx.Tx) error { return runSteps(ctx, tx, relay.StopWatching) })
	}
	for err == nil {
		if err = c.pump(ctx); err == nil && len(c.Tables) == 0 {
			err = c.briefly(ctx, "parley.outbox", pgdb.InstallLock, func(tx pgx.Tx) error { return c.dropSchema(ctx, tx) })
		}
		if !errors.Is(err, errMoreToShip) && !mustLocate(err) {
			break
		}
		err = nil
	}
	return c.result, err
}

// uninstall marks the tables, and a look then drops their triggers. Their rules are kept. No names mean all tables.
func (s *survey) uninstall(names []target) error {
	const cause = "capture was uninstalled"
	var chosen []*table
	for _, name := range names {
		s.coverage.Schemas = slices.DeleteFunc(s.coverage.Schemas, func(schema string) bool { return schema == name.Schema })
		chosen = append(chosen, s.known(name)...)
	}
	if len(names) == 0 {
		if slices.ContainsFunc(s.tables, (*table).isCaptured) || len(s.coverage.Schemas) > 0 {
			s.ddl(wholeDatabase, "uninstalled", cause)
			s.gap(wholeDatabase, s.since, s.now, cause)
		}
		chosen, s.coverage.Schemas = s.tables, nil
	}
	all := s.withDescendants(chosen)
	for _, t := range s.tables {
		if !all[t] || !t.Uninstalled.IsZero() {
			continue
		}
		for _, parent := range s.capturedParents(t.Seen) {
			if !all[parent] && t.exists() {
				return fmt.Errorf("table %s is captured as part of %s; uninstall that", t.Seen.Name.SQL, parent.Seen.Name.SQL)
			}
		}
		if len(names) > 0 && t.exists() {
			s.ddl(t.Seen.Name, "uninstalled", cause)
			t.openGap(s.since, cause)
		}
		t.Uninstalled = s.since
	}
	return nil
}

func (c *capture) uninstallCopy(ctx context.Context) error {
	rows, _ := c.db.Query(ctx, `
		SELECT format('%I.%I', nspname, relname), quote_ident(tgname)
		FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE tgfoid = to_regproc('parley.record_change') AND tgparentid = 0`) // the error comes with the rows
	triggers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Table, Name string }])
	if err != nil {
		return err
	}
	for _, trigger := range triggers {
		if err := c.briefly(ctx, trigger.Table, pgdb.InstallLock, func(tx pgx.Tx) error {
			return runSteps(ctx, tx, `DROP TRIGGER IF EXISTS `+trigger.Name+` ON `+trigger.Table)
		}); err != nil {
			return fmt.Errorf("table %s: %w", trigger.Table, err)
		}
	}
	return c.briefly(ctx, "parley.outbox", pgdb.InstallLock, func(tx pgx.Tx) error { return runSteps(ctx, tx, removalSteps()...) })
}

func removalSteps() []string {
	return append(relay.RemovalSteps(),
		`DROP TRIGGER IF EXISTS note_edit ON parley.outbox; DROP TRIGGER IF EXISTS note_edit ON parley.log`,
		pgdb.DropFunctions(pgdb.Recording()), uninstallSQL)
}

var errMoreToShip = errors.New("more was committed meanwhile")

func (c *capture) dropSchema(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, `LOCK TABLE parley.capture, parley.outbox`); err != nil {
		return err
	}
	var waiting bool
	var refused int
	const left = `SELECT EXISTS (SELECT FROM parley.outbox), (SELECT count(*) FROM parley.refused)`
	if err := tx.QueryRow(ctx, left).Scan(&waiting, &refused); err != nil {
		return err
	}
	for _, name := range []string{changeLog, messageLog} {
		l := &logReader{capture: c, name: name}
		if err := l.readBookmark(ctx); err != nil {
			return err
		}
		mark := l.bookmark.Value
		if err := tx.QueryRow(ctx, `SELECT $4 OR EXISTS (SELECT FROM parley.log WHERE lane = $1 AND position > $2 AND numbered_at >= $3)`,
			name, mark.Position, mark.NumberedAt, waiting).Scan(&waiting); err != nil {
			return err
		}
	}
	switch {
	case waiting:
		return errMoreToShip
	case refused > 0:
		return fmt.Errorf("the triggers are gone, but parley.refused still has %d of your messages; "+
			"send them with SELECT parley.send_refused() or delete them, and run this again", refused)
	}
	if err := relay.CheckRemovable(ctx, tx); err != nil {
		return err
	}
	return runSteps(ctx, tx, removalSteps()...)
}
