package embedded

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

const (
	// longestSleep covers lost wake-ups, other processes on the same store, and a clock that jumps.
	longestSleep = time.Second
	// shortestSleep prevents a busy loop while work stays due, as it does when an index lags.
	shortestSleep = 2 * time.Millisecond
	expireEvery   = time.Minute
	reclaimEvery  = 10 * time.Second
	sweepEvery    = time.Hour
)

// runner does a broker's background work on channels and timers. It implements broker.Wakeups: give it to broker.Open, then call run.
type runner struct {
	clock   clock.Clock
	logger  *slog.Logger
	onReady func(queue string)

	transmit chan struct{}
	earlier  chan struct{}
	mutex    sync.Mutex
	nextTick time.Time
}

// newRunner makes a runner. onReady is told of each queue that has a ready group, and must not block.
func newRunner(clock clock.Clock, logger *slog.Logger, onReady func(queue string)) *runner {
	return &runner{
		clock: clock, logger: logger, onReady: onReady,
		transmit: make(chan struct{}, 1), earlier: make(chan struct{}, 1),
	}
}

// Ready implements broker.Wakeups.
func (r *runner) Ready(queue string) { r.onReady(queue) }

// Transmit implements broker.Wakeups.
func (r *runner) Transmit() { signal(r.transmit) }

// Due implements broker.Wakeups.
func (r *runner) Due(at time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if at.Before(r.nextTick) {
		r.nextTick = at
		signal(r.earlier)
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// run works until ctx ends, and returns once all its work has stopped. Items is the broker's store.
func (r *runner) run(ctx context.Context, b *broker.Broker, items store.Store) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() {
		// The peers' windows bound how many of these run. A fixed number could all be waiting for peers that hang.
		for {
			select {
			case <-r.transmit:
				workers.Go(func() { b.TransmitPending(ctx) })
			case <-ctx.Done():
				return
			}
		}
	})
	if expirer, ok := items.(store.Expirer); ok {
		workers.Go(func() {
			r.every(ctx, expireEvery, "delete expired items", func() error { return expirer.Expire(ctx, r.clock.Now()) })
		})
	}
	if reclaimer, ok := items.(store.Reclaimer); ok {
		workers.Go(func() {
			r.every(ctx, reclaimEvery, "give disk space back", func() error { return reclaimer.Reclaim(ctx) })
		})
	}
	workers.Go(func() {
		r.every(ctx, sweepEvery, "delete orphaned blobs", func() error { _, err := b.SweepBlobs(ctx); return err })
	})
	r.tickWhenDue(ctx, b)
}

func (r *runner) every(ctx context.Context, period time.Duration, task string, do func() error) {
	for {
		r.report(ctx, task, do())
		if (clock.System{}).Pause(ctx, period) != nil {
			return
		}
	}
}

func (r *runner) report(ctx context.Context, task string, err error) {
	if err != nil && ctx.Err() == nil {
		r.logger.Error("could not "+task, "error", err)
	}
}

func (r *runner) tickWhenDue(ctx context.Context, b *broker.Broker) {
	for {
		r.mutex.Lock()
		r.nextTick = r.clock.Now().Add(longestSleep)
		r.mutex.Unlock()
		next, err := b.Tick(ctx)
		if r.report(ctx, "do what is due", err); !next.IsZero() {
			r.Due(next)
		}
		if (clock.System{}).Pause(ctx, shortestSleep) != nil || !r.sleep(ctx) {
			return
		}
	}
}

// sleep waits for the next tick, which Due can bring forward. It returns false if ctx has ended.
func (r *runner) sleep(ctx context.Context) bool {
	wakeBy := time.Now().Add(longestSleep)
	for {
		r.mutex.Lock()
		left := min(r.nextTick.Sub(r.clock.Now()), time.Until(wakeBy))
		r.mutex.Unlock()
		select {
		case <-time.After(left):
			return true
		case <-r.earlier:
		case <-ctx.Done():
			return false
		}
	}
}
