package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/parley"
)

var errOtherRun = errors.New("another run is shipping the same changes")

// Options modify Ship.
type Options struct {
	// Again also sends what was shipped before, for a master that has lost it.
	Again bool
	// Progress is called now and then with the counts so far.
	Progress func(Result)
	// Rules change those that the child keeps for the source.
	Rules secrets.Request
	// ReportEvery is how often a long run tells the master how far it is. The default is a minute.
	ReportEvery time.Duration
}

// Result counts what a run did with its input.
type Result struct {
	Source  string `json:"source"`
	Stream  string `json:"stream,omitempty"`
	Shipped int64  `json:"shipped"`
	// Already counts the changes that an earlier run shipped.
	Already int64 `json:"already_shipped"`
	// Skipped counts tombstones and the other events that are no row change.
	Skipped int64 `json:"skipped"`
	// Rules are those that the source has, such as "exclude customers.card".
	Rules []string `json:"rules,omitempty"`
	// Compared is set, in progress alone, while the input is checked against what was shipped before.
	Compared int64 `json:"-"`
}

type run struct {
	shipper *audit.Shipper
	rules   *secrets.Rules
	options Options
	result  Result
	// standing is the input's stream as the child has stored it.
	standing  items.Item[progress]
	reportDue <-chan time.Time
}

func (r *run) showProgress(result Result) {
	if r.options.Progress != nil {
		r.options.Progress(result)
	}
}

// Ship sends the changes of the input that the child has not shipped yet. Its result holds even beside an error:
// a bad line stops the run after all before it are stored.
func Ship(ctx context.Context, shipper *audit.Shipper, input io.Reader, options Options) (Result, error) {
	rules, err := secrets.Open(ctx, shipper, options.Rules)
	if err != nil {
		return Result{Source: shipper.Options.Source}, err
	}
	r := &run{shipper: shipper, rules: rules, options: options, result: Result{Source: shipper.Options.Source}}
	source := newRereadable(input)
	defer source.close()
	if err := r.settleRules(ctx, source); err != nil {
		return r.result, err
	}
	ticker := time.NewTicker(cmp.Or(options.ReportEvery, time.Minute))
	defer ticker.Stop()
	r.reportDue = ticker.C
	err = r.closeRules(ctx, r.ship(ctx, source))
	return r.result, cmp.Or(err, r.lastReport(ctx, err))
}

func (r *run) ship(ctx context.Context, source *rereadable) error {
	changes := newReader(source)
	if err := r.skipTo(ctx, changes, 1); err != nil {
		return err
	}
	if changes.changes == 0 {
		r.result.Skipped = changes.others
		return unlessEOF(changes.err)
	}
	stream, shipped, err := r.recognize(ctx, changes)
	if err != nil {
		return err
	}
	if !r.options.Again {
		r.result.Already = shipped
	}
	r.result.Stream, source.copying = stream.ID, false
	if changes.changes != r.result.Already {
		again, err := source.again()
		if err != nil {
			return err
		}
		changes = newReader(again)
		if err := r.skipTo(ctx, changes, r.result.Already); err != nil {
			return err
		}
	}
	if changes.changes != r.result.Already {
		return errors.New("the file changed while it was read; run this again")
	}
	changes.keying = keying{r.rules.Secret(), stream.Value.KeyedFrom}
	err = r.pump(ctx, changes)
	if errors.Is(err, parley.ErrConditionFailed) {
		err = fmt.Errorf("%w as source %q; none is shipped twice, so run this again once it ends", errOtherRun, r.result.Source)
	}
	return err
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
