package link

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// TransmitPending sends the frames that this process's commits have claimed, until none is left.
// Several calls work side by side. A failure becomes the dialog's status, and the retransmission timer takes over.
func (l *Links) TransmitPending(ctx context.Context) {
	defer l.trust.RenewIfDue(ctx)
	for ctx.Err() == nil {
		claimed, ok := l.outbox.take()
		if !ok {
			return
		}
		if err := l.transmit(ctx, claimed); err != nil && ctx.Err() == nil {
			l.db.Logger.Warn("could not transmit", "handle", claimed.Handle, "error", err)
		}
		l.outbox.done(claimed)
	}
}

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
	return txn.Unavailable(l.transmit(ctx, Job{Handle: handle, From: found.Start.Sequence, To: found.End.Sequence, Attempt: e.Out.Attempt}))
}

// transmit sends the frames of one job, unless a later attempt has replaced it. It writes only to record a failure.
func (l *Links) transmit(ctx context.Context, claimed Job) error {
	if err := l.db.CheckRunning(ctx); err != nil {
		return txn.UnlessStopped(err)
	}
	// The time is taken before the read. A frame dated after the state that it shows could outlive the dialog's tombstone.
	now := l.db.Now()
	e, err := txn.Fetch[dialog.Endpoint](ctx, l.db, state.EndpointKey(claimed.Handle))
	if e == nil || e.Out.Attempt != claimed.Attempt || e.Link.Address == "" || e.Owes() == "" {
		return err
	}
	sender := frameSender{links: l, ctx: ctx, endpoint: e, frame: l.frameOf(e, now)}
	err = sender.send(state.Run{Lane: state.OutLaneOf(e), From: max(claimed.From, e.Out.Acked.Sequence), To: claimed.To})
	// Missing segments have been acknowledged meanwhile; if they are lost instead, the next claim says so.
	if err == nil || errors.Is(err, state.ErrMissing) || ctx.Err() != nil {
		return nil
	}
	l.trust.NoteSendFailure(e.Link.Identity, err)
	return l.config.Amend(ctx, claimed.Handle, func(failed *dialog.Endpoint) {
		failed.Out.Status, failed.Out.Throttled = trust.ExplainSendFailure(e.Link.Address, err), true
		if sender.sent == 0 && errors.Is(err, transport.ErrNotSent) && failed.Link.Address == e.Link.Address {
			failed.NoteUnsent(claimed.Claims)
		}
	})
}

// post sends a frame to an address, and takes in the answer if the transport brings one back.
func (l *Links) post(ctx context.Context, frame wire.Frame, link dialog.Link) error {
	if link.Address == routing.Local {
		answer, err := l.commitFrame(ctx, frame, trust.Origin{Local: true})
		if answer != nil {
			_, err = l.commitFrame(ctx, answer.Frame, trust.Origin{Local: true})
		}
		return err
	}
	sealed, err := l.trust.Seal(ctx, frame, link)
	if err != nil {
		return errors.Join(transport.ErrNotSent, err)
	}
	answer, err := l.config.Transport.Send(ctx, l.parcelOf(frame, link.Address, sealed))
	if err != nil || len(answer) == 0 {
		return err
	}
	if _, err := l.takeFrame(ctx, answer); err != nil {
		// Not wrapped, so that it never matches transport.ErrNotSent: the frame did arrive.
		return fmt.Errorf("its answer could not be used: %s", err.Error())
	}
	return nil
}
