package link

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// HeaderOf is the header of the frames that an endpoint sends.
func (l *Links) HeaderOf(e *dialog.Endpoint, now int64) wire.Header {
	return wire.Header{
		Conversation: e.Conversation, FromInitiator: e.Initiator, FromService: e.Service, FromBroker: l.db.ID(),
		ToService: e.FarService, ToBroker: e.Link.Broker, SentAt: now, ReplyTo: l.config.Address,
	}
}

// OpenOf returns what the target needs to create its endpoint, or nil once the target has answered.
func OpenOf(e *dialog.Endpoint) *wire.Open {
	if !e.Initiator || e.Peer.Heard {
		return nil
	}
	return &wire.Open{
		Contract: e.Contract, ExpiresAt: e.ExpiresAt, Keyed: e.Succession.Keyed, Predecessor: e.Succession.Predecessor, Key: e.Succession.Key,
	}
}

func (l *Links) frameOf(e *dialog.Endpoint, now int64) wire.Frame {
	return wire.Frame{Header: l.HeaderOf(e, now), Content: wire.Content{Signal: e.Signal(), Open: OpenOf(e), Attempt: e.Out.Attempt}}
}

// parcelOf addresses a frame for the transport. Its id differs between attempts, so that SQS never drops a retransmission as
// a duplicate.
func (l *Links) parcelOf(frame wire.Frame, address string, sealed []byte) transport.Parcel {
	parcel := transport.Parcel{Address: address, OrderKey: frame.Header.Conversation.String() + ":t", Frame: sealed}
	if frame.Header.FromInitiator {
		parcel.OrderKey = frame.Header.Conversation.String() + ":i"
	}
	switch data, attempt := frame.Content.Data, frame.Content.Attempt; {
	case data != nil && data.Fragment != nil:
		parcel.ID = fmt.Sprintf("%s:%d@%d:%d", parcel.OrderKey, data.First, data.Fragment.Offset, attempt)
	case data != nil && len(data.Messages) > 0:
		parcel.ID = fmt.Sprintf("%s:%d+%d:%d", parcel.OrderKey, data.First, len(data.Messages), attempt)
	default:
		parcel.ID = l.db.RandomID().String()
	}
	return parcel
}

// errGap ends a job whose further frames the far side would drop.
var errGap = errors.New("the far side has reported a gap")

// turnOver ends a job that must let other dialogs use the link. Its messages from that sequence number are still to be sent.
type turnOver struct{ from int64 }

func (turnOver) Error() string { return "the turn is over" }

// frameSender packs a run of stored segments into as few frames as will hold them.
type frameSender struct {
	links    *Links
	ctx      context.Context
	endpoint *dialog.Endpoint
	// turn is nil for frames that pass the window.
	turn *turn
	// frame has all but the data.
	frame wire.Frame
	// carried, if set, is the whole run.
	carried *state.Segment

	filling *wire.Data
	filled  int
	sent    int
	// answer is that of the latest frame, if the transport brought one.
	answer wire.Content
}

func (s *frameSender) send(wanted state.Run) error {
	e := s.endpoint
	if !e.Transmitting() || wanted.From >= wanted.To {
		if e.Transmitting() && e.Out.EndSent && e.Out.Sent.Sequence == e.Out.Next.Sequence {
			return s.post(&wire.Data{First: e.Out.Next.Sequence, Digest: e.Out.Next.Digest})
		}
		return s.post(nil)
	}
	if s.carried != nil {
		if err := s.add(*s.carried, wanted.From); err != nil {
			return err
		}
		return s.flush()
	}
	for found, err := range s.links.segments.Read(s.ctx, wanted) {
		if err == nil {
			err = s.add(found, max(wanted.From, found.Start.Sequence))
		}
		if err != nil {
			return err
		}
	}
	return s.flush()
}

func (s *frameSender) add(found state.Segment, from int64) error {
	messages, err := s.links.segments.Messages(s.ctx, found)
	if err != nil {
		return err
	}
	skipped := from - found.Start.Sequence
	data := &wire.Data{First: from, Digest: found.Start.Digest.Then(messages[:skipped]...), Messages: slices.Clip(messages[skipped:])}
	_, size := FitFrame(data.Messages)
	if s.filled+size > wire.PayloadBytes {
		if err := s.flush(); err != nil {
			return err
		}
	}
	switch {
	case size > wire.PayloadBytes:
		return s.postFragments(data, found.End.Digest)
	case s.filling == nil:
		s.filling = data
	default:
		s.filling.Messages = append(s.filling.Messages, data.Messages...)
	}
	s.filled += size
	return nil
}

func (s *frameSender) postFragments(data *wire.Data, whole wire.Digest) error {
	message := data.Messages[0]
	resume := 0
	if out := s.endpoint.Out; data.First == out.Acked.Sequence && out.PartialBytes < len(message) {
		resume = out.PartialBytes - out.PartialBytes%wire.PayloadBytes
	}
	for offset := resume; offset < len(message); offset += wire.PayloadBytes {
		fragment := &wire.Fragment{
			Offset: offset, Total: len(message), Whole: whole, Bytes: message[offset:min(len(message), offset+wire.PayloadBytes)],
		}
		if err := s.post(&wire.Data{First: data.First, Digest: data.Digest, Fragment: fragment}); err != nil {
			return err
		}
	}
	return nil
}

func (s *frameSender) flush() error {
	data := s.filling
	if s.filling, s.filled = nil, 0; data == nil {
		return nil
	}
	return s.post(data)
}

func (s *frameSender) post(data *wire.Data) (err error) {
	switch {
	case s.answer.Gap:
		return errGap
	case s.sent > 0 && s.turn != nil && s.canResumeAt(data) && !s.turn.MayGoOn():
		return turnOver{data.First}
	}
	frame := s.frame
	frame.Content.Data = data
	if s.answer, err = s.links.post(s.ctx, frame, s.endpoint.Link, s.turn); err == nil {
		s.sent++
	}
	return err
}

// canResumeAt reports whether a later turn would start with this data. Within a message that takes the far side's word,
// which the first release does not give.
func (s *frameSender) canResumeAt(data *wire.Data) bool {
	signal := s.answer.Signal
	return data.Fragment == nil || data.Fragment.Offset == 0 || signal.Received == data.First && signal.PartialBytes >= data.Fragment.Offset
}

// perMessageBytes covers a message's length prefix, so that a segment of tiny ones still fits a frame.
const perMessageBytes = 5

// FitFrame counts the leading messages that fit one frame, and at least one.
func FitFrame(messages [][]byte) (count, size int) {
	for _, message := range messages {
		if count > 0 && size+len(message)+perMessageBytes > wire.PayloadBytes {
			break
		}
		count, size = count+1, size+len(message)+perMessageBytes
	}
	return count, size
}
