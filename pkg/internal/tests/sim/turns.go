package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/parleymq/parley/pkg/parley"
)

func (a *apps) receive(in *instance, queue string) bool {
	w := a.world
	var batch parley.Batch
	err := in.run(func(ctx context.Context, p *process) (err error) {
		batch, err = p.Receive(ctx, parley.ReceiveRequest{Queue: queue, Max: 1 + w.random.IntN(8), LeaseSeconds: float64(5 + w.random.IntN(20))})
		return err
	})
	if !isTransient(err) {
		w.must(err)
	}
	if err != nil || batch.Lease == "" {
		return false
	}
	a.hold(in, batch)
	return true
}

func (a *apps) hold(in *instance, batch parley.Batch) {
	a.note(in, batch)
	a.turns = append(a.turns, turn{in, batch})
}

// note learns what a batch shows.
func (a *apps) note(in *instance, batch parley.Batch) {
	w, queue := a.world, batch.Queue
	w.tracef("instance %d leases %s/%s", in.number, queue, batch.Group)
	w.ledger.grant(in, batch)
	for _, message := range batch.Messages {
		w.tracef("  %s %s%s of conversation %s", message.Kind, message.ID, message.Timer, message.ConversationID)
		if queue == watchQueue || message.Kind == parley.KindTimer {
			continue
		}
		known := a.know(in, message.Handle, queue == clientQueue)
		if known.conversation, known.group = message.ConversationID, batch.Group; message.Kind == parley.KindMessage {
			if from, _ := w.ledger.parse(message); from.conversation == "" {
				known.key = from
			}
		}
	}
}

// answer makes the commit that consumes a batch, and what notes that it has landed. The id is that of its row in the journal.
func (a *apps) answer(in *instance, batch parley.Batch) (id string, request parley.CommitRequest, landed func()) {
	w := a.world
	id = strconv.Quote(a.unique())
	request = parley.CommitRequest{Lease: batch.Lease, Consumed: new(len(batch.Messages)), Ops: []parley.Op{
		{Put: &parley.PutOp{Table: "journal", Item: fmt.Appendf(nil, `{"id":%s}`, id), If: &parley.Condition{Absent: true}}},
		{State: &parley.StateOp{Value: json.RawMessage(id)}},
	}}
	replied, timerSet, handle := func() {}, func() {}, ""
	if len(batch.Messages) > 0 && batch.Messages[0].Kind != parley.KindTimer {
		handle = batch.Messages[0].Handle
	}
	if handle != "" && batch.Queue == serverQueue && w.faultRate > 0 && w.chance(0.3) {
		reply := &parley.SendRequest{Handle: handle}
		reply.Messages, replied = a.compose(a.streamOf(a.know(in, handle, false)))
		request.Ops = append(request.Ops, parley.Op{Send: reply})
	}
	if w.withTimers && w.faultRate > 0 && w.chance(0.25) {
		var op parley.Op
		op, timerSet = w.timers.set(in, pick(w, []string{handle, ""}), batch.Group)
		request.Ops = append(request.Ops, op)
	}
	return id, request, func() {
		w.ledger.commit(in, batch, id)
		replied()
		timerSet()
		for _, message := range batch.Messages {
			switch {
			case message.Kind == parley.KindTimer:
				w.timers.consume(message)
			case message.Kind != parley.KindMessage:
			case batch.Queue == watchQueue:
				w.watches.consume(message)
			default:
				w.ledger.consume(in, message)
			}
		}
	}
}

func (a *apps) finishTurn(index int) {
	w, held := a.world, a.turns[index]
	a.turns = slices.Delete(a.turns, index, index+1)
	in, batch := held.instance, held.batch
	if w.fault("rollback", 4) {
		_ = in.run(func(ctx context.Context, p *process) error {
			_, err := p.Rollback(ctx, parley.RollbackRequest{Lease: batch.Lease, RetryAfterSeconds: float64(w.random.IntN(3))})
			return err
		})
		return
	}
	if w.fault("part of a batch consumed", 8) {
		batch.Messages = batch.Messages[:w.random.IntN(len(batch.Messages))]
	}
	_, request, landed := a.answer(in, batch)
	if w.fault("commit with next", 10) {
		request.Next = &parley.ReceiveRequest{Queue: batch.Queue, Max: 2}
	}
	result, err := a.commit(in, request, landed)
	if errors.Is(err, parley.ErrLeaseLost) {
		w.mark("lease lost")
	}
	if err == nil && result.Next != nil && result.Next.Lease != "" {
		a.hold(in, *result.Next)
	}
	if err == nil && batch.Queue != watchQueue {
		a.react(in, batch)
	}
}

// react ends the dialogs that the far side or the broker has ended.
func (a *apps) react(in *instance, batch parley.Batch) {
	for _, message := range batch.Messages {
		if message.Kind == parley.KindError {
			a.world.marks[fmt.Sprint("error ", message.Error.Code)]++
		}
		if (message.Kind == parley.KindEnd || message.Kind == parley.KindError) && !a.world.restore && a.world.chance(0.7) {
			s := a.know(in, message.Handle, batch.Queue == clientQueue)
			if s.key != nil || a.isPlain(s) {
				a.commitEnd(s, parley.EndRequest{Handle: s.handle, Resend: s.key != nil && s.initiator})
			}
		}
	}
}

// isPlain reports whether a side is known to carry no key.
func (a *apps) isPlain(s *side) bool {
	return slices.ContainsFunc(a.world.ledger.streams, func(each *stream) bool { return each.conversation == s.conversation }) && s.key == nil
}
