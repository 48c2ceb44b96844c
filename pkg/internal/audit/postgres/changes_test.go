package postgres_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

func shipsEachOperationWithItsContext(t *testing.T, r *rig) {
	r.db.Do(`CREATE ROLE keeper LOGIN; CREATE ROLE clerk LOGIN; ALTER TABLE t OWNER TO keeper; GRANT ALL ON t TO clerk; CREATE TABLE other (n int);
		GRANT CREATE ON DATABASE ` + r.db.Config().Database + ` TO keeper`)
	clerk := pgtest.Connect(t, r.options.DSN+" user=clerk")
	r.options.DSN += " user=keeper"
	r.expect()
	start := time.Now().Truncate(time.Microsecond)
	clerk.Do(`BEGIN; INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'`)
	transaction := clerk.Texts(`SELECT txid_current()::text`)[0]
	clerk.Do(`COMMIT; DELETE FROM t; TRUNCATE t`)
	r.db.Do(`INSERT INTO other VALUES (1); SET session_replication_role = replica; INSERT INTO t VALUES (2)`)
	rows := r.expect(`insert >{"id":1,"v":"a"}`, `update {"id":1,"v":"a"}>{"id":1,"v":"b"}`, `delete {"id":1,"v":"b"}>`, `truncate >`, inserted(2))
	row := rows[1]
	Equal(t, []string{row.Database, row.QualifiedTable(), row.User, row.Transaction}, []string{r.db.Config().Database, "public.t", "clerk", transaction})
	if row.Time.Before(start) || row.Time.After(time.Now()) || rows[2].Transaction == transaction {
		t.Fatalf("%+v", rows)
	}
	Contains(t, fmt.Sprint(ErrorOf(clerk.Exec(t.Context(), `DELETE FROM parley.outbox`))), "permission denied")
	Contains(t, fmt.Sprint(ErrorOf(clerk.Exec(t.Context(), `SELECT parley.send('a', 'b', 'c', 'd')`))), "permission denied")
}

func shipsCommittedWorkHoweverLate(t *testing.T, r *rig) {
	r.expect()
	slow := pgtest.Connect(t, r.options.DSN)
	slow.Do(`BEGIN; INSERT INTO t VALUES (1)`)
	r.db.Do(`BEGIN; INSERT INTO t VALUES (9); ROLLBACK`)
	r.db.Do(`BEGIN; INSERT INTO t VALUES (2); SAVEPOINT s; INSERT INTO t VALUES (8); ROLLBACK TO s; COMMIT`)
	r.expect(inserted(2))
	slow.Do(`UPDATE t SET v = 'late' WHERE id = 2; COMMIT`)
	r.expect(inserted(1), `update {"id":2,"v":null}>{"id":2,"v":"late"}`)
	r.db.Do(`INSERT INTO t SELECT generate_series(10, 5009)`)
	Equal(t, len(r.capture()), 5000)
	Equal(t, r.Lag()[0].Missing, nil)
}

func keepsValuesIntact(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE v (n numeric, nan numeric, b bigint, f float8, bin bytea, j jsonb, raw json, at timestamptz, local timetz, days daterange, s text);
		CREATE TABLE big (bin bytea, s text)`)
	r.options.Tables = []string{"v", "big"}
	r.expect()
	r.db.Do(`SET timezone = 'Asia/Kathmandu'; SET bytea_output = escape; SET extra_float_digits = -5; SET datestyle = German;
		INSERT INTO v VALUES (123456789012345678901234567890123456789012345.100, 'NaN', -9223372036854775807, 0.1::float8 + 0.2, '\x00ff5c',
			'{"k": [1e-20, "é"]}', '{"z": "\u0000"}', '2024-03-01 05:45:00.000001', '10:00+05:45', '[2024-01-02,2024-02-01)', E'日本語 עברית 😀\n"')`)
	r.expect(`insert >{"n":123456789012345678901234567890123456789012345.100,"nan":"NaN","b":-9223372036854775807,"f":0.30000000000000004,"bin":"\\x00ff5c",` +
		`"j":{"k": [0.00000000000000000001, "é"]},"raw":{"z": "\u0000"},"at":"2024-03-01T00:00:00.000001+00:00","local":"10:00:00+05:45",` +
		`"days":"[2024-01-02,2024-02-01)","s":"日本語 עברית 😀\n\""}`)

	r.db.Do(`RESET ALL; INSERT INTO big SELECT string_agg(sha512(n::text::bytea), ''), 'x' FROM generate_series(1, 163840) n;
		INSERT INTO v (b) VALUES (1); UPDATE big SET bin = NULL, s = repeat('語', 3500000); INSERT INTO big VALUES (NULL, repeat('y', 300000))`)
	rows := r.capture()
	Equal(t, len(rows), 4)
	var first struct{ Bin string }
	Check(t, json.Unmarshal(rows[0].After, &first))
	Equal(t, r.db.Texts(`SELECT (length($1::text::bytea) = 10485760 AND $1::text::bytea = string_agg(sha512(n::text::bytea), ''))::text FROM generate_series(1, 163840) n`, first.Bin), []string{"true"})
	Equal(t, bytes.Equal(rows[2].Before, rows[0].After), true)
	Equal(t, string(rows[2].After), `{"bin":null,"s":"`+strings.Repeat("語", 3500000)+`"}`)
	Equal(t, string(rows[3].After), `{"bin":null,"s":"`+strings.Repeat("y", 300000)+`"}`)
}

func survivesQuotedNamesAndColumnChanges(t *testing.T, r *rig) {
	const table = `"Sales.1"."a,""b"" %s'; --"`
	r.db.Do(`CREATE SCHEMA "Sales.1"; CREATE TABLE ` + table + ` (whole int, "Σ x" int); INSERT INTO ` + table + ` VALUES (1, 2)`)
	r.options.Tables, r.options.Snapshot = []string{table, `"Sales.1".*`}, true
	rows := r.expect(`begin_snapshot >`, `snapshot >{"whole":1,"Σ x":2}`)
	Equal(t, []string{rows[1].Schema, rows[1].Table}, []string{"Sales.1", `a,"b" %s'; --`})
	r.db.Do(`ALTER TABLE ` + table + ` ADD later text DEFAULT 'd', DROP whole, ALTER "Σ x" TYPE text; ALTER TABLE ` + table + ` RENAME TO plain;
		DELETE FROM "Sales.1".plain; DROP TABLE "Sales.1".plain`)
	r.options.Tables = nil
	Equal(t, r.expect(`delete {"Σ x":"2","later":"d"}>`)[0].Table, "plain")
}

func capturesPartitions(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1)`)
	r.options.Tables, r.options.Snapshot = []string{"p"}, true
	r.expect(`begin_snapshot >`, `snapshot >{"n":1}`)
	r.db.Do(`CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); UPDATE p SET n = 2; TRUNCATE p1`)
	r.options.Snapshot = false
	rows := r.expect(`delete {"n":1}>`, `insert >{"n":2}`, `truncate >`)
	Equal(t, []string{rows[0].Table, rows[1].Table, rows[2].Table}, []string{"p1", "p2", "p1"})
	r.options.Tables = nil
	Must(postgres.Uninstall(t.Context(), r.Child.Shipper("shop"), r.options))(t)
	Equal(t, r.db.Texts(`SELECT tgname::text FROM pg_trigger`), nil)
}

func takesOneConsistentSnapshot(t *testing.T, r *rig) {
	r.db.Do(`INSERT INTO t VALUES (1, 'a')`)
	r.expect()
	r.db.Do(`UPDATE t SET v = 'b'`)
	slow := pgtest.Connect(t, r.options.DSN)
	slow.Do(`BEGIN; UPDATE t SET v = 'c'`)
	r.options.Snapshot = true
	r.expect(`update {"id":1,"v":"a"}>{"id":1,"v":"b"}`, `begin_snapshot >`, `snapshot >{"id":1,"v":"b"}`)
	slow.Do(`COMMIT`)
	r.expect(`update {"id":1,"v":"b"}>{"id":1,"v":"c"}`)
}

// logWatch notices a phrase in a log.
type logWatch struct {
	phrase string
	seen   atomic.Bool
}

func (w *logWatch) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(w.phrase)) {
		w.seen.Store(true)
	}
	return len(line), nil
}

func installsWithoutHoldingUpWriters(t *testing.T, r *rig) {
	slow, waiting := pgtest.Connect(t, r.options.DSN), &logWatch{phrase: "waiting for the transactions"}
	slow.Do(`BEGIN; INSERT INTO t VALUES (1)`)
	r.options.Snapshot, r.options.Logger = true, slog.New(slog.NewTextHandler(waiting, nil))
	stop := r.background()
	Eventually(t, "the capture to wait for the table", waiting.seen.Load)
	r.db.Do(`SET statement_timeout = '1min'; INSERT INTO t VALUES (2)`)
	slow.Do(`COMMIT`)
	Eventually(t, "the snapshot", func() bool { return len(r.Rows(reading.Query{})) == 3 })
	stop()
	r.expect(`begin_snapshot >`, `snapshot >{"id":1,"v":null}`, `snapshot >{"id":2,"v":null}`)
}

func explainsMistakes(t *testing.T, r *rig) {
	r.db.Do(`CREATE VIEW seen AS TABLE t`)
	for _, name := range []string{"missing", "seen", `"T"`, "nowhere.*", "pg_class"} {
		r.options.Tables = []string{"t", name}
		Contains(t, fmt.Sprint(ErrorOf(r.try())), "has no table "+name)
	}
	Equal(t, r.db.Texts(`SELECT nspname::text FROM pg_namespace WHERE nspname = 'parley'`), nil)
	r.options.Tables, r.options.Once = []string{"t"}, true
	r.expect()
	Contains(t, fmt.Sprint(ErrorOf(postgres.Run(t.Context(), r.Child.Shipper("typo"), r.options))), `captured as source "shop"`)
	other := r.Add("other").Shipper("shop")
	Contains(t, fmt.Sprint(ErrorOf(postgres.Run(t.Context(), other, r.options))), "to take it over")
	r.options.Again = true
	Must(postgres.Run(t.Context(), other, r.options))(t)
	r.options.DSN = "host=127.0.0.1 port=none password=hunter2"
	if err := fmt.Sprint(ErrorOf(r.try())); !strings.Contains(err, "port") || strings.Contains(err, "hunter2") {
		t.Fatal(err)
	}
	r.db.Do(`CREATE DATABASE bytes ENCODING 'SQL_ASCII' TEMPLATE template0`)
	r.options.DSN = r.server.DSN("bytes")
	Contains(t, fmt.Sprint(ErrorOf(r.try())), "SQL_ASCII")
}

func outlastsLostConnectionsWithTwoCopies(t *testing.T, r *rig) {
	r.expect()
	var stops []func() postgres.Result
	for range 2 {
		started := &logWatch{phrase: "capturing"}
		r.options.Logger = slog.New(slog.NewTextHandler(started, nil))
		stops = append(stops, r.background())
		Eventually(t, "a copy to start", started.seen.Load)
	}
	var wanted []string
	for id := range 200 {
		r.db.Do(`INSERT INTO t VALUES ($1)`, id)
		if wanted = append(wanted, inserted(id)); id%50 == 49 {
			r.db.Do(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'parley capture' AND datname = current_database()`)
			Eventually(t, "the changes", func() bool { return len(r.Rows(reading.Query{})) > id })
		}
	}
	Equal(t, stops[0]().Changes+stops[1]().Changes, 200)
	r.expect(wanted...)
	Equal(t, r.Lag()[0].Repeats, 0)
}

func shipsAgainWhatARestoredChildLost(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	restoreChild := r.Child.Backup()
	r.db.Do(`INSERT INTO t VALUES (2)`)
	r.expect(inserted(2))
	r.db.Do(`INSERT INTO t VALUES (3)`)
	Must(r.try())(t)
	restoreChild()
	r.expect(inserted(3))

	restoreMaster := r.Master.Backup()
	r.db.Do(`INSERT INTO t VALUES (4)`)
	r.expect(inserted(4))
	restoreMaster()
	r.options.Again, r.options.Keep = true, 0
	r.capture()
	Equal(t, audittest.Gists(r.Rows(reading.Query{})), []string{inserted(1), inserted(2), inserted(3), inserted(4)})
	Equal(t, r.db.Texts(`SELECT position::text FROM parley.log`), []string{"4"})
}

func shipsTheNewChangesOfARestoredDatabase(t *testing.T, r *rig) {
	Must(r.Child.Apply(shopCatalog, applyOptions))(t)
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1); SELECT parley.send('//shop/Db', '//shop/Mail', 'k', 'one')`)
	r.expect(inserted(1))
	original := r.db.Config().Database
	Check(t, r.db.Close(t.Context()))
	pgtest.Connect(t, r.server.DSN("postgres")).Do(`CREATE DATABASE restored TEMPLATE ` + original)
	pgtest.Connect(t, r.options.DSN).Do(`INSERT INTO t VALUES (2); SELECT parley.send('//shop/Db', '//shop/Mail', 'k', 'two')`)
	r.expect(inserted(2))
	r.options.DSN = r.server.DSN("restored")
	pgtest.Connect(t, r.options.DSN).Do(`INSERT INTO t VALUES (3), (4); SELECT parley.send('//shop/Db', '//shop/Mail', 'k', 'three')`)
	Contains(t, fmt.Sprint(ErrorOf(r.try())), "is a copy or a restore of database "+original, "--reship")
	r.options.Again = true
	rows := r.expect(inserted(3), inserted(4))
	r.Child.Expect("mail", "one", "two", "three")
	Equal(t, rows[0].Position, 3, "position 2 is not used again")
	r.expectGaps("*: restored to an earlier time")
}

func uninstallsAfterShippingTheRest(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE u (LIKE t)`)
	r.options.Tables = []string{"public.*"}
	r.expect()
	uninstall := func(tables ...string) int64 {
		r.options.Tables = tables
		return Must(postgres.Uninstall(t.Context(), r.Child.Shipper("shop"), r.options))(t).Changes
	}
	r.db.Do(`INSERT INTO u VALUES (1)`)
	Equal(t, uninstall("u"), 1)
	r.db.Do(`INSERT INTO u VALUES (2); INSERT INTO t VALUES (3)`)
	Equal(t, uninstall(), 1)
	Equal(t, uninstall(), 0)
	Equal(t, r.db.Texts(`SELECT nspname::text FROM pg_namespace WHERE nspname = 'parley' UNION SELECT tgname::text FROM pg_trigger`), nil)
	r.db.Do(`INSERT INTO t VALUES (4)`)
	r.options.Tables = []string{"t"}
	r.expect(inserted(1), inserted(3))
	r.db.Do(`INSERT INTO t VALUES (5)`)
	r.expect(inserted(5))
}
