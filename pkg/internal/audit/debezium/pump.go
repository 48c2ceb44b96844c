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
	take := func(next *arrival) error {
		change, refusal := s.prepare(next.Event)
		switch {
		case refusal != nil:
			s.result.Skipped += next.skipped
			return cmp.Or(flush(), refusal)
		case waiting.add(change):
			return flush()
		case len(waiting.changes) == 1:
			linger = time.After(max(lingerTime, time.Until(flushedAt.Add(s.shipper.CommitEvery))))
		}
		return nil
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
		case group, open := <-arrivals:
			if !open {
				s.result.Skipped += input.Skipped
				return cmp.Or(flush(), ctx.Err(), unlessEOF(input.Err()))
			}
			for i := 0; i < len(group) && err == nil; i++ {
				err = take(&group[i])
			}
		}
		if err != nil {
			return err
		}
	}
}

// readAhead closes the channel at the end of the input or at a bad line. It hands events over in groups, since waking
// the taker for each one is costly, but holds none back while it waits for input. A group is valid until the next is taken.
func readAhead(ctx context.Context, input *reader, done handled) <-chan []arrival {
	// An inline change is small, so a group is too; a large one ends its group.
	const groupEvents = 256
	arrivals := make(chan []arrival)
	var group, taken []arrival
	handOver := func() {
		if len(group) == 0 {
			return
		}
		select {
		case arrivals <- group:
			clear(taken)
			group, taken = taken[:0], group
		case <-ctx.Done():
		}
	}
	input.input.beforeRead = handOver
	go func() {
		defer close(arrivals)
		defer handOver()
		for ctx.Err() == nil {
			event, err := input.next()
			if err != nil {
				return
			}
			if isDDL := event.Op == audit.DDL; isDDL && event.Position <= done.schemaChanges || !isDDL && event.Position <= done.changes {
				continue
			}
			group = append(group, arrival{event, input.Skipped})
			if len(group) == groupEvents || len(event.Before)+len(event.After)+len(event.Origin) > audit.InlineBytes {
				handOver()
			}
		}
	}()
	return arrivals
}
