package seen

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/changefile"
)

// Mark is what the index knows a change by.
type Mark struct {
	changefile.Place
	// Contents is a hash of the table, the op and the images as the source gave them.
	Contents [sha256.Size]byte
}

// MarkOf must be given the event before any column is hidden, so that a change of rules changes no mark.
func MarkOf(event changefile.Event) Mark {
	text := make([]byte, 0, 1024) // most stay on the stack
	for _, name := range []string{event.Database, event.Schema, event.Table} {
		text = appendQuoted(text, name)
	}
	text = append(text, event.Op...)
	for _, image := range [][]byte{event.Before, event.After} {
		text = append(append(text, '>'), compacted(image)...)
	}
	return Mark{event.Place, sha256.Sum256(text)}
}

// appendQuoted is strconv.AppendQuote, and quicker for a name that needs no escape.
func appendQuoted(text []byte, name string) []byte {
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return strconv.AppendQuote(text, name)
	}
	return append(append(append(text, '"'), name...), '"')
}

func compacted(image []byte) []byte {
	var compact bytes.Buffer
	if !slices.ContainsFunc(image, func(c byte) bool { return c <= ' ' }) || json.Compact(&compact, image) != nil {
		return image
	}
	return compact.Bytes()
}

// contents is long enough to tell apart the rows of one place.
type contents [9]byte

func (m Mark) contents() contents { return contents(m.Contents[:]) }

func (m Mark) key(number int) string {
	key, short := append(append(make([]byte, 0, 256), m.Order...), " #"...), m.contents()
	return string(strconv.AppendInt(base64.RawURLEncoding.AppendEncode(key, short[:]), int64(number), 16))
}

// runLength is the most rows of one place that are indexed. The rest count as new whenever they come.
const runLength = 4096

// Pass follows the events of one input. A run is consecutive events that have one place.
//
// Where a place is one row's alone, a known event is a repeat. Where rows share a place, the equal ones are numbered within
// their run, and one with a known number is a repeat only on evidence that the input has gone back, and is not going on
// with a run that an earlier input began. Without evidence it is kept.
type Pass struct {
	// Live says that the events come in the order of the log, so a run that has ended never goes on.
	Live bool
	// Resumed says that the input goes on where an earlier one ended. It holds until the first run ends.
	Resumed bool
	// Order is the place of the present run. A Live pass starts with that of the last event before it.
	Order string

	length int
	// counts has how many of each row the run has had.
	counts map[contents]int
	// replaying says that the input has gone back to before the present run, or to within it.
	replaying, lastRepeated bool
}

// Clone returns a pass that can go on, and leave this one as it is.
func (p Pass) Clone() Pass {
	p.counts = maps.Clone(p.counts)
	return p
}

// Judge takes the first of marks, and may look at the rest. For a repeat it returns the name that the change was shipped under.
// A new change is added to the index under the given name.
func (p *Pass) Judge(ctx context.Context, index *Index, marks []Mark, name Name) (first Name, repeat bool, err error) {
	mark := marks[0]
	if mark.Order == "" {
		return name, false, nil
	}
	if mark.Order != p.Order {
		p.Resumed = p.Resumed && p.Order == ""
		p.Order, p.length, p.replaying = mark.Order, 0, p.lastRepeated || p.Live && !mark.Snapshot
		clear(p.counts)
	}
	if p.length++; p.length > runLength {
		p.lastRepeated = false
		return name, false, nil
	}
	number := 0
	if mark.Shared {
		number = p.counts[mark.contents()]
	}
	key := mark.key(number)
	known, found, err := index.find(ctx, key)
	if repeat = found; found && mark.Shared && !p.replaying {
		repeat, err = p.hasGoneBack(ctx, index, marks, known)
		p.replaying = repeat
	}
	for found && !repeat && err == nil {
		number++
		key = mark.key(number)
		_, found, err = index.find(ctx, key)
	}
	if p.lastRepeated = repeat; mark.Shared {
		if p.counts == nil {
			p.counts = map[contents]int{}
		}
		p.counts[mark.contents()] = number + 1
	}
	if repeat || err != nil {
		return known.Name, repeat, err
	}
	return name, false, index.add(ctx, entry{Key: key, Read: mark.Read, Name: name})
}

// hasGoneBack looks for evidence that the first of marks is the known change, and not a row that is equal to it.
func (p *Pass) hasGoneBack(ctx context.Context, index *Index, marks []Mark, known entry) (bool, error) {
	mark := marks[0]
	if mark.Read != known.Read {
		// The connector read a later place in between, so it has read this one twice.
		latest, err := index.latest(ctx)
		later := latest.Key > known.Key && !strings.HasPrefix(latest.Key, mark.Order+" #")
		return later && known.Read != 0 && known.Read <= latest.Read && latest.Read < mark.Read, err
	}
	if mark.Read%1000 != 0 && !p.Resumed && !p.Live {
		return true, nil // a connector makes no two events in one microsecond
	}
	// The place after this one has come before as well. Among rows that are known to have equals, that can be chance.
	for _, next := range marks {
		if next.Order == "" || next.Order == mark.Order {
			continue
		}
		follower, found, err := index.find(ctx, next.key(0))
		if err != nil || !found || !next.Shared {
			return found, err
		}
		for _, m := range []Mark{mark, next} {
			if _, hasEqual, err := index.find(ctx, m.key(1)); hasEqual || err != nil {
				return false, err
			}
		}
		return follower.Read == next.Read, nil
	}
	return false, nil
}
