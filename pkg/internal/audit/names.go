package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// TableName is a table within a database.
type TableName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// Ancestry is part of the image after of a ddl row: all that the table is now a partition of, or inherits from, at any depth.
// Parents is nil in a ddl row about something else.
type Ancestry struct {
	Parents []TableName `json:"parents"`
}

// AncestryOf reads the image after of a ddl row.
func AncestryOf(after []byte) (ancestry Ancestry) {
	if json.Unmarshal(after, &ancestry) != nil {
		return Ancestry{}
	}
	return ancestry
}

var quotedName = regexp.MustCompile(`"(?:[^"]|"")+"|\[(?:[^\]]|\]\])+\]|` + "`[^`]+`")

// PlainName takes the quotes and brackets of SQL off each part of a name.
func PlainName(name string) string { return quotedName.ReplaceAllStringFunc(name, image.Unquote) }

// Spellings are the names that a table goes by.
func Spellings(database, schema, table string) []string {
	return []string{table, qualified(schema, table), qualified(database, table), qualified(database, schema, table)}
}

// tableNames is what a query's table stands for in one source.
type tableNames struct {
	asked, plain string
	// known has the source's bare names, bare those of them that are meant, and rivals those that differ only in case.
	known, bare, rivals []string
	// children are the tables that have ever had a parent that is meant.
	children map[TableName]bool
	// renames say how a table that is meant got, or lost, its name.
	renames []string
	// verdicts saves comparing the names of each row.
	verdicts map[[3]string]bool
}

// findTable also returns all of the source's series.
func findTable(ctx context.Context, tables Tables, head Item[source], asked string) (tableNames, []Item[series], error) {
	n := tableNames{asked: asked, plain: PlainName(asked), children: map[TableName]bool{}, verdicts: map[[3]string]bool{}}
	all, err := listSeries(ctx, tables, head.ID)
	if err != nil || asked == "" {
		return n, all, err
	}
	type descent struct {
		database      string
		parent, child TableName
	}
	descents, renames := map[descent]bool{}, []Change{}
	notes := &scan{tables: tables, last: head.Value.Changes, damaged: func(err error) error { return err }}
	for _, table := range all {
		if name := table.Value.Table; name == ddlTable {
			notes.series = append(notes.series, table)
		} else if name != gapsTable {
			n.known = append(n.known, name)
		}
	}
	for row, err := range notes.rows(ctx) {
		if err != nil {
			return n, nil, err
		}
		if c := unpackDetails(row.Change); c.Op == DDL && c.Table != AllTables {
			if n.known = append(n.known, c.Table); bytes.HasPrefix(c.After, []byte(`{"change":"renamed"`)) {
				renames = append(renames, c)
			}
			for _, parent := range AncestryOf(c.After).Parents {
				descents[descent{c.Database, parent, TableName{c.Schema, c.Table}}], n.known = true, append(n.known, parent.Table)
			}
		}
	}
	n.settle()
	for d := range descents {
		if n.spells(d.database, d.parent.Schema, d.parent.Table) {
			n.children[d.child] = true
		}
	}
	for _, c := range renames {
		if n.spells(c.Database, c.Schema, c.Table) {
			n.renames = append(n.renames, string(image.Parse(c.After).Get("detail")))
		}
	}
	return n, all, nil
}

// settle takes another letter case only where no name is exact and one is alike.
func (n *tableNames) settle() {
	slices.Sort(n.known)
	n.known = slices.Compact(n.known)
	var alike []string
	for _, name := range n.known {
		if endsIn(n.asked, name) || endsIn(n.plain, name) {
			n.bare = append(n.bare, name)
		} else if endsIn(strings.ToLower(n.plain), strings.ToLower(name)) {
			alike = append(alike, name)
		}
	}
	if len(n.bare) == 0 && len(alike) == 1 {
		n.bare = alike
	} else if len(n.bare) == 0 {
		n.rivals = alike
	}
}

func endsIn(name, table string) bool { return strings.HasSuffix("."+name, "."+table) }

// spells lets a table that has no rows match in any case, so that its gaps are found.
func (n *tableNames) spells(database, schema, table string) bool {
	_, known := slices.BinarySearch(n.known, table)
	return (!known || slices.Contains(n.bare, table)) && slices.ContainsFunc(Spellings(database, schema, table), func(name string) bool {
		return name == n.asked || strings.EqualFold(name, n.plain)
	})
}

// mayBeIn reports whether the series of that table can hold rows that are meant.
func (n *tableNames) mayBeIn(table string) bool {
	if n.asked == "" || slices.Contains(n.bare, table) || endsIn(n.asked, table) {
		return true
	}
	for child := range n.children {
		if child.Table == table {
			return true
		}
	}
	return false
}

// cover takes a change whose details are unpacked.
func (n *tableNames) cover(c Change) bool {
	if n.asked == "" || c.Table == AllTables && noteTables[c.Op] != "" {
		return true
	}
	names := [3]string{c.Database, c.Schema, c.Table}
	verdict, known := n.verdicts[names]
	if !known {
		verdict = n.children[TableName{c.Schema, c.Table}] || n.spells(c.Database, c.Schema, c.Table)
		n.verdicts[names] = verdict
	}
	return verdict
}

// doubts go on from the source's name.
func (n *tableNames) doubts(expired bool) []string {
	switch {
	case len(n.rivals) > 0:
		return []string{fmt.Sprintf("has the tables %q, which differ only in letter case; give one of them exactly", n.rivals)}
	case len(n.renames) > 0:
		return []string{fmt.Sprintf("has changes of this table under another name too: %.1200s", n.renames[len(n.renames)-1])}
	case expired && len(n.children) > 0:
		return []string{fmt.Sprintf("has had rows deleted by retention, which may have named further partitions of %q", n.asked)}
	}
	return nil
}
