package postgres

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/relay"
)

var (
	//go:embed sql/shapes.sql
	shapesSQL string
	//go:embed sql/uninstall.sql
	uninstallSQL string
)

// ourFunctions selects from pg_proc the functions that recording depends on.
var ourFunctions = pgdb.FunctionsOf(pgdb.Recording())

func runSteps(ctx context.Context, tx pgx.Tx, steps ...string) error {
	for _, step := range steps {
		if _, err := tx.Exec(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// upgrade brings an older schema to today's format, unless it is another capture's.
func (c *capture) upgrade(ctx context.Context) error {
	return c.briefly(ctx, "parley.outbox", pgdb.InstallLock, func(tx pgx.Tx) error {
		format, err := pgdb.InstalledFormat(ctx, c.db)
		if err != nil || format == 0 || format >= pgdb.Format {
			return err
		}
		if !c.Copy {
			if err := c.checkClaim(ctx, tx); err != nil {
				return err
			}
		}
		if err := relay.Install(ctx, tx, c.shipper.Options.Source, c.broker); err != nil {
			return err
		}
		c.Logger.Info("upgraded the schema parley", "format", pgdb.Format)
		return nil
	})
}

// machinery tells whether the functions that record, or what hangs on the outbox and the log, have been touched.
type machinery struct {
	Definitions string `json:"definitions"`
	Versions    string `json:"versions"`
	Guards      string `json:"guards"`
}

// readMachinery calls none of our functions, since they are what is in question.
func readMachinery(ctx context.Context, tx pgx.Tx) (m machinery, err error) {
	err = tx.QueryRow(ctx, `
		SELECT coalesce(encode(sha256(convert_to(string_agg(concat(prosrc, proconfig, prosecdef), '' ORDER BY oid), 'UTF8')), 'hex'), ''),
			coalesce(string_agg(xmin::text, ' ' ORDER BY oid), ''),
			ARRAY(SELECT xmin::text FROM pg_trigger WHERE tgrelid IN ('parley.outbox'::regclass, 'parley.log'::regclass) UNION ALL
				SELECT xmin::text FROM pg_rewrite WHERE ev_class IN ('parley.outbox'::regclass, 'parley.log'::regclass) ORDER BY 1)::text
		FROM pg_proc WHERE `+ourFunctions).Scan(&m.Definitions, &m.Versions, &m.Guards)
	return m, err
}

// checkMachinery puts back what was touched.
func (s *survey) checkMachinery(ctx context.Context, tx pgx.Tx) error {
	now, err := readMachinery(ctx, tx)
	was := s.coverage.Machinery
	if s.coverage.Machinery = now; err != nil || now == was || s.first {
		return err
	}
	steps, cause := []string{pgdb.AsOwner, pgdb.Private(pgdb.Recording())}, "a function in the schema parley was changed or dropped"
	if now.Guards != was.Guards {
		steps, cause = append(steps, pgdb.Guards()), "a trigger or rule on parley.outbox or parley.log was changed"
	}
	var role string
	if err := tx.QueryRow(ctx, `SELECT current_setting('role')`).Scan(&role); err != nil {
		return err
	}
	if err := runSteps(ctx, tx, steps...); err != nil {
		return fmt.Errorf("%s, and cannot be put back: %w", cause, err)
	}
	if _, err := tx.Exec(ctx, `SELECT set_config('role', $1, true)`, role); err != nil {
		return err
	}
	if s.coverage.Machinery, err = readMachinery(ctx, tx); err != nil || s.moved {
		return err
	}
	return doubt(ctx, tx, s.since, cause)
}

// grantToOwners lets whoever may add a partition also copy the parent's trigger to it, which PostgreSQL does with their rights.
func (s *survey) grantToOwners(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, `
		SELECT DISTINCT format('GRANT EXECUTE ON FUNCTION parley.record_change() TO %s', relowner::regrole) FROM pg_class
		WHERE relkind = 'p' AND oid IN (SELECT relation FROM parley.tables WHERE state -> 'uninstalled' IS NULL)
			AND NOT has_function_privilege(relowner, 'parley.record_change()', 'EXECUTE')`) // the error comes with the rows
	grants, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(grants) == 0 {
		return err
	}
	if err := runSteps(ctx, tx, grants...); err != nil {
		return err
	}
	granted, err := readMachinery(ctx, tx)
	s.coverage.Machinery.Versions = granted.Versions
	return err
}
