package serverless

import (
	"context"
	"encoding/json"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
)

// EndConversation serves the end call and, on its schedule, drains the audit's dialogs.
func EndConversation(ctx context.Context, in *Instance, data []byte) (json.RawMessage, error) {
	if event, _ := decode[scheduled](data); event.Task != "end_audit_dialogs" {
		return API(ctx, in, data)
	}
	client, err := api.OwnClient(in.api)
	if err != nil {
		return nil, err
	}
	// After a failure Lambda repeats the event, and the dialogs that are draining by then are passed over.
	drained, err := audit.Rotate(ctx, client)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]int{"draining": drained})
}
