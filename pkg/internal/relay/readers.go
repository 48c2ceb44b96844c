package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/kit/contexts"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// receiveWait is short because a stopping relay waits for its receives. Cancelling one could leave a group leased to nobody.
	receiveWait = 2 * time.Second
	// finishWithin is how long a stopping relay gives a procedure, and then again the commit or rollback.
	finishWithin = 5 * time.Second
	// mostConnections bounds the procedures that run at once, unless the DSN has pool_max_conns.
	mostConnections = 32
)

// queueSettings are a queue's activation. A change of them replaces its readers.
type queueSettings struct {
	queue, procedure        string
	maxReaders, maxMessages int
	timeout                 time.Duration
}

// queueReaders run one queue's procedure. One of them waits for a group, and more start while all are busy.
type queueReaders struct {
	queueSettings
	relay  *Relay
	logger *slog.Logger
	stop   context.CancelFunc
	pacer  turns.Pacer

	mutex            sync.Mutex
	running, waiting int
}

func (r *Relay) startReaders(ctx context.Context, settings queueSettings) error {
	if r.pool == nil {
		config, err := pgdb.Config(r.options.DSN, application)
		if err != nil {
			return err
		}
		if config.MaxConnIdleTime = time.Minute; !strings.Contains(r.options.DSN, "pool_max_conns") {
			config.MaxConns = mostConnections
		}
		if r.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
			return err
		}
	}
	q := &queueReaders{queueSettings: settings, relay: r, logger: r.options.Logger.With("queue", settings.queue)}
	ctx, q.stop = context.WithCancel(ctx)
	if r.queues[settings.queue] = q; !r.options.Once {
		q.spawn(ctx)
	}
	return nil
}

// spawn starts a reader if none is waiting and there is room for one.
func (q *queueReaders) spawn(ctx context.Context) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.waiting == 0 && q.running < q.maxReaders && ctx.Err() == nil {
		q.running, q.waiting = q.running+1, 1
		q.relay.readers.Go(func() { q.read(ctx) })
	}
}

func (q *queueReaders) addWaiting(change int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.waiting += change
}

// retire reports whether a reader that has found nothing should end, since another one is waiting too.
func (q *queueReaders) retire() bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.waiting == 1 {
		return false
	}
	q.running, q.waiting = q.running-1, q.waiting-1
	return true
}

func (q *queueReaders) request(wait time.Duration) parley.ReceiveRequest {
	return parley.ReceiveRequest{
		Queue: q.queue, Source: q.relay.options.Source, Max: q.maxMessages, Narrow: true,
		WaitSeconds: wait.Seconds(), LeaseSeconds: q.relay.options.Lease.Seconds(),
	}
}

func (q *queueReaders) read(ctx context.Context) {
	receiving, cancel := contexts.WithGrace(ctx, receiveWait+time.Second)
	defer cancel()
	for wait := q.pacer.Next(ctx, receiveWait); ctx.Err() == nil; wait = q.pacer.Next(ctx, receiveWait) {
		batch, err := q.relay.client.Receive(receiving, q.request(wait))
		if batch.Lease == "" && err == nil {
			q.pacer.Empty(batch.PauseSeconds)
		}
		if batch.Lease != "" {
			q.pacer.Found()
			q.addWaiting(-1)
			q.spawn(ctx)
			err = q.work(ctx, batch)
			q.addWaiting(1)
		} else if q.retire() {
			return
		}
		if err != nil && ctx.Err() == nil {
			q.recoverFrom(ctx, err, batch.Lease != "")
		}
	}
}

func (q *queueReaders) recoverFrom(ctx context.Context, err error, inTurn bool) {
	if !errors.Is(err, parley.ErrQueueDisabled) {
		q.logger.Warn("a procedure's reader failed, and goes on", "error", err.Error())
	}
	if !inTurn {
		_ = clock.System{}.Pause(ctx, turns.FirstDelay) // the caller meets the end of ctx
	}
	// While the database is down the groups are left to other relays.
	for try := 0; errors.Is(err, errDatabase) && ctx.Err() == nil; try++ {
		q.relay.pool.Reset()
		_ = clock.System{}.Pause(ctx, backoff.Delay(firstPause, longestPause, try)) // as above
		var standby bool
		if q.relay.pool.QueryRow(ctx, `SELECT pg_is_in_recovery()`).Scan(&standby) == nil && !standby {
			return
		}
	}
}

// work takes turns for as long as each commit brings another batch.
func (q *queueReaders) work(ctx context.Context, batch parley.Batch) (err error) {
	for batch.Lease != "" && err == nil {
		batch, err = q.turn(ctx, batch)
	}
	return err
}

// drainQueues runs the procedures on one group of each queue and what follows it, and reports whether there was any.
func (r *Relay) drainQueues(ctx context.Context) (found bool, err error) {
	for _, q := range r.queues {
		batch, err := r.client.Receive(ctx, q.request(0))
		if err != nil && !errors.Is(err, parley.ErrQueueDisabled) {
			return false, err
		}
		found = found || batch.Lease != ""
		if err := q.work(ctx, batch); errors.Is(err, errDatabase) {
			return false, fmt.Errorf("queue %s: %w", q.queue, err)
		} else if err != nil {
			q.logger.Warn("a procedure failed", "error", err.Error())
		}
	}
	return found, nil
}
