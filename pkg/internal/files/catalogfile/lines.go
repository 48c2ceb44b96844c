package catalogfile

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// noteJSONLines walks text that is known to be well formed.
func (f *File) noteJSONLines(text []byte) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	line, counted := 1, 0
	var walk func(at place)
	walk = func(at place) {
		token, _ := decoder.Token()
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = int(decoder.InputOffset())
		f.note(at, line)
		if _, isContainer := token.(json.Delim); !isContainer {
			return
		}
		for index := 0; decoder.More(); index++ {
			if token == json.Delim('[') {
				walk(at.element(index))
			} else {
				name, _ := decoder.Token()
				walk(at.member(fmt.Sprint(name)))
			}
		}
		_, _ = decoder.Token()
	}
	walk(place{})
}

// place is where a value lies in a document.
type place struct {
	path  string
	depth int
}

// Only a schema nests deeper than notedDepth, and its mistakes are reported at its first line. A path for each of its values
// would take far more memory than the file.
const (
	notedDepth     = 5
	notedPathBytes = 300
)

func (p place) noted() bool { return p.depth <= notedDepth && len(p.path) <= notedPathBytes }

func (p place) member(name string) place {
	if p.noted() {
		p.path = strictjson.Member(p.path, name)
	}
	return place{p.path, p.depth + 1}
}

func (p place) element(index int) place {
	if p.noted() {
		p.path = strictjson.Element(p.path, index)
	}
	return place{p.path, p.depth + 1}
}

func (f *File) note(at place, line int) {
	if at.noted() && len(f.Lines) < limits.CatalogValues {
		f.Lines[at.path] = line
	}
}
