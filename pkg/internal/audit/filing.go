package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// A commit takes further messages only within these bounds. Its first always fits.
const (
	commitItems = 60
	commitBytes = 2400 << 10
)

// filing collects the table writes that store a batch's messages in one commit.
type filing struct {
	tables  items.Tables
	now     time.Time
	load    load
	rows    int
	sources map[string]*sourceFiling
	ops     []parley.Op
	// named has the tables of each source, whose names take nameBytes.
	named     map[string]map[string]bool
	nameBytes int
	// hasPieces is set once the commit holds a piece, which nothing can read before it lands.
	hasPieces bool
}

func newFiling(tables items.Tables, now time.Time) *filing {
	return &filing{tables: tables, now: now, sources: map[string]*sourceFiling{}, named: map[string]map[string]bool{}}
}

// file stores a message, or returns false if that must wait for the next commit.
// The commit may then hold work that has to come first.
func (f *filing) file(ctx context.Context, message parley.Received) (bool, error) {
	p, unreadable := readShipment(message.Body())
	if errors.Is(unreadable, parley.ErrUnsupportedFormat) {
		return false, unreadable // it waits for an upgrade, and holds up its own dialog alone
	}
	if unreadable != nil {
		p = shipment{Instance: refuse.Cut(p.Instance, nameBytes)}
	}
	owner := source{Sender: cmp.Or(message.Sender, p.Instance), Unverified: message.Sender == "", Name: p.Source}
	first := len(f.sources) == 0
	if !f.makeRoom(owner.id(), p, unreadable != nil) && !first {
		return false, nil
	}
	s := f.sources[owner.id()]
	if s == nil {
		var err error
		if s, err = openSource(ctx, f.tables, items.Key{Part: sourcesPart, ID: owner.id()}, owner); err != nil {
			return false, err
		}
	}
	if ops, err := s.prepare(ctx, p, f.now); err != nil || len(ops) > 0 {
		if first {
			f.ops = ops
		}
		return false, err
	}
	f.sources[s.head.ID] = s
	s.head.Value.LastHeard = max(s.head.Value.LastHeard, message.EnqueuedAt.UnixMicro())
	if unreadable != nil {
		f.reject(&s.head.Value, message, unreadable)
		return true, nil
	}
	return true, s.file(ctx, p)
}

func (f *filing) makeRoom(sourceID string, p shipment, rejected bool) bool {
	f.load.take(slot{source: sourceID, page: -1}, 3) // the head, a link and an index
	f.load.take(slot{source: sourceID, stream: p.Stream.Name, page: -2}, 1)
	for _, change := range p.Changes {
		f.load.add(sourceID, p.Stream, change)
		f.countTable(sourceID, change.Table)
	}
	if p.Piece != nil || rejected {
		f.load.bytes, f.load.slots = f.load.bytes+pieceBytes, f.load.slots+1
	}
	needsPieces := f.hasPieces && slices.ContainsFunc(p.Changes, func(change Change) bool { return change.Large != nil })
	f.rows, f.hasPieces = f.rows+len(p.Changes), f.hasPieces || p.Piece != nil
	// A chunk is closed early only when it holds more than this, and a piece is larger still.
	const leastFullChunk = chunkBytes - InlineBytes - 8*nameBytes
	return !needsPieces && f.rows <= rowsPerLink && f.load.bytes <= commitBytes && f.nameBytes <= sharedNameBytes &&
		f.load.slots+f.load.bytes/leastFullChunk <= commitItems
}

// countTable takes back the two items that load counts for a table, once the source has so many that they share a series.
func (f *filing) countTable(sourceID, table string) {
	if f.named[sourceID] == nil {
		f.named[sourceID] = map[string]bool{}
	}
	if named := f.named[sourceID]; !named[table] {
		named[table], f.nameBytes = true, f.nameBytes+listedBytes(table)
		if len(named) > seriesPerCommit {
			f.load.slots -= 2
		}
	}
}

func (f *filing) reject(head *source, message parley.Received, cause error) {
	head.noteRejection(cause)
	body := message.Body()
	f.ops = append(f.ops, rejectedItems.Add(items.Key{Part: rejectedPart, ID: Sortable(message.EnqueuedAt.UnixMicro()) + "-" + message.ID},
		rejection{Sender: head.Sender, Time: message.EnqueuedAt, Reason: head.Problem, Body: body[:min(len(body), pieceBytes)]}))
}

func (s *source) noteRejection(cause error) {
	s.Rejected++
	s.Problem = refuse.Cut(cause.Error(), 300)
}

func (f *filing) writes(ctx context.Context) ([]parley.Op, error) {
	ops := f.ops
	for _, s := range f.sources {
		written, err := s.writes(ctx)
		if err != nil {
			return nil, err
		}
		if ops = append(ops, written...); s.asked {
			ops = append(ops, scheduleReceipt(s.head, f.now)...)
		}
	}
	return ops, nil
}

// prepare returns the writes of a commit that must come before the shipment's, if it needs one.
func (s *sourceFiling) prepare(ctx context.Context, p shipment, now time.Time) ([]parley.Op, error) {
	if s.head.Revision == 0 {
		if ops, err := rebuildHead(ctx, s.tables, s.head); len(ops) > 0 || err != nil {
			return ops, err
		}
	}
	if s.link.rows() == 0 && !s.head.Value.chained() {
		return adoptStep(ctx, s.tables, s.head, now)
	}
	return s.refill(ctx, p)
}

func (s *sourceFiling) file(ctx context.Context, p shipment) error {
	s.asked = s.asked || p.Ask
	if p.Report != nil && !p.Stream.Timed {
		l, err := s.ledgerOf(ctx, p.Stream)
		if err != nil {
			return err
		}
		if l.takeReport(*p.Report); p.Ask {
			s.head.Value.Unanswered = &streamReport{p.Stream.Name, *p.Report}
		}
	}
	if p.Piece != nil {
		return s.filePiece(ctx, p)
	}
	s.rows = slices.Grow(s.rows, len(p.Changes))
	for _, change := range p.Changes {
		if err := s.fileChange(ctx, p.Stream, change); err != nil {
			return err
		}
	}
	return nil
}

func (s *sourceFiling) fileChange(ctx context.Context, stream Stream, change Change) error {
	l, err := s.ledgerOf(ctx, stream)
	if err != nil {
		return err
	}
	e := entry{Change: change, Stream: stream.Name}
	var pieces proof.Hash
	revision, err := l.revisionOf(ctx, s.tables, change.Position, change.Fingerprint)
	if err == nil && revision == 0 && change.Large != nil {
		var uploaded items.Item[upload]
		if uploaded, err = uploadItems.Get(ctx, s.tables, uploadKey(s.head.ID, e.piecesPart(s.head.ID))); err == nil {
			pieces, err = sumPieces(ctx, s.tables, s.head.ID, &e, uploaded.Value.Sum)
		}
		if e.Incomplete = pieces == (proof.Hash{}); e.Incomplete && err == nil {
			revision, err = l.revisionOfIncomplete(ctx, s.tables, change)
		}
	}
	if err != nil {
		return err
	}
	if revision != 0 {
		s.head.Value.Repeats++
		return nil
	}
	if l.enter(e); e.Incomplete && stream.Timed {
		// In a counted stream its position shows as missing instead.
		s.head.Value.noteRejection(errors.New("a large change arrived without all its pieces, and is stored without its images"))
	}
	s.append(e, pieces)
	return nil
}
