package changefile

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
)

var (
	dmsOps   = map[string]audit.Op{"load": audit.Snapshot, "insert": audit.Insert, "update": audit.Update, "delete": audit.Delete}
	dmsVerbs = map[string]string{"create-table": "created", "drop-table": "dropped", "truncate-table": "truncated"}
)

// parseDMS reads a record that AWS DMS writes to Kinesis or Kafka.
func (p *parser) parseDMS(members object, path string) (event Event, _ error) {
	record := p.fields(members, path)
	metadata := record.within("metadata")
	operation, read, committed := metadata.text("operation"), metadata.instant("timestamp"), metadata.instant("commit-timestamp")
	event.Change = audit.Change{
		Schema: metadata.text("schema-name"), Table: metadata.text("table-name"), Op: dmsOps[operation], Time: cmp.Or(committed, read),
		Transaction: metadata.text("transaction-id"), Origin: bytes.Clone(record.document("metadata")),
	}
	event.Place.Read = read
	position, number := metadata.text("stream-position"), metadata.text("transaction-record-id")
	if position != "" && event.Op != audit.Snapshot {
		event.Place.Order, event.Place.Shared = orderOf(committed, []byte(position), []byte(event.Transaction), []byte(number)), number == ""
	}
	data := bytes.Clone(record.document("data"))
	switch kind := metadata.text("record-type"); {
	case kind == "control" && (event.Table == "" || strings.HasPrefix(event.Table, "awsdms_")):
		return event, cmp.Or(p.mistake, errNoChange) // it concerns the task's own tables
	case kind == "control":
		event.Op, event.Place.Shared, event.Place.Order = audit.DDL, false, cmp.Or(event.Place.Order, orderOf(event.Time))
		event.After = schemaChange{cmp.Or(dmsVerbs[operation], "altered"), operation, record.document("control")}.image()
	case kind != "data":
		metadata.fail("record-type", "must be data or control")
	case event.Op == "":
		metadata.fail("operation", "must be one of load, insert, update and delete")
	case event.Table == "":
		metadata.fail("table-name", "is missing, and must name the table")
	case event.Time == 0:
		metadata.fail("timestamp", "is missing, and must have the time")
	case data == nil:
		record.fail("data", "is missing, and must hold the row")
	case event.Op == audit.Delete:
		event.Before = data
	default:
		event.Before, event.After = beforeImage(record), data
	}
	return event, p.mistake
}

// beforeImage is the one other object of a record, whatever name the task's BeforeImageSettings give it.
func beforeImage(record fields) (image []byte) {
	for _, member := range record.object {
		name := strings.ToLower(string(member.Name))
		if !strings.Contains(name, "before") && !strings.Contains(name, "old") && len(record.object) > 3 {
			continue
		}
		if name != "data" && name != "metadata" && member.Value[0] == '{' && len(member.Value) > len("{}") {
			return bytes.Clone(member.Value)
		}
	}
	return nil
}

// instant is in Unix microseconds, or 0 for none.
func (f fields) instant(name string) int64 {
	if !f.isSet(name) {
		return 0
	}
	instant, err := time.Parse(time.RFC3339, f.text(name))
	if err != nil {
		f.fail(name, "must be a time such as 2030-01-31T08:00:00.000000Z")
	}
	return instant.UnixMicro()
}
