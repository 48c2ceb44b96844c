package postgres_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

var benchTables = []string{"pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"}

// branch is a database under pgbench, with its own child and capture, as real processes.
type branch struct {
	t         testing.TB
	name, dsn string
	db        pgtest.DB
	child     *servertest.Server
	capture   *exec.Cmd
}

func startMaster(t testing.TB, flags ...string) *servertest.Server {
	master := servertest.Start(t, "master")
	master.Must(append([]string{"audit", "init"}, flags...)...)
	return master
}

func newBranch(t testing.TB, server *pgtest.Server, master *servertest.Server, name string, initFlags ...string) *branch {
	b := &branch{t: t, name: name, dsn: server.Create(t, name), child: servertest.Start(t, name)}
	b.db = pgtest.Connect(t, b.dsn)
	if output, err := server.Pgbench(b.dsn, append(initFlags, "--initialize", "--quiet")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	b.child.Must("join", master.URL)
	t.Cleanup(b.killCapture)
	return b
}

func (b *branch) captureArgs(flags ...string) []string {
	return append([]string{"audit", "capture", "postgres", b.dsn, "--url", b.child.URL, "--source", b.name, "--tables", strings.Join(benchTables, ",")}, flags...)
}

func (b *branch) startCapture(flags ...string) {
	b.capture = servertest.Command(b.t, b.captureArgs(flags...)...)
	b.capture.Stderr = b.t.Output()
	Check(b.t, b.capture.Start())
}

func (b *branch) killCapture() {
	if b.capture != nil && b.capture.ProcessState == nil {
		_ = b.capture.Process.Kill()
		_ = b.capture.Wait()
	}
}

// recorded counts the changes that the triggers and snapshots have recorded.
func (b *branch) recorded() (count int64) {
	Check(b.t, b.db.QueryRow(b.t.Context(), `SELECT (SELECT count(*) FROM parley.outbox) + (SELECT coalesce(max(position), 0) FROM parley.log WHERE lane = 'changes')`).Scan(&count))
	return count
}

func (b *branch) storedOn(master *servertest.Server) int64 {
	for _, standing := range Must(audit.Lag(b.t.Context(), master.Client, time.Time{}))(b.t) {
		if standing.Source == b.name {
			return standing.Changes
		}
	}
	return 0
}

// replay rebuilds the tables from the audit, as counts of each row. It insists that each change finds its row as it says.
func (b *branch) replay(master *servertest.Server) map[string]map[string]int {
	tables := map[string]map[string]int{}
	for lines := bufio.NewScanner(strings.NewReader(master.Must("audit", "query", "--source", b.name, "--json"))); lines.Scan(); {
		var row audit.Row
		Check(b.t, json.Unmarshal(lines.Bytes(), &row))
		Equal(b.t, fmt.Sprint(row.Sender, row.Unverified), fmt.Sprint(b.name, false))
		if row.Op == audit.BeginSnapshot || row.Op == audit.Truncate {
			tables[row.Table] = map[string]int{}
		}
		rows := tables[row.Table]
		if rows == nil {
			continue // the table's snapshot is yet to come
		}
		if before := string(row.Before); before != "null" {
			if rows[before]--; rows[before] < 0 {
				b.t.Fatalf("change %d is out of order: no row is %s", row.Position, before)
			} else if rows[before] == 0 {
				delete(rows, before)
			}
		}
		if after := string(row.After); after != "null" {
			rows[after]++
		}
	}
	return tables
}

func TestTheAuditRebuildsTablesThoughEverythingIsKilledUnderPgbench(t *testing.T) {
	t.Parallel()
	server, master := pgtest.Start(t, "fsync=off"), startMaster(t, "--rotate-every", "2s")
	var branches []*branch
	var loads []*exec.Cmd
	for _, name := range []string{"north", "south"} {
		b := newBranch(t, server, master, name)
		// Few accounts keep the snapshot short, and make the clients meet on the same rows.
		b.db.Do(`DELETE FROM pgbench_accounts WHERE aid > 2000`)
		b.child.Must(b.captureArgs("--once")...)
		load := server.Pgbench(b.dsn, "--client=8", "--rate=100", "--time=900", "--no-vacuum", "--file=-")
		load.Stdin, load.Stderr = strings.NewReader(transfer), t.Output()
		Check(t, load.Start())
		t.Cleanup(func() { _ = load.Process.Kill() })
		Eventually(t, "pgbench", func() bool { return b.recorded() > 0 })
		b.startCapture("--snapshot")
		branches, loads = append(branches, b), append(loads, load)
	}
	progress := func() {
		for _, b := range branches {
			wanted := b.recorded() + 100
			Eventually(t, "the master to go on storing", func() bool { return b.storedOn(master) >= wanted })
		}
	}
	progress()
	for _, b := range branches {
		b.killCapture()
		b.startCapture("--snapshot")
		master.Must("audit", "rotate")
	}
	progress()
	for _, b := range branches {
		b.child.Kill()
		b.db.Do(`TRUNCATE pgbench_history`)
		b.child.Restart()
	}
	progress()
	master.Kill()
	master.Restart()
	progress()

	for i, b := range branches {
		Check(t, loads[i].Process.Kill())
		_ = loads[i].Wait()
		Eventually(t, "pgbench to leave", func() bool {
			return b.db.Texts(`SELECT pid::text FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()`) == nil
		})
		Eventually(t, "the master to have all", func() bool { return b.storedOn(master) >= b.recorded() })
		b.killCapture()
		Equal(t, b.storedOn(master), b.recorded())
		rebuilt := b.replay(master)
		for _, table := range benchTables {
			actual := map[string]int{}
			for _, row := range b.db.Texts(`SELECT row_to_json(r)::text FROM ` + table + ` r`) {
				actual[row]++
			}
			if len(actual) == 0 || !maps.Equal(rebuilt[table], actual) {
				t.Fatalf("%s of %s has %d rows, and the audit rebuilds it differently, with %d", table, b.name, len(actual), len(rebuilt[table]))
			}
		}
	}
	if ended := List(t, master.Client.Dialogs, parley.Filter{State: "CLOSED"}); len(ended) < 4 {
		t.Fatalf("only %d dialogs were rotated", len(ended))
	}
	for _, instance := range []*servertest.Server{master, branches[0].child, branches[1].child} {
		Eventually(t, "the last dialogs to end", func() bool { return List(t, instance.Client.Dialogs, parley.Filter{}) == nil })
	}
}

// transfer is pgbench's own transaction, on fewer accounts, and rolled back one time in ten.
const transfer = `
\set aid random(1, 2000)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, 1, :aid, :delta, CURRENT_TIMESTAMP);
\if :aid % 10 = 0
ROLLBACK;
\else
END;
\endif
`

func TestCaptureOutlastsACrashOfTheDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	r := newRig(t, server, "crash")
	r.expect()
	stop := r.background()
	r.db.Do(`INSERT INTO t VALUES (1)`)
	Eventually(t, "the first change", func() bool { return len(r.Rows(reading.Query{})) == 1 })
	r.db.Do(`INSERT INTO t VALUES (2)`)
	server.Crash()
	server.Restart()
	pgtest.Connect(t, r.options.DSN).Do(`INSERT INTO t VALUES (3)`)
	Eventually(t, "the others", func() bool { return len(r.Rows(reading.Query{})) == 3 })
	stop()
	r.expect(inserted(1), inserted(2), inserted(3))
}
