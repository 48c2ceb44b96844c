package audit

import (
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/audit/items"
)

// A message is bounded so that the master can always store it in one commit.
const (
	messageBytes = 1 << 20
	// messageSlots bounds the items that its tables and ledger pages take.
	messageSlots = 46
)

// shipment is the body of a message: changes, one piece of a large change, or neither as a sign of life.
type shipment struct {
	// Instance is the name that the child claims, used only where no certificate vouches for one.
	Instance string   `cbor:"1,keyasint"`
	Source   string   `cbor:"2,keyasint"`
	Stream   Stream   `cbor:"3,keyasint"`
	Changes  []Change `cbor:"4,keyasint,omitempty"`
	Piece    *piece   `cbor:"5,keyasint,omitempty"`
	// Report is set in a sign of life that says how far the source has got.
	Report *Report `cbor:"6,keyasint,omitempty"`
	// Ask says that the child can take a receipt, and wants one.
	Ask bool `cbor:"7,keyasint,omitempty"`
}

type piece struct {
	Position    int64  `cbor:"1,keyasint"`
	Fingerprint uint64 `cbor:"2,keyasint"`
	Index       uint32 `cbor:"3,keyasint"`
	Bytes       []byte `cbor:"4,keyasint"`
}

func readShipment(body []byte) (shipment, error) {
	var p shipment
	if err := items.Unpack("the message", body, &p); err != nil {
		return p, err
	}
	if err := CheckSource(p.Source); err != nil {
		return p, err
	}
	if p.Stream.Name == "" || max(len(p.Stream.Name), len(p.Instance)) > nameBytes {
		return p, fmt.Errorf("the name of the stream or the instance is missing or has over %d bytes", nameBytes)
	}
	if p.Piece != nil && (len(p.Piece.Bytes) > pieceBytes || len(p.Changes) > 0) {
		return p, errors.New("a piece is too large, or not alone in its message")
	}
	if r := p.Report; r != nil && (r.Position < 0 || r.Position > lastPosition || len(r.Mark) > markBytes) {
		return p, errors.New("a report's position or mark is out of range")
	}
	if p.Piece != nil && (p.Piece.Position < 1 || p.Piece.Position > lastPosition) {
		return p, fmt.Errorf("%d is not a position", p.Piece.Position)
	}
	var whole load
	for _, change := range p.Changes {
		if err := change.Check(); err != nil {
			return p, err
		}
		if noteTables[change.Op] != "" {
			return p, fmt.Errorf("a %s row is not in its reserved table", change.Op)
		}
		if whole.add("", p.Stream, change); change.documentBytes() > InlineBytes || !whole.fitsMessage() {
			return p, errors.New("the message holds more than one commit can store")
		}
	}
	return p, nil
}

// load counts the bytes and items that storing some changes takes.
type load struct {
	bytes, slots int
	taken        map[slot]bool
	// lastPage saves a look-up for most changes.
	lastPage slot
}

type slot struct {
	source, table, stream string
	page                  int64
}

func (l *load) add(source string, stream Stream, change Change) {
	l.bytes += change.size() + len(stream.Name)
	l.take(slot{source: source, table: change.Table}, 2) // a chunk, and the table's entry in the index
	if page := (slot{source: source, stream: stream.Name, page: ledgerPage(stream, change.Position)}); page != l.lastPage {
		l.take(page, 1)
		l.lastPage = page
	}
}

func (l *load) take(s slot, items int) {
	if l.taken == nil {
		l.taken = map[slot]bool{}
	}
	if !l.taken[s] {
		l.taken[s] = true
		l.slots += items
	}
}

func (l *load) fitsMessage() bool { return l.bytes <= messageBytes && l.slots <= messageSlots }

// divide cuts changes into runs that each fit a message. No changes make one empty run.
func divide(stream Stream, changes []Change) [][]Change {
	var runs [][]Change
	var current load
	start := 0
	for i, change := range changes {
		if current.add("", stream, change); !current.fitsMessage() {
			runs, start, current = append(runs, changes[start:i]), i, load{}
			current.add("", stream, change)
		}
	}
	return append(runs, changes[start:])
}
