package postgres

import (
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/parley"
)

// shipChanges ships one read of the log, and reports whether more is waiting.
func (l *logReader) shipChanges(ctx context.Context) (more bool, err error) {
	rows, more, err := l.next(ctx, audit.BatchChanges)
	if err != nil {
		return false, err
	}
	return more, l.shipRows(ctx, rows, func(last logRow, changes []audit.Change) error {
		return l.advance(last, func(op parley.Op) error { return l.shipper.Ship(ctx, l.stream, changes, op) })
	})
}

// shipRows hands rows to ship in batches.
func (l *logReader) shipRows(ctx context.Context, rows []logRow, ship func(last logRow, changes []audit.Change) error) error {
	batch := audit.Batch{Changes: make([]audit.Change, 0, len(rows))}
	for i, row := range rows {
		change, err := l.changeOf(ctx, row)
		if err != nil {
			return err
		}
		if !batch.Add(change) && i < len(rows)-1 {
			continue
		}
		if err := ship(row, batch.Changes); err != nil {
			return err
		}
		l.count(batch.Changes)
		batch = audit.Batch{}
	}
	return nil
}

func (l *logReader) count(changes []audit.Change) {
	for _, change := range changes {
		switch change.Op {
		case audit.Gap:
			l.result.Gaps++
			l.Logger.Warn("recorded a gap", "schema", change.Schema, "table", change.Table, "gap", string(change.After))
		case audit.DDL:
		default:
			l.result.Changes++
		}
	}
}

// changeOf ships a large row's images, which go ahead of the change.
func (l *logReader) changeOf(ctx context.Context, row logRow) (audit.Change, error) {
	change := audit.Change{
		Position: row.Position, Fingerprint: pgdb.Fingerprint(row.ID, row.XID, row.MadeAt),
		Database: l.database, Schema: row.Schema, Table: row.Table,
		Op: audit.Op(row.Op), Time: row.MadeAt.UnixMicro(), User: row.User, Transaction: strconv.FormatInt(row.XID, 10),
		Before: row.Before, After: row.After, Actor: row.Actor, Context: row.Context,
	}
	if !row.Streamed {
		if image := row.After; image == nil {
			change.Key = keyOf(row.Before, row.Keys)
		} else if change.Op != audit.Gap {
			change.Key = keyOf(image, row.Keys)
		}
		return change, nil
	}
	err := l.transact(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`, func(tx pgx.Tx) error {
		var keyColumns []byte
		if err := tx.QueryRow(ctx, `
			SELECT json_object_agg(name, value::json) FROM parley.log, parley.members(coalesce(after, before))
			WHERE lane = $1 AND position = $2 AND name = ANY ($3)`,
			l.name, row.Position, slices.Concat(row.Keys...)).Scan(&keyColumns); err != nil {
			return err
		}
		change.Key = keyOf(keyColumns, row.Keys)
		return l.shipImages(ctx, &change)
	})
	return change, err
}

// shipImages ships a large row in pieces, without holding it all in memory.
func (l *logReader) shipImages(ctx context.Context, change *audit.Change) error {
	change.Large = &audit.Large{}
	if err := l.db.QueryRow(ctx, `
		SELECT coalesce(octet_length(convert_to(before, 'UTF8')), 0), coalesce(octet_length(convert_to(after, 'UTF8')), 0)
		FROM parley.log WHERE lane = $1 AND position = $2`, l.name, change.Position).
		Scan(&change.Large.Before, &change.Large.After); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		writer.CloseWithError(l.copyImages(ctx, change.Position, writer))
	}()
	err := l.shipper.ShipPieces(ctx, l.stream, *change, reader)
	_ = reader.Close() // it always succeeds
	<-copied
	return err
}

func (l *logReader) copyImages(ctx context.Context, position int64, to io.Writer) error {
	for _, column := range []string{"before", "after"} {
		// OFFSET 0 makes the server convert the image once, and not for each slice.
		slices, _ := l.db.Query(ctx, `
			SELECT substr(image, start, $3::int)
			FROM (SELECT convert_to(`+column+`, 'UTF8') AS image FROM parley.log WHERE lane = $1 AND position = $2 OFFSET 0) whole,
				generate_series(1, octet_length(image), $3::int) start`, l.name, position, readBytes) // the error comes with the rows
		var slice []byte
		if _, err := pgx.ForEachRow(slices, []any{&slice}, func() error {
			_, err := to.Write(slice)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
