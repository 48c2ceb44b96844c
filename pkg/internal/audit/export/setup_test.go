package export

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/ports/folder"
	"github.com/parleymq/parley/pkg/internal/ports/folder/localfolder"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

var (
	epoch  = time.Date(2030, 1, 31, 8, 0, 0, 123456000, time.UTC)
	stream = audit.Stream{Name: "log"}
)

// site is a master with a child, and a directory to export to.
type site struct {
	*audittest.Site
	t  *testing.T
	to localfolder.Folder
}

func newSite(t *testing.T) site { return site{audittest.New(t), t, newFolder(t)} }

func newFolder(t *testing.T) localfolder.Folder {
	return localfolder.Folder(filepath.Join(t.TempDir(), "audit-export"))
}

func inBothFormats(t *testing.T, test func(*testing.T, Format)) {
	t.Parallel()
	for _, format := range []Format{Parquet, JSONLines} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			test(t, format)
		})
	}
}

// orders alternate between two days.
func orders(from, to int) (changes []audit.Change) {
	for n := from; n <= to; n++ {
		changes = append(changes, audit.Change{
			Position: int64(n), Fingerprint: 1<<63 + 7, Table: "orders", Op: audit.Insert, User: "clerk",
			Time: epoch.AddDate(0, 0, n%2).UnixMicro(), After: fmt.Appendf(nil, `{"id":%d}`, n),
		})
	}
	return changes
}

// ship stores the changes in a commit of their own.
func (s site) ship(source string, changes ...audit.Change) {
	s.t.Helper()
	Check(s.t, s.Child.Shipper(source).Ship(AsAdmin(s.t), stream, changes))
	s.Run()
}

func (s site) export(options Options) Result {
	s.t.Helper()
	return Must(Run(s.t.Context(), s.Master.Client, s.to, options))(s.t)
}

func (s site) digests() []proof.Digest {
	return Must(audit.ReadDigests(Must(s.Master.Client.AuditDigest(s.t.Context()))(s.t)))(s.t)
}

// expectWhole holds what a reader of all files finds to the master's rows.
func (s site) expectWhole(in folder.Folder) {
	s.t.Helper()
	Equal(s.t, problemsOf(s.t, in, Expectations{Digests: s.digests()}), "")
	var got, want []string
	for _, row := range rowsIn(s.t, in) {
		var context audit.Context
		Check(s.t, json.Unmarshal([]byte(cmp.Or(row.Context, "{}")), &context))
		got = append(got, fmt.Sprintln(row.Sender, row.Unverified, row.Source, row.Database, row.Schema, row.Table, row.Op,
			row.Time, row.User, row.Actor, row.Transaction, context, row.Key, row.Before, row.After, row.Origin,
			row.Stream, row.Position, row.Incomplete))
	}
	for _, row := range s.Rows(reading.Query{Ops: audit.Ops}) {
		want = append(want, fmt.Sprintln(row.Sender, row.Unverified, row.Source, row.Database, row.Schema, row.Table, row.Op,
			row.Time.UnixMicro(), row.User, row.Actor, row.Transaction, row.Context, string(row.Key), string(row.Before),
			string(row.After), string(row.Origin), row.Stream, row.Position, row.Incomplete))
	}
	Equal(s.t, got, want)
}

func namesIn(t *testing.T, in folder.Folder, directory string) (names []string) {
	for name, err := range in.List(t.Context(), directory) {
		Check(t, err)
		names = append(names, name)
	}
	return names
}

// rowsIn goes by the files, and not by the manifest.
func rowsIn(t *testing.T, in folder.Folder) (rows []audit.FlatRow) {
	for _, name := range namesIn(t, in, changesDirectory) {
		format := Format(strings.TrimPrefix(filepath.Ext(name), "."))
		rows = append(rows, Must(format.decode(Must(in.Read(t.Context(), name))(t)))(t)...)
	}
	slices.SortFunc(rows, func(a, b audit.FlatRow) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), cmp.Compare(a.Ordinal, b.Ordinal))
	})
	return rows
}

func problemsOf(t *testing.T, in folder.Folder, expect Expectations) string {
	t.Helper()
	report := Must(Verify(t.Context(), in, expect))(t)
	all := report.Problems
	for _, verdict := range report.Sources {
		all = append(all, verdict.Problems...)
	}
	Equal(t, report.Whole(), len(all) == 0)
	var text string
	for _, problem := range all {
		text += problem.Message + "\n"
	}
	return text
}

func copyOf(t *testing.T, original localfolder.Folder) localfolder.Folder {
	directory := t.TempDir()
	Check(t, os.CopyFS(directory, os.DirFS(string(original))))
	return localfolder.Folder(directory)
}

// awkward has a row of each kind that is stored otherwise than it is shown.
func awkward(largeBytes int) []audit.Change {
	changes := orders(1, 9)
	changes[0].Op, changes[0].Before, changes[0].After = audit.Update, []byte(`{"id":42,"n": 9007199254740993}`), []byte(exactImage)
	changes[0].Database, changes[0].Schema, changes[0].Transaction, changes[0].Origin = "db", "sales", "77", []byte(`{"lsn":3}`)
	changes[0].Key, changes[0].Actor = []byte(`{"id": 42}`), "Zoë <z>"
	changes[0].Context = audit.Context{Role: "app", Reason: "a \"fix\"\n"}
	changes[1].Op, changes[1].Table, changes[1].After = audit.Gap, audit.AllTables, []byte(`{"cause":"off"}`)
	changes[2].Op, changes[2].Schema = audit.DDL, "sales"
	changes[3].Before, changes[3].After, changes[3].Origin = []byte("not JSON"), []byte("\xff\x00"), []byte(`{"parley":1}`)
	changes[4].After, changes[4].Actor = fmt.Appendf(nil, `{"v":"%s"}`, strings.Repeat("é", largeBytes/2)), "loader"
	changes[5].Before, changes[5].Origin = []byte(strings.Repeat("\xfe", largeBytes/4)), []byte(`[1]`)
	changes[6].After, changes[6].Large = nil, &audit.Large{After: 300_000}
	changes[7].Op, changes[7].After, changes[7].Time, changes[7].User = audit.Truncate, nil, 0, ""
	changes[8].Time, changes[8].Origin, changes[8].Actor = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).UnixMicro(), []byte(`{ }`), "x"
	return changes
}

const exactImage = `{"id":42,"total":12345678901234567890.1234567890,"n":123456789012345678901234567890,"x":1.10,"名":"<é>\u2028"}`
