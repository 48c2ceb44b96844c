package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
)

// largestFlatRow is the most bytes of documents that a flat row shows. It is part of the format: if a writer could choose it,
// any large row could be stripped of its images and still be proved.
const largestFlatRow = 64 << 20

// FlatRow is a row as plain columns, from which its hash can be worked out again. The documents, the key and the context are JSON text.
type FlatRow struct {
	Sender       string `json:"sender" parquet:"sender,dict"`
	Unverified   bool   `json:"unverified" parquet:"unverified"`
	Source       string `json:"source" parquet:"source,dict"`
	Ordinal      int64  `json:"ordinal" parquet:"ordinal"`
	Database     string `json:"database,omitempty" parquet:"database,optional,dict"`
	Schema       string `json:"schema,omitempty" parquet:"schema,optional,dict"`
	Table        string `json:"table" parquet:"table,dict"`
	Op           string `json:"op" parquet:"op,dict"`
	Time         int64  `json:"time" parquet:"time,timestamp(microsecond)"`
	User         string `json:"user,omitempty" parquet:"user,optional,dict"`
	Actor        string `json:"actor,omitempty" parquet:"actor,optional,dict"`
	Transaction  string `json:"transaction,omitempty" parquet:"transaction,optional,plain"`
	Context      string `json:"context,omitempty" parquet:"context,optional,plain"`
	Key          string `json:"key,omitempty" parquet:"key,optional,plain"`
	Before       string `json:"before,omitempty" parquet:"before,optional,plain"`
	After        string `json:"after,omitempty" parquet:"after,optional,plain"`
	Origin       string `json:"origin,omitempty" parquet:"origin,optional,plain"`
	Stream       string `json:"stream" parquet:"stream,dict"`
	Position     int64  `json:"position" parquet:"position"`
	Incomplete   bool   `json:"incomplete" parquet:"incomplete"`
	OmittedBytes int64  `json:"omitted_bytes" parquet:"omitted_bytes"`
	// Proof is a remainder, as JSON.
	Proof string `json:"proof" parquet:"proof,plain"`
}

// remainder is what a row's hash covers and its other columns do not tell. Mostly that is the fingerprint alone.
type remainder struct {
	Fingerprint uint64 `json:"fingerprint,string"`
	Large       *Large `json:"large,omitempty"`
	Incomplete  bool   `json:"incomplete,omitempty"`
	Types       string `json:"types,omitempty"`
	// Pieces is the hash of omitted documents.
	Pieces proof.Hash `json:"pieces,omitzero"`
	// Stored has, by their place in storedRow.texts, those that the columns do not give back byte for byte.
	Stored map[int][]byte `json:"stored,omitempty"`
}

// storedRow is an entry with what its pieces hold.
type storedRow struct {
	entry
	// pieces is zero unless the row is large and has them all. Then large is its three documents, if they are not omitted.
	pieces proof.Hash
	large  [3][]byte
}

func (s *storedRow) texts() [9][]byte {
	return [...][]byte{[]byte(s.Op), []byte(s.Schema), []byte(s.Table), s.Before, s.After, s.Origin, s.large[0], s.large[1], s.large[2]}
}

func (s *storedRow) setTexts(t [9][]byte) {
	s.Op, s.Schema, s.Table, s.Before, s.After, s.Origin, s.large = Op(t[0]), string(t[1]), string(t[2]), t[3], t[4], t[5], [3][]byte(t[6:])
}

func (s *storedRow) flatten(owner proof.SourceHead) FlatRow {
	c := unpackDetails(s.Change)
	rest := remainder{Fingerprint: c.Fingerprint, Large: c.Large, Incomplete: s.Incomplete, Types: c.Types}
	row := FlatRow{
		Sender: owner.Sender, Unverified: owner.Unverified, Source: owner.Source, Ordinal: s.Ordinal,
		Database: c.Database, Schema: c.Schema, Table: c.Table, Op: string(c.Op), Time: c.Time, User: c.User, Actor: c.Actor,
		Transaction: c.Transaction, Key: string(document(c.Key)), Stream: s.Stream, Position: c.Position,
	}
	if c.Context != (Context{}) {
		row.Context = string(items.Encode(c.Context))
	}
	if c.Large != nil {
		c.Before, c.After, c.Origin = s.large[0], s.large[1], s.large[2]
		if row.Incomplete = s.pieces == (proof.Hash{}); !row.Incomplete && c.Large.total() > largestFlatRow {
			row.OmittedBytes, rest.Pieces = c.Large.total(), s.pieces
		}
	}
	row.Before, row.After, row.Origin = string(document(c.Before)), string(document(c.After)), string(document(c.Origin))
	given := row.restore(rest).texts()
	rest.Stored = map[int][]byte{}
	for i, text := range s.texts() {
		if !bytes.Equal(text, given[i]) {
			rest.Stored[i] = append([]byte{}, text...)
		}
	}
	row.Proof = string(items.Encode(rest))
	return row
}

// restore undoes flatten, except for the hash of the pieces.
func (r FlatRow) restore(rest remainder) *storedRow {
	s := &storedRow{entry: entry{Ordinal: r.Ordinal, Stream: r.Stream, Incomplete: rest.Incomplete}}
	c := Change{
		Position: r.Position, Fingerprint: rest.Fingerprint, Database: r.Database, Schema: r.Schema, Table: r.Table, Op: Op(r.Op),
		Time: r.Time, User: r.User, Transaction: r.Transaction, Large: rest.Large, Key: []byte(r.Key), Actor: r.Actor, Types: rest.Types,
	}
	if r.Context != "" {
		_ = json.Unmarshal([]byte(r.Context), &c.Context) // Hash finds that a damaged one does not come back
	}
	if c.Large == nil {
		c.Before, c.After, c.Origin = []byte(r.Before), []byte(r.After), []byte(r.Origin)
	} else {
		s.large = [3][]byte{[]byte(r.Before), []byte(r.After), []byte(r.Origin)}
	}
	s.Change = packDetails(c)
	texts := s.texts()
	for i := range texts {
		if text, given := rest.Stored[i]; given {
			texts[i] = text
		}
	}
	s.setTexts(texts)
	return s
}

var errNotItsColumns = errors.New("its columns disagree with its proof")

// Hash is the row's in its source's chain. It fails unless every column is what the row with that hash shows,
// apart from the sender, the source and the ordinal, which the chain itself covers.
func (r FlatRow) Hash() (proof.Hash, error) {
	var rest remainder
	if json.Unmarshal([]byte(r.Proof), &rest) != nil {
		return proof.Hash{}, errNotItsColumns
	}
	s := r.restore(rest)
	switch {
	case s.Large != nil && min(s.Large.Before, s.Large.After, s.Large.Origin) < 0:
		// In a hash such sizes stand for a row that is not large, which could thus be passed off as an incomplete one.
		return proof.Hash{}, errNotItsColumns
	case s.Large == nil || r.Incomplete:
		s.large = [3][]byte{}
	case s.Large.total() > largestFlatRow:
		s.large, s.pieces = [3][]byte{}, rest.Pieces
	case *s.Large != Large{int64(len(s.large[0])), int64(len(s.large[1])), int64(len(s.large[2]))}:
		return proof.Hash{}, errNotItsColumns
	default:
		var sum pieceSum
		for piece := range slices.Chunk(slices.Concat(s.large[:]...), pieceBytes) {
			sum = sum.then(piece)
		}
		s.pieces = sum.Hash
	}
	if s.flatten(proof.SourceHead{Sender: r.Sender, Unverified: r.Unverified, Source: r.Source}) != r {
		return proof.Hash{}, errNotItsColumns
	}
	return new(rowHasher).hash(&s.entry, s.pieces), nil
}

// Size is about the memory that the row takes.
func (r FlatRow) Size() int {
	const fixed = 400
	return fixed + len(r.Before) + len(r.After) + len(r.Origin) + len(r.Key) + len(r.Context) + len(r.Proof) +
		len(r.Database) + len(r.Schema) + len(r.Table) + len(r.User) + len(r.Actor) + len(r.Transaction) + len(r.Stream)
}
