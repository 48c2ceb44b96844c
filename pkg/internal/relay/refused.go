package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// sameKey is the condition that a row of parley.refused holds back the key of another row.
func sameKey(holder, other string) string {
	return fmt.Sprintf(`%[1]s.position IS NOT NULL
		AND jsonb_hash_extended(%[1]s.envelope - 'type', 0) = jsonb_hash_extended(%[2]s.envelope - 'type', 0)`, holder, other)
}

// isReleased is the condition that row r of parley.refused can be sent.
var isReleased = `r.waiting AND NOT EXISTS (SELECT FROM parley.refused holder WHERE NOT holder.waiting AND ` + sameKey("holder", "r") + `)`

// setAside copies rows of the log to parley.refused. Without a refusal they only wait for an earlier message of their key.
func (s *sender) setAside(ctx context.Context, tx pgx.Tx, rows []outgoing, refusal error) error {
	reason := "it waits for an earlier message of its key"
	if refusal != nil {
		reason = reasonOf(refusal)
		s.Logger.Warn("the broker refused a message, which holds back its key; see the table parley.refused", "id", rows[0].ID)
	}
	var positions []int64
	var outboxIDs []string
	for _, row := range rows {
		positions, outboxIDs = append(positions, row.Position), append(outboxIDs, row.OutboxID)
	}
	added, err := tx.Exec(ctx, `
		INSERT INTO parley.refused (id, op, envelope, body, reason, waiting, position, outbox_id)
		SELECT id, op, envelope, after, $3, $4, position, outbox_id
		FROM unnest($1::bigint[], $2::text[]) aside (position, outbox_id) JOIN parley.log USING (position) WHERE lane = 'messages'`,
		positions, outboxIDs, reason, refusal == nil)
	s.refused += added.RowsAffected()
	// The key's earlier messages may be on their way out already.
	s.mayRelease = s.mayRelease || refusal == nil
	return err
}

// release sends the first messages of parley.refused that can go, and reports whether there were any.
func (s *sender) release(ctx context.Context, tx pgx.Tx) (bool, error) {
	found, _ := tx.Query(ctx, withinBytes(`id, op, envelope, body, coalesce(outbox_id, $1::text || '/' || id)`,
		`SELECT *, ARRAY[coalesce(position, 0), id] AS place FROM parley.refused r WHERE `+isReleased+` ORDER BY position NULLS FIRST, id`),
		s.stream) // the error comes with the rows
	rows, err := pgx.CollectRows(found, func(from pgx.CollectableRow) (row outgoing, err error) {
		err = from.Scan(&row.ID, &row.Op, &row.Envelope, &row.Body, &row.OutboxID)
		return row, err
	})
	if err != nil {
		return false, err
	}
	refusal, err := s.send(ctx, rows, func(sent []outgoing) bookmark {
		mark := s.through
		for _, row := range sent {
			mark.Released = append(mark.Released, row.ID)
		}
		return mark
	})
	if refusal != nil {
		s.refused++
		_, err = tx.Exec(ctx, `UPDATE parley.refused SET waiting = false, reason = $2, refused_at = now() WHERE id = $1`,
			rows[0].ID, reasonOf(refusal))
	}
	return len(rows) > 0, err
}

// reportRefused shows the oldest refusal in the instance's status.
func (r *Relay) reportRefused(ctx context.Context, db *pgx.Conn) error {
	var id, refused int64
	var first envelope
	var reason string
	err := db.QueryRow(ctx, `SELECT id, envelope, reason, count(*) OVER () FROM parley.refused WHERE NOT waiting ORDER BY id LIMIT 1`).
		Scan(&id, &first, &reason, &refused)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		r.report(ctx, sendRefused, problem{})
	case err != nil:
		return err
	default:
		r.report(ctx, sendRefused, problem{queue: r.catalog.Load().queueOf(first.From), message: fmt.Sprintf(
			"parley.refused has %s, and later messages of the same keys wait; the first has id %d and key %q: %s",
			plural.Of(refused, "refused message"), id, first.Key, reason)})
	}
	return nil
}
