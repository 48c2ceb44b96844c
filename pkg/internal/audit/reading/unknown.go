package reading

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/near"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// sampledRows is how many rows, from each end, are searched for a column.
const sampledRows = 1000

// unknownNames says which of a query's sender, source and table the audit has never heard of.
func unknownNames(ctx context.Context, tables items.Tables, query Query, stored []audit.StoredSource) ([]string, error) {
	if len(stored) == 0 {
		return unknownSource(ctx, tables, query)
	}
	if query.Table == "" {
		return nil, nil
	}
	var known []string
	for _, source := range stored {
		open, names, err := findTable(ctx, source, query.Table)
		if err != nil || len(names.bare)+len(names.rivals) > 0 {
			return nil, err
		}
		known = append(known, names.known...)
		hasGap := false
		if err := open.VisitGaps(ctx, func(c audit.Change, _ audit.CaptureGap) {
			hasGap = hasGap || c.Table != audit.AllTables && names.cover(c)
		}); err != nil || hasGap {
			return nil, err
		}
	}
	holder := "the audit"
	if query.Source != "" {
		holder = fmt.Sprintf("source %q", query.Source)
	}
	return []string{fmt.Sprintf("%s has no change of a table %q%s", holder, query.Table, near.Hint(PlainName(query.Table), known))}, nil
}

func unknownSource(ctx context.Context, tables items.Tables, query Query) ([]string, error) {
	if query.Sender+query.Source+query.Table == "" {
		return nil, nil
	}
	all, err := audit.Sources(ctx, tables, "", "")
	var senders, sources []string
	for _, source := range all {
		if senders = append(senders, source.Sender); query.Sender == "" || query.Sender == source.Sender {
			sources = append(sources, source.Name)
		}
	}
	switch {
	case query.Sender != "" && len(sources) == 0:
		return []string{fmt.Sprintf("the audit has no sender %q%s", query.Sender, near.Hint(query.Sender, senders))}, err
	case query.Sender != "":
		return []string{fmt.Sprintf("sender %q has no source %q%s", query.Sender, query.Source, near.Hint(query.Source, sources))}, err
	case query.Source != "":
		return []string{fmt.Sprintf("the audit has no source %q%s", query.Source, near.Hint(query.Source, sources))}, err
	}
	return []string{"the audit has no source yet"}, err
}

// WhyEmpty adds to Warnings for a query that has found nothing: it names an unknown schema or column, and expired rows.
func WhyEmpty(ctx context.Context, tables items.Tables, query Query) ([]string, error) {
	reasons, err := Expired(ctx, tables, query)
	var columns []string
	for _, c := range query.Where {
		columns = append(columns, c.Column)
	}
	if query.Changed != "" {
		columns = append(columns, query.Changed)
	}
	if err != nil || query.Table == "" && len(columns) == 0 {
		return reasons, err
	}
	found, err := sampleOf(ctx, tables, Query{Sender: query.Sender, Source: query.Source, Table: query.Table}, columns)
	if err != nil {
		return nil, err
	}
	if found.rows == 0 {
		other, err := otherSchemas(ctx, tables, query)
		return append(reasons, other...), err
	}
	for _, column := range found.lacking {
		reasons = append(reasons, fmt.Sprintf("none of the oldest and newest changes has a column %q%s",
			column, near.Hint(column, slices.Collect(maps.Keys(found.columns)))))
	}
	return reasons, nil
}

// Expired names the query's sources from which retention has deleted rows.
func Expired(ctx context.Context, tables items.Tables, query Query) (warnings []string, err error) {
	stored, err := audit.Sources(ctx, tables, query.Sender, query.Source)
	for _, source := range stored {
		open, err := source.Open(ctx)
		if err != nil {
			return nil, err
		}
		if count := open.Expired; count > 0 {
			warnings = append(warnings, fmt.Sprintf("source %q of %q has had its first %s deleted by retention",
				source.Name, source.Sender, plural.Of(count, "row")))
		}
	}
	return warnings, err
}

// otherSchemas is for a qualified name whose last part is known.
func otherSchemas(ctx context.Context, tables items.Tables, query Query) ([]string, error) {
	plain := PlainName(query.Table)
	bare := near.LastPart(plain)
	if bare == plain {
		return nil, nil
	}
	found, err := sampleOf(ctx, tables, Query{Sender: query.Sender, Source: query.Source, Table: bare}, nil)
	if found.rows == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("the audit has no change of a table %q%s",
		query.Table, near.Hint(plain, slices.Collect(maps.Keys(found.tables))))}, err
}

type sample struct {
	rows            int
	tables, columns map[string]bool
	lacking         []string
}

// sampleOf reads rows from both ends until it has seen the columns.
func sampleOf(ctx context.Context, tables items.Tables, query Query, columns []string) (sample, error) {
	s := sample{tables: map[string]bool{}, columns: map[string]bool{}, lacking: slices.Clone(columns)}
	query.LargestRow = pageBytes
	for _, query.NewestFirst = range []bool{false, true} {
		rows, _, err := NewReader(tables, query).readPage(ctx, nil, sampledRows)
		if err != nil {
			return s, err
		}
		for _, row := range rows {
			s.rows, s.tables[row.QualifiedTable()] = s.rows+1, true
			for _, columns := range []image.Image{image.Parse(row.Before), image.Parse(row.After)} {
				s.lacking = slices.DeleteFunc(s.lacking, func(name string) bool { return columns.Get(name) != nil })
				for _, column := range columns {
					s.columns[string(column.Name)] = true
				}
			}
		}
		if len(s.lacking) == 0 {
			break
		}
	}
	return s, nil
}
