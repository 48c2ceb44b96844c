package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
)

// Triggers fire in the order of their names. These come first, so a change is recorded before those that it sets off.
const (
	rowTrigger      = "0_parley_rows"
	truncateTrigger = "0_parley_truncate"
)

var errChanged = errors.New("the table has changed since the look")

// wantedTriggers are those that a table should have of its own.
func (t *table) wantedTriggers(casts bool) (wanted []trigger) {
	if !t.isCaptured() {
		return nil
	}
	rows := trigger{Name: rowTrigger, ForRows: true}
	if len(t.Rules.Names) > 0 || casts {
		rows.Argument = string(encode(struct {
			rules
			Casts bool `json:"casts,omitempty"`
		}{t.Rules, casts}))
	}
	if wanted = append(wanted, trigger{Name: truncateTrigger}); !t.Seen.HoldsRows {
		// ATTACH PARTITION fails if the partition has a trigger with the name of its parent's.
		rows.Name = fmt.Sprintf("%s_%d", rowTrigger, t.id)
	}
	// A partition that has its own trigger keeps it, and so can be detached without a gap.
	hasOwn := slices.ContainsFunc(t.Seen.Triggers, func(t trigger) bool { return t.ForRows && !t.Inherited })
	inherits := slices.ContainsFunc(t.Seen.Triggers, func(t trigger) bool { return t.Inherited && t.Sound })
	if hasOwn || !inherits || !t.ByParent {
		wanted = append(wanted, rows)
	}
	return wanted
}

// repairs is the SQL that gives a table the triggers that it should have, and no others of ours.
func (t *table) repairs(casts bool) (statements []string) {
	missing, name := t.wantedTriggers(casts), t.Seen.Name.SQL
	enable := func(trigger trigger) {
		statements = append(statements, `ALTER TABLE `+name+` ENABLE ALWAYS TRIGGER `+pgx.Identifier{trigger.Name}.Sanitize())
	}
	for _, has := range t.Seen.Triggers {
		i := slices.IndexFunc(missing, func(wanted trigger) bool {
			return has.Sound && has.Name == wanted.Name && has.ForRows == wanted.ForRows && has.Argument == wanted.Argument
		})
		switch {
		case has.Inherited:
		case i >= 0:
			missing = slices.Delete(missing, i, i+1)
		default:
			statements = append(statements, fmt.Sprintf(`DROP TRIGGER %s ON %s`, pgx.Identifier{has.Name}.Sanitize(), name))
			continue
		}
		if has.Enabled != enabledAlways && t.isCaptured() {
			enable(has)
		}
	}
	for _, wanted := range missing {
		events, argument := "TRUNCATE ON "+name+" FOR EACH STATEMENT", ""
		if wanted.ForRows {
			events = "INSERT OR UPDATE OR DELETE ON " + name + " FOR EACH ROW"
		}
		if wanted.Argument != "" {
			argument = `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(wanted.Argument) + `'`
		}
		statements = append(statements,
			fmt.Sprintf(`CREATE TRIGGER %q AFTER %s EXECUTE FUNCTION parley.record_change(%s)`, wanted.Name, events, argument))
		enable(wanted)
	}
	return statements
}

func (t *table) needsMending(casts bool) bool {
	return t.Fresh && t.isCaptured() || t.Gap != nil && t.Gap.UnlessEmpty || t.repairs(casts) != nil
}

// mend repairs a table's triggers. That gives them new versions, so it first makes sure, under the table's lock,
// that nothing has happened since the survey. It returns the new state of the table and its partitions.
func (c *capture) mend(ctx context.Context, surveyed *table, casts bool) (tree []*table, err error) {
	lock := `LOCK TABLE ` + surveyed.Seen.Name.SQL + ` IN SHARE ROW EXCLUSIVE MODE`
	if surveyed.Seen.HoldsRows {
		lock = strings.Replace(lock, "TABLE", "TABLE ONLY", 1)
	}
	err = c.transact(ctx, coverageLock+"; "+pgdb.GiveWay+"; "+lock, func(tx pgx.Tx) error {
		if tree, err = loadUnchanged(ctx, tx, surveyed); err != nil {
			return err
		}
		t := tree[0]
		if err := runSteps(ctx, tx, t.repairs(casts)...); err != nil {
			return err
		}
		if t.Fresh = false; t.Gap != nil && t.Gap.UnlessEmpty {
			// Vacuum can shrink a table to nothing, but it leaves a count of rows.
			const isUnused = `SELECT pg_relation_size(oid) = 0 AND relfilenode = oid AND reltuples < 0 FROM pg_class WHERE oid = $1`
			var unused bool
			if err := tx.QueryRow(ctx, isUnused, t.relation).Scan(&unused); err != nil {
				return err
			}
			if t.Gap.UnlessEmpty = false; unused {
				t.Gap = nil
			}
		}
		shapes, err := readTree(ctx, tx, t.relation)
		if err != nil {
			return err
		}
		if len(shapes) < len(tree) {
			return errChanged
		}
		for i, member := range tree {
			member.Seen.Triggers = shapes[i].Triggers
		}
		return saveTables(ctx, tx, tree)
	})
	if pgdb.HasCode(err, "42P01", "3F000") {
		err = errChanged
	}
	return tree, err
}

// loadUnchanged loads a table, followed by its partitions, provided that they are as the last look saw them.
func loadUnchanged(ctx context.Context, tx pgx.Tx, surveyed *table) ([]*table, error) {
	shapes, err := readTree(ctx, tx, surveyed.relation)
	if err != nil {
		return nil, err
	}
	if len(shapes) == 0 || shapes[0].Name != surveyed.Seen.Name {
		return nil, errChanged
	}
	if shapes[0].HoldsRows {
		shapes = shapes[:1] // those that inherit from it have triggers of their own
	}
	var tree []*table
	for _, now := range shapes {
		found, err := loadTables(ctx, tx, `relation = $1::oid::regclass AND state -> 'dropped' IS NULL`, now.OID)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 || !reflect.DeepEqual(found[0].Seen, now) {
			return nil, errChanged
		}
		tree = append(tree, found[0])
	}
	return tree, nil
}
