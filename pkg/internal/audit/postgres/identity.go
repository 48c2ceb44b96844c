package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/parley"
)

// home tells a database from its copies, except those that were made of the server's files.
type home struct {
	Server   int64  `json:"server"`
	Database uint32 `json:"database"`
	// Schema is the oid of parley.capture, which a dump that is restored in place changes too.
	Schema uint32 `json:"schema"`
}

func (c *capture) readHome(ctx context.Context, tx pgx.Tx) (h home, err error) {
	server := "0"
	if c.seesServerID {
		server = "(pg_control_system()).system_identifier"
	}
	err = tx.QueryRow(ctx, `SELECT `+server+`, oid, 'parley.capture'::regclass::oid FROM pg_database WHERE datname = current_database()`).
		Scan(&h.Server, &h.Database, &h.Schema)
	return h, err
}

// checkClaim refuses a second child or source name, since each would prune what the other has yet to ship.
func (c *capture) checkClaim(ctx context.Context, tx pgx.Tx) error {
	var source, owner, stream string
	switch err := tx.QueryRow(ctx, `SELECT source, broker, stream::text FROM parley.capture`).Scan(&source, &owner, &stream); {
	case err != nil:
		return err
	case source != c.shipper.Options.Source:
		return fmt.Errorf("database %s is captured as source %q; give that name, or --copy if this is a copy of that database",
			c.database, source)
	case owner != c.broker && !c.Again:
		return fmt.Errorf("database %s is captured by the instance with broker id %s; "+
			"to take it over, stop that capture and give --reship", c.database, owner)
	case c.stream.Name != "" && c.stream.Name != stream:
		return fmt.Errorf("capture was uninstalled from database %s and installed anew; start this command again", c.database)
	}
	c.stream.Name = stream
	return nil
}

// identify settles whose database this is. It returns true for a copy of another source's, which must not ship as that source.
func (c *capture) identify(ctx context.Context, tx pgx.Tx, s *survey) (isCopy bool, err error) {
	var source string
	if err := tx.QueryRow(ctx, `SELECT source FROM parley.capture`).Scan(&source); err != nil {
		return false, err
	}
	original, renamed := s.coverage.Database, s.moved && s.coverage.Database != c.database
	switch sameSource := source == c.shipper.Options.Source; {
	case c.stream.Name == "" && !sameSource && (renamed || c.Copy):
		return true, nil
	case sameSource && c.Copy && (s.moved || !s.coverage.Copy):
		return false, fmt.Errorf("with --copy, give a --source other than the original's %q", source)
	case sameSource && !c.Again && (renamed || s.moved && c.uninstalling):
		return false, fmt.Errorf("database %s is a copy or a restore of database %s, which is captured as source %q; "+
			"for a copy give another --source and --copy, and if it replaces the original give --reship", c.database, original, source)
	}
	if err := c.checkClaim(ctx, tx); err != nil || !c.Again {
		return false, err
	}
	_, err = tx.Exec(ctx, `UPDATE parley.capture SET broker = $1 WHERE broker <> $1`, c.broker)
	return false, err
}

// renameCopy makes a copy a source of its own. The log is the original's, and so may be any message that waits.
func (c *capture) renameCopy(ctx context.Context, tx pgx.Tx, s *survey) error {
	var original string
	if err := tx.QueryRow(ctx, `SELECT source FROM parley.capture`).Scan(&original); err != nil {
		return err
	}
	if err := runSteps(ctx, tx, `
		LOCK TABLE parley.capture IN EXCLUSIVE MODE;
		WITH waiting AS (DELETE FROM parley.outbox WHERE lane = 'messages' RETURNING *)
		INSERT INTO parley.refused (id, op, envelope, body, reason)
		SELECT id, op, envelope, after, 'the database is a copy, and the original may have sent this' FROM waiting ON CONFLICT DO NOTHING;
		UPDATE parley.refused SET waiting = false, position = NULL;
		DELETE FROM parley.inbox; DELETE FROM parley.ops; DELETE FROM parley.watches;
		DELETE FROM parley.log; DELETE FROM parley.snapshots; DELETE FROM parley.doubts;
		DELETE FROM parley.progress; INSERT INTO parley.progress DEFAULT VALUES; UPDATE parley.hash_key SET secret = DEFAULT`); err != nil {
		return err
	}
	if err := tx.QueryRow(ctx, `UPDATE parley.capture SET source = $1, broker = $2, stream = DEFAULT RETURNING stream::text`,
		c.shipper.Options.Source, c.broker).Scan(&c.stream.Name); err != nil {
		return err
	}
	s.copied, s.coverage.Copy = true, true
	s.ddl(wholeDatabase, "copied", fmt.Sprintf("the database began as a copy of source %q", original))
	return c.doubtEarlierStreams(ctx, tx)
}

// doubtEarlierStreams notes that the source begins anew, if the child remembers it under other streams only.
func (c *capture) doubtEarlierStreams(ctx context.Context, tx pgx.Tx) error {
	known, last := false, time.Unix(0, 0)
	for mark, err := range bookmarks.List(ctx, c.shipper.Client, c.shipper.Part("postgres"), parley.Filter{}) {
		if err != nil {
			return err
		}
		if mark.ID == c.stream.Name+"/"+changeLog {
			return nil
		}
		if strings.HasSuffix(mark.ID, "/"+changeLog) {
			known, last = true, later(last, mark.Value.NumberedAt)
		}
	}
	if !known {
		return nil
	}
	return doubt(ctx, tx, last, "capture was removed and has been installed again")
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
