package image

import (
	"bytes"
	"hash/fnv"
	"slices"
	"strconv"
)

// With these, a filter errs for about one value in 1,700. Filters are stored, so neither they nor the hash may change.
const (
	bytesPerValue = 2
	bitsSet       = 8
	// mostValues bounds a filter's size; beyond it, the filter only errs more often.
	mostValues = 12_000
)

// Filter is a Bloom filter of hashes. An empty one may have anything.
type Filter []byte

// Hash is that of the term in the column with that number.
func (t Term) Hash(column int) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(t)) // a hash takes every write
	return hash.Sum64() + uint64(column)
}

// HashOf is TermOf(value).Hash(column). It makes no term for a whole number, which most keys are.
func HashOf(value []byte, column int) uint64 {
	digits := bytes.TrimRight(value, "0")
	if len(digits) == 0 || value[0] == '0' || slices.ContainsFunc(digits, func(c byte) bool { return c < '0' || c > '9' }) {
		return TermOf(value).Hash(column)
	}
	term := append(append(append(make([]byte, 0, 32), 'n'), digits...), 'e')
	return Term(strconv.AppendInt(term, int64(len(value)-len(digits)), 10)).Hash(column)
}

// NewFilter reorders the hashes.
func NewFilter(hashes []uint64) Filter {
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	f := make(Filter, bytesPerValue*(min(len(hashes), mostValues)+1))
	for _, hash := range hashes {
		for i := range bitsSet {
			at, bit := f.place(hash, i)
			f[at] |= bit
		}
	}
	return f
}

// MayHave is false only for a hash that the filter was not made with.
func (f Filter) MayHave(hash uint64) bool {
	for i := 0; i < bitsSet && len(f) > 0; i++ {
		if at, bit := f.place(hash, i); f[at]&bit == 0 {
			return false
		}
	}
	return true
}

// place is a step of the generator SplitMix64.
func (f Filter) place(hash uint64, step int) (at uint64, bit byte) {
	z := hash + uint64(step+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	z ^= z >> 31
	return z >> 3 % uint64(len(f)), 1 << (z & 7)
}
