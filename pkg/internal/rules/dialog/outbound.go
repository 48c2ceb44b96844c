package dialog

import (
	"encoding/binary"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// The unacknowledged window. It may be passed by one segment.
const (
	WindowMessages = 4096
	WindowBytes    = 8 << 20
)

// MaxRetryDelay caps the doubling delay between retransmissions.
const MaxRetryDelay = time.Minute

const postponement = 5 * time.Second

// fastRetransmits is how often in a row a reported gap is retransmitted at once. After that it waits for the timer.
const fastRetransmits = 3

// closeTries is how often a closed side must have tried before it gives up telling the other. Elapsed time alone would
// also count the time that this instance was down.
const closeTries = 100

// Mark is a position between two messages of one direction: the count, bytes and digest of all before it.
type Mark struct {
	Sequence int64       `cbor:"1,keyasint,omitempty"`
	Bytes    int64       `cbor:"2,keyasint,omitempty"`
	Digest   wire.Digest `cbor:"3,keyasint,omitzero"`
}

// Then is the mark after the encoded messages.
func (m Mark) Then(messages ...[]byte) Mark {
	digest := m.Digest.Then(messages...)
	m = m.ThenUndigested(messages...)
	m.Digest = digest
	return m
}

// ThenUndigested is Then for messages that never cross between instances.
func (m Mark) ThenUndigested(messages ...[]byte) Mark {
	for _, message := range messages {
		m.Sequence++
		m.Bytes += int64(len(message))
	}
	return m
}

// Outbound is the direction in which this side sends.
type Outbound struct {
	// Acked <= Sent <= Next. Sent is how far a transmission has been claimed; it carries no digest.
	Next  Mark `cbor:"1,keyasint,omitzero"`
	Acked Mark `cbor:"2,keyasint,omitzero"`
	Sent  Mark `cbor:"3,keyasint,omitzero"`
	// EndSent puts EndDialog at Next.
	EndSent  bool `cbor:"4,keyasint,omitempty"`
	EndAcked bool `cbor:"5,keyasint,omitempty"`
	// SignalChanged is set while the signal has changed and no frame has been claimed for it.
	SignalChanged bool   `cbor:"6,keyasint,omitempty"`
	Attempt       uint32 `cbor:"7,keyasint,omitempty"`
	Failures      int    `cbor:"8,keyasint,omitempty"`
	// Throttled narrows the window to one segment, so that little piles up for an instance that is down.
	Throttled bool   `cbor:"9,keyasint,omitempty"`
	RetryAt   int64  `cbor:"10,keyasint,omitempty"`
	Status    string `cbor:"11,keyasint,omitempty"`
	// A resend takes over its predecessor's stored messages in place: they stay under the handle Lane,
	// where this dialog's message 0 has position Base. LaneGiven marks the dialog that gave them up.
	Lane      uuid.UUID `cbor:"12,keyasint,omitzero"`
	Base      int64     `cbor:"13,keyasint,omitempty"`
	LaneGiven bool      `cbor:"14,keyasint,omitempty"`
	// PartialBytes of the first unacknowledged message are known to have arrived. It only saves sending them again.
	PartialBytes int `cbor:"15,keyasint,omitempty"`
	// NextFrameAt is when a dialog that gathers its messages may transmit again. It only saves frames.
	NextFrameAt int64 `cbor:"16,keyasint,omitempty"`
}

// Unacknowledged counts the messages in the transmission queue.
func (e *Endpoint) Unacknowledged() int64 {
	if e.Out.LaneGiven || e.Abandoned() {
		return 0
	}
	return e.Out.Next.Sequence - e.Out.Acked.Sequence
}

// Abandoned reports whether this side has given up on what it sent.
func (e *Endpoint) Abandoned() bool { return e.Closed() || e.Ended && e.Raised != nil }

// peerTakesMessages is false once the other side is known to refuse what it has not yet stored.
func (e *Endpoint) peerTakesMessages() bool {
	return e.Failure == nil && !e.Peer.Closed && (e.Peer.EndedAt == 0 || e.Peer.Listening)
}

// CheckSend refuses a send in a state that takes none.
func (e *Endpoint) CheckSend() error {
	if !e.Ended && !e.Out.EndSent && e.peerTakesMessages() {
		return nil
	}
	if e.Failure != nil {
		return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotSend, "dialog %s cannot send in state %s: error %d, %s",
			e.Handle(), e.State(), e.Failure.Code, e.Failure.Description)
	}
	return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotSend, "dialog %s cannot send in state %s", e.Handle(), e.State())
}

// Transmitting reports whether messages, if there are any, should go out.
func (e *Endpoint) Transmitting() bool {
	return !e.Abandoned() && e.peerTakesMessages() && !e.heldBack()
}

func (e *Endpoint) heldBack() bool { return e.Initiator && e.Succession.Waiting }

// peerMayKnow is false for a dialog of which nothing can have reached the other side.
func (e *Endpoint) peerMayKnow() bool { return e.Peer.Heard || e.Link.Exposure > 0 }

// Owes names what the other side has yet to acknowledge: message, end, drain, error, close or check. It is "" for nothing.
func (e *Endpoint) Owes() string {
	switch {
	case e.CloseOwed:
		return parley.TransmissionClose
	case e.Closed() || e.Peer.Closed:
		return ""
	case e.Raised != nil && !e.Peer.Failed && e.peerMayKnow():
		return parley.TransmissionError
	case !e.Transmitting():
		return ""
	case e.Unacknowledged() > 0:
		return parley.TransmissionMessage
	case e.Out.EndSent && !e.Out.EndAcked:
		return parley.TransmissionEnd
	case e.DrainAsked && e.Peer.EndedAt == 0 && !e.Ended:
		return parley.TransmissionDrain
	case e.Peer.Unverified:
		return parley.TransmissionCheck
	}
	return ""
}

// WindowOpen reports whether another segment may be claimed.
func (e *Endpoint) WindowOpen() bool {
	out := e.Out
	inFlight := out.Sent.Sequence - out.Acked.Sequence
	if !e.Transmitting() || out.Sent.Sequence >= out.Next.Sequence || out.Throttled && inFlight > 0 {
		return false
	}
	return inFlight < WindowMessages && out.Sent.Bytes-out.Acked.Bytes < WindowBytes
}

// Claim notes that messages up to the mark are about to be transmitted.
func (e *Endpoint) Claim(upTo Mark) { e.Out.Sent = Mark{Sequence: upTo.Sequence, Bytes: upTo.Bytes} }

// NoteDeparture notes that a frame is about to leave.
func (e *Endpoint) NoteDeparture() {
	e.Out.SignalChanged = false
	if !e.Peer.Heard {
		e.Link.Exposure++
	}
}

// ScheduleRetry keeps the retransmission timer running for exactly as long as something is owed.
func (e *Endpoint) ScheduleRetry(now int64, firstDelay time.Duration) {
	switch {
	case e.Link.Direct || e.Owes() == "":
		e.resetBackoff()
		e.Out.SignalChanged = false
	case e.Out.RetryAt == 0:
		e.Out.RetryAt = now + int64(e.retryDelay(firstDelay))
	}
}

// retryDelay takes up to a quarter off each delay but the first, so that dialogs that failed together do not try again together.
func (e *Endpoint) retryDelay(first time.Duration) time.Duration {
	delay := backoff.Delay(first, MaxRetryDelay, e.Out.Failures)
	if e.Out.Failures == 0 {
		return delay
	}
	jitter := uuid.NewSHA1(e.Conversation, binary.BigEndian.AppendUint32(nil, e.Out.Attempt))[0]
	return delay - delay/4*time.Duration(jitter)/256
}

// PostponeRetry gives a transmission that is making progress more time, if its timer has run out.
func (e *Endpoint) PostponeRetry(now int64) {
	if e.Out.RetryAt != 0 && e.Out.RetryAt <= now {
		e.Out.RetryAt = now + int64(postponement)
	}
}

// resetBackoff resets the back-off, the retransmission timer and the status.
func (e *Endpoint) resetBackoff() {
	e.Out.Failures, e.Out.Throttled, e.Out.RetryAt, e.Out.Status = 0, false, 0, ""
}

// Retransmit starts again from the first unacknowledged message, as a new attempt.
func (e *Endpoint) Retransmit() {
	e.Claim(e.Out.Acked)
	e.Out.Attempt++
	e.Out.Failures++
	e.Out.RetryAt, e.Out.SignalChanged = 0, true
}

// TimeOut retransmits if the timer has run out, and reports whether it had.
func (e *Endpoint) TimeOut(now int64) bool {
	if e.Out.RetryAt == 0 || now < e.Out.RetryAt {
		return false
	}
	if e.CloseOwed && e.Out.Failures > closeTries && now-e.ClosedAt > int64(TombstoneLife) {
		e.CloseOwed = false
		return false
	}
	e.Retransmit()
	e.Out.Throttled = true
	return true
}

// RetransmitGap retransmits at once when the other side has dropped a frame of the current attempt as early.
// Without the attempt, each frame behind one loss would start its own retransmission.
func (e *Endpoint) RetransmitGap(attempt uint32) {
	if attempt == e.Out.Attempt && e.Out.Failures < fastRetransmits && e.Owes() != "" {
		e.Retransmit()
	}
}

// NoteUnsent subtracts from Link.Exposure the transmissions that certainly did not arrive. At 0 the dialog may be routed
// anew.
func (e *Endpoint) NoteUnsent(transmissions int) {
	if !e.Peer.Heard {
		e.Link.Exposure = max(0, e.Link.Exposure-transmissions)
	}
}

// Unpin forgets the chosen address and, unless it was fixed, the broker.
func (e *Endpoint) Unpin() {
	e.Link.Address, e.Link.Exposure = "", 0
	if !e.Link.BrokerFixed {
		e.Link.Broker = ""
	}
}

// Acknowledge takes in the other side's acknowledgement. At is this side's own mark at signal.Received
// when that lies within the transmission queue; otherwise it is not used.
func (e *Endpoint) Acknowledge(signal wire.Signal, at Mark, now int64) {
	switch out := &e.Out; {
	case e.Abandoned():
	case signal.Acked > e.In.Next || signal.Received > out.Next.Sequence:
		e.Fail(ownRestore, peerRestore, now)
	case signal.Closed && signal.Received < out.Acked.Sequence && e.Initiator && e.Ended:
		e.fail(forgotten, now)
	case signal.Received <= out.Acked.Sequence:
	case signal.Digest != at.Digest:
		e.Fail(ownRestore, peerRestore, now)
	default:
		out.Acked, out.PartialBytes = at, 0
		if out.Sent.Sequence < at.Sequence {
			e.Claim(at)
		}
		e.resetBackoff()
	}
}

// RetransmitNow retransmits now, and starts the back-off afresh.
func (e *Endpoint) RetransmitNow() {
	e.Retransmit()
	e.resetBackoff()
}
