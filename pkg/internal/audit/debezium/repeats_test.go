package debezium_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

const (
	sqlServer = `"connector":"sqlserver","commit_lsn":"0:%08x:2","change_lsn":"0:%08[1]x:1","event_serial_no":1`
	mySQL     = `"connector":"mysql","file":"bin.000001","pos":%d,"row":0`
	postgres  = `"connector":"postgresql","txId":7,"lsn":%d`
	oracle    = `"connector":"oracle","txId":"0b00","scn":"%d"`
	snapshot  = postgres + `,"snapshot":"true"`
)

// at inserts the value at a place of a connector's log. The connector has read it some milliseconds after a fixed time.
func at(connector string, place int, value string, read int) string {
	return fmt.Sprintf(`{"op":"c","after":{"v":%q},"source":{"table":"t","ts_ms":%d,%s},"ts_ms":%d}`+"\n",
		value, 1700000000000+place, fmt.Sprintf(connector, place), 1700000100000+read)
}

// events reads words such as a1 and a1@9: the value, its place, and when it was read if that is not its place.
func events(connector, words string) string {
	var text strings.Builder
	for word := range strings.FieldsSeq(words) {
		var place, read int
		if count, _ := fmt.Sscanf(word[1:], "%d@%d", &place, &read); count < 2 {
			read = place
		}
		text.WriteString(at(connector, place, word[:1], read))
	}
	return text.String()
}

func (r rig) values() string {
	r.Pass(time.Minute)
	var values []string
	for _, row := range r.Rows(reading.Query{}) {
		values = append(values, strings.Split(string(row.After), `"`)[3])
	}
	return strings.Join(values, " ")
}

func TestARepeatIsStoredOnceAndAnEqualRowIsNotTakenForOne(t *testing.T) {
	t.Parallel()
	exact, shared := []string{sqlServer, mySQL}, []string{postgres, oracle}
	for name, c := range map[string]struct {
		connectors  []string
		files, want string
	}{
		"sent again at once":                {exact, "a1 b2 b2@90 c3", "a b c"},
		"two files share one":               {exact, "a1 b2 | b2 c3", "a b c"},
		"two files start alike":             {slices.Concat(exact, shared), "a1 b2 c3 | a1 b2 d4", "a b c d"},
		"an older file comes later":         {exact, "c3 d4 | a1 b2 c3", "c d a b"},
		"a restart from an older offset":    {slices.Concat(exact, shared), "a1 b2 c3 b2@90 c3@91 d4@92", "a b c d"},
		"a restore reuses a position":       {slices.Concat(exact, shared), "a1 b2 c1@90 d2@91", "a b c d"},
		"two files share two places":        {shared, "a1 b2 c3 | b2 c3 d4", "a b c d"},
		"equal rows of a bulk insert":       {append(shared, snapshot), "a1 a1 b1 a1", "a a b a"},
		"a bulk insert is sent again":       {shared, "a1 b2 b2 c3 b2@90 b2@90 c3@91", "a b b c"},
		"and goes further the second time":  {shared, "a1 b2 c3 c3 | a1@90 b2@90 c3@91 c3@91 c3@91", "a b c c c"},
		"it is cut by the end of a file":    {append(shared, snapshot), "a1 b2 b2 | b2 b2 c3", "a b b b b c"},
		"between its only two rows":         {append(shared, snapshot), "a1 b2 | b2 c3", "a b b c"},
		"the file grows within it":          {append(shared, snapshot), "a1 b2 | a1 b2 b2", "a b b"},
		"it is spread over two partitions":  {shared, "a1 a1 b2 b2 a1 a1 b2 b2", "a a b b a a b b"},
		"a snapshot is taken again":         {[]string{snapshot}, "a1 b1@2 | a1@90 b1@91", "a b a b"},
		"two files share part of snapshots": {[]string{snapshot}, "a1 b1@2 c1@3 | b1@2 c1@3 d1@4", "a b c d"},
	} {
		for _, connector := range c.connectors {
			r := rig{audittest.New(t), t, asFile}
			for file := range strings.SplitSeq(c.files, "|") {
				Must(r.try(events(connector, file)))(t)
			}
			Equal(t, r.values(), c.want, name, connector)
			Equal(t, r.Lag()[0].Troubles(), nil, name)
		}
	}
}

func TestARepeatIsCountedOnBothSides(t *testing.T) {
	fromFileAndPipe(t, func(t *testing.T, r rig) {
		updates := strings.ReplaceAll(events(postgres, "a1 b2 b2@90 c3"), `"op":"c"`, `"op":"u"`)
		result := Must(r.try(updates))(t)
		Equal(t, []int64{result.Shipped, result.Repeats, r.Lag()[0].Changes, r.Lag()[0].Repeats}, []int64{3, 1, 3, 1})
		r.ship(updates, 0, 4)
	})
}

func TestATimeInMicrosecondsShowsThatOneSharedInsertIsTheSame(t *testing.T) {
	t.Parallel()
	r := rig{audittest.New(t), t, asFile}
	fine := func(words string) string {
		return strings.ReplaceAll(strings.ReplaceAll(events(postgres, words), `},"ts_ms"`, `},"ts_us"`), "}\n", "001}\n")
	}
	r.ship(fine("a1 b2"), 2, 0)
	r.ship(fine("b2 c3"), 1, 0)
}

func TestOverlappingFilesInAnyOrderGiveEachChangeOnceAndReshipToTheSamePositions(t *testing.T) {
	t.Parallel()
	r, random := rig{audittest.New(t), t, asFile}, rand.New(rand.NewPCG(1, 2))
	r.ship(events(sqlServer, "a0"), 1, 0)
	r.Run()
	restore := r.Master.Backup()
	want, files := map[string]bool{"a": true}, []string{}
	for range 12 {
		var file strings.Builder
		for place, step, count := 1+random.IntN(9000), 1+random.IntN(3), random.IntN(2500); count > 0; count-- {
			if random.IntN(400) == 0 {
				place = 1 + random.IntN(9000)
			}
			want[fmt.Sprint(place)] = true
			file.WriteString(at(sqlServer, place, fmt.Sprint(place), 0))
			place += step
		}
		files = append(files, file.String())
		Must(r.try(file.String()))(t)
	}
	stored := r.values()
	values := slices.Sorted(strings.FieldsSeq(stored))
	Equal(t, []int{len(values), len(slices.Compact(values))}, []int{len(want), len(want)})
	restore()
	for _, file := range slices.Concat(files, files[:3]) {
		Must(debezium.Ship(t.Context(), r.Child.Shipper("shop"), asFile(file), debezium.Options{Again: true}))(t)
	}
	Equal(t, r.values() == stored, true, "the same rows")
	Equal(t, r.missing(), nil)
}

func TestRowsBeyondTheLongestRunAreAllKept(t *testing.T) {
	t.Parallel()
	rig{audittest.New(t), t, asFile}.ship(strings.Repeat(events(snapshot, "a1"), 5000), 5000, 0)
}

func TestSchemaChangesAreRowsInTheirOrderAndMoveNoPosition(t *testing.T) {
	fromFileAndPipe(t, func(t *testing.T, r rig) {
		ddl := func(place int, statement string) string {
			return fmt.Sprintf(`{"source":{"table":"t","ts_ms":5,%s},"ddl":%q}`+"\n", fmt.Sprintf(mySQL, place), statement)
		}
		file := ddl(1, "CREATE TABLE t") + events(mySQL, "a2") + ddl(3, "TRUNCATE TABLE t") + events(mySQL, "b4") + ddl(5, "TRUNCATE TABLE t")
		r.ship(file, 5, 0)
		r.ship(file, 0, 5)
		// The same row changes without the rest are the same file, as they were to the first release.
		r.ship(events(mySQL, "a2 b4"), 0, 2)
		secret := debezium.Options{Rules: secrets.Request{Hash: Must(secrets.ParseNames("t.v"))(t)}}
		Must(debezium.Ship(t.Context(), r.Child.Shipper("shop"), r.open(file+ddl(6, "ALTER TABLE t ALTER v SET DEFAULT 'pin'")), secret))(t)
		r.Run()
		rows := slices.DeleteFunc(r.Rows(reading.Query{Ops: audit.Ops}), func(row audit.Row) bool { return row.Stream == "rules" })
		truncated := `ddl >{"change":"truncated","detail":"TRUNCATE TABLE t"}`
		Equal(t, audittest.Gists(rows), []string{
			`ddl >{"change":"created","detail":"CREATE TABLE t"}`, `insert >{"v":"a"}`, truncated, `insert >{"v":"b"}`, truncated,
			`ddl >{"change":"altered","detail":"left out, since the source hides columns"}`,
		})
	})
}
