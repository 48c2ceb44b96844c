package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link/flow"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// turn is a job's turn on its link.
type turn = flow.Turn[Job]

// TransmitPending sends the frames that this process's commits have claimed, until no peer has both work and room for it.
// A call waits for one peer at a time, so each call of OnPending needs a call of its own. A failure becomes the dialog's status,
// and the retransmission timer takes over.
func (l *Links) TransmitPending(ctx context.Context) {
	defer l.trust.RenewIfDue(ctx)
	defer func() { l.tickAfter(ctx.Err()) }()
	for ctx.Err() == nil {
		next := l.scheduler.Take()
		if next == nil {
			return
		}
		if reply := next.Work.answer; reply != nil {
			l.acknowledge(ctx, reply, next)
		} else {
			l.warn(ctx, next.Work.handle, l.transmit(ctx, next.Work, next))
		}
		if ctx.Err() != nil {
			next.DropWaiting()
		}
		for _, handle := range next.End() {
			l.warn(ctx, handle, l.config.Amend(ctx, handle, (*dialog.Endpoint).Retransmit))
		}
	}
}

// tickAfter asks for a tick after a failure that no commit has recorded. The claim may have announced no retransmission time.
func (l *Links) tickAfter(err error) {
	if err != nil {
		l.config.OnDue(l.db.Clock.Now())
	}
}

func (l *Links) warn(ctx context.Context, handle uuid.UUID, err error) {
	l.tickAfter(err)
	if err != nil && ctx.Err() == nil {
		l.db.Logger.Warn("could not transmit", "handle", handle, "error", err)
	}
}

// canHang reports whether a frame for the address waits for the far instance itself. Such a frame is never sent by a call that
// has other peers' work to do.
func canHang(address string) bool { return address != routing.Local && !routing.IsQueueURL(address) }

// TransmitStored transmits a segment that a change stream has shown, in case its sender died before doing so.
// Keys of other items are ignored.
func (l *Links) TransmitStored(ctx context.Context, key store.Key) error {
	handle, ok := state.HandleIn(key)
	if !ok || !strings.HasPrefix(key.Sort, state.OutLane) {
		return nil
	}
	found, err := txn.Fetch[state.Segment](ctx, l.db, key)
	if found == nil {
		return txn.Unavailable(err)
	}
	e, err := txn.Fetch[dialog.Endpoint](ctx, l.db, state.EndpointKey(handle))
	if e == nil || found.End.Sequence <= e.Out.Acked.Sequence {
		return txn.Unavailable(err)
	}
	// The wake-up for the retransmission may have died with the sender too.
	if e.Out.RetryAt != 0 {
		l.config.OnDue(txn.TimeOf(e.Out.RetryAt))
	}
	// Until the far side has answered, only claimed transmissions may leave, since Link.Exposure must count each.
	if !e.Peer.Heard || found.End.Sequence > e.Out.Sent.Sequence {
		return nil
	}
	stored := Job{
		handle: handle, peer: peerOf(e.Link), from: found.Start.Sequence, to: found.End.Sequence, bytes: found.End.Bytes - found.Start.Bytes,
		attempt: e.Out.Attempt, repeat: true,
	}
	if canHang(e.Link.Address) {
		l.Enqueue(stored)
		return nil
	}
	return txn.Unavailable(l.transmit(ctx, stored, nil))
}

// transmit sends the frames of one job, unless a later attempt has replaced it. It writes only to record a failure.
// Without a turn, the frames pass the peer's window.
func (l *Links) transmit(ctx context.Context, claimed Job, current *turn) error {
	if err := l.db.CheckRunning(ctx); err != nil {
		return txn.UnlessStopped(err)
	}
	// The time is taken before the read. A frame dated after the state that it shows could outlive the dialog's tombstone.
	now, reading := l.db.Now(), ctx
	var carried *state.Segment
	if fresh := claimed.fresh; fresh != nil && time.Duration(now-fresh.at).Abs() < freshFor {
		now, reading, carried = fresh.at, txn.WithKnown(ctx, fresh.endpoint), &fresh.segment
	}
	e, err := txn.Fetch[dialog.Endpoint](reading, l.db, state.EndpointKey(claimed.handle))
	if e == nil || e.Out.Attempt != claimed.attempt || e.Link.Address == "" || e.Owes() == "" {
		return err
	}
	sender := frameSender{links: l, ctx: ctx, endpoint: e, turn: current, frame: l.frameOf(e, now), carried: carried}
	if err = refusalOf(current); err == nil {
		err = sender.send(state.Run{Lane: state.OutLaneOf(e), From: max(claimed.from, e.Out.Acked.Sequence), To: claimed.to})
	}
	if rest, ok := errors.AsType[turnOver](err); ok {
		claimed.from, claimed.claims, claimed.fresh = rest.from, 0, nil
		l.Enqueue(claimed)
		return nil
	}
	// Missing segments have been acknowledged meanwhile; if they are lost instead, the next claim says so.
	if err == nil || errors.Is(err, errGap) || errors.Is(err, state.ErrMissing) || ctx.Err() != nil {
		return nil
	}
	l.trust.NoteSendFailure(e.Link.Identity, err)
	return l.config.Amend(ctx, claimed.handle, func(failed *dialog.Endpoint) {
		failed.Out.Status, failed.Out.Throttled = trust.ExplainSendFailure(e.Link.Address, err), true
		if sender.sent == 0 && errors.Is(err, transport.ErrNotSent) && failed.Link.Address == e.Link.Address {
			failed.NoteUnsent(claimed.claims)
		}
	})
}

// heldBack is the failure of the latest probe, for a frame that did not leave because of it.
type heldBack struct{ error }

func (heldBack) Is(target error) bool { return target == transport.ErrNotSent }

func refusalOf(current *turn) error {
	if current == nil || current.Refusal == nil {
		return nil
	}
	return heldBack{current.Refusal}
}

// post sends a frame to an address. If the transport brings an answer back, post takes it in and returns its content.
func (l *Links) post(ctx context.Context, frame wire.Frame, link dialog.Link, current *turn) (wire.Content, error) {
	if link.Address == routing.Local {
		answer, err := l.commitFrame(ctx, frame, trust.Origin{Local: true})
		if answer != nil {
			_, err = l.commitFrame(ctx, answer.Frame, trust.Origin{Local: true})
		}
		return wire.Content{}, err
	}
	sealed, err := l.trust.Seal(ctx, frame, link)
	if err != nil {
		return wire.Content{}, errors.Join(transport.ErrNotSent, err)
	}
	answer, err := l.send(ctx, l.parcelOf(frame, link.Address, sealed), current)
	if err != nil || len(answer) == 0 {
		return wire.Content{}, err
	}
	taken, _, err := l.takeFrame(ctx, answer)
	if err != nil {
		// Not wrapped, so that it never matches transport.ErrNotSent: the frame did arrive.
		return wire.Content{}, fmt.Errorf("its answer could not be used: %s", err.Error())
	}
	return taken, nil
}

// send hands a parcel to the transport, and tells the turn what that has shown about the link.
func (l *Links) send(ctx context.Context, parcel transport.Parcel, current *turn) ([]byte, error) {
	if current == nil {
		return l.config.Transport.Send(ctx, parcel)
	}
	current.Leaving()
	answer, err := l.config.Transport.Send(ctx, parcel)
	if _, refused := errors.AsType[*parley.Error](err); refused || err == nil {
		current.Answered()
	} else {
		current.Failed(err)
	}
	return answer, err
}
