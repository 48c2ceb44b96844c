package bench

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/internal/pgtest"
)

// pgx prepares each statement once for each connection. Each is a transaction of its own, so a message costs two fsyncs.
const (
	createQueue = `CREATE TABLE queue (dialog int, id bigint GENERATED ALWAYS AS IDENTITY, body bytea NOT NULL, PRIMARY KEY (dialog, id))`
	enqueueOne  = `INSERT INTO queue (dialog, body) VALUES ($1, $2)`
	enqueueMany = `INSERT INTO queue (dialog, body) SELECT $1, unnest($2::bytea[])`
	dequeue     = `WITH taken AS (
		DELETE FROM queue WHERE ctid = ANY (ARRAY(SELECT ctid FROM queue WHERE dialog = $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED))
		RETURNING id, body) SELECT body FROM taken ORDER BY id`
)

// postgresLanes starts a server with one table for all dialogs, and gives each dialog a connection.
func postgresLanes(b *testing.B, w work) []lane {
	// Statistics of a table that is nearly always empty would make the planner scan it whole, dead rows and all.
	dsn := pgtest.Start(b, "fsync=on", "synchronous_commit=on", "enable_seqscan=off", "enable_bitmapscan=off").DSN("postgres")
	pgtest.Connect(b, dsn).Do(createQueue)
	var lanes []lane
	for dialog := range w.dialogs {
		lanes = append(lanes, &postgresLane{pgtest.Connect(b, dsn).Conn, dialog})
	}
	return lanes
}

type postgresLane struct {
	connection *pgx.Conn
	dialog     int
}

func (l *postgresLane) exchange(bodies [][]byte) (received [][]byte, latency time.Duration, err error) {
	ctx, start := context.Background(), time.Now()
	if len(bodies) == 1 {
		_, err = l.connection.Exec(ctx, enqueueOne, l.dialog, bodies[0])
	} else {
		_, err = l.connection.Exec(ctx, enqueueMany, l.dialog, bodies)
	}
	if err != nil {
		return nil, 0, err
	}
	rows, _ := l.connection.Query(ctx, dequeue, l.dialog, len(bodies)) // the error comes with the rows
	received, err = pgx.CollectRows(rows, pgx.RowTo[[]byte])
	return received, time.Since(start), err
}
