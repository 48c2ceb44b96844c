package audit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestQueriesAgreeWithAPlainFilterWhateverTheOrderOfTimes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		site, random, changes := audittest.New(t), rand.New(rand.NewPCG(seed, 1)), numbered(1, 600)
		for i := range changes {
			change := &changes[i]
			change.Table, change.Op = fmt.Sprint("t", random.IntN(3)), audit.Ops[random.IntN(3)]
			if random.IntN(40) < int(seed) {
				const century = 100 * 365 * 24 * time.Hour
				change.Time += []time.Duration{-time.Minute, -time.Hour, time.Minute, century}[random.IntN(int(min(seed, 4)))].Microseconds()
			}
		}
		shipper := site.Child.Shipper("shop")
		for run := range slices.Chunk(changes, 20) {
			ship(t, shipper, run)
			site.Run()
		}
		for range 40 {
			since, until := changes[random.IntN(600)].Time, changes[random.IntN(600)].Time
			query := reading.Query{Since: time.UnixMicro(since), Until: time.UnixMicro(until), Table: []string{"", "t1"}[random.IntN(2)], Ops: audit.Ops[:1+random.IntN(3)]}
			var wanted []int64
			for _, c := range changes {
				if c.Time >= since && c.Time < until && strings.HasPrefix(c.Table, query.Table) && slices.Contains(query.Ops, c.Op) {
					wanted = append(wanted, c.Position)
				}
			}
			if got := positionsOf(site.Rows(query)); !slices.Equal(got, wanted) {
				t.Fatalf("seed %d, %+v:\ngot  %v\nwant %v", seed, query, got, wanted)
			}
		}
	}
}

func TestATableIsNamedBareOrQualified(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 4)
	for i, names := range [][3]string{{"shop", "sales", "orders"}, {"shop", "old", "orders"}, {"inventory", "", "orders"}, {"", "", "sales.orders"}} {
		changes[i].Database, changes[i].Schema, changes[i].Table = names[0], names[1], names[2]
	}
	ship(t, site.Child.Shipper("shop"), changes)
	for name, wanted := range map[string][]int64{
		"orders": {1, 2, 3}, "sales.orders": {1, 4}, "shop.old.orders": {2}, "inventory.orders": {3}, "rders": nil, "other.orders": nil,
	} {
		Equal(t, positionsOf(site.Rows(reading.Query{Table: name})), wanted)
	}
}

func TestAUserIsFoundWhereTheFirstReleaseLeftIt(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 3)
	changes[0].Origin, changes[1].Origin, changes[2].User = []byte(`{"user_name":"CLERK1"}`), []byte(`{"user_name":null}`), "CLERK1"
	ship(t, site.Child.Shipper("shop"), changes)
	rows := site.Rows(reading.Query{User: "clerk1"})
	Equal(t, []any{positionsOf(rows), rows[0].User}, []any{[]int64{1, 3}, "CLERK1"})
}

// readCounter counts the items that are read, and fails the read whose turn failAt is.
type readCounter struct {
	items.Tables
	items, reads, failAt int
	wholePages           bool
}

func (m *readCounter) Items(ctx context.Context, filter parley.Filter) (parley.Page[json.RawMessage], error) {
	if m.reads++; m.reads == m.failAt {
		return parley.Page[json.RawMessage]{}, parley.ErrUnavailable
	}
	if !m.wholePages {
		filter.Limit = 2
	}
	page, err := m.Tables.Items(ctx, filter)
	m.items += len(page.Items)
	return page, err
}

func shipTwoTables(t *testing.T, site *audittest.Site, source string, count int) {
	t.Helper()
	shipper, changes := site.Child.Shipper(source), numbered(1, count)
	for i := 0; i < count; i += 2 {
		changes[i].Table = "payments"
	}
	for run := range slices.Chunk(changes, 10) {
		ship(t, shipper, run)
		site.Run()
	}
}

func TestANarrowQueryReadsLittle(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipTwoTables(t, site, "shop", 1000)
	shipTwoTables(t, site, "bank", 100)
	all, narrow := &readCounter{Tables: site.Master.Client}, &readCounter{Tables: site.Master.Client}
	Equal(t, len(site.Read(reading.NewReader(all, reading.Query{}))), 1100)
	rows := site.Read(reading.NewReader(narrow, reading.Query{Source: "shop", Table: "orders", Since: epoch.Add(500 * time.Second), Until: epoch.Add(505 * time.Second)}))
	Equal(t, positionsOf(rows), []int64{500, 502, 504})
	if all.items < 220 || narrow.items > 8 {
		t.Fatalf("the narrow query read %d items of %d", narrow.items, all.items)
	}
}

func TestAReaderGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipTwoTables(t, site, "shop", 100)
	for failAt := 1; failAt <= 12; failAt++ {
		reader := reading.NewReader(&readCounter{Tables: site.Master.Client, failAt: failAt}, reading.Query{})
		var rows []audit.Row
		var failure error
		for row, err := range reader.Rows(AsAdmin(t)) {
			if failure = err; err == nil {
				rows = append(rows, row)
			}
		}
		Refused(t, failure, parley.ErrUnavailable, 0)
		expectPositions(t, append(rows, site.Read(reader)...), 1, 100)
	}
	reader := reading.NewReader(site.Master.Client, reading.Query{})
	expectPositions(t, site.Read(reader), 1, 100)
	expectPositions(t, site.Read(reader))
	late := numbered(101, 102)
	late[0].Time, late[1].Table = 1, "new"
	ship(t, site.Child.Shipper("shop"), late)
	site.Run()
	expectPositions(t, site.Read(reader), 101, 102)
}

func TestLagFlagsASourceThatIsSilentButNotOneThatIsQuiet(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	quiet := site.Child.Shipper("quiet")
	ship(t, quiet, numbered(1, 2))
	ship(t, site.Child.Shipper("silent"), numbered(1, 3))
	site.Pass(time.Hour)
	Check(t, quiet.Ship(AsAdmin(t), stream, nil))
	var got []string
	for _, standing := range site.Lag() {
		got = append(got, fmt.Sprint(standing.Source, " ", standing.Changes, " ", standing.LastChange.Sub(epoch), " ", standing.Silent))
	}
	Equal(t, got, []string{"quiet 2 2s false", "silent 3 3s true"})
}

func TestRetentionDeletesOldRowsForGood(t *testing.T) {
	t.Parallel()
	site, old := audittest.New(t), numbered(1, 400)
	for i := range old {
		old[i].Table = fmt.Sprint("t", i%130)
	}
	old[7].After = noisyImage(1, 1<<20)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, old)
	site.Pass(10 * 24 * time.Hour)
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{KeepFor: new(12 * 24 * time.Hour)}))(t)
	ship(t, shipper, numbered(401, 402))
	site.Pass(24 * time.Hour)
	expectPositions(t, site.Rows(reading.Query{}), 1, 402)
	site.Pass(25 * time.Hour)
	site.Pass(2 * time.Hour)
	expectPositions(t, site.Rows(reading.Query{}), 401, 402)
	for _, item := range List(t, site.Master.Items, parley.Filter{Table: "parley_audit", Prefix: "pieces"}) {
		t.Fatalf("a piece is left: %.100s", item)
	}
	ship(t, shipper, numbered(1, 5))
	expectPositions(t, site.Rows(reading.Query{}), 401, 402)

	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{KeepFor: new(time.Duration(0))}))(t)
	site.Pass(13 * 24 * time.Hour)
	expectPositions(t, site.Rows(reading.Query{}), 401, 402)
	Equal(t, openDialogs(t, site.Master), nil)
}
