package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/tables"
	"github.com/parleymq/parley/pkg/parley"
)

// timer is setTimer, which with if_open drops a timer that its dialog would not live to see.
func (t *tx) timer(op parley.TimerOp) (parley.OpResult, error) {
	err := t.setTimer(op)
	refusal, refused := errors.AsType[*parley.Error](err)
	if !op.IfOpen || !refused {
		return parley.OpResult{}, err
	}
	var e *endpoint
	var unknown error
	if op.Handle != "" {
		e, unknown = t.endpointIfAny(op.Handle, true)
	}
	gone := op.Handle != "" && e == nil && errors.Is(err, parley.ErrNotFound)
	if unknown != nil || !gone && refusal.Number != errnum.CannotSetTimer && refusal.Number != errnum.TimerPastLifetime {
		return parley.OpResult{}, err
	}
	if !op.Cancel {
		t.recordDropped(e, op.Handle, 1, "timer "+refuse.Quote(op.Name), refusal.Message)
	}
	return parley.OpResult{Dropped: true}, nil
}

func (t *tx) setTimer(op parley.TimerOp) error {
	if op.Cancel == (op.AfterSeconds != nil) {
		return refuse.Malformed("give one of after_seconds and cancel")
	}
	delay, err := fields.Duration("after_seconds", *cmp.Or(op.AfterSeconds, new(float64)), fields.LongestDelay)
	if err := cmp.Or(err, fields.CheckShortName("name", op.Name)); err != nil {
		return err
	}
	change := func(timers *dialog.Timers) error {
		if op.Cancel {
			timers.Cancel(op.Name)
			return nil
		}
		return timers.Set(op.Name, t.Now+int64(delay))
	}
	if op.Handle == "" {
		switch {
		case t.leased == nil:
			return refuse.Numbered(parley.ErrMalformed, errnum.HandleMissing, "handle: is required in a commit without a lease")
		case len(t.leased.Members) == 0 && !op.Cancel:
			return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotSetTimer, "group %q has no open dialog, so it cannot keep a timer",
				t.leased.ID)
		}
		return change(&t.leased.Timers)
	}
	e, err := t.ownEndpoint(op.Handle)
	switch {
	case err != nil:
		return err
	case e.Ended && op.Cancel:
		return nil
	case e.Ended || e.Failure != nil && !op.Cancel:
		return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotSetTimer, "dialog %s cannot keep a timer in state %s", e.handle, e.State())
	case !op.Cancel && e.ExpiresAt != 0 && t.Now+int64(delay) > e.ExpiresAt:
		return refuse.Numbered(parley.ErrWrongState, errnum.TimerPastLifetime, "after_seconds: is past the end of the dialog's lifetime")
	}
	group, err := t.lockGroup(e.Queue, e.Group)
	if err == nil {
		fired := len(e.Timers.Fired())
		if err = change(&e.Timers); len(e.Timers.Fired()) < fired {
			group.TimersWithdrawn++
		}
		group.Sync(e.Endpoint, t.Now)
	}
	return err
}

func (t *tx) move(op parley.MoveOp) error {
	if err := fields.CheckName("group", op.Group, limits.NameChars); err != nil {
		return err
	}
	e, err := t.ownEndpoint(op.Handle)
	if err != nil {
		return err
	}
	if e.Ended {
		return refuse.Numbered(parley.ErrDialogEnded, errnum.CannotMove, "dialog %s cannot move in state %s", e.handle, e.State())
	}
	from, err := t.lockGroup(e.Queue, e.Group)
	if err != nil || e.Group == op.Group {
		return err
	}
	to, err := t.lockGroup(e.Queue, op.Group)
	if err != nil {
		return err
	}
	if len(to.Members) > 0 && to.Service != e.Service {
		return refuse.Numbered(parley.ErrWrongState, errnum.MoveToOtherService, "group %q belongs to service %q, not %q",
			to.ID, to.Service, e.Service)
	}
	since := t.Now
	if member := from.Member(e.handle); member != nil {
		since = cmp.Or(member.Since, since)
	}
	if err := t.recordLostTimers(e, nil, "the group's last dialog was moved"); err != nil {
		return err
	}
	from.Leave(e.Endpoint)
	if err := to.Join(e.Endpoint); err != nil {
		return err
	}
	to.Sync(e.Endpoint, since)
	return nil
}

func (t *tx) setState(op parley.StateOp) error {
	keep, err := fields.Duration("keep_seconds", op.KeepSeconds, fields.LongestDelay)
	if err := cmp.Or(err, checkState(op.Value)); err != nil {
		return err
	}
	group, err := t.groupOfState(op)
	if err != nil {
		return err
	}
	stored, err := txn.Load[state.GroupState](t.Tx, state.GroupStateKey(group.Queue, group.ID), nil)
	if err != nil {
		return err
	}
	var current json.RawMessage
	if stored.Value != nil {
		current = stored.Value.JSON
	}
	if reason, err := tables.Unmet(op.If, current); err != nil {
		return err
	} else if reason != "" {
		return refuse.With(parley.ErrConditionFailed, "the state of group %q %s", group.ID, reason)
	}
	stored.Value, stored.Guarded = nil, op.If != nil
	value := bytes.TrimSpace(op.Value)
	if group.HasState = string(value) != "null"; group.HasState {
		stored.Value = &state.GroupState{JSON: value}
	}
	group.KeepFor, group.ForgetAt = int64(keep), 0
	// A reader that has read the state but not yet taken its lease must fail to take it.
	group.StateWrites++
	return nil
}

func (t *tx) setCheckpoint(number int64) error {
	if t.leased == nil {
		return refuse.Malformed("needs a commit with a lease")
	}
	t.leased.Checkpoint = number
	return nil
}

func checkState(value json.RawMessage) error {
	switch {
	case len(value) == 0:
		return refuse.Malformed("value: is required; null removes the state")
	case len(value) > limits.StateBytes:
		return refuse.With(parley.ErrTooLarge, "value: has %d bytes and the limit is %d (64 KiB)", len(value), limits.StateBytes)
	}
	return state.CheckJSON("value", value)
}

func (t *tx) groupOfState(op parley.StateOp) (*dialog.Group, error) {
	if op.Queue == "" && op.Group == "" && t.leased != nil {
		return t.leased, nil
	}
	if op.Queue == "" || op.Group == "" {
		return nil, refuse.Malformed("give both queue and group, or neither in a commit with a lease")
	}
	_, err := t.Catalog.Queue(op.Queue)
	if err := cmp.Or(err, fields.CheckOptionalName("group", op.Group), t.Permit(catalog.RightReceive, op.Queue)); err != nil {
		return nil, err
	}
	return t.lockGroup(op.Queue, op.Group)
}
