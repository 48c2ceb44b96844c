package broker

import (
	"cmp"
	"context"
	"maps"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/kit/traceparent"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Send sends messages on one or more dialogs. It returns once they are durable in this instance, whether or not the far one
// is up.
func (b *Broker) Send(ctx context.Context, request parley.SendRequest, idempotencyKey string) (parley.SendResult, error) {
	result, err := b.commitOne(ctx, parley.Op{Send: &request}, idempotencyKey)
	if err != nil {
		return parley.SendResult{}, err
	}
	sent := parley.Sent{Handle: result.Handle, FirstSequence: *result.FirstSequence, Dropped: result.Dropped}
	return parley.SendResult{Sent: sent, Results: result.Results}, nil
}

func (t *tx) send(request parley.SendRequest) (parley.OpResult, error) {
	byKey := request.From != "" || request.To != "" || request.Key != "" || request.Contract != "" || request.Encryption != nil
	var sent parley.Sent
	var err error
	switch ways := fields.CountSet(request.Handle != "", len(request.Handles) > 0, byKey); {
	case ways == 0:
		err = refuse.Numbered(parley.ErrMalformed, errnum.HandleMissing, "give handle, handles, or from, to and key")
	case ways > 1:
		err = refuse.Malformed("give only one of handle, handles, and the fields of a send by key")
	case request.Last && !byKey:
		err = refuse.Malformed("last: is for a send by key; end a dialog that has a handle with drain")
	case request.IfOpen && byKey:
		err = refuse.Malformed("if_open: is not for a send by key, which begins a dialog if none is open")
	case len(request.Messages) == 0 && !request.Last:
		err = refuse.Malformed("messages: needs at least one")
	case byKey:
		sent, err = t.sendByKey(request)
	case request.Handle != "":
		sent, err = t.sendByHandle(request.Handle, request)
	default:
		return t.sendToEach(request)
	}
	return parley.OpResult{Handle: sent.Handle, FirstSequence: &sent.FirstSequence, Dropped: sent.Dropped}, err
}

func (t *tx) sendToEach(request parley.SendRequest) (parley.OpResult, error) {
	listed := map[uuid.UUID]bool{}
	for i, name := range request.Handles {
		handle, err := t.resolve(name)
		if err == nil && listed[handle] {
			err = refuse.Malformed("dialog %s is listed twice", handle)
		}
		if err == nil {
			_, err = t.endpointIfAny(name, request.IfOpen)
		}
		if err := cmp.Or(err, t.CheckSize()); err != nil {
			return parley.OpResult{}, refuse.At(strictjson.Element("handles", i), err)
		}
		listed[handle] = true
	}
	sent := make([]parley.Sent, len(request.Handles))
	for i, name := range request.Handles {
		var err error
		if sent[i], err = t.sendByHandle(name, request); err != nil {
			return parley.OpResult{}, err
		}
	}
	return parley.OpResult{Handle: sent[0].Handle, FirstSequence: &sent[0].FirstSequence, Dropped: sent[0].Dropped, Results: sent}, nil
}

func (t *tx) sendByHandle(name string, request parley.SendRequest) (parley.Sent, error) {
	e, err := t.endpointIfAny(name, request.IfOpen)
	if err != nil {
		return parley.Sent{}, err
	}
	what := plural.Of(len(request.Messages), "message")
	if e == nil {
		t.recordDropped(nil, name, len(request.Messages), what, "the dialog is gone")
		return parley.Sent{Handle: name, Dropped: true}, nil
	}
	sent := parley.Sent{Handle: e.handle.String(), FirstSequence: e.Out.Next.Sequence}
	if e.Expire(t.Now); !request.IfOpen || e.CheckSend() == nil {
		return sent, t.sendOn(e, request.Messages)
	}
	// A message that breaks the contract is refused whether or not the far side got its end in first.
	_, err = t.encode(e, request.Messages)
	t.recordDropped(e, name, len(request.Messages), what, "the dialog is in state "+string(e.State()))
	sent.Dropped = true
	return sent, err
}

// encode checks messages against the dialog's contract.
func (t *tx) encode(e *endpoint, messages []parley.Message) ([][]byte, error) {
	encoded := make([][]byte, len(messages))
	for i, message := range messages {
		converted, err := state.ToWire(message)
		if err == nil {
			err = t.Catalog.CheckMessage(e.Contract, e.Side(), converted.Type, converted.Body)
		}
		if err != nil {
			return nil, refuse.At(strictjson.Element("messages", i), err)
		}
		encoded[i] = t.withTraceparent(converted).Encode()
	}
	return encoded, nil
}

// sendOn checks messages against the dialog's state and contract, and stages them. The first send decides whether the dialog
// is direct.
func (t *tx) sendOn(e *endpoint, messages []parley.Message) error {
	e.Expire(t.Now)
	if err := e.CheckSend(); err != nil {
		return err
	}
	encoded, err := t.encode(e, messages)
	if err != nil {
		return err
	}
	if e.Initiator && e.Succession.Keyed {
		e.Succession.SentAt = t.Now
	}
	if e.State() == parley.StateStartedOutbound && !e.Succession.Waiting {
		e.Link.Direct = t.broker.links.Route(t.Tx, e.Endpoint) && e.Link.Address == routing.Local
	}
	if e.Link.Direct {
		return t.sendDirect(e, encoded)
	}
	t.enqueueOutbound(e, encoded)
	return nil
}

// sendDirect puts messages straight into the far queue. Those that the far side will not take
// stay in the transmission queue, as they would between instances.
func (t *tx) sendDirect(e *endpoint, messages [][]byte) error {
	far, err := t.findEndpoint(dialog.HandleOf(e.Conversation, !e.Initiator))
	if err == nil && far == nil && !e.Peer.Heard {
		far, err = t.openTarget(t.broker.links.HeaderOf(e.Endpoint, t.Now), *link.OpenOf(e.Endpoint), trust.Origin{Local: true, Direct: true})
	}
	if err != nil {
		return err
	}
	if far == nil || !far.Accepting() {
		t.enqueueOutbound(e, messages)
		return t.syncDirect(e)
	}
	t.enqueueInbound(far, messages)
	if t.Catalog.Retains(e.Queue) {
		t.stage(state.OutLaneOf(e.Endpoint), e.Out.Next, messages, false)
	}
	e.Out.Next = e.Out.Next.ThenUndigested(messages...)
	e.Out.Acked = e.Out.Next
	return t.syncDirect(e)
}

// syncDirect carries a change of state to the other side of a direct dialog, and its answer back.
func (t *tx) syncDirect(e *endpoint) error {
	if !e.Link.Direct {
		return nil
	}
	far, err := t.findEndpoint(dialog.HandleOf(e.Conversation, !e.Initiator))
	switch {
	case err != nil:
		return err
	case far != nil:
		dialog.SyncDirect(e.Endpoint, far.Endpoint, t.Now)
	case e.Owes() != "":
		e.Hear(wire.Content{Signal: dialog.Gone()}, t.Now)
	}
	return nil
}

// withTraceparent gives a message the call's trace context, unless it has its own or no room.
// It works on a copy and after the request's fingerprint is taken, so that a retry in another span is the same request.
func (t *tx) withTraceparent(message wire.Message) wire.Message {
	value := traceparent.From(t.Ctx)
	if _, own := message.Headers[traceparent.Header]; own || value == "" {
		return message
	}
	headers := map[string]string{traceparent.Header: value}
	maps.Copy(headers, message.Headers)
	if state.CheckMessage(wire.Message{Headers: headers}) == nil {
		message.Headers = headers
	}
	return message
}
