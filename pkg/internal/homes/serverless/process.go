// Package serverless runs an instance as Lambda functions. A function is frozen between invocations,
// so each invocation does the background work of its own commits before it answers.
package serverless

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/parleymq/parley/pkg/internal/homes/serverless/gateway"
)

// How long before Lambda's deadline each part of an invocation stops, so that the next has time.
const (
	workMargin     = 3 * time.Second
	transmitMargin = 1500 * time.Millisecond
	wakeupMargin   = 300 * time.Millisecond
)

// Function handles one event. Its context ends early enough for the invocation to finish cleanly.
type Function func(ctx context.Context, in *Instance, event []byte) (json.RawMessage, error)

// Start serves the Lambda runtime, and does not return.
func Start(function Function) {
	logger := slog.New(slog.NewJSONHandler(os.Stdout, nil)).With("function", os.Getenv("AWS_LAMBDA_FUNCTION_NAME"))
	resources, err := cloudFromEnvironment(context.Background())
	if err != nil {
		logger.Error("could not start", "error", err)
		os.Exit(1)
	}
	lambda.Start(&process{function: function, cloud: resources, logger: logger})
}

// process is one execution environment, which gets one invocation at a time.
type process struct {
	function Function
	cloud    *cloud
	logger   *slog.Logger
	// instance is opened by the first invocation, which can tell its caller why that failed.
	instance *Instance
}

// Invoke implements lambda.Handler.
func (p *process) Invoke(ctx context.Context, event []byte) ([]byte, error) {
	work, cancel := endingEarly(ctx, workMargin)
	defer cancel()
	if err := p.prepare(work, event); err != nil {
		p.logger.Error("could not open the instance", "error", err)
		if request, _ := decode[gateway.Event](event); request.IsRequest() {
			return gateway.Refusal(err)
		}
		return nil, err
	}
	defer p.instance.startBackground(ctx)()
	answer, err := p.function(work, p.instance, event)
	if answer == nil {
		answer = json.RawMessage("{}")
	}
	return answer, err
}

func (p *process) prepare(ctx context.Context, event []byte) (err error) {
	if p.instance == nil {
		if p.instance, err = open(ctx, p.cloud, p.logger); err != nil {
			return err
		}
	}
	if err = p.instance.claimBucket(ctx, event); err != nil {
		// The next invocation reads the instance's id again.
		p.instance = nil
	}
	return err
}

func endingEarly(ctx context.Context, margin time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-margin))
	}
	return context.WithCancel(ctx)
}

func decode[Event any](data []byte) (Event, error) {
	var event Event
	if err := json.Unmarshal(data, &event); err != nil {
		return event, fmt.Errorf("this function does not take that event: %w", err)
	}
	return event, nil
}
