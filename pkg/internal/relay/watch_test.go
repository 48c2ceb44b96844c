package relay_test

import (
	"slices"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestWatches(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"rows and tables": firesOnceForWhatItCovers,
		"races":           missesNoChangeAroundItsRead,
		"first watch":     firesAFirstWatchThatCameTooEarly,
		"keys":            comparesKeysByValue,
		"ddl":             firesWhenTheTableItselfChanges,
		"mistakes":        explainsWhatCannotBeWatched,
	})
}

const (
	prices   = `CREATE TABLE prices (id int PRIMARY KEY, price int); INSERT INTO prices VALUES (1, 1), (2, 2);`
	watchAll = `SELECT parley.watch('prices', 'Web');`
	watchOne = `SELECT parley.watch('prices', 'Web', '{"id": 1}');`
	raise    = `UPDATE prices SET price = price + 1 WHERE id = 1;`
)

// expectFired takes each notification as its info and key, in any order.
func (r *rig) expectFired(want ...string) {
	r.t.Helper()
	r.relay()
	var got []string
	for _, message := range r.Read("web") {
		var body parley.QueryNotification
		Check(r.t, message.Decode(&body))
		got = append(got, body.Info+string(body.Key))
	}
	Equal(r.t, slices.Sorted(slices.Values(got)), want)
}

func firesOnceForWhatItCovers(t *testing.T, r *rig) {
	r.db.Do(prices)
	id := r.db.Texts(`SELECT parley.watch('prices', 'Web')::text`)[0]
	r.db.Do(watchOne + `BEGIN; COMMIT`)
	r.db.Do(`BEGIN;` + raise + watchAll + `ROLLBACK`)
	r.expectFired()
	r.db.Do(`INSERT INTO prices VALUES (3, 3); DELETE FROM prices WHERE id = 2`)
	r.relay()
	var body parley.QueryNotification
	message := r.Read("web")[0]
	Check(t, message.Decode(&body))
	Equal(t, message.Type, parley.TypeQueryNotification)
	Equal(t, body, parley.QueryNotification{Type: "change", Source: "data", Info: "insert", Table: "public.prices", Text: id})
	r.db.Do(`UPDATE prices SET id = 9 WHERE id = 1`)
	r.expectFired(`update{"id":1}`)

	// A change before the watch does not count, whoever made it, and one after it does.
	r.db.Do(`INSERT INTO prices VALUES (1, 1)`)
	r.db.Do(watchOne)
	r.expectFired()
	r.db.Do(`BEGIN;` + raise + watchAll + `COMMIT`)
	r.expectFired(`update{"id":1}`)
	r.db.Do(`BEGIN;` + watchOne + `TRUNCATE prices; COMMIT`)
	r.expectFired("truncate", `truncate{"id":1}`)

	r.db.Do(`SELECT parley.watch('prices', 'Web', timeout => '1 microsecond')`)
	r.expectFired("expired")
	r.Settle()
	Equal(t, brokertest.List(t, r.Client.Dialogs, parley.Filter{}), nil)
	r.db.Do(`UPDATE parley.changed SET seen_at = seen_at - interval '1 minute'`)
	r.relay()
	Equal(t, []string{r.count("parley.watches"), r.count("parley.changed")}, []string{"0", "0"})
}

func missesNoChangeAroundItsRead(_ *testing.T, r *rig) {
	r.db.Do(prices)
	r.db.Do(`SELECT parley.watch('prices', 'Web', '{"id": 7}')`)
	reader, writer := r.connect(), r.connect()
	for _, level := range []string{"READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"} {
		read, between := `BEGIN ISOLATION LEVEL `+level+`; SELECT * FROM prices;`, `update{"id":1}`
		if level == "READ COMMITTED" {
			between = `already_changed{"id":1}`
		}

		// The writer began before the read, and commits after the watch.
		writer.Do(`BEGIN;` + raise)
		reader.Do(read + watchOne + `COMMIT`)
		r.expectFired()
		writer.Do(`COMMIT`)
		r.expectFired(`update{"id":1}`)

		// It commits between the read and the watch, and the relay sees that first.
		writer.Do(`BEGIN;` + raise)
		reader.Do(read)
		writer.Do(`COMMIT`)
		r.expectFired()
		reader.Do(watchOne + `COMMIT`)
		r.expectFired(between)

		// It commits before the watch does.
		reader.Do(read + watchOne)
		writer.Do(raise)
		r.expectFired()
		reader.Do(`COMMIT`)
		r.expectFired(`update{"id":1}`)

		// The reader stays open until the change has been pruned.
		reader.Do(read)
		writer.Do(raise)
		r.expectFired()
		r.db.Do(`INSERT INTO parley.pruned SELECT relation, max(seen_at) FROM parley.changed GROUP BY relation
			ON CONFLICT (relation) DO UPDATE SET seen_at = excluded.seen_at; DELETE FROM parley.changed`)
		reader.Do(watchOne + `COMMIT`)
		r.expectFired(`already_changed{"id":1}`)
	}
}

func firesAFirstWatchThatCameTooEarly(_ *testing.T, r *rig) {
	r.db.Do(prices)
	writer := r.connect()
	writer.Do(`BEGIN;` + raise)
	r.db.Do(watchAll)
	r.expectFired()
	writer.Do(`COMMIT`)
	r.expectFired("already_changed")

	r.db.Do(`SELECT parley.unwatch('prices')`)
	r.db.Do(`BEGIN; SELECT * FROM prices`)
	writer.Do(raise)
	r.db.Do(watchAll + `COMMIT`)
	r.expectFired("already_changed")
	r.db.Do(`BEGIN; SELECT * FROM prices;` + watchAll + `COMMIT`)
	r.expectFired()
}

func comparesKeysByValue(_ *testing.T, r *rig) {
	r.db.Do(`CREATE DOMAIN code AS varchar(5) NOT NULL; CREATE TYPE size AS ENUM ('s', 'm');
		CREATE TABLE parts ("A b" code, n numeric, at timestamptz, size size, PRIMARY KEY (n, "A b", at, size)) PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
		CREATE TABLE bits (id bit(2) PRIMARY KEY); CREATE TABLE keyless (a int)`)
	const key = `{"n":"1.50","at":"2026-01-01T01:00:00+01:00","A b":"x'y","size":"m"}`
	r.db.Do(`SELECT parley.watch('parts', 'Web', $1), parley.watch('bits', 'Web'), parley.watch('keyless', 'Web')`, key)
	r.db.Do(`INSERT INTO low VALUES ('x''y', 1.5, '2026-01-01Z', 's')`)
	r.expectFired()
	r.db.Do(`SET timezone = 'Asia/Tokyo'; INSERT INTO low VALUES ('x''y', 1.5, '2026-01-01Z', 'm');
		INSERT INTO bits VALUES ('01'); INSERT INTO keyless VALUES (1)`)
	r.expectFired("insert", "insert", "insert"+key)
}

func firesWhenTheTableItselfChanges(_ *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE prices (id int PRIMARY KEY, price int) PARTITION BY LIST (id);
		CREATE TABLE one PARTITION OF prices FOR VALUES IN (1); INSERT INTO prices VALUES (1, 1)`)
	for _, change := range []string{
		`ALTER TABLE one DISABLE TRIGGER USER;` + raise + `ALTER TABLE one ENABLE TRIGGER USER`,
		`DROP TRIGGER parley_watch ON prices`,
		`ALTER TABLE prices ADD note text`,
		`CREATE TABLE two PARTITION OF prices FOR VALUES IN (2)`,
		`TRUNCATE two`,
	} {
		r.db.Do(watchAll)
		r.db.Do(change)
		r.db.Do(watchOne)
		r.expectFired("alter")
		r.db.Do(raise)
		r.expectFired(`update{"id":1}`)
	}
	r.db.Do(watchAll)
	r.db.Do(`DROP TABLE prices`)
	r.expectFired("drop")
}

func explainsWhatCannotBeWatched(t *testing.T, r *rig) {
	r.db.Do(prices + `CREATE VIEW cheap AS SELECT 1; CREATE TABLE parent (); CREATE TABLE child () INHERITS (parent);
		GRANT EXECUTE ON FUNCTION parley.watch TO app`)
	for arguments, cause := range map[string]string{
		`'prices', 'Wbe'`:                      `service "Wbe" is not in the catalog`,
		`'prices', 'Web', '{"price": 1}'`:      "exactly id",
		`'prices', 'Web', '{"id": 1, "x": 1}'`: "exactly id",
		`'prices', 'Web', '1'`:                 "exactly id",
		`'prices', 'Web', '{"id": "one"}'`:     "invalid input syntax for type integer",
		`'prices', 'Web', timeout => '0'`:      "above 0",
		`'log', 'Web', '{"n": 1}'`:             "no primary key",
		`'cheap', 'Web'`:                       "not a table",
		`NULL, 'Web'`:                          "not a table",
		`'parent', 'Web'`:                      "inherit",
	} {
		Contains(t, failure(r.db, t, `SELECT parley.watch(`+arguments+`)`), cause)
	}
	app := pgtest.Connect(t, r.options.DSN+" user=app")
	Contains(t, failure(app, t, watchAll), "role app may not read")
	r.db.Do(`GRANT SELECT, UPDATE ON prices TO app`)
	app.Do(watchAll)
	app.Do(raise)
	r.expectFired("update")
}
