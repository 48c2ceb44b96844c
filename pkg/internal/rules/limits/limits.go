// Package limits holds the published limits, which are the same in every home.
package limits

import (
	"bytes"
	"time"
)

// The limits of a call.
const (
	BodyBytes         = 4 << 20
	RequestBytes      = 11 << 19 // 5.5 MiB, measured by EscapedSize
	MessagesPerCall   = 1000
	HeaderBytes       = 8 << 10
	StateBytes        = 64 << 10
	ItemBytes         = 350 << 10
	CatalogBytes      = 2 << 20
	Nesting           = 256
	NameChars         = 128
	FarNameChars      = 256
	ShortNameBytes    = 64 // dialog and timer names, many of which share one stored item
	DescriptionChars  = 3000
	IdempotencyBytes  = 256
	DialogsPerReceive = 10
	DialogsPerGroup   = 1000
	DialogsWithState  = 32 // in a batch; a larger group has states only for the dialogs that were read
	Timers            = 32
	Wait              = 20 * time.Second
	Lease             = 12 * time.Hour
	Seconds           = 1<<31 - 1
)

// The most that a request holds in all of its own lists, and in all of its maps, such as headers. Bodies, items and state do not count.
const (
	RequestElements = 5000
	RequestMembers  = 100_000
	// CatalogValues bounds both for a catalog.
	CatalogValues = 300_000
)

// SchemaSteps is the work allowed for checking a body against a JSON Schema. A step is about one subschema applied to one value.
// It is a count and not a time, so that the sender and the receiver agree.
func SchemaSteps(bodyBytes int) int { return min(20_000+50*bodyBytes, 20_000_000) }

// AnswerMessageBytes is the room for messages in an answer, measured by EscapedSize.
// It holds the largest body as base64, and leaves the rest of Lambda's 6 MiB to state, dialogs and results.
const AnswerMessageBytes = 5_650_000

// EscapedSize is the length of JSON text once it is itself written as a JSON string,
// which is how Lambda carries requests and answers.
func EscapedSize(text []byte) int {
	size := len(text)
	for _, doubled := range []byte{'"', '\\', '\n', '\r', '\t'} {
		size += bytes.Count(text, []byte{doubled})
	}
	return size + 3*(bytes.Count(text, []byte("\u2028"))+bytes.Count(text, []byte("\u2029")))
}
