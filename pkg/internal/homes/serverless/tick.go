package serverless

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

const (
	retryTickAfter = 2 * time.Second
	sweepBlobsTask = "sweep_blobs"
)

// scheduled is the input that the template gives each schedule. A batch of wake-ups has no task.
type scheduled struct {
	Task string `json:"task"`
	// After is the last blob that the sweep's previous invocation got to.
	After string `json:"after,omitempty"`
}

// Tick does what is due, after a wake-up or on a schedule.
func Tick(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	event, err := decode[scheduled](data)
	if err != nil {
		return nil, err
	}
	switch event.Task {
	case "":
		return nil, in.wakeUpOrFireWatches(ctx, data)
	case "sweep":
		return nil, errors.Join(in.deleteSweepsCanary(ctx), in.wakeStrandedQueues(ctx), in.tick(ctx))
	case "metrics":
		return nil, in.publishMetrics(ctx)
	case sweepBlobsTask:
		return nil, in.sweepBlobs(ctx, event.After)
	}
	return nil, fmt.Errorf("unknown task %q; the tasks are sweep, metrics and sweep_blobs", event.Task)
}

// tick arranges the next tick too, which other processes rely on when they leave out a wake-up.
func (in *Instance) tick(ctx context.Context) error {
	next, err := in.broker.Tick(ctx)
	if !next.IsZero() {
		in.wakeups.Due(next)
	}
	if ctx.Err() != nil {
		// There was more work than time, which is no failure.
		in.wakeups.Due(time.Now())
		return nil
	}
	if errors.Is(err, parley.ErrUnavailable) || errors.Is(err, parley.ErrBusy) {
		in.wakeups.Due(time.Now().Add(retryTickAfter))
	}
	return err
}
