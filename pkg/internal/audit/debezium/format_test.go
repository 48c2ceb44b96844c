package debezium_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// ofEveryKind has each kind of place, a repeat, a schema change and column types.
var ofEveryKind = events(sqlServer, "a1 a1@9 b2") + events(mySQL, "c3") + events(postgres, "d4 d4") + events(oracle, "e5") +
	events(snapshot, "f6") + `{"source":{"table":"t","ts_ms":7},"ddl":"DROP TABLE t"}
	{"data":{"v":"g"},"metadata":{"record-type":"data","operation":"insert","table-name":"t","timestamp":"2030-01-01T00:00:00Z",` +
	`"stream-position":"8","transaction-record-id":1}}
	{"schema":{"fields":[{"field":"after","fields":[{"field":"v","type":"string"}]}]},"payload":` + events(sqlServer, "h9") + "}\n"

func TestWriteTheChildsTable(t *testing.T) {
	audittest.SkipUnlessWriting(t)
	r := rig{audittest.New(t), t, asFile}
	r.ship(ofEveryKind, 10, 0)
	r.Child.WriteFixture(audit.ShippedTable)
}

func TestWhatEachFormatHasShippedIsKnownAndKeepsItsPositions(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"shipped-1.json", "shipped-2.json"} {
		t.Run(fixture, func(t *testing.T) { checkShipped(t, "testdata/"+fixture) })
	}
}

func checkShipped(t *testing.T, fixture string) {
	r := rig{audittest.New(t), t, asFile}
	shipper := r.Child.Shipper("shop")
	r.Child.LoadFixture(audit.ShippedTable, fixture)
	r.ship(ofEveryKind, 0, 11)
	// Without its first line it is another file. Its repeats, and the file itself, reach the master under the same names.
	_, other, _ := strings.Cut(ofEveryKind, "\n")
	r.ship(other, 0, 1)
	Must(debezium.Ship(t.Context(), shipper, asFile(ofEveryKind), debezium.Options{Again: true}))(t)
	Equal(t, r.values(), "a b c d d e f g h")
	Equal(t, len(r.Rows(reading.Query{Ops: []audit.Op{audit.DDL}})), 2)
	Equal(t, r.missing(), nil)
}

// The master has the first shape's types from an expired row, and the second's in a row of their own.
func TestWriteTheMastersTypes(t *testing.T) {
	audittest.SkipUnlessWriting(t)
	r := rig{audittest.New(t), t, asFile}
	r.ship(priced(1, 2, "c", "null"), 1, 0)
	Must(audit.InitMaster(t.Context(), r.Master.Client, audit.MasterOptions{KeepFor: new(time.Hour), Now: true}))(t)
	for range 3 {
		r.Pass(24 * time.Hour)
	}
	r.ship(priced(2, 2, "c", "null")+priced(3, 4, "c", "null"), 2, 0)
	r.Run()
	r.Master.WriteFixture("parley_audit")
}

func TestStoredTypesStillDecodeTheirRows(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	site.Master.LoadFixture("parley_audit", "testdata/types-1.json")
	Equal(t, audittest.Gists(site.Rows(reading.Query{Decode: true})), []string{
		`insert >{"id":42,"total":123.45,"due":"2030-01-02"}`, `insert >{"id":42,"total":1.2345,"due":"2030-01-03"}`,
	})
}
