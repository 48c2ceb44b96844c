package debezium_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

func TestEachConnectorsEventsAreReadWithAndWithoutTheWrapper(t *testing.T) {
	t.Parallel()
	events := []string{
		`{"before":null,"after":{"id":1},"source":{"connector":"sqlserver","ts_ms":1700000000123,"db":"erp","schema":"dbo","table":"Orders","change_lsn":"27:758:3","commit_lsn":"27:758:5"},"op":"c","ts_ms":1700000009000}`,
		`{"before":{"id":9007199254740993},"after":{"id":1.10},"source":{"connector":"postgresql","ts_ms":1700000000123,"ts_us":1700000000123456,"db":"shop","schema":"public","table":"t","txId":555,"xmin":null},"op":"u"}`,
		`{"before":{"id":2},"after":null,"source":{"connector":"mysql","ts_ms":1700000001000,"db":"inventory","table":"products","gtid":null},"op":"d","transaction":{"id":"file=3,pos=4","total_order":1}}`,
		`{"after":{"payload":3},"source":{"connector":"mysql","ts_ms":0,"db":"inventory","table":"products"},"op":"r","ts_ms":1700000002000,"transaction":null}`,
		`{"source":{"connector":"postgresql","ts_ms":1700000003000,"db":"shop","schema":"public","table":"t"},"op":"t"}`,
		`null`,
		`{"ts_ms":1700000004000}`,
		`{"status":"BEGIN","id":"571:53195829","event_count":null,"data_collections":null}`,
		`{"source":{"connector":"mysql","db":"inventory"},"databaseName":"inventory","ddl":"DROP TABLE x","tableChanges":[]}`,
		`{"source":{"connector":"postgresql","table":""},"op":"m","message":{"prefix":"p","content":"eA=="}}`,
	}
	for _, form := range []string{"%s\n", `{"schema":{"type":"struct","fields":[]}, "payload": %s }` + "\n"} {
		r, text := rig{audittest.New(t), t, asFile}, ""
		for _, event := range events {
			text += fmt.Sprintf(form, event)
		}
		Equal(t, Must(r.try(text))(t).Skipped, 4)
		rows := r.Rows(reading.Query{})
		var got []string
		for i, row := range rows {
			got = append(got, fmt.Sprint(row.QualifiedTable(), " ", audittest.Gists(rows)[i], " ", row.Time.Sub(time.Unix(1700000000, 0)), " ", row.Transaction))
		}
		Equal(t, got, []string{
			`dbo.Orders insert >{"id":1} 123ms 27:758:5`,
			`public.t update {"id":9007199254740993}>{"id":1.10} 123.456ms 555`,
			`inventory.products delete {"id":2}> 1s file=3,pos=4`,
			`inventory.products snapshot >{"payload":3} 2s `,
			`public.t truncate > 3s `,
		})
	}
}

func TestABadLineIsExplained(t *testing.T) {
	t.Parallel()
	r, good := rig{audittest.New(t), t, asFile}, strings.TrimSpace(lines(2, 2))
	with := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	for line, reason := range map[string]string{
		`{`:                                 "not valid JSON at byte 3 of the event",
		"// a comment":                      "not valid JSON at byte 1",
		`{"payload":"x"}`:                   "payload must be a change event",
		`{}`:                                `it has no "op"`,
		`{"id":1,"status":"END","ts_ms":5}`: `it has no "op"`,
		`{"id":1,"payload":null}`:           `it has no "op"`,
		with(`"c"`, `"x"`):                  `op: must be one of c, u, d, r and t`,
		with(`"c"`, `[]`):                   "op: must be text",
		with(`"table":"t",`, ""):            "source.table: is missing",
		with(`"t"`, `"`+strings.Repeat("t", 600)+`"`): "the name",
		with(`1700000000000`, `null`):                 "source.ts_ms: the event has no time",
		with(`1700000000000`, `"noon"`):               "source.ts_ms: must be a whole number of milliseconds",
		with(`1700000000000`, `9e18`):                 "source.ts_ms: must be a whole number of milliseconds",
		with(`1700000000000`, `9000000000000000000`):  "the change's time is not between",
		with(`"before":null`, `"before":[]`):          "before: must be an object or null",
		with(`"after"`, `"later"`):                    "after: is missing",
		with("é", "\xe9"):                             "the text is not UTF-8",
		with("é", strings.Repeat("x", 33<<20)):        "it has over 32 MiB",
	} {
		Contains(t, fmt.Sprint(ErrorOf(r.try(lines(1, 1)+line+"\n"+lines(3, 3)))), "line 2: "+reason)
	}
	r.expect(lines(1, 1))
}
