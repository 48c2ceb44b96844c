package serverless

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
)

// watchedStream is a batch of the stream of one of the user's tables. Any view type will do, since only keys are read.
type watchedStream struct {
	Records []struct {
		EventName string
		// Body is that of a wake-up.
		Body           string
		EventSourceARN string
		Change         *struct {
			ApproximateCreationDateTime float64
			Keys                        map[string]struct {
				S *string
				N json.Number
				B string
			}
		} `json:"dynamodb"`
	}
}

// changes is empty for a batch of wake-ups.
func (s watchedStream) changes() ([]broker.OutsideChange, error) {
	var changes []broker.OutsideChange
	for _, record := range s.Records {
		if record.Change == nil {
			continue
		}
		key := map[string]any{}
		for name, value := range record.Change.Keys {
			if key[name] = value.B; value.S != nil {
				key[name] = *value.S
			} else if value.N != "" {
				key[name] = value.N
			}
		}
		encoded, err := json.Marshal(key)
		if err != nil {
			return nil, err
		}
		_, path, _ := strings.Cut(record.EventSourceARN, ":table/")
		table, _, _ := strings.Cut(path, "/")
		changes = append(changes, broker.OutsideChange{
			DynamoDB: table, Key: encoded,
			Info: map[string]string{"INSERT": "insert", "MODIFY": "update", "REMOVE": "delete"}[record.EventName],
			At:   time.Unix(int64(record.Change.ApproximateCreationDateTime), 0),
		})
	}
	return changes, nil
}

// wakeUpOrFireWatches serves the two sources of batches that the tick function has.
func (in *Instance) wakeUpOrFireWatches(ctx context.Context, data []byte) error {
	stream, err := decode[watchedStream](data)
	if err != nil {
		return err
	}
	changes, err := stream.changes()
	if err != nil {
		return err
	}
	if len(changes) > 0 {
		return in.broker.FireWatches(ctx, changes)
	}
	for _, record := range stream.Records {
		if record.Body == sweepWakeup {
			// A failure here must not bring the batch back: the scheduled sweep reports it.
			in.warn("could not wake activation", in.wakeStrandedQueues(ctx))
			break
		}
	}
	return in.tick(ctx)
}
