package serverless

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
)

// The bodies of delayed wake-ups. A sweep also starts readers for the groups that the index shows.
const (
	tickWakeup  = "tick"
	sweepWakeup = "sweep"
	// sweepDelay lets the index catch up, and lets a busy process's requests share one sweep.
	sweepDelay = 2 * time.Second
)

// hints are what commits have asked for since the last flush.
type hints struct {
	due   time.Time
	sweep bool
	// ready names no group for a queue that has several.
	ready map[string]broker.ReadyGroup
}

// wakeups implements broker.Wakeups by collecting hints until the next flush.
type wakeups struct {
	transmit, flush chan struct{}

	mutex   sync.Mutex
	pending hints
	// serving is the queue whose readers run in this invocation. Its hints wait until they have finished.
	serving string

	// Flushes never overlap, and only they use these.
	ticks, sweeps alarms
	readers       map[string]*readerStarts
}

func newWakeups() *wakeups {
	return &wakeups{
		transmit: make(chan struct{}, 1), flush: make(chan struct{}, 1),
		pending: hints{ready: map[string]broker.ReadyGroup{}}, readers: map[string]*readerStarts{},
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (w *wakeups) Transmit() { signal(w.transmit) }

func (w *wakeups) Ready(queue string) { w.groupsReady([]broker.ReadyGroup{{Queue: queue}}) }

// groupsReady flushes at once, so that a reader starts while the acknowledgement is on its way.
func (w *wakeups) groupsReady(groups []broker.ReadyGroup) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, group := range groups {
		if earlier, ok := w.pending.ready[group.Queue]; ok && earlier.Group != group.Group {
			group = broker.ReadyGroup{Queue: group.Queue}
		}
		w.pending.ready[group.Queue] = group
	}
	signal(w.flush)
}

func (w *wakeups) askForSweep() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.pending.sweep = true
}

// whileServing holds a queue's hints back. Done returns what they came to, if there were any.
func (w *wakeups) whileServing(queue string) (done func() (broker.ReadyGroup, bool)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.serving = queue
	return func() (broker.ReadyGroup, bool) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		held, ok := w.pending.ready[queue]
		delete(w.pending.ready, queue)
		w.serving = ""
		return held, ok
	}
}

func (w *wakeups) Due(at time.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.pending.due.IsZero() || at.Before(w.pending.due) {
		w.pending.due = at
	}
}

func (w *wakeups) takeReady() (ready []broker.ReadyGroup) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, queue := range slices.Sorted(maps.Keys(w.pending.ready)) {
		if queue != w.serving {
			ready = append(ready, w.pending.ready[queue])
			delete(w.pending.ready, queue)
		}
	}
	return ready
}

func (w *wakeups) takeDelayed() (due time.Time, sweep bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	due, sweep = w.pending.due, w.pending.sweep
	w.pending.due, w.pending.sweep = time.Time{}, false
	return due, sweep
}

// flushWakeups only logs a failure: the commit stands, and the sweep makes up for a lost hint.
// After a failure the next flush tries again, in this invocation or a later one.
func (in *Instance) flushWakeups(ctx context.Context) {
	w := in.wakeups
	for _, group := range w.takeReady() {
		if err := in.wakeReader(ctx, group); err != nil {
			in.warn("could not wake activation", err)
			w.askForSweep()
		}
	}
	due, sweep := w.takeDelayed()
	if sweep && !in.sendWakeup(ctx, &w.sweeps, sweepWakeup, time.Now().Add(sweepDelay)) {
		w.askForSweep()
	}
	if !due.IsZero() && !in.sendWakeup(ctx, &w.ticks, tickWakeup, due) {
		w.Due(due)
	}
}

// sendWakeup sends one unless an earlier one serves, and reports whether that worked.
func (in *Instance) sendWakeup(ctx context.Context, sent *alarms, body string, due time.Time) bool {
	now := time.Now()
	delay, needed := sent.delayFor(due, now)
	if !needed {
		return true
	}
	if err := in.cloud.sendWakeup(ctx, body, delay); err != nil {
		in.warn("could not send a wake-up", err)
		return false
	}
	*sent = append(*sent, now.Add(delay))
	return true
}

func (in *Instance) warn(what string, err error) {
	if err != nil {
		in.logger.Warn(what, "error", err)
	}
}
