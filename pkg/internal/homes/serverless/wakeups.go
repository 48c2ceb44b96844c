package serverless

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// wakeups implements broker.Wakeups by collecting hints until the next flush.
type wakeups struct {
	transmit chan struct{}

	mutex sync.Mutex
	due   time.Time
	ready map[string]bool
	// serving is the queue whose readers run in this invocation, and find its groups by themselves.
	serving string

	// Flushes never overlap, and only they use these.
	alarms  alarms
	wokenAt map[string]time.Time
}

func newWakeups() *wakeups {
	return &wakeups{transmit: make(chan struct{}, 1), ready: map[string]bool{}, wokenAt: map[string]time.Time{}}
}

func (w *wakeups) Transmit() {
	select {
	case w.transmit <- struct{}{}:
	default:
	}
}

func (w *wakeups) Ready(queue string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if queue != w.serving {
		w.ready[queue] = true
	}
}

func (w *wakeups) whileServing(queue string) (done func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.serving = queue
	return func() { w.whileServing("") }
}

func (w *wakeups) Due(at time.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.due.IsZero() || at.Before(w.due) {
		w.due = at
	}
}

func (w *wakeups) take() (due time.Time, ready []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	due, ready = w.due, slices.Sorted(maps.Keys(w.ready))
	w.due = time.Time{}
	clear(w.ready)
	return due, ready
}

// flushWakeups only logs a failure: the commit stands, and the sweep makes up for a lost hint.
func (in *Instance) flushWakeups(ctx context.Context) {
	due, ready := in.wakeups.take()
	if len(ready) > 0 {
		in.warn("could not wake activation", in.wakeReaders(ctx, ready))
	}
	if due.IsZero() {
		return
	}
	now := time.Now()
	delay, needed := in.wakeups.alarms.delayFor(due, now)
	if !needed {
		return
	}
	if err := in.cloud.sendWakeup(ctx, delay); err != nil {
		in.warn("could not send a wake-up", err)
		// The next flush tries again, in this invocation or a later one.
		in.wakeups.Due(due)
		return
	}
	in.wakeups.alarms = append(in.wakeups.alarms, now.Add(delay))
}

func (in *Instance) warn(what string, err error) {
	if err != nil {
		in.logger.Warn(what, "error", err)
	}
}
