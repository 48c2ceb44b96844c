package audit

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// A large change's documents arrive ahead of it, in pieces of pieceBytes and a shorter last one.

// pieceSum is the hash of a change's leading pieces.
type pieceSum struct {
	Count int64      `json:"count"`
	Bytes int64      `json:"bytes"`
	Hash  proof.Hash `json:"hash"`
}

func (s pieceSum) then(piece []byte) pieceSum {
	hash := new(proof.Hasher).Start("parley audit piece").Bytes(s.Hash[:]).Bytes(piece).Sum()
	return pieceSum{s.Count + 1, s.Bytes + int64(len(piece)), hash}
}

// upload lists a change that has pieces, so that retention finds them even if the change never comes.
// Its sum saves reading them all again when it does.
type upload struct {
	Stream      Stream   `json:"stream"`
	Position    int64    `json:"position"`
	Fingerprint uint64   `json:"fingerprint,string"`
	Received    int64    `json:"received"`
	Sum         pieceSum `json:"sum"`
}

func uploadKey(sourceID, piecesPart string) items.Key {
	return items.Key{Part: uploadsPart + sourceID, ID: piecesPart}
}

func (e *entry) piecesPart(sourceID string) string {
	return piecesOf(sourceID, e.Stream, e.Position, e.Fingerprint)
}

// readPieces visits a large row's pieces from the given one on, and reports whether all are there and of the right size.
// It reads none beyond the size that the row claims, so surplus pieces neither change a row nor cost memory.
func readPieces(ctx context.Context, tables items.Tables, sourceID string, e *entry, first int64, visit func([]byte)) (bool, error) {
	total := e.Large.total()
	count, next := (total+pieceBytes-1)/pieceBytes, first
	if next >= count {
		return next == count, nil
	}
	for item, err := range pieceItems.List(ctx, tables, e.piecesPart(sourceID), parley.Filter{From: Sortable(first), To: Sortable(count)}) {
		if err != nil {
			return false, skipDamagedItem(err)
		}
		var piece []byte
		if item.ID != Sortable(next) || items.Unpack("a piece", item.Value, &piece) != nil ||
			int64(len(piece)) != min(pieceBytes, total-next*pieceBytes) {
			return false, nil
		}
		visit(piece)
		next++
	}
	return next == count, nil
}

// sumPieces goes on from a sum of leading pieces. It returns zero if the pieces do not add up to the row.
func sumPieces(ctx context.Context, tables items.Tables, sourceID string, e *entry, sum pieceSum) (proof.Hash, error) {
	whole, err := readPieces(ctx, tables, sourceID, e, sum.Count, func(piece []byte) { sum = sum.then(piece) })
	if !whole || sum.Bytes != e.Large.total() {
		return proof.Hash{}, err
	}
	return sum.Hash, nil
}

// filePiece keeps a piece of a change that is yet to come. Of a stored change it only puts back one that was removed.
func (s *sourceFiling) filePiece(ctx context.Context, p shipment) error {
	l, err := s.ledgerOf(ctx, p.Stream)
	if err != nil {
		return err
	}
	part := piecesOf(s.head.ID, p.Stream.Name, p.Piece.Position, p.Piece.Fingerprint)
	key := items.Key{Part: part, ID: Sortable(int64(p.Piece.Index))}
	revision, err := l.revisionOf(ctx, s.tables, p.Piece.Position, p.Piece.Fingerprint)
	if err != nil {
		return err
	}
	if revision != 0 {
		return s.refillPiece(ctx, p, key, revision)
	}
	if s.uploads[part] == nil {
		item, err := uploadItems.Get(ctx, s.tables, uploadKey(s.head.ID, part))
		if err != nil {
			return err
		}
		s.uploads[part] = &item
	}
	sum := s.uploads[part].Value.Sum
	// The sum covers full pieces in their order, and then one shorter. Otherwise it starts again.
	if int64(p.Piece.Index) != sum.Count || sum.Bytes != sum.Count*pieceBytes {
		sum = pieceSum{}
	}
	if int64(p.Piece.Index) == sum.Count {
		sum = sum.then(p.Piece.Bytes)
	}
	s.uploads[part].Value = upload{p.Stream, p.Piece.Position, p.Piece.Fingerprint, s.head.Value.LastHeard, sum}
	s.pieces[key] = p.Piece.Bytes
	return nil
}
