package audit

import (
	"context"
	"encoding/json"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// Stored timers have this name.
	repairTimer        = "mend"
	longestRepairPause = 5 * time.Minute
)

// repairState is the state of a child's group, which all dialogs of one source share.
type repairState struct {
	FailedAt     time.Time `json:"failed_at"`
	PauseSeconds float64   `json:"pause_seconds"`
}

// handleOnChild keeps receipts, and moves the unacknowledged messages of a dialog that has failed, or that the master
// has ended, to a successor. That must happen even when no shipper runs.
func handleOnChild(ctx context.Context, child items.Tables, batch parley.Batch) (commit parley.CommitRequest, err error) {
	commit.Consumed = new(1)
	switch message := batch.Messages[0]; message.Kind {
	case parley.KindMessage:
		commit.Ops, err = takeReceipt(ctx, child, message)
	case parley.KindTimer:
		commit.Ops, err = repair(ctx, child, batch)
	default:
		commit.Ops, err = scheduleRepair(batch)
	}
	return commit, err
}

// scheduleRepair tries a master that rejects every dialog less and less often.
func scheduleRepair(batch parley.Batch) ([]parley.Op, error) {
	var state repairState
	if batch.State != nil {
		if err := json.Unmarshal(batch.State, &state); err != nil {
			return nil, err
		}
	}
	var pause time.Duration
	failedAt := batch.Messages[0].EnqueuedAt
	if failedAt.Sub(state.FailedAt) < 2*longestRepairPause {
		pause = max(time.Second, backoff.Delay(time.Duration(state.PauseSeconds)*time.Second, longestRepairPause, 1))
	}
	keep := parley.StateOp{Value: items.Encode(repairState{failedAt, pause.Seconds()}), KeepSeconds: 2 * longestRepairPause.Seconds()}
	return append(timer("", repairTimer, pause), parley.Op{State: &keep}), nil
}

// repair replaces the earliest failed dialog. One that waits behind another is replaced once that has got through,
// which keeps the changes in order, so the timer runs on while any is left.
func repair(ctx context.Context, child items.Tables, batch parley.Batch) ([]parley.Op, error) {
	var ops []parley.Op
	var left []parley.Dialog
	for _, member := range batch.Dialogs {
		dialog, err := findDialog(ctx, child, member.Handle)
		switch {
		case err != nil:
			return nil, err
		case !hasFailed(dialog):
		case ops == nil && dialog.WaitsFor == "":
			ops = end(parley.EndRequest{Handle: dialog.Handle, Resend: true})
		default:
			left = append(left, dialog)
		}
	}
	if len(left) == 0 {
		return ops, nil
	}
	// The longer it has waited, the less often it is looked at.
	pause := min(max(batch.Messages[0].EnqueuedAt.Sub(left[0].CreatedAt)/10, time.Second), time.Minute)
	return append(timer("", repairTimer, pause), ops...), nil
}

// hasFailed is false for a dialog that the master is draining, which ends by itself.
func hasFailed(dialog parley.Dialog) bool {
	return dialog.State == parley.StateError ||
		dialog.State == parley.StateDisconnectedInbound && (!dialog.Draining || dialog.Acknowledged < dialog.Sent)
}
