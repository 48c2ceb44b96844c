package activation

import (
	"context"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/kit/exactjson"
	"github.com/parleymq/parley/pkg/parley"
)

// Invoke calls a handler with a batch as JSON, and returns its answer as JSON.
type Invoke func(ctx context.Context, batch []byte) ([]byte, error)

// Functions is the port to Lambda. An error counts against the group unless it is a *NotCalled.
type Functions interface {
	Invoke(ctx context.Context, function string, batch []byte) ([]byte, error)
}

// NotCalled says that the handler never saw the batch, so that the failure spends no attempt.
type NotCalled struct {
	Cause error
	// Throttled says that the handler is there, and busy.
	Throttled bool
	// RetryAfter, unless 0, is how long the handler has asked to be left alone.
	RetryAfter time.Duration
}

func (e *NotCalled) Error() string { return "the handler was not called: " + e.Cause.Error() }
func (e *NotCalled) Unwrap() error { return e.Cause }

func (d *Dispatcher) standIn(queue string) Invoke {
	if d.config.StandIn == nil {
		return nil
	}
	return d.config.StandIn(queue)
}

func (t *turn) call(ctx context.Context) (answer parley.Answer, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked: %v", value)
		}
	}()
	// The lease stays here: a handler has no way to commit but its answer.
	batch := t.batch
	batch.Lease, batch.ExpiresAt = "", time.Time{}
	invoke := t.standIn(t.queue)
	switch {
	case invoke != nil:
	case t.settings.Builtin != "":
		return t.callBuiltin(ctx, batch)
	case t.settings.URL != "":
		invoke = t.post
	default:
		invoke = t.callFunction
	}
	payload, err := exactjson.Marshal(batch)
	if err == nil {
		payload, err = invoke(ctx, payload)
	}
	if err != nil {
		return answer, err
	}
	if err := api.DecodeJSON(payload, &answer); err != nil {
		return answer, fmt.Errorf("the handler's answer was refused: %w", err)
	}
	return answer, nil
}

func (t *turn) callBuiltin(ctx context.Context, batch parley.Batch) (parley.Answer, error) {
	builtin, known := t.config.Builtins[t.settings.Builtin]
	if !known {
		return parley.Answer{}, &NotCalled{Cause: fmt.Errorf("this build has no built-in handler %q", t.settings.Builtin)}
	}
	commit, err := builtin(t.asUser(ctx), inspect.Attach(t.config.Broker), batch)
	if isInstanceFailure(err) {
		err = &NotCalled{Cause: err, Throttled: true}
	}
	return parley.Answer{Ops: commit.Ops, Consumed: commit.Consumed}, err
}

func (t *turn) callFunction(ctx context.Context, batch []byte) ([]byte, error) {
	if t.config.Functions == nil {
		return nil, &NotCalled{Cause: fmt.Errorf("this instance cannot call Lambda functions, such as %q", t.settings.Function)}
	}
	return t.config.Functions.Invoke(ctx, t.settings.Function, batch)
}
