package state

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/inflight"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
)

// Segments reads and deletes stored messages.
type Segments struct {
	DB    *txn.DB
	Blobs blob.Store
}

// ErrMissing means that a segment is not where its endpoint says. Either its commit is still landing,
// or it has been consumed since the endpoint was read.
var ErrMissing = errors.New("stored messages are missing")

func missing(l Lane, sequence int64) error {
	return txn.Transient(fmt.Errorf("%w: %s%d of dialog %s", ErrMissing, l.Prefix, sequence, l.Owner))
}

// Read yields the stored segments that cover a run, without gaps. The first may start before it and the last end after it.
func (s *Segments) Read(ctx context.Context, wanted Run) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		// Pages start small and grow, since one segment often covers the whole run.
		for next, pageSize := wanted.From, int64(2); next < wanted.To; pageSize *= 8 {
			within := wanted.AllRows()
			within.From, within.Limit = wanted.Key(next).Sort, int(min(pageSize, wanted.To-next))
			pageSize = min(pageSize, 128)
			items, err := s.DB.Store.Query(ctx, within)
			if err != nil {
				yield(Segment{}, txn.Transient(err))
				return
			}
			if len(items) == 0 {
				yield(Segment{}, missing(wanted.Lane, next))
				return
			}
			for _, item := range items {
				found, err := wanted.decode(item, next)
				if !yield(found, err) || err != nil || found.End.Sequence >= wanted.To {
					return
				}
				next = found.End.Sequence
			}
		}
	}
}

// At returns the stored segment that holds a message.
func (s *Segments) At(ctx context.Context, l Lane, sequence int64) (Segment, error) {
	for found, err := range s.Read(ctx, Run{Lane: l, From: sequence, To: sequence + 1}) {
		return found, err
	}
	return Segment{}, missing(l, sequence)
}

// First returns the first stored segment that ends behind the run's start, if there is one.
func (s *Segments) First(ctx context.Context, wanted Run) (Segment, bool, error) {
	within := wanted.AllRows()
	within.From, within.Limit = wanted.Key(wanted.From).Sort, 1
	items, err := s.DB.Store.Query(ctx, within)
	if err != nil || len(items) == 0 {
		return Segment{}, false, txn.Unavailable(err)
	}
	found, err := wanted.decode(items[0], txn.Never)
	return found, err == nil, err
}

// MarkAt is the mark before the message with that sequence number, which lies in the segment or just behind it.
func (s *Segments) MarkAt(ctx context.Context, segment Segment, sequence int64) (dialog.Mark, error) {
	switch sequence {
	case segment.Start.Sequence:
		return segment.Start, nil
	case segment.End.Sequence:
		return segment.End, nil
	}
	messages, err := s.Messages(ctx, segment)
	if err != nil {
		return dialog.Mark{}, err
	}
	return segment.Start.Then(messages[:sequence-segment.Start.Sequence]...), nil
}

// Messages returns a segment's encoded messages, from its blob if it has one.
func (s *Segments) Messages(ctx context.Context, segment Segment) ([][]byte, error) {
	if err := inflight.Loading(ctx, int(segment.End.Bytes-segment.Start.Bytes)); err != nil {
		return nil, err
	}
	messages := segment.Messages
	if segment.Blob != "" {
		data, err := s.Blobs.Get(ctx, segment.Blob)
		if errors.Is(err, blob.ErrNotFound) {
			err = ErrMissing
		}
		if err != nil {
			return nil, txn.Transient(fmt.Errorf("read blob %s: %w", segment.Blob, err))
		}
		if err := codec.Decode("blob "+segment.Blob, data, &messages); err != nil {
			return nil, err
		}
	}
	if want := segment.End.Sequence - segment.Start.Sequence; int64(len(messages)) != want {
		return nil, fmt.Errorf("a stored segment is damaged: it has %d messages of %d", len(messages), want)
	}
	return messages, nil
}

const (
	discardPage  = 200
	discardPages = 25
)

// Discard deletes the segments in a range, with their blobs, and reports whether it got to the end.
func (s *Segments) Discard(ctx context.Context, within store.Range) (bool, error) {
	within.Limit = discardPage
	for range discardPages {
		items, err := s.DB.Store.Query(ctx, within)
		if err != nil || len(items) == 0 {
			return err == nil, err
		}
		size, err := s.discardItems(ctx, items)
		if err != nil {
			return false, err
		}
		if len(items) < within.Limit && size < store.QueryBytes {
			return true, nil
		}
		within.From = store.After(items[len(items)-1].Key.Sort)
	}
	return false, nil
}

// DiscardRun is Discard for the segments that end within a run.
func (s *Segments) DiscardRun(ctx context.Context, run Run) error {
	within := run.Rows()
	if run.To-run.From != 1 {
		_, err := s.Discard(ctx, within)
		return err
	}
	// One message has at most one segment, and the embedded store answers a query for one item from its cache.
	within.Limit = 1
	items, err := s.DB.Store.Query(ctx, within)
	if err == nil && len(items) > 0 {
		_, err = s.discardItems(ctx, items)
	}
	return err
}

func (s *Segments) discardItems(ctx context.Context, items []store.Item) (size int, _ error) {
	keys := make([]store.Key, len(items))
	for i, item := range items {
		keys[i], size = item.Key, size+len(item.Data)
		if err := s.discardBlobOf(ctx, item); err != nil {
			return 0, err
		}
	}
	return size, s.DB.Store.Discard(ctx, keys)
}
