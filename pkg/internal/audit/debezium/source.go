// Package debezium ships the events that package changefile reads, from files, pipes and requests, and each change once.
package debezium

import (
	"cmp"
	"context"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
)

// Options modify a run.
type Options struct {
	// Again also sends what was shipped before, for a master that has lost it.
	Again bool
	// Progress is called now and then with the counts so far.
	Progress func(Result)
	// Rules change those that the child keeps for the source.
	Rules secrets.Request
	// ReportEvery is how often a long run tells the master how far it is. The default is a minute.
	ReportEvery time.Duration
	// Alive, if set, is asked before each of those reports whether the input has shown life since the last.
	Alive func() bool
	// Transient says that the input cannot be read again, so that a restore of the child is a gap. Ship sets it for a pipe.
	Transient bool
}

// Result counts what a run did with its input.
type Result struct {
	Source  string `json:"source"`
	Stream  string `json:"stream,omitempty"`
	Shipped int64  `json:"shipped"`
	// Already counts the changes that an earlier run shipped from the same file.
	Already int64 `json:"already_shipped"`
	// Repeats counts the other changes that had come before, by their place in the log.
	Repeats int64 `json:"repeats"`
	// Skipped counts tombstones and the other events that change nothing.
	Skipped int64 `json:"skipped"`
	// Rules are those that the source has, such as "exclude customers.card".
	Rules []string `json:"rules,omitempty"`
	// Compared is set, in progress alone, while the input is checked against what was shipped before.
	Compared int64 `json:"-"`
}

// Source is one run of shipping for a source. It is not safe for concurrent use.
type Source struct {
	shipper *audit.Shipper
	rules   *secrets.Rules
	index   *seen.Index
	options Options
	result  Result
	reports *time.Ticker

	// standing is the stream of the present file as the child has stored it, and log the source's own.
	standing items.Item[progress]
	log      items.Item[logHead]
	// pass follows the present file, or the requests.
	pass seen.Pass
	// described has the column types that are known to have been shipped.
	described map[description]bool
	// reached is the time of the latest change that this run has shipped.
	reached int64
	// marks and fresh are lists that each commit uses again.
	marks []seen.Mark
	fresh []audit.Change
}

func newSource(ctx context.Context, shipper *audit.Shipper, options Options) (*Source, error) {
	rules, err := secrets.Open(ctx, shipper, options.Rules)
	if err != nil {
		return nil, err
	}
	return &Source{
		shipper: shipper, rules: rules, index: seen.Open(shipper), options: options, result: Result{Source: shipper.Options.Source},
		reports: time.NewTicker(cmp.Or(options.ReportEvery, time.Minute)), described: map[description]bool{},
	}, nil
}

// Open begins a run whose input has no end, so a new rule is checked against each row as it comes.
// From then on the run waits for a child that is down.
func Open(ctx context.Context, shipper *audit.Shipper, options Options) (*Source, error) {
	s, err := newSource(ctx, shipper.Patient(), options)
	if err != nil {
		return nil, err
	}
	if err := s.saveRules(ctx); err != nil {
		return s, err
	}
	return s, s.checkRestores(ctx)
}

// Close takes what has ended the run, and tells the master if that is a failure.
func (s *Source) Close(ctx context.Context, outcome error) error {
	s.reports.Stop()
	outcome = s.closeRules(ctx, outcome)
	return cmp.Or(outcome, s.lastReport(ctx, outcome))
}

// Result has the counts so far.
func (s *Source) Result() Result { return s.result }

func (s *Source) showProgress(result Result) {
	if s.options.Progress != nil {
		s.options.Progress(result)
	}
}
