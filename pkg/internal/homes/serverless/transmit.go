package serverless

import (
	"context"
	"encoding/json"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

const dialogsAtOnce = 8

// tableStream is what the functions read of the instance's own stream.
type tableStream struct {
	Records []struct {
		Change struct {
			Keys struct {
				Partition struct{ S string } `json:"pk"`
				Sort      struct{ S string } `json:"sk"`
			}
		} `json:"dynamodb"`
	}
}

func (s tableStream) keys() []store.Key {
	keys := make([]store.Key, len(s.Records))
	for i, record := range s.Records {
		keys[i] = store.Key{Partition: record.Change.Keys.Partition.S, Sort: record.Change.Keys.Sort.S}
	}
	return keys
}

// Transmit sends the segments that the stream shows and that are still unacknowledged.
// It goes on to the other records after a failure, and the template bounds the retries.
func Transmit(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	stream, err := decode[tableStream](data)
	if err != nil {
		return nil, err
	}
	byDialog := map[string][]store.Key{}
	for _, key := range in.withoutCanaries(ctx, stream.keys()) {
		byDialog[key.Partition] = append(byDialog[key.Partition], key)
	}
	var dialogs errgroup.Group
	dialogs.SetLimit(dialogsAtOnce)
	for _, segments := range byDialog {
		dialogs.Go(func() (failure error) {
			for _, key := range segments {
				failure = errors.Join(failure, in.broker.TransmitStored(ctx, key))
			}
			return failure
		})
	}
	return nil, dialogs.Wait()
}
