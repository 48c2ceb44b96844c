package reading

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

var quotedName = regexp.MustCompile(`"(?:[^"]|"")+"|\[(?:[^\]]|\]\])+\]|` + "`[^`]+`")

// PlainName takes the quotes and brackets of SQL off each part of a name.
func PlainName(name string) string { return quotedName.ReplaceAllStringFunc(name, image.Unquote) }

// tableNames is what a query's table stands for in one source.
type tableNames struct {
	asked, plain string
	// known has the source's bare names, bare those of them that are meant, and rivals those that differ only in case.
	known, bare, rivals []string
	// children are the tables that have ever had a parent that is meant.
	children map[audit.TableName]bool
	// renames say how a table that is meant got, or lost, its name.
	renames []string
	// verdicts saves comparing the names of each row.
	verdicts map[[3]string]bool
}

// findTable opens the source, and finds what a name stands for in it.
func findTable(ctx context.Context, source audit.StoredSource, asked string) (*audit.OpenSource, tableNames, error) {
	n := tableNames{asked: asked, plain: PlainName(asked), children: map[audit.TableName]bool{}, verdicts: map[[3]string]bool{}}
	open, err := source.Open(ctx)
	if err != nil || asked == "" {
		return open, n, err
	}
	type descent struct {
		database      string
		parent, child audit.TableName
	}
	descents, renames := map[descent]bool{}, []audit.Change{}
	n.known = open.TableNames()
	ddl, err := open.DDL(ctx)
	for _, row := range ddl {
		c := row.Change
		if c.Table == audit.AllTables {
			continue
		}
		if n.known = append(n.known, c.Table); bytes.HasPrefix(c.After, []byte(`{"change":"renamed"`)) {
			renames = append(renames, c)
		}
		child := audit.TableName{Schema: c.Schema, Table: c.Table}
		for _, parent := range audit.AncestryOf(c.After).Parents {
			descents[descent{c.Database, parent, child}], n.known = true, append(n.known, parent.Table)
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
	return open, n, err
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
	return (!known || slices.Contains(n.bare, table)) && slices.ContainsFunc(audit.Spellings(database, schema, table), func(name string) bool {
		return name == n.asked || strings.EqualFold(name, n.plain)
	})
}

// mayBeIn reports whether a table of that bare name can have rows that are meant.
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
func (n *tableNames) cover(c audit.Change) bool {
	if n.asked == "" || c.Table == audit.AllTables && c.Op.IsNote() {
		return true
	}
	names := [3]string{c.Database, c.Schema, c.Table}
	verdict, known := n.verdicts[names]
	if !known {
		verdict = n.children[audit.TableName{Schema: c.Schema, Table: c.Table}] || n.spells(c.Database, c.Schema, c.Table)
		n.verdicts[names] = verdict
	}
	return verdict
}

// doubts go on from the source's name.
func (n *tableNames) doubts() []string {
	switch {
	case len(n.rivals) > 0:
		return []string{fmt.Sprintf("has the tables %q, which differ only in letter case; give one of them exactly", n.rivals)}
	case len(n.renames) > 0:
		return []string{fmt.Sprintf("has changes of this table under another name too: %.1200s", n.renames[len(n.renames)-1])}
	}
	return nil
}
