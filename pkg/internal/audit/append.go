package audit

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// chunkBytes leaves an item room for base64, should the changes not compress at all.
const chunkBytes = 240 << 10

// sourceFiling is what one commit adds to one source.
type sourceFiling struct {
	tables  items.Tables
	head    items.Item[source]
	ledgers map[Stream]*ledger
	series  map[string]*seriesFiling
	uploads map[string]*items.Item[upload]
	pieces  map[items.Key][]byte
	link    linkBuilder
	hasher  rowHasher
	// asked is set if a message wants a receipt.
	asked bool
}

// openSource reads a source's head, which starts as owner if there is none.
func openSource(ctx context.Context, tables items.Tables, key items.Key, owner source) (*sourceFiling, error) {
	head, err := sourceItems.Get(ctx, tables, key)
	if head.Revision == 0 {
		head.Value = owner
	}
	return &sourceFiling{
		tables: tables, head: head, ledgers: map[Stream]*ledger{}, series: map[string]*seriesFiling{},
		uploads: map[string]*items.Item[upload]{}, pieces: map[items.Key][]byte{},
	}, err
}

func (s *sourceFiling) ledgerOf(ctx context.Context, stream Stream) (_ *ledger, err error) {
	if s.ledgers[stream] == nil {
		s.ledgers[stream], err = openLedger(ctx, s.tables, s.head.ID, stream)
	}
	return s.ledgers[stream], err
}

// append gives a row the next ordinal, and adds it to its table's series and to the chain.
func (s *sourceFiling) append(ctx context.Context, e entry, pieces proof.Hash) error {
	table := s.series[e.Table]
	if table == nil {
		item, err := seriesItems.Get(ctx, s.tables, items.Key{Part: tablesPart + s.head.ID, ID: idOf(s.head.ID, e.Table)})
		if err != nil {
			return err
		}
		item.Value.Table = e.Table
		table = &seriesFiling{item: item, changed: item.Revision == 0}
		s.series[e.Table] = table
	}
	head := &s.head.Value
	head.Changes++
	head.HighWater, head.LastChange = max(head.HighWater, min(e.Time, head.LastHeard)), e.Time
	e.Ordinal = head.Changes
	table.add(e, head.HighWater, head.LastHeard)
	s.link.add(&e, s.hasher.hash(&e, pieces), e.Incomplete)
	return nil
}

func (s *sourceFiling) writes() []parley.Op {
	var ops []parley.Op
	index := commitIndex{After: s.head.Value.Changes - int64(s.link.rows())}
	for _, name := range slices.Sorted(maps.Keys(s.series)) {
		table := s.series[name]
		ops = append(ops, table.writes()...)
		s.link.noteChunk(table.firstID)
		index.Chunks = append(index.Chunks, table.indexes...)
	}
	if len(index.Chunks) > 0 && s.head.Key != journalKey {
		ops = append(ops, indexItems.Set(items.Key{Part: indexPart + s.head.ID, ID: Sortable(s.head.Value.Changes)}, items.Pack(index)))
	}
	if s.link.rows() > 0 {
		ops = append(ops, s.link.finish(&s.head, s.head.Value.Changes, s.head.Value.LastHeard))
	}
	ops = append(ops, sourceItems.Put(&s.head))
	for _, l := range s.ledgers {
		ops = append(ops, l.writes(s.head.Revision)...)
	}
	for _, item := range s.uploads {
		ops = append(ops, uploadItems.Put(item))
	}
	for key, piece := range s.pieces {
		ops = append(ops, pieceItems.Set(key, items.Pack(piece)))
	}
	return ops
}

// seriesFiling cuts the rows that one commit adds to a series into chunks.
type seriesFiling struct {
	item    items.Item[series]
	changed bool
	closed  []parley.Op
	indexes []chunkIndex
	firstID string
	// The chunk that is being filled, and the source's high-water time at its last change.
	open      chunk
	entries   []entry
	bytes     int
	highWater int64
}

func (s *seriesFiling) add(e entry, highWater, received int64) {
	size := e.size() + len(e.Stream)
	if s.bytes+size > chunkBytes {
		s.closeChunk()
	}
	if len(s.entries) == 0 {
		s.open = chunk{First: e.Ordinal, Earliest: e.Time}
	}
	s.open.Earliest, s.open.Latest, s.open.Received = min(s.open.Earliest, e.Time), max(s.open.Latest, e.Time), received
	s.entries, s.bytes, s.highWater = append(s.entries, e), s.bytes+size, highWater
}

func (s *seriesFiling) closeChunk() {
	s.widen(&s.item.Value.Behind, s.highWater-s.open.Earliest)
	s.widen(&s.item.Value.Ahead, s.open.Latest-s.highWater)
	id := Sortable(s.highWater) + "-" + Sortable(s.open.First)
	s.indexes = append(s.indexes, indexChunk(id, s.entries))
	s.open.Entries, s.entries, s.bytes = items.Pack(s.entries), s.entries[:0], 0
	s.closed, s.firstID = append(s.closed, chunkItems.Add(items.Key{Part: changesPart + s.item.ID, ID: id}, s.open)), cmp.Or(s.firstID, id)
}

// widen rounds up to a power of two, so that the series' item is seldom rewritten.
func (s *seriesFiling) widen(margin *int64, needed int64) {
	if needed > *margin {
		*margin, s.changed = 1<<max(20, bits.Len64(uint64(needed))), true
	}
}

func (s *seriesFiling) writes() []parley.Op {
	if s.closeChunk(); s.changed {
		return append(s.closed, seriesItems.Put(&s.item))
	}
	return s.closed
}
