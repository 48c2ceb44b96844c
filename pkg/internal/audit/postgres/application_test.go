package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

func TestTheApplicationGoesOn(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"who":         tellsWhoActed,
		"keys":        givesEachChangeItsKey,
		"casts":       runsNoCastToJSON,
		"no image":    recordsAGapForARowWithoutAnImage,
		"other owner": letsTheOwnerAddPartitions,
		"attach":      letsACapturedTableBecomeAPartition,
		"publication": worksUnderAPublicationOfAllTables,
		"poolers":     worksBehindAPooler,
		"one table":   letsOneTableBeRestoredElsewhere,
		"staging":     shipsACopyOnlyUnderItsOwnName,
		"clean copy":  uninstallsACopyWithoutShipping,
		"clone":       takesTheUsersWordForAClone,
		"restore":     goesOnAfterADumpIsRestored,
	})
}

func tellsWhoActed(t *testing.T, r *rig) {
	r.db.Do(`CREATE ROLE alice; CREATE ROLE web LOGIN IN ROLE alice; GRANT ALL ON t TO alice`)
	r.expect()
	web := pgtest.Connect(t, r.options.DSN+" user=web application_name=till")
	web.Do(`BEGIN; SET LOCAL ROLE alice; SET LOCAL parley.actor = 'Ann O''Day'; SET LOCAL parley.reason = 'refund'; INSERT INTO t VALUES (1); COMMIT`)
	web.Do(`INSERT INTO t VALUES (2)`)
	rows := r.expect(inserted(1), inserted(2))
	Equal(t, []string{rows[0].User, rows[0].Actor, rows[1].Actor}, []string{"web", "Ann O'Day", ""})
	Equal(t, rows[0].Context, audit.Context{Role: "alice", Application: "till", Client: "127.0.0.1", Reason: "refund"})
	Equal(t, rows[1].Context, audit.Context{Role: "web", Application: "till", Client: "127.0.0.1"})
}

func givesEachChangeItsKey(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE two (a text, b bigint, c int, PRIMARY KEY (b, a) INCLUDE (c)); CREATE TABLE keyless (a int)`)
	r.options.Tables = []string{"public.*"}
	r.expect()
	r.db.Do(`INSERT INTO two VALUES ('é"', 9007199254740993, 1); INSERT INTO keyless VALUES (1);
		INSERT INTO t VALUES (1, repeat('x', 5000000)); UPDATE t SET id = 2, v = NULL; ALTER TABLE t RENAME id TO n; DELETE FROM t; TRUNCATE t`)
	var keys []string
	for _, row := range r.capture() {
		keys = append(keys, string(row.Key))
	}
	Equal(t, keys, []string{`{"b":9007199254740993,"a":"é\""}`, "", `{"id":1}`, `{"id":2}`, `{"n":2}`, ""})
}

// PostGIS's cast fails on curves and drops measures, as this one does.
const lossyCast = `
	CREATE TYPE geo AS ENUM ('point 1', 'point 2', 'curve');
	CREATE FUNCTION geo_json(g geo) RETURNS json LANGUAGE plpgsql AS $$ BEGIN
		IF g = 'curve' THEN RAISE 'curves are not supported'; END IF;
		RETURN '"point"';
	END $$;
	CREATE CAST (geo AS json) WITH FUNCTION geo_json;`

func runsNoCastToJSON(_ *testing.T, r *rig) {
	r.expect()
	r.db.Do(lossyCast + `ALTER TABLE t ADD g geo; INSERT INTO t VALUES (1, NULL, 'curve')`)
	r.expect(`insert >{"id":1,"v":null,"g":"curve"}`)
	r.db.Do(`UPDATE t SET g = 'point 2'; CREATE EXTENSION hstore; CREATE DOMAIN spot AS geo; CREATE TYPE place AS (at spot);
		CREATE TABLE nested (a geo[], d spot, p place, h hstore); INSERT INTO nested VALUES ('{curve}', NULL, '(curve)', 'k=>v')`)
	r.options.Tables, r.options.Snapshot = []string{"nested"}, true
	const nested = `{"a":"{curve}","d":null,"p":"(curve)","h":{"k": "v"}}`
	r.expect(`update {"id":1,"v":null,"g":"curve"}>{"id":1,"v":null,"g":"point 2"}`, `begin_snapshot >`, `snapshot >`+nested)
	r.db.Do(`DELETE FROM nested`)
	r.expect(`delete ` + nested + `>`)
	r.expectGaps()
}

func recordsAGapForARowWithoutAnImage(_ *testing.T, r *rig) {
	r.options.Hash = []string{"t.v"}
	r.expect()
	r.db.Do(`DELETE FROM parley.hash_key; INSERT INTO t VALUES (1, 'SECRET')`)
	r.expect()
	r.expectGaps("t: could not be made for its insert")
	r.expectNoSecret()
}

func letsTheOwnerAddPartitions(t *testing.T, r *rig) {
	r.db.Do(`CREATE ROLE migrator LOGIN; CREATE ROLE auditor LOGIN IN ROLE migrator; GRANT CREATE ON SCHEMA public TO migrator;
		GRANT CREATE ON DATABASE ` + r.db.Config().Database + ` TO auditor`)
	migrator := pgtest.Connect(t, r.options.DSN+" user=migrator")
	migrator.Do(partitioned)
	r.options.DSN += " user=auditor"
	Contains(t, fmt.Sprint(ErrorOf(r.try())), "table t: capture's role must be the owner")
	r.options.Tables = []string{"p"}
	r.expect()
	migrator.Do(`CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (1, 2)`)
	r.expect(`insert >{"id":1,"y":2}`)
	r.expectGaps()
}

func letsACapturedTableBecomeAPartition(_ *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE first (LIKE t) PARTITION BY LIST (id); CREATE TABLE u (LIKE t)`)
	r.options.Tables = []string{"public.*"}
	r.expect()
	r.db.Do(`ALTER TABLE first ATTACH PARTITION t DEFAULT; INSERT INTO first VALUES (1);
		CREATE TABLE later (LIKE t) PARTITION BY LIST (id); ALTER TABLE later ATTACH PARTITION u DEFAULT; INSERT INTO later VALUES (2)`)
	r.expect(inserted(1), inserted(2))
	r.db.Do(`INSERT INTO first VALUES (3); INSERT INTO later VALUES (4); ALTER TABLE first DETACH PARTITION t; INSERT INTO t VALUES (5)`)
	r.expect(inserted(3), inserted(4), inserted(5))
	r.expectGaps()
}

func worksUnderAPublicationOfAllTables(t *testing.T, r *rig) {
	r.db.Do(`CREATE PUBLICATION everything FOR ALL TABLES`)
	r.options.Snapshot, r.options.Hash, r.options.Keep = true, []string{"t.v"}, 0
	r.expect(`begin_snapshot >`)
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	r.options.Again, r.options.Once = true, true
	Must(postgres.Run(t.Context(), r.Add("other").Shipper("shop"), r.options))(t)
	Must(r.uninstall("shop"))(t)
}

func worksBehindAPooler(t *testing.T, r *rig) {
	database := r.db.Config().Database
	for i, mode := range []string{"session", "transaction"} {
		r.options.DSN = r.server.Pooler(t, mode, database)
		for run := range 2 {
			r.capture()
			app := pgtest.Connect(t, r.options.DSN+" application_name=till default_query_exec_mode=simple_protocol")
			Equal(t, app.Texts(`SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
				UNION ALL SELECT name FROM pg_prepared_statements`), nil)
			app.Do(fmt.Sprintf(`BEGIN; SET LOCAL parley.actor = 'ann'; INSERT INTO t VALUES (%d); COMMIT; DELETE FROM t`, 2*i+run))
			Check(t, app.Close(t.Context()))
			rows := r.capture()
			Equal(t, []string{rows[0].Actor, rows[0].Context.Application, rows[1].Actor}, []string{"ann", "till", ""})
		}
	}
}

func letsOneTableBeRestoredElsewhere(t *testing.T, r *rig) {
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect()
	// As the manual says: without the lines of the triggers.
	var kept string
	for line := range strings.Lines(r.server.Dump(t, r.options.DSN, "--table=t")) {
		if !strings.Contains(line, `TRIGGER "0_parley_`) {
			kept += line
		}
	}
	elsewhere := pgtest.Connect(t, r.server.Create(t, "elsewhere"))
	elsewhere.Do(kept)
	Equal(t, elsewhere.Texts(`SELECT id::text FROM public.t`), []string{"1"})
}

// stage makes a copy of the database that has a change and a message of its own waiting.
func (r *rig) stage(name string) {
	Must(r.Child.Apply(shopCatalog, applyOptions))(r.t)
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	r.copyTo(name)
	r.db.Do(`INSERT INTO t VALUES (2); SELECT parley.send('//shop/Db', '//shop/Mail', 'k', 'test')`)
	r.options.Once = true
}

func shipsACopyOnlyUnderItsOwnName(t *testing.T, r *rig) {
	r.stage("staging")
	originalHash := r.hashOf("a")
	Contains(t, fmt.Sprint(ErrorOf(r.try())), `is captured as source "shop"; for a copy give another --source`)
	Equal(t, Must(postgres.Run(t.Context(), r.Child.Shipper("staging"), r.options))(t), postgres.Result{Changes: 1})
	Equal(t, audittest.Gists(r.Rows(reading.Query{Source: "staging"})), []string{inserted(2)})
	Equal(t, audittest.Gists(r.Rows(reading.Query{Source: "shop"})), []string{inserted(1)})
	Equal(t, r.db.Texts(`SELECT body FROM parley.refused`), []string{"test"})
	Equal(t, r.hashOf("a") == originalHash, false)
	for _, source := range r.Lag() {
		Equal(t, source.Troubles(), nil)
	}
}

func uninstallsACopyWithoutShipping(t *testing.T, r *rig) {
	r.stage("cleaned")
	Contains(t, fmt.Sprint(ErrorOf(r.uninstall("shop"))), "for a copy give another --source")
	Equal(t, Must(r.uninstall("staging"))(t), postgres.Result{})
	Equal(t, r.db.Texts(`SELECT nspname::text FROM pg_namespace WHERE nspname = 'parley' UNION SELECT tgname::text FROM pg_trigger`), nil)
	Equal(t, len(r.Rows(reading.Query{Ops: audit.Ops})), 1)
	r.Child.Expect("mail")
}

// A copy of the server's files cannot be told from the original, so the original plays it.
func takesTheUsersWordForAClone(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.options.Copy, r.options.Once = true, true
	Contains(t, fmt.Sprint(ErrorOf(r.try())), `give a --source other than the original's "shop"`)
	for _, changes := range []int64{1, 0} {
		Equal(t, Must(postgres.Run(t.Context(), r.Child.Shipper("clone"), r.options))(t).Changes, changes)
	}
	Equal(t, r.Rows(reading.Query{})[0].Source, "clone")
}

func goesOnAfterADumpIsRestored(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE gone (id int)`)
	r.options.Tables, r.options.Snapshot = []string{"t", "gone"}, true
	r.capture()
	r.db.Do(`DROP TABLE gone`)
	dump, name := r.server.Dump(t, r.options.DSN), r.db.Config().Database
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	r.expectGaps("gone: dropped")
	lost := time.Now()
	pgtest.Connect(t, r.server.DSN("postgres")).Do(`DROP DATABASE ` + name + ` WITH (FORCE)`)
	pgtest.Connect(t, r.server.Create(t, name)).Do(dump)
	pgtest.Connect(t, r.options.DSN).Do(`INSERT INTO t VALUES (2)`)
	r.expect(inserted(2), `begin_snapshot >`, `snapshot >{"id":2,"v":null}`)
	Equal(t, r.expectGaps("*: restored", "gone: dropped")[0].From.Before(lost), true)
	r.expect()
	r.expectGaps()
}
