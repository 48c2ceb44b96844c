package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	defaultWaitSeconds = 300
	defaultLeakSeconds = 3600
	// A run of index keys is counted this far. A shared store bills for each read and is a network away.
	countedKeys       = 250_000
	countedSharedKeys = 10_000
	keysPage          = 2000
	parkedShown       = 20
	sampledPerRun     = 10
	sampledDialogs    = 300
)

// survey is one reading of the instance's status.
type survey struct {
	*tx
	status      parley.Status
	wait, leak  time.Duration
	peers       map[string]*parley.Peer
	oldestReady map[string]int64
	// groups are those with a lease or trouble that were read for each queue's figures, by id.
	groups map[string]map[string]*dialog.Group
	// abandoned are the runs of dialogs that nobody has used or ended in time.
	abandoned []dialogRun
}

// dialogRun is the dialogs of one service in one state.
type dialogRun struct {
	service string
	state   parley.DialogState
	count   int
	// overdue counts those that have been in the state too long; oldest is when the first entered it.
	overdue int
	oldest  int64
	sample  []store.Key
	// oldKeyed are the overdue ones that are conversing and may have a key.
	oldKeyed []store.Key
}

// Status counts from index keys, and reads a bounded number of items.
func (ins *Inspector) Status(ctx context.Context, options parley.StatusOptions) (parley.Status, error) {
	if min(options.WaitSeconds, options.LeakSeconds) < 0 || max(options.WaitSeconds, options.LeakSeconds) > limits.Seconds {
		return parley.Status{}, refuse.Malformed("wait_seconds and leak_seconds: must be from 1 to %d", limits.Seconds)
	}
	var s survey
	err := ins.view(ctx, func(t *tx) error {
		s = survey{
			tx: t, peers: map[string]*parley.Peer{}, oldestReady: map[string]int64{}, groups: map[string]map[string]*dialog.Group{},
			wait: time.Duration(cmp.Or(options.WaitSeconds, defaultWaitSeconds)) * time.Second,
			leak: time.Duration(cmp.Or(options.LeakSeconds, defaultLeakSeconds)) * time.Second,
			status: parley.Status{
				Name: ins.db.Name(), Broker: ins.db.ID(), Time: txn.TimeOf(t.Now), Queues: []parley.Queue{}, Services: []parley.ServiceStatus{},
				Parked: []parley.Group{}, Transmission: []parley.Backlog{}, Peers: []parley.Peer{},
			},
		}
		s.status.TraceUntil = t.TracingUntil()
		for _, step := range []func() error{s.readQueues, s.readServices, s.readTransmission, s.listPeers, s.readProblems, s.addFindings} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	return s.status, err
}

func (t *tx) countableKeys() int {
	if t.DB.Shared {
		return countedSharedKeys
	}
	return countedKeys
}

// countKeys visits a family's index keys, shard by shard. Consecutive keys with the same runOf form a run. The rest of a run
// that is too long is skipped, so that one large backlog does not use up the reads for the others.
func (s *survey) countKeys(index store.Index, family string, runOf func(sort string) string, visit func(store.Entry)) error {
	longest := max(1, s.countableKeys()/s.DB.Shards())
	for shard := range s.DB.Shards() {
		within, current, length := store.Range{Partition: txn.ShardName(family, shard), Limit: keysPage}, "", 0
		for more := true; more; {
			entries, err := s.DB.Store.QueryIndex(s.Ctx, index, within)
			if err != nil {
				return txn.Transient(err)
			}
			for _, entry := range entries {
				if name := runOf(entry.Sort); name != current {
					current, length = name, 0
				}
				length++
				visit(entry)
			}
			if more = len(entries) == within.Limit; more && length >= longest {
				within.From, s.status.Truncated = store.PrefixEnd(current), true
			} else if more {
				within.From = store.After(entries[len(entries)-1].Sort)
			}
		}
	}
	return nil
}

func oneRun(string) string { return "" }

func (s *survey) readQueues() error {
	queues := func(ctx context.Context, filter parley.Filter) (parley.Page[parley.Queue], error) {
		return s.inspector.queues(ctx, filter, s.noteGroup)
	}
	for queue, err := range parley.All(s.Ctx, queues, parley.Filter{Limit: limits.MessagesPerCall}) {
		if err == nil && queue.ReadyGroups > 0 {
			err = s.countReady(&queue)
		}
		if err == nil && queue.ParkedGroups > 0 {
			err = s.countParked(&queue)
		}
		if err != nil {
			return err
		}
		s.status.Queues, s.status.Truncated = append(s.status.Queues, queue), s.status.Truncated || queue.Truncated
		s.status.OldestWaitingAt = earlier(s.status.OldestWaitingAt, queue.OldestAt)
	}
	return nil
}

func (s *survey) noteGroup(group *dialog.Group) {
	if group.Lease == nil && group.Trouble == (dialog.Trouble{}) {
		return
	}
	if s.groups[group.Queue] == nil {
		s.groups[group.Queue] = map[string]*dialog.Group{}
	}
	s.groups[group.Queue][group.ID] = group
}

// earlier returns the earlier of two times, ignoring a zero one.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// countReady finds the oldest group of every priority, since the lowest may starve behind the rest.
func (s *survey) countReady(queue *parley.Queue) error {
	count, priorityOf := 0, func(sort string) string { return sort[:1] }
	err := s.countKeys(store.Ready, state.ReadyFamily+queue.Name, priorityOf, func(entry store.Entry) {
		count++
		s.oldestReady[queue.Name] = dialog.Earliest(s.oldestReady[queue.Name], txn.NumberAt(entry.Sort[1:]))
	})
	if queue.Truncated {
		// Each group that was not read has at least one message.
		queue.Messages += int64(max(0, count-queue.ReadyGroups))
		queue.ReadyGroups, queue.OldestAt = count, earlier(queue.OldestAt, txn.TimeOf(s.oldestReady[queue.Name]))
	}
	return err
}

func (s *survey) countParked(queue *parley.Queue) error {
	if room := parkedShown - len(s.status.Parked); room > 0 {
		page, err := s.inspector.Groups(s.Ctx, parley.Filter{Queue: queue.Name, State: parley.GroupParked, Limit: room})
		if err != nil {
			return err
		}
		s.status.Parked = append(s.status.Parked, page.Items...)
	}
	if !queue.Truncated {
		return nil
	}
	count := 0
	err := s.countKeys(store.Ready, state.ParkedFamily+queue.Name, oneRun, func(store.Entry) { count++ })
	queue.Messages, queue.ParkedGroups = queue.Messages+int64(max(0, count-queue.ParkedGroups)), count
	return err
}

func (s *survey) countDialogs() ([]*dialogRun, error) {
	runs := map[string]*dialogRun{}
	runOf := func(sort string) string { return sort[:strings.LastIndex(sort, txn.Separator)+1] }
	err := s.countKeys(store.Listing, state.DialogsFamily, runOf, func(entry store.Entry) {
		name := runOf(entry.Sort)
		found, since := runs[name], state.ListedSince(entry)
		if found == nil {
			found = &dialogRun{}
			found.service, found.state = state.ListedAs(entry)
			runs[name] = found
		}
		found.count, found.oldest = found.count+1, dialog.Earliest(found.oldest, since)
		if s.Now-since > int64(s.leak) {
			found.overdue++
			if found.state == parley.StateConversing && state.MayBeKeyed(entry) {
				found.oldKeyed = append(found.oldKeyed, entry.Item)
			}
		}
		if len(found.sample) < sampledPerRun {
			found.sample = append(found.sample, entry.Item)
		}
	})
	return slices.SortedFunc(maps.Values(runs), func(a, b *dialogRun) int {
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.state, b.state))
	}), err
}

func (s *survey) readServices() error {
	runs, err := s.countDialogs()
	if err != nil {
		return err
	}
	places := map[string]int{}
	for _, service := range s.Catalog.Document.Services {
		if s.Permit(catalog.RightStatus, service.Queue) == nil {
			places[service.Name] = len(s.status.Services)
			s.status.Services = append(s.status.Services, parley.ServiceStatus{
				Name: service.Name, Queue: service.Queue, Dialogs: map[parley.DialogState]int{}, FarServices: []string{},
			})
		}
	}
	sampled := 0
	for _, found := range runs {
		place, visible := places[found.service]
		if !visible {
			continue
		}
		service := &s.status.Services[place]
		s.tally(service, *found)
		idle, err := s.countIdleKeyed(*found)
		if err != nil {
			return err
		}
		service.IdleKeyed += idle
		for _, key := range found.sample[:min(len(found.sample), sampledDialogs-sampled)] {
			e, err := txn.Fetch[dialog.Endpoint](s.Ctx, s.DB, key)
			if err != nil {
				return err
			}
			if sampled++; e != nil {
				service.FarServices = including(service.FarServices, e.FarService)
				s.peerOf(e)
			}
		}
	}
	return nil
}

func (s *survey) tally(service *parley.ServiceStatus, found dialogRun) {
	service.Dialogs[found.state] = found.count
	switch found.state {
	case parley.StateDisconnectedInbound, parley.StateError:
		service.Leaked += found.overdue
	case parley.StateStartedOutbound:
		service.Unused += found.overdue
	default:
		return
	}
	if found.overdue > 0 {
		s.abandoned = append(s.abandoned, found)
	}
}

// including adds a name to a sorted set.
func including(names []string, name string) []string {
	if place, found := slices.BinarySearch(names, name); !found {
		return slices.Insert(names, place, name)
	}
	return names
}
