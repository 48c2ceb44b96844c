package activation

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/contexts"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// askEvery spaces the requests for other processes, which take a while to start.
const askEvery = 2 * time.Second

// readerPool is one process's readers of one queue.
type readerPool struct {
	*Dispatcher
	queue string
	// lastStart and lastAnswer, unless zero, are when turns and handlers have to stop.
	lastStart, lastAnswer time.Time
	readers               sync.WaitGroup
	// turnedAway counts the calls in a row that were answered with Retry-After.
	turnedAway atomic.Int64

	mutex   sync.Mutex
	running int
	// missed is set by a wake-up that came while the pool was full. The next reader that finds no group looks again.
	missed bool
	// slotsFull says that the last reader to try found no free slot.
	slotsFull   bool
	pausedUntil time.Time
	askedAt     time.Time
	// wokenAt is the time of the last wake-up or turn, whose commit the index may not show yet.
	wokenAt time.Time
	failure error
}

func (p *readerPool) limit(settings catalog.Queue) int {
	readers := settings.Activation.Readers()
	return min(readers, cmp.Or(p.config.ReadersPerProcess, readers))
}

func (p *readerPool) pastLastStart() bool {
	return !p.lastStart.IsZero() && time.Now().After(p.lastStart)
}

// wake notes activity, which makes Serve wait for the index to catch up before it returns.
func (p *readerPool) wake() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.wokenAt = p.config.Clock.Now()
}

// pause starts no readers for a time, so that they do not lease group after group for a handler that cannot be called.
func (p *readerPool) pause(duration time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.pausedUntil = p.config.Clock.Now().Add(duration)
}

func (p *readerPool) paused() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.config.Clock.Now().Before(p.pausedUntil)
}

// spawn starts a reader if there is room for one. Each reader that gets a group starts the next,
// so the pool grows with the ready groups.
func (p *readerPool) spawn(ctx context.Context) {
	settings, err := p.settings(ctx, p.queue)
	if err == nil && settings.Activation.Readers() == 0 {
		err = p.config.Broker.AnnounceActivation(ctx, p.queue)
	}
	if p.recordFailure(ctx, err); settings.Activation.Readers() == 0 || p.paused() {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.running < p.limit(settings) {
		p.running++
		p.readers.Go(func() { p.work(ctx) })
		return
	}
	p.missed = true
	if p.config.More != nil && p.running < settings.Activation.Readers() && time.Since(p.askedAt) > askEvery {
		p.askedAt = time.Now()
		p.readers.Go(func() {
			_, waiting, err := p.look(ctx, p.queue)
			if waiting {
				err = p.askForMore(ctx)
			}
			p.recordFailure(ctx, err)
		})
	}
}

func (p *readerPool) askForMore(ctx context.Context) error {
	if p.config.More == nil {
		return nil
	}
	return p.config.More(ctx, p.queue)
}

func (p *readerPool) recordFailure(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	p.config.Logger.Error("a reader could not go on", "queue", p.queue, "error", err)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.failure = err
}

func (p *readerPool) work(ctx context.Context) {
	for again := true; again; {
		err := p.read(ctx)
		p.recordFailure(ctx, err)
		stopping := p.paused() || ctx.Err() != nil || p.pastLastStart()
		p.mutex.Lock()
		if again, p.missed = p.missed && err == nil && !stopping, false; !again {
			p.running--
		}
		p.mutex.Unlock()
	}
}

// read holds a slot for as long as it finds groups.
func (p *readerPool) read(ctx context.Context) error {
	settings, waiting, err := p.look(ctx, p.queue)
	if !waiting {
		return err
	}
	slot, err := p.takeSlot(ctx, settings.Activation.Readers())
	if slot == nil {
		return err
	}
	more := true
	for more && err == nil && ctx.Err() == nil && !p.pastLastStart() {
		more, err = p.nextTurn(ctx, slot, "", nil)
	}
	return p.leave(ctx, slot, err)
}

// leave frees the slot, and returns the reader's last error unless that is an ordinary reason to stop.
func (p *readerPool) leave(ctx context.Context, slot *broker.Slot, err error) error {
	if errors.Is(err, parley.ErrLeaseLost) || errors.Is(err, parley.ErrQueueDisabled) || errors.Is(err, parley.ErrNotFound) {
		err = nil
	}
	ctx, cancel := withShutdownGrace(ctx)
	defer cancel()
	return errors.Join(err, p.config.Broker.LeaveSlot(ctx, slot))
}

// takeSlot returns nil when live readers hold them all. It waits for a slot that is about to expire:
// the wake-up may be that of the dead reader's own group, whose lease ends at much the same time.
func (p *readerPool) takeSlot(ctx context.Context, count int) (*broker.Slot, error) {
	slot, err := p.config.Broker.TakeSlot(ctx, p.queue, count, p.config.Lease)
	if full, ok := errors.AsType[*broker.NoSlotError](err); ok {
		if left := full.FirstExpiry.Sub(p.config.Clock.Now()); left < p.config.Lease/10 && p.config.Clock.Pause(ctx, left) == nil {
			slot, err = p.config.Broker.TakeSlot(ctx, p.queue, count, p.config.Lease)
		}
	}
	_, slotsFull := errors.AsType[*broker.NoSlotError](err)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch p.slotsFull = slotsFull; {
	case slotsFull:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return slot, nil
}

// nextTurn takes that group, or with "" the best one, and reports whether the reader should go on.
func (p *readerPool) nextTurn(ctx context.Context, slot *broker.Slot, group string, known txn.Known) (bool, error) {
	settings, err := p.settings(ctx, p.queue)
	p.mutex.Lock()
	surplus := p.running > p.limit(settings) || slot.Number >= settings.Activation.Readers()
	p.mutex.Unlock()
	if surplus {
		return false, err
	}
	t := &turn{readerPool: p, slot: slot, settings: settings.Activation}
	if t.slotLeft() < p.config.Lease*5/6 {
		if err := p.config.Broker.RenewSlot(ctx, slot, p.config.Lease); err != nil {
			return false, err
		}
	}
	// A shutdown must not cut a receive short, or nobody would know of its lease.
	receiving, cancel := withShutdownGrace(ctx)
	defer cancel()
	request := parley.ReceiveRequest{Queue: p.queue, Group: group, Narrow: true, Max: t.settings.MaxMessages, LeaseSeconds: t.leaseSeconds()}
	if group == "" {
		request.WaitSeconds = p.config.IndexLag.Seconds()
	}
	t.batch, t.leased, err = p.config.Broker.ReceiveTurn(txn.WithKnown(receiving, known), request)
	if t.batch.Lease == "" {
		return false, err
	}
	if group == "" {
		p.spawn(ctx)
	}
	defer p.wake()
	return t.run(ctx)
}

// withShutdownGrace returns a context that lasts a little longer than ctx, for giving back leases and slots.
func withShutdownGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	return contexts.WithGrace(ctx, 2*windDown)
}
