package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

const (
	hiddenWrite   = `; INSERT INTO t VALUES (7); `
	enableAlways  = `ALTER TABLE t ENABLE ALWAYS TRIGGER "0_parley_rows"`
	dropTrigger   = `DROP TRIGGER "0_parley_rows" ON t; `
	recordChanges = ` EXECUTE FUNCTION parley.record_change(); ` + enableAlways
	swapTable     = `CREATE TABLE fresh (LIKE t INCLUDING ALL); INSERT INTO fresh TABLE t; DROP TABLE t; ALTER TABLE fresh RENAME TO t`
	partitioned   = `CREATE TABLE p (id int, y int DEFAULT 1) PARTITION BY LIST (y); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)`
)

func TestEachWayOfHidingAChangeLeavesAGapAndIsMended(t *testing.T) {
	cases := map[string]func(*testing.T, *rig){}
	for sql, gaps := range map[string][]string{
		dropTrigger + hiddenWrite:                                                                       {"t: was dropped"},
		`ALTER TABLE t DISABLE TRIGGER USER` + hiddenWrite:                                              {"t: was disabled"},
		`ALTER TABLE t DISABLE TRIGGER "0_parley_rows"` + hiddenWrite + enableAlways:                    {"t: for a time"},
		`ALTER TABLE t ENABLE TRIGGER USER; SET LOCAL session_replication_role = replica` + hiddenWrite: {"t: all sessions"},
		`DROP TRIGGER "0_parley_truncate" ON t; TRUNCATE t`:                                             {"t: 0_parley_truncate was dropped"},
		dropTrigger + `CREATE TRIGGER "0_parley_rows" AFTER INSERT ON t FOR EACH ROW` + recordChanges:   {"t: was replaced"},
		dropTrigger + `CREATE TRIGGER "0_parley_rows" AFTER INSERT OR DELETE OR UPDATE OF v ON t FOR EACH ROW` + recordChanges: {
			"t: was replaced"},
		dropTrigger + `CREATE TRIGGER "0_parley_rows" AFTER INSERT OR DELETE OR UPDATE ON t FOR EACH ROW WHEN (false)` + recordChanges: {
			"t: was replaced"},
		`ALTER TABLE t DROP v, ADD v text DEFAULT 'forged'; ALTER TABLE t ALTER v DROP DEFAULT`: {"t: column v was replaced"},
		`ALTER TABLE t ALTER v TYPE text USING 'forged'`:                                        {"t: rewritten"},
		swapTable + hiddenWrite:                                  {"t: dropped; another table has taken this name"},
		swapTable + hiddenWrite + swapTable:                      {"t: dropped; another table has taken this name"},
		`ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old)`: {"t: taken this name"},
		`ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old)` + hiddenWrite + `DROP TABLE t; ALTER TABLE old RENAME TO t`: {"t: renamed back"},
		`CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (7)`:                                                     {"heir: joined public.t"},
		`CREATE OR REPLACE FUNCTION parley.record_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'` + hiddenWrite: {
			"*: a function"},
		`DROP FUNCTION parley.record_change CASCADE` + hiddenWrite:                                {"*: a function", "t: was dropped"},
		`CREATE RULE swallow AS ON INSERT TO parley.outbox DO INSTEAD NOTHING`:                    {"*: a trigger or rule"},
		hiddenWrite + `DELETE FROM parley.outbox`:                                                 {"*: postgres ran DELETE on parley.outbox"},
		hiddenWrite + `TRUNCATE parley.outbox`:                                                    {"*: ran TRUNCATE"},
		hiddenWrite + `UPDATE parley.outbox SET user_name = 'other'`:                              {"*: ran UPDATE"},
		hiddenWrite + `SELECT parley.number_outbox(9); DELETE FROM parley.log WHERE position > 1`: {"*: ran DELETE on parley.log"},
		hiddenWrite + `ALTER TABLE parley.outbox DISABLE TRIGGER USER; DELETE FROM parley.outbox; ALTER TABLE parley.outbox ENABLE TRIGGER USER`: {
			"*: a trigger or rule"},
		`DROP SCHEMA parley CASCADE` + hiddenWrite: {"*: installed again"},
	} {
		cases[sql] = func(t *testing.T, r *rig) {
			r.expect()
			r.db.Do(`INSERT INTO t VALUES (1)`)
			r.expect(inserted(1))
			var began, ended time.Time
			Check(t, r.db.QueryRow(t.Context(), `SELECT clock_timestamp()`).Scan(&began))
			r.db.Do(sql)
			Check(t, r.db.QueryRow(t.Context(), `SELECT clock_timestamp()`).Scan(&ended))
			r.capture()
			for _, gap := range r.expectGaps(gaps...) {
				if gap.From.After(began) || gap.To.Before(ended) {
					t.Fatalf("%+v does not span %v to %v", gap, began, ended)
				}
			}
			Equal(t, r.Lag()[0].GapCount, int64(len(gaps)))
			r.db.Do(`SET session_replication_role = replica; INSERT INTO t VALUES (2); TRUNCATE ONLY t`)
			r.expect(inserted(2), `truncate >`)
			r.expectGaps()
		}
	}
	runCases(t, cases)
}

func TestCoverage(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"upkeep":           recordsNoGapForUpkeep,
		"ddl":              recordsHarmlessMigrationsAsDDL,
		"metered":          pacesATrickleButNoBacklog,
		"running":          mendsWhileRunningAndSnapshotsAgain,
		"long transaction": spansATransactionThatOutlastsALook,
		"unmendable":       keepsRecordingAGapThatItCannotClose,
		"new tables":       findsNewTablesOfASchema,
		"partitions":       tracesPartitionsThatComeAndGo,
		"uninstall":        recordsAnUninstall,
		"schema dropped":   reportsThatItsSchemaWasDropped,
	})
}

func recordsNoGapForUpkeep(t *testing.T, r *rig) {
	r.db.Do(partitioned)
	r.options.Tables = []string{"public.*"}
	r.expect()
	for i, upkeep := range []string{
		`VACUUM FREEZE`, `ANALYZE`, `VACUUM FULL`, `CLUSTER t USING t_pkey`, `REINDEX TABLE t`, `TRUNCATE t, p`, `CREATE INDEX ON t (v)`,
		`GRANT SELECT ON t TO PUBLIC`, `COMMENT ON TABLE t IS 'x'`, `ALTER TABLE t SET (fillfactor = 80), ALTER v SET STATISTICS 10`,
		`CREATE TABLE IF NOT EXISTS pg_temp.other (id int)`, `ALTER TABLE t ADD CHECK (id >= 0)`,
	} {
		r.db.Do(`INSERT INTO t VALUES ($1)`, i)
		r.db.Do(upkeep)
		Equal(t, r.capture()[0].Op, audit.Insert)
	}
	r.expectGaps()
	Equal(t, r.ddl(), nil)
}

func recordsHarmlessMigrationsAsDDL(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(`ALTER TABLE t ADD n int DEFAULT 5, ALTER v TYPE varchar; ALTER TABLE t RENAME id TO number; ALTER TABLE t RENAME TO u;
		INSERT INTO u VALUES (1)`)
	// The command still names t.
	Equal(t, r.expect(`insert >{"number":1,"v":null,"n":5}`)[0].Table, "u")
	Equal(t, r.ddl(), []string{
		"t renamed: public.t was renamed to public.u", "u renamed: public.t was renamed to public.u",
		"u columns: renamed id to number; changed v from text to character varying; added n integer", "u key: the key changed from (id) to (number)",
	})
	r.expectGaps()
	r.db.Do(`DELETE FROM u; DROP TABLE u`)
	Equal(t, string(r.expect(`delete {"number":1,"v":null,"n":5}>`)[0].Key), `{"number":1}`)
	Equal(t, r.ddl(), []string{"u dropped: the table was dropped"})
	r.expectGaps("u: dropped")
	r.expect()
}

// running starts a capture, and returns once it has had its first look.
func (r *rig) running() (stop func() postgres.Result) {
	started := &logWatch{phrase: "capturing"}
	r.options.Logger = slog.New(slog.NewTextHandler(started, nil))
	stop = r.background()
	Eventually(r.t, "capture to start", started.seen.Load)
	return stop
}

func (r *rig) await(op audit.Op, count int) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprint(count, " of ", op), func() bool { return len(r.Rows(reading.Query{Ops: []audit.Op{op}})) >= count })
}

func mendsWhileRunningAndSnapshotsAgain(t *testing.T, r *rig) {
	r.options.Snapshot = true
	stop := r.running()
	r.db.Do(swapTable + hiddenWrite)
	r.await(audit.Snapshot, 1)
	r.db.Do(`INSERT INTO t VALUES (8)`)
	r.await(audit.Insert, 1)
	Equal(t, stop().Gaps, 1)
	r.expect(`begin_snapshot >`, `begin_snapshot >`, `snapshot >{"id":7,"v":null}`, inserted(8))
}

func pacesATrickleButNoBacklog(t *testing.T, r *rig) {
	r.capture()
	r.db.Do(fmt.Sprintf(`INSERT INTO t SELECT generate_series(1, %d)`, audit.BatchChanges+1))
	ctx, stop := context.WithCancel(t.Context())
	var rounds atomic.Int64
	shipper, options, ended := r.Child.Shipper("shop"), r.options, make(chan error)
	shipper.CommitEvery, options.Once, options.Poll, options.Problem = time.Hour, false, time.Millisecond, func(error) { rounds.Add(1) }
	go func() { ended <- ErrorOf(postgres.Run(ctx, shipper, options)) }()
	r.await(audit.Insert, audit.BatchChanges+1)
	r.db.Do(`DELETE FROM t WHERE id = 1`)
	before := rounds.Load()
	Eventually(t, "capture has gone round", func() bool { return rounds.Load() > before+3 })
	stop()
	Check(t, <-ended)
	deletes := reading.Query{Ops: []audit.Op{audit.Delete}}
	Equal(t, len(r.Rows(deletes)), 0)
	r.capture()
	Equal(t, len(r.Rows(deletes)), 1)
}

func spansATransactionThatOutlastsALook(t *testing.T, r *rig) {
	r.expect()
	slow := pgtest.Connect(t, r.options.DSN)
	slow.Do(`BEGIN; ALTER TABLE t DISABLE TRIGGER "0_parley_rows"` + hiddenWrite + enableAlways)
	var written time.Time
	Check(t, slow.QueryRow(t.Context(), `SELECT clock_timestamp()`).Scan(&written))
	r.expect()
	r.expect()
	slow.Do(`COMMIT`)
	r.expect()
	Equal(t, r.expectGaps("t: for a time")[0].From.Before(written), true)
}

func keepsRecordingAGapThatItCannotClose(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(dropTrigger)
	slow := pgtest.Connect(t, r.options.DSN)
	slow.Do(`BEGIN` + hiddenWrite)
	r.expect()
	gaps := r.expectGaps("t: was dropped", "t: no working trigger")
	slow.Do(`COMMIT`)
	r.expect()
	gaps = append(gaps, r.expectGaps("t: no working trigger")...)
	Equal(t, []time.Time{gaps[1].From, gaps[2].From}, []time.Time{gaps[0].To, gaps[1].To})
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	r.expectGaps()
}

func findsNewTablesOfASchema(t *testing.T, r *rig) {
	r.options.Tables = []string{"public.*"}
	r.expect()
	r.db.Do(`CREATE TABLE unused (LIKE t INCLUDING ALL); CREATE TABLE used (LIKE t); INSERT INTO used VALUES (1); DELETE FROM used;
		CREATE SCHEMA other; CREATE TABLE other.t (LIKE t); INSERT INTO other.t VALUES (1)`)
	r.db.Do(`VACUUM used`)
	r.options.Tables = nil
	r.expect()
	r.expectGaps("used: before it had a trigger")
	Equal(t, r.ddl(), []string{"unused added: the table is new in a captured schema", "used added: the table is new in a captured schema"})
	r.db.Do(`INSERT INTO unused VALUES (2); INSERT INTO used VALUES (3); INSERT INTO other.t VALUES (4)`)
	r.expect(inserted(2), inserted(3))
}

func tracesPartitionsThatComeAndGo(t *testing.T, r *rig) {
	r.db.Do(partitioned)
	r.options.Tables = []string{"p"}
	r.expect()
	step := func(sql, ddl string, gaps ...string) {
		t.Helper()
		r.db.Do(sql)
		r.capture()
		r.expectGaps(gaps...)
		Contains(t, strings.Join(r.ddl(), "\n"), ddl)
	}
	step(`CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (1, 2)`, "p2 attached: the table was attached to public.p")
	step(`CREATE TABLE p3 (LIKE p); ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3)`, "p3 attached")
	step(`CREATE TABLE p4 (LIKE p); INSERT INTO p4 VALUES (1, 4); ALTER TABLE p ATTACH PARTITION p4 FOR VALUES IN (4)`, "p4 attached", "p4: joined")
	step(`CREATE TABLE p5 PARTITION OF p FOR VALUES IN (5); INSERT INTO p VALUES (1, 5); TRUNCATE p5; INSERT INTO p VALUES (2, 5)`, "p5", "p5: joined")
	step(`CREATE TABLE p6 PARTITION OF p FOR VALUES IN (6); INSERT INTO p VALUES (1, 6); ALTER TABLE p6 DISABLE TRIGGER USER; UPDATE p6 SET id = 2;
		ALTER TABLE p6 ENABLE ALWAYS TRIGGER "0_parley_rows_1"`, "p6", "p6: joined")
	step(`CREATE TABLE p7 PARTITION OF p FOR VALUES IN (7); INSERT INTO p VALUES (1, 7); DROP TABLE p7`, "", "p7: came and went")
	step(`ALTER TABLE p DETACH PARTITION p1; INSERT INTO p1 VALUES (9); ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1)`, "p1 detached", "p1: for a time")
	step(`ALTER TABLE p DETACH PARTITION p2`, "p2 detached: the table was detached from public.p", "p2: detached")
	step(`DROP TABLE p5, p6`, "p5 dropped", "p5: dropped", "p6: dropped")
	r.db.Do(`DELETE FROM p2; CREATE TABLE p8 PARTITION OF p FOR VALUES IN (8); TRUNCATE p`)
	var changes []string
	for _, row := range r.capture() {
		changes = append(changes, string(row.Op)+" "+row.Table)
	}
	slices.Sort(changes)
	Equal(t, changes, []string{"delete p2", "truncate p1", "truncate p3", "truncate p4", "truncate p8"})
	Contains(t, fmt.Sprint(ErrorOf(r.uninstall("shop", "p1"))), "public.p1 is captured as part of public.p")
}

func recordsAnUninstall(t *testing.T, r *rig) {
	r.options.Tables = []string{"public.*"}
	r.db.Do(`CREATE TABLE u (LIKE t)`)
	r.expect()
	Must(r.uninstall("shop", "t"))(t)
	r.expectGaps("t: uninstalled")
	r.db.Do(hiddenWrite)
	r.options.Tables = nil
	r.expect()
	r.expectGaps()
	r.options.Tables = []string{"t"}
	r.expect()
	r.expectGaps("t: uninstalled from the table")
	Must(r.uninstall("shop"))(t)
	r.expectGaps("*: uninstalled")
	Equal(t, r.ddl(), []string{
		"t uninstalled: capture was uninstalled", "t added: the table is captured again", "* uninstalled: capture was uninstalled",
	})
}

func reportsThatItsSchemaWasDropped(t *testing.T, r *rig) {
	started, ended := &logWatch{phrase: "capturing"}, make(chan error)
	r.options.Logger, r.options.Look = slog.New(slog.NewTextHandler(started, nil)), lookOften
	shipper := r.Child.Shipper("shop")
	go func() { ended <- ErrorOf(postgres.Run(t.Context(), shipper, r.options)) }()
	Eventually(t, "capture to start", started.seen.Load)
	Eventually(t, "a drop that meets no deadlock", func() bool { return ErrorOf(r.db.Exec(t.Context(), `DROP SCHEMA parley CASCADE`)) == nil })
	Contains(t, fmt.Sprint(<-ended), "was removed or damaged")
	r.expectGaps("*: was removed or damaged")
}

func TestACrashLeavesAGapInUnloggedTablesAlone(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	r := newRig(t, server, "crash")
	r.db.Do(`CREATE UNLOGGED TABLE u (LIKE t); INSERT INTO u VALUES (1)`)
	r.options.Tables = []string{"t", "u"}
	r.expect()
	server.Crash()
	server.Restart()
	r.expect()
	r.expectGaps("u: emptied the unlogged table")
}
