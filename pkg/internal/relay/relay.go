// Package relay joins PostgreSQL transactions to the broker's dialogs. It carries the messages of parley.send, runs the
// procedures of activated queues, and fires watches.
//
// The two cannot share a commit, so the database's commit decides and the broker's follows. SQL records what is to be done,
// and each commit in the broker includes a bookmark or a checkpoint that says how much of it has been.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/parley"
)

// The defaults of Options.
const (
	DefaultKeep  = 24 * time.Hour
	DefaultPoll  = 20 * time.Millisecond
	DefaultLease = 30 * time.Second
)

const (
	application    = "parley relay"
	defaultRefresh = 2 * time.Second
	// upkeepEvery is how often the log is pruned, and the bookmark read again in case the instance was restored.
	upkeepEvery  = time.Minute
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// answerWithin is how long the database may take over what needs no time, before its connection is given up.
	answerWithin = 30 * time.Second
)

// Options configure a relay. Only DSN and Source are required.
type Options struct {
	DSN string
	// Source is the database's name in the catalog's activations.
	Source string
	// Unencrypted lets new dialogs go to other instances unsealed.
	Unencrypted bool
	// TakeOver binds the database to this instance and to its present name, whatever it was bound to.
	TakeOver bool
	// Once returns when nothing is left to do.
	Once bool
	// Keep is how long sent messages stay in the database, for an instance that is restored from a backup.
	Keep time.Duration
	// Poll is the pause after the database had nothing to send.
	Poll time.Duration
	// Lease is how long a group stays locked if the relay dies.
	Lease time.Duration
	// Refresh is the pause between two looks at what changes seldom, such as the catalog, if not two seconds.
	Refresh time.Duration
	Logger  *slog.Logger
	// Problem, unless nil, hears the cause of each outage, in place of the instance's status, and nil after each round of work.
	Problem func(cause error)
}

// Result counts what a relay has done.
type Result struct {
	// Messages were sent, and Refused went to parley.refused.
	Messages int64 `json:"messages"`
	Refused  int64 `json:"refused"`
	// Handled counts the messages that procedures have consumed.
	Handled int64 `json:"handled"`
}

// Relay serves one database. Call its methods from one goroutine.
type Relay struct {
	options Options
	client  *parley.Client
	// broker is the id of the instance that the database is bound to.
	broker string

	sender   sender
	problems map[string]problem
	// pool has the procedures' connections. It is nil until a queue needs it.
	pool    *pgxpool.Pool
	queues  map[string]*queueReaders
	readers sync.WaitGroup
	catalog atomic.Pointer[catalogCopy]
	handled atomic.Int64

	// metered is nil until the instance has been asked.
	metered                       *bool
	refreshAt, copiedAt, upkeepAt time.Time
	// inboxDue is set while rows of the inbox wait to be pruned.
	inboxDue bool
}

// Run installs what the database lacks and relays until ctx ends, and then returns nil. Once started, it waits out outages
// of both the database and the instance.
func Run(ctx context.Context, client *parley.Client, options Options) error {
	return New(client, options).Run(ctx)
}

// New makes a relay for Run, or for a caller that has installed the schema and calls Step and Stop itself.
func New(client *parley.Client, options Options) *Relay {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Keep, options.Poll = cmp.Or(options.Keep, DefaultKeep), cmp.Or(options.Poll, DefaultPoll)
	options.Lease, options.Refresh = cmp.Or(options.Lease, DefaultLease), cmp.Or(options.Refresh, defaultRefresh)
	return &Relay{
		options: options, client: client, sender: sender{Options: options, client: client},
		problems: map[string]problem{}, queues: map[string]*queueReaders{},
	}
}

// Result is what the relay has done so far.
func (r *Relay) Result() Result {
	return Result{Messages: r.sender.sent, Refused: r.sender.refused, Handled: r.handled.Load()}
}

// Run is the function Run.
func (r *Relay) Run(ctx context.Context) error {
	// The bookmark is in the audit's table, so that a relay and a capture can take turns.
	if _, err := audit.OpenShipper(ctx, r.client, audit.ShipperOptions{Source: r.options.Source}); err != nil {
		return err
	}
	db, err := pgdb.Connect(ctx, r.options.DSN, application)
	if err != nil {
		return err
	}
	defer func() { pgdb.Close(db) }()
	if err := r.install(ctx, db); err != nil {
		return err
	}
	defer r.Stop()
	r.options.Logger.Info("relaying", "database", db.Config().Database, "source", r.options.Source)
	for failures := 0; ; {
		more, pause := false, r.options.Poll
		if db, err = r.reconnect(ctx, db); err == nil {
			more, err = r.Step(ctx, db)
		}
		switch {
		case ctx.Err() != nil && !r.options.Once:
			return nil
		case err == nil && !more && r.options.Once:
			return nil
		case err == nil:
			if failures = 0; r.options.Problem != nil {
				r.options.Problem(nil)
			}
		case r.options.Once || !pgdb.IsOutage(db, err):
			return err
		default:
			r.options.Logger.Warn("the relay is interrupted and will go on", "error", err.Error())
			r.Interrupted(ctx, err)
			more, pause = false, backoff.Delay(firstPause, longestPause, failures)
			failures++
		}
		if !more {
			_ = clock.System{}.Pause(ctx, pause) // the next round meets the end of ctx
		}
	}
}

// reconnect returns the closed connection if it cannot make another.
func (r *Relay) reconnect(ctx context.Context, db *pgx.Conn) (*pgx.Conn, error) {
	if !db.IsClosed() {
		return db, nil
	}
	next, err := pgdb.Connect(ctx, r.options.DSN, application)
	return cmp.Or(next, db), err
}

// Interrupted shows an outage of the database in the instance's status, until the next Step.
func (r *Relay) Interrupted(ctx context.Context, cause error) {
	if _, ofBroker := errors.AsType[*parley.Error](cause); r.options.Problem != nil {
		r.options.Problem(cause)
	} else if !ofBroker && !pgdb.HasCode(cause, "40", "55") {
		r.refreshAt, r.copiedAt = time.Time{}, time.Time{}
		r.report(ctx, databaseUnreachable, problem{message: "the relay cannot use its database: " + cause.Error()})
	}
}

// work is what parley.poll finds.
type work struct {
	stream                 string
	last                   bookmark
	unnumbered, watchesDue bool
}

func (r *Relay) poll(ctx context.Context, db *pgx.Conn) (found work, err error) {
	// After a failover the old connection can hang without an error.
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var source, broker string
	err = db.QueryRow(ctx, `
		SELECT source, broker, stream, unnumbered, coalesce(last_position, 0), coalesce(last_numbered_at, 'epoch'), watches_due
		FROM parley.poll()`).
		Scan(&source, &broker, &found.stream, &found.unnumbered, &found.last.Position, &found.last.NumberedAt, &found.watchesDue)
	if err != nil {
		return found, err
	}
	if r.broker = cmp.Or(r.broker, broker); source != r.options.Source || broker != r.broker {
		err = fmt.Errorf("the database has been taken over as source %q by the instance with broker id %s", source, broker)
	}
	return found, err
}

// Step does a part of what is due, and reports whether more is. Unless Once is set, procedures run in the background until Stop.
func (r *Relay) Step(ctx context.Context, db *pgx.Conn) (more bool, err error) {
	found, err := r.poll(ctx, db)
	if err != nil {
		return false, err
	}
	refreshing := !time.Now().Before(r.refreshAt)
	if refreshing {
		if err := r.refresh(ctx, db); err != nil {
			return false, err
		}
	}
	if found.unnumbered || found.last.Position > 0 {
		r.putOffStopped(ctx)
	}
	if found.watchesDue || refreshing {
		if _, err := pgdb.Exec(ctx, db, `SELECT parley.fire_watches($1)`, refreshing); err != nil {
			return false, err
		}
	}
	sending, err := r.sender.step(ctx, db, found)
	if err != nil {
		return false, err
	}
	if r.inboxDue {
		if r.inboxDue, err = r.pruneInbox(ctx, db); err != nil {
			return false, err
		}
	}
	more = sending || refreshing || found.watchesDue || r.inboxDue
	if r.options.Once && !more {
		if more, err = r.drainQueues(ctx); more || err != nil {
			return more, err
		}
		return false, errors.Join(r.sender.prune(ctx, db), r.reportRefused(ctx, db))
	}
	return more, nil
}

// refresh catches up with what changes seldom, or without a trace that a poll would see.
func (r *Relay) refresh(ctx context.Context, db *pgx.Conn) error {
	r.report(ctx, databaseUnreachable, problem{})
	if err := r.refreshCatalog(ctx, db); err != nil {
		return err
	}
	if err := errors.Join(r.followCatalog(ctx, db, r.catalog.Load()), r.reportRefused(ctx, db)); err != nil {
		return err
	}
	if now := time.Now(); !now.Before(r.upkeepAt) {
		if err := r.upkeep(ctx, db); err != nil {
			return err
		}
		r.upkeepAt = now.Add(upkeepEvery)
	}
	r.sender.mayRelease, r.inboxDue, r.refreshAt = true, true, time.Now().Add(r.options.Refresh)
	return nil
}

func (r *Relay) upkeep(ctx context.Context, db *pgx.Conn) error {
	if r.options.Once && r.upkeepAt.IsZero() {
		if _, err := pgdb.Exec(ctx, db, `UPDATE parley.inbox SET due_at = now() WHERE NOT consumed`); err != nil {
			return err
		}
	}
	// Another relay may have reported or cleared a problem meanwhile.
	clear(r.problems)
	err := r.sender.prune(ctx, db)
	r.sender.located = false
	return err
}

// Stop lets the procedures that are running finish for a few seconds, and puts their messages back if they do not.
func (r *Relay) Stop() {
	for _, queue := range r.queues {
		queue.stop()
	}
	if r.readers.Wait(); r.pool != nil {
		r.pool.Close()
	}
}
