package seen

import (
	"fmt"
	"testing"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/codec/codectest"
)

func TestEntriesAreEncodedAsTheirTagsSay(t *testing.T) {
	codectest.CheckRecord(t, &entry{Key: "k", Name: Name{Stream: "s"}},
		func(e *entry) any { return codec.ListOf([]entry{*e}, (*entry).fields) }, func(e *entry) any { return []entry{*e} })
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
