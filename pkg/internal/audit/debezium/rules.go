package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
)

// settleRules stores the rules before any row is shipped. A file is first searched for the columns of new ones.
// A pipe may never end, so there a new rule is checked against each row as it comes.
func (s *Source) settleRules(ctx context.Context, source *rereadable) error {
	if source.isFile() && s.rules.Unconfirmed() {
		input := newReader(source)
		if err := s.skipWhile(ctx, input, s.rules.Unconfirmed); err != nil {
			return err
		}
		if unmatched := s.rules.Unmatched(); unmatched != nil {
			if bad := unlessEOF(input.Err()); bad != nil {
				return fmt.Errorf("%w; nothing was shipped, since up to there %w", bad, unmatched)
			}
			return fmt.Errorf("nothing was shipped, and no rule was changed: %w", unmatched)
		}
		if _, err := source.again(); err != nil {
			return err
		}
	}
	return s.saveRules(ctx)
}

func (s *Source) saveRules(ctx context.Context) error {
	if s.options.Again {
		if err := s.rules.Reship(ctx); err != nil {
			return err
		}
	}
	s.result.Rules = s.rules.List()
	return s.rules.Save(ctx)
}

// closeRules takes the outcome of shipping, and stores what the input has shown of the rules.
func (s *Source) closeRules(ctx context.Context, outcome error) error {
	if mismatch, ok := errors.AsType[*secrets.Mismatch](outcome); ok {
		s.rules.Withdraw(mismatch)
		s.result.Rules = s.rules.List()
	} else if outcome != nil {
		return outcome
	}
	return cmp.Or(outcome, s.rules.Save(ctx))
}

// prepare applies the rules to an event.
func (s *Source) prepare(event changefile.Event) (next prepared, err error) {
	next = prepared{event.Change, seen.MarkOf(event), event.Columns}
	if event.Columns != nil && event.Columns.NeedsDecoding() {
		next.Types = event.Columns.ID
	}
	// One statement can change several tables, so those of tables without a rule go too.
	if s.rules.Hides() {
		if next.Origin, err = secrets.Without(next.Origin, changefile.ValueFields...); next.Op == audit.DDL {
			next.After = changefile.WithoutValues(next.After)
		}
	}
	if err == nil && next.Op != audit.DDL {
		err = s.rules.Apply(&next.Change)
	}
	if err != nil {
		return next, fmt.Errorf("line %d: %w", event.Line, err)
	}
	return next, nil
}
