package inspect

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	problemsPartition = "problems"
	problemTextBytes  = 2000
	// problemsPerQueue keeps one client from filling the status, or crowding out the others.
	problemsPerQueue = 100
	problemsShown    = 400
)

var problemCode = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// problem is stored under its source and code.
type problem struct {
	Queue   string       `cbor:"1,keyasint,omitempty"`
	Level   parley.Level `cbor:"2,keyasint"`
	Message string       `cbor:"3,keyasint"`
	Fix     string       `cbor:"4,keyasint,omitempty"`
	Since   int64        `cbor:"5,keyasint"`
	// Delayed says that the problem shows only from Since on. Any other shows at once, whatever the clocks say.
	Delayed bool `cbor:"6,keyasint,omitempty"`
}

// ReportProblem stores or clears a problem that a client sees.
func (ins *Inspector) ReportProblem(ctx context.Context, request parley.ProblemRequest) (parley.ProblemResult, error) {
	var result parley.ProblemResult
	if err := checkProblem(request); err != nil {
		return result, err
	}
	err := ins.db.Update(ctx, func(t *txn.Tx) error {
		stored, err := txn.Load[problem](t, store.Key{Partition: problemsPartition, Sort: request.Source + txn.Separator + request.Code}, nil)
		if err != nil {
			return err
		}
		before := stored.Value
		if before != nil {
			if err := permitProblem(t, catalog.RightReceive, before.Queue); err != nil {
				return err
			}
		}
		if stored.Value = nil; !request.Clear {
			if stored.Value, err = newProblem(t, request, before); err != nil {
				return err
			}
		}
		result.Changed = result.Changed && t.MayHaveLanded() || *cmp.Or(before, &problem{}) != *cmp.Or(stored.Value, &problem{})
		return nil
	})
	return result, err
}

func checkProblem(request parley.ProblemRequest) error {
	switch {
	case !problemCode.MatchString(request.Code):
		return refuse.Malformed("code: is a lower-case letter and up to 63 more letters, digits and underscores")
	case request.Level != "" && request.Level != parley.LevelError && request.Level != parley.LevelWarning:
		return refuse.Malformed("level: must be error or warning")
	case !request.Clear && strings.TrimSpace(request.Message) == "":
		return refuse.Malformed("give message or clear")
	}
	return fields.CheckName("source", request.Source, limits.NameChars)
}

func permitProblem(t *txn.Tx, right catalog.Right, queue string) error {
	if queue == "" {
		right = catalog.RightAdmin
	}
	return t.Permit(right, queue)
}

func newProblem(t *txn.Tx, request parley.ProblemRequest, before *problem) (*problem, error) {
	if _, err := t.Catalog.Queue(request.Queue); request.Queue != "" && err != nil {
		return nil, refuse.At("queue", err)
	}
	if err := permitProblem(t, catalog.RightReceive, request.Queue); err != nil {
		return nil, err
	}
	hidden, err := fields.Duration("after_seconds", request.AfterSeconds, 24*time.Hour)
	if err != nil {
		return nil, err
	}
	since := t.Now + int64(hidden)
	if before != nil && hidden == 0 {
		since = min(since, before.Since)
	}
	next := &problem{
		Queue: request.Queue, Level: cmp.Or(request.Level, parley.LevelError), Since: since, Delayed: hidden > 0,
		Message: refuse.Cut(request.Message, problemTextBytes), Fix: refuse.Cut(request.Fix, problemTextBytes),
	}
	if before != nil && before.Queue == next.Queue {
		return next, nil
	}
	count := 0
	err = visitProblems(t, func(other parley.Problem, _ bool) {
		if other.Queue == next.Queue {
			count++
		}
	})
	if err == nil && count >= problemsPerQueue {
		err = refuse.With(parley.ErrTooLarge, "%d problems are reported under this queue already, which is the limit; clear some", count)
	}
	return next, err
}

func visitProblems(t *txn.Tx, visit func(p parley.Problem, hidden bool)) error {
	for within := (store.Range{Partition: problemsPartition, Limit: problemsPerQueue}); ; {
		items, err := t.DB.Store.Query(t.Ctx, within)
		if err != nil {
			return txn.Transient(err)
		}
		for _, item := range items {
			p, err := txn.Decode[problem](item)
			if err != nil {
				return err
			}
			source, code, _ := strings.Cut(item.Key.Sort, txn.Separator)
			visit(parley.Problem{
				Source: source, Code: code, Queue: p.Queue, Level: p.Level, Message: p.Message, Fix: p.Fix, Since: txn.TimeOf(p.Since),
			}, p.Delayed && p.Since > t.Now)
		}
		if len(items) < within.Limit {
			return nil
		}
		within.From = store.After(items[len(items)-1].Key.Sort)
	}
}

func (s *survey) readProblems() error {
	return visitProblems(s.Tx, func(p parley.Problem, hidden bool) {
		switch {
		case hidden, permitProblem(s.Tx, catalog.RightStatus, p.Queue) != nil:
		case len(s.status.Problems) == problemsShown:
			s.status.Truncated = true
		default:
			if p.Queue != "" {
				p.Message = s.redact(p.Queue, p.Message, 0)
			}
			s.status.Problems = append(s.status.Problems, p)
		}
	})
}

func (s *survey) checkProblems(found *advice.Findings) {
	for _, p := range s.status.Problems {
		clearing := "if the source is gone, run parley problem " + advice.Word(p.Source) + " " + p.Code + " --clear"
		found.Add(p.Level, p.Code, "source %q, for %s: %s", p.Source, s.age(p.Since), p.Message).Fix("%s", cmp.Or(p.Fix, clearing))
	}
}
