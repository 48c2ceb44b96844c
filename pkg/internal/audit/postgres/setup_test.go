package postgres_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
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

// rig is a database with a table t, and a site that audits it.
type rig struct {
	*audittest.Site
	t       *testing.T
	server  *pgtest.Server
	db      pgtest.DB
	options postgres.Options
	// The readers give what the master has gained since they were last used.
	reader, gapReader, ddlReader *reading.Reader
}

func TestCapture(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"operations":        shipsEachOperationWithItsContext,
		"transactions":      shipsCommittedWorkHoweverLate,
		"values":            keepsValuesIntact,
		"names and columns": survivesQuotedNamesAndColumnChanges,
		"partitions":        capturesPartitions,
		"snapshot":          takesOneConsistentSnapshot,
		"installing":        installsWithoutHoldingUpWriters,
		"mistakes":          explainsMistakes,
		"two copies":        outlastsLostConnectionsWithTwoCopies,
		"restored child":    shipsAgainWhatARestoredChildLost,
		"restored database": shipsTheNewChangesOfARestoredDatabase,
		"uninstall":         uninstallsAfterShippingTheRest,
		"messages":          sendsMessagesWithTheirTransaction,
		"refused commits":   blamesOnlyTheMessageAtFault,
		"refused messages":  setsRefusedMessagesAside,
	})
}

func newRig(t *testing.T, server *pgtest.Server, name string) *rig {
	dsn := server.Create(t, fmt.Sprintf("db%x", crc32.ChecksumIEEE([]byte(name))))
	r := &rig{Site: audittest.New(t), t: t, server: server, db: pgtest.Connect(t, dsn)}
	// A run with Once then looks at its start and its end alone, however slow the machine. Each look can record a gap.
	r.options = postgres.Options{DSN: dsn, Tables: []string{"t"}, Keep: time.Hour, Poll: 5 * time.Millisecond, Look: time.Hour}
	r.reader = reading.NewReader(r.Master.Client, reading.Query{})
	r.gapReader = reading.NewReader(r.Master.Client, reading.Query{Ops: []audit.Op{audit.Gap}})
	r.ddlReader = reading.NewReader(r.Master.Client, reading.Query{Ops: []audit.Op{audit.DDL}})
	r.db.Do(`CREATE TABLE t (id int PRIMARY KEY, v text)`)
	return r
}

func (r *rig) try() (postgres.Result, error) {
	options := r.options
	options.Once = true
	return postgres.Run(r.t.Context(), r.Child.Shipper("shop"), options)
}

// capture ships what is waiting, and returns the rows that the master has gained.
func (r *rig) capture() []audit.Row {
	r.t.Helper()
	Must(r.try())(r.t)
	r.Pass(time.Minute)
	return r.Read(r.reader)
}

func (r *rig) expect(gists ...string) []audit.Row {
	r.t.Helper()
	rows := r.capture()
	Equal(r.t, audittest.Gists(rows), gists)
	return rows
}

// expectGaps takes each gap that the master has gained as "TABLE: part of the cause", in the order of their tables.
func (r *rig) expectGaps(wanted ...string) []audit.GapDetail {
	r.t.Helper()
	r.Run()
	rows := r.Read(r.gapReader)
	slices.SortStableFunc(rows, func(a, b audit.Row) int { return strings.Compare(a.Table, b.Table) })
	var got []string
	gaps := make([]audit.GapDetail, len(rows))
	for i, row := range rows {
		Check(r.t, json.Unmarshal(row.After, &gaps[i]))
		if got = append(got, row.Table+": "+gaps[i].Cause); i < len(wanted) {
			if table, cause, _ := strings.Cut(wanted[i], ": "); table == row.Table && strings.Contains(gaps[i].Cause, cause) {
				got[i] = wanted[i]
			}
		}
	}
	Equal(r.t, got, wanted)
	return gaps
}

// ddl lists the ddl rows that the master has gained, each as "TABLE CHANGE: DETAIL". It leaves out those of ancestry.
func (r *rig) ddl() (gists []string) {
	for _, row := range r.Read(r.ddlReader) {
		var detail struct{ Change, Detail string }
		Check(r.t, json.Unmarshal(row.After, &detail))
		if detail.Change != "parents" {
			gists = append(gists, fmt.Sprintf("%s %s: %s", row.Table, detail.Change, detail.Detail))
		}
	}
	return gists
}

func (r *rig) uninstall(source string, tables ...string) (postgres.Result, error) {
	options := r.options
	options.Tables = tables
	return postgres.Uninstall(r.t.Context(), r.Child.Shipper(source), options)
}

// copyTo restores a dump of the database as another, and works on that from then on.
func (r *rig) copyTo(name string) {
	r.t.Helper()
	dump := r.server.Dump(r.t, r.options.DSN)
	r.options.DSN = r.server.Create(r.t, name)
	pgtest.Connect(r.t, r.options.DSN).Do(dump)
	r.db = pgtest.Connect(r.t, r.options.DSN)
}

// runCases gives each case a database of its own on one server.
func runCases(t *testing.T, cases map[string]func(*testing.T, *rig)) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	for name, test := range cases {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, server, name)) })
	}
}

const lookOften = 50 * time.Millisecond

// background runs a capture until stop is called.
func (r *rig) background() (stop func() postgres.Result) {
	ctx, cancel := context.WithCancel(r.t.Context())
	shipper, options, ended := r.Child.Shipper("shop"), r.options, make(chan error, 1)
	options.Look = lookOften
	var result postgres.Result
	go func() {
		var err error
		result, err = postgres.Run(ctx, shipper, options)
		ended <- err
	}()
	return func() postgres.Result {
		r.t.Helper()
		cancel()
		Check(r.t, <-ended)
		return result
	}
}

func inserted(id int) string { return fmt.Sprintf(`insert >{"id":%d,"v":null}`, id) }
