package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// This file has the frames that belong to no dialog here: those in transit, and certificate renewals.

// deliverTransit forwards a frame, and by route the answer that the next instance gives.
func (l *Links) deliverTransit(ctx context.Context, data []byte) error {
	view, answer, _, err := l.takeTransit(ctx, data)
	if len(answer) > 0 {
		_, _, failure := l.forward(view, answer)
		l.reportLostAnswer(ctx, failure)
	}
	return err
}

// exchangeTransit forwards a frame, and returns the answer for the hop that it came from.
func (l *Links) exchangeTransit(ctx context.Context, data []byte) ([]byte, error) {
	view, answer, previousHop, err := l.takeTransit(ctx, data)
	if len(answer) == 0 {
		return nil, err
	}
	envelope, _, _, err := acceptTransit(view, answer)
	if err != nil {
		return nil, l.refuseAndRecord(ctx, parley.Event{Message: "an answer was not forwarded"}, err)
	}
	return view.HandOn(envelope, previousHop)
}

func (l *Links) takeTransit(ctx context.Context, data []byte) (view trust.View, answer []byte, previousHop string, err error) {
	if view, err = l.trust.View(ctx); err != nil {
		return view, nil, "", err
	}
	if answer, previousHop, err = l.forward(view, data); err != nil {
		_, header, _ := wire.DecodeEnvelope(data) // classify has read it
		err = l.refuseAndRecord(ctx, parley.Event{
			FarService: refuse.Cut(header.FromService, 1024), ConversationID: header.Conversation.String(),
			Message: fmt.Sprintf("a frame from %s to %s was not forwarded", refuse.Quote(header.FromService), refuse.Quote(header.ToService)),
		}, err)
	}
	return view, answer, previousHop, err
}

// forward passes a frame on, unopened. It stores nothing and acknowledges nothing (RTE-9).
func (l *Links) forward(view trust.View, data []byte) (answer []byte, previousHop string, err error) {
	envelope, header, previousHop, err := acceptTransit(view, data)
	if err != nil {
		return nil, "", err
	}
	choice, ok := routing.Choose(view.Catalog.Document.Routes, routing.Query{
		Service: header.ToService, Broker: header.ToBroker, LocalBroker: l.db.ID(),
		Spread: binary.BigEndian.Uint32(header.Conversation[:]), Now: view.Now,
	})
	if !ok || choice.Address == routing.Local {
		return nil, "", fmt.Errorf("forwarder %q has no route to service %s (%d)", l.db.Name(), refuse.Quote(header.ToService), errnum.NoRoute)
	}
	if data, err = view.HandOn(envelope, view.Catalog.PeerAt(choice.Address), choice.Address); err != nil {
		return nil, "", err
	}
	if answer, err = l.config.Transport.Send(view.Ctx, l.parcelOf(wire.Frame{Header: header}, choice.Address, data)); err != nil {
		return nil, "", errors.New(trust.ExplainSendFailure(choice.Address, err))
	}
	return answer, previousHop, nil
}

// acceptTransit checks a frame that is to be forwarded, counts this hop, and says who handed it here.
//
// Only sealed frames pass. So a forwarder never sees a body, and needs no memory of where it has sent a dialog:
// whichever broker it picks, only the one that holds the key can take the dialog.
func acceptTransit(view trust.View, data []byte) (envelope wire.Envelope, header wire.Header, previous string, err error) {
	if envelope, header, err = trust.DecodeEnvelope(data); err != nil {
		return envelope, header, "", err
	}
	previous, err = view.CheckHop(envelope)
	envelope.Hops++
	switch limit := view.Catalog.Transport().MaxHops; {
	case err != nil:
	case len(envelope.Seal) == 0:
		err = errors.New("only encrypted dialogs are forwarded")
	case envelope.Hops > limit || envelope.Hops < 1:
		err = fmt.Errorf("it has passed %d forwarders, which is the limit; the routes may form a loop", limit)
	case view.Now.Sub(txn.TimeOf(header.SentAt)) > wire.MaxAge:
		err = errors.New("it was sent more than 14 days ago")
	}
	return envelope, header, previous, err
}

// deliverRenewal takes a renewal, and sends its answer to the member's address.
func (l *Links) deliverRenewal(ctx context.Context, data []byte) error {
	answer, address, err := l.takeRenewal(ctx, data)
	if len(answer) > 0 {
		_, failure := l.trust.SendRenewal(ctx, address, answer)
		l.reportLostAnswer(ctx, failure)
	}
	return err
}

func (l *Links) takeRenewal(ctx context.Context, data []byte) (answer []byte, address string, err error) {
	view, err := l.trust.View(ctx)
	if err != nil {
		return nil, "", err
	}
	answer, address, err = view.TakeRenewal(data)
	return answer, address, l.refuseAndRecord(ctx, parley.Event{Message: "a certificate renewal was refused"}, err)
}

// reportLostAnswer only records the failure, since the sender will ask again.
func (l *Links) reportLostAnswer(ctx context.Context, failure error) {
	_ = l.refuseAndRecord(ctx, parley.Event{Message: "an answer could not be passed on"}, failure)
}

// refuseAndRecord records a failure and returns it as a refusal. The frame's sender retransmits, so the transport need not
// keep it.
func (l *Links) refuseAndRecord(ctx context.Context, event parley.Event, err error) error {
	if err == nil {
		return nil
	}
	cause := refuse.MessageOf(err)
	event.Kind, event.Message = parley.EventUndeliverable, event.Message+": "+cause
	l.db.RecordRateLimited(ctx, event)
	return refuse.Frame("%s", cause)
}
