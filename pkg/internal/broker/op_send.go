package broker

import (
	"context"
	"maps"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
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
	return parley.SendResult{Sent: parley.Sent{Handle: result.Handle, FirstSequence: *result.FirstSequence}, Results: result.Results}, nil
}

func (t *tx) send(request parley.SendRequest) (parley.OpResult, error) {
	dialogs, err := t.dialogsOf(request)
	if err != nil {
		return parley.OpResult{}, err
	}
	sent := make([]parley.Sent, len(dialogs))
	for i, e := range dialogs {
		sent[i] = parley.Sent{Handle: e.handle.String(), FirstSequence: e.Out.Next.Sequence}
		if err := t.sendOn(e, request.Messages); err != nil {
			return parley.OpResult{}, err
		}
	}
	result := parley.OpResult{Handle: sent[0].Handle, FirstSequence: &sent[0].FirstSequence}
	if len(request.Handles) > 0 {
		result.Results = sent
	}
	return result, nil
}

func (t *tx) dialogsOf(request parley.SendRequest) ([]*endpoint, error) {
	byKey := request.From != "" || request.To != "" || request.Key != "" || request.Contract != "" || request.Encryption != nil
	switch ways := fields.CountSet(request.Handle != "", len(request.Handles) > 0, byKey); {
	case ways == 0:
		return nil, refuse.Numbered(parley.ErrMalformed, errnum.HandleMissing, "give handle, handles, or from, to and key")
	case ways > 1:
		return nil, refuse.Malformed("give only one of handle, handles, and the fields of a send by key")
	case len(request.Messages) == 0:
		return nil, refuse.Malformed("messages: needs at least one")
	case byKey:
		e, err := t.keyedDialog(request)
		return []*endpoint{e}, err
	case request.Handle != "":
		e, err := t.ownEndpoint(request.Handle)
		return []*endpoint{e}, err
	}
	var dialogs []*endpoint
	listed := map[*endpoint]bool{}
	for i, handle := range request.Handles {
		e, err := t.ownEndpoint(handle)
		if err == nil && listed[e] {
			err = refuse.Malformed("dialog %s is listed twice", e.handle)
		}
		if err == nil {
			err = t.CheckSize()
		}
		if err != nil {
			return nil, refuse.At(strictjson.Element("handles", i), err)
		}
		listed[e], dialogs = true, append(dialogs, e)
	}
	return dialogs, nil
}

// sendOn checks messages against the dialog's state and contract, and stages them. The first send decides whether the dialog
// is direct.
func (t *tx) sendOn(e *endpoint, messages []parley.Message) error {
	e.Expire(t.Now)
	if err := e.CheckSend(); err != nil {
		return err
	}
	encoded := make([][]byte, len(messages))
	for i, message := range messages {
		converted, err := state.ToWire(message)
		if err == nil {
			err = t.Catalog.CheckMessage(e.Contract, e.Side(), converted.Type, converted.Body)
		}
		if err != nil {
			return refuse.At(strictjson.Element("messages", i), err)
		}
		encoded[i] = t.withTraceparent(converted).Encode()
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
