package serverless

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
)

const (
	// Readers mostly wait for handlers, so one invocation can pay for several.
	readersPerInvocation = 8
	// readerPatience is how long a reader looks for a group that the index does not show yet.
	// It is billed, so it covers the usual lag and leaves the rest to a sweep.
	readerPatience = 250 * time.Millisecond
)

// Activation runs a queue's readers. Given a batch of the stream, it only starts other invocations,
// since a slow handler must not hold up the shard.
func Activation(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	event, err := decode[struct {
		broker.ReadyGroup
		handlerCheck
		tableStream
	}](data)
	if err != nil {
		return nil, err
	}
	if event.Check != nil {
		return in.cloud.checkHandler(ctx, *event.Check)
	}
	if event.Queue == "" {
		return nil, in.wakeFromStream(ctx, event.tableStream)
	}
	return nil, in.serve(ctx, event.ReadyGroup)
}

// wakeFromStream starts readers for groups that are still ready, because their commit's own wake-up was lost or came too early.
func (in *Instance) wakeFromStream(ctx context.Context, stream tableStream) error {
	keys := in.withoutCanaries(ctx, stream.keys())
	queues, err := in.broker.StillReady(ctx, keys, func(queue string) (bool, error) { return in.dispatcher.Serves(ctx, queue) })
	return errors.Join(err, in.startReaders(ctx, queues))
}

func (in *Instance) wakeStrandedQueues(ctx context.Context) error {
	queues, err := in.dispatcher.Waiting(ctx)
	return errors.Join(err, in.startReaders(ctx, queues))
}

// readerStarts is when this process last had a hint for a queue, and last started a reader that lingers.
type readerStarts struct{ hinted, lingering time.Time }

// choose names the group if it comes alone. Groups in quick succession are left to readers that go by the index and linger,
// so that they keep their priority and share an invocation.
func (s *readerStarts) choose(group broker.ReadyGroup, now time.Time) (_ broker.ReadyGroup, start bool) {
	alone := now.Sub(s.hinted) > readerPatience
	if s.hinted = now; alone && group.Group != "" {
		return group, true
	}
	if start = now.Sub(s.lingering) > readerPatience; start {
		s.lingering = now
	}
	return broker.ReadyGroup{Queue: group.Queue}, start
}

func (in *Instance) wakeReader(ctx context.Context, group broker.ReadyGroup) error {
	if served, err := in.dispatcher.Serves(ctx, group.Queue); !served {
		return err
	}
	starts := cmp.Or(in.wakeups.readers[group.Queue], &readerStarts{})
	in.wakeups.readers[group.Queue] = starts
	group, start := starts.choose(group, time.Now())
	if group.Group == "" {
		// The index may lag for longer than a reader lingers.
		in.wakeups.askForSweep()
	}
	if !start {
		return nil
	}
	return in.cloud.invoke(ctx, in.cloud.activationFunction, group)
}

// serve runs a queue's readers, and then follows up on what their own commits have left ready, which the index may have hidden.
func (in *Instance) serve(ctx context.Context, named broker.ReadyGroup) error {
	done := in.wakeups.whileServing(named.Queue)
	err := in.dispatcher.ServeGroup(ctx, named)
	switch left, ok := done(); {
	case !ok:
	case left.Group == "":
		in.wakeups.askForSweep()
	default:
		if _, ready, failure := in.broker.LookAt(ctx, left); ready || failure != nil {
			in.wakeups.groupsReady([]broker.ReadyGroup{left})
		}
	}
	return err
}

func (in *Instance) startReaders(ctx context.Context, queues []string) (failure error) {
	for _, queue := range queues {
		failure = errors.Join(failure, in.cloud.startReader(ctx, queue))
	}
	return failure
}
