package serverless

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

const (
	// Readers mostly wait for handlers, so one invocation can pay for several.
	readersPerInvocation = 8
	// readerPatience is how long a reader looks for a group that the index does not show yet.
	// It is billed, so it covers the usual lag and leaves the rest to the stream.
	readerPatience = 250 * time.Millisecond
)

// readerRequest is the event by which the functions start a queue's readers.
type readerRequest struct {
	Queue string `json:"queue"`
}

// Activation runs a queue's readers. Given a batch of the stream, it only starts other invocations,
// since a slow handler must not hold up the shard.
func Activation(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	event, err := decode[struct {
		readerRequest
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
	defer in.wakeups.whileServing(event.Queue)()
	return nil, in.dispatcher.Serve(ctx, event.Queue)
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

// wakeReaders skips a queue whose last reader is still looking.
func (in *Instance) wakeReaders(ctx context.Context, ready []string) (failure error) {
	for _, queue := range ready {
		served, err := in.dispatcher.Serves(ctx, queue)
		if served && time.Since(in.wakeups.wokenAt[queue]) > readerPatience {
			in.wakeups.wokenAt[queue] = time.Now()
			err = in.cloud.startReader(ctx, queue)
		}
		failure = errors.Join(failure, err)
	}
	return failure
}

func (in *Instance) startReaders(ctx context.Context, queues []string) (failure error) {
	for _, queue := range queues {
		failure = errors.Join(failure, in.cloud.startReader(ctx, queue))
	}
	return failure
}
