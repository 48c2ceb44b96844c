package broker

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// longestSuccession bounds the walk along a key's dialogs. It takes more than one step only after resends that were never
// acknowledged.
const longestSuccession = 8

// openTarget makes the target's endpoint, or a tombstone that rejects the dialog.
func (t *tx) openTarget(header wire.Header, open wire.Open, from trust.Origin) (*endpoint, error) {
	service, refusal := t.Catalog.Accept(header.ToService, open.Contract)
	if refusal == nil {
		refusal = t.broker.trust.MayOpen(t.Tx, service.Name, from)
	}
	cause, rejected := errors.AsType[*parley.Error](refusal)
	switch {
	case !t.Catalog.HasService(header.ToService) && (header.ToBroker == "" || catalogCannotHold(header.ToService)):
		return nil, refuse.Frame("this instance has no service %q", header.ToService)
	case refusal != nil && (!rejected || cause.Number == 0):
		return nil, refusal
	}
	e := t.addEndpoint(&dialog.Endpoint{
		Conversation: header.Conversation, Service: header.ToService, FarService: header.FromService, Contract: open.Contract,
		Queue: service.Queue, Priority: t.Catalog.PriorityOf(open.Contract, header.ToService, header.FromService),
		CreatedAt: t.Now, ExpiresAt: open.ExpiresAt, Link: link.To(header, from), Succession: dialog.Succession{Keyed: open.Keyed, Key: open.Key},
	})
	if rejected {
		e.Reject(dialog.BrokerError(cause.Number, cause.Message), t.Now)
		event := e.event(parley.EventUndeliverable, "a dialog from %q was rejected: %s", e.FarService, cause.Message)
		event.Number = -cause.Number
		t.RecordEvent(event)
		return e, t.ConfirmCatalog()
	}
	predecessor, err := t.predecessorOf(e, open.Predecessor)
	if err != nil {
		return nil, err
	}
	if predecessor != nil {
		predecessor.Supersede(t.Now)
		predecessor.Hold(e.Endpoint)
		group, err := t.group(e.Queue, predecessor.Group)
		if err != nil || group.Join(e.Endpoint) == nil {
			return e, err
		}
	}
	return e, t.newGroup(e.Queue).Join(e.Endpoint)
}

// catalogCannotHold reports whether a name is too long for a local service. No tombstone is stored for it, since its index
// key would be too long.
func catalogCannotHold(service string) bool {
	return fields.CheckName("", service, limits.NameChars) != nil
}

// predecessorOf finds the latest dialog of the chain that a new target says it follows, if the same party holds it.
func (t *tx) predecessorOf(e *endpoint, conversation uuid.UUID) (*endpoint, error) {
	var latest *endpoint
	for i := 0; i < longestSuccession && conversation != uuid.Nil && conversation != e.Conversation; i++ {
		earlier, err := t.findEndpoint(dialog.HandleOf(conversation, false))
		if err != nil {
			return nil, err
		}
		if earlier == nil || !earlier.Succession.Keyed || earlier.Group == "" || earlier.Service != e.Service ||
			earlier.FarService != e.FarService || earlier.Link.Broker != e.Link.Broker || earlier.Link.Identity != e.Link.Identity {
			break
		}
		latest, conversation = earlier, earlier.Succession.Successor
	}
	return latest, nil
}

// applyFrame applies a frame to its endpoint: the acknowledgement, then the data, then the signal.
func (t *tx) applyFrame(e *endpoint, frame wire.Frame) (gap bool, err error) {
	// Set first: even if this frame fails the dialog, the far side has it and must be told how it ends.
	e.Peer.Heard = true
	if err := t.takeAcknowledgement(e, frame.Content.Signal); err != nil {
		return false, err
	}
	e.Expire(t.Now)
	if data := frame.Content.Data; data != nil {
		arrival := e.Classify(*data, t.Now)
		t.traceArrival(e, *data, arrival)
		if arrival.Fragment != nil {
			arrival.Messages, err = t.takeFragment(e, *arrival.Fragment)
		}
		if err == nil {
			err = t.takeMessages(e, arrival.Messages)
		}
		gap = arrival.Gap
	}
	e.Hear(frame.Content, t.Now)
	return gap, err
}

// takeAcknowledgement advances what the far side has acknowledged, and marks those segments for deletion after the commit.
func (t *tx) takeAcknowledgement(e *endpoint, signal wire.Signal) error {
	out := state.OutLaneOf(e.Endpoint)
	before, mark := e.Out.Acked.Sequence, e.Out.Next
	if signal.Received > before && signal.Received < mark.Sequence && e.Unacknowledged() > 0 {
		found, err := t.broker.segments.At(t.Ctx, out, signal.Received-1)
		if err == nil {
			mark, err = t.broker.segments.MarkAt(t.Ctx, found, signal.Received)
		}
		if err != nil {
			return err
		}
	}
	e.Acknowledge(signal, mark, t.Now)
	if after := e.Out.Acked.Sequence; after > before && !t.Catalog.Retains(e.Queue) {
		t.spent = append(t.spent, state.Run{Lane: out, From: before, To: after})
	}
	return nil
}

// takeFragment stores a piece of a message, or returns the message if this piece completes it.
// The pieces are numbered on from one message to the next, so that deleting one's can never hit another's.
func (t *tx) takeFragment(e *endpoint, fragment wire.Fragment) ([][]byte, error) {
	pieces := state.Run{Lane: state.FragmentLaneOf(e.Endpoint), From: e.In.FirstPiece, To: e.In.NextPiece}
	if e.In.PartialBytes < fragment.Total {
		t.stage(pieces.Lane, dialog.Mark{Sequence: pieces.To}, [][]byte{fragment.Bytes}, false)
		e.In.NextPiece++
		return nil, nil
	}
	whole := make([]byte, 0, fragment.Total)
	for found, err := range t.broker.segments.Read(t.Ctx, pieces) {
		var piece [][]byte
		if err == nil {
			piece, err = t.broker.segments.Messages(t.Ctx, found)
		}
		if err != nil {
			return nil, err
		}
		whole = append(whole, piece[0]...)
	}
	whole = append(whole, fragment.Bytes...)
	if e.In.Digest.Then(whole) != fragment.Whole {
		return nil, refuse.Frame("the fragments of message %d do not add up to it", e.In.Next)
	}
	t.spent, e.In.FirstPiece = append(t.spent, pieces), pieces.To
	return [][]byte{whole}, nil
}

// takeMessages queues messages up to the first that this side's catalog forbids, which fails the dialog.
func (t *tx) takeMessages(e *endpoint, messages [][]byte) error {
	if len(messages) > 0 && !t.Catalog.HasService(e.Service) {
		dropped := dialog.BrokerError(errnum.FarServiceDropped, fmt.Sprintf("service %q has been dropped", e.Service))
		e.Fail(dropped, dropped, t.Now)
		return t.ConfirmCatalog()
	}
	for i, encoded := range messages {
		message, err := wire.DecodeMessage(encoded)
		if err == nil {
			err = state.CheckMessage(message)
		}
		if err != nil {
			return refuse.Frame("message %d: %v", e.In.Next+int64(i), err)
		}
		if cause, bad := errors.AsType[*parley.Error](t.Catalog.CheckMessage(e.Contract, e.FarSide(), message.Type, message.Body)); bad {
			t.queueArrivals(e, messages[:i])
			return t.rejectMessage(e, cause)
		}
	}
	t.queueArrivals(e, messages)
	return nil
}

func (t *tx) queueArrivals(e *endpoint, messages [][]byte) {
	if len(messages) > 0 {
		t.enqueueInbound(e, messages)
	}
}

// arrivalNumbers maps the number with which a send is refused to the one that Service Broker gives when the receiver finds
// the same fault.
var arrivalNumbers = map[int]int{
	errnum.TypeNotInContract: errnum.ArrivedTypeNotInContract, errnum.TypeOnlyFromTarget: errnum.ArrivedTypeOnlyFromTarget,
	errnum.TypeOnlyFromInitiator: errnum.ArrivedTypeOnlyFromInitiator,
}

func (t *tx) rejectMessage(e *endpoint, cause *parley.Error) error {
	number := cause.Number
	if onArrival, ok := arrivalNumbers[number]; ok {
		number = onArrival
	}
	failure := dialog.BrokerError(number, fmt.Sprintf("service %q refused message %d: %s", e.Service, e.In.Next, cause.Message))
	event := e.event(parley.EventUndeliverable, "%s", failure.Description)
	event.Number = failure.Code
	t.RecordEvent(event)
	var err error
	if e.State() == parley.StateStartedInbound {
		// The service has seen nothing of the dialog, so it need not end it.
		e.Reject(failure, t.Now)
		_, err = t.leaveGroup(e)
	} else {
		e.Fail(failure, failure, t.Now)
	}
	return errors.Join(err, t.ConfirmCatalog())
}
