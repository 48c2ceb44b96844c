package broker

import (
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
)

// inlineBudget bounds the message data that one commit keeps in items, whatever SpillBytes is.
const inlineBudget = 1 << 20

// stagedRun is what one commit appends to one lane.
type stagedRun struct {
	lane     state.Lane
	start    dialog.Mark
	messages [][]byte
	digested bool
	segments []state.Segment
}

// stage appends messages, which begin at start, to a lane.
func (t *tx) stage(l state.Lane, start dialog.Mark, messages [][]byte, digested bool) {
	for _, staged := range t.staged {
		if staged.lane.Owner == l.Owner && staged.lane.Prefix == l.Prefix && staged.digested == digested {
			staged.messages = append(staged.messages, messages...)
			return
		}
	}
	t.staged = append(t.staged, &stagedRun{lane: l, start: start, messages: messages[:len(messages):len(messages)], digested: digested})
}

// cutSegments packs each staged run into segments that fit a frame. A larger message has a segment to itself.
func (t *tx) cutSegments() error {
	inline := 0
	for _, staged := range t.staged {
		for start, rest := staged.start, staged.messages; len(rest) > 0; {
			count, size := link.FitFrame(rest)
			cut := state.Segment{Start: start, End: start.ThenUndigested(rest[:count]...), EnqueuedAt: t.Now, Messages: rest[:count]}
			if staged.digested {
				cut.End = start.Then(cut.Messages...)
			}
			if size > t.broker.config.SpillBytes || inline+size > inlineBudget {
				if err := t.spill(staged.lane, &cut); err != nil {
					return err
				}
			} else {
				inline += size
			}
			item := store.Item{Key: staged.lane.Key(cut.End.Sequence - 1), Data: codec.Encode(cut.Shifted(staged.lane.Base))}
			t.Write(store.Write{Item: item})
			staged.segments = append(staged.segments, cut)
			start, rest = cut.End, rest[count:]
		}
	}
	return nil
}

// segments is Segments.Read for a run that may end in what this transaction has staged.
func (t *tx) segments(wanted state.Run) iter.Seq2[state.Segment, error] {
	var own []state.Segment
	for _, staged := range t.staged {
		if staged.lane.Owner == wanted.Owner && staged.lane.Prefix == wanted.Prefix {
			for _, cut := range staged.segments {
				own = append(own, cut.Shifted(staged.lane.Base-wanted.Base))
			}
		}
	}
	stored := wanted
	if len(own) > 0 {
		stored.To = min(stored.To, own[0].Start.Sequence)
	}
	return func(yield func(state.Segment, error) bool) {
		for found, err := range t.broker.segments.Read(t.Ctx, stored) {
			if !yield(found, err) || err != nil {
				return
			}
		}
		for _, cut := range own {
			if cut.End.Sequence > wanted.From && !yield(cut, nil) {
				return
			}
		}
	}
}

type uploads struct {
	segments map[upload]uploaded
	values   tableitem.Uploads
}

type upload struct {
	owner  uuid.UUID
	prefix string
	sum    [sha256.Size]byte
	// index tells equal segments of one commit apart, since each blob has one owner.
	index int
}

type uploaded struct {
	key string
	at  int64
}

// spill moves a segment's messages to a blob. A rerun reuses the upload.
func (t *tx) spill(l state.Lane, s *state.Segment) error {
	if t.dryRun {
		s.Blob, s.Messages = l.Owner.String()+"/"+uuid.Nil.String(), nil
		return nil
	}
	data := codec.Encode(s.Messages)
	id := upload{l.Owner, l.Prefix, sha256.Sum256(data), t.spills}
	t.spills++
	done, ok := t.uploads.segments[id]
	if !ok || t.Now-done.at > int64(state.UploadLife/2) {
		done = uploaded{key: l.Owner.String() + "/" + t.DB.RandomID().String(), at: t.Now}
		if err := t.broker.config.Blobs.Put(t.Ctx, done.key, data); err != nil {
			return txn.Transient(fmt.Errorf("store blob: %w", err))
		}
		if t.uploads.segments == nil {
			t.uploads.segments = map[upload]uploaded{}
		}
		t.uploads.segments[id] = done
	}
	s.Blob, s.Messages = done.key, nil
	return nil
}

// spillValues uploads the blobs that the commit's table items point to.
func (t *tx) spillValues() error {
	if t.dryRun {
		return nil
	}
	return t.spilledValues.Store(t.Tx, t.broker.config.Blobs)
}

// enqueueOutbound stages messages for the transmission queue.
func (t *tx) enqueueOutbound(e *endpoint, messages [][]byte) {
	t.stage(state.OutLaneOf(e.Endpoint), e.Out.Next, messages, true)
	e.Out.Next = e.Out.Next.Then(messages...)
}

// enqueueInbound stages messages for the endpoint's reader.
func (t *tx) enqueueInbound(e *endpoint, messages [][]byte) {
	t.stage(state.InLaneOf(e.Endpoint), dialog.Mark{Sequence: e.In.Next}, messages, false)
	e.Accept(messages)
}
