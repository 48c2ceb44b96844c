package broker

import (
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// findGroup returns a record whose value is nil if the group does not exist.
func (t *tx) findGroup(queue, id string) (*txn.Record[dialog.Group], error) {
	key := state.GroupKey(queue, id)
	known := txn.Loaded[dialog.Group](t.Tx, key) != nil
	stored, err := txn.Load(t.Tx, key, state.IndexGroup)
	if err == nil && !known {
		t.groups = append(t.groups, stored)
		if group := stored.Value; group != nil && group.Lease != nil && group.Lease.Slot != 0 {
			t.relayLeases = append(t.relayLeases, relayLease{group, group.Lease.Nonce, group.Lease.Slot})
		}
	}
	return stored, err
}

// group makes the group if it does not exist. One that ends up empty is not stored.
func (t *tx) group(queue, id string) (*dialog.Group, error) {
	stored, err := t.findGroup(queue, id)
	if err != nil {
		return nil, err
	}
	if stored.Value == nil {
		stored.Value = &dialog.Group{Queue: queue, ID: id}
	}
	return stored.Value, nil
}

func (t *tx) newGroup(queue string) *dialog.Group {
	group := &dialog.Group{Queue: queue, ID: t.NewID().String()}
	t.groups = append(t.groups, txn.Create(t.Tx, state.GroupKey(queue, group.ID), group, state.IndexGroup))
	return group
}

// lockGroup returns a group that no other reader holds, and makes the commit depend on that.
func (t *tx) lockGroup(queue, id string) (*dialog.Group, error) {
	group, err := t.group(queue, id)
	if err != nil {
		return nil, err
	}
	if err := t.advanceGroup(group); err != nil {
		return nil, err
	}
	if group.Lease != nil {
		return nil, refuse.With(parley.ErrGroupLocked,
			"group %q is leased to a reader until %s; make the change in that reader's commit, or try again",
			id, txn.TimeOf(group.Lease.ExpiresAt).Format("15:04:05 MST"))
	}
	stored, err := t.findGroup(queue, id)
	if err != nil {
		return nil, err
	}
	stored.Guarded = true
	return group, nil
}

// advanceGroup fires a group's due timers, ends its delay, and counts an expired lease as a failure.
func (t *tx) advanceGroup(group *dialog.Group) error {
	group.Timers.Fire(t.Now)
	if group.Trouble.NotBefore <= t.Now {
		group.Trouble.NotBefore = 0
	}
	if group.Lease == nil || group.Lease.ExpiresAt > t.Now {
		return nil
	}
	err := t.failLease(group, "the lease ran out before the reader committed; it crashed, hung or needs a longer lease", 0)
	group.Trouble.Released = 0
	return err
}

func unknownGroup(queue, id string) error {
	return refuse.Numbered(parley.ErrNotFound, errnum.GroupUnknown, "queue %q has no group %q", queue, id)
}

// leaveGroup takes an endpoint out of its group. It records the unread messages that this drops, and returns their number.
func (t *tx) leaveGroup(e *endpoint) (int64, error) {
	group, err := t.group(e.Queue, e.Group)
	if err != nil {
		return 0, err
	}
	if t.named[e.Name] == e.handle {
		delete(t.named, e.Name)
	}
	unread := group.Leave(e.Endpoint)
	if unread > 0 {
		event := e.event(parley.EventDiscarded, "the dialog was ended with %s from %q, from sequence %d",
			plural.Of(unread, "unread message"), e.FarService, e.In.Read)
		event.Count = unread
		t.RecordEvent(event)
	}
	return unread, nil
}
