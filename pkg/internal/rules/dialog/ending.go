package dialog

import (
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// TombstoneLife outlasts wire.MaxAge by a day, which allows for clock skew.
const TombstoneLife = 15 * 24 * time.Hour

// directTombstoneLife is Service Broker's 30 minutes. A direct dialog has no frames that could be replayed, so it needs no
// more.
const directTombstoneLife = 30 * time.Minute

// BrokerError is the Error for one of Service Broker's error numbers.
func BrokerError(number int, description string) wire.Error {
	return wire.Error{Code: -number, Description: refuse.Cut(description, limits.DescriptionChars-1), Sequence: -1}
}

var (
	ownRestore  = BrokerError(errnum.OwnRestore, "this instance was restored from a backup and has lost or reused part of the dialog")
	peerRestore = BrokerError(errnum.FarRestore, "the far instance was restored from a backup and has lost or reused part of the dialog")
	expired     = BrokerError(errnum.LifetimeExpired, "the dialog's lifetime has run out")
)

// fail changes nothing once the dialog has failed or closed, or the other side has finished with it.
func (e *Endpoint) fail(failure wire.Error, now int64) bool {
	if !e.canFail() {
		return false
	}
	e.Failure, e.FailedAt, e.In.ErrorUnread = &failure, now, !e.Ended
	return true
}

func (e *Endpoint) canFail() bool {
	return e.Failure == nil && !e.Closed() && (e.Peer.EndedAt == 0 || e.Peer.Listening)
}

// Fail ends the dialog with a broker's error: own for this side's reader, and far for the other side's.
func (e *Endpoint) Fail(own, far wire.Error, now int64) {
	if e.fail(own, now) && e.Raised == nil {
		e.Raised, e.Out.SignalChanged = &far, true
	}
	e.settle(now)
}

func (e *Endpoint) canExpire() bool { return e.ExpiresAt != 0 && e.canFail() }

// Expire fails the dialog if its lifetime has run out.
func (e *Endpoint) Expire(now int64) {
	if e.canExpire() && now >= e.ExpiresAt {
		e.Fail(expired, expired, now)
	}
}

// CheckEnd refuses to end a side twice.
func (e *Endpoint) CheckEnd() error {
	if e.Ended {
		return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotEnd, "dialog %s has already been ended; it is %s", e.Handle(), e.State())
	}
	return nil
}

// Stranded counts the messages that the other side will now never take.
func (e *Endpoint) Stranded() int64 {
	if e.peerTakesMessages() {
		return 0
	}
	return e.Unacknowledged()
}

// End ends this side. EndDialog follows its messages, unless the other side has ended or failed first.
func (e *Endpoint) End(now int64) {
	unused := e.State() == parley.StateStartedOutbound
	e.stopReading()
	switch {
	case unused:
		e.close(now)
	case e.peerTakesMessages():
		e.sendEnd()
	}
	e.settle(now)
}

// EndWithError ends this side, and gives up its unacknowledged messages in favour of an Error.
func (e *Endpoint) EndWithError(cause parley.DialogError, now int64) {
	if !e.peerTakesMessages() {
		e.End(now)
		return
	}
	e.stopReading()
	e.Raised, e.Out.SignalChanged = &wire.Error{Code: cause.Code, Description: cause.Description, Sequence: e.Out.Next.Sequence}, true
	if !e.peerMayKnow() {
		e.close(now)
	}
	e.settle(now)
}

// Cleanup closes this side and tells nobody.
func (e *Endpoint) Cleanup(now int64) {
	e.stopReading()
	e.close(now)
	e.CloseOwed = false
	e.settle(now)
}

// Reject closes a target that may not be opened. Its tombstone gives every repeat of the opening frame the same error.
func (e *Endpoint) Reject(cause wire.Error, now int64) {
	e.Raised = &cause
	e.Cleanup(now)
}

// Drain starts an end that drops nothing. The initiator of a keyed dialog stops sending at once, since
// a successor takes its next message; any other side asks its peer to stop, and can still reply meanwhile.
func (e *Endpoint) Drain(now int64) error {
	switch {
	case e.Failure != nil:
		return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotEnd, "dialog %s has failed with error %d, so it cannot drain; end it",
			e.Handle(), e.Failure.Code)
	case e.State() == parley.StateStartedOutbound:
		e.End(now)
	case e.Draining || e.Peer.EndedAt != 0:
		e.Draining = true
	case e.Initiator && e.Succession.Keyed:
		e.Draining = true
		e.sendEnd()
	default:
		e.Draining, e.DrainAsked, e.Out.SignalChanged = true, true, true
	}
	return nil
}

// Resend closes a keyed dialog and returns a successor that takes over its unacknowledged messages.
// With none to take over it returns nil.
func (e *Endpoint) Resend(conversation uuid.UUID, now int64) *Endpoint {
	var successor *Endpoint
	if count := e.Unacknowledged(); count > 0 {
		out := e.Out
		start := Mark{Bytes: out.Acked.Bytes, Digest: out.Acked.Digest}
		successor = &Endpoint{
			Conversation: conversation, Initiator: true, Service: e.Service, FarService: e.FarService, Contract: e.Contract,
			Queue: e.Queue, Group: e.Group, Priority: e.Priority, CreatedAt: now,
			Link:       e.Inheritance().Link(e.Link.Encrypted),
			Succession: Succession{Keyed: true, Key: e.Succession.Key},
			Out: Outbound{
				Next:  Mark{Sequence: count, Bytes: out.Next.Bytes, Digest: out.Next.Digest},
				Acked: start, Lane: e.LaneOwner(), Base: out.Base + out.Acked.Sequence,
			},
		}
		successor.Claim(start)
		e.Out.LaneGiven = true
	}
	e.stopReading()
	e.close(now)
	e.settle(now)
	return successor
}

// LaneOwner is the handle under which this side's sent messages are stored.
func (e *Endpoint) LaneOwner() uuid.UUID {
	if e.Out.Lane != uuid.Nil {
		return e.Out.Lane
	}
	return e.Handle()
}

func (e *Endpoint) closesItself() bool { return e.Succession.Keyed && e.Draining && e.Stranded() == 0 }

// Drained reports whether a keyed dialog has heard the far side's end of a drain, so that it will close itself.
func (e *Endpoint) Drained() bool {
	return e.closesItself() && !e.Ended && e.Failure == nil && e.Peer.EndedAt != 0
}

// Lingering reports whether a drained dialog stays open for a timer, or for its group. It closes itself afterwards.
func (e *Endpoint) Lingering() bool { return e.Drained() && (len(e.Timers) > 0 || e.Kept) }

// ReadyToClose reports whether a drained, keyed dialog has nothing left to read or wait for, and should be ended for its user.
func (e *Endpoint) ReadyToClose() bool {
	return e.Drained() && !e.Lingering() && !e.hasWaiting() && !e.Succession.Waiting
}

func (e *Endpoint) sendEnd() {
	if !e.Out.EndSent {
		e.Out.EndSent, e.Out.SignalChanged = true, true
	}
}

func (e *Endpoint) stopReading() {
	e.Ended, e.Timers, e.In.EndUnread, e.In.ErrorUnread = true, nil, false, false
}

func (e *Endpoint) close(now int64) {
	if !e.Closed() {
		e.ClosedAt, e.CloseOwed = now, e.peerMayKnow()
		e.resetBackoff()
		e.Out.SignalChanged = true
	}
}

// settle closes an ended side once it waits for nothing more. A closed target's tombstone gets its expiry only once the
// initiator can no longer send an opening frame.
func (e *Endpoint) settle(now int64) {
	flushed := e.Peer.EndedAt != 0 && e.Out.EndAcked
	if e.Ended && (flushed || !e.peerTakesMessages()) {
		e.close(now)
	}
	if e.Peer.KnowsWeHeard || e.Peer.Closed && !e.Initiator {
		e.CloseOwed = false
	}
	if e.Closed() && !e.Initiator && e.ForgetAt == 0 && (e.Peer.HeardUs || e.Link.Direct) {
		e.ForgetAt = now + int64(TombstoneLife)
		if e.Link.Direct && !e.Succession.Keyed {
			e.ForgetAt = now + int64(directTombstoneLife)
		}
	}
}

// Finished reports whether a closed side has nothing left to send, delete or release.
func (e *Endpoint) Finished() bool {
	return e.Closed() && e.Swept && !e.CloseOwed && !e.Succession.Holding && !e.Succession.Waiting
}

// Forgettable reports whether the endpoint can be deleted now, which holds for a finished initiator.
func (e *Endpoint) Forgettable() bool { return e.Initiator && e.Finished() }
