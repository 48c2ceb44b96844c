package debezium

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// progress is how far a stream has been shipped. The stream's name is the id of its item.
type progress struct {
	// Position counts the input's changes, and Repeats those of them that were not shipped in this stream.
	Position int64 `json:"position"`
	Repeats  int64 `json:"repeats,omitempty"`
	// Fingerprint is that of the change at Position, in hexadecimal.
	Fingerprint string `json:"fingerprint"`
	// KeyedFrom is the first position that was shipped while the source had a secret. Those before it keep
	// their plain fingerprints, by which the master knows them.
	KeyedFrom int64 `json:"keyed_from,omitempty"`
}

const (
	progressItems items.Table[progress] = audit.ShippedTable
	// trailItems has the fingerprints of each commit's changes, under its stream and last position.
	trailItems items.Table[[]byte] = audit.ShippedTable
)

func hexadecimal(fingerprint uint64) string { return fmt.Sprintf("%016x", fingerprint) }

// recognize finds the stream that the input repeats or continues, or names a new one. It returns how many of the
// input's changes that stream has. The reader stands after the first change, and is read as far as needed.
//
// A stream is named after its first change, so a child that has forgotten it comes to the same name.
func (s *Source) recognize(ctx context.Context, input *reader) (stream items.Item[progress], shipped int64, err error) {
	candidates, next, err := s.streamsFrom(ctx, input.fingerprint(keying{}))
	if secret := s.rules.Secret(); secret != nil && err == nil {
		var keyed []items.Item[progress]
		keyed, next, err = s.streamsFrom(ctx, input.fingerprint(keying{secret, 1}))
		candidates = append(candidates, keyed...)
	}
	if err != nil {
		return stream, 0, err
	}
	stream.Key = next
	slices.SortStableFunc(candidates, func(a, b items.Item[progress]) int { return int(a.Value.Position - b.Value.Position) })
	for _, candidate := range candidates {
		s.standing = candidate // a pipe may go quiet while it is compared
		if err := s.skipTo(ctx, input, candidate.Value.Position); err != nil {
			return stream, 0, err
		}
		wanted := candidate.Value.Fingerprint
		if input.changes < candidate.Value.Position {
			if wanted, err = s.fingerprintAt(ctx, candidate.ID, input.changes); err != nil {
				return stream, 0, err
			}
		}
		if wanted == hexadecimal(input.fingerprint(keying{s.rules.Secret(), candidate.Value.KeyedFrom})) {
			stream, shipped = candidate, input.changes
		}
	}
	if s.rules.Secret() != nil && stream.Value.KeyedFrom == 0 {
		stream.Value.KeyedFrom = stream.Value.Position + 1
	}
	s.standing = stream
	return stream, shipped, nil
}

// streamsFrom lists the streams whose first change has the fingerprint, and names the next of them.
func (s *Source) streamsFrom(ctx context.Context, first uint64) (streams []items.Item[progress], next items.Key, err error) {
	part, root := s.shipper.Part("files"), hexadecimal(first)
	for stream, err := range progressItems.List(ctx, s.shipper.Client, part, parley.Filter{Prefix: root}) {
		if err != nil {
			return nil, next, err
		}
		streams = append(streams, stream)
	}
	return streams, items.Key{Part: part, ID: fmt.Sprintf("%s-%d", root, len(streams)+1)}, nil
}

func (s *Source) skipTo(ctx context.Context, input *reader, position int64) error {
	return s.skipWhile(ctx, input, func() bool { return input.changes < position })
}

// skipWhile stops early at the end of the input or at a bad line, which the reader keeps for later.
func (s *Source) skipWhile(ctx context.Context, input *reader, more func() bool) error {
	return s.await(ctx, func(ctx context.Context) {
		for ctx.Err() == nil && input.Err() == nil && more() {
			if event, err := input.next(); err == nil && event.Op != audit.DDL {
				if s.rules.Observe(&event.Change); input.changes%audit.BatchChanges == 0 {
					s.showProgress(Result{Compared: input.changes})
				}
			}
		}
	})
}

func (s *Source) trailKey(stream string, position int64) items.Key {
	return items.Key{Part: s.shipper.Part("trail#" + stream), ID: audit.Sortable(position)}
}

func (s *Source) fingerprintAt(ctx context.Context, stream string, position int64) (string, error) {
	key := s.trailKey(stream, position)
	for item, err := range trailItems.List(ctx, s.shipper.Client, key.Part, parley.Filter{From: key.ID, Limit: 1}) {
		last, _ := strconv.ParseInt(item.ID, 10, 64) // 0 if damaged
		if offset := int64(len(item.Value)) - 8*(last-position+1); err == nil && last >= position && offset >= 0 {
			return hexadecimal(binary.BigEndian.Uint64(item.Value[offset:])), nil
		}
		return "", err
	}
	return "", nil
}
