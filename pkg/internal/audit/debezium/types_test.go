package debezium_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/replay"
)

// priced is a change of the order 42, whose key is a decimal too. Its total has the same bytes at every scale.
func priced(place, scale int, op, before string) string {
	const decimal = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`
	schema := fmt.Sprintf(`{"fields":[{"field":"after","fields":[{"field":"id",`+decimal+`},{"field":"total",`+decimal+`},`+
		`{"field":"due","name":"io.debezium.time.Date"}]}]}`, 0, scale)
	return fmt.Sprintf(`{"id":"Kg=="}	{"schema":%s,"payload":{"op":%q,"before":%s,"after":{"id":"Kg==","total":"MDk=","due":%d},`+
		`"source":{"table":"orders","ts_ms":%d,%s}}}`+"\n", schema, op, before, 21914+place, place, fmt.Sprintf(sqlServer, place))
}

func TestTypesAreStoredOnceAndEveryReaderDecodesByThem(t *testing.T) {
	t.Parallel()
	r := rig{audittest.New(t), t, asFile}
	r.ship(priced(1, 2, "r", "null"), 1, 0)
	r.ship(priced(2, 2, "u", `{"id":"Kg==","total":"/w==","due":21916}`)+priced(3, 4, "u", "null"), 2, 0)
	where := func(text string) []image.Condition { return Must(image.ParseConditions([]string{text}))(t) }
	Equal(t, len(r.Rows(reading.Query{Ops: []audit.Op{audit.DDL}})), 2)
	Equal(t, audittest.Gists(r.Rows(reading.Query{Where: where("total=1.2345")})), []string{`update >{"id":"Kg==","total":"MDk=","due":21917}`})
	Equal(t, len(r.Rows(reading.Query{Where: where("total=MDk=")})), 3)
	decoded := r.Rows(reading.Query{Where: where("due=2030-01-01"), Decode: true})
	Equal(t, audittest.Gists(decoded), []string{`snapshot >{"id":42,"total":123.45,"due":"2030-01-01"}`})
	Equal(t, string(decoded[0].Key), `{"id":42}`)

	history := Must(replay.ReadHistory(t.Context(), r.Master.Client, replay.HistoryOptions{Table: "orders", Where: where("id=42")}))(t)
	Equal(t, []string{fmt.Sprint(len(history.Events)), fmt.Sprintf("%s", history.Events[1].Changed)}, []string{"3", "map[total:[-0.01 123.45]]"})
	table := Must(replay.ReadTable(t.Context(), r.Master.Client, replay.TableOptions{Source: "shop", Table: "orders", Now: r.Clock.Now()}))(t)
	var images []string
	Check(t, table.Images(t.Context(), func(row json.RawMessage) error {
		images = append(images, string(row))
		return nil
	}))
	Equal(t, append(images, table.Warnings...), []string{`{"id":42,"total":1.2345,"due":"2030-01-03"}`})

	Must(audit.InitMaster(t.Context(), r.Master.Client, audit.MasterOptions{KeepFor: new(time.Hour), Now: true}))(t)
	for range 3 {
		r.Pass(24 * time.Hour)
	}
	r.ship(priced(4, 2, "c", "null"), 1, 0)
	Equal(t, audittest.Gists(r.Rows(reading.Query{Ops: audit.Ops, Decode: true})), []string{`insert >{"id":42,"total":123.45,"due":"2030-01-04"}`})
}
