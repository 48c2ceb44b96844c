package wire

import (
	"crypto/sha256"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// Form is how the sender gave a body.
type Form uint8

// The forms.
const (
	NoBody Form = iota
	Text
	JSON
	Binary
)

// Message is an application's message. It is encoded once, at send, and those bytes are stored, carried and digested.
type Message struct {
	Type    string            `cbor:"1,keyasint"`
	Form    Form              `cbor:"2,keyasint,omitempty"`
	Body    []byte            `cbor:"3,keyasint,omitempty"`
	Headers map[string]string `cbor:"4,keyasint,omitempty"`
}

// Fields implements codec.Record.
func (m *Message) Fields(f *codec.Fields) {
	f.Text(1, &m.Type)
	f.Byte(2, (*uint8)(&m.Form))
	f.Bytes(3, &m.Body)
	f.Rare(m.Type == "" || len(m.Headers) > 0)
}

// Encode returns the message's bytes.
func (m Message) Encode() []byte { return codec.Encode(&m) }

// DecodeMessage reads what Encode wrote.
func DecodeMessage(encoded []byte) (Message, error) {
	var message Message
	err := codec.Decode("a message", encoded, &message)
	return message, err
}

// Digest sums up all messages of one direction of a dialog so far. Sides that agree on a count but not
// on its digest have different histories, as after a restore from backup.
type Digest [16]byte

// Then is the digest after the encoded messages.
func (d Digest) Then(messages ...[]byte) Digest {
	hash := sha256.New()
	var sum [sha256.Size]byte
	for _, message := range messages {
		hash.Reset()
		hash.Write(d[:])
		hash.Write(message)
		d = Digest(hash.Sum(sum[:0]))
	}
	return d
}
