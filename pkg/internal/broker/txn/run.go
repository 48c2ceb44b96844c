package txn

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	maxContendedTries = 60
	maxFailedTries    = 6
	maxRetryPause     = 250 * time.Millisecond
	lockStripes       = 256
	// longestStripeWait bounds the wait for a stripe lock. The lock only avoids conflicts, and its holder may be slow or be
	// waiting for this call.
	longestStripeWait = time.Second
)

// Update runs plan on fresh state until its writes commit.
//
// A commit whose reply is lost may have landed, and plan then runs again on top of it. So plan must be harmless
// to repeat: it either leaves a receipt or finds its work done.
func (db *DB) Update(ctx context.Context, plan func(*Tx) error) error {
	return db.retry(ctx, plan, (*Tx).commit)
}

// View runs read until it succeeds, or fails on state that is still current. It writes nothing.
func (db *DB) View(ctx context.Context, read func(*Tx) error) error {
	return db.retry(ctx, read, func(*Tx) (string, error) { return "", nil })
}

// DryRun runs plan as Update would, and gives the refusals that Update would, but for the conditions that only the store
// evaluates. It writes nothing.
func (db *DB) DryRun(ctx context.Context, plan func(*Tx) error) error {
	return db.retry(ctx, plan, func(t *Tx) (string, error) {
		writes, err := t.prepare()
		if err == nil {
			err = store.CheckCommit(writes)
		}
		if errors.Is(err, store.ErrTooLarge) {
			err = t.refuseTooLarge(err)
		}
		return "", err
	})
}

// finisher ends a try. Beside ErrRerun it returns the partition that someone else wrote first.
type finisher func(*Tx) (contested string, err error)

func (db *DB) retry(ctx context.Context, plan func(*Tx) error, finish finisher) error {
	call := &call{}
	var heldStripe chan struct{}
	defer func() {
		if heldStripe != nil {
			<-heldStripe
		}
	}()
	contended, failed := 0, 0
	for {
		contested, err := db.try(ctx, call, plan, finish)
		switch {
		case errors.Is(err, ErrRerun) || errors.Is(err, store.ErrConflict):
			if contended++; contended >= maxContendedTries {
				return call.tooContended()
			}
		case IsTransient(err):
			if failed++; failed >= maxFailedTries || ctx.Err() != nil {
				return Unavailable(err)
			}
		default:
			return err
		}
		// Transactions of this process that want one partition take a lock in turn.
		// Against other processes, only a random pause helps.
		if heldStripe == nil && contested != "" {
			stripe := db.stripes[crc32.ChecksumIEEE([]byte(contested))%lockStripes]
			select {
			case stripe <- struct{}{}:
				heldStripe = stripe
				continue
			case <-time.After(longestStripeWait):
			case <-ctx.Done():
			}
		}
		if pauseErr := db.Clock.Pause(ctx, db.randomPause(contended+4*failed)); pauseErr != nil {
			return Unavailable(errors.Join(pauseErr, err))
		}
	}
}

func (db *DB) try(ctx context.Context, call *call, plan func(*Tx) error, finish finisher) (contested string, err error) {
	current, err := db.currentCatalog(ctx)
	if err != nil {
		return "", err
	}
	t := &Tx{Ctx: ctx, DB: db, Now: db.Now(), Catalog: current.Catalog, call: call, records: map[store.Key]anyRecord{}}
	if err := plan(t); err != nil {
		return "", t.confirmError(err)
	}
	return finish(t)
}

// prepare lists all that the commit writes, unless BeforeWrite refuses it.
func (t *Tx) prepare() ([]store.Write, error) {
	t.storeEvents()
	t.storeTrace()
	writes := t.writes()
	if len(writes) > 0 && t.BeforeWrite != nil {
		return writes, t.BeforeWrite()
	}
	return writes, nil
}

func (t *Tx) refuseTooLarge(cause error) error {
	return t.confirmError(refuse.With(parley.ErrTooLarge, "%v; split the commit", cause))
}

func (t *Tx) commit() (contested string, err error) {
	writes, err := t.prepare()
	if err != nil {
		return "", err
	}
	if len(writes) > 0 {
		err = t.DB.Store.Commit(t.Ctx, writes)
	}
	if err == nil {
		t.committed(writes)
		return "", nil
	}
	if failed, ok := errors.AsType[*store.ConditionError](err); ok {
		if table := writes[failed.Write].Table; table != nil {
			return "", t.confirmError(t.tableRefusals[table])
		}
		return writes[failed.Write].Item.Key.Partition, ErrRerun
	}
	if errors.Is(err, store.ErrTooLarge) {
		return "", t.refuseTooLarge(err)
	}
	if _, refused := errors.AsType[*parley.Error](err); refused || errors.Is(err, store.ErrConflict) {
		return "", err
	}
	t.call.mayHaveLanded = true
	t.DB.announceDue(writes, nil)
	if t.AfterDoubt != nil {
		t.AfterDoubt()
	}
	return "", Transient(err)
}

func (t *Tx) committed(writes []store.Write) {
	if len(writes) > 0 {
		t.DB.counters.add(t.events)
	}
	t.written = writes
	t.DB.announceDue(writes, t.announced)
	for _, event := range t.events {
		t.DB.log(event)
	}
	if t.AfterCommit != nil {
		t.AfterCommit(len(writes) > 0)
	}
}

func (db *DB) announceDue(writes []store.Write, instead map[store.Key]int64) {
	for _, write := range writes {
		due := write.Item.Indexed[store.Due]
		if due.Sort == "" {
			continue
		}
		at, replaced := instead[write.Item.Key]
		if !replaced {
			at = NumberAt(due.Sort)
		}
		if at != 0 && at != Never {
			db.config.OnDue(TimeOf(at))
		}
	}
}

// confirmError reruns the transaction if anything it read has changed, and otherwise returns the error. Items are read one
// by one, so a try can have seen half of another commit and failed only for that.
func (t *Tx) confirmError(cause error) error {
	if errors.Is(cause, ErrRerun) || t.Ctx.Err() != nil {
		return cause
	}
	if err := t.ConfirmCatalog(); err != nil {
		return err
	}
	for _, record := range t.readOrder {
		current, err := t.DB.Store.Get(t.Ctx, record.read().Key)
		if err != nil {
			return Transient(err)
		}
		if current.Version != record.read().Version && !t.dependsOnRequestAlone(cause) {
			return ErrRerun
		}
	}
	return cause
}

// dependsOnRequestAlone spots the refusals that no rerun can change, which a busy dialog must not delay.
func (t *Tx) dependsOnRequestAlone(cause error) bool {
	return !t.call.mayHaveLanded && (errors.Is(cause, parley.ErrMalformed) ||
		errors.Is(cause, parley.ErrValidationFailed) || errors.Is(cause, parley.ErrContractViolation))
}

// tooContended returns ErrBusy, which promises that nothing was stored, or ErrUnavailable if a try may have been.
func (c *call) tooContended() error {
	kind := parley.ErrBusy
	if c.mayHaveLanded {
		kind = parley.ErrUnavailable
	}
	return refuse.With(kind, "the same dialog or group is being changed by many callers, or the store is throttled; try again")
}

func (db *DB) randomPause(tries int) time.Duration {
	first := 50 * time.Microsecond
	if db.Shared {
		first = 2 * time.Millisecond
	}
	return time.Duration(db.RandomNumber() % uint64(backoff.Delay(first, maxRetryPause, tries)))
}
