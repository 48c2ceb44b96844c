package postgres_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

var seeds = flag.Int("seeds", 6, "how many histories of random writes and migrations to run")

// committed is a change that the database has made. No two have the same table, op and stamp.
type committed struct {
	Table string
	Op    audit.Op
	Stamp int64
	At    time.Time
}

// history runs random writes and migrations. The table calm gets no migration.
type history struct {
	*rig
	random  *rand.Rand
	changes []committed
	names   int
	log     []string
	// unseen has the names that tables have taken since the last look for certain. Capture cannot know of a name that comes and goes.
	unseen map[string]bool
}

const historyColumns = ` (part int, stamp bigint DEFAULT nextval('stamps'), card text DEFAULT 'SECRET')`

func newHistory(r *rig, seed int) *history {
	r.db.Do(`DROP TABLE t; CREATE SEQUENCE stamps; CREATE TABLE calm` + historyColumns + `; CREATE TABLE a (LIKE calm INCLUDING ALL);
		CREATE TABLE b (LIKE calm INCLUDING ALL); CREATE TABLE p (LIKE calm INCLUDING ALL) PARTITION BY LIST (part)`)
	r.options.Tables, r.options.Snapshot = []string{"public.*"}, seed%3 == 0
	r.options.Exclude = []string{"calm.card", "a.card", "b.card", "p.card"}
	Must(r.try())(r.t)
	r.options.Exclude = nil
	h := &history{rig: r, random: rand.New(rand.NewPCG(uint64(seed), 0)), unseen: map[string]bool{}}
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Log("the steps were:\n" + strings.Join(h.log, "\n"))
		}
	})
	return h
}

// pick returns a table that holds rows and meets a condition on pg_class, or "".
func (h *history) pick(condition string) string {
	names := h.db.Texts(`SELECT relname::text FROM pg_class c WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
		AND relname <> 'calm' AND ` + condition + ` ORDER BY 1`)
	if names == nil {
		return ""
	}
	return names[h.random.IntN(len(names))]
}

func (h *history) do(format string, args ...any) {
	sql := fmt.Sprintf(format, args...)
	h.log = append(h.log, sql)
	h.db.Do(sql)
}

func (h *history) write(table string) {
	op := []audit.Op{audit.Insert, audit.Insert, audit.Update, audit.Delete}[h.random.IntN(4)]
	// A partition takes the number in its name.
	sql := fmt.Sprintf(map[audit.Op]string{
		audit.Insert: `INSERT INTO %[1]s (part) SELECT coalesce(substring(pg_get_expr(relpartbound, oid) FROM '\d+')::int, 0)
			FROM pg_class WHERE oid = '%[1]s'::regclass`,
		audit.Update: `UPDATE %s SET stamp = DEFAULT`, audit.Delete: `DELETE FROM %s WHERE stamp %% 2 = 0`,
	}[op], table)
	h.log = append(h.log, string(op)+" "+table)
	rows, _ := h.db.Query(h.t.Context(), sql+` RETURNING tableoid::regclass::text, $1::text, stamp::bigint, clock_timestamp()`, string(op))
	h.changes = Must(pgx.AppendRows(h.changes, rows, pgx.RowToStructByPos[committed]))(h.t)
}

// note keeps a change of a whole table. One that is not a truncate can only be in a gap.
func (h *history) note(table string, op audit.Op) {
	change := committed{Table: table, Op: op}
	Check(h.t, h.db.QueryRow(h.t.Context(), `SELECT txid_current(), clock_timestamp()`).Scan(&change.Stamp, &change.At))
	h.changes = append(h.changes, change)
}

func (h *history) newName() string {
	h.names++
	name := fmt.Sprint("n", h.names)
	h.unseen[name] = true
	return name
}

// migrate makes one random change of the catalog.
func (h *history) migrate() {
	const alone = `NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))`
	some, plain, partition := h.pick("true"), h.pick(alone), h.pick("relispartition")
	if plain == "" {
		h.do(`CREATE TABLE %s (LIKE calm INCLUDING ALL)`, h.newName())
		return
	}
	kinds := []func(){
		func() { h.do(`ALTER TABLE %s DISABLE TRIGGER USER`, some) },
		func() { h.do(`ALTER TABLE %s ENABLE TRIGGER USER`, some) },
		func() { h.do(`DROP TRIGGER IF EXISTS "0_parley_rows" ON %s`, some) },
		func() { h.do(`DROP TRIGGER IF EXISTS "0_parley_truncate" ON %s`, some) },
		func() {
			h.do(`ALTER TABLE %s DISABLE TRIGGER USER`, some)
			h.write(some)
			for _, name := range h.db.Texts(`SELECT tgname::text FROM pg_trigger WHERE tgrelid = $1::text::regclass`, some) {
				h.do(`ALTER TABLE %s ENABLE ALWAYS TRIGGER %q`, some, name)
			}
		},
		func() {
			h.do(`SET LOCAL session_replication_role = replica`)
			h.write(some)
		},
		func() {
			h.do(`ALTER TABLE %s ALTER stamp TYPE bigint USING nextval('stamps')`, plain)
			if h.db.Texts(`SELECT 'x' FROM `+plain) != nil {
				h.note(plain, "rewrite")
			}
		},
		func() {
			h.do(`CREATE TABLE fresh (LIKE %[1]s INCLUDING ALL); INSERT INTO fresh TABLE %[1]s; DROP TABLE %[1]s; ALTER TABLE fresh RENAME TO %[1]s`, plain)
		},
		func() { h.do(`CREATE TABLE %s (LIKE %s INCLUDING ALL)`, h.newName(), plain) },
		func() { h.do(`CREATE TABLE %s () INHERITS (%s)`, h.newName(), plain) },
		func() { h.do(`CREATE TABLE %s PARTITION OF p FOR VALUES IN (%d)`, h.newName(), h.names) },
		func() {
			h.names++
			h.do(`UPDATE %[1]s SET part = %[2]d; ALTER TABLE p ATTACH PARTITION %[1]s FOR VALUES IN (%[2]d)`, plain, h.names)
		},
	}
	if partition != "" {
		kinds = append(kinds, func() { h.do(`ALTER TABLE p DETACH PARTITION %s`, partition) })
	}
	if !h.unseen[plain] {
		kinds = append(kinds, func() { h.do(`ALTER TABLE %s RENAME TO %s`, plain, h.newName()) }, func() {
			h.do(`DROP TABLE %s`, plain)
			h.note(plain, "drop")
		})
	}
	kinds[h.random.IntN(len(kinds))]()
}

func (h *history) step() {
	table := h.pick("true")
	if table == "" || h.random.IntN(5) == 0 {
		table = "calm"
	}
	switch roll := h.random.IntN(100); {
	case roll < 8:
		h.log = append(h.log, "look")
		Must(h.try())(h.t)
		clear(h.unseen)
	case roll < 14:
		h.do([]string{`VACUUM FREEZE %s`, `ANALYZE %s`, `VACUUM FULL %s`}[h.random.IntN(3)], table)
	default:
		h.transact(table, roll)
	}
}

func (h *history) transact(table string, roll int) {
	before := len(h.changes)
	h.db.Do(`BEGIN`)
	switch {
	case roll < 18:
		h.do(`TRUNCATE ONLY %s`, table)
		if !h.unseen[table] {
			h.note(table, audit.Truncate)
		}
	case roll < 45:
		h.migrate()
	default:
		h.write(table)
	}
	if h.random.IntN(10) > 0 {
		h.db.Do(`COMMIT`)
		return
	}
	h.do(`ROLLBACK`)
	h.changes = h.changes[:before]
}

// unaccounted returns the committed changes that are neither in the audit nor within a gap.
func (h *history) unaccounted() (lost []committed) {
	h.capture()
	type identity struct {
		table string
		op    audit.Op
		stamp string
	}
	stored, gaps := map[identity]int{}, map[string][]audit.GapDetail{}
	for _, row := range h.Rows(reading.Query{Ops: audit.Ops}) {
		var image struct {
			Stamp json.Number
			audit.GapDetail
		}
		for _, text := range [][]byte{row.Before, row.After} {
			if text != nil {
				Check(h.t, json.Unmarshal(text, &image))
			}
		}
		switch row.Op {
		case audit.Gap:
			gaps[row.Table] = append(gaps[row.Table], image.GapDetail)
		case audit.Truncate:
			image.Stamp = json.Number(row.Transaction)
		}
		stored[identity{row.Table, row.Op, string(image.Stamp)}]++
	}
	Equal(h.t, append(gaps["calm"], gaps[audit.AllTables]...), nil, "a table that only saw writes has no gap")
	for _, change := range h.changes {
		count := stored[identity{change.Table, change.Op, fmt.Sprint(change.Stamp)}]
		if count > 1 && change.Op == audit.Insert {
			h.t.Fatalf("%+v is stored %d times", change, count)
		}
		spans := func(gap audit.GapDetail) bool { return !change.At.Before(gap.From) && !change.At.After(gap.To) }
		if count == 0 && !slices.ContainsFunc(gaps[change.Table], spans) {
			lost = append(lost, change)
		}
	}
	return lost
}

func TestEveryCommittedChangeIsInTheAuditOrInAGap(t *testing.T) {
	cases := map[string]func(*testing.T, *rig){
		// The owner of the schema parley can hide a change, as the manual says.
		"the check can fail": func(t *testing.T, r *rig) {
			h := newHistory(r, 1)
			h.db.Do(`SET parley.capturing = on`)
			for len(h.changes) == 0 {
				h.write("a")
			}
			h.db.Do(`DELETE FROM parley.outbox`)
			Equal(t, h.unaccounted(), h.changes)
		},
	}
	for seed := range *seeds {
		cases[fmt.Sprint("seed ", seed)] = func(t *testing.T, r *rig) {
			h, stop := newHistory(r, seed), func() {}
			if seed%2 == 1 {
				// This one's looks fall anywhere among the steps.
				running := r.running()
				stop = func() { running() }
			}
			for range 150 {
				h.step()
			}
			stop()
			Equal(t, h.unaccounted(), nil)
			h.expectNoSecret()
		}
	}
	runCases(t, cases)
}
