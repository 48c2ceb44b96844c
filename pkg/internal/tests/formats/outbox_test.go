package formats

import (
	"os/exec"
	"regexp"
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

const outboxCatalog = `
queues: [{name: db}, {name: mail}]
services: [{name: Db, queue: db}, {name: Mail, queue: mail, contracts: [DEFAULT]}]`

var (
	outboxChanges = []string{
		`begin_snapshot >`,
		`snapshot >{"id":1,"note":"before capture"}`,
		`insert >{"id":2,"note":"shipped"}`,
		`update {"id":2,"note":"shipped"}>{"id":2,"note":"numbered"}`,
		`delete {"id":1,"note":"before capture"}>`,
		`insert >{"id":3,"note":"it's pending, é"}`,
		`truncate >`,
	}
	outboxMessages = []string{"shipped", "numbered", `{"pending": 9007199254740993}`}
)

type outboxManifest struct{ Now time.Time }

func TestFormat1OutboxIsShippedWhole(t *testing.T) {
	server := pgtest.Start(t, "fsync=off")
	load := func(t *testing.T, name string) string {
		dsn := server.Create(t, name)
		pgtest.Connect(t, dsn).Do(Format1Outbox)
		return dsn
	}
	t.Run("by its own child", func(t *testing.T) { finishOutbox(t, unpack(t, "testdata/format-1-outbox.zip"), load(t, "shop")) })
	t.Run("by another child", func(t *testing.T) {
		s := audittest.New(t)
		Must(s.Child.Apply(outboxCatalog, parley.ApplyOptions{}))(t)
		options := postgres.Options{DSN: load(t, "copy"), Again: true, Once: true}
		Must(postgres.Run(AsAdmin(t), s.Child.Shipper("shop"), options))(t)
		Equal(t, audittest.Gists(s.Rows(reading.Query{})), outboxChanges)
		s.Child.Expect("mail", outboxMessages...)
	})
}

func TestWriteOutbox(t *testing.T) {
	needsWriteFlag(t)
	directory, dsn := t.TempDir(), pgtest.Start(t, "fsync=off").Create(t, "shop")
	s, db := openSite(t, directory, time.Now().Truncate(time.Hour)), pgtest.Connect(t, dsn)
	Must(audit.InitMaster(AsAdmin(t), clientOf(t, s.master), audit.MasterOptions{}))(t)
	Must(s.child.Apply(outboxCatalog, parley.ApplyOptions{}))(t)
	s.join(t)

	db.Do(`CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, 'before capture')`)
	s.capture(t, dsn)
	db.Do(`INSERT INTO orders VALUES (2, 'shipped');
		SELECT parley.send('Db', 'Mail', 'k', 'shipped'); SELECT parley.send('Later', 'Mail', 'k', 'refused')`)
	Equal(t, s.capture(t, dsn), postgres.Result{Changes: 1, Messages: 1, Refused: 1})
	db.Do(`UPDATE orders SET note = 'numbered' WHERE id = 2; SELECT parley.send('Db', 'Mail', 'k', 'numbered');
		SELECT parley.number_outbox(100)`)
	db.Do(`DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (3, 'it''s pending, é'); TRUNCATE orders;
		SELECT parley.send('Db', 'Mail', 'k', jsonb_build_object('pending', 9007199254740993))`)

	writeNew(t, "outbox.sql", dumpOf(t, dsn))
	s.pack(t, directory, "outbox.zip", outboxManifest{Now: s.Clock.Now().Add(time.Second)})
	finishOutbox(t, directory, dsn)
}

func dumpOf(t *testing.T, dsn string) []byte {
	dump := Must(exec.Command("pg_dump", "--column-inserts", "--no-owner", dsn).Output())(t)
	// Only psql understands the lines that start with a backslash.
	dump = regexp.MustCompile(`(?m)^(\\|--).*\n`).ReplaceAll(dump, nil)
	return regexp.MustCompile(`\n{3,}`).ReplaceAll(dump, []byte("\n\n"))
}

func (s site) capture(t *testing.T, dsn string) postgres.Result {
	return s.captureWith(t, postgres.Options{DSN: dsn, Tables: []string{"orders"}, Snapshot: true})
}

func (s site) captureWith(t *testing.T, options postgres.Options) postgres.Result {
	shipper := Must(audit.OpenShipper(AsAdmin(t), clientOf(t, s.child), audit.ShipperOptions{Source: "shop"}))(t)
	options.Once, options.Keep = true, time.Hour
	result := Must(postgres.Run(AsAdmin(t), shipper, options))(t)
	s.storeAudit(t)
	return result
}

func finishOutbox(t *testing.T, directory, dsn string) {
	s := openSite(t, directory, manifestIn[outboxManifest](t, directory).Now)
	s.resume(t)
	Equal(t, s.capture(t, dsn), postgres.Result{Changes: 4, Messages: 2})
	s.child.Expect("mail", outboxMessages...)

	// The triggers and functions of the old schema still work, and its refused message can be sent again.
	Must(s.child.Apply(`services: [{name: Later, queue: db}]`, parley.ApplyOptions{}))(t)
	pgtest.Connect(t, dsn).Do(`INSERT INTO orders VALUES (4, 'new'); SELECT parley.send_refused()`)
	Equal(t, s.capture(t, dsn), postgres.Result{Changes: 1, Messages: 1})
	s.child.Expect("mail", "refused")

	var rows []audit.Row
	for row, err := range reading.NewReader(s.master, reading.Query{}).Rows(AsAdmin(t)) {
		Check(t, err)
		rows = append(rows, row)
	}
	Equal(t, audittest.Gists(rows), append(outboxChanges, `insert >{"id":4,"note":"new"}`))
}
