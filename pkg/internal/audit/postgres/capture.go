// Package postgres captures a PostgreSQL database's row changes. It runs a relay too.
//
// Triggers insert into an outbox. Capture moves committed rows from there to a numbered log,
// and ships the log; its position commits on the child with each send. Every few seconds it also compares the
// catalog with what it last saw, and records whatever may have hidden a change.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// upkeepEvery is how often the log is pruned, the position is read again, and the source gives a sign of life.
	upkeepEvery  = time.Minute
	lookEvery    = 5 * time.Second
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
)

// Options say what to capture.
type Options struct {
	DSN string
	// Tables are names as SQL writes them, or SCHEMA.* for all of a schema's.
	Tables []string
	// Exclude, Hash and Lift are TABLE.COLUMN as SQL writes them. Rules stay with their table until Lift ends them.
	Exclude, Hash, Lift []string
	// Copy says that the database is a copy of another source's, should it look like the original.
	Copy bool
	// Snapshot ships the rows of each of Tables that has had no snapshot yet, or none since its last gap.
	Snapshot bool
	// Again ships all changes that the log still has, and takes the database over from another child.
	Again bool
	// Once returns when nothing is left to ship.
	Once bool
	// Keep is how long rows stay in the log at least, for a child or master that is restored from a backup.
	Keep time.Duration
	// Poll is the pause after the outbox was found empty.
	Poll time.Duration
	// Look is the pause between two looks at the catalog, if not five seconds.
	Look   time.Duration
	Logger *slog.Logger
	// Problem, unless nil, hears the cause of each outage that Run waits out, and nil after each round of work.
	Problem func(cause error)
}

// Result counts what a run has shipped.
type Result struct {
	Changes  int64 `json:"changes"`
	Messages int64 `json:"messages"`
	Refused  int64 `json:"refused"`
	Gaps     int64 `json:"gaps,omitempty"`
	// Handled counts the messages that procedures have consumed.
	Handled int64 `json:"handled,omitempty"`
}

type capture struct {
	Options
	shipper      *audit.Shipper
	relay        *relay.Relay
	broker       string
	uninstalling bool
	chosen       choice

	db           *pgx.Conn
	database     string
	seesServerID bool
	stream       audit.Stream

	// started is set once the first look has done all that the user asked for.
	started bool
	// rewound is set once Again has put the bookmark back.
	rewound bool
	// metUnseen is set while a table that no look has seen is recording changes. The next look then comes early.
	metUnseen bool
	// audits is set once there is a table to capture.
	audits bool
	// warned has the ids of the tables that could not be mended, and negated of those that could not be read.
	warned      map[int64]bool
	reshippedAt time.Time
	// vouchedFor is the time up to which the looks have found all gaps.
	vouchedFor time.Time
	// shipAt is when the next batch may follow one that was not full.
	shipAt time.Time
	result Result
}

func open(ctx context.Context, shipper *audit.Shipper, options Options) (*capture, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Look = cmp.Or(options.Look, lookEvery)
	c := &capture{Options: options, shipper: shipper, warned: map[int64]bool{}}
	c.relay = relay.New(shipper.Client, relay.Options{
		DSN: options.DSN, Source: shipper.Options.Source, Unencrypted: shipper.Options.Unencrypted, Once: options.Once,
		Keep: max(options.Keep, time.Nanosecond), Logger: options.Logger, Problem: options.Problem,
	})
	if c.Problem == nil {
		c.Problem = func(error) {}
	}
	return c, c.connect(ctx)
}

// Run installs what the database lacks and ships until ctx ends. Once started, it waits out outages of both
// the database and the child.
func Run(ctx context.Context, shipper *audit.Shipper, options Options) (Result, error) {
	c, err := open(ctx, shipper, options)
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	if err := c.start(ctx); err != nil {
		return Result{}, err
	}
	var pause time.Duration
	for {
		before := c.result
		if err = c.connect(ctx); err == nil {
			err = c.pump(ctx)
		}
		switch {
		case mustLocate(err):
			pause = c.Poll
		case err == nil || ctx.Err() != nil && !c.Once:
			return c.result, nil
		case c.started && pgdb.HasCode(err, "42", "3F"):
			return c.result, c.giveUp(ctx, err)
		case c.Once || !pgdb.IsOutage(c.db, err):
			return c.result, err
		default:
			if c.result != before {
				pause = 0
			}
			pause = max(firstPause, backoff.Delay(pause, longestPause, 1))
			c.Logger.Warn("capture is interrupted and will go on", "error", err.Error())
			c.relay.Interrupted(ctx, err)
		}
		_ = clock.System{}.Pause(ctx, pause) // the next round meets the end of ctx
	}
}

// mustLocate reports whether another copy was quicker, or the log has changed under this one.
func mustLocate(err error) bool {
	return errors.Is(err, parley.ErrConditionFailed) || errors.Is(err, errLogChanged)
}

// giveUp tells the master that the schema is gone or broken. There is no outbox for that, so the gap gets a stream of its own.
// Installing anew is left to the user, since the rules have gone with the schema.
func (c *capture) giveUp(ctx context.Context, cause error) error {
	cause = fmt.Errorf("the schema parley of database %s was removed or damaged: %w", c.database, cause)
	if !c.audits {
		return cause
	}
	now := time.Now().UTC()
	gap := audit.Change{
		Position: 1, Database: c.database, Table: audit.AllTables, Op: audit.Gap, Time: now.UnixMicro(),
		After: encode(audit.GapDetail{From: earlier(c.vouchedFor, now).UTC(), To: now, Cause: cause.Error()}),
	}
	return errors.Join(cause, c.shipper.Ship(ctx, audit.Stream{Name: fmt.Sprintf("%s/%d", c.stream.Name, gap.Time)}, []audit.Change{gap}))
}

// pump numbers and ships rows until an error or, under Once, until none are left.
func (c *capture) pump(ctx context.Context) error {
	changes := &logReader{capture: c, name: changeLog}
	var upkeepAt, lookAt time.Time
	for lastRound := false; ; {
		if now := time.Now(); !now.Before(lookAt) || c.metUnseen && lookAt.Sub(now) < c.Look*4/5 {
			upkeep := !now.Before(upkeepAt)
			if err := c.check(ctx, changes, upkeep); err != nil {
				return err
			}
			if lookAt = time.Now().Add(c.Look); upkeep {
				upkeepAt = now.Add(upkeepEvery)
			}
		}
		more, err := c.shipSome(ctx, changes)
		if err != nil {
			return err
		}
		switch c.Problem(nil); {
		case more:
		case c.Once && !lastRound:
			// Numbering can have met a table that no look has seen.
			lastRound, lookAt = true, time.Time{}
		case c.Once:
			return c.upkeep(ctx, changes)
		default:
			if err := (clock.System{}).Pause(ctx, c.pause()); err != nil {
				return err
			}
		}
	}
}

func (c *capture) pause() time.Duration { return min(c.Poll, c.Look) }

// check runs before anything is numbered or vouched for, and then every few seconds.
func (c *capture) check(ctx context.Context, changes *logReader, upkeep bool) error {
	wasStarted := c.started
	if upkeep {
		if err := changes.locate(ctx); err != nil {
			return err
		}
	}
	if err := c.look(ctx); err != nil {
		return err
	}
	if !wasStarted {
		c.Logger.Info("capturing", "database", c.database, "source", c.shipper.Options.Source)
	}
	if err := changes.heedReceipt(ctx); err != nil || !upkeep {
		return err
	}
	if err := changes.heedAcknowledgement(ctx, wasStarted && !c.Once); err != nil || c.Once {
		return err
	}
	return c.upkeep(ctx, changes)
}

func (c *capture) upkeep(ctx context.Context, changes *logReader) error {
	if err := changes.prune(ctx); err != nil {
		return err
	}
	return changes.report(ctx)
}

// shipSome ships one batch of changes and one of messages, and reports whether more is waiting.
func (c *capture) shipSome(ctx context.Context, changes *logReader) (more bool, err error) {
	if now := time.Now(); c.Once || !now.Before(c.shipAt) {
		before := c.result
		if more, err = c.shipBatch(ctx, changes); err != nil {
			return false, err
		}
		if !more && c.result != before {
			c.shipAt = now.Add(max(c.shipper.CommitEvery, c.pause()))
		}
	}
	moreMessages, err := c.relay.Step(ctx, c.db)
	relayed := c.relay.Result()
	c.result.Messages, c.result.Refused, c.result.Handled = relayed.Messages, relayed.Refused, relayed.Handled
	return more || moreMessages, err
}

// shipBatch numbers and ships one batch of changes.
func (c *capture) shipBatch(ctx context.Context, changes *logReader) (more bool, err error) {
	numbered, err := c.number(ctx, changes.shipped)
	if pgdb.HasCode(err, "42883") {
		// A look puts a dropped function back.
		if err = c.look(ctx); err == nil {
			numbered, err = c.number(ctx, changes.shipped)
		}
	}
	if err != nil {
		return false, err
	}
	more, err = changes.shipChanges(ctx)
	return more || numbered == audit.BatchChanges, err
}
