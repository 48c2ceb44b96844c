package seen

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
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
	text := fmt.Appendf(make([]byte, 0, 100+len(event.Before)+len(event.After)),
		"%q%q%q%s", event.Database, event.Schema, event.Table, event.Op)
	for _, image := range [][]byte{event.Before, event.After} {
		whole := bytes.NewBuffer(append(text, '>'))
		if !bytes.ContainsAny(image, " \t\r\n") || json.Compact(whole, image) != nil {
			whole.Write(image)
		}
		text = whole.Bytes()
	}
	return Mark{event.Place, sha256.Sum256(text)}
}

// contents is long enough to tell apart the rows of one place.
func (m Mark) contents() string { return base64.RawURLEncoding.EncodeToString(m.Contents[:9]) }

func (m Mark) key(number int) string {
	return m.Order + " #" + m.contents() + strconv.FormatInt(int64(number), 16)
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
	counts map[string]int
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
	known, found, err := index.find(ctx, mark.key(number))
	if repeat = found; found && mark.Shared && !p.replaying {
		repeat, err = p.hasGoneBack(ctx, index, marks, known)
		p.replaying = repeat
	}
	for found && !repeat && err == nil {
		number++
		_, found, err = index.find(ctx, mark.key(number))
	}
	if p.lastRepeated = repeat; mark.Shared {
		if p.counts == nil {
			p.counts = map[string]int{}
		}
		p.counts[mark.contents()] = number + 1
	}
	if repeat || err != nil {
		return known.Name, repeat, err
	}
	return name, false, index.add(ctx, entry{mark.key(number), mark.Read, name})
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
