package postgres_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// secret starts every value that must stay in its table.
const secret = "SECRET"

func TestSecrets(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"rules":    excludesAndHashes,
		"mistakes": refusesRulesThatMatchNothing,
		"waiting":  concealsWhatWasWaiting,
		"old view": concealsInATransactionThatBeganEarlier,
		"restore":  concealsInARestoredDump,
		"lift":     keepsRulesUntilTheyAreLifted,
	})
}

// expectNoSecret looks wherever Parley writes.
func (r *rig) expectNoSecret() {
	r.t.Helper()
	look := func() {
		Equal(r.t, r.db.Texts(`SELECT line FROM (SELECT o::text FROM parley.outbox o UNION ALL SELECT l::text FROM parley.log l) lines (line)
			WHERE strpos(line, $1) > 0`, secret), nil)
	}
	look()
	r.capture()
	look()
	for _, row := range r.Rows(reading.Query{Ops: audit.Ops}) {
		if text := fmt.Sprintf("%s %s %s", row.Before, row.After, row.Key); strings.Contains(text, secret) {
			r.t.Fatalf("the master has %s of %s: %s", row.Op, row.Table, text)
		}
	}
}

func (r *rig) hashOf(value string) string {
	var key []byte
	Check(r.t, r.db.QueryRow(r.t.Context(), `SELECT substr(bit_send(secret), 5) FROM parley.hash_key`).Scan(&key))
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(value))
	return fmt.Sprintf(`"hmac:%x"`, mac.Sum(nil))
}

func excludesAndHashes(t *testing.T, r *rig) {
	r.db.Do(`CREATE ROLE reader LOGIN; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
		CREATE TABLE c (n int, "E-mail's" text, card text, raw json, PRIMARY KEY (n, "E-mail's", card), phone bigint);
		INSERT INTO c VALUES (1, 'SECRET@a', 'SECRET 1', '{"z": "\u0000 \/u"}', 555)`)
	r.options.Tables, r.options.Snapshot = []string{"c"}, true
	r.options.Exclude, r.options.Hash = []string{"c.CARD"}, []string{`public.c."E-mail's"`, "c.phone"}
	rows := r.capture()
	image := `{"n":1,"E-mail's":` + r.hashOf("SECRET@a") + `,"raw":{"z": "\u0000 \/u"},"phone":`
	Equal(t, string(rows[1].After), image+r.hashOf("555")+"}")
	Equal(t, r.ddl(), []string{"c rules: hash E-mail's; exclude card; hash phone"})
	r.db.Do(`UPDATE c SET phone = NULL, card = 'SECRET 2'`)
	rows = r.expect("update " + image + r.hashOf("555") + "}>" + image + "null}")
	Equal(t, string(rows[0].Key), `{"n":1,"E-mail's":`+r.hashOf("SECRET@a")+"}")
	Equal(t, r.ddl(), nil)
	r.expectNoSecret()
	reader := pgtest.Connect(t, r.options.DSN+" user=reader")
	for _, sql := range []string{`TABLE parley.hash_key`, `SELECT parley.hash('1')`} {
		Contains(t, fmt.Sprint(ErrorOf(reader.Exec(t.Context(), sql))), "permission denied")
	}
}

func TestRulesOutlastEachMigration(t *testing.T) {
	const parent = `CREATE TABLE p (v text, id int) PARTITION BY LIST (id); `
	cases := map[string]func(*testing.T, *rig){}
	// Each migration is followed by a write, before and after capture has looked.
	for _, c := range []struct{ setUp, rule, migration, into string }{
		{"", "t.v", `ALTER TABLE t RENAME v TO w`, "t (id, w)"},
		{"", "t.v", `ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME TO u`, "u (id, w)"},
		{`ALTER TABLE t ADD w text`, "t.v", `ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w`, "t (id, w)"},
		{"", "t.v", `ALTER TABLE t DROP v; ALTER TABLE t ADD v text`, "t (id, v)"},
		{"", "t.v", `ALTER TABLE t ALTER v TYPE varchar(99)`, "t (id, v)"},
		{"", "t.v", swapTable, "t (id, v)"},
		{"", "t.v", `DROP TABLE t; CREATE TABLE t (w text, id int)`, "t (id, w)"},
		{"", "t.v", `ALTER TABLE t RENAME v TO w; CREATE TABLE shadow (LIKE t)`, "shadow (id, w)"},
		{"", "t.v", dropTrigger + `ALTER TABLE t RENAME v TO w`, "t (id, w)"},
		{"", "t.v", `CREATE TABLE heir (more int) INHERITS (t); ALTER TABLE t RENAME v TO w`, "heir (id, w)"},
		{parent, "p.v", `CREATE TABLE p1 PARTITION OF p DEFAULT; ALTER TABLE p RENAME v TO w`, "p (id, w)"},
		{parent, "p.v", `ALTER TABLE p ATTACH PARTITION t DEFAULT; ALTER TABLE p RENAME v TO w`, "p (id, w)"},
		{parent, "t.v", `ALTER TABLE p ATTACH PARTITION t DEFAULT; ALTER TABLE p RENAME v TO w`, "p (id, w)"},
		{parent + `CREATE TABLE p1 PARTITION OF p DEFAULT`, "p1.v", `ALTER TABLE p RENAME v TO w`, "p (id, w)"},
		{parent + `CREATE TABLE p1 PARTITION OF p DEFAULT`, "p.v", `ALTER TABLE p DETACH PARTITION p1; ALTER TABLE p1 RENAME v TO w`, "p1 (id, w)"},
	} {
		cases[c.rule+" "+c.migration] = func(t *testing.T, r *rig) {
			r.db.Do(c.setUp)
			r.options.Tables, r.options.Snapshot, r.options.Exclude = []string{"public.*"}, true, []string{c.rule}
			r.capture()
			r.db.Do(c.migration + `; INSERT INTO ` + c.into + ` VALUES (1, 'SECRET 1')`)
			r.expectNoSecret()
			r.db.Do(`INSERT INTO ` + c.into + ` VALUES (2, 'SECRET 2')`)
			r.options.Exclude = nil
			rows := r.capture()
			Equal(t, len(rows), 1)
			Contains(t, string(rows[0].After), `"id":2`)
			r.expectNoSecret()
		}
	}
	runCases(t, cases)
}

func refusesRulesThatMatchNothing(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE other (v text)`)
	r.options.Hash = []string{"t.id"}
	for rule, reason := range map[string]string{
		"t.card": `table public.t has no column "card"`, `t."V"`: `has no column "V"`, "other.v": "no such table is captured",
		"missing.v": "no such table is captured", "v": "write TABLE.COLUMN", "t.*": "write TABLE.COLUMN", "public.t.id": "also given to",
	} {
		r.options.Exclude = []string{rule}
		Contains(t, fmt.Sprint(ErrorOf(r.try())), reason)
	}
	Equal(t, r.db.Texts(`SELECT nspname::text FROM pg_namespace WHERE nspname = 'parley'`), nil)
}

func concealsWhatWasWaiting(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1, 'SECRET 1'); SELECT parley.number_outbox(9); INSERT INTO t VALUES (2, 'SECRET 2')`)
	r.options.Hash = []string{"t.v"}
	r.expect(`insert >{"id":1,"v":`+r.hashOf("SECRET 1")+"}", `insert >{"id":2,"v":`+r.hashOf("SECRET 2")+"}")
	r.db.Do(`DELETE FROM t WHERE id = 1`)
	r.options.Exclude = []string{"t.id"}
	Equal(t, r.expect(`delete {"v":` + r.hashOf("SECRET 1") + "}>")[0].Key, nil)
	r.expectNoSecret()
	r.expectGaps()
}

func concealsInATransactionThatBeganEarlier(t *testing.T, r *rig) {
	r.expect()
	early := pgtest.Connect(t, r.options.DSN)
	early.Do(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`)
	r.options.Exclude = []string{"t.v"}
	r.expect()
	r.db.Do(`ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD n int`)
	early.Do(`INSERT INTO t VALUES (1, 'SECRET', 2); COMMIT`)
	r.expect(`insert >{"id":1,"n":2}`)
}

func concealsInARestoredDump(_ *testing.T, r *rig) {
	// The dump leaves the dropped column out, so the others get new numbers.
	r.db.Do(`ALTER TABLE t DROP v, ADD card text, ADD n int`)
	r.options.Exclude = []string{"t.card"}
	r.expect()
	r.db.Do(`ALTER TABLE t RENAME card TO pan`)
	r.copyTo("restored_secrets")
	r.db.Do(`INSERT INTO t VALUES (1, 'SECRET', 2)`)
	r.options.Again = true
	r.expect(`insert >{"id":1,"n":2}`)
	r.db.Do(`ALTER TABLE t RENAME pan TO number; DELETE FROM t`)
	r.expect(`delete {"id":1,"n":2}>`)
}

func keepsRulesUntilTheyAreLifted(t *testing.T, r *rig) {
	r.options.Exclude = []string{"t.v"}
	r.expect()
	r.options.Exclude = nil
	Must(r.uninstall("shop", "t"))(t)
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1, 'a')`)
	r.options.Lift = []string{"t.v"}
	r.expect(`insert >{"id":1}`)
	r.db.Do(`DELETE FROM t`)
	r.expect(`delete {"id":1,"v":"a"}>`)
	ddl := r.ddl()
	Equal(t, []string{ddl[0], ddl[len(ddl)-1]}, []string{"t rules: exclude v", "t rules: no column is concealed"})
}
