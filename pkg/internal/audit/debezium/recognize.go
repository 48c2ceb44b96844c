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
	Position int64 `json:"position"`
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
func (r *run) recognize(ctx context.Context, input *reader) (stream items.Item[progress], shipped int64, err error) {
	candidates, next, err := r.streamsFrom(ctx, input.fingerprint(keying{}))
	if secret := r.rules.Secret(); secret != nil && err == nil {
		var keyed []items.Item[progress]
		keyed, next, err = r.streamsFrom(ctx, input.fingerprint(keying{secret, 1}))
		candidates = append(candidates, keyed...)
	}
	if err != nil {
		return stream, 0, err
	}
	stream.Key = next
	slices.SortStableFunc(candidates, func(a, b items.Item[progress]) int { return int(a.Value.Position - b.Value.Position) })
	for _, candidate := range candidates {
		r.standing = candidate // a pipe may go quiet while it is compared
		if err := r.skipTo(ctx, input, candidate.Value.Position); err != nil {
			return stream, 0, err
		}
		wanted := candidate.Value.Fingerprint
		if input.changes < candidate.Value.Position {
			if wanted, err = r.fingerprintAt(ctx, candidate.ID, input.changes); err != nil {
				return stream, 0, err
			}
		}
		if wanted == hexadecimal(input.fingerprint(keying{r.rules.Secret(), candidate.Value.KeyedFrom})) {
			stream, shipped = candidate, input.changes
		}
	}
	if r.rules.Secret() != nil && stream.Value.KeyedFrom == 0 {
		stream.Value.KeyedFrom = stream.Value.Position + 1
	}
	r.standing = stream
	return stream, shipped, nil
}

// streamsFrom lists the streams whose first change has the fingerprint, and names the next of them.
func (r *run) streamsFrom(ctx context.Context, first uint64) (streams []items.Item[progress], next items.Key, err error) {
	part, root := r.shipper.Part("files"), hexadecimal(first)
	for stream, err := range progressItems.List(ctx, r.shipper.Client, part, parley.Filter{Prefix: root}) {
		if err != nil {
			return nil, next, err
		}
		streams = append(streams, stream)
	}
	return streams, items.Key{Part: part, ID: fmt.Sprintf("%s-%d", root, len(streams)+1)}, nil
}

func (r *run) skipTo(ctx context.Context, input *reader, position int64) error {
	return r.skipWhile(ctx, input, func() bool { return input.changes < position })
}

// skipWhile stops early at the end of the input or at a bad line, which the reader keeps for later.
// A read from a pipe cannot be interrupted, so after an error it is left behind, and the rules must not be used again.
func (r *run) skipWhile(ctx context.Context, input *reader, more func() bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil && input.err == nil && more() {
			change, err := input.next()
			if err != nil {
				return
			}
			if r.rules.Observe(&change); input.changes%audit.BatchChanges == 0 {
				r.showProgress(Result{Compared: input.changes})
			}
		}
	}()
	for {
		select {
		case <-done:
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-r.reportDue:
			if err := r.report(ctx, false); err != nil {
				return err
			}
		}
	}
}

func (r *run) trailKey(stream string, position int64) items.Key {
	return items.Key{Part: r.shipper.Part("trail#" + stream), ID: audit.Sortable(position)}
}

func (r *run) fingerprintAt(ctx context.Context, stream string, position int64) (string, error) {
	key := r.trailKey(stream, position)
	for item, err := range trailItems.List(ctx, r.shipper.Client, key.Part, parley.Filter{From: key.ID, Limit: 1}) {
		last, _ := strconv.ParseInt(item.ID, 10, 64) // 0 if damaged
		if offset := int64(len(item.Value)) - 8*(last-position+1); err == nil && last >= position && offset >= 0 {
			return hexadecimal(binary.BigEndian.Uint64(item.Value[offset:])), nil
		}
		return "", err
	}
	return "", nil
}

// advance returns the ops that move a stream's position past the changes, unless it is there already.
func (r *run) advance(stream *items.Item[progress], changes []audit.Change) []parley.Op {
	var trail []byte
	for _, change := range changes {
		if change.Position > stream.Value.Position {
			trail = binary.BigEndian.AppendUint64(trail, change.Fingerprint)
			stream.Value.Position, stream.Value.Fingerprint = change.Position, hexadecimal(change.Fingerprint)
		}
	}
	if trail == nil {
		return nil
	}
	return []parley.Op{progressItems.Put(stream), trailItems.Add(r.trailKey(stream.ID, stream.Value.Position), trail)}
}
