// Package audit is central auditing: children ship their databases' row changes, and a master stores each once.
// It uses the broker as any application would, through sends by key, application tables and a handler.
package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Op is what happened to a row or a table.
type Op string

// The operations.
const (
	Insert   Op = "insert"
	Update   Op = "update"
	Delete   Op = "delete"
	Truncate Op = "truncate"
	// Snapshot is a row as it stood when its table was read whole.
	Snapshot Op = "snapshot"
	// BeginSnapshot precedes those rows. Whoever rebuilds the table empties it here.
	BeginSnapshot Op = "begin_snapshot"
	// Gap says that changes of a table may be missing. Its image after is a GapDetail.
	Gap Op = "gap"
	// DDL is a change of a table's shape, or of what is captured of it.
	DDL Op = "ddl"
)

// Ops lists the operations.
var Ops = []Op{Insert, Update, Delete, Truncate, Snapshot, BeginSnapshot, Gap, DDL}

// Empties reports whether a table has no rows after the operation.
func (o Op) Empties() bool { return o == Truncate || o == BeginSnapshot }

// IsNote reports whether the operation is about a table or its capture, and not about rows.
func (o Op) IsNote() bool { return o == Gap || o == DDL }

const (
	nameBytes = 512
	// InlineBytes is the most that a change's documents hold before they are sent and stored in pieces.
	InlineBytes = 100 << 10
	pieceBytes  = 200 << 10
	// changeOverhead covers a change's numbers, its field tags and its ledger entry.
	changeOverhead = 128
	lastPosition   = 1 << 53
)

// lastTime is the last that RFC 3339 can show.
var lastTime = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC).UnixMicro()

// Stream is a sequence of changes within a source, such as one file.
type Stream struct {
	Name string `cbor:"1,keyasint"`
	// Timed streams have Unix seconds for positions, which repeat and skip. All others count from 1.
	Timed bool `cbor:"2,keyasint,omitempty"`
}

// Change is one row change, as it is shipped and stored.
type Change struct {
	// The master stores one change for each Position and Fingerprint of a stream. The fingerprint tells
	// a repeat from another change that a restored child or database has given the same position.
	Position    int64  `cbor:"1,keyasint"`
	Fingerprint uint64 `cbor:"2,keyasint"`

	Database string `cbor:"3,keyasint,omitempty"`
	Schema   string `cbor:"4,keyasint,omitempty"`
	Table    string `cbor:"5,keyasint"`
	Op       Op     `cbor:"6,keyasint"`
	// Time is in Unix microseconds.
	Time        int64  `cbor:"7,keyasint"`
	User        string `cbor:"8,keyasint,omitempty"`
	Transaction string `cbor:"9,keyasint,omitempty"`

	// The documents are JSON that is never parsed on the way, so numbers stay exact.
	// Origin is whatever else the source says of the change, such as its place in a log.
	Before []byte `cbor:"10,keyasint,omitempty"`
	After  []byte `cbor:"11,keyasint,omitempty"`
	Origin []byte `cbor:"12,keyasint,omitempty"`
	// Large replaces documents that are in pieces.
	Large *Large `cbor:"13,keyasint,omitempty"`

	// Key is a JSON object with the row's key columns, and Actor is who the application says has acted.
	// Types is the id of the ddl row that has the types of the columns. These four are shipped within Origin; see packDetails.
	Key     []byte  `cbor:"-"`
	Actor   string  `cbor:"-"`
	Context Context `cbor:"-"`
	Types   string  `cbor:"-"`
}

// Large has the sizes of a change's documents, whose bytes follow one another through its pieces.
type Large struct {
	Before int64 `cbor:"1,keyasint,omitempty"`
	After  int64 `cbor:"2,keyasint,omitempty"`
	Origin int64 `cbor:"3,keyasint,omitempty"`
}

func (l Large) total() int64 { return l.Before + l.After + l.Origin }

func (l Large) possible() bool {
	const largestDocument = 1 << 32
	return min(l.Before, l.After, l.Origin) >= 0 && max(l.Before, l.After, l.Origin) <= largestDocument
}

func (c Change) documentBytes() int { return len(c.Before) + len(c.After) + len(c.Origin) }

// detailBytes is about what packDetails will add.
func (c Change) detailBytes() int {
	const names = 100
	size := len(c.Key) + len(c.Actor) + len(c.Context.Role) + len(c.Context.Application) + len(c.Context.Client) + len(c.Context.Reason)
	if size += len(c.Types); size == 0 {
		return 0
	}
	return size + names
}

// size is an upper bound on the encoded change.
func (c Change) size() int {
	return changeOverhead + c.documentBytes() + c.detailBytes() +
		len(c.Database) + len(c.Schema) + len(c.Table) + len(c.User) + len(c.Transaction)
}

// Check says why the master would not store the change.
func (c Change) Check() error {
	for _, name := range []string{c.Database, c.Schema, c.Table, c.User, c.Transaction} {
		if len(name) > nameBytes || !utf8.ValidString(name) {
			return fmt.Errorf("the name %.40q is not UTF-8 text of at most %d bytes", name, nameBytes)
		}
	}
	switch large := c.Large; {
	case c.Table == "":
		return errors.New("the change names no table")
	case !slices.Contains(Ops, c.Op):
		return fmt.Errorf("%.40q is not an operation", c.Op)
	case c.Time < 0 || c.Time > lastTime:
		return errors.New("the change's time is not between the years 1970 and 9999")
	case c.Position < 1 || c.Position > lastPosition:
		return fmt.Errorf("%d is not a position", c.Position)
	case large != nil && (large.total() == 0 || !large.possible()):
		return errors.New("the change gives an impossible size")
	}
	return nil
}

// CheckSource says what is wrong with the name of a source.
func CheckSource(name string) error {
	if name == "" || utf8.RuneCountInString(name) > 100 || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unicode.IsControl) || strings.TrimSpace(name) != name {
		return fmt.Errorf("%.120q cannot name a source: use 1 to 100 characters, with no control character and no space at either end",
			name)
	}
	return nil
}
