package postgres_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/tests/formats"
)

func TestUpgradeFromFormat1(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"under writes":  upgradesUnderWrites,
		"lost triggers": findsWhatFormat1HadLost,
	})
}

func (r *rig) loadFormat1() {
	pgtest.Connect(r.t, r.options.DSN).Do(formats.Format1Outbox)
	Must(r.Child.Apply(`{queues: [{name: db}, {name: mail}], services: [{name: Db, queue: db}, {name: Mail, queue: mail, contracts: [DEFAULT]}]}`,
		applyOptions))(r.t)
	r.options.Tables, r.options.Again = []string{"orders"}, true
}

func upgradesUnderWrites(t *testing.T, r *rig) {
	r.loadFormat1()
	r.db.Do(`CREATE ROLE sender LOGIN; GRANT ALL ON orders TO sender;
		GRANT EXECUTE ON FUNCTION parley.send(text, text, text, text, text, text), parley.record_change TO sender;
		CREATE PUBLICATION everything FOR ALL TABLES`)
	writer, ended := pgtest.Connect(t, r.options.DSN+" user=sender"), make(chan error)
	var written atomic.Int64
	var stop atomic.Bool
	go func() {
		var err error
		for err == nil && !stop.Load() {
			_, err = writer.Exec(t.Context(), `INSERT INTO orders SELECT $1, 'meanwhile' FROM pg_sleep(0.002)`, 100+written.Add(1))
		}
		ended <- err
	}()
	Eventually(t, "writes", func() bool { return written.Load() > 10 })
	Must(r.try())(t)
	before := written.Load()
	Eventually(t, "more writes", func() bool { return written.Load() > before+10 })
	stop.Store(true)
	Check(t, <-ended)
	r.capture()
	const inFixture = 2
	Equal(t, int64(len(r.Rows(reading.Query{Ops: []audit.Op{audit.Insert}}))), inFixture+written.Load())
	r.expectGaps()
	writer.Do(`SELECT parley.send('Db', 'Mail', 'k', 'still granted')`)
	Equal(t, writer.Texts(`SELECT proname::text FROM pg_proc WHERE pronamespace = 'parley'::regnamespace
		AND has_function_privilege(oid, 'EXECUTE') ORDER BY 1`), []string{"record_change", "send"})

	// These are the statements with which a capture of format 1 numbers and prunes.
	for _, sql := range []string{`SELECT parley.number_outbox($1)`, `DELETE FROM parley.log WHERE lane = $1 AND position < $2`} {
		arguments := []any{"changes", 99}
		if sql[0] == 'S' {
			arguments = arguments[1:]
		}
		Contains(t, fmt.Sprint(ErrorOf(r.db.Exec(t.Context(), sql, arguments...))), "this build reads version 1; upgrade Parley")
	}
}

func findsWhatFormat1HadLost(_ *testing.T, r *rig) {
	r.loadFormat1()
	r.db.Do(partitioned + `; CREATE TRIGGER "0_parley_rows" AFTER INSERT OR UPDATE OR DELETE ON p FOR EACH ROW EXECUTE FUNCTION parley.record_change();
		ALTER TABLE p ENABLE ALWAYS TRIGGER "0_parley_rows";
		CREATE TRIGGER "0_parley_rows" AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION parley.record_change();
		ALTER TABLE t DISABLE TRIGGER USER; DROP TABLE orders; CREATE TABLE orders (id int, y int)`)
	r.capture()
	r.expectGaps("orders: had lost its trigger", "t: had no working trigger")
	r.db.Do(`ALTER TABLE p ATTACH PARTITION orders DEFAULT; INSERT INTO p VALUES (1, 1), (2, 2)`)
	r.expect(`insert >{"id":1,"y":1}`, `insert >{"id":2,"y":2}`)
	r.expectGaps()
}
