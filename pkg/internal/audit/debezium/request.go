package debezium

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
	"github.com/parleymq/parley/pkg/parley"
)

// Take returns once the child has stored the events of a request. Requests must come in the order of the log.
// After an error the request can be repeated, and what it has stored by then is known by its id, if it has one.
// A *secrets.Mismatch says that the rules do not fit an event; then none is stored.
func (s *Source) Take(ctx context.Context, id string, events []changefile.Event) (err error) {
	for range commitTries {
		if err = s.take(ctx, id, events); !errors.Is(err, secrets.ErrChanged) {
			break
		}
		rules, err := secrets.Open(ctx, s.shipper, secrets.Request{})
		if err != nil {
			return err
		}
		s.rules, s.result.Rules = rules, rules.List()
	}
	return err
}

func (s *Source) take(ctx context.Context, id string, events []changefile.Event) error {
	changes := make([]prepared, len(events))
	for i, event := range events {
		var refusal error
		if changes[i], refusal = s.prepare(event); refusal != nil {
			// Another run may have corrected the rules.
			return cmp.Or(s.rules.Save(ctx), refusal)
		}
	}
	// A commit checks the rules itself, but the pieces of a large change go ahead of it.
	if !s.rules.Saved() || slices.ContainsFunc(changes, mayBeInPieces) {
		if err := s.rules.Save(ctx); err != nil {
			return err
		}
	}
	s.pass.Live = true
	if err := s.describe(ctx, changes); err != nil {
		return err
	}
	for taken, conflicts := 0, 0; taken < len(changes); {
		var err error
		if taken, err = s.takeFrom(ctx, id, changes, taken); errors.Is(err, parley.ErrConditionFailed) && conflicts < commitTries {
			conflicts++
		} else if err != nil {
			return err
		}
	}
	return nil
}

func mayBeInPieces(change prepared) bool {
	return len(change.Before)+len(change.After)+len(change.Origin)+len(change.Key) > audit.InlineBytes/2
}

// takeFrom makes one commit, and returns how many of a request's changes are then stored.
func (s *Source) takeFrom(ctx context.Context, id string, changes []prepared, taken int) (int, error) {
	if err := s.refreshLog(ctx); err != nil {
		return taken, err
	}
	if id != "" && id == s.log.Value.Request {
		if taken = max(taken, s.log.Value.Taken); taken >= len(changes) {
			return taken, nil
		}
	}
	plan := &logCommit{head: s.log, secret: s.rules.Secret(), ofRequest: true}
	plan.head.Value.Request, plan.head.Value.Taken = id, taken
	var next batch
	for _, change := range changes[taken:] {
		if next.add(withTime(change)) {
			break
		}
	}
	done, err := s.commit(ctx, next.changes, &s.pass, plan)
	if err != nil {
		s.log.Key = items.Key{}
		return taken, err
	}
	resumed := s.log.Value.Refused && !plan.head.Value.Refused
	s.count(done)
	if s.log, err = plan.head, s.sendRepeats(ctx, done); err == nil && resumed {
		err = s.report(ctx, false)
	}
	return taken + done.taken, err
}

// refreshLog reads the head unless it is known. If a request that this run does not know of has moved it, as one whose
// answer was lost, then it is not known either how often the rows of the last place have come.
func (s *Source) refreshLog(ctx context.Context) error {
	if s.log.Key != (items.Key{}) {
		return nil
	}
	stored, err := s.readLog(ctx)
	if err != nil {
		return err
	}
	if known := s.log.Value; known.Order != stored.Value.Order || known.Request != stored.Value.Request || known.Taken != stored.Value.Taken {
		s.pass = seen.Pass{Live: true, Order: stored.Value.Order}
	}
	s.log = stored
	return nil
}

// Refuse tells the master that the source cannot get past an event. That stands until a request brings a new change.
func (s *Source) Refuse(ctx context.Context) error {
	head, err := s.readLog(ctx)
	if s.log.Key = (items.Key{}); err == nil && !head.Value.Refused {
		head.Value.Refused = true
		_, err = s.shipper.Client.Commit(ctx, parley.CommitRequest{Ops: []parley.Op{logItems.Put(&head)}})
	}
	if err != nil {
		return err
	}
	return s.report(ctx, false)
}
