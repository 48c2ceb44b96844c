package audit

import (
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

// The catalog objects of the audit.
const (
	MasterService    = "//parley/audit/Master"
	SourceService    = "//parley/audit/Source"
	Contract         = catalog.AuditContract
	retentionService = "//parley/audit/Retention"
	messageType      = "//parley/audit/Batch"
	masterQueue      = "parley_audit"
	SourceQueue      = "parley_audit_source"
	// BuiltinName is the name under which the catalog knows Handle.
	BuiltinName = "audit"

	// ShippedTable is the child's table of ship positions.
	ShippedTable = catalog.AuditShippedTable
	masterTable  = catalog.AuditTable
)

// The master's table, by kind of item.
const (
	settingsItems items.Table[Settings]  = masterTable // settingsKey
	sourceItems   items.Table[source]    = masterTable // sourcesPart, by sender and source
	seriesItems   items.Table[series]    = masterTable // tablesPart + source, by seriesName
	streamItems   items.Table[coverage]  = masterTable // streamsPart + source, by stream
	chunkItems    items.Table[chunk]     = masterTable // changesPart + series, by high-water time and ordinal
	ledgerItems   items.Table[[]byte]    = masterTable // ledgerPart + stream, by page and the head's revision
	pieceItems    items.Table[[]byte]    = masterTable // piecesOf a change, by index
	uploadItems   items.Table[upload]    = masterTable // uploadsPart + source, by the part of its pieces
	linkItems     items.Table[link]      = masterTable // linksPart + source, by the head's revision
	indexItems    items.Table[[]byte]    = masterTable // indexPart + source, by a commit's last ordinal
	ancestryItems items.Table[[]byte]    = masterTable // ancestryPart + source, by the id of a deleted chunk
	controlItems  items.Table[control]   = masterTable // controlsPart, by source
	rejectedItems items.Table[rejection] = masterTable // rejectedPart, by time and message
)

const (
	sourcesPart  = "sources"
	rejectedPart = "rejected"
	tablesPart   = "tables#"
	streamsPart  = "streams#"
	changesPart  = "changes#"
	linksPart    = "links#"
	indexPart    = "index#"
	ancestryPart = "ancestry#"
	uploadsPart  = "uploads#"
	controlsPart = "controls"
	ledgerPart   = "ledger#"
)

var settingsKey = items.Key{Part: "settings", ID: "master"}

func piecesOf(sourceID, stream string, position int64, fingerprint uint64) string {
	return "pieces#" + idOf(sourceID, stream, position, fingerprint)
}

// source is the head of all that one sender has shipped under one name. Every commit for it rewrites this item,
// whose revision therefore guards all the others. Times are in Unix microseconds.
type source struct {
	Sender     string `json:"sender"`
	Unverified bool   `json:"unverified,omitempty"`
	// Name is empty where a sender's unreadable messages are counted.
	Name string `json:"name"`
	// Changes is also the ordinal of the last change stored.
	Changes int64 `json:"changes"`
	Repeats int64 `json:"repeats"`
	// HighWater is the latest time of a change so far, but never ahead of the master's clock.
	HighWater  int64  `json:"high_water"`
	LastChange int64  `json:"last_change"`
	LastHeard  int64  `json:"last_heard"`
	Rejected   int64  `json:"rejected,omitempty"`
	Problem    string `json:"problem,omitempty"`
	// SharedRound counts the times that a shared series has had no room for more names.
	SharedRound int `json:"shared_round,omitempty"`

	// Chain is the end of the proof. The rows up to AdoptTo were stored without one, and adoption goes on at the chunk AdoptFrom.
	Chain     chainPlace `json:"chain,omitzero"`
	AdoptTo   int64      `json:"adopt_to,omitempty"`
	AdoptFrom string     `json:"adopt_from,omitempty"`
	// Refilled counts the rows that were put back after they had been removed.
	Refilled int64 `json:"refilled,omitempty"`

	// Receipted is the head in the last receipt, and ReceiptAt its time.
	Receipted  chainPlace    `json:"receipted,omitzero"`
	ReceiptAt  int64         `json:"receipt_at,omitempty"`
	Unanswered *streamReport `json:"unanswered,omitempty"`
}

func (s source) id() string { return idOf(s.Sender, s.Unverified, s.Name) }

// chained is false while rows wait for adoption. The first release writes a head without a chain; one that has
// a chain and claims further rows has been tampered with, and those are never adopted.
func (s source) chained() bool {
	if s.Chain.Link == "" {
		return s.Changes == 0
	}
	return s.Chain.Count >= s.AdoptTo
}

// series is one table of a source, or is shared by those that a commit had too many of. A table can have rows in both kinds.
// Its chunks are keyed by the source's high-water time, which keeps them in shipped order.
// No change lies more than Behind before that key or Ahead after it, so a span of time is a range of keys.
type series struct {
	Table  string `json:"table"`
	Behind int64  `json:"behind"`
	Ahead  int64  `json:"ahead"`
	// Shared numbers the shared series from 1. Such a one has Tables in place of Table.
	Shared int      `json:"shared,omitempty"`
	Tables []string `json:"tables,omitempty"`
	// Refilled marks a further series of the table, which holds the rows that one commit has put back, and has their ordinals.
	Refilled *Span `json:"refilled,omitempty"`
}

// chunk is a run of a series' changes.
type chunk struct {
	// First is the ordinal of its first change.
	First    int64 `json:"first"`
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`
	Received int64 `json:"received"`
	// Entries is packed.
	Entries []byte `json:"entries"`
}

// entry is a stored change. Ordinal counts the changes of a source in the order of their arrival.
type entry struct {
	Change
	Ordinal int64  `cbor:"30,keyasint"`
	Stream  string `cbor:"31,keyasint"`
	// Incomplete marks a large change that came without all its pieces. It stays so; the whole one is stored as another row.
	Incomplete bool `cbor:"32,keyasint,omitempty"`
}

// rejection keeps a message that could not be read, up to the size of a piece.
type rejection struct {
	Sender string    `json:"sender"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Body   []byte    `json:"body"`
}
