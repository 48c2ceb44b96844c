// Package dialog is the state machine of dialog endpoints and conversation groups.
// It does no I/O, reads no clock and draws no random numbers. Times are Unix nanoseconds; 0 is none.
// The exported structs are stored as they are, so their field numbers are part of the format.
package dialog

import (
	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Endpoint is one side of a dialog.
type Endpoint struct {
	Conversation uuid.UUID `cbor:"1,keyasint"`
	Initiator    bool      `cbor:"2,keyasint,omitempty"`
	Service      string    `cbor:"3,keyasint"`
	FarService   string    `cbor:"4,keyasint"`
	Contract     string    `cbor:"5,keyasint"`
	Queue        string    `cbor:"6,keyasint,omitempty"`
	Group        string    `cbor:"7,keyasint,omitempty"`
	Name         string    `cbor:"8,keyasint,omitempty"`
	Priority     int       `cbor:"9,keyasint,omitempty"`
	CreatedAt    int64     `cbor:"10,keyasint"`
	ExpiresAt    int64     `cbor:"11,keyasint,omitempty"`

	Link       Link       `cbor:"12,keyasint,omitzero"`
	Out        Outbound   `cbor:"13,keyasint,omitzero"`
	In         Inbound    `cbor:"14,keyasint,omitzero"`
	Peer       Peer       `cbor:"15,keyasint,omitzero"`
	Succession Succession `cbor:"16,keyasint,omitzero"`
	Timers     Timers     `cbor:"17,keyasint,omitempty"`

	// Ended is set by a local end, after which nothing is read or accepted.
	Ended bool `cbor:"18,keyasint,omitempty"`
	// Draining is set once either side has asked for a drain; DrainAsked, if this one has.
	Draining   bool `cbor:"19,keyasint,omitempty"`
	DrainAsked bool `cbor:"20,keyasint,omitempty"`
	// Failure is the Error that this side got; Raised is the one that it gives the other.
	Failure  *wire.Error `cbor:"21,keyasint,omitempty"`
	FailedAt int64       `cbor:"22,keyasint,omitempty"`
	Raised   *wire.Error `cbor:"23,keyasint,omitempty"`
	ClosedAt int64       `cbor:"24,keyasint,omitempty"`
	// CloseOwed is set while a closed side has yet to tell the other so.
	CloseOwed bool `cbor:"25,keyasint,omitempty"`
	// Swept is set once a closed side's stored messages are deleted.
	Swept bool `cbor:"26,keyasint,omitempty"`
	// ForgetAt is when a target's tombstone can go without letting a replay revive the dialog.
	ForgetAt int64 `cbor:"27,keyasint,omitempty"`
	// DiscardAt is when the dialog of a watch that has fired is ended, read or not.
	DiscardAt int64 `cbor:"30,keyasint,omitempty"`
	// Kept stops a drained dialog from closing itself while its group needs it. Group.Kept names it meanwhile.
	Kept bool `cbor:"31,keyasint,omitempty"`
}

// Link is where the other side is, and how frames to it are protected.
type Link struct {
	// Direct means that both sides are in this instance and change in one commit, with no frames.
	Direct bool `cbor:"1,keyasint,omitempty"`
	// Address is pinned before the first frame leaves.
	Address string `cbor:"2,keyasint,omitempty"`
	Broker  string `cbor:"3,keyasint,omitempty"`
	// BrokerFixed marks a Broker that the caller named or a predecessor left, and not a route.
	BrokerFixed bool `cbor:"4,keyasint,omitempty"`
	// Exposure counts the transmissions that may have reached Address before anything was heard from it.
	// While it is above 0 the dialog keeps that address, or two brokers could each open it.
	Exposure int `cbor:"5,keyasint,omitempty"`
	// Encrypted is what the initiator asked for, and at the target what it got.
	Encrypted bool `cbor:"6,keyasint,omitempty"`
	// Identity is the verified identity of the other side, to which the dialog stays bound.
	Identity string `cbor:"7,keyasint,omitempty"`
	// CertifiedAddress and ClaimedAddress are the other side's return address, from its certificate and its frames.
	CertifiedAddress string `cbor:"8,keyasint,omitempty"`
	ClaimedAddress   string `cbor:"9,keyasint,omitempty"`
}

// Peer is what the other side is known to have done.
type Peer struct {
	Heard bool `cbor:"1,keyasint,omitempty"`
	// HeardUs means that it will never again send a frame that can open the dialog.
	HeardUs bool  `cbor:"2,keyasint,omitempty"`
	EndedAt int64 `cbor:"3,keyasint,omitempty"`
	// Listening means that it ended by a drain, and still takes messages.
	Listening bool `cbor:"4,keyasint,omitempty"`
	Failed    bool `cbor:"5,keyasint,omitempty"`
	Closed    bool `cbor:"6,keyasint,omitempty"`
	// KnowsWeHeard means that it has seen an answer from this side, so a closed side need not report its close.
	KnowsWeHeard bool `cbor:"7,keyasint,omitempty"`
	// Unverified means that nothing has been heard from it since this instance was restored.
	Unverified bool `cbor:"15,keyasint,omitempty"`
}

// Succession chains the dialogs of one key, so that their messages are received in order.
type Succession struct {
	Keyed bool `cbor:"1,keyasint,omitempty"`
	// Key is empty at a target whose initiator is of the first release, which does not send it.
	Key         string    `cbor:"2,keyasint,omitempty"`
	Predecessor uuid.UUID `cbor:"3,keyasint,omitzero"`
	Successor   uuid.UUID `cbor:"4,keyasint,omitzero"`
	// Waiting keeps an initiator's frames back, or a target's messages from readers, until the predecessor allows.
	Waiting bool `cbor:"5,keyasint,omitempty"`
	// Holding is set while the successor is Waiting for this dialog.
	Holding bool `cbor:"6,keyasint,omitempty"`
	// SentAt is when the initiator last sent.
	SentAt int64 `cbor:"7,keyasint,omitempty"`
}

// HandleOf derives a side's handle, so that a frame finds its endpoint in one read.
func HandleOf(conversation uuid.UUID, initiator bool) uuid.UUID {
	if initiator {
		return uuid.NewSHA1(conversation, []byte("initiator"))
	}
	return uuid.NewSHA1(conversation, []byte("target"))
}

// Handle names this side.
func (e *Endpoint) Handle() uuid.UUID { return HandleOf(e.Conversation, e.Initiator) }

// Side is this side's role in the contract.
func (e *Endpoint) Side() catalog.SentBy { return sideOf(e.Initiator) }

// FarSide is the other side's role in the contract.
func (e *Endpoint) FarSide() catalog.SentBy { return sideOf(!e.Initiator) }

func sideOf(initiator bool) catalog.SentBy {
	if initiator {
		return catalog.Initiator
	}
	return catalog.Target
}

// Closed reports whether the dialog is over on this side.
func (e *Endpoint) Closed() bool { return e.ClosedAt != 0 }

// State is the endpoint's state in Service Broker's terms.
func (e *Endpoint) State() parley.DialogState {
	switch {
	case e.Closed():
		return parley.StateClosed
	case e.Failure != nil:
		return parley.StateError
	case e.Ended:
		return parley.StateDisconnectedOutbound
	case e.Peer.EndedAt != 0:
		return parley.StateDisconnectedInbound
	case e.Out.EndSent:
		return parley.StateDisconnectedOutbound
	case e.Initiator && e.Out.Next.Sequence == 0:
		return parley.StateStartedOutbound
	case !e.Initiator && e.In.Next == 0:
		return parley.StateStartedInbound
	}
	return parley.StateConversing
}

// SuccessorMayStart reports whether a successor may stop waiting for this dialog: at the initiator once the target
// has all that it will get, and at the target once all of that is consumed.
func (e *Endpoint) SuccessorMayStart() bool {
	switch {
	case e.Succession.Waiting:
		return false
	case e.Initiator:
		targetKnows := e.Out.EndAcked || e.Peer.Failed || e.Peer.EndedAt != 0 && !e.Peer.Listening
		return e.Closed() || targetKnows && e.Unacknowledged() == 0
	default:
		return e.Ended || !e.hasWaiting() && (e.Peer.EndedAt != 0 || e.Failure != nil)
	}
}

// Now is the due time that means at once.
const Now int64 = 1

// DueAt is when the endpoint next needs attention without any call or frame, or 0.
func (e *Endpoint) DueAt() int64 {
	if e.Closed() && !e.Swept || e.ReadyToClose() || e.Forgettable() {
		return Now
	}
	due := Earliest(e.Out.RetryAt, e.Timers.NextAt())
	if !e.Ended {
		due = Earliest(due, e.DiscardAt)
	}
	if e.canExpire() {
		due = Earliest(due, e.ExpiresAt)
	}
	return due
}

// Earliest is the least of the times that are not 0.
func Earliest(times ...int64) int64 {
	var earliest int64
	for _, at := range times {
		if at != 0 && (earliest == 0 || at < earliest) {
			earliest = at
		}
	}
	return earliest
}
