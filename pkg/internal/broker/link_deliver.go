package broker

import (
	"context"
	"errors"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// Deliver commits a frame, and only then sends its acknowledgement back by the catalog's routes. After
// parley.ErrFrameRefused, which it has recorded, do not deliver the frame again; after any other error, do.
func (b *Broker) Deliver(ctx context.Context, data []byte) error { return b.links.Deliver(ctx, data) }

// Exchange is Deliver for a transport that carries the acknowledgement back itself. That is nil if none is due.
func (b *Broker) Exchange(ctx context.Context, data []byte) ([]byte, error) {
	return b.links.Exchange(ctx, data)
}

// IsRepeat reports whether Deliver refused a frame only because it has been taken in before.
func IsRepeat(err error) bool { return errors.Is(err, trust.ErrRepeatedFrame) }

// commitFrame applies a frame in one commit. It returns the acknowledgement only once that commit is durable, since the sender
// deletes its copy of whatever is acknowledged.
func (b *Broker) commitFrame(ctx context.Context, frame wire.Frame, from trust.Origin) (*link.Answer, error) {
	var reply *link.Answer
	err := b.transact(ctx, func(t *tx) error {
		reply = nil
		e, err := t.endpointFor(frame, from)
		if err != nil {
			return err
		}
		var stored *dialog.Endpoint
		gap := false
		if e != nil {
			stored = e.Endpoint
			if gap, err = t.applyFrame(e, frame); err != nil {
				return err
			}
		}
		if !frame.Content.Answer {
			reply = b.links.AnswerTo(t.Tx, frame, from, stored)
			reply.Frame.Content.Gap = gap
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// endpointFor finds or opens the frame's endpoint. It returns nil for a dialog that is gone.
func (t *tx) endpointFor(frame wire.Frame, from trust.Origin) (*endpoint, error) {
	header := frame.Header
	if err := link.CheckHeader(t.Tx, header, from); err != nil {
		return nil, err
	}
	e, err := t.findEndpoint(dialog.HandleOf(header.Conversation, !header.FromInitiator))
	switch {
	case err != nil:
		return nil, err
	case e != nil:
		return e, checkBinding(e, header, from)
	case header.FromInitiator && frame.Content.Open != nil && !frame.Content.Signal.Heard:
		e, err = t.openTarget(header, *frame.Content.Open, from)
		if err == nil && frame.Content.Signal.Closed && !e.Ended {
			// The initiator gave up before anything arrived. The tombstone keeps a late frame from opening the dialog.
			e.Cleanup(t.Now)
			_, err = t.leaveGroup(e)
		}
		return e, err
	}
	return nil, nil
}

// checkBinding refuses a frame that is not from the party with which the dialog is held.
func checkBinding(e *endpoint, header wire.Header, from trust.Origin) error {
	link := e.Link
	switch {
	case header.FromService != e.FarService || header.ToService != e.Service:
		return refuse.Frame("its services are not those of the dialog")
	case link.Direct || !e.Peer.Heard && link.Address == "" && e.Initiator:
		return refuse.Frame("no frame of the dialog has left this instance")
	case link.Broker != "" && header.FromBroker != link.Broker:
		return refuse.Frame("it comes from broker %s and the dialog is held with broker %s (%d)",
			header.FromBroker, link.Broker, errnum.WrongBroker)
	case !from.Local && link.Encrypted != from.Encrypted:
		return refuse.Frame("its encryption is not that of the dialog")
	case (e.Peer.Heard || from.Encrypted) && link.Identity != from.Identity:
		return refuse.Frame("it comes from %s and the dialog is bound to %s", refuse.Quote(from.Identity), refuse.Quote(link.Identity))
	}
	e.Link.Broker, e.Link.Identity = header.FromBroker, from.Identity
	e.Link.CertifiedAddress, e.Link.ClaimedAddress = from.Address, header.ReplyTo
	return nil
}
