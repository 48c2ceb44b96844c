// Package wire is the format of what passes between instances.
package wire

import (
	"time"

	"github.com/google/uuid"
)

// PayloadBytes is how much message data one frame carries. A larger message crosses in fragments.
const PayloadBytes = 512 << 10

// MaxAge is the age at which a frame is refused. Tombstones outlast it.
const MaxAge = 14 * 24 * time.Hour

// Frame is what one side of a dialog tells the other. Any frame can be lost or repeated,
// and each can be understood without those before it.
type Frame struct {
	Header  Header
	Content Content
}

// Header is what a forwarder needs, and so is never sealed.
type Header struct {
	Conversation  uuid.UUID `cbor:"1,keyasint"`
	FromInitiator bool      `cbor:"2,keyasint,omitempty"`
	FromService   string    `cbor:"3,keyasint"`
	FromBroker    string    `cbor:"4,keyasint"`
	ToService     string    `cbor:"5,keyasint"`
	// ToBroker is empty until the initiator knows it.
	ToBroker string `cbor:"6,keyasint,omitempty"`
	// SentAt is in Unix nanoseconds, like all times in a frame.
	SentAt int64 `cbor:"7,keyasint"`
	// ReplyTo is the address that the sender claims to have.
	ReplyTo string `cbor:"8,keyasint,omitempty"`
}

// Content is what only the two sides read.
type Content struct {
	Signal Signal `cbor:"1,keyasint"`
	// Open comes with the initiator's frames until it has seen an acknowledgement.
	Open *Open `cbor:"2,keyasint,omitempty"`
	Data *Data `cbor:"3,keyasint,omitempty"`
	// Answer marks a frame that only answers another, and so gets no answer itself.
	Answer bool `cbor:"4,keyasint,omitempty"`
	// Attempt counts the sender's retransmissions. An answer repeats that of the frame it answers.
	Attempt uint32 `cbor:"5,keyasint,omitempty"`
	// Gap, in an answer, says that the frame came ahead of its turn and was dropped.
	Gap bool `cbor:"6,keyasint,omitempty"`
	// Probe marks a frame of no dialog. Its answer has Signal.Error if a dialog would be refused.
	Probe *Probe `cbor:"7,keyasint,omitempty"`
}

// Probe asks whether a dialog could be opened.
type Probe struct {
	Contract string `cbor:"1,keyasint"`
}

// Open is what the target needs to make its endpoint.
type Open struct {
	Contract  string `cbor:"1,keyasint"`
	ExpiresAt int64  `cbor:"2,keyasint,omitempty"`
	Keyed     bool   `cbor:"3,keyasint,omitempty"`
	// Predecessor is the conversation whose messages must be consumed first.
	Predecessor uuid.UUID `cbor:"4,keyasint,omitzero"`
	Key         string    `cbor:"5,keyasint,omitempty"`
}

// Data is consecutive messages, or a fragment of one. With neither it marks where the sender's messages end.
type Data struct {
	First int64 `cbor:"1,keyasint"`
	// Digest is that of all messages before First.
	Digest   Digest    `cbor:"2,keyasint"`
	Messages [][]byte  `cbor:"3,keyasint,omitempty"`
	Fragment *Fragment `cbor:"4,keyasint,omitempty"`
}

// Fragment is part of the encoded message First.
type Fragment struct {
	Offset int `cbor:"1,keyasint"`
	Total  int `cbor:"2,keyasint"`
	// Whole is the digest that includes this message. It keeps fragments of different messages apart.
	Whole Digest `cbor:"3,keyasint"`
	Bytes []byte `cbor:"4,keyasint"`
}

// Signal is the state of a side, which every frame repeats.
type Signal struct {
	// Received and Digest acknowledge all messages that this side has stored.
	Received int64  `cbor:"1,keyasint,omitempty"`
	Digest   Digest `cbor:"2,keyasint,omitzero"`
	// Heard is set once this side has had a frame from the other, and Acked is how far it has seen acknowledgements.
	Heard bool  `cbor:"3,keyasint,omitempty"`
	Acked int64 `cbor:"4,keyasint,omitempty"`
	// End is this side's EndDialog; SawEnd acknowledges the other's.
	End    *End `cbor:"5,keyasint,omitempty"`
	SawEnd bool `cbor:"6,keyasint,omitempty"`
	// Drain asks for an End behind all of the other side's messages.
	Drain bool `cbor:"7,keyasint,omitempty"`
	// Error is the error that this side raises; Failed acknowledges the other's.
	Error  *Error `cbor:"8,keyasint,omitempty"`
	Failed bool   `cbor:"9,keyasint,omitempty"`
	// Closed says that this side is gone for good; SawClosed acknowledges the same of the other.
	Closed    bool `cbor:"10,keyasint,omitempty"`
	SawClosed bool `cbor:"11,keyasint,omitempty"`
	// PartialBytes of message Received have come as fragments, and need not come again. The first release does not send it.
	PartialBytes int `cbor:"12,keyasint,omitempty"`
}

// End is EndDialog.
type End struct {
	// Sequence is the count of messages before it.
	Sequence int64 `cbor:"1,keyasint"`
	// Listening marks the end of a drain: its sender still takes messages.
	Listening bool `cbor:"2,keyasint,omitempty"`
}

// Error is an Error message.
type Error struct {
	Code        int    `cbor:"1,keyasint"`
	Description string `cbor:"2,keyasint"`
	// Sequence is -1 for a broker's error.
	Sequence int64 `cbor:"3,keyasint"`
}
