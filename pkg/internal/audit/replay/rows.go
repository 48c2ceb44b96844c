package replay

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// identity is a hash of a row's key, or of its whole image. At 128 bits, no two of a table's rows share one by chance.
type identity [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// version is a row as it stands. It names the change that has its image, so a table's memory does not depend on its width.
type version struct {
	image         uint64
	ordinal, time int64
}

// rowSet is the rows of one table.
type rowSet struct {
	first map[identity]version
	// further has the rows that share an identity: equal rows of a table without a key, or two amid a swap of keys.
	further map[identity][]version
}

func newRowSet() rowSet { return rowSet{map[identity]version{}, map[identity][]version{}} }

// identityOf also reports whether the image has the key.
func identityOf(text []byte, key []string) (id identity, keyed bool) {
	if len(key) > 0 {
		if conditions := image.Parse(text).Identify(key); conditions != nil {
			text, keyed = nil, true
			for _, c := range conditions {
				text = append(append(text, c.Terms[0]...), 0xff) // no UTF-8 text has this byte
			}
		}
	}
	return identity{maphash.Bytes(seeds[0], text), maphash.Bytes(seeds[1], text)}, keyed
}

func (s rowSet) add(id identity, change audit.Row) {
	added := version{maphash.Bytes(seeds[0], change.After), change.Ordinal, change.Time.UnixMicro()}
	if _, taken := s.first[id]; taken {
		s.further[id] = append(s.further[id], added)
	} else {
		s.first[id] = added
	}
}

// remove takes the row with that image or else the oldest, since a new column changes an image without a change of the row.
func (s rowSet) remove(id identity, text []byte) (found bool) {
	first, found := s.first[id]
	others := s.further[id]
	if len(others) == 0 {
		delete(s.first, id)
		return found
	}
	hash, at := maphash.Bytes(seeds[0], text), -1
	if first.image != hash {
		at = slices.IndexFunc(others, func(v version) bool { return v.image == hash })
	}
	if at < 0 {
		s.first[id], others = others[0], others[1:]
	} else {
		others = slices.Delete(others, at, at+1)
	}
	if s.further[id] = others; len(others) == 0 {
		delete(s.further, id)
	}
	return true
}

// appendOrdinals keeps only the newest of the rows that share a key, and counts the others.
func (s rowSet) appendOrdinals(ordinals []int64, keyed bool) (_ []int64, doubles int) {
	ordinals = slices.Grow(ordinals, len(s.first))
	for id, first := range s.first {
		others := s.further[id]
		if keyed && len(others) > 0 {
			newest := slices.MaxFunc(others, func(a, b version) int { return cmp.Compare(a.ordinal, b.ordinal) })
			first, doubles, others = newest, doubles+len(others), nil
		}
		ordinals = append(ordinals, first.ordinal)
		for _, other := range others {
			ordinals = append(ordinals, other.ordinal)
		}
	}
	return ordinals, doubles
}
