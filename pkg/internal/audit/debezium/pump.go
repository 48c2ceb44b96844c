package debezium

import (
	"cmp"
	"context"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/kit/contexts"
)

// lingerTime is how long a change from a slow pipe waits for others to share its batch.
const lingerTime = 200 * time.Millisecond

// finishWithin is how long a run that is stopped goes on storing its last batch.
const finishWithin = 3 * time.Second

// arrival is an event, with how many the reader had skipped by then.
type arrival struct {
	changefile.Event
	skipped int64
}

// pump reads on while a batch is being stored, and does not keep changes waiting for a pipe that has gone quiet.
func (s *Source) pump(ctx context.Context, input *reader, done handled) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	arrivals := readAhead(ctx, input, done)
	var waiting batch
	var linger <-chan time.Time
	var flushedAt time.Time
	// A run that is stopped still stores the changes that wait for their batch, since a pipe cannot give them again.
	finishing, cancel := contexts.WithGrace(ctx, finishWithin)
	defer cancel()
	flush := func() error {
		linger, flushedAt = nil, time.Now()
		return s.flush(finishing, waiting.take())
	}
	for {
		var err error
		select {
		case <-ctx.Done():
			return cmp.Or(flush(), ctx.Err())
		case <-s.reports.C:
			err = s.ReportIfAlive(ctx)
		case <-linger:
			err = flush()
		case next, open := <-arrivals:
			if !open {
				s.result.Skipped += input.Skipped
				return cmp.Or(flush(), ctx.Err(), unlessEOF(input.Err()))
			}
			change, refusal := s.prepare(next.Event)
			if refusal != nil {
				s.result.Skipped += next.skipped
				return cmp.Or(flush(), refusal)
			}
			if waiting.add(change) {
				err = flush()
			} else if len(waiting.changes) == 1 {
				linger = time.After(max(lingerTime, time.Until(flushedAt.Add(s.shipper.CommitEvery))))
			}
		}
		if err != nil {
			return err
		}
	}
}

// readAhead closes the channel at the end of the input or at a bad line.
func readAhead(ctx context.Context, input *reader, done handled) <-chan arrival {
	// An inline change is small, so the buffer is too; a large one is not followed until the buffer has drained.
	arrivals := make(chan arrival, 128)
	go func() {
		defer close(arrivals)
		for ctx.Err() == nil {
			event, err := input.next()
			if err != nil {
				return
			}
			if isDDL := event.Op == audit.DDL; isDDL && event.Position <= done.schemaChanges || !isDDL && event.Position <= done.changes {
				continue
			}
			select {
			case arrivals <- arrival{event, input.Skipped}:
			case <-ctx.Done():
			}
			for len(event.Before)+len(event.After)+len(event.Origin) > audit.InlineBytes && len(arrivals) > 0 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	return arrivals
}
