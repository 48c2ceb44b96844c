package sim

import (
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	longestTimer = 5 * time.Minute
	// processSkew is how far the clocks of one instance's processes differ.
	processSkew = 100 * time.Millisecond
)

// timers sets timers, and holds that each is consumed once and not early, unless it is accounted for.
type timers struct {
	world  *world
	all    []*timer
	byName map[string]*timer
}

type timer struct {
	name     string
	instance *instance
	// One of handle and group is set.
	handle, group string
	dueAt         time.Time
	// fate is empty while the timer is owed.
	fate string
}

const (
	consumed  = "consumed"
	cancelled = "cancelled"
	// mayBeGone is the fate of a timer whose dialog, or one of whose group's dialogs, the application has ended.
	mayBeGone = "ended"
)

// set makes the op for a timer of a dialog or else the leased group, and what notes it as set.
func (t *timers) set(in *instance, handle, group string) (parley.Op, func()) {
	w := t.world
	delay := w.upTo(pick(w, []time.Duration{time.Second, 30 * time.Second, longestTimer}))
	set := &timer{name: w.apps.unique(), instance: in, handle: handle, dueAt: w.now.Add(delay)}
	if handle == "" {
		set.group = group
	}
	op := parley.Op{Timer: &parley.TimerOp{Handle: handle, Name: set.name, AfterSeconds: new(delay.Seconds())}}
	return op, func() { t.all, t.byName[set.name] = append(t.all, set), set }
}

// act sets or cancels a timer outside any turn.
func (t *timers) act(*instance) {
	w, a := t.world, &t.world.apps
	if len(t.all) > 0 && w.chance(0.3) {
		if old := pick(w, t.all); old.handle != "" {
			cancel := parley.Op{Timer: &parley.TimerOp{Handle: old.handle, Name: old.name, Cancel: true}}
			_, _ = a.commit(old.instance, parley.CommitRequest{Ops: []parley.Op{cancel}}, func() {
				w.marks["timer cancelled"]++
				old.fate = cancelled
			})
		}
	} else if len(a.sides) > 0 {
		s := pick(w, a.sides)
		op, landed := t.set(s.instance, s.handle, "")
		_, _ = a.commit(s.instance, parley.CommitRequest{Ops: []parley.Op{op}}, landed)
	}
}

func (t *timers) consume(message parley.Received) {
	w, fired := t.world, t.byName[message.Timer]
	switch {
	case fired == nil:
		w.failf("timer %s has fired and was never set", message.Timer)
	case fired.fate == consumed || fired.fate == cancelled:
		w.failf("timer %s has fired after it was %s", fired.name, fired.fate)
	case w.now.Add(2 * processSkew).Before(fired.dueAt):
		w.failf("timer %s has fired %v early", fired.name, fired.dueAt.Sub(w.now))
	}
	w.marks["timer fired"]++
	fired.fate = consumed
}

// ended notes that an application has ended a dialog, which cancels its timers, and those of its group if it was the last.
func (t *timers) ended(s *side) {
	for _, each := range t.all {
		if each.fate == "" && each.instance == s.instance && (each.handle == s.handle || each.group != "" && each.group == s.group) {
			each.fate = mayBeGone
		}
	}
}

// droppedTimers is how many timers an event has recorded as dropped.
func droppedTimers(event parley.Event) int {
	if event.Kind == parley.EventDiscarded && strings.Contains(event.Message, "timer") {
		return int(event.Count)
	}
	return 0
}

// checkAllFired comes once every timer's time has passed, and all has been read.
func (t *timers) checkAllFired() {
	for _, in := range t.world.instances {
		dropped := 0
		for _, event := range list(in, inspect.Instance.Events, parley.Filter{Kind: parley.EventDiscarded}) {
			dropped += droppedTimers(event)
		}
		for _, each := range t.all {
			if each.instance != in || each.fate != "" {
				continue
			}
			if dropped--; dropped < 0 {
				t.world.failf("timer %s of %s%s never fired, and nothing accounts for it", each.name, each.handle, each.group)
			}
		}
	}
}
