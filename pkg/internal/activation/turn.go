package activation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/contexts"
	"github.com/parleymq/parley/pkg/internal/kit/traceparent"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	commitTries           = 3
	turnedAwayBeforePause = 10
	// longestOutageDelay is the longest that a handler which has come back goes unnoticed.
	longestOutageDelay = 30 * time.Second
)

// turn is one call of a handler, from the lease to its end.
type turn struct {
	*readerPool
	slot     *broker.Slot
	settings *catalog.Activation
	batch    parley.Batch
	// leased is the group as the lease left it, until something may have changed it.
	leased txn.Known
}

func (t *turn) slotLeft() time.Duration { return t.slot.ExpiresAt.Sub(t.config.Clock.Now()) }

// leaseSeconds ends the lease with the slot, so that a reader whose slot was taken over cannot commit.
func (t *turn) leaseSeconds() float64 { return max(t.slotLeft(), time.Millisecond).Seconds() }

// run calls the handler and then commits or rolls back. It reports whether the reader should go on.
func (t *turn) run(ctx context.Context) (bool, error) {
	ctx = traceparent.With(ctx, traceparent.Of(t.batch.Messages))
	closing, cancel := withShutdownGrace(ctx)
	defer cancel()
	if ctx.Err() != nil || t.slotLeft() <= 0 {
		return false, t.postpone(closing, 0, "")
	}
	answer, err := t.callWhileHolding(ctx)
	outage, isOutage := errors.AsType[*NotCalled](err)
	if !isOutage {
		t.turnedAway.Store(0)
	}
	switch {
	case err == nil:
		err = t.apply(closing, answer)
	case ctx.Err() != nil && (t.lastAnswer.IsZero() || time.Now().Before(t.lastAnswer)):
		return false, t.postpone(closing, 0, "")
	case isOutage:
		err = t.waitOut(closing, outage)
		return !t.paused(), err
	default:
		err = t.fail(closing, err.Error())
	}
	if errors.Is(err, parley.ErrLeaseLost) {
		return true, nil
	}
	return true, err
}

func (t *turn) callWhileHolding(ctx context.Context) (parley.Answer, error) {
	timeout := t.settings.Timeout()
	if !t.lastAnswer.IsZero() {
		timeout = min(timeout, time.Until(t.lastAnswer))
	}
	late := fmt.Errorf("the handler did not answer within %v", timeout.Round(time.Millisecond))
	ctx, interrupt := context.WithTimeoutCause(ctx, timeout, late)
	defer interrupt()
	ctx, release := contexts.WithHeartbeat(ctx, t.config.Lease, parley.ErrLeaseLost, t.renew)
	defer release()
	answer, err := t.call(ctx)
	if _, isOutage := errors.AsType[*NotCalled](err); err != nil && ctx.Err() != nil && !isOutage {
		err = context.Cause(ctx)
	}
	return answer, err
}

func (t *turn) renew(ctx context.Context) error {
	t.leased = nil
	if err := t.config.Broker.RenewSlot(ctx, t.slot, t.config.Lease); err != nil {
		return err
	}
	_, err := t.config.Broker.Extend(ctx, parley.ExtendRequest{Lease: t.batch.Lease, LeaseSeconds: t.leaseSeconds()})
	return err
}

func (t *turn) apply(ctx context.Context, answer parley.Answer) error {
	rules := turns.Turn{
		Attempt: t.attempt(), LeaseLost: parley.ErrLeaseLost, IsTemporary: parley.IsTemporary,
		Commit: func() error { return t.commit(ctx, answer) },
	}
	rollback, err := rules.Finish(turns.Answer{
		Ops: len(answer.Ops), Consumed: answer.Consumed, RetryAfterSeconds: answer.RetryAfterSeconds, OpsSuffice: t.settings.Builtin != "",
	})
	switch {
	case rollback == nil:
		return err
	case rollback.Cause == nil:
		return t.postpone(ctx, rollback.DelaySeconds, "")
	case rollback.Postpone:
		// The handler is not at fault, so its earlier failures do not lengthen the wait.
		return t.postpone(ctx, turns.FirstDelay.Seconds(), "the handler's answer could not be committed yet: "+rollback.Cause.Error())
	}
	return t.fail(ctx, "the handler's answer was refused: "+rollback.Cause.Error())
}

// commit retries, as the Go client does for a worker, since running the handler again costs more.
func (t *turn) commit(ctx context.Context, answer parley.Answer) (err error) {
	request := parley.CommitRequest{Lease: t.batch.Lease, Consumed: answer.Consumed, Ops: answer.Ops}
	for range commitTries {
		err = t.config.Broker.CommitTurn(txn.WithKnown(t.asUser(ctx), t.leased), request)
		if t.leased = nil; !isInstanceFailure(err) {
			break
		}
	}
	return err
}

func (t *turn) attempt() int { return t.batch.Messages[0].Attempt }

// asUser gives ctx the rights that the handler's ops run with. A queue that names no user has those of the admin who applied it.
func (t *turn) asUser(ctx context.Context) context.Context {
	if t.settings.User == "" {
		return ctx
	}
	return access.WithCaller(ctx, access.User(t.settings.User))
}

// isInstanceFailure reports whether the instance failed, and not the handler or a message.
func isInstanceFailure(err error) bool {
	return errors.Is(err, parley.ErrBusy) || errors.Is(err, parley.ErrUnavailable) || errors.Is(err, parley.ErrInstanceStopped)
}

// postpone puts the batch back without spending an attempt.
func (t *turn) postpone(ctx context.Context, seconds float64, cause string) error {
	_, err := t.config.Broker.Rollback(ctx, parley.RollbackRequest{
		Lease: t.batch.Lease, Postpone: true, RetryAfterSeconds: seconds, Reason: cause,
	})
	return err
}

func (t *turn) fail(ctx context.Context, cause string) error {
	result, err := t.config.Broker.Rollback(ctx, parley.RollbackRequest{
		Lease: t.batch.Lease, Reason: cause, RetryAfterSeconds: turns.Delay(t.attempt()).Seconds(),
	})
	if err == nil {
		// The cause can quote a body, so it stays in the store.
		t.config.Logger.Warn("a handler failed; see parley groups", "queue", t.queue, "group", t.batch.Group, "attempts", result.Attempts)
	}
	return err
}

// waitOut postpones the batch while the handler cannot be called. The delay grows with the age of the message,
// so that processes need no shared count of failures.
func (t *turn) waitOut(ctx context.Context, outage *NotCalled) error {
	if outage.RetryAfter > 0 {
		// It may be about this group alone, so the others wait only once several calls in a row are turned away.
		if t.turnedAway.Add(1)%turnedAwayBeforePause == 0 {
			t.pause(min(outage.RetryAfter, longestOutageDelay))
		}
		return t.postpone(ctx, outage.RetryAfter.Seconds(), outage.Error())
	}
	delay := turns.FirstDelay
	if !outage.Throttled {
		delay = min(max(delay, t.config.Clock.Now().Sub(t.batch.Messages[0].EnqueuedAt)/4), longestOutageDelay)
	}
	t.pause(delay)
	t.config.Broker.ReportActivation(ctx, t.queue, outage.Error())
	return t.postpone(ctx, delay.Seconds(), outage.Error())
}
