package audit

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// sourceFiling is what one commit adds to one source.
type sourceFiling struct {
	tables  items.Tables
	head    items.Item[source]
	ledgers map[Stream]*ledger
	rows    []newRow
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
		tables: tables, head: head, ledgers: map[Stream]*ledger{},
		uploads: map[string]*items.Item[upload]{}, pieces: map[items.Key][]byte{},
	}, err
}

func (s *sourceFiling) ledgerOf(ctx context.Context, stream Stream) (_ *ledger, err error) {
	if s.ledgers[stream] == nil {
		s.ledgers[stream], err = openLedger(ctx, s.tables, s.head.ID, stream)
	}
	return s.ledgers[stream], err
}

// append gives a row the next ordinal, and adds it to the commit and to the chain.
func (s *sourceFiling) append(e entry, pieces proof.Hash) {
	head := &s.head.Value
	head.Changes++
	head.HighWater, head.LastChange = max(head.HighWater, min(e.Time, head.LastHeard)), e.Time
	e.Ordinal = head.Changes
	s.rows = append(s.rows, newRow{e, head.HighWater, head.LastHeard})
	s.link.add(&e, s.hasher.hash(&e, pieces), e.Incomplete)
}

func (s *sourceFiling) writes(ctx context.Context) ([]parley.Op, error) {
	filings, err := s.fileRows(ctx)
	if err != nil {
		return nil, err
	}
	var ops []parley.Op
	index := commitIndex{After: s.head.Value.Changes - int64(s.link.rows())}
	for _, table := range filings {
		ops = append(ops, table.writes()...)
		s.link.noteChunk(table.firstID)
		index.Chunks = append(index.Chunks, table.indexes...)
	}
	if len(index.Chunks) > 0 && index.size() <= chunkBytes && s.head.Key != journalKey {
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
	return ops, nil
}
