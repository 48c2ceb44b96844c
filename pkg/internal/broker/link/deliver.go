package link

import (
	"context"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Answer is the frame that acknowledges another, and the way back. The link has no address if no route leads there.
type Answer struct {
	Frame wire.Frame
	link  dialog.Link
	// hop is who handed the frame here, if they proved it.
	hop string
}

// Deliver commits a frame, and only then sends its acknowledgement back by the catalog's routes. After
// parley.ErrFrameRefused, which it has recorded, do not deliver the frame again; after any other error, do.
func (l *Links) Deliver(ctx context.Context, data []byte) error {
	ctx = l.readAhead(ctx, data)
	switch kind, err := l.classify(ctx, data); {
	case err != nil:
		return err
	case kind == renewalFrame:
		return l.deliverRenewal(ctx, data)
	case kind == transitFrame:
		return l.deliverTransit(ctx, data)
	}
	_, reply, err := l.takeFrame(ctx, data)
	switch {
	case reply == nil:
		return err
	case reply.link.Address != "" && canHang(reply.link.Address):
		l.Enqueue(answering(reply))
	default:
		l.acknowledge(ctx, reply, nil)
	}
	return nil
}

// readAhead reads the endpoint that a frame names. The header is not verified yet, so it only chooses what to read.
func (l *Links) readAhead(ctx context.Context, data []byte) context.Context {
	if !l.db.ReadsAhead() || len(data) > transport.FrameBytes {
		return ctx
	}
	_, header, err := wire.DecodeEnvelope(data)
	if err != nil {
		return ctx
	}
	return txn.WithKnown(ctx, l.trust.ReadAhead(ctx, state.EndpointKey(dialog.HandleOf(header.Conversation, !header.FromInitiator))))
}

// acknowledge only records a failure. The frame is stored, and its sender will repeat it until an acknowledgement gets through.
func (l *Links) acknowledge(ctx context.Context, reply *Answer, current *turn) {
	header, err := reply.Frame.Header, refusalOf(current)
	if reply.link.Address == "" {
		err = fmt.Errorf("no route leads back to service %q of broker %s (%d)", header.ToService, header.ToBroker, errnum.NoRoute)
	} else if err == nil {
		_, err = l.post(ctx, reply.Frame, reply.link, current)
	}
	if err != nil {
		l.db.RecordRateLimited(ctx, parley.Event{
			Kind: parley.EventUnacknowledged, ConversationID: header.Conversation.String(), Service: header.FromService,
			Message: fmt.Sprintf("a frame from %q could not be acknowledged: %v", header.ToService, err),
		})
	}
}

// Exchange is Deliver for a transport that carries the acknowledgement back itself. That is nil if none is due.
func (l *Links) Exchange(ctx context.Context, data []byte) ([]byte, error) {
	switch kind, err := l.classify(ctx, data); {
	case err != nil:
		return nil, err
	case kind == renewalFrame:
		answer, _, err := l.takeRenewal(ctx, data)
		return answer, err
	case kind == transitFrame:
		return l.exchangeTransit(ctx, data)
	}
	_, reply, err := l.takeFrame(ctx, data)
	if reply == nil {
		return nil, err
	}
	return l.trust.SealAnswer(ctx, reply.Frame, reply.link, reply.hop)
}

type frameKind int

const (
	// dialogFrame belongs to a dialog of this instance, or is refused as one.
	dialogFrame frameKind = iota
	renewalFrame
	// transitFrame is for another instance, and this one is a forwarder.
	transitFrame
)

func (l *Links) classify(ctx context.Context, data []byte) (frameKind, error) {
	if err := l.db.CheckRunning(ctx); err != nil {
		return 0, err
	}
	current, err := l.db.Catalog(ctx)
	switch {
	case err != nil || len(data) > transport.FrameBytes:
		return dialogFrame, err
	case security.IsRenewal(data):
		return renewalFrame, nil
	case !current.Transport().Forwarding:
		return dialogFrame, nil
	}
	_, header, err := wire.DecodeEnvelope(data)
	if err != nil || header.ToBroker == l.db.ID() || header.ToBroker == "" && current.HasService(header.ToService) {
		return dialogFrame, nil
	}
	return transitFrame, nil
}

// takeFrame opens a frame from another instance, applies it, and records its refusal.
func (l *Links) takeFrame(ctx context.Context, data []byte) (wire.Content, *Answer, error) {
	var frame wire.Frame
	var from trust.Origin
	var reply *Answer
	err := refuse.Frame("the frame has %d bytes and the limit is %d", len(data), transport.FrameBytes)
	if len(data) <= transport.FrameBytes {
		frame, from, err = l.trust.Open(ctx, data)
	}
	if err == nil {
		reply, err = l.commitFrame(ctx, frame, from)
	}
	if err == nil {
		l.trust.NoteCommitted(from)
	}
	if refusal, ok := errors.AsType[*parley.Error](err); ok && errors.Is(err, parley.ErrFrameRefused) {
		event := parley.Event{Kind: parley.EventUndeliverable, Message: "a frame was refused: " + refusal.Message}
		if header := frame.Header; header.FromService != "" {
			event.ConversationID, event.Service = header.Conversation.String(), refuse.Cut(header.ToService, 1024)
			event.FarService = refuse.Cut(header.FromService, 1024)
			event.Message = fmt.Sprintf("a frame from %s was refused: %s", refuse.Quote(header.FromService), refusal.Message)
		}
		l.db.RecordRateLimited(ctx, event)
	}
	return frame.Content, reply, err
}

func (l *Links) commitFrame(ctx context.Context, frame wire.Frame, from trust.Origin) (*Answer, error) {
	if frame.Content.Probe != nil {
		return l.arriveProbe(ctx, frame, from)
	}
	return l.config.CommitFrame(ctx, frame, from)
}

// CheckHeader refuses a frame that is too old, too far ahead, or not for this instance.
func CheckHeader(t *txn.Tx, header wire.Header, from trust.Origin) error {
	own := t.DB.ID()
	switch {
	case header.SentAt < t.Now-int64(wire.MaxAge):
		return refuse.Frame("it was sent at %s, more than 14 days ago by this instance's clock",
			txn.TimeOf(header.SentAt).Format("2006-01-02 15:04 MST"))
	case header.SentAt > t.Now+int64(dialog.TombstoneLife-wire.MaxAge):
		// It would still count as fresh after its dialog's tombstone had gone.
		return refuse.Frame("it was sent at %s, more than a day ahead of this instance's clock; set both clocks",
			txn.TimeOf(header.SentAt).Format("2006-01-02 15:04 MST"))
	case header.ToBroker != "" && header.ToBroker != own:
		return refuse.Frame("it is for broker %s and this is broker %s", header.ToBroker, own)
	case header.FromBroker == own && !from.Local:
		return refuse.Frame("it comes from this instance's own broker id; a route leads back here, or the sender is a copy of this instance")
	}
	return nil
}

// To is the link to the sender of a frame.
func To(header wire.Header, from trust.Origin) dialog.Link {
	link := dialog.Link{
		Direct: from.Direct, Broker: header.FromBroker, Encrypted: from.Encrypted, Identity: from.Identity,
		CertifiedAddress: from.Address, ClaimedAddress: header.ReplyTo,
	}
	if from.Local {
		link.Address, link.ClaimedAddress = routing.Local, ""
	}
	return link
}

// AnswerTo builds the acknowledgement of a frame. For a nil endpoint it says that the dialog is gone.
func (l *Links) AnswerTo(t *txn.Tx, frame wire.Frame, from trust.Origin, e *dialog.Endpoint) *Answer {
	header, signal := frame.Header, dialog.Gone()
	side := &dialog.Endpoint{
		Conversation: header.Conversation, Initiator: !header.FromInitiator,
		Service: header.ToService, FarService: header.FromService, Link: To(header, from),
	}
	if e != nil {
		side, signal = e, e.Signal()
	}
	choice, _ := l.RouteBack(t, side)
	reply := &Answer{link: side.Link, hop: from.Hop, Frame: wire.Frame{
		Header:  l.HeaderOf(side, t.Now),
		Content: wire.Content{Signal: signal, Answer: true, Attempt: frame.Content.Attempt},
	}}
	reply.link.Address = choice.Address
	return reply
}
