package audit

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	positionsPerPage = 1024
	// thisCommit stands for the revision of a change that is entered and not yet committed.
	thisCommit = -1
)

func ledgerPage(stream Stream, position int64) int64 {
	if stream.Timed {
		return position
	}
	return position / positionsPerPage
}

// ledger knows which changes of a stream are stored: it keeps eight bytes for each, in pages by position.
// A page is read only for a position that was covered before, so ordinary shipping reads none.
type ledger struct {
	stream   Stream
	coverage items.Item[coverage]
	changed  bool
	// known has, by mark, the revision of the commit that put the change into the chain. It covers the pages that are read.
	known map[uint64]int64
	read  map[int64]bool
	added map[int64][]byte
}

func coverageKey(sourceID string, stream Stream) items.Key {
	return items.Key{Part: streamsPart + sourceID, ID: idOf(sourceID, stream.Name, stream.Timed)}
}

func openLedger(ctx context.Context, tables items.Tables, sourceID string, stream Stream) (*ledger, error) {
	item, err := streamItems.Get(ctx, tables, coverageKey(sourceID, stream))
	item.Value.Stream, item.Value.Timed = stream.Name, stream.Timed
	return &ledger{stream: stream, coverage: item, known: map[uint64]int64{}, read: map[int64]bool{}, added: map[int64][]byte{}}, err
}

// markOf has an odd multiplier, which gives equal fingerprints at different positions different marks.
// A change that is stored without its pieces has a mark of its own, so that the whole one is no repeat.
func markOf(position int64, fingerprint uint64, incomplete bool) uint64 {
	mark := fingerprint + uint64(position)*0x9E3779B97F4A7C15
	if incomplete {
		return ^mark
	}
	return mark
}

// revisionOf is 0 for a change that has never been stored.
func (l *ledger) revisionOf(ctx context.Context, tables items.Tables, position int64, fingerprint uint64) (int64, error) {
	if _, covered := l.coverage.Value.find(position); !covered {
		return 0, nil
	}
	err := l.readPage(ctx, tables, position)
	return l.known[markOf(position, fingerprint, false)], err
}

func (l *ledger) revisionOfIncomplete(ctx context.Context, tables items.Tables, change Change) (int64, error) {
	err := l.readPage(ctx, tables, change.Position)
	return l.known[markOf(change.Position, change.Fingerprint, true)], err
}

func (l *ledger) readPage(ctx context.Context, tables items.Tables, position int64) error {
	page := ledgerPage(l.stream, position)
	if l.read[page] {
		return nil
	}
	l.learn(l.added[page], thisCommit)
	for item, err := range ledgerItems.List(ctx, tables, ledgerPart+l.coverage.ID, parley.Filter{Prefix: Sortable(page), Limit: 1000}) {
		if err != nil {
			return err
		}
		_, digits, _ := strings.Cut(item.ID, "-")
		revision, _ := strconv.ParseInt(digits, 10, 64) // writes made the id
		l.learn(item.Value, revision)
	}
	l.read[page] = true
	return nil
}

func (l *ledger) learn(marks []byte, revision int64) {
	for ; len(marks) >= 8; marks = marks[8:] {
		l.known[binary.BigEndian.Uint64(marks)] = revision
	}
}

// enter records a change that is new. The position of an incomplete one stays missing.
func (l *ledger) enter(e entry) {
	if l.note(&e); e.Incomplete {
		l.reach(e.Position)
	} else {
		l.coverage.Value.cover(e.Position)
	}
	l.changed = true
}

// note adds a change's mark, under this commit's revision.
func (l *ledger) note(e *entry) {
	mark, page := markOf(e.Position, e.Fingerprint, e.Incomplete), ledgerPage(l.stream, e.Position)
	if l.added[page] = binary.BigEndian.AppendUint64(l.added[page], mark); l.read[page] {
		l.known[mark] = thisCommit
	}
}

// takeReport notes how far the source has got, and whether it is stuck there.
func (l *ledger) takeReport(report Report) {
	var stoppedAt int64
	if l.reach(report.Position); report.Stopped {
		stoppedAt = report.Position + 1
	}
	l.changed, l.coverage.Value.StoppedAt = l.changed || stoppedAt != l.coverage.Value.StoppedAt, stoppedAt
}

// reach notes that the source has shipped all up to a position.
func (l *ledger) reach(position int64) {
	c := &l.coverage.Value
	if i, _ := c.find(position); i == len(c.Spans) && position > c.Reached {
		c.Reached, l.changed = position, true
	}
}

// writes needs a number that no other commit of the source has.
func (l *ledger) writes(revision int64) []parley.Op {
	var ops []parley.Op
	if l.changed {
		ops = append(ops, streamItems.Put(&l.coverage))
	}
	for _, page := range slices.Sorted(maps.Keys(l.added)) {
		key := items.Key{Part: ledgerPart + l.coverage.ID, ID: Sortable(page) + "-" + Sortable(revision)}
		ops = append(ops, ledgerItems.Add(key, l.added[page]))
	}
	return ops
}
