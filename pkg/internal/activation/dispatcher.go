package activation

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

const (
	defaultLease = 30 * time.Second
	// sweepEvery covers lost wake-ups, dead readers and changes of the catalog in a long-running process.
	sweepEvery = time.Second
	// windDown is what Serve keeps of its time for putting batches back.
	windDown = 3 * time.Second
	// longestServe is how long Serve goes on starting turns, which leaves the last handler most of an invocation.
	longestServe = time.Minute
)

// Config is what a dispatcher works with. Only Broker is required.
type Config struct {
	Broker *broker.Broker
	// Clock must be the broker's.
	Clock    clock.Clock
	Logger   *slog.Logger
	Builtins map[string]Builtin
	// Functions calls the handlers that are Lambda functions.
	Functions Functions
	// StandIn returns a handler that takes the place of the queue's own, or nil. The queue need have no activation.
	StandIn func(queue string) Invoke
	// Lease is how long a dead reader keeps its group and its slot. The default is 30 seconds.
	Lease time.Duration

	// ReadersPerProcess bounds one queue's readers in one Run or Serve. With 0, max_readers alone does.
	ReadersPerProcess int
	// More asks for a call of Serve in another process: this one is full or out of time, and groups are ready.
	More func(ctx context.Context, queue string) error
	// IndexLag is how long the store's index may take to show a commit. Serve keeps looking for that long.
	IndexLag time.Duration
	// Missed asks for a sweep soon: a group may be left ready, or leased, with no reader that knows of it. It must not block.
	Missed func()
}

// Dispatcher runs readers, each of which leases a group, calls the queue's handler and commits its answer.
type Dispatcher struct {
	config Config
	http   *http.Client
}

// New makes a dispatcher, which does nothing until Run or Serve.
func New(config Config) *Dispatcher {
	config.Clock = cmp.Or[clock.Clock](config.Clock, clock.System{})
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Lease = cmp.Or(config.Lease, defaultLease)
	if config.Missed == nil {
		config.Missed = func() {}
	}
	return &Dispatcher{config: config, http: newHTTPClient()}
}

// Run starts readers for every activated queue until ctx ends. It then interrupts their handlers,
// puts their batches back without spending an attempt, and returns.
func (d *Dispatcher) Run(ctx context.Context, ready *ReadySignal) {
	ctx = access.AsAdmin(ctx)
	defer d.http.CloseIdleConnections()
	pools := map[string]*readerPool{}
	sweep := time.NewTicker(sweepEvery)
	defer sweep.Stop()
	for queues := d.sweep(ctx); ctx.Err() == nil; {
		for _, queue := range queues {
			if pools[queue] == nil {
				pools[queue] = &readerPool{Dispatcher: d, queue: queue}
			}
			pools[queue].spawn(ctx)
		}
		select {
		case <-ready.notified:
			queues = ready.take()
		case <-sweep.C:
			queues = d.sweep(ctx)
		case <-ctx.Done():
		}
	}
	for _, pool := range pools {
		pool.readers.Wait()
	}
}

func (d *Dispatcher) sweep(ctx context.Context) []string {
	queues, err := d.Waiting(ctx)
	if err != nil && ctx.Err() == nil {
		d.config.Logger.Error("could not look for queues to activate", "error", err)
	}
	return queues
}

// Serve runs readers for one queue, as one Lambda invocation does, until it has no ready group or no free slot.
// If ctx has a deadline, it starts turns only in the first quarter of its time, and then hands over through More.
// A handler's failure is recorded on its group and not returned. An error comes from the store or More: call Serve again.
func (d *Dispatcher) Serve(ctx context.Context, queue string) error {
	return d.ServeGroup(ctx, broker.ReadyGroup{Queue: queue})
}

// ServeGroup is Serve that begins with the group that a wake-up names, if it names one. It does not wait for the index
// unless that shows other groups. So the caller must follow up on the groups that the turn's own commit leaves ready.
func (d *Dispatcher) ServeGroup(ctx context.Context, named broker.ReadyGroup) error {
	ctx, queue := access.AsAdmin(ctx), named.Queue
	p := &readerPool{Dispatcher: d, queue: queue}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		p.lastStart, p.lastAnswer = time.Now().Add(min(left/4, longestServe)), deadline.Add(-min(left/4, windDown))
	}
	if named.Group != "" {
		goOn, err := p.beginWith(ctx, named)
		// A slot's holder looks for groups when it leaves, but in an index that may not show this one yet.
		if p.recordFailure(ctx, err); err != nil || p.slotsFull {
			d.config.Missed()
		}
		if !goOn {
			return err
		}
	}
	for {
		p.wake()
		p.spawn(ctx)
		p.readers.Wait()
		if p.failure != nil || p.slotsFull || p.paused() {
			return p.failure
		}
		if left := d.config.IndexLag - d.config.Clock.Now().Sub(p.wokenAt); left > 0 {
			if err := d.config.Clock.Pause(ctx, left); err != nil {
				return err
			}
		}
		// A wake-up does nothing while every slot is held, so a process that has left a slot must look once more.
		if _, waiting, err := d.look(ctx, queue); !waiting {
			return err
		}
		if p.pastLastStart() {
			return p.askForMore(ctx)
		}
	}
}

// Serves reports whether Serve has anything to do when the queue has a ready group.
func (d *Dispatcher) Serves(ctx context.Context, queue string) (bool, error) {
	settings, err := d.settings(ctx, queue)
	if err != nil || settings.Activation.Readers() > 0 {
		return err == nil, err
	}
	current, err := d.config.Broker.Catalog(ctx)
	return err == nil && current.AnnouncesActivation(queue), err
}

// Waiting lists the queues that Serve should be called for now. A sweep uses it to make up for lost wake-ups.
func (d *Dispatcher) Waiting(ctx context.Context) ([]string, error) {
	current, err := d.config.Broker.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	var queues []string
	for _, queue := range current.Document.Queues {
		_, waiting, lookErr := d.look(ctx, queue.Name)
		if err = cmp.Or(err, lookErr); waiting {
			queues = append(queues, queue.Name)
		}
	}
	return queues, err
}

// look reports whether the queue has a handler and a ready group.
// For a queue without a handler it sends the queue_activation event instead.
func (d *Dispatcher) look(ctx context.Context, queue string) (catalog.Queue, bool, error) {
	settings, err := d.settings(ctx, queue)
	if settings.Activation.Readers() == 0 {
		return settings, false, cmp.Or(err, d.config.Broker.AnnounceActivation(ctx, queue))
	}
	waiting, err := d.config.Broker.HasReady(ctx, settings)
	return settings, waiting, err
}

// settings has no activation for a queue that has been dropped, or whose procedure a relay runs.
func (d *Dispatcher) settings(ctx context.Context, queue string) (catalog.Queue, error) {
	current, err := d.config.Broker.Catalog(ctx)
	if err != nil {
		return catalog.Queue{}, err
	}
	settings, unknown := current.Queue(queue)
	if settings.Activation.IsProcedure() && d.standIn(queue) == nil {
		settings.Activation = nil
	}
	if unknown == nil && settings.Activation == nil && d.standIn(queue) != nil {
		settings.Activation = &catalog.Activation{}
	}
	return settings, nil
}
