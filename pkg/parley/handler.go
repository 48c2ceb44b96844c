package parley

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/kit/webhook"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// maxBatchBytes is Lambda's payload, which every batch fits.
const maxBatchBytes = 6 << 20

// Handler handles one turn of one group. What it adds to tx is committed together with the batch's consumption.
// An error or a panic commits nothing and spends one of the group's attempts.
//
// A handler can run more than once for a message, though only one run commits. Give a side effect outside tx
// the message's ID as its idempotency key.
//
// The same handler serves in three ways:
//
//	lambda.Start(handler)                                  // a Lambda function, through Invoke
//	served, err := handler.HTTP(secret)                    // behind a URL
//	handler.Work(ctx, client, WorkOptions{Queue: "orders"}) // a worker that pulls
type Handler func(ctx context.Context, batch Batch, tx *Tx) error

func (h Handler) run(ctx context.Context, batch Batch) (answer Answer, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked: %v", value)
		}
	}()
	var tx Tx
	if err := h(ctx, batch, &tx); err != nil {
		return Answer{}, err
	}
	return tx.Answer()
}

// Invoke takes a batch as JSON and returns the answer as JSON. It implements aws-lambda-go's lambda.Handler.
func (h Handler) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	var batch Batch
	if err := json.Unmarshal(payload, &batch); err != nil {
		return nil, fmt.Errorf("the event is not a Parley batch: %w", err)
	}
	if len(batch.Messages) == 0 {
		return nil, errors.New("the event is not a Parley batch: it has no messages")
	}
	answer, err := h.run(ctx, batch)
	if err != nil {
		return nil, err
	}
	answer.Ops = asGiven.carryOps(answer.Ops)
	encoded, err := strictjson.Marshal(answer)
	if err == nil && limits.EscapedSize(encoded) > limits.RequestBytes {
		answer.Ops = allBase64.carryOps(answer.Ops)
		return strictjson.Marshal(answer)
	}
	return encoded, err
}

// HTTP serves the handler to a queue whose activation has a url. It refuses calls that are not signed
// with the queue's secret, which Client.ActivationSecret and the command parley secret give.
func (h Handler) HTTP(secret string) (http.Handler, error) {
	key, err := webhook.Key(secret)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBatchBytes))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if err := webhook.Verify(r.Header, body, time.Now(), key); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		answer, err := h.Invoke(r.Context(), body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer) // the broker calls again if it gets no answer
	}), nil
}
