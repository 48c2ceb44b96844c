package audit_test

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
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

// overTables makes changes that take turns among so many tables.
func overTables(from, to, tables int) []audit.Change {
	changes := numbered(from, to)
	for i := range changes {
		changes[i].Table = fmt.Sprint("t", changes[i].Position%int64(tables))
	}
	return changes
}

func TestManyTablesTakeNoMoreItemsAndReadsThanFew(t *testing.T) {
	t.Parallel()
	cost := func(tables int) (stored, read int) {
		site := audittest.New(t)
		ship(t, site.Child.Shipper("shop"), overTables(1, 4000, tables))
		site.Run()
		counted := &readCounter{Tables: site.Master.Client, wholePages: true}
		expectPositions(t, site.Read(reading.NewReader(counted, reading.Query{})), 1, 4000)
		one := &readCounter{Tables: site.Master.Client, wholePages: true}
		Equal(t, len(site.Read(reading.NewReader(one, reading.Query{Table: "t1"}))), 4000/tables)
		Equal(t, one.items < counted.items*2/3, true, one.items, counted.items)
		return len(admin{t, site}.items("")), counted.reads
	}
	fewStored, fewRead := cost(5)
	if stored, read := cost(200); stored > 2*fewStored || read > 2*fewRead {
		t.Fatalf("200 tables take %d items and %d reads, and 5 take %d and %d", stored, read, fewStored, fewRead)
	}
}

func TestRowsThatShareChunksAreFoundProvedAndExpired(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site, random, changes := audittest.NewOn(t, home), rand.New(rand.NewPCG(5, 6)), numbered(1, 900)
		// The names fill several shared series, t0 is busy enough for chunks of its own, and a short commit gives them to all.
		name := func(n int) string { return fmt.Sprint("t", n, strings.Repeat("_", min(n, 1)*500)) }
		for i := range changes {
			table := max(0, random.IntN(600)-120)
			changes[i].Table, changes[i].After = name(table), fmt.Appendf(nil, `{"id%d":%d}`, table%5, random.IntN(3))
		}
		changes[77].After = fmt.Appendf(nil, `{"large":%s}`, noisyImage(1, 150_000))
		shipper := site.Child.Shipper("shop")
		for _, run := range [][]audit.Change{changes[:400], changes[400:405], changes[405:]} {
			ship(t, shipper, run)
			site.Run()
		}
		a := admin{t, site}
		shared := slices.DeleteFunc(a.items("tables#"), func(item rawItem) bool { return item.Format == 1 })
		Equal(t, len(shared) > 4, true)
		for _, table := range []string{name(0), changes[77].Table, changes[402].Table, changes[899].Table} {
			var all, matching []int64
			where := strings.NewReplacer(`{"`, "", `":`, "=", "}", "").Replace(string(changes[402].After))
			for _, c := range changes {
				if c.Table == table {
					if all = append(all, c.Position); slices.Equal(c.After, changes[402].After) {
						matching = append(matching, c.Position)
					}
				}
			}
			Equal(t, positionsOf(site.Rows(reading.Query{Table: table})), all)
			Equal(t, positionsOf(site.Rows(queryOf(t, reading.Search{Table: table, Where: []string{where}}))), matching)
			Equal(t, Must(reading.Warnings(t.Context(), site.Master.Client, reading.Query{Table: table}))(t), nil)
		}
		digest := digestOf(t, site)
		expectWhole(t, site, digest...)

		a.remove(a.items("changes#" + shared[0].ID)[0])
		expectProblem(t, problemsOf(t, site), audit.RowRemoved, 0)
		ship(t, shipper, changes)
		expectWhole(t, site, digest...)
		expectPositions(t, site.Rows(reading.Query{}), 1, 900)

		site.Pass(2 * day)
		ship(t, shipper, overTables(901, 950, 20))
		site.Run()
		keepFor(t, site, day, true)
		site.Pass(time.Hour)
		expectPositions(t, site.Rows(reading.Query{}), 901, 950)
		Equal(t, []int{len(a.items("changes#")), len(a.items("pieces#"))}, []int{4, 0})
		expectWhole(t, site, digest...)
	})
}

func TestVerificationFindsATableThatItsSharedSeriesDoesNotList(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship(t, site.Child.Shipper("shop"), overTables(1, 20, 10))
	site.Run()
	a := admin{t, site}
	for _, shared := range a.items("tables#") {
		a.set(shared, "tables", strings.Fields("t0 t1 t2 t4 t5 t6 t7 t8 t9"))
	}
	expectProblem(t, problemsOf(t, site), audit.RowHidden, 13)
}

func TestSmallChunksOfManyTablesAreReadInLongPages(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	for run := range slices.Chunk(overTables(1, 1100, 110), 8) {
		ship(t, shipper, run)
		site.Run()
	}
	counted := &readCounter{Tables: site.Master.Client, wholePages: true}
	expectPositions(t, site.Read(reading.NewReader(counted, reading.Query{})), 1, 1100)
	Equal(t, counted.reads < 400, true, counted.reads)
}

func TestAPartitionIsFoundByItsParentAfterRetention(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 3)
	for i := range changes {
		changes[i].Table = "orders_2030"
	}
	changes[0].Op, changes[0].After, changes[0].User = audit.DDL, []byte(`{"parents":[{"schema":"","table":"orders"}]}`), "dba"
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, changes[:2])
	site.Pass(2 * day)
	ship(t, shipper, changes[2:])
	site.Run()
	keepFor(t, site, day, true)
	site.Pass(time.Hour)
	Equal(t, len(admin{t, site}.items("changes#")), 1)
	expectPositions(t, site.Rows(reading.Query{Table: "orders", Ops: audit.Ops}), 3, 3)
	expectWhole(t, site)
}
