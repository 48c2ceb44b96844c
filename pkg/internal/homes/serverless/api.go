package serverless

import (
	"context"
	"encoding/json"

	"github.com/parleymq/parley/pkg/internal/homes/serverless/gateway"
	"github.com/parleymq/parley/pkg/internal/rules/access"
)

// API serves a request from API Gateway. The template decides which routes reach which function.
func API(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	event, err := decode[gateway.Event](data)
	if err != nil {
		return nil, err
	}
	return gateway.Serve(access.WithCaller(ctx, in.cloud.admins.Caller(event.Principal())), in.api, &event)
}
