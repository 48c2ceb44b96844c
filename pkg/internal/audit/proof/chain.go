// Package proof is the hash chain over a source's stored rows, and the signed digest of its heads. It does no I/O.
// docs/formats.md gives the same construction for anyone who wants to check it with other code.
package proof

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
)

// Hash is a SHA-256 sum. In JSON it is hexadecimal.
type Hash [sha256.Size]byte

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash has 64 hexadecimal digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// Hasher hashes fields so that no two different lists of them give the same bytes. Its zero value is ready.
type Hasher struct{ buffer []byte }

// Start begins a hash. The label keeps the hashes of different things apart.
func (h *Hasher) Start(label string) *Hasher {
	h.buffer = h.buffer[:0]
	return h.Text(label)
}

// Number adds eight bytes, the highest first.
func (h *Hasher) Number(number int64) *Hasher {
	h.buffer = binary.BigEndian.AppendUint64(h.buffer, uint64(number))
	return h
}

// Text adds the length, and then the text.
func (h *Hasher) Text(text string) *Hasher {
	h.buffer = append(h.Number(int64(len(text))).buffer, text...)
	return h
}

// Bytes adds the length, and then the bytes.
func (h *Hasher) Bytes(data []byte) *Hasher {
	h.buffer = append(h.Number(int64(len(data))).buffer, data...)
	return h
}

// Sum ends the hash.
func (h *Hasher) Sum() Hash { return sha256.Sum256(h.buffer) }

// Head stands for all of a source's rows up to the one with the ordinal Count.
type Head struct {
	Count int64 `json:"count"`
	Hash  Hash  `json:"hash"`
}

// Step is what one commit adds to a chain.
type Step struct {
	// Count is the ordinal of its last row.
	Count int64 `json:"count"`
	// Received is when the master got the rows, in Unix microseconds. Retention goes by it.
	Received int64 `json:"received"`
	Root     Hash  `json:"root"`
}

// Start is the head of a source that has no rows. It ties the chain to the source, so that rows cannot be given to another.
func Start(sourceID string) Head {
	return Head{Hash: new(Hasher).Start("parley audit source").Text(sourceID).Sum()}
}

// Then is the head after a step.
func (h Head) Then(step Step) Head {
	next := new(Hasher).Start("parley audit head").Bytes(h.Hash[:]).Number(step.Count).Number(step.Received).Bytes(step.Root[:])
	return Head{Count: step.Count, Hash: next.Sum()}
}

// Root hashes the rows of one step, in their order. Its zero value is ready.
type Root struct {
	sum hash.Hash
	// added is here so that it is not allocated for each row.
	added [8 + sha256.Size]byte
}

// Add takes a row's ordinal and hash.
func (r *Root) Add(ordinal int64, row Hash) {
	if r.sum == nil {
		r.sum = sha256.New()
	}
	binary.BigEndian.PutUint64(r.added[:], uint64(ordinal))
	copy(r.added[8:], row[:])
	r.sum.Write(r.added[:])
}

// Sum is all zeros for a step without rows.
func (r *Root) Sum() (root Hash) {
	if r.sum != nil {
		r.sum.Sum(root[:0])
	}
	return root
}
