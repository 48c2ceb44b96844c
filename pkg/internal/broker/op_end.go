package broker

import (
	"context"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// End ends this side of a dialog.
func (b *Broker) End(ctx context.Context, request parley.EndRequest, idempotencyKey string) (parley.EndResult, error) {
	result, err := b.commitOne(ctx, parley.Op{End: &request}, idempotencyKey)
	if err != nil {
		return parley.EndResult{}, err
	}
	return parley.EndResult{Discarded: *result.Discarded, Successor: result.Successor}, nil
}

func (t *tx) end(request parley.EndRequest) (parley.OpResult, error) {
	if err := checkEnd(request); err != nil {
		return parley.OpResult{}, err
	}
	e, err := t.endpointIfAny(request.Handle, request.IfOpen)
	if err != nil {
		return parley.OpResult{}, err
	}
	if request.IfOpen && (e == nil || e.Ended) {
		return parley.OpResult{Discarded: new(int64), Dropped: true}, nil
	}
	if err := t.checkEndable(e, request); err != nil {
		return parley.OpResult{}, err
	}
	result := parley.OpResult{Handle: e.handle.String(), Discarded: new(int64)}
	unacknowledged, wasMember := e.Unacknowledged(), !e.Ended
	switch {
	case request.Drain:
		err = e.Drain(t.Now)
	case request.Cleanup:
		e.Cleanup(t.Now)
	case request.Error != nil:
		e.EndWithError(*request.Error, t.Now)
	case request.Resend:
		var successor *endpoint
		if successor, err = t.resend(e); successor != nil {
			result.Successor, unacknowledged = successor.handle.String(), 0
		}
	default:
		e.End(t.Now)
	}
	if err == nil && wasMember && e.Ended {
		*result.Discarded, err = t.leaveGroup(e)
	}
	if err == nil && !request.Cleanup {
		err = t.syncDirect(e)
	}
	*result.Discarded += unacknowledged - e.Unacknowledged()
	return result, err
}

func checkEnd(request parley.EndRequest) error {
	switch cause := request.Error; {
	case fields.CountSet(cause != nil, request.Cleanup, request.Drain, request.Resend, request.Discard) > 1:
		return refuse.Malformed("give at most one of error, cleanup, drain, resend and discard")
	case cause == nil:
		return nil
	case cause.Code < 1 || cause.Code > math.MaxInt32:
		return refuse.Malformed("error.code: must be from 1 to %d", math.MaxInt32)
	case cause.Description == "" || !utf8.ValidString(cause.Description):
		return refuse.Malformed("error.description: is required, as UTF-8 text")
	case utf8.RuneCountInString(cause.Description) > limits.DescriptionChars:
		return refuse.With(parley.ErrTooLarge, "error.description: holds at most %d characters", limits.DescriptionChars)
	}
	return nil
}

func (t *tx) checkEndable(e *endpoint, request parley.EndRequest) error {
	e.Expire(t.Now)
	// Cleanup and resend are the ways out for a side that has ended and waits in vain for the other.
	if forced := request.Cleanup || request.Resend; !forced || e.Closed() {
		if err := e.CheckEnd(); err != nil {
			return err
		}
	}
	if stranded := e.Stranded(); stranded > 0 && e.Initiator && e.Succession.Keyed && !request.Resend && !request.Discard {
		return refuse.With(parley.ErrUndelivered, "dialog %s has %s; end it with resend to keep them, or with discard",
			e.handle, plural.Of(stranded, "unacknowledged message"))
	}
	// A drain takes nothing from a reader, so it need not wait for one.
	if e.Ended || request.Drain && e.State() != parley.StateStartedOutbound {
		return nil
	}
	_, err := t.lockGroup(e.Queue, e.Group)
	return err
}

// closeDrained ends a drained, keyed dialog for its user. The group's state stays for the successor.
// If the group still needs the dialog, releaseKept brings it back here later.
func (t *tx) closeDrained(e *endpoint) error {
	group, err := t.group(e.Queue, e.Group)
	if err != nil {
		return err
	}
	if group.Needs(e.handle) && !t.Catalog.HasBuiltin(e.Queue) {
		e.Kept, group.Kept = true, e.handle
		return nil
	}
	group.KeepFor = max(group.KeepFor, int64(dialog.TombstoneLife))
	e.End(t.Now)
	_, err = t.leaveGroup(e)
	return err
}

// releaseKept lets a drained dialog close once its group no longer needs it.
func (t *tx) releaseKept(group *dialog.Group) error {
	if group == nil || group.Kept == uuid.Nil || group.Needs(group.Kept) {
		return nil
	}
	e, err := t.findEndpoint(group.Kept)
	if group.Kept = uuid.Nil; e != nil {
		e.Kept = false
	}
	return err
}

// recordLostTimers is for a dialog that is about to leave its group although its application has not ended it.
func (t *tx) recordLostTimers(e *endpoint, own dialog.Timers, why string) error {
	group, err := t.group(e.Queue, e.Group)
	if err != nil {
		return err
	}
	if len(group.Members) == 1 && group.Member(e.handle) != nil {
		own = slices.Concat(own, group.Timers)
	}
	if len(own) > 0 {
		event := e.event(parley.EventDiscarded, "%s, which dropped %s, such as %q", why, plural.Of(len(own), "timer"), own[0].Name)
		event.Count = int64(len(own))
		t.RecordEvent(event)
	}
	return nil
}
