package dialog

import (
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// Signal is this side's state as every frame reports it.
func (e *Endpoint) Signal() wire.Signal {
	signal := wire.Signal{
		Received:  e.In.Next,
		Digest:    e.In.Digest,
		Heard:     e.Peer.Heard,
		Acked:     e.Out.Acked.Sequence,
		SawEnd:    e.Peer.EndedAt != 0,
		Drain:     e.DrainAsked,
		Error:     e.Raised,
		Failed:    e.Failure != nil,
		Closed:    e.Closed(),
		SawClosed: e.Peer.Closed,
	}
	if e.Accepting() {
		signal.PartialBytes = e.In.PartialBytes
	}
	if e.Out.EndSent && e.Raised == nil {
		signal.End = &wire.End{Sequence: e.Out.Next.Sequence, Listening: !e.Ended}
	}
	return signal
}

// Gone is the answer to a frame for an endpoint that does not exist.
func Gone() wire.Signal { return wire.Signal{Heard: true, Closed: true, SawClosed: true} }

// Hear applies the other side's signal. Call it after Acknowledge and after the frame's data. Frames arrive in any order, so
// a signal only ever moves the state forward.
func (e *Endpoint) Hear(content wire.Content, now int64) {
	signal, peer := content.Signal, &e.Peer
	peer.Heard, peer.Unverified = true, false
	peer.HeardUs = peer.HeardUs || signal.Heard || signal.Closed
	// A target that closes by itself repeats that until it is answered.
	peer.KnowsWeHeard = peer.KnowsWeHeard || signal.SawClosed || signal.Closed && !content.Answer
	peer.Failed = peer.Failed || signal.Failed
	if signal.SawEnd && e.Out.EndSent && !e.Out.EndAcked {
		e.Out.EndAcked = true
		e.resetBackoff()
	}
	if signal.Error != nil {
		e.fail(*signal.Error, now)
	} else if signal.Failed && e.Raised == nil {
		// The other side has had an error from this one, which this one no longer knows of.
		e.fail(ownRestore, now)
	}
	if signal.End != nil {
		e.hearEnd(*signal.End, now)
	}
	if signal.Closed {
		e.hearClosed(now)
	}
	if signal.Drain && e.CheckSend() == nil {
		e.Draining = true
		e.sendEnd()
	}
	e.hearPartial(content)
	if content.Gap {
		e.RetransmitGap(content.Attempt)
	}
	e.settle(now)
}

// hearPartial notes where a large message can resume. Only a gap lowers that, as after a restore of the other side.
func (e *Endpoint) hearPartial(content wire.Content) {
	switch signal, out := content.Signal, &e.Out; {
	case signal.Received != out.Acked.Sequence || e.Unacknowledged() == 0:
	case signal.PartialBytes > out.PartialBytes:
		out.PartialBytes = signal.PartialBytes
		e.resetBackoff()
	case content.Gap:
		out.PartialBytes = signal.PartialBytes
	}
}

func (e *Endpoint) hearEnd(end wire.End, now int64) {
	peer := &e.Peer
	switch {
	case peer.EndedAt != 0:
		peer.Listening = peer.Listening && end.Listening
	case e.Ended:
		// This side takes no more messages, so the end need not wait behind them.
		peer.EndedAt, peer.Listening = now, end.Listening
	case e.Failure == nil && end.Sequence == e.In.Next:
		peer.EndedAt, peer.Listening = now, end.Listening
		e.Draining = e.Draining || end.Listening
		e.In.EndUnread = !e.closesItself()
	}
}

func (e *Endpoint) hearClosed(now int64) {
	e.Peer.Closed, e.Peer.Listening = true, false
	if e.Peer.EndedAt == 0 && !e.Ended {
		e.fail(BrokerError(errnum.FarSideGone, "the far side has closed the dialog or no longer has it"), now)
	}
}

// Supersede tells a target that its dialog's successor has arrived, so that no more will come on this one.
func (e *Endpoint) Supersede(now int64) {
	if e.Accepting() {
		e.Draining = true
		e.hearEnd(wire.End{Sequence: e.In.Next}, now)
	}
}

// SyncDirect brings the two sides of a direct dialog up to date with each other.
func SyncDirect(near, far *Endpoint, now int64) {
	// Two rounds carry a drain, its answering end, and the acknowledgement of that.
	for range 2 {
		for _, pair := range [][2]*Endpoint{{near, far}, {far, near}} {
			// A side that was cleaned up tells nobody, until the other speaks to it.
			if from, to := pair[0], pair[1]; !from.Closed() || from.CloseOwed || to.Owes() != "" {
				to.Hear(wire.Content{Signal: from.Signal()}, now)
			}
		}
	}
}
