package parley

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/contexts"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
)

// finishWithin is how long a stopping worker tries to commit or put back what it holds.
const finishWithin = 5 * time.Second

// workerWait is short because a stopping worker waits for its receives. Cancelling one could leave a group leased to nobody.
const workerWait = 3 * time.Second

// WorkOptions configure Handler.Work.
type WorkOptions struct {
	Queue string
	// Readers is how many groups this worker handles at once. The default is 1; max_readers does not apply.
	Readers int
	// MaxMessages is the most in one batch. The default is 100.
	MaxMessages int
	// Lease is how long a group stays locked if the worker dies. It is renewed while the handler runs. The default is 30 seconds.
	Lease time.Duration
	// Logger gets failures. The default is slog.Default().
	Logger *slog.Logger
}

type worker struct {
	WorkOptions
	handler Handler
	client  *Client
	pacer   turns.Pacer
}

// Work receives from a queue and runs the handler until ctx ends, and then returns nil. A handler that is
// interrupted spends no attempt. Work waits out an instance that is down or a queue that is off,
// and returns an error only for what waiting cannot fix, such as an unknown queue or a missing right.
// On AWS, where waiting is billed, idle readers share one receive every two seconds.
func (h Handler) Work(ctx context.Context, client *Client, options WorkOptions) error {
	if options.Readers < 0 {
		return &Error{Code: ErrMalformed.Code, Message: "Readers: must not be negative"}
	}
	options.Lease = cmp.Or(options.Lease, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("queue", options.Queue)
	w := &worker{WorkOptions: options, handler: h, client: client}
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var readers sync.WaitGroup
	for range cmp.Or(options.Readers, 1) {
		readers.Go(func() { stop(w.read(working)) })
	}
	if readers.Wait(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(working)
}

func (w *worker) read(ctx context.Context) error {
	request := ReceiveRequest{Queue: w.Queue, Max: w.MaxMessages, LeaseSeconds: w.Lease.Seconds(), Narrow: true}
	receiving, cancel := contexts.WithGrace(ctx, workerWait+finishWithin)
	defer cancel()
	for {
		if request.WaitSeconds = w.pacer.Next(ctx, workerWait).Seconds(); ctx.Err() != nil {
			return nil
		}
		switch batch, err := w.client.Receive(receiving, request); {
		case batch.Lease != "":
			w.pacer.Found()
			w.report(ctx, w.runTurn(ctx, batch))
			// The turn's commit may have left work, whatever the other readers found meanwhile.
			w.pacer.Found()
		case err == nil:
			w.pacer.Empty(batch.PauseSeconds)
		case !w.waitOut(ctx, err):
			return err
		}
	}
}

// waitOut pauses and returns true if the error is temporary.
func (w *worker) waitOut(ctx context.Context, err error) bool {
	if !IsTemporary(err) {
		return false
	}
	w.report(ctx, err)
	select {
	case <-time.After(turns.FirstDelay):
	case <-ctx.Done():
	}
	return true
}

func (w *worker) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		w.Logger.Warn("a Parley reader failed, and goes on", "error", err)
	}
}

func (w *worker) runTurn(ctx context.Context, batch Batch) error {
	answer, err := w.runWhileHolding(ctx, batch)
	interrupted := err != nil && ctx.Err() != nil
	ctx, cancel := contexts.WithGrace(ctx, finishWithin)
	defer cancel()
	if interrupted {
		return w.rollBack(ctx, RollbackRequest{Lease: batch.Lease, Postpone: true}, err)
	}
	rollback, err := w.finish(ctx, batch, answer, err)
	if rollback == nil {
		return err
	}
	request := RollbackRequest{Lease: batch.Lease, Postpone: rollback.Postpone, RetryAfterSeconds: rollback.DelaySeconds}
	if rollback.Cause != nil {
		request.Reason = rollback.Cause.Error()
	}
	return w.rollBack(ctx, request, rollback.Cause)
}

func (w *worker) finish(ctx context.Context, batch Batch, answer Answer, failure error) (*turns.Rollback, error) {
	attempt := batch.Messages[0].Attempt
	if failure != nil {
		return turns.Failed(attempt, failure), nil
	}
	turn := turns.Turn{Attempt: attempt, LeaseLost: ErrLeaseLost, IsTemporary: IsTemporary, Commit: func() error {
		_, err := w.client.Commit(ctx, CommitRequest{Lease: batch.Lease, Consumed: answer.Consumed, Ops: answer.Ops})
		return err
	}}
	return turn.Finish(turns.Answer{Ops: len(answer.Ops), Consumed: answer.Consumed, RetryAfterSeconds: answer.RetryAfterSeconds})
}

func (w *worker) rollBack(ctx context.Context, request RollbackRequest, cause error) error {
	_, err := w.client.Rollback(ctx, request)
	return errors.Join(cause, err)
}

func (w *worker) runWhileHolding(ctx context.Context, batch Batch) (Answer, error) {
	if err := ctx.Err(); err != nil {
		return Answer{}, err
	}
	ctx, release := contexts.WithHeartbeat(ctx, w.Lease, ErrLeaseLost, func(ctx context.Context) error {
		_, err := w.client.Extend(ctx, ExtendRequest{Lease: batch.Lease, LeaseSeconds: w.Lease.Seconds()})
		return err
	})
	defer release()
	return w.handler.run(ctx, batch)
}
