package state

import (
	"slices"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Reader gathers a group's waiting messages, dialog by dialog. It changes nothing.
type Reader struct {
	Messages []parley.Received
	// Spans say which of each dialog's messages they are, for a lease.
	Spans []dialog.Span

	tx       *txn.Tx
	segments *Segments
	group    *dialog.Group
	left     int
	room     AnswerRoom
	// endpoints are those read so far.
	endpoints map[uuid.UUID]*dialog.Endpoint
}

// NewReader starts a batch of at most limit messages.
func (s *Segments) NewReader(t *txn.Tx, group *dialog.Group, limit int) *Reader {
	return &Reader{Messages: []parley.Received{}, tx: t, segments: s, group: group, left: limit, endpoints: map[uuid.UUID]*dialog.Endpoint{}}
}

// Full reports whether the batch can take no more.
func (r *Reader) Full() bool { return r.left == 0 || len(r.Spans) == limits.DialogsPerReceive }

func (r *Reader) endpoint(handle uuid.UUID) (e *dialog.Endpoint, err error) {
	if r.endpoints[handle] == nil {
		r.endpoints[handle], err = txn.Peek[dialog.Endpoint](r.tx, EndpointKey(handle))
	}
	return r.endpoints[handle], err
}

// Fill reads the group's waiting messages, or only those of one dialog. With narrow, it reads one message after a failure.
func (r *Reader) Fill(only uuid.UUID, narrow bool) error {
	waiting := slices.DeleteFunc(r.group.Waiting(), func(member dialog.Member) bool { return only != uuid.Nil && member.Handle != only })
	if narrow && r.group.Trouble.Suspects > 0 {
		if whole, err := r.reachesNewEnd(waiting); err != nil {
			return err
		} else if !whole {
			r.left = 1
		}
	}
	for _, member := range waiting {
		if r.Full() {
			break
		}
		if err := r.Add(member); err != nil {
			return err
		}
	}
	return nil
}

// reachesNewEnd reports whether a whole batch would hold an end or error that no failed batch has held. The failure may
// have been a reply on that dialog, which fails again for as long as the reader cannot see the end.
func (r *Reader) reachesNewEnd(waiting []dialog.Member) (bool, error) {
	found := false
	for _, member := range waiting[:min(len(waiting), limits.DialogsPerReceive)] {
		if member.Handle == uuid.Nil || member.EndFailed {
			continue
		}
		e, err := r.endpoint(member.Handle)
		if err != nil {
			return false, err
		}
		found = found || e != nil && r.group.Offer(member, e, r.left).Ends()
	}
	if !found {
		return false, nil
	}
	// Only reading tells whether the end fits behind the messages that are ahead of it.
	trial := r.segments.NewReader(r.tx, r.group, r.left)
	trial.endpoints = r.endpoints
	for i := 0; i < len(waiting) && !trial.Full(); i++ {
		if err := trial.Add(waiting[i]); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(trial.Spans, func(span dialog.Span) bool { return span.Ends() && !r.group.Member(span.Handle).EndFailed }), nil
}

// Dialogs lists the group's open dialogs with their states. Each state costs a read, so a large group gets only those of the
// dialogs that have been read already.
func (r *Reader) Dialogs() ([]parley.GroupDialog, error) {
	dialogs := DialogsOf(r.group)
	for i, member := range r.group.Members {
		if len(dialogs) > limits.DialogsWithState && r.endpoints[member.Handle] == nil {
			continue
		}
		e, err := r.endpoint(member.Handle)
		if err != nil {
			return nil, err
		}
		if e != nil {
			dialogs[i].State, dialogs[i].Contract, dialogs[i].Initiator = e.State(), e.Contract, e.Initiator
		}
	}
	return dialogs, nil
}

// Add reads as many of a member's waiting messages as fit.
func (r *Reader) Add(member dialog.Member) error {
	var e *dialog.Endpoint
	template, timers := parley.Received{Service: r.group.Service, Priority: member.Priority}, r.group.Timers
	if member.Handle != uuid.Nil {
		var err error
		if e, err = r.endpoint(member.Handle); err != nil {
			return err
		}
		if e == nil {
			return missing(Lane{Owner: member.Handle, Prefix: InLane}, member.Cursor)
		}
		template, timers = TemplateOf(e), e.Timers
	}
	template.Attempt = r.group.Trouble.Attempts + 1
	span, before := r.group.Offer(member, e, r.left), len(r.Messages)
	for _, timer := range timers.Fired()[:len(span.Timers)] {
		r.take(TimerMessage(template, r.group, timer))
	}
	if span.Error {
		r.take(ErrorMessage(template, e))
	}
	if span.Messages > 0 {
		wanted := Run{Lane: InLaneOf(e), From: member.Cursor, To: member.Cursor + int64(span.Messages)}
		if err := r.addStored(template, wanted); err != nil {
			return err
		}
	}
	if span.End {
		r.take(EndMessage(template, e))
	}
	if count := len(r.Messages) - before; count > 0 {
		r.Spans = append(r.Spans, span.Leading(count))
	}
	return nil
}

func (r *Reader) addStored(template parley.Received, wanted Run) error {
	for found, err := range r.segments.Read(r.tx.Ctx, wanted) {
		if err == nil {
			err = r.addSegment(template, found, wanted)
		}
		if err != nil || r.left == 0 {
			return err
		}
	}
	return nil
}

func (r *Reader) addSegment(template parley.Received, found Segment, wanted Run) error {
	encoded, err := r.segments.Messages(r.tx.Ctx, found)
	if err != nil {
		return err
	}
	r.Messages = slices.Grow(r.Messages, min(r.left, len(encoded)))
	for sequence := max(wanted.From, found.Start.Sequence); sequence < min(wanted.To, found.End.Sequence) && r.left > 0; sequence++ {
		decoded, err := wire.DecodeMessage(encoded[sequence-found.Start.Sequence])
		if err != nil {
			return err
		}
		message := Numbered(template, parley.KindMessage, sequence, found.EnqueuedAt)
		message.Message = FromWire(decoded)
		r.take(message)
	}
	return nil
}

// take adds a message if it fits. After one that does not, it adds no more, since that would break the order.
func (r *Reader) take(message parley.Received) {
	if r.left > 0 && r.room.Fit(&message) {
		r.Messages = append(r.Messages, message)
		r.left--
	} else {
		r.left = 0
	}
}
