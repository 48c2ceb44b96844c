package sim

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/homes/builtins"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/parley"
)

// slotLife is the least that a reader's slot has left when its handler is called.
const slotLife = 20 * time.Second

// activate runs the handlers of the queues that have work, as one invocation of the activation function does.
// It reports whether any had.
func (in *instance) activate() (served bool) {
	w := in.world
	w.tracef("instance %d activates", in.number)
	in.background(func(ctx context.Context, p *process) error {
		queues, err := p.readers().Waiting(ctx)
		for _, queue := range queues {
			served, err = true, errors.Join(err, p.readers().Serve(withLanding(ctx, in.answerLanded), queue))
		}
		return err
	})
	return served
}

func (p *process) readers() *activation.Dispatcher {
	if p.dispatcher == nil {
		// With one reader, Serve's goroutine and the reader's never run at the same time.
		p.dispatcher = activation.New(activation.Config{
			Broker: p.Broker, Clock: p.DB().Clock, Builtins: builtins.All(), ReadersPerProcess: 1, StandIn: p.instance.handlerOf,
		})
	}
	return p.dispatcher
}

// noteReady keeps the wake-ups that name a group with a handler, as an asynchronous invoke does.
func (p *process) noteReady(groups []broker.ReadyGroup) {
	for _, group := range groups {
		if group.Queue != clientQueue && group.Queue != watchQueue && (group.Queue != serverQueue || p.instance.world.activation) {
			p.instance.wakeups = append(p.instance.wakeups, group)
		}
	}
}

// wake takes a wake-up, mostly the latest. It may be lost, or come again at any later time.
func (in *instance) wake() {
	w := in.world
	if len(in.wakeups) == 0 {
		return
	}
	i := len(in.wakeups) - 1
	if w.fault("wake-up overtaken", 10) {
		i = w.random.IntN(len(in.wakeups))
	}
	named := in.wakeups[i]
	if !w.fault("wake-up repeated", 10) {
		in.wakeups = slices.Delete(in.wakeups, i, i+1)
	}
	if w.fault("wake-up lost", 10) {
		return
	}
	w.mark("wake-up names a group")
	in.background(func(ctx context.Context, p *process) error {
		return p.readers().ServeGroup(withLanding(ctx, in.answerLanded), named)
	})
}

func (in *instance) handlerOf(queue string) activation.Invoke {
	if queue != serverQueue || !in.world.activation {
		return nil
	}
	return in.handle
}

// handle is the handler of the servers' queue, which has max_readers 1. The applications receive from that queue too.
func (in *instance) handle(_ context.Context, payload []byte) ([]byte, error) {
	w, a := in.world, &in.world.apps
	var batch parley.Batch
	w.must(json.Unmarshal(payload, &batch))
	if slices.ContainsFunc(in.handlersSince, func(since time.Time) bool { return w.now.Sub(since) < slotLife }) {
		w.failf("%s runs more handlers than max_readers allows", in.name())
	}
	in.handlersSince = append(in.handlersSince, w.now)
	defer func() { in.handlersSince = in.handlersSince[:len(in.handlersSince)-1] }()
	w.marks["handler called"]++
	batch.Lease = "handler " + a.unique()
	a.note(in, batch)
	if w.nesting == 0 && w.fault("handler outlasts its lease", 5) {
		w.jump(time.Minute)
		w.nested(in.tick)
		w.nested(func() { in.activate() })
	}
	if w.faultRate > 0 && w.nesting < maxNesting && w.chance(0.1) {
		w.nested(func() { in.activate() })
	}
	w.interleave(0.3)
	switch {
	case w.fault("handler fails", 6):
		return nil, errInjected
	case w.fault("handler unreachable", 3):
		return nil, &activation.NotCalled{Cause: errInjected}
	case w.fault("part of a batch consumed", 8):
		batch.Messages = batch.Messages[:1+w.random.IntN(len(batch.Messages))]
	}
	id, request, landed := a.answer(in, batch)
	in.answers[id] = landed
	return json.Marshal(parley.Answer{Ops: request.Ops, Consumed: request.Consumed})
}

// answerLanded knows a handler's commit by its row in the journal.
func (in *instance) answerLanded(writes []store.Write) {
	for _, write := range writes {
		if !writesItem(write) {
			continue
		}
		if landed := in.answers[string(journalID.Find(write.Item.Data))]; landed != nil {
			landed()
		}
	}
}

var journalID = regexp.MustCompile(`"m\d+"`)
