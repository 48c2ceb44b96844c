package dialog

import (
	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/errnum"
)

// Inheritance is what a keyed dialog leaves to the next one of its key.
type Inheritance struct {
	// Predecessor is the latest conversation of the key that the target is known to have.
	Predecessor uuid.UUID `cbor:"1,keyasint,omitzero"`
	Broker      string    `cbor:"2,keyasint,omitempty"`
	Address     string    `cbor:"3,keyasint,omitempty"`
}

// Inheritance passes on the far broker only while that is known to serve the dialog. A dialog that was given up
// in the middle of failing transmissions lets its successor choose again.
func (e *Endpoint) Inheritance() Inheritance {
	if !e.Peer.Heard {
		return Inheritance{Predecessor: e.Succession.Predecessor}
	}
	serviceGone := e.Failure != nil && e.Failure.Code == -errnum.FarServiceUnknown
	unreachable := e.Failure == nil && e.Peer.EndedAt == 0 && !e.Out.EndAcked
	if serviceGone || unreachable {
		return Inheritance{Predecessor: e.Conversation}
	}
	return Inheritance{Predecessor: e.Conversation, Broker: e.Link.Broker, Address: e.Link.Address}
}

// Link is the successor's way to the other side.
func (l Inheritance) Link(encrypted bool) Link {
	return Link{Broker: l.Broker, BrokerFixed: l.Broker != "", Address: l.Address, Encrypted: encrypted}
}

// Inherit links an initiator that has sent no frame yet to the key's earlier dialogs, and to their far broker.
func (e *Endpoint) Inherit(inheritance Inheritance) {
	e.Succession.Predecessor, e.Succession.Waiting = inheritance.Predecessor, false
	e.Link = inheritance.Link(e.Link.Encrypted)
}

// Hold makes the successor wait until this dialog lets it start.
func (e *Endpoint) Hold(successor *Endpoint) {
	e.Succession.Successor, e.Succession.Holding = successor.Conversation, true
	successor.Succession.Predecessor, successor.Succession.Waiting = e.Conversation, true
}

// Release lets the successor, if it still exists, go ahead.
func (e *Endpoint) Release(successor *Endpoint) {
	e.Succession.Holding = false
	switch {
	case successor == nil:
	case successor.Initiator:
		successor.Inherit(e.Inheritance())
	default:
		successor.Succession.Waiting = false
	}
}

// IdleSince is when a dialog that this side began by key last carried one of its messages. It is 0 for any other.
func (e *Endpoint) IdleSince() int64 {
	if !e.Initiator || e.Succession.Key == "" {
		return 0
	}
	return max(e.CreatedAt, e.Succession.SentAt)
}
