package reading

import (
	"context"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// shownWarnings bounds the gaps that are named for one source.
const shownWarnings = 5

// Warnings say why the query's answer may lack changes. Acknowledging a gap does not take it out of them.
func Warnings(ctx context.Context, tables items.Tables, query Query) ([]string, error) {
	sources, err := audit.Sources(ctx, tables, query.Sender, query.Source)
	if err != nil {
		return nil, err
	}
	warnings, err := unknownNames(ctx, tables, query, sources)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		found, err := warningsOf(ctx, query, source)
		if err != nil {
			return nil, err
		}
		for _, warning := range found {
			warnings = append(warnings, fmt.Sprintf("source %q of %q %s", source.Name, source.Sender, warning))
		}
	}
	return warnings, nil
}

func warningsOf(ctx context.Context, query Query, source audit.StoredSource) ([]string, error) {
	open, names, err := findTable(ctx, source, query.Table)
	if err != nil {
		return nil, err
	}
	warnings, gaps := names.doubts(), 0
	err = open.VisitGaps(ctx, func(change audit.Change, gap audit.CaptureGap) {
		if names.cover(change) && !gap.To.Before(query.Since) && (query.Until.IsZero() || gap.From.Before(query.Until)) {
			if gaps++; gaps <= shownWarnings {
				warnings = append(warnings, fmt.Sprintf("has a gap in %v", gap))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if gaps > shownWarnings {
		warnings = append(warnings, "has "+plural.Of(gaps-shownWarnings, "more gap")+"; --op gap lists them")
	}
	shortfalls, err := open.Shortfalls(ctx)
	return append(warnings, shortfalls...), err
}
