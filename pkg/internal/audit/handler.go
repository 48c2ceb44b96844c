package audit

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	rotateTimer = "rotate"
	// endTimer is followed by a handle. It is the group's, since a failed dialog can keep no timer.
	endTimer = "end "
)

// Host is the instance that the audit runs in.
type Host interface {
	items.Tables
	Name() string
	Now() time.Time
	// SignStatement signs with the key of the instance's authority, and returns its certificate in PEM.
	SignStatement(ctx context.Context, statement []byte) (signature []byte, certificate string, err error)
}

// Handle is the built-in handler of the audit's queues. On the master it stores changes, sends receipts, rotates dialogs
// and expires old rows; on a child it keeps receipts and replaces dialogs that fail.
func Handle(ctx context.Context, instance Host, batch parley.Batch) (parley.CommitRequest, error) {
	if len(batch.Messages) == 0 {
		return parley.CommitRequest{}, nil
	}
	first := batch.Messages[0]
	switch sourceID, isReceiptTimer := strings.CutPrefix(first.Timer, receiptTimer); {
	case first.Service == SourceService:
		return handleOnChild(ctx, instance, batch)
	case first.Service == retentionService:
		return expire(ctx, instance, batch, instance.Now())
	case isReceiptTimer:
		ops, err := sendReceipt(ctx, instance, batch, sourceID)
		return parley.CommitRequest{Consumed: new(1), Ops: ops}, err
	}
	return store(ctx, instance, batch)
}

// store consumes as many messages as fit one commit, or none if other work must come first.
// Whatever changes a dialog comes last in its commit.
func store(ctx context.Context, instance Host, batch parley.Batch) (parley.CommitRequest, error) {
	filed, consumed := newFiling(instance, instance.Now()), 0
	var ops []parley.Op
	for _, message := range batch.Messages {
		if strings.HasPrefix(message.Timer, receiptTimer) {
			break
		}
		if message.Kind == parley.KindMessage {
			fits, err := filed.file(ctx, message)
			if err != nil {
				return parley.CommitRequest{}, err
			}
			if !fits {
				break
			}
		}
		consumed++
		var err error
		if ops, err = dialogOps(ctx, instance, batch, message); err != nil {
			return parley.CommitRequest{}, err
		}
		if len(ops) > 0 {
			break
		}
	}
	writes, err := filed.writes(ctx)
	return parley.CommitRequest{Consumed: &consumed, Ops: append(writes, ops...)}, err
}

// dialogOps returns the ops that end or rotate the master's side of a dialog, if the message calls for any.
func dialogOps(ctx context.Context, instance items.Tables, batch parley.Batch, message parley.Received) ([]parley.Op, error) {
	failed, isEndTimer := strings.CutPrefix(message.Timer, endTimer)
	switch {
	case message.Kind == parley.KindEnd:
		return end(parley.EndRequest{Handle: message.Handle}), nil
	case message.Kind == parley.KindError:
		return endOnceRead(ctx, instance, message.Handle)
	case isEndTimer && isOpen(batch, failed):
		return endOnceRead(ctx, instance, failed)
	case message.Timer != rotateTimer && message.Sequence != 0:
		return nil, nil
	}
	dialog, err := findDialog(ctx, instance, message.Handle)
	if err != nil || dialog.Handle == "" || dialog.Error != nil {
		return nil, err
	}
	settings, err := ReadSettings(ctx, instance)
	switch {
	case err != nil || settings.RotateEvery == 0:
		return nil, err
	case message.Timer == rotateTimer:
		return end(parley.EndRequest{Handle: message.Handle, Drain: true}), nil
	case !dialog.ExpiresAt.IsZero():
		return nil, nil // it ends by itself, and refuses a timer past that
	}
	return timer(message.Handle, rotateTimer, settings.RotateEvery), nil
}

// endOnceRead ends a failed dialog after its last message. The error overtakes messages that the child
// has seen acknowledged and will not send again, and ending at once would drop them.
func endOnceRead(ctx context.Context, instance items.Tables, handle string) ([]parley.Op, error) {
	for waiting, err := range parley.All(ctx, instance.Messages, parley.Filter{Handle: handle, Limit: 3}) {
		if err != nil {
			return nil, err
		}
		if waiting.Kind == parley.KindMessage && waiting.Status == "ready" {
			return timer("", endTimer+handle, time.Second), nil
		}
	}
	return end(parley.EndRequest{Handle: handle}), nil
}

// findDialog returns the zero value for one that is gone.
func findDialog(ctx context.Context, instance items.Tables, handle string) (parley.Dialog, error) {
	found, err := instance.Dialogs(ctx, parley.Filter{Handle: handle})
	return append(found.Items, parley.Dialog{})[0], err
}

func isOpen(batch parley.Batch, handle string) bool {
	return slices.ContainsFunc(batch.Dialogs, func(open parley.GroupDialog) bool { return open.Handle == handle })
}

func end(request parley.EndRequest) []parley.Op { return []parley.Op{{End: &request}} }

func timer(handle, name string, after time.Duration) []parley.Op {
	return []parley.Op{{Timer: &parley.TimerOp{Handle: handle, Name: name, AfterSeconds: new(after.Seconds())}}}
}
