package seen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/codec/codectest"
)

func TestEntriesAreEncodedAsTheirTagsSay(t *testing.T) {
	codectest.CheckRecord(t, &entry{Key: "k"},
		func(e *entry) any { return codec.ListOf([]entry{*e}, (*entry).fields) }, func(e *entry) any { return []entry{*e} })
}

func TestAPageComesBackWhateverTheOrderOfItsStreamsAndNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	entries := make([]entry, 500)
	for i := range entries {
		name := Name{Stream: fmt.Sprint(random.IntN(2)), Position: 1 + random.Int64N(9), Fingerprint: random.Uint64()}
		entries[i] = entry{Key: fmt.Sprint(i), Read: random.Int64N(9), Name: name}
	}
	if got, err := unpack(pack(entries)); err != nil || !slices.Equal(got, entries) {
		t.Errorf("got %v and %v, want %v", got, err, entries)
	}
}

func TestNamesAreQuotedAsInStoredMarks(t *testing.T) {
	for c := range 256 {
		for _, name := range []string{string([]byte{'a', byte(c)}), string(rune(c))} {
			if got, want := string(appendQuoted(nil, name)), fmt.Sprintf("%q", name); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}
