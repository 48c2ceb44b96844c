package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/relay"
)

// errUninstalledCopy ends the start on a copy that is to be uninstalled.
var errUninstalledCopy = errors.New("the database is a copy")

// start installs or upgrades the schema, and takes in the user's tables and rules. If those are wrong it installs nothing.
func (c *capture) start(ctx context.Context) error {
	health, err := c.shipper.Client.Health(ctx)
	if err != nil {
		return err
	}
	c.broker = health.Broker
	if c.chosen, err = c.resolve(ctx); err != nil {
		return err
	}
	if err := c.upgrade(ctx); err != nil {
		return err
	}
	return c.briefly(ctx, "parley.outbox", pgdb.InstallLock, func(tx pgx.Tx) error {
		c.stream.Name = ""
		if err := relay.Install(ctx, tx, c.shipper.Options.Source, c.broker); err != nil {
			return err
		}
		if err := runSteps(ctx, tx, `SET LOCAL lock_timeout = 0`, coverageLock, pgdb.GiveWay); err != nil {
			return err
		}
		s, err := c.survey(ctx, tx, c.chosen)
		if err == nil && s.first && !s.copied {
			err = c.doubtEarlierStreams(ctx, tx)
		}
		if err != nil {
			return err
		}
		return relay.KeepName(ctx, tx)
	})
}

func (c *capture) survey(ctx context.Context, tx pgx.Tx, chosen choice) (*survey, error) {
	s, err := c.openSurvey(ctx, tx)
	if err != nil {
		return nil, err
	}
	isCopy, err := c.identify(ctx, tx, s)
	switch {
	case isCopy && c.uninstalling && len(c.Tables) == 0:
		err = errUninstalledCopy
	case isCopy:
		err = c.renameCopy(ctx, tx, s)
	}
	if err != nil {
		return nil, err
	}
	return s, s.run(ctx, tx, c.database, chosen)
}

// look compares the catalog with what it last saw, mends what it can, records the gaps and takes the snapshots that are due.
// The first look of a run waits for the tables that the user has just named or given rules.
func (c *capture) look(ctx context.Context) error {
	const roundsAfterChange = 3
	for try := 0; ; try++ {
		var s *survey
		err := c.briefly(ctx, "parley.outbox", coverageLock, func(tx pgx.Tx) (err error) {
			s, err = c.survey(ctx, tx, choice{})
			return err
		})
		if err != nil {
			return err
		}
		failures, err := c.mendAll(ctx, s)
		if err != nil {
			return err
		}
		changed, awaited, err := c.judge(s, failures)
		if err != nil {
			return err
		}
		if changed && try < roundsAfterChange {
			continue
		}
		if err := c.transact(ctx, coverageLock, func(tx pgx.Tx) error { return c.recordGaps(ctx, tx) }); err != nil {
			return err
		}
		if awaited == "" {
			return c.finishLook(ctx, s, failures)
		}
		if err := c.awaitTable(ctx, awaited, try); err != nil {
			return err
		}
	}
}

// mendAll returns why each table that still needs mending could not get it.
func (c *capture) mendAll(ctx context.Context, s *survey) (map[uint32]error, error) {
	failures := map[uint32]error{}
	for _, t := range s.inOrder {
		// The parent's trigger is yet to come, or to get its rules.
		if t.Seen.Partition && isPassing(failures[t.Seen.Parents[0]]) {
			failures[t.relation] = failures[t.Seen.Parents[0]]
			continue
		}
		if !t.needsMending(s.coverage.Casts) {
			continue
		}
		tree, err := c.mend(ctx, t, s.coverage.Casts)
		if err != nil {
			if c.db.IsClosed() || !isPassing(err) && !pgdb.HasCode(err, "") {
				return nil, err
			}
			failures[t.relation] = err
			continue
		}
		for _, mended := range tree {
			if known := s.present[mended.relation]; known != nil {
				*known = *mended
			}
		}
	}
	return failures, nil
}

func isPassing(err error) bool {
	return errors.Is(err, errChanged) || pgdb.HasCode(err, pgdb.LockNotAvailable, "40")
}

// judge says whether another survey is due, and which table the start must wait for. Any other failure stays a gap.
func (c *capture) judge(s *survey, failures map[uint32]error) (changed bool, awaited string, err error) {
	for _, t := range s.inOrder {
		failure := failures[t.relation]
		promised := !c.started && (t.Fresh && t.isCaptured() || c.uninstalling && !t.isCaptured() || t.Scrub && len(c.chosen.rules) > 0)
		switch changed = changed || errors.Is(failure, errChanged); {
		case failure == nil:
			delete(c.warned, t.id)
		case promised && isPassing(failure):
			awaited = t.Seen.Name.SQL
		case promised:
			return false, "", fmt.Errorf("table %s: %w", t.Seen.Name.SQL, failure)
		case !errors.Is(failure, errChanged) && !c.warned[t.id]:
			c.warned[t.id] = true
			c.Logger.Warn("cannot mend a table's triggers yet", "table", t.Seen.Name.SQL, "error", failure.Error())
		}
	}
	return changed, awaited, nil
}

func (c *capture) finishLook(ctx context.Context, s *survey, failures map[uint32]error) error {
	c.audits = c.audits || slices.ContainsFunc(s.tables, (*table).isCaptured) || len(s.coverage.Schemas) > 0
	for _, t := range s.inOrder {
		if t.Scrub {
			if err := c.scrub(ctx, t.id, failures[t.relation] == nil); err != nil {
				return err
			}
		}
	}
	if c.Snapshot {
		if err := c.takeSnapshots(ctx, s); err != nil {
			return err
		}
	}
	c.started, c.vouchedFor = true, s.since
	return nil
}
