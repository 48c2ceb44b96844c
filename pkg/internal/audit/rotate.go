package audit

import (
	"context"
	"errors"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// Rotate drains all of the master's audit dialogs and returns how many it found open. Each ends on both sides once
// its last change is stored, and its child's next send begins a successor. It returns 0 on any other instance.
func Rotate(ctx context.Context, client *parley.Client) (int, error) {
	// Listing first keeps the successors out of it.
	dialogs, err := items.Collect(parley.All(ctx, client.Dialogs, parley.Filter{Service: MasterService}))
	if err != nil {
		return 0, err
	}
	drained := 0
	for _, dialog := range dialogs {
		if dialog.Draining || dialog.Error != nil {
			continue
		}
		switch _, err := client.End(ctx, parley.EndRequest{Handle: dialog.Handle, Drain: true}); {
		case err == nil:
			drained++
		case !isGone(err):
			return drained, err
		}
	}
	return drained, nil
}

// isGone spots the refusal to end a dialog that someone else has just ended.
func isGone(err error) bool {
	return errors.Is(err, parley.ErrDialogEnded) || errors.Is(err, parley.ErrNotFound)
}
