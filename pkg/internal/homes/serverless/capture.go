package serverless

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/aws/aws-lambda-go/events"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/dynamocapture"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

// Capture ships a batch of a user's table's stream to the audit's master.
// The stream is the only copy, so after a failure the template has the batch come again for as long as it is kept.
func Capture(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	event, err := decode[events.DynamoDBEvent](data)
	if err != nil {
		return nil, err
	}
	var rules secrets.Request
	if rules.Exclude, err = secrets.ParseNames(os.Getenv("PARLEY_CAPTURE_EXCLUDE")); err != nil {
		return nil, fmt.Errorf("CaptureExclude: %w", err)
	}
	if rules.Hash, err = secrets.ParseNames(os.Getenv("PARLEY_CAPTURE_HASH")); err != nil {
		return nil, fmt.Errorf("CaptureHash: %w", err)
	}
	client, err := api.OwnClient(in.api)
	if err != nil {
		return nil, err
	}
	shipper, err := audit.OpenShipper(ctx, client, audit.ShipperOptions{Source: os.Getenv("PARLEY_CAPTURE_SOURCE")})
	if err != nil {
		return nil, err
	}
	return nil, dynamocapture.Ship(ctx, shipper, event.Records, rules)
}
