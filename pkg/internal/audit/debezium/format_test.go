package debezium_test

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/parley"
)

var write = flag.String("write", "", "write the fixture of a new format to this file")

// ofEveryKind has each kind of place, a repeat, a schema change and column types.
var ofEveryKind = events(sqlServer, "a1 a1@9 b2") + events(mySQL, "c3") + events(postgres, "d4 d4") + events(oracle, "e5") +
	events(snapshot, "f6") + `{"source":{"table":"t","ts_ms":7},"ddl":"DROP TABLE t"}
	{"data":{"v":"g"},"metadata":{"record-type":"data","operation":"insert","table-name":"t","timestamp":"2030-01-01T00:00:00Z",` +
	`"stream-position":"8","transaction-record-id":1}}
	{"schema":{"fields":[{"field":"after","fields":[{"field":"v","type":"string"}]}]},"payload":` + events(sqlServer, "h9") + "}\n"

func TestWriteTheChildsTable(t *testing.T) {
	if *write == "" {
		t.Skip("it runs with -write")
	}
	r := rig{audittest.New(t), t, asFile}
	r.ship(ofEveryKind, 10, 0)
	page := Must(r.Child.Client.Items(t.Context(), parley.Filter{Table: audit.ShippedTable}))(t)
	Check(t, os.WriteFile(*write, append(Must(json.MarshalIndent(page.Items, "", " "))(t), '\n'), 0o644))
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
	var stored []json.RawMessage
	Check(t, json.Unmarshal(Must(os.ReadFile(fixture))(t), &stored))
	for _, item := range stored {
		Must(r.Child.Client.Commit(t.Context(), parley.CommitRequest{Ops: []parley.Op{{Put: &parley.PutOp{Table: audit.ShippedTable, Item: item}}}}))(t)
	}
	r.ship(ofEveryKind, 0, 11)
	// Without its first line it is another file. Its repeats, and the file itself, reach the master under the same names.
	_, other, _ := strings.Cut(ofEveryKind, "\n")
	r.ship(other, 0, 1)
	Must(debezium.Ship(t.Context(), shipper, asFile(ofEveryKind), debezium.Options{Again: true}))(t)
	Equal(t, r.values(), "a b c d d e f g h")
	Equal(t, len(r.Rows(reading.Query{Ops: []audit.Op{audit.DDL}})), 2)
	Equal(t, r.missing(), nil)
}
