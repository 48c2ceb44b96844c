package inspect

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// countedGroups bounds the reads behind one queue's figures, for each status.
const countedGroups = 250

var groupStatuses = []string{parley.GroupIdle, parley.GroupReady, parley.GroupLeased, parley.GroupDelayed, parley.GroupParked}

// Groups lists conversation groups by queue and id.
func (ins *Inspector) Groups(ctx context.Context, filter parley.Filter) (parley.Page[parley.Group], error) {
	if filter.State != "" && !slices.Contains(groupStatuses, filter.State) {
		return parley.Page[parley.Group]{}, refuse.Malformed("state: %s is not one of %v", refuse.Quote(filter.State), groupStatuses)
	}
	return list(ctx, ins, filter, func(t *tx, p *txn.Pager[parley.Group]) error {
		return visitGroups(t, p, filter, func(group *dialog.Group) error {
			described := describeGroup(group)
			var err error
			if filter.Group != "" && t.Permit(catalog.RightReceive, group.Queue) == nil {
				described.State, err = state.ReadGroupState(t.Tx, group)
			}
			p.Add(described, 1000+len(described.Cause)+len(described.State)+150*len(described.Dialogs))
			return err
		})
	})
}

// visitGroups visits the groups that a filter selects, at the position queue, separator, id.
func visitGroups[T any](t *tx, p *txn.Pager[T], filter parley.Filter, visit func(*dialog.Group) error) error {
	visitKey := func(key store.Key) error {
		group, err := txn.Fetch[dialog.Group](t.Ctx, t.DB, key)
		if group == nil || !fields.Selects(filter.Service, group.Service) || !fields.Selects(filter.State, group.Status()) {
			return err
		}
		group.Trouble.Cause = t.redact(group.Queue, group.Trouble.Cause, 0)
		return visit(group)
	}
	for _, queue := range t.visibleQueues(filter) {
		var err error
		if position := queue + txn.Separator + filter.Group; filter.Group == "" {
			index, within := store.Listing, store.Range{Partition: state.GroupsFamily + queue}
			if filter.State == parley.GroupParked {
				index, within.Partition = store.Ready, state.ParkedFamily+queue
			}
			err = p.Walk(t.Tx, index, queue+txn.Separator, within, func(entry store.Entry) error { return visitKey(entry.Item) })
		} else if position >= p.From && p.HasRoom(position) {
			err = visitKey(state.GroupKey(queue, filter.Group))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeGroup(group *dialog.Group) parley.Group {
	described := parley.Group{
		Queue: group.Queue, Group: group.ID, Service: group.Service, Status: group.Status(), Dialogs: state.DialogsOf(group),
		Attempts: group.Trouble.Attempts, Cause: group.Trouble.Cause, Until: txn.TimeOf(group.Trouble.NotBefore),
		WaitingSince: txn.TimeOf(waitingSince(group)), Timers: describeTimers(group.Timers),
	}
	for i, member := range group.Members {
		described.Dialogs[i].Consumed = member.Cursor
	}
	if group.Lease != nil {
		described.Until = txn.TimeOf(group.Lease.ExpiresAt)
	}
	return described
}

func waitingSince(group *dialog.Group) int64 {
	var since int64
	for _, member := range group.Waiting() {
		since = dialog.Earliest(since, member.Since)
	}
	return since
}

// Queues sums up each queue.
func (ins *Inspector) Queues(ctx context.Context, filter parley.Filter) (parley.Page[parley.Queue], error) {
	return ins.queues(ctx, filter, func(*dialog.Group) {})
}

// queues also shows visit each group that it reads.
func (ins *Inspector) queues(ctx context.Context, filter parley.Filter, visit func(*dialog.Group)) (parley.Page[parley.Queue], error) {
	return list(ctx, ins, filter, func(t *tx, p *txn.Pager[parley.Queue]) error {
		busy := map[string][]store.Entry{}
		err := ins.db.WalkIndex(ctx, store.Due, store.Range{Partition: state.BusyFamily, Limit: 1000}, func(entry store.Entry) (bool, error) {
			if queue, _, _ := state.GroupIn(entry.Item); len(busy[queue]) <= countedGroups {
				busy[queue] = append(busy[queue], entry)
			}
			return true, nil
		})
		for _, name := range t.visibleQueues(filter) {
			if err == nil && name >= p.From && p.HasRoom(name) {
				var summary parley.Queue
				summary, err = t.summarize(name, busy[name], visit)
				p.Add(summary, 500)
			}
		}
		return err
	})
}

func (t *tx) summarize(name string, busy []store.Entry, visit func(*dialog.Group)) (parley.Queue, error) {
	summary := parley.Queue{Name: name, Status: parley.QueueOn, Truncated: len(busy) > countedGroups}
	if queue, _ := t.Catalog.Queue(name); state.CheckEnabled(t.Tx, queue) != nil {
		summary.Status = parley.QueueOff
	}
	entries := busy[:min(len(busy), countedGroups)]
	for _, family := range []string{state.ReadyFamily, state.ParkedFamily} {
		found, err := t.DB.ScanIndex(t.Ctx, store.Ready, store.Range{Partition: family + name, Limit: countedGroups + 1})
		if err != nil {
			return summary, err
		}
		entries = append(entries, found[:min(len(found), countedGroups)]...)
		summary.Truncated = summary.Truncated || len(found) > countedGroups
	}
	var oldest int64
	statuses, seen := map[string]int{}, map[store.Key]bool{}
	for _, entry := range entries {
		group, err := txn.Fetch[dialog.Group](t.Ctx, t.DB, entry.Item)
		if err != nil {
			return summary, err
		}
		if group == nil || seen[entry.Item] {
			continue
		}
		waiting, err := t.countWaiting(group)
		if err != nil {
			return summary, err
		}
		seen[entry.Item] = true
		visit(group)
		statuses[group.Status()]++
		summary.Messages, oldest = summary.Messages+waiting, dialog.Earliest(oldest, waitingSince(group))
	}
	summary.ReadyGroups, summary.LeasedGroups = statuses[parley.GroupReady], statuses[parley.GroupLeased]
	summary.DelayedGroups, summary.ParkedGroups = statuses[parley.GroupDelayed], statuses[parley.GroupParked]
	summary.OldestAt = txn.TimeOf(oldest)
	return summary, nil
}

func (t *tx) countWaiting(group *dialog.Group) (int64, error) {
	count := int64(len(group.Timers.Fired()))
	for _, member := range group.Waiting() {
		if member.Handle == uuid.Nil {
			continue
		}
		e, err := txn.Fetch[dialog.Endpoint](t.Ctx, t.DB, state.EndpointKey(member.Handle))
		if err != nil {
			return 0, err
		}
		if e != nil {
			count += int64(group.Offer(member, e, everything).Count())
		}
	}
	return count, nil
}

// everything is a limit that no dialog reaches.
const everything = 1<<31 - 2

// visibleQueues are the names, in order, of the queues that the filter selects and the caller may see.
func (t *tx) visibleQueues(filter parley.Filter) []string {
	var names []string
	for _, queue := range t.Catalog.Document.Queues {
		if fields.Selects(filter.Queue, queue.Name) && t.Permit(catalog.RightStatus, queue.Name) == nil {
			names = append(names, queue.Name)
		}
	}
	return names
}

// Sees says whether the caller may see the status of all, some or none of the queues. An empty listing proves nothing without it.
func (ins *Inspector) Sees(ctx context.Context) (string, error) {
	var sees string
	err := ins.view(ctx, func(t *tx) error {
		switch len(t.visibleQueues(parley.Filter{})) {
		case len(t.Catalog.Document.Queues):
			sees = "all"
		case 0:
			sees = "none"
		default:
			sees = "some"
		}
		return nil
	})
	return sees, err
}
