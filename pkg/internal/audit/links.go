package audit

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// rowsPerLink keeps a link within an item.
const rowsPerLink = 10_000

// link is one step of a source's chain. Its id is the revision of the source's head that was written with it.
// Links outlive their rows, so that an old digest can always be followed to the present.
type link struct {
	proof.Step
	// Hash is the chain's after this step.
	Hash proof.Hash `json:"hash"`
	// From is at most the id of any chunk that holds one of its rows, or a later one.
	From string `json:"from"`
	// Rows is a packed rowList.
	Rows []byte `json:"rows"`
}

func (l link) head() proof.Head { return proof.Head{Count: l.Count, Hash: l.Hash} }

// chainPlace is a head, and the id of the link that ends in it.
type chainPlace struct {
	proof.Head
	Link string `json:"link,omitempty"`
}

// linksAfter lists a source's links from a place on.
func linksAfter(ctx context.Context, tables items.Tables, sourceID string, place chainPlace) iter.Seq2[items.Item[link], error] {
	bounds := parley.Filter{Limit: 200}
	if place.Link != "" {
		bounds.From = place.Link + "+"
	}
	return linkItems.List(ctx, tables, linksPart+sourceID, bounds)
}

// rowList says which rows a link covers. It proves nothing: it serves to name a row once the root has shown damage.
type rowList struct {
	Streams []string `cbor:"1,keyasint"`
	Runs    []rowRun `cbor:"2,keyasint"`
	// Hints has the first eight bytes of each row's hash.
	Hints []byte `cbor:"3,keyasint"`
}

// rowRun is rows whose ordinals and positions both count up.
type rowRun struct {
	_                        struct{} `cbor:",toarray"`
	Ordinal, Count, Position int64
	Stream                   int
	Incomplete               bool
}

// listedRow is a row as its link knows it.
type listedRow struct {
	ordinal, position int64
	stream            string
	hint              uint64
	incomplete        bool
}

func hintOf(row proof.Hash) uint64 { return binary.BigEndian.Uint64(row[:]) }

// listed returns what can be read of the link's rows.
func (l link) listed() []listedRow {
	var list rowList
	if items.Unpack("a link", l.Rows, &list) != nil {
		return nil
	}
	var rows []listedRow
	for _, run := range list.Runs {
		for i := int64(0); i < run.Count && len(list.Hints) >= 8 && run.Stream >= 0 && run.Stream < len(list.Streams); i++ {
			hint := binary.BigEndian.Uint64(list.Hints)
			rows = append(rows, listedRow{run.Ordinal + i, run.Position + i, list.Streams[run.Stream], hint, run.Incomplete})
			list.Hints = list.Hints[8:]
		}
	}
	return rows
}

// linkBuilder gathers the rows of the next link.
type linkBuilder struct {
	root proof.Root
	list rowList
	from string
}

func (b *linkBuilder) rows() int { return len(b.list.Hints) / 8 }

func (b *linkBuilder) add(e *entry, hash proof.Hash, incomplete bool) {
	b.root.Add(e.Ordinal, hash)
	b.list.Hints = append(b.list.Hints, hash[:8]...)
	stream := slices.Index(b.list.Streams, e.Stream)
	if stream < 0 {
		stream, b.list.Streams = len(b.list.Streams), append(b.list.Streams, e.Stream)
	}
	if n := len(b.list.Runs); n > 0 {
		run := &b.list.Runs[n-1]
		if run.Stream == stream && run.Incomplete == incomplete && run.Ordinal+run.Count == e.Ordinal && run.Position+run.Count == e.Position {
			run.Count++
			return
		}
	}
	b.list.Runs = append(b.list.Runs, rowRun{Ordinal: e.Ordinal, Count: 1, Position: e.Position, Stream: stream, Incomplete: incomplete})
}

// noteChunk takes the id of each chunk that holds one of the rows.
func (b *linkBuilder) noteChunk(id string) { b.from = min(cmp.Or(b.from, id), id) }

// finish extends the head's chain up to the ordinal count. The head must be put next, and in the same commit.
func (b *linkBuilder) finish(head *items.Item[source], count, received int64) parley.Op {
	step, id := proof.Step{Count: count, Received: received, Root: b.root.Sum()}, Sortable(head.Revision+1)
	next := chainOf(*head).Then(step)
	head.Value.Chain = chainPlace{next, id}
	key := items.Key{Part: linksPart + head.ID, ID: id}
	return linkItems.Add(key, link{Step: step, Hash: next.Hash, From: b.from, Rows: items.Pack(b.list)})
}

func chainOf(head items.Item[source]) proof.Head {
	if head.Value.Chain.Link == "" {
		return proof.Start(head.ID)
	}
	return head.Value.Chain.Head
}

// rowHasher hashes stored rows. The documents are hashed apart, so that they could be erased and the row still be proved.
type rowHasher struct{ proof.Hasher }

// hash takes the hash of a large row's pieces, which is zero for any other row and for one that lacks some.
func (h *rowHasher) hash(e *entry, pieces proof.Hash) proof.Hash {
	documents := h.Start("parley audit documents").Bytes(e.Before).Bytes(e.After).Bytes(e.Origin).Bytes(pieces[:]).Sum()
	large := cmp.Or(e.Large, &Large{-1, -1, -1})
	var incomplete int64
	if e.Incomplete {
		incomplete = 1
	}
	return h.Start("parley audit row").Text(e.Stream).Number(e.Position).Number(int64(e.Fingerprint)).
		Text(e.Database).Text(e.Schema).Text(e.Table).Text(string(e.Op)).Number(e.Time).Text(e.User).Text(e.Transaction).
		Number(large.Before).Number(large.After).Number(large.Origin).Number(incomplete).Bytes(documents[:]).Sum()
}

// hashStored reads a large row's pieces for its hash, and reports whether it lacks any.
func (h *rowHasher) hashStored(ctx context.Context, tables items.Tables, sourceID string, e *entry) (_ proof.Hash, _ bool, err error) {
	var pieces proof.Hash
	if e.Large != nil && !e.Incomplete {
		pieces, err = sumPieces(ctx, tables, sourceID, e, pieceSum{})
	}
	return h.hash(e, pieces), e.Large != nil && pieces == proof.Hash{}, err
}
