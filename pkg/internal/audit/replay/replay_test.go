package replay_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/replay"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

var epoch = time.Date(2020, 3, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// siteWith ships lines of "OP BEFORE>AFTER" a second apart, as changes of dbo.Orders that name no key.
func siteWith(t *testing.T, lines ...string) *audittest.Site {
	t.Helper()
	site := audittest.New(t)
	ship(t, site, "s", changesOf(lines...)...)
	return site
}

func ship(t *testing.T, site *audittest.Site, stream string, changes ...audit.Change) {
	t.Helper()
	shipper := site.Child.Shipper("shop")
	for _, change := range changes {
		Check(t, shipper.Ship(AsAdmin(t), audit.Stream{Name: stream}, []audit.Change{change}))
		site.Run()
	}
}

func changesOf(lines ...string) (changes []audit.Change) {
	for i, line := range lines {
		op, images, _ := strings.Cut(line, " ")
		before, after, _ := strings.Cut(images, ">")
		changes = append(changes, audit.Change{
			Position: int64(i + 1), Schema: "dbo", Table: "Orders", Op: audit.Op(op), Time: second(i + 1).UnixMicro(),
			Before: []byte(before), After: []byte(after),
		})
	}
	return changes
}

func historyOf(t *testing.T, site *audittest.Site, table string, where ...string) (positions []int64, history replay.History) {
	t.Helper()
	options := replay.HistoryOptions{Table: table, Where: Must(image.ParseConditions(where))(t)}
	history = Must(replay.ReadHistory(t.Context(), site.Master.Client, options))(t)
	for _, event := range history.Events {
		positions = append(positions, event.Position)
	}
	return positions, history
}

func tableOf(t *testing.T, site *audittest.Site, options replay.TableOptions) (rows []string, warnings string) {
	t.Helper()
	options.Source, options.Now = "shop", site.Clock.Now()
	table := Must(replay.ReadTable(t.Context(), site.Master.Client, options))(t)
	Check(t, table.Images(t.Context(), func(row json.RawMessage) error {
		rows = append(rows, string(row))
		return nil
	}))
	slices.Sort(rows)
	return rows, strings.Join(table.Warnings, "\n")
}

func TestAHistoryFollowsItsRowAndNoOther(t *testing.T) {
	t.Parallel()
	site := siteWith(t,
		`insert >{"id":1,"v":"earlier"}`, `delete {"id":1,"v":"earlier"}>`,
		`insert >{"id":1,"v":"a"}`, `update {"id":1,"v":"a"}>{"id":1,"v":"b"}`, `update {"id":1,"v":"b"}>{"id":2,"v":"b"}`,
		`insert >{"id":1,"v":"later"}`,
		`update {"id":2,"v":"b"}>{"id":9007199254740993,"v":"b"}`, `insert >{"id":9007199254740992,"v":"near"}`,
		`update {"id":9007199254740993,"v":"b"}>{"id":9007199254740993,"v":null}`, `truncate >`, `truncate >`,
	)
	for _, where := range []string{"id=2", "ID=2.0", "[id]=9007199254740993"} {
		positions, history := historyOf(t, site, "[DBO].[orders]", where)
		Equal(t, positions, []int64{3, 4, 5, 7, 9, 10}, where)
		Equal(t, string(Must(json.Marshal(history.Events[1].Changed))(t)), `{"v":["a","b"]}`)
		Equal(t, history.Warnings, []string{})
	}
}

func TestAnEmptyHistorySaysWhatIsUnknown(t *testing.T) {
	t.Parallel()
	site := siteWith(t, `insert >{"id":1,"status":"new"}`)
	for asked, warning := range map[[2]string]string{
		{"Ordres", "id=1"}:       `no change of a table "Ordres" (nearest: "Orders")`,
		{"sales.Orders", "id=1"}: `no change of a table "sales.Orders" (nearest: "dbo.Orders")`,
		{"Orders", "staus=new"}:  `a column "staus" (nearest: "status", "id")`,
	} {
		positions, history := historyOf(t, site, asked[0], asked[1])
		Equal(t, positions, nil)
		Contains(t, strings.Join(history.Warnings, "\n"), warning)
	}
	_, history := historyOf(t, site, "Orders", "id=2")
	Equal(t, history.Warnings, []string{})
	Contains(t, fmt.Sprint(reading.Warnings(t.Context(), site.Master.Client, reading.Query{Source: "Shop"})), `no source "Shop" (nearest: "shop")`)
}

func TestATableSaysWhenItIsUncertain(t *testing.T) {
	t.Parallel()
	gap := fmt.Sprintf(`gap >{"from":%q,"to":%q,"cause":"the trigger was off"}`, second(6).Format(time.RFC3339), second(7).Format(time.RFC3339))
	site := siteWith(t,
		`insert >{"id":1}`, `begin_snapshot >`, `snapshot >{"id":1}`, `snapshot >{"id":1}`, `delete {"id":1}>`, `insert >{"id":2}`,
		gap, `begin_snapshot >`, `snapshot >{"id":3}`, `update {"id":3,"added":0}>{"id":3,"added":1}`,
	)
	for moment, wanted := range map[int][2]string{
		0: {"", "no change of"}, 1: {`{"id":1}`, "no snapshot"}, 4: {`{"id":1} {"id":1}`, ""}, 5: {`{"id":1}`, ""},
		7: {`{"id":1} {"id":2}`, "the trigger was off"}, 9: {`{"id":3}`, ""}, 10: {`{"id":3,"added":1} {"id":3}`, "give its key columns"},
	} {
		rows, warnings := tableOf(t, site, replay.TableOptions{Table: "orders", AsOf: second(moment)})
		Equal(t, []any{strings.Join(rows, " "), warnings == ""}, []any{wanted[0], wanted[1] == ""}, fmt.Sprint(moment, warnings))
		Contains(t, warnings, wanted[1])
	}
	rows, warnings := tableOf(t, site, replay.TableOptions{Table: "orders", Key: []string{"id"}})
	Equal(t, []any{rows, warnings}, []any{[]string{`{"id":3,"added":1}`}, ""})
}

func TestAHistoryJoinsADeleteAndAnInsertOfOneLogRecord(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		`{"lsn":%d}`, `{"commit_lsn":"1:2","change_lsn":"1:%d"}`, `{"file":"bin.3","pos":4,"row":%d}`, `{"scn":"9","rs_id":"0x%d","ssn":0,"lsn":null}`,
	} {
		changes := changesOf(
			`insert >{"id":1,"v":"a"}`, `delete {"id":1,"v":""}>`, `insert >{"id":2,"v":"a"}`, `update >{"id":2,"v":"b"}`,
			`insert >{"id":3,"v":"b"}`, `delete {"id":2,"v":""}>`, // Kafka's partitions keep no order between keys
			`delete {"id":3,"v":""}>`, `insert >{"id":4,"v":"another row"}`, `insert >{"id":5,"v":"copied with it"}`,
		)
		for i, record := range []int{1, 2, 2, 3, 4, 4, 5, 6, 6} {
			changes[i].Origin, changes[i].Time = fmt.Appendf(nil, source, record), second(min(record, 5)).UnixMicro()
		}
		site := audittest.New(t)
		ship(t, site, "s", changes...)
		for where, wanted := range map[string][]int64{
			"id=1": {1, 2, 3, 4, 5, 6, 7}, "id=2": {1, 2, 3, 4, 5, 6, 7}, "id=3": {1, 2, 3, 4, 5, 6, 7}, "id=4": {8},
		} {
			positions, _ := historyOf(t, site, "Orders", where)
			Equal(t, positions, wanted, source, where)
		}
	}
}

func TestChangesThatAreStoredLateArePutInOrderOrWarnedOf(t *testing.T) {
	t.Parallel()
	lines := []string{`truncate >`, `insert >{"id":1,"v":0}`}
	for v := range 40 {
		lines = append(lines, fmt.Sprintf(`update >{"id":1,"v":%d}`, v+1))
	}
	c := changesOf(lines...)
	backwards, reused := slices.Clone(c), slices.Clone(c[5:6])
	slices.Reverse(backwards[2:])
	reused[0].Fingerprint, reused[0].Time = 1, second(99).UnixMicro()
	for name, test := range map[string]struct {
		first, other []audit.Change
		ordered      bool
	}{
		"shipped again twice":    {first: slices.Concat(c[:1], c[9:20], c[1:9], c[30:], c[20:30]), ordered: true},
		"a later file":           {first: c[:20], other: changesAnew(c[20:]), ordered: true},
		"an earlier file":        {first: changesAnew(slices.Concat(c[:2], c[20:])), other: changesAnew(c[2:20])},
		"too many runs":          {first: backwards},
		"a position used anew":   {first: slices.Concat(c, reused)},
		"an earlier file's wipe": {first: changesAnew(c[1:]), other: c[:1]},
	} {
		site := audittest.New(t)
		ship(t, site, "s", test.first...)
		ship(t, site, "other", test.other...)
		rows, warnings := tableOf(t, site, replay.TableOptions{Table: "orders", Key: []string{"id"}})
		if !test.ordered {
			Contains(t, warnings, "cannot be put in order")
			continue
		}
		Equal(t, []any{rows, warnings}, []any{[]string{`{"id":1,"v":40}`}, ""}, name)
		_, history := historyOf(t, site, "Orders", "id=1")
		Equal(t, slices.IsSortedFunc(history.Events, func(a, b replay.Event) int { return a.Time.Compare(b.Time) }), true, name)
	}
}

// changesAnew numbers changes from 1, as in a file of their own.
func changesAnew(changes []audit.Change) []audit.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Position = int64(i + 1)
	}
	return changes
}

func TestATableSaysWhatRetentionHasTaken(t *testing.T) {
	t.Parallel()
	const parents = `ddl >{"parents":[{"schema":"dbo","table":"Orders"}]}`
	changes := changesOf(parents, parents, parents, parents, `ddl >{"change":"dropped"}`, `insert >{"id":1}`, `snapshot >{"id":2}`,
		`snapshot >{"id":3}`, `truncate >`, `insert >{"id":4}`)
	for i, table := range strings.Fields("quiet half whole gone gone quiet half half whole whole") {
		changes[i].Table = table
	}
	site := audittest.New(t)
	ship(t, site, "s", changes[:7]...)
	site.Pass(3 * time.Hour)
	ship(t, site, "s", changes[7:]...)
	Must(audit.InitMaster(t.Context(), site.Master.Client, audit.MasterOptions{KeepFor: new(time.Hour), Now: true}))(t)
	site.Pass(time.Minute)
	rows, warnings := tableOf(t, site, replay.TableOptions{Table: "Orders"})
	Equal(t, rows, []string{`{"id":3}`, `{"id":4}`})
	Contains(t, warnings, `"dbo.half" has a snapshot whose first rows`, `"dbo.quiet" has no snapshot`)
	Equal(t, strings.Count(warnings, "\n"), 1, warnings)
}
