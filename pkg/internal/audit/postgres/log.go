package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	changeLog  = "changes"
	messageLog = "messages"
	pruneRows  = 20_000
	// readBytes bounds one read of the log. A row over streamedBytes is not read whole, and no message is that large.
	readBytes     = 1 << 20
	streamedBytes = limits.BodyBytes
)

// bookmark is the last row of a sequence that the child has stored.
type bookmark struct {
	Position int64 `json:"position"`
	// NumberedAt tells that row from another that a restored database has given the same position.
	NumberedAt time.Time `json:"numbered_at"`
}

const bookmarks items.Table[bookmark] = audit.ShippedTable

// logReader ships the changes in parley.log. The relay sends the messages, which the column lane tells from them.
type logReader struct {
	*capture
	name     string
	bookmark items.Item[bookmark]
	// shipped is where the bookmark stands in this log, which after a restore may not be where it says.
	shipped bookmark
	// heeded is the report whose receipt has been acted on.
	heeded     audit.Report
	hasReceipt bool
}

var errLogChanged = errors.New("the log no longer has the last row shipped")

// logRow is a row of parley.log.
type logRow struct {
	Position, ID, XID       int64
	NumberedAt, MadeAt      time.Time
	Op, Schema, Table, User string
	Actor                   string
	audit.Context
	Keys                    [][]string
	Before, After, Envelope []byte
	// Streamed is set in place of Before and After.
	Streamed bool
	Bytes    int64
}

func (l *logReader) readBookmark(ctx context.Context) (err error) {
	l.bookmark, err = bookmarks.Get(ctx, l.shipper.Client, items.Key{Part: l.shipper.Part("postgres"), ID: l.stream.Name + "/" + l.name})
	return err
}

// locate finds where the child's bookmark stands in the log.
func (l *logReader) locate(ctx context.Context) (err error) {
	if err := l.readBookmark(ctx); err != nil {
		return err
	}
	mark := l.bookmark.Value
	var found bool
	if err := l.db.QueryRow(ctx, `SELECT `+hasRow(1, 2, 3), l.name, mark.Position, mark.NumberedAt).Scan(&found); err != nil {
		return err
	}
	if l.shipped = mark; !found {
		if err := l.relocate(ctx, mark); err != nil {
			return err
		}
	}
	if l.Again && !l.rewound {
		l.bookmark.Value, l.shipped = bookmark{}, bookmark{}
		err = l.rewriteBookmark(ctx)
		l.rewound = err == nil
	}
	return err
}

// hasRow is the condition that the log has a bookmark's row, given the numbers of the parameters with its lane, position and time.
func hasRow(lane, position, numberedAt int) string {
	return fmt.Sprintf(`($%[2]d::bigint = 0 OR EXISTS (
		SELECT FROM parley.log WHERE lane = $%[1]d AND position = $%[2]d AND numbered_at = $%[3]d))`, lane, position, numberedAt)
}

// relocate goes on from what the log has, when it lacks the bookmark's row.
func (l *logReader) relocate(ctx context.Context, mark bookmark) error {
	l.Logger.Warn("the log no longer has the last row shipped, so the database or the child was restored; going on from what the log has",
		"lane", l.name, "position", mark.Position)
	l.shipped = bookmark{}
	// All changes are shipped again, and the master drops the repeats. If the row was not simply pruned, the database has gone
	// back in time. It must not use the positions up to the bookmark again, or a receipt could mean the earlier changes.
	_, err := l.exec(ctx, `
		WITH noticed AS (
			UPDATE parley.progress SET skip_to = greatest(skip_to, $2), restored_from = $3, stored = 0
			WHERE restored_from IS DISTINCT FROM $3 AND NOT EXISTS (
				SELECT FROM (SELECT * FROM parley.log WHERE lane = $1 ORDER BY position LIMIT 1) first
				WHERE position > $2 AND numbered_at >= $3)
			RETURNING 1)
		INSERT INTO parley.doubts (since, cause)
		SELECT (SELECT coalesce(max(numbered_at), 'epoch') FROM parley.log WHERE lane = $1 AND numbered_at <= $3),
			'the database was restored to an earlier time, or its log was emptied' FROM noticed`, l.name, mark.Position, mark.NumberedAt)
	return err
}

// number moves committed rows to the log. Behind a pooler the database can be restored without a lost connection,
// so it first makes sure that this is the log which was being shipped.
func (c *capture) number(ctx context.Context, changes bookmark) (numbered int, err error) {
	err = c.transact(ctx, "", func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `
			SELECT parley.number_outbox($1), EXISTS (SELECT FROM parley.unseen) WHERE `+hasRow(2, 3, 4),
			audit.BatchChanges, changeLog, changes.Position, changes.NumberedAt).
			Scan(&numbered, &c.metUnseen)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		err = errLogChanged
	}
	return numbered, err
}

func (l *logReader) commit(ctx context.Context, ops ...parley.Op) error {
	_, err := l.shipper.Client.Commit(ctx, parley.CommitRequest{Ops: ops})
	return err
}

// advance moves the bookmark to a row through commit, which gets the op that does so.
func (l *logReader) advance(row logRow, commit func(parley.Op) error) error {
	next := l.bookmark
	next.Value = bookmark{row.Position, row.NumberedAt}
	if err := commit(bookmarks.Put(&next)); err != nil {
		return err
	}
	l.bookmark, l.shipped = next, next.Value
	return nil
}

// rewriteBookmark commits the bookmark where it stands.
func (l *logReader) rewriteBookmark(ctx context.Context) error {
	same := l.bookmark
	if err := l.commit(ctx, bookmarks.Put(&same)); err != nil {
		return err
	}
	l.bookmark = same
	return nil
}

// next returns the rows that are yet to be shipped, and whether a limit cut them short.
func (l *logReader) next(ctx context.Context, limit int) (rows []logRow, more bool, err error) {
	return l.read(ctx, l.shipped.Position, math.MaxInt64, limit)
}

func (l *logReader) read(ctx context.Context, after, last int64, limit int) (rows []logRow, more bool, err error) {
	found, _ := l.db.Query(ctx, `
		SELECT position, id, xid, numbered_at, made_at, op, coalesce(schema_name, ''), coalesce(table_name, ''), user_name,
			left(coalesce(actor, ''), 4000), CASE role_name WHEN 'none' THEN user_name ELSE coalesce(role_name, '') END,
			coalesce(application, ''), CASE WHEN role_name IS NULL THEN '' ELSE coalesce(host(client), 'local') END,
			left(coalesce(reason, ''), 4000), coalesce(keys::text, 'null'),
			CASE WHEN bytes <= $5 THEN before END, CASE WHEN bytes <= $5 THEN after END, envelope, bytes > $5, bytes
		FROM (SELECT *, sum(bytes::float8) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - bytes AS earlier FROM (
			SELECT *, coalesce(octet_length(before), 0)::bigint + coalesce(octet_length(after), 0) AS bytes
			FROM parley.log WHERE lane = $1 AND position > $2 AND position <= $6 ORDER BY position LIMIT $3) next) summed
		WHERE earlier < $4::bigint ORDER BY position`, l.name, after, limit, readBytes, streamedBytes, last) // the error comes with the rows
	var r logRow
	var keys string
	var total int64
	// A read has many rows and few tables.
	decoded := map[string][][]string{}
	_, err = pgx.ForEachRow(found, []any{
		&r.Position, &r.ID, &r.XID, &r.NumberedAt, &r.MadeAt, &r.Op, &r.Schema, &r.Table, &r.User, &r.Actor,
		&r.Role, &r.Application, &r.Client, &r.Reason, &keys, &r.Before, &r.After, &r.Envelope, &r.Streamed, &r.Bytes,
	}, func() error {
		choices, known := decoded[keys]
		if !known {
			if err := json.Unmarshal([]byte(keys), &choices); err != nil {
				return err
			}
			decoded[keys] = choices
		}
		if r.Keys = choices; rows == nil {
			rows = make([]logRow, 0, limit)
		}
		rows, total = append(rows, r), total+r.Bytes
		return nil
	})
	return rows, len(rows) == limit || total >= readBytes, err
}

// prune deletes the rows that are old enough, and that the master has stored.
func (l *logReader) prune(ctx context.Context) error {
	for {
		// Rows are numbered in the order of time, so the expired ones come first. The row of the latest receipt stays, to check it by.
		pruned, err := l.exec(ctx, `
			DELETE FROM parley.log WHERE lane = $1 AND numbered_at <= now() - make_interval(secs => $3) AND position = ANY (ARRAY(
				SELECT position FROM parley.log
				WHERE lane = $1 AND position < least($2, (SELECT stored FROM parley.progress))
				ORDER BY position LIMIT $4))`,
			l.name, l.shipped.Position, l.Keep.Seconds(), pruneRows)
		if err != nil || pruned < pruneRows {
			return err
		}
	}
}
