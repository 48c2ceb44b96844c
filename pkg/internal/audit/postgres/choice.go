package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
)

// choice is the tables and rules that the user has given.
type choice struct {
	tables []target
	rules  []ruleChoice
	// uninstall turns tables into those to stop capturing, where none means all.
	uninstall bool
	database  string
}

// target is what a name of the user's stands for.
type target struct {
	Given string
	// OIDs are the tables of that name, and Foreign those among them that capture's role does not own.
	OIDs, Foreign []uint32
	// Names are the qualified names that it can mean, and Schema is set in their place for SCHEMA.*.
	Names  []string
	Schema string
}

type ruleChoice struct {
	target
	column, treatment string
}

// adds reports whether the table is one to start capturing.
func (c choice) adds(oid uint32) bool {
	return !c.uninstall && slices.ContainsFunc(c.tables, func(t target) bool {
		return slices.Contains(t.OIDs, oid) && !slices.Contains(t.Foreign, oid)
	})
}

// resolve reads the names as the connecting role's search path does.
func (c *capture) resolve(ctx context.Context) (choice, error) {
	chosen := choice{uninstall: c.uninstalling, database: c.database}
	for _, given := range c.Tables {
		next, err := c.resolveName(ctx, given)
		if err != nil {
			return chosen, fmt.Errorf("table %s: %w", given, err)
		}
		chosen.tables = append(chosen.tables, next)
	}
	for treatment, columns := range map[string][]string{exclude: c.Exclude, hash: c.Hash, lift: c.Lift} {
		for _, given := range columns {
			rule := ruleChoice{treatment: treatment}
			var parts []string
			err := c.db.QueryRow(ctx, `SELECT parse_ident($1)`, given).Scan(&parts)
			if pgdb.HasCode(err, "22") || err == nil && len(parts) < 2 {
				return chosen, fmt.Errorf(`--%s %s: write TABLE.COLUMN as in SQL, such as sales."Order Lines".card`, treatment, given)
			}
			if err == nil {
				rule.column = parts[len(parts)-1]
				rule.target, err = c.resolveName(ctx, pgx.Identifier(parts[:len(parts)-1]).Sanitize())
			}
			if err != nil {
				return chosen, fmt.Errorf("--%s %s: %w", treatment, given, err)
			}
			rule.Given = given
			chosen.rules = append(chosen.rules, rule)
		}
	}
	return chosen, nil
}

func (c *capture) resolveName(ctx context.Context, given string) (target, error) {
	t := target{Given: given}
	which, names := `c.oid = to_regclass($1)`, `ARRAY(
		SELECT format('%I.%I', schema, parts[cardinality(parts)]) FROM parse_ident($1) parts, unnest(
			CASE cardinality(parts) WHEN 1 THEN current_schemas(false)::text[] ELSE ARRAY[parts[cardinality(parts) - 1]] END) schema), ''`
	name, wholeSchema := strings.CutSuffix(given, ".*")
	if wholeSchema {
		which = `relnamespace = to_regnamespace($1) AND NOT relispartition
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')`
		names = `NULL::text[], (parse_ident($1))[1]`
	}
	err := c.db.QueryRow(ctx, `
		SELECT array_agg(c.oid), array_agg(c.oid) FILTER (WHERE NOT pg_has_role(relowner, 'USAGE')), `+names+`
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE `+which+` AND relkind IN ('r', 'p') AND nspname NOT IN ('parley', 'pg_catalog', 'information_schema')`, name).
		Scan(&t.OIDs, &t.Foreign, &t.Names, &t.Schema)
	return t, err
}

// known returns the tables that a name means: the one that has it now, or else those that had it.
func (s *survey) known(name target) []*table {
	return slices.DeleteFunc(slices.Clone(s.tables), func(t *table) bool {
		switch {
		case name.Schema != "":
			return t.Seen.Name.Schema != name.Schema || t.Seen.Partition
		case name.OIDs != nil:
			return !t.exists() || t.relation != name.OIDs[0]
		}
		return !slices.ContainsFunc(name.Names, func(qualified string) bool { return slices.Contains(t.Names, qualified) })
	})
}

// withDescendants adds the partitions of some tables, and the tables that inherit from them.
func (s *survey) withDescendants(tables []*table) map[*table]bool {
	all := map[*table]bool{}
	for _, t := range tables {
		all[t] = true
	}
	for _, t := range s.inOrder {
		if slices.ContainsFunc(t.Seen.Parents, func(oid uint32) bool { return all[s.present[oid]] }) {
			all[t] = true
		}
	}
	return all
}

// applyChoice checks the names, and keeps them for later looks.
func (s *survey) applyChoice(chosen choice) error {
	for _, name := range chosen.tables {
		known, watched := s.known(name), slices.Contains(s.coverage.Schemas, name.Schema)
		if name.OIDs == nil && len(known) == 0 && !watched {
			return fmt.Errorf(`database %s has no table %s that can be captured; write names as in SQL, such as sales."Order Lines"`,
				chosen.database, name.Given)
		}
		if chosen.uninstall {
			continue
		}
		if !watched && slices.ContainsFunc(name.Foreign, func(oid uint32) bool { return s.present[oid] == nil }) {
			return fmt.Errorf("table %s: capture's role must be the owner, or a member of the owning role", name.Given)
		}
		if name.Schema != "" {
			s.coverage.Schemas = including(s.coverage.Schemas, name.Schema)
			continue
		}
		for _, t := range known {
			t.Named = true
		}
	}
	if chosen.uninstall {
		return s.uninstall(chosen.tables)
	}
	return nil
}
