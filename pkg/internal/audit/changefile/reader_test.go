package changefile_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

const (
	source = `{"connector":"sqlserver","ts_ms":1700000000123,"db":"erp","schema":"dbo","table":"Orders",` +
		`"change_lsn":"27:758:3","commit_lsn":"27:758:5","event_serial_no":1}`
	insert = `{"before":null,"after":{"id":7,"note":"a\tb é"},"source":` + source + `,"op":"c","ts_ms":1700000009000}`
	remove = `{"before":{"id":7,"note":null},"after":null,"source":` + source + `,"op":"d","ts_ms":1700000009001}`
	dms    = `{"data":{"id":7,"state":"paid"},"before-image":{"state":"new"},"metadata":{"timestamp":"2023-11-14T22:13:29.5Z",` +
		`"record-type":"data","operation":"update","schema-name":"dbo","table-name":"Orders","transaction-id":9007199254740993,` +
		`"transaction-record-id":2,"commit-timestamp":"2023-11-14T22:13:20.123456Z","stream-position":"27:758:3"}}`
	cloudEvent = `{"specversion":"1.0","source":"/debezium/sqlserver/erp","iodebeziumop":"c","iodebeziumconnector":"sqlserver",` +
		`"iodebeziumtsms":"1700000000123","iodebeziumdb":"erp","iodebeziumschema":"dbo","iodebeziumtable":"Orders",` +
		`"iodebeziumchangelsn":"27:758:3","iodebeziumcommitlsn":"27:758:5","iodebeziumeventserialno":"1","data":%s}`
)

func readAll(input io.Reader) (events []changefile.Event, skipped int64, _ error) {
	for r := changefile.NewReader(input); ; {
		event, err := r.Next()
		if errors.Is(err, io.EOF) {
			return events, r.Skipped, nil
		} else if err != nil {
			return events, r.Skipped, err
		}
		events = append(events, event)
	}
}

func read(t *testing.T, text string) []changefile.Event {
	t.Helper()
	events, _, err := readAll(strings.NewReader(text))
	Check(t, err)
	return events
}

func gists(events []changefile.Event) (gists []string) {
	for _, e := range events {
		gists = append(gists, strings.TrimSpace(fmt.Sprintf("%s.%s %s %s>%s %s", e.Schema, e.Table, e.Op, e.Before, e.After, e.Key)))
	}
	return gists
}

func zipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.String()
}

func indented(text string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(text), "", "\t")
	return out.String()
}

func kcat(key, event string) string {
	return fmt.Sprintf(`{"topic":"erp.dbo.Orders","partition":0,"offset":4,"key":%q,"payload":%q}`+"\n", key, event)
}

var forms = map[string]string{
	"lines":                insert + "\n" + remove + "\n",
	"concatenated":         insert + remove,
	"behind heartbeats":    `{"ts_ms":5}` + insert + `{"ts_ms":6} ` + remove + `nullnull`,
	"ended by CR":          insert + "\r" + remove + "\r",
	"indented":             indented(insert) + "\n" + indented(remove),
	"an array":             "[" + insert + ",null," + remove + "]",
	"an indented array":    indented("[" + insert + "," + remove + "]"),
	"two arrays":           "[" + insert + "]\n[]\n[" + remove + "]\n",
	"gzip":                 zipped(insert + "\n" + remove),
	"two gzips":            zipped(insert+"\n") + zipped(remove),
	"times":                "CreateTime:1700000009000\t" + insert + "\nNO_TIMESTAMP\t" + remove + "\nProcessed a total of 2 messages\n",
	"no keys":              "null\t" + insert + "\nnull\t" + remove + "\n",
	"keys that are text":   "Struct{id=7}\t" + insert + "\nStruct{id=7}\t" + remove + "\nStruct{id=7}\tnull\n",
	"within a CloudEvent":  `{"specversion":"1.0","data":` + insert + "}\n" + remove,
	"kcat without its key": kcat("", insert) + kcat("", remove) + "% Reached end of topic erp.dbo.Orders [0] at offset 2: exiting\n",
}

func keyedForms() map[string]string {
	const key, wrapped = `{"id":7}`, `{"schema":{"name":"erp.dbo.Orders.Key"},"payload":{"id":7}}`
	keyed := map[string]string{"kcat": kcat(key, insert) + kcat(wrapped, remove) + `{"topic":"t","offset":5,"key":"{}","payload":null}`}
	for name, lead := range map[string]string{
		"keys": key + "\t", "wrapped keys": wrapped + "\t", "another separator": key + " | ",
		"all labels": "CreateTime:1700000009000\tPartition:0\tOffset:4\t__debezium.newkey:{\"id\":8}\t" + key + "\t",
	} {
		keyed[name] = lead + insert + "\n" + lead + remove + "\n" + lead + "null\n" + lead + "\n" + key
	}
	return keyed
}

func TestEachFormGivesTheSameChanges(t *testing.T) {
	t.Parallel()
	for key, forms := range map[string]map[string]string{"": forms, ` {"id":7}`: keyedForms()} {
		for name, text := range forms {
			saved := []string{text}
			if !strings.Contains(name, "gzip") {
				saved = append(saved, zipped(text), strings.ReplaceAll(text, "\n", "\r\n"))
				for _, encoded := range Encodings(text) {
					saved = append(saved, encoded)
				}
			}
			for _, text := range saved {
				events, _, err := readAll(iotest.OneByteReader(strings.NewReader(text)))
				Equal(t, err, nil, name)
				Equal(t, gists(read(t, text)), gists(events), name)
				Equal(t, gists(events), []string{`dbo.Orders insert >{"id":7,"note":"a\tb é"}` + key, `dbo.Orders delete {"id":7,"note":null}>` + key}, name)
			}
		}
	}
}

func TestAnEventIsReadWithoutWaitingForWhatFollows(t *testing.T) {
	t.Parallel()
	for _, text := range []string{insert, "[" + insert, `{"id":7}` + "\t" + insert, indented(insert)} {
		reader := changefile.NewReader(io.MultiReader(strings.NewReader(text), iotest.ErrReader(errors.New("it would wait"))))
		Equal(t, Must(reader.Next())(t).Table, "Orders")
	}
}

func TestACloudEventIsTheChangeThatItCarries(t *testing.T) {
	t.Parallel()
	plain := read(t, insert)[0]
	images := `{"before":null,"after":` + string(plain.After) + `}`
	schema := `{"schema":{"fields":[{"field":"after","fields":[{"field":"id","type":"int32"}]}]},"payload":` + images + `}`
	events := read(t, fmt.Sprintf(cloudEvent+"\n"+cloudEvent, images, schema))
	for _, event := range events {
		Equal(t, gists([]changefile.Event{event}), gists([]changefile.Event{plain}))
		Equal(t, []any{event.Time, event.Transaction, event.Place.Order}, []any{plain.Time, "27:758:5", plain.Place.Order})
	}
	Equal(t, events[1].Columns.Columns, map[string]string{"id": "int32"})
}

func TestRecordsOfDMS(t *testing.T) {
	t.Parallel()
	with := func(operation string, more ...string) string {
		return strings.NewReplacer(append(more, `"update"`, operation, `"before-image":{"state":"new"},`, "")...).Replace(dms)
	}
	control := []string{`"data":{"id":7,"state":"paid"}`, `"control":{"table-def":{}}`, `"record-type":"data"`, `"record-type":"control"`}
	events := read(t, dms+with(`"load"`)+with(`"insert"`)+with(`"delete"`)+with(`"drop-table"`, control...)+
		with(`"create-table"`, append(control, "Orders", "awsdms_apply_exceptions")...))
	Equal(t, gists(events), []string{
		`dbo.Orders update {"state":"new"}>{"id":7,"state":"paid"}`, `dbo.Orders snapshot >{"id":7,"state":"paid"}`,
		`dbo.Orders insert >{"id":7,"state":"paid"}`, `dbo.Orders delete {"id":7,"state":"paid"}>`,
		`dbo.Orders ddl >{"change":"dropped","detail":"drop-table","definition":{"table-def":{}}}`,
	})
	Equal(t, []any{events[0].Time, events[0].Transaction}, []any{time.Unix(1700000000, 123456000).UnixMicro(), "9007199254740993"})
}

func TestSchemaChangesAndOraclesFields(t *testing.T) {
	t.Parallel()
	events := read(t, `{"source":{"db":"shop","table":"t"},"ddl":"truncate t","tableChanges":[]}
		{"source":{"db":"","table":null},"databaseName":"shop","ddl":"DROP DATABASE shop"}
		{"source":`+source+`,"ddl":null,"tableChanges":[{"type":"ALTER","id":"erp.dbo.Orders"}]}
		{"status":"BEGIN","id":"5:1","ts_ms":1}
		{"op":"c","after":{},"source":{"table":"T","ts_ms":1,"txId":"0b000c00d4110000","scn":"9","user_name":"CLERK"}}`)
	Equal(t, gists(events[:3]), []string{
		`.t ddl >{"change":"truncated","detail":"truncate t"}`, `.* ddl >{"change":"other","detail":"DROP DATABASE shop"}`,
		`dbo.Orders ddl >{"change":"altered","detail":"ALTER TABLE erp.dbo.Orders","definition":[{"type":"ALTER","id":"erp.dbo.Orders"}]}`,
	})
	Equal(t, []string{events[1].Database, events[3].Transaction, events[3].User}, []string{"shop", "0b000c00d4110000", "CLERK"})
}

func TestWhatIsNotReadIsRefusedByName(t *testing.T) {
	t.Parallel()
	for text, reason := range map[string]string{
		`{"database":"a","table":"b","type":"insert","ts":1,"data":{}}`:          "Maxwell's format, which Parley does not read; capture",
		`{"data":[{}],"database":"a","table":"b","type":"INSERT","isDdl":false}`: "Canal's format",
		`{"action":"B"}`:                 "wal2json's format",
		`{"change":[{"kind":"insert"}]}`: "wal2json's format",
		`{"op":"c","after":"{}","source":{"connector":"mongodb"}}`:                   "MongoDB connector",
		`{"op":"c","after":{"a.b.Value":{"id":1}},"source":{"table":"b","ts_ms":1}}`: "Avro as kafka-avro-console-consumer prints it",
		`{"specversion":"1.0","datacontenttype":"application/avro","data":"AA=="}`:   "a CloudEvent with Avro data",
		"I,Orders,dbo,7\n":                             "CSV, as AWS DMS writes it",
		"Struct{after=Struct{id=7},op=c}\n":            "StringConverter",
		"\x00\x00\x00\x00\x07\x02":                     "schema registry",
		"PK\x03\x04":                                   "ZIP",
		zipped(zipped(insert)):                         "gzip twice",
		zipped(insert)[:40]:                            "the gzip breaks off",
		kcat("", "Struct{id=7}"):                       "payload: it is what Kafka's StringConverter writes",
		strings.Replace(dms, "update", "merge", 1):     "metadata.operation: must be one of",
		strings.Replace(dms, "2023-11-14T", "noon", 1): "metadata.timestamp: must be a time such as",
		// None of these may pass for a key, a label or a tombstone.
		`"` + strings.ReplaceAll(insert, `"`, `""`) + "\"\tnull": "not valid JSON",
		"oops\rOffset:4\tnull":                                   "not valid JSON",
		`{"id":7}` + insert:                                      `it has no "op"`,
		`{"id":7}` + "\n" + insert:                               `it has no "op"`,
		`{"id":7}` + "\t\n" + insert:                             `it has no "op"`,
		strings.Replace(insert, `"c"`, `"x"`, 1) + "\t" + insert: "op: must be one of",
		insert[1:] + "\t" + insert:                               "not valid JSON",
		"Offset:4\t\n" + insert:                                  "not valid JSON",
		"[" + insert + insert + "]":                              "a comma or the end of the array",
		"[" + insert + ",]":                                      "not valid JSON",
		"[" + insert:                                             "breaks off within an array",
		"[5]":                                                    "it must be a change event",
	} {
		_, _, err := readAll(strings.NewReader(text))
		Contains(t, fmt.Sprint(err), "line 1: ", reason)
	}
	_, _, err := readAll(strings.NewReader(indented(insert) + "\n\n{}"))
	Contains(t, fmt.Sprint(err), fmt.Sprintf("line %d: ", strings.Count(indented(insert), "\n")+3))
}

// endless repeats its text, and notes how large the heap has been.
type endless struct {
	text     string
	at       int
	peakHeap uint64
}

func (e *endless) Read(out []byte) (int, error) {
	if e.at%len(e.text) == 0 {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		e.peakHeap = max(e.peakHeap, memory.HeapAlloc)
	}
	count := copy(out, e.text[e.at%len(e.text):])
	e.at += count
	return count, nil
}

func TestAGzipThatExpandsWithoutEndIsRefusedInBoundedMemory(t *testing.T) {
	for _, bomb := range []struct{ start, filler, reason string }{
		{`{"op":"`, "x", "it has over 32 MiB"},
		{"", " ", "it has over 32 MiB of blank space"},
		{"", "null" + strings.Repeat("\n", 1<<20), "the gzip expands to over 400 times its size"},
		{"", "[", "exceeded max depth"},
	} {
		runtime.GC()
		rest := &endless{text: zipped(strings.Repeat(bomb.filler, 4<<20/len(bomb.filler)))}
		_, _, err := readAll(io.MultiReader(strings.NewReader(zipped(bomb.start)), rest))
		Contains(t, fmt.Sprint(err), bomb.reason)
		Equal(t, rest.peakHeap < 200<<20, true, "the heap had ", rest.peakHeap)
	}
}

func FuzzChangeFile(f *testing.F) {
	for _, forms := range []map[string]string{forms, keyedForms()} {
		for _, text := range forms {
			f.Add([]byte(text))
		}
	}
	for _, seed := range []string{
		dms, fmt.Sprintf(cloudEvent, `{"after":{}}`), insert[:40], "\uFEFF" + `{"schema":{},"payload":` + insert + "}\r\n\x1A",
		`{"status":"END","event_count":1}{"ts_ms":1}{"op":"m"}{"source":{},"ddl":"DROP TABLE t","tableChanges":[{}]}`,
		"\xFF\xFE" + strings.Join(strings.Split(remove+"\n", ""), "\x00") + "\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		events, _, err := readAll(bytes.NewReader(file))
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatalf("the error names no line: %v", err)
		}
		for _, event := range events {
			event.Position = 1
			Check(t, event.Check())
			for _, document := range [][]byte{event.Before, event.After, event.Origin, event.Key} {
				if document != nil && !json.Valid(document) {
					t.Fatalf("line %d gives the document %q", event.Line, document)
				}
			}
		}
		// A pipe hands the same file over in other pieces.
		piped, _, pipedErr := readAll(iotest.OneByteReader(bytes.NewReader(file)))
		if !reflect.DeepEqual(piped, events) || (pipedErr == nil) != (err == nil) {
			t.Fatalf("whole: %d events, %v; byte by byte: %d events, %v", len(events), err, len(piped), pipedErr)
		}
	})
}
