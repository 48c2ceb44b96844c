package coltypes_test

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
)

func schemaOf(column string) []byte {
	return fmt.Appendf(nil, `{"fields":[{"field":"after","fields":[{"field":"id","type":"int32"},{"field":"c",%s}]}]}`, column)
}

func decimal(scale int) string {
	return fmt.Sprintf(`"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`, scale)
}

func debezium(name string) string { return `"name":"io.debezium.` + name + `"` }

var cases = []struct{ column, stored, shown string }{
	{decimal(2), `"MDk="`, `123.45`},
	{decimal(4), `"MDk="`, `1.2345`},
	{decimal(2), `"z8c="`, `-123.45`},
	{decimal(4), `"/w=="`, `-0.0001`},
	{decimal(2), `"AA=="`, `0.00`},
	{decimal(-2), `"AIA="`, `12800`},
	{decimal(10), `"SztMqFqGxHoJiiI//////w=="`, `9999999999999999999999999999.9999999999`},
	{decimal(2), `1.10`, `1.10`},
	{decimal(2), `null`, `null`},
	{decimal(2), `"hmac:3f9a"`, `"hmac:3f9a"`},
	{decimal(1 << 30), `"MDk="`, `"MDk="`},
	{debezium("data.VariableScaleDecimal"), `{"scale":3,"value":"MDk="}`, `12.345`},
	{`"type":"array","items":{` + decimal(1) + `}`, `["MDk=",null]`, `[1234.5,null]`},
	{debezium("time.Date"), `21915`, `"2030-01-01"`},
	{debezium("time.Date"), `-719162`, `"0001-01-01"`},
	{debezium("time.Date"), `2147483647`, `2147483647`},
	{debezium("time.Time"), `61000`, `"00:01:01"`},
	{debezium("time.MicroTime"), `-3020399000001`, `"-838:59:59.000001"`},
	{debezium("time.NanoTime"), `86399999999900`, `"23:59:59.9999999"`},
	{debezium("time.Timestamp"), `-1`, `"1969-12-31T23:59:59.999"`},
	{debezium("time.MicroTimestamp"), `1893488400000000`, `"2030-01-01T09:00:00"`},
	{debezium("time.MicroTimestamp"), `9223372036825200000`, `9223372036825200000`},
	{debezium("time.NanoTimestamp"), `1893488400123456700`, `"2030-01-01T09:00:00.1234567"`},
	{debezium("time.MicroDuration"), `90061500000`, `"PT25H1M1.5S"`},
	{`"name":"org.apache.kafka.connect.data.Timestamp"`, `1000`, `"1970-01-01T00:00:01"`},
}

func TestValuesAreDecodedByTheirTypesOrLeftAlone(t *testing.T) {
	for _, c := range cases {
		table := coltypes.FromImage(coltypes.FromSchema(schemaOf(c.column)).Image())
		Equal(t, table.NeedsDecoding(), true, c.column)
		Equal(t, string(table.Decode([]byte(`{"id":21915,"c":`+c.stored+`,"new":1}`))), `{"id":21915,"c":`+c.shown+`,"new":1}`)
	}
	Equal(t, coltypes.FromSchema(schemaOf(`"type":"bytes"`)).NeedsDecoding(), false)
	Equal(t, coltypes.FromImage([]byte(`{"change":"types","types":"0123456789abcdef","columns":{"c":"int32"}}`)), nil, "an id that is not the columns' hash")
}

func FuzzDecode(f *testing.F) {
	for _, c := range cases {
		f.Add(schemaOf(c.column), []byte(`{"c":`+c.stored+`}`))
	}
	f.Fuzz(func(t *testing.T, schema, image []byte) {
		if table := coltypes.FromSchema(schema); table != nil {
			Equal(t, json.Valid(table.Decode(image)), json.Valid(image))
			Equal(t, coltypes.FromImage(table.Image()), table)
		}
	})
}
