package formats

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const databaseCatalog = `
message_types: [{name: Note}]
queues: [{name: db}, {name: mail}, {name: cache}, {name: work}]
services:
  - {name: Db, queue: db}
  - {name: Cache, queue: cache}
  - {name: Mail, queue: mail, contracts: [DEFAULT]}
  - {name: Work, queue: work, contracts: [DEFAULT]}`

func TestFormat2DatabaseGoesOnWhereItWas(t *testing.T) {
	dsn := pgtest.Start(t, "fsync=off").Create(t, "shop")
	pgtest.Connect(t, dsn).Do(string(Must(os.ReadFile("testdata/format-2-database.sql"))(t)))
	finishDatabase(t, unpack(t, "testdata/format-2-database.zip"), dsn)
}

// TestWriteDatabase leaves work half done in every part of the schema.
func TestWriteDatabase(t *testing.T) {
	needsWriteFlag(t)
	server := pgtest.Start(t, "fsync=off")
	directory, dsn := t.TempDir(), server.Create(t, "shop")
	s, db := openSite(t, directory, time.Now().Truncate(time.Minute)), pgtest.Connect(t, dsn)
	Must(audit.InitMaster(AsAdmin(t), clientOf(t, s.master), audit.MasterOptions{}))(t)
	Must(s.child.Apply(databaseCatalog, parley.ApplyOptions{}))(t)
	s.join(t)
	db.Do(`CREATE TABLE orders (id int PRIMARY KEY, note text, card text); CREATE TABLE handled (body text);
		CREATE PROCEDURE work(message jsonb) LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO handled VALUES (message ->> 'text'); PERFORM parley.reply('re ' || (message ->> 'text')); END $$`)
	s.captureWith(t, postgres.Options{DSN: dsn, Tables: []string{"orders"}, Exclude: []string{"orders.card"}})

	db.Do(`SELECT parley.watch('orders', 'Cache', '{"id": 2}', '100 years'), parley.watch('orders', 'Cache', '{"id": 9}', '100 years');
		INSERT INTO orders VALUES (1, 'shipped', 'secret'); SELECT parley.send('Db', 'Mail', 'k', 'shipped');
		SELECT parley.send('Db', 'Mail', 'k', 'refused', 'Note'), parley.send('Db', 'Mail', 'k', 'held')`)
	Equal(t, s.captureWith(t, postgres.Options{DSN: dsn}), postgres.Result{Changes: 1, Messages: 1, Refused: 2})
	db.Do(`INSERT INTO orders VALUES (2, 'numbered', 'secret'); SELECT parley.number_outbox(100), parley.fire_watches(false)`)
	db.Do(`INSERT INTO orders VALUES (3, 'pending', 'secret'); SELECT parley.send('Db', 'Mail', 'k', 'pending'), parley.end_key('Db', 'Mail', 'k')`)

	// The first message is done with. The second has been handled in the database alone, and the third not at all.
	s.child.Open(parley.BeginRequest{From: "Db", To: "Work", Messages: Texts("consumed", "taken", "waiting")})
	for _, commits := range []bool{true, false} {
		batch := Must(s.child.Receive(AsAdmin(t), parley.ReceiveRequest{Queue: "work", Max: 1}))(t)
		db.Do(`BEGIN`)
		db.Do(`SELECT parley.take($1)`, batch.Messages[0])
		db.Do(`CALL work($1)`, batch.Messages[0])
		var answer parley.Answer
		Check(t, json.Unmarshal([]byte(db.Texts(`SELECT parley.answer($1)::text`, batch)[0]), &answer))
		if db.Do(`COMMIT`); commits {
			Must(s.child.Do(batch.Lease, answer.Ops...))(t)
		} else {
			Must(s.child.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: batch.Lease, Postpone: true}))(t)
		}
	}
	writeNew(t, "database.sql", dumpOf(t, dsn))
	s.pack(t, directory, "database.zip", outboxManifest{Now: s.Clock.Now().Add(time.Second)})
}

func finishDatabase(t *testing.T, directory, dsn string) {
	s, db := openSite(t, directory, manifestIn[outboxManifest](t, directory).Now), pgtest.Connect(t, dsn)
	s.resume(t)
	Must(s.child.Apply(`queues: [{name: work, activation: {procedure: work, source: shop}}]`, parley.ApplyOptions{}))(t)
	db.Do(`INSERT INTO orders VALUES (4, 'new', 'secret')`)
	s.captureWith(t, postgres.Options{DSN: dsn})
	s.child.Expect("db", "re consumed", "re taken", "re waiting")
	Equal(t, db.Texts(`SELECT body FROM handled ORDER BY 1`), []string{"consumed", "taken", "waiting"})

	// One watch had fired. The other fires now, since a restore may have changed any row.
	var fired []string
	for _, message := range s.child.Read("cache") {
		var body parley.QueryNotification
		Check(t, message.Decode(&body))
		fired = append(fired, body.Info+string(body.Key))
	}
	slices.Sort(fired) // each has a group of its own
	Equal(t, fired, []string{`alter{"id":9}`, `insert{"id":2}`})

	s.child.Expect("mail", "shipped")
	db.Do(`DELETE FROM parley.refused WHERE body = 'refused'`)
	s.captureWith(t, postgres.Options{DSN: dsn})
	s.child.Expect("mail", "held", "pending")
	s.Settle()
	Equal(t, List(t, s.child.Dialogs, parley.Filter{Key: "k"}), nil)

	var rows []audit.Row
	for row, err := range reading.NewReader(s.master, reading.Query{}).Rows(AsAdmin(t)) {
		Check(t, err)
		rows = append(rows, row)
	}
	Equal(t, audittest.Gists(rows), []string{
		`insert >{"id":1,"note":"shipped"}`, `insert >{"id":2,"note":"numbered"}`, `insert >{"id":3,"note":"pending"}`, `insert >{"id":4,"note":"new"}`,
	})
}
