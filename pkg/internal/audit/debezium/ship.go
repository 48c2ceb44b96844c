package debezium

import (
	"context"
	"errors"
	"io"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
)

var errOtherRun = errors.New("another run is shipping the same changes")

// Ship sends the changes of the input that the child has not shipped yet. Its result holds even beside an error:
// a bad line stops the run after all before it are stored.
func Ship(ctx context.Context, shipper *audit.Shipper, input io.Reader, options Options) (Result, error) {
	s, err := newSource(ctx, shipper, options)
	if err != nil {
		return Result{Source: shipper.Options.Source}, err
	}
	source := newRereadable(input)
	defer source.close()
	if err := s.settleRules(ctx, source); err != nil {
		return s.result, err
	}
	s.options.Transient = source.start < 0
	if err := s.checkRestores(ctx); err != nil {
		return s.result, err
	}
	if err = s.ship(ctx, source); err == nil {
		err = s.rules.Unmatched()
	}
	err = s.Close(ctx, err)
	return s.result, err
}

// ShipPart is Ship for one of several files that go on from one another, as those of a rotated log do.
func (s *Source) ShipPart(ctx context.Context, input io.ReadSeeker) error {
	source := newRereadable(input)
	defer source.close()
	s.standing, s.pass = items.Item[progress]{}, seen.Pass{Resumed: true}
	if err := s.ship(ctx, source); err != nil || s.standing.Value.Position == 0 {
		return err
	}
	return s.report(ctx, false)
}

func (s *Source) ship(ctx context.Context, source *rereadable) error {
	input := newReader(source)
	done, err := s.shipHeader(ctx, input)
	if err != nil {
		return err
	}
	if input.changes == 0 {
		s.result.Skipped += input.Skipped
		return unlessEOF(input.Err())
	}
	stream, shipped, err := s.recognize(ctx, input)
	if err != nil {
		return err
	}
	if !s.options.Again {
		done.changes, s.result.Already = shipped, s.result.Already+shipped
	}
	s.result.Stream, source.copying, s.pass.Resumed = stream.ID, false, s.pass.Resumed || shipped > 0
	if input.changes != done.changes || input.schemaChanges != done.schemaChanges {
		again, err := source.again()
		if err != nil {
			return err
		}
		input = newReader(again)
	}
	input.keying = keying{s.rules.Secret(), stream.Value.KeyedFrom}
	if err := s.pump(ctx, input, done); err != nil || input.changes >= done.changes {
		return err
	}
	return errors.New("the file changed while it was read; run this again")
}

// handled counts the events at the start of an input that need no more shipping.
type handled struct{ changes, schemaChanges int64 }

// shipHeader reads up to the first row change, by which a file is known, and ships the schema changes before it.
func (s *Source) shipHeader(ctx context.Context, input *reader) (done handled, _ error) {
	for {
		var next arrival
		if err := s.await(ctx, func(context.Context) { next.Event, _ = input.next() }); err != nil { // the reader keeps its error
			return done, err
		}
		if input.Err() != nil {
			return done, nil
		}
		if next.Op != audit.DDL {
			s.rules.Observe(&next.Change)
			return done, nil
		}
		change, err := s.prepare(next.Event)
		if err == nil {
			err = s.flush(ctx, []prepared{change})
		}
		if err != nil {
			return done, err
		}
		done.schemaChanges++
	}
}

// await reports while it waits for read. A read from a pipe cannot be interrupted, so after an error it is left behind,
// and what it uses must not be used again.
func (s *Source) await(ctx context.Context, read func(context.Context)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		read(ctx)
	}()
	for {
		select {
		case <-done:
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-s.reports.C:
			if err := s.ReportIfAlive(ctx); err != nil {
				return err
			}
		}
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
