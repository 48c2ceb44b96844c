package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/kit/near"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// shownDoubts bounds the warnings for a table with many partitions.
const shownDoubts = 20

var rowOps = []audit.Op{audit.Insert, audit.Update, audit.Delete, audit.Snapshot}

// TableOptions name a table and a moment.
type TableOptions struct {
	Sender, Source, Table string
	// AsOf is included. The default is all that is stored.
	AsOf time.Time
	// Key is the key columns. The default is those of the newest change; without any, a row is known by its whole image.
	Key []string
	// Now tells whether the source is silent.
	Now time.Time
}

// Table is a table as it stood.
type Table struct {
	// Warnings say why the rows may differ from those that the database had.
	Warnings []string

	tables items.Tables
	query  reading.Query
	origin origin
	// ordinals are those of the changes that have the rows' images.
	ordinals []int64
}

// ReadTable replays a table's changes. It keeps about 60 bytes a row, and Images reads the rows again.
func ReadTable(ctx context.Context, tables items.Tables, options TableOptions) (*Table, error) {
	t := &Table{tables: tables}
	t.query = reading.Query{Sender: options.Sender, Source: options.Source, Table: options.Table, Decode: true}
	if !options.AsOf.IsZero() {
		t.query.Until = options.AsOf.Truncate(time.Microsecond).Add(time.Microsecond)
	}
	if err := t.findSource(ctx, options); err != nil {
		return nil, err
	}
	key, err := t.findKey(ctx, options.Key)
	if err != nil {
		return nil, err
	}
	parts, err := t.replay(ctx, key)
	if err == nil {
		parts, err = t.partsMeant(parts)
	}
	if err != nil {
		return nil, err
	}
	return t, t.gather(ctx, parts)
}

func (t *Table) findSource(ctx context.Context, options TableOptions) error {
	settings, err := audit.ReadSettings(ctx, t.tables)
	if err != nil {
		return err
	}
	sources, err := audit.Lag(ctx, t.tables, options.Now.Add(-settings.Silence()))
	if err != nil {
		return err
	}
	sources = slices.DeleteFunc(sources, func(s audit.SourceStatus) bool {
		return s.Source != options.Source || options.Sender != "" && s.Sender != options.Sender
	})
	if len(sources) == 0 {
		unknown, err := reading.Warnings(ctx, t.tables, t.query)
		return cmp.Or(err, errors.New(strings.Join(unknown, "; ")))
	}
	chosen := sources[max(0, slices.IndexFunc(sources, func(s audit.SourceStatus) bool { return !s.Unverified }))]
	for _, other := range sources {
		if other.Sender != chosen.Sender {
			return fmt.Errorf("both %q and %q have a source %q; name the sender", chosen.Sender, other.Sender, options.Source)
		} else if other.Unverified != chosen.Unverified {
			t.warn("the changes that an unverified sender has shipped under the name %q are left out", other.Sender)
		}
	}
	if options.AsOf.After(chosen.LastHeard) || options.AsOf.IsZero() && chosen.Silent {
		t.warn("source %q was last heard at %s, and later changes may be on their way", chosen.Source, chosen.LastHeard.Format(time.RFC3339))
	}
	t.origin, t.query.Sender = origin{chosen.Sender, chosen.Unverified, chosen.Source}, chosen.Sender
	return nil
}

func (t *Table) warn(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}

// findKey refuses given columns that the newest change lacks.
func (t *Table) findKey(ctx context.Context, given []string) ([]string, error) {
	query := t.query
	query.Ops, query.LargestRow, query.NewestFirst = rowOps, 1, true
	for row, err := range reading.NewReader(t.tables, query).Rows(ctx) {
		if err != nil {
			return nil, err
		}
		if originOf(row) != t.origin {
			continue
		}
		if len(given) == 0 {
			return image.Parse(row.Key).Names(), nil
		}
		columns := slices.Concat(image.Parse(row.After), image.Parse(row.Before))
		for _, name := range given {
			if !isUnread(row) && !slices.ContainsFunc(columns.Names(), func(has string) bool { return strings.EqualFold(has, name) }) {
				return nil, fmt.Errorf("the newest change has no key column %q%s", name, near.Hint(name, columns.Names()))
			}
		}
		break
	}
	return given, nil
}

// replay reads the changes a second time, in the order of their positions, if some were stored late.
func (t *Table) replay(ctx context.Context, key []string) ([]*part, error) {
	query := t.query
	query.Ops = slices.Concat(rowOps, []audit.Op{audit.Truncate, audit.BeginSnapshot, audit.DDL})
	blank, expired, err := t.readExpired(ctx, key)
	if err != nil {
		return nil, err
	}
	parts, found, err := apply(rowsOf(ctx, t.tables, query, t.origin), blank, expired)
	if err == nil && found.canMerge() {
		blank.checksTimes = true
		parts, _, err = apply(found.merged(ctx, t.tables, query, t.origin), blank, expired)
	}
	return slices.SortedFunc(maps.Values(parts), func(a, b *part) int { return slices.Compare(a.name[:], b.name[:]) }), err
}

// readExpired returns what each part starts as, and the parents that tables had when retention last deleted rows.
func (t *Table) readExpired(ctx context.Context, key []string) (blank part, parents map[[3]string][]audit.TableName, err error) {
	blank, parents = part{key: key}, map[[3]string][]audit.TableName{}
	sources, err := audit.Sources(ctx, t.tables, t.origin.sender, t.origin.source)
	at := slices.IndexFunc(sources, func(s audit.StoredSource) bool { return s.Unverified == t.origin.unverified })
	if err != nil || at < 0 {
		return blank, nil, err
	}
	open, err := sources[at].Open(ctx)
	if blank.hasExpired = err == nil && open.Expired > 0; !blank.hasExpired {
		return blank, nil, err
	}
	rows, err := open.DDL(ctx)
	for _, row := range rows {
		name := [3]string{row.Database, row.Schema, row.Table}
		if found := audit.AncestryOf(row.After).Parents; row.Expired && found != nil {
			parents[name] = found
		} else if row.Expired && ddlOf(row.After).Change == "dropped" {
			delete(parents, name)
		}
	}
	return blank, parents, err
}

func apply(rows iter.Seq2[audit.Row, error], blank part, expired map[[3]string][]audit.TableName) (map[[3]string]*part, runs, error) {
	parts := map[[3]string]*part{}
	partOf := func(name [3]string) *part {
		if parts[name] == nil {
			p := blank
			p.name, p.parents, p.rows = name, expired[name], newRowSet()
			parts[name] = &p
		}
		return parts[name]
	}
	// A partition whose changes have all expired must still be warned of.
	for name := range expired {
		partOf(name)
	}
	var found runs
	for row, err := range rows {
		if err != nil {
			return nil, found, err
		}
		if row.Op == audit.DDL && row.Table == audit.AllTables {
			continue
		}
		found.add(row)
		partOf(fullName(row)).apply(row)
	}
	return parts, found, nil
}

// partsMeant leaves out the tables that were no partitions at that moment. It refuses a name that fits two tables.
func (t *Table) partsMeant(parts []*part) ([]*part, error) {
	plain := reading.PlainName(t.query.Table)
	exact, alike := map[[3]string]bool{}, map[[3]string]bool{}
	for _, p := range parts {
		for _, name := range p.lineage() {
			for _, spelling := range audit.Spellings(name[0], name[1], name[2]) {
				if spelling == plain || spelling == t.query.Table {
					exact[name] = true
				} else if strings.EqualFold(spelling, plain) {
					alike[name] = true
				}
			}
		}
	}
	meant := exact
	if len(exact) == 0 {
		meant = alike
	}
	if len(meant) > 1 {
		var names []string
		for name := range meant {
			names = append(names, audit.Spellings(name[0], name[1], name[2])[3])
		}
		return nil, fmt.Errorf("%q can mean any of %q; give one in full", t.query.Table, slices.Sorted(slices.Values(names)))
	}
	return slices.DeleteFunc(parts, func(p *part) bool {
		if slices.ContainsFunc(p.lineage(), func(name [3]string) bool { return meant[name] }) {
			return false
		}
		if p.parents != nil || alike[p.name] {
			return true
		}
		t.warn("table %q is included, although the audit knows it as a part of %q only from a later time", p, t.query.Table)
		return false
	}), nil
}

func (p *part) lineage() [][3]string {
	names := [][3]string{p.name}
	for _, parent := range p.parents {
		names = append(names, [3]string{p.name[0], parent.Schema, parent.Table})
	}
	return names
}

// gather lists the parts' rows and doubts. Only a gap since the oldest of their snapshots matters.
func (t *Table) gather(ctx context.Context, parts []*part) error {
	isParent := map[[3]string]bool{}
	for _, p := range parts {
		for _, name := range p.lineage()[1:] {
			isParent[name] = true
		}
	}
	parts = slices.DeleteFunc(parts, func(p *part) bool { return isParent[p.name] && !p.hasChanges })
	query := t.query
	var doubts []string
	for i, p := range parts {
		var doubles int
		// A table that inherits from another does not inherit its key, so only one that names the key itself has it for certain.
		t.ordinals, doubles = p.rows.appendOrdinals(t.ordinals, !p.lacksKey && (p.namesKey || len(p.parents) == 0))
		found := p.doubts()
		if doubles > 0 {
			found = append(found, fmt.Sprintf("had %s under a key that a newer row has, which is shown instead", plural.Of(doubles, "row")))
		}
		for _, doubt := range found {
			doubts = append(doubts, fmt.Sprintf("table %q %s", p, doubt))
		}
		if p.rows = (rowSet{}); i == 0 || p.since.Before(query.Since) {
			query.Since = p.since
		}
	}
	slices.Sort(t.ordinals)
	warnings, err := reading.Warnings(ctx, t.tables, query)
	if t.Warnings = slices.Concat(t.Warnings, warnings, doubts[:min(len(doubts), shownDoubts)]); len(doubts) > shownDoubts {
		t.warn("there are %d more warnings about its partitions", len(doubts)-shownDoubts)
	}
	if err == nil && len(parts) == 0 {
		warnings, err = reading.WhyEmpty(ctx, t.tables, query)
		t.Warnings = append(t.Warnings, warnings...)
		t.warn("the audit has no change of %q up to that moment, so it cannot tell what rows it had", query.Table)
	}
	return err
}

// Images gives the rows, in the order of their last changes.
func (t *Table) Images(ctx context.Context, give func(json.RawMessage) error) error {
	left := t.ordinals
	if len(left) == 0 {
		return nil
	}
	query := t.query
	query.FirstOrdinal, query.LastOrdinal = left[0], left[len(left)-1]
	for row, err := range reading.NewReader(t.tables, query).Rows(ctx) {
		if err != nil {
			return err
		}
		if len(left) > 0 && row.Ordinal == left[0] && originOf(row) == t.origin && !isUnread(row) {
			if left = left[1:]; len(row.After) == 0 {
				continue
			}
			if err := give(row.After); err != nil {
				return err
			}
		}
	}
	if len(left) > 0 {
		return errors.New("rows were deleted from the audit while the table was read; the output is incomplete")
	}
	return nil
}
