package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	inboxRowsAtOnce = 500
	questionsAtOnce = 16
)

// origin is where a message waits in the broker. Only a group's timer has a queue and a group here, and only it lacks a handle.
type origin struct{ Service, Handle, Queue, Group string }

// inboxRow is a row of parley.inbox.
type inboxRow struct {
	origin
	ID                string
	Kind              parley.Kind
	Sequence          int64
	EnqueuedAt        time.Time
	ByRelay, Consumed bool
}

// pruneInbox asks the broker about the rows that are due, and reports whether more are. A consumed message that a handler
// took itself stays for another hour, since a reader that has lost its lease may yet try to take it.
func (r *Relay) pruneInbox(ctx context.Context, db *pgx.Conn) (more bool, err error) {
	found, _ := db.Query(ctx, `
		SELECT service, coalesce(handle, ''), coalesce(queue, ''), coalesce(group_id, ''),
			id, kind, sequence, enqueued_at, by_relay, consumed
		FROM parley.inbox WHERE due_at <= now() ORDER BY due_at LIMIT $1`, inboxRowsAtOnce) // the error comes with the rows
	rows, err := pgx.CollectRows(found, pgx.RowToStructByPos[inboxRow])
	if err != nil || len(rows) == 0 {
		return false, err
	}
	var expired, asked, consumed []string
	byOrigin := map[origin][]*inboxRow{}
	for i, row := range rows {
		if row.Consumed {
			expired = append(expired, row.ID)
		} else {
			asked, byOrigin[row.origin] = append(asked, row.ID), append(byOrigin[row.origin], &rows[i])
		}
	}
	questions, asking := errgroup.WithContext(ctx)
	questions.SetLimit(questionsAtOnce)
	for from, itsRows := range byOrigin {
		questions.Go(func() error { return r.markConsumed(asking, from, itsRows) })
	}
	if err := questions.Wait(); parley.IsTemporary(err) {
		return false, err
	} else if err != nil {
		r.options.Logger.Warn("cannot tell which messages of parley.inbox are consumed", "error", err.Error())
	}
	for _, row := range rows {
		if row.Consumed {
			if consumed = append(consumed, row.ID); row.ByRelay {
				expired = append(expired, row.ID)
			}
		}
	}
	return len(rows) == inboxRowsAtOnce, pgdb.Transact(ctx, db, pgx.ReadCommitted, "", func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			UPDATE parley.inbox SET consumed = id = ANY ($2),
				due_at = now() + CASE WHEN id = ANY ($2) THEN interval '1 hour' ELSE '1 minute' END
			WHERE id = ANY ($1) AND NOT consumed`, asked, append([]string{}, consumed...))
		if err == nil {
			_, err = tx.Exec(ctx, `SELECT parley.forget($1)`, expired)
		}
		return err
	})
}

// markConsumed marks the rows whose messages cannot come again. It reads single items, since an index could lag.
func (r *Relay) markConsumed(ctx context.Context, from origin, rows []*inboxRow) error {
	// A listing leaves out what the caller may not see, which must not pass for gone.
	if r.catalog.Load().queueOf(from.Service) == "" || from.Handle == "" && from.Group == "" {
		return nil
	}
	var dialog parley.Dialog
	var group parley.Group
	var err error
	if from.Handle != "" {
		dialog, err = first(ctx, r.client.Dialogs, parley.Filter{Handle: from.Handle})
		from.Queue, from.Group = dialog.Queue, dialog.Group
	}
	if err == nil && from.Group != "" && dialog.State != parley.StateClosed {
		group, err = first(ctx, r.client.Groups, parley.Filter{Queue: from.Queue, Group: from.Group})
	}
	if err != nil {
		return err
	}
	member := slices.IndexFunc(group.Dialogs, func(member parley.GroupDialog) bool { return member.Handle == from.Handle })
	for _, row := range rows {
		switch {
		case from.Handle == "":
			row.Consumed = group.WaitingSince.IsZero() || group.WaitingSince.After(row.EnqueuedAt.Add(time.Millisecond))
		case member < 0:
			// A dialog in any other state has moved to another group between the two reads.
			ended := []parley.DialogState{"", parley.StateClosed, parley.StateDisconnectedOutbound, parley.StateError}
			row.Consumed = slices.Contains(ended, dialog.State)
		case row.Kind == parley.KindMessage:
			row.Consumed = row.Sequence < group.Dialogs[member].Consumed
		default:
			row.Consumed = group.WaitingSince.IsZero()
		}
	}
	return nil
}

// first is the zero value if the listing is empty.
func first[T any](
	ctx context.Context, listing func(context.Context, parley.Filter) (parley.Page[T], error), filter parley.Filter,
) (item T, err error) {
	for item, err = range parley.All(ctx, listing, filter) {
		break
	}
	if errors.Is(err, parley.ErrNotFound) {
		err = nil
	}
	return item, err
}
