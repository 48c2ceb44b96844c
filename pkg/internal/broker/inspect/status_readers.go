package inspect

import (
	"maps"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// relaySilence is how long a procedure's message may wait with no relay taking any. A running relay takes one at once.
const relaySilence = 30 * time.Second

// checkQueue says what keeps a queue's messages from being consumed.
func (s *survey) checkQueue(found *advice.Findings, summary parley.Queue) error {
	queue, _ := s.Catalog.Queue(summary.Name)
	if summary.ParkedGroups > 0 {
		found.Add(parley.LevelError, "groups_parked", "queue %q has %s", queue.Name, plural.Of(summary.ParkedGroups, "parked group")).
			Fix("parley why GROUP shows the cause; once that is mended, run parley retry %s --all", advice.Word(queue.Name))
	}
	s.checkHeldGroups(found, queue)
	oldest := txn.TimeOf(s.oldestReady[queue.Name])
	noRelay, err := s.lacksRelay(queue, summary)
	switch late := !oldest.IsZero() && txn.TimeOf(s.Now).Sub(oldest) > s.wait; {
	case summary.Status == parley.QueueOff:
		noteQueueOff(found, queue)
	case noRelay:
		found.Add(parley.LevelError, "relay_not_reading", "no relay of source %q is reading queue %q, where a message has waited for %s",
			queue.Activation.Source, queue.Name, s.age(oldest)).
			Fix("%s", readerAdvice(queue))
	case late && summary.LeasedGroups == 0:
		found.Add(parley.LevelWarning, "queue_unread", "nothing is reading queue %q, where a message has waited for %s",
			queue.Name, s.age(oldest)).
			Fix("%s", readerAdvice(queue))
	case late:
		found.Add(parley.LevelWarning, "queue_behind", "the readers of queue %q are behind: a message has waited for %s",
			queue.Name, s.age(oldest)).
			Fix("add readers, or raise the max_readers of the queue's activation")
	}
	return err
}

func (s *survey) lacksRelay(queue catalog.Queue, summary parley.Queue) (bool, error) {
	since, oldest := s.Now-int64(min(s.wait, relaySilence)), s.oldestReady[queue.Name]
	if !queue.Activation.IsProcedure() || queue.Activation.Readers() == 0 || summary.LeasedGroups > 0 || oldest == 0 || oldest >= since {
		return false, nil
	}
	slots, err := state.RelaySlots(s.Tx, queue.Name, queue.Activation.Readers())
	for _, slot := range slots {
		if slot.TakenAt >= since {
			return false, nil
		}
	}
	return err == nil, err
}

// heldGroups are groups of one queue that readers take and do not get through, for one kind of reason.
type heldGroups struct {
	count  int
	oldest *dialog.Group
}

func (h *heldGroups) add(group *dialog.Group) {
	if h.count++; h.oldest == nil || waitingSince(group) < waitingSince(h.oldest) {
		h.oldest = group
	}
}

// checkHeldGroups covers the groups that the ready index does not show, or shows only between two failures.
func (s *survey) checkHeldGroups(found *advice.Findings, queue catalog.Queue) {
	var failing, postponed, leased heldGroups
	for _, id := range slices.Sorted(maps.Keys(s.groups[queue.Name])) {
		group := s.groups[queue.Name][id]
		since, trouble := waitingSince(group), group.Trouble
		late := since != 0 && s.Now-since > int64(s.wait)
		switch {
		case trouble.Parked:
		case trouble.Attempts >= queue.Attempts() || trouble.Attempts > 0 && late:
			failing.add(group)
		case !late:
		case trouble.Cause != "" || trouble.NotBefore != 0:
			postponed.add(group)
		case group.Lease != nil && s.Now-group.Lease.TakenAt > int64(s.wait):
			leased.add(group)
		}
	}
	note := func(held heldGroups, level parley.Level, code, what string) {
		if held.count == 0 {
			return
		}
		cause := s.redact(queue.Name, held.oldest.Trouble.Cause, 0)
		if cause != "" {
			cause = ": " + cause
		}
		found.Add(level, code, "queue %q has %s %s, where a message has waited for %s%s", queue.Name, plural.Of(held.count, "group"), what,
			s.age(txn.TimeOf(waitingSince(held.oldest))), cause).
			Fix("parley why %s --queue %s", advice.Word(held.oldest.ID), advice.Word(queue.Name))
	}
	note(failing, parley.LevelError, "groups_failing", "on which the reader keeps failing")
	note(postponed, parley.LevelWarning, "groups_postponed", "that the reader has put back")
	note(leased, parley.LevelWarning, "groups_held", "that a reader holds and does not finish")
}
