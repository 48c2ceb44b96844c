package changefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
)

var ops = map[string]audit.Op{"c": audit.Insert, "u": audit.Update, "d": audit.Delete, "t": audit.Truncate, "r": audit.Snapshot}

// userBytes is the longest user that a change can have. A longer one is still in the origin.
const userBytes = 512

func (p *parser) parseDebezium(members object, path string) (event Event, _ error) {
	envelope := p.fields(members, path)
	source, op := envelope.within("source"), envelope.text("op")
	if refusal := refuseVariant(envelope, source); refusal != nil {
		return event, refusal
	}
	if op == "m" {
		return event, errNoChange
	}
	var when times
	event.Change, when = changeFrom(envelope, source)
	event.Op, event.Before, event.After = ops[op], bytes.Clone(envelope.document("before")), bytes.Clone(envelope.document("after"))
	event.Place = placeOf(envelope, source, when, event.Op)
	switch {
	case event.Op == "":
		envelope.fail("op", "must be one of c, u, d, r and t")
	case event.Table == "":
		source.fail("table", "is missing, and must name the table")
	case event.Time == 0:
		source.fail("ts_ms", "the event has no time; this or ts_ms must have it, in milliseconds since 1970")
	case event.After == nil && event.Op != audit.Delete && event.Op != audit.Truncate:
		envelope.fail("after", "is missing, and must hold the row in an event with op %q", op)
	}
	return event, p.mistake
}

// times are when the database made a change, and when the connector read it.
type times struct{ made, read int64 }

// changeFrom reads what all connectors say of where and when something changed.
func changeFrom(envelope, source fields) (audit.Change, times) {
	change := audit.Change{
		Database: source.text("db"), Schema: source.text("schema"), Table: source.text("table"),
		Origin: bytes.Clone(envelope.document("source")),
	}
	when := times{source.microseconds(), envelope.microseconds()}
	// Old MySQL connectors give snapshot rows the source time 0.
	change.Time = cmp.Or(when.made, when.read)
	change.Transaction = cmp.Or(source.text("txId"), source.text("commit_lsn"), source.text("gtid"), envelope.within("transaction").text("id"))
	if user := source.loose("user_name"); len(user) <= userBytes {
		change.User = string(user)
	}
	return change, when
}

// microseconds is 0 for no time, and out of range for one that is.
func (f fields) microseconds() int64 {
	const bound = math.MaxInt64 / 1000
	return cmp.Or(f.count("ts_us", "microseconds"), max(-bound, min(bound, f.count("ts_ms", "milliseconds")))*1000)
}

func (f fields) count(name, unit string) int64 {
	value := f.get(name)
	if value == nil || isNull(value) {
		return 0
	}
	digits, _ := textOf(value)
	count, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil {
		f.fail(name, "must be a whole number of %s since 1970", unit)
	}
	return count
}

// schemaChange is the image after of a ddl row.
type schemaChange struct {
	// Change is created, altered, dropped, truncated or other.
	Change string `json:"change"`
	Detail string `json:"detail"`
	// Definition is the source's own description of the table afterwards.
	Definition json.RawMessage `json:"definition,omitempty"`
}

var verbs = map[string]string{"CREATE": "created", "ALTER": "altered", "RENAME": "altered", "DROP": "dropped", "TRUNCATE": "truncated"}

func (p *parser) parseSchemaChange(members object, path string) (event Event, _ error) {
	envelope := p.fields(members, path)
	source := envelope.within("source")
	var when times
	event.Change, when = changeFrom(envelope, source)
	event.Database, event.Schema = cmp.Or(event.Database, envelope.text("databaseName")), cmp.Or(event.Schema, envelope.text("schemaName"))
	detail := schemaChange{Change: "other", Detail: envelope.text("ddl")}
	var tables []struct{ Type, ID string }
	_ = json.Unmarshal(members.get("tableChanges"), &tables) // the definition is kept as it is
	if len(tables) > 0 {
		// SQL Server gives no statement.
		detail.Definition, detail.Detail = members.get("tableChanges"), cmp.Or(detail.Detail, tables[0].Type+" TABLE "+tables[0].ID)
	}
	words := strings.Fields(strings.ToUpper(detail.Detail[:min(len(detail.Detail), 100)]))
	if len(words) > 1 && (words[1] == "TABLE" || words[0] == "TRUNCATE") {
		detail.Change = cmp.Or(verbs[words[0]], detail.Change)
	}
	// A statement over many tables lists them all.
	if event.Table == "" || len(event.Table) > userBytes {
		event.Table = audit.AllTables
	}
	event.Op, event.After, event.Place = audit.DDL, detail.image(), placeOf(envelope, source, when, audit.DDL)
	return event, p.mistake
}

func (c schemaChange) image() []byte {
	text, _ := strictjson.Marshal(c) // the definition is valid JSON
	return text
}

// WithoutValues returns the image of a schema change without its statement and definition, which can hold a column's values.
func WithoutValues(image []byte) []byte {
	var change schemaChange
	_ = json.Unmarshal(image, &change) // this package wrote it
	return schemaChange{Change: change.Change, Detail: "left out, since the source hides columns"}.image()
}

// ValueFields are the members of an origin that can hold a row's values: the SQL from MySQL and Oracle, and the key from AWS DMS.
var ValueFields = []string{"query", "redo_sql", "partition-key-value"}

// sourceNames are the fields of a source whose names lose something as attributes of a CloudEvent.
var sourceNames = []string{
	"ts_ms", "ts_us", "ts_ns", "txId", "change_lsn", "commit_lsn", "event_serial_no", "server_id",
	"commit_scn", "rs_id", "user_name", "redo_sql", "redo_thread", "row_id", "lcr_position",
}

// parseCloudEvent puts Debezium's event together again: the images are the data, and the rest is in attributes.
func (p *parser) parseCloudEvent(members object, path string) (event Event, err error) {
	outer := p.fields(members, path)
	if strings.Contains(outer.text("datacontenttype"), "avro") {
		return event, refusal("a CloudEvent with Avro data", "set the converter's data.serializer.type=json")
	}
	if !members.isSet("iodebeziumop") {
		// Another program has put a whole event into a CloudEvent, or this is one of Debezium's other events.
		if !members.isSet("data") {
			return event, refusal("a CloudEvent without JSON data", useDebezium)
		}
		return p.parse(members.get("data"), path+"data.")
	}
	data := outer.within("data")
	var schema []byte
	if data.get("payload") != nil {
		schema, data = data.get("schema"), data.within("payload")
	}
	source := map[string]json.RawMessage{}
	for _, member := range members {
		name, isOwn := strings.CutPrefix(string(member.Name), "iodebezium")
		if i := slices.IndexFunc(sourceNames, func(full string) bool {
			return strings.EqualFold(strings.ReplaceAll(full, "_", ""), name)
		}); i >= 0 {
			name = sourceNames[i]
		}
		// PostgreSQL's txId and the id of the transaction's metadata have the same attribute.
		if isOwn && name != "op" && (source[name] == nil || isNull(source[name])) {
			source[name] = member.Value
		}
	}
	sourceText, _ := strictjson.Marshal(source) // the values are valid JSON
	inner := append(data.object, object{
		{Name: []byte("op"), Value: members.get("iodebeziumop")}, {Name: []byte("source"), Value: sourceText},
	}...)
	if p.mistake != nil {
		return event, p.mistake
	}
	event, err = p.parseDebezium(inner, data.path)
	event.Columns = p.columnsOf(schema)
	return event, err
}
