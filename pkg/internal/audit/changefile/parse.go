package changefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// errNoChange is for what comes between changes: tombstones, heartbeats, transaction boundaries and logical decoding messages.
var errNoChange = errors.New("the event changes nothing")

// parser remembers the schemas that it has read, since each event repeats its table's.
type parser struct {
	schemas map[string]*coltypes.Table
	bytes   int
	// room holds the members of the present event's objects, and free is what is left of it.
	room [96]image.Column
	free image.Image
	// mistake is the first that fields has found in the present event.
	mistake error
}

func (p *parser) parseEvent(text []byte) (Event, error) {
	p.free, p.mistake = p.room[:0], nil
	return p.parse(text, "")
}

// object is valid until the next event.
func (p *parser) object(text []byte) object {
	members := image.Append(p.free, text)
	p.free = members[len(members):]
	return object(slices.Clip(members))
}

// parse takes off one layer after another. The path names the text within the outer ones.
func (p *parser) parse(text []byte, path string) (Event, error) {
	const mostLayers = 3
	if isNull(text) {
		return Event{}, errNoChange
	}
	if text[0] != '{' || strings.Count(path, ".") > mostLayers {
		return Event{}, fmt.Errorf("%s must be a change event, which is a JSON object, or null", cmp.Or(strings.TrimSuffix(path, "."), "it"))
	}
	members := p.object(text)
	payload := members.get("payload")
	switch {
	case members.isSet("op"):
		return p.parseDebezium(members, path)
	case payload != nil && members.get("topic") != nil && members.get("offset") != nil:
		return p.parseKcat(members, path)
	// A flattened row may have a column named payload, and must not pass for a tombstone.
	case payload != nil && (!isNull(payload) || len(members) == 1 || len(members) == 2 && members.get("schema") != nil):
		event, err := p.parse(payload, path+"payload.")
		if err == nil && event.Op != audit.DDL {
			event.Columns = p.columnsOf(members.get("schema"))
		}
		return event, err
	case members.get("specversion") != nil:
		return p.parseCloudEvent(members, path)
	case p.object(members.get("metadata")).get("record-type") != nil:
		return p.parseDMS(members, path)
	case members.isSet("source") && (members.get("ddl") != nil || members.get("tableChanges") != nil):
		return p.parseSchemaChange(members, path)
	case members.isBoundary() || members.isHeartbeat():
		return Event{}, errNoChange
	}
	return Event{}, refuseObject(members)
}

// parseKcat reads what kcat -J prints: the key and the event as strings, or as JSON if kcat has decoded them.
func (p *parser) parseKcat(members object, path string) (Event, error) {
	payload := unquoted(members.get("payload"))
	if len(payload) == 0 {
		return Event{}, errNoChange
	}
	if !json.Valid(payload) {
		return Event{}, fmt.Errorf("%spayload: %w", path, refuseText(payload))
	}
	event, err := p.parse(payload, path+"payload.")
	if key := unquoted(members.get("key")); event.Op != audit.DDL && json.Valid(key) {
		event.Key, _ = keyOf(bytes.Clone(key))
	}
	return event, err
}

// unquoted is what a JSON string holds, and any other value itself.
func unquoted(value []byte) []byte {
	var text string
	if !bytes.HasPrefix(value, []byte(`"`)) || json.Unmarshal(value, &text) != nil {
		return value
	}
	return bytes.TrimSpace([]byte(text))
}

func (p *parser) columnsOf(schema []byte) *coltypes.Table {
	const rememberedBytes = 8 << 20
	columns, known := p.schemas[string(schema)]
	if !known {
		if p.bytes += len(schema); p.schemas == nil || p.bytes > rememberedBytes {
			p.schemas, p.bytes = map[string]*coltypes.Table{}, len(schema)
		}
		columns = coltypes.FromSchema(schema)
		p.schemas[string(schema)] = columns
	}
	return columns
}

// object is the members of a JSON object. Their values lie within the input, so what is kept must be copied.
type object image.Image

// get ignores letter case, and takes the last of several, as encoding/json does.
func (o object) get(name string) []byte {
	for i := len(o) - 1; i >= 0; i-- {
		if own := o[i].Name; len(own) == len(name) && mayFold(own, name) && (string(own) == name || strings.EqualFold(string(own), name)) {
			return o[i].Value
		}
	}
	return nil
}

// mayFold rules out most names by their last letters, since an event takes dozens of look-ups.
func mayFold(own []byte, name string) bool {
	const lowerCase = 0x20
	return own[len(name)-1]|lowerCase == name[len(name)-1]|lowerCase
}

func (o object) isSet(name string) bool {
	value := o.get(name)
	return value != nil && !isNull(value)
}

func (o object) hasOnly(names ...string) bool {
	count := 0
	for _, name := range names {
		if o.get(name) != nil {
			count++
		}
	}
	return count == len(o)
}

func (o object) isBoundary() bool {
	status := string(o.get("status"))
	// A converter may leave out the fields that are null. A flattened row's id is seldom text.
	short := bytes.HasPrefix(o.get("id"), []byte(`"`)) && o.hasOnly("status", "id", "ts_ms", "ts_us", "ts_ns", "data_collections")
	return (status == `"BEGIN"` || status == `"END"`) && (o.get("event_count") != nil || short)
}

func (o object) isHeartbeat() bool { return o.isSet("ts_ms") && o.hasOnly("ts_ms", "ts_us", "ts_ns") }

// fields reads the members of an object by their types, and leaves the first error with the parser.
type fields struct {
	object
	// path names the object, and is empty for the outermost.
	path   string
	parser *parser
}

func (p *parser) fields(members object, path string) fields {
	return fields{members, strings.TrimSuffix(path, "."), p}
}

func (f fields) pathOf(name string) string {
	if f.path == "" {
		return name
	}
	return f.path + "." + name
}

func (f fields) fail(name, format string, args ...any) {
	if f.parser.mistake == nil {
		f.parser.mistake = fmt.Errorf("%s: %s", f.pathOf(name), fmt.Sprintf(format, args...))
	}
}

// within reads a member that is an object. One that is absent or null has no members.
func (f fields) within(name string) fields {
	return fields{f.parser.object(f.document(name)), f.pathOf(name), f.parser}
}

// document is a member that is an object, or nil.
func (f fields) document(name string) []byte {
	value := f.get(name)
	if value == nil || isNull(value) {
		return nil
	}
	if value[0] != '{' {
		f.fail(name, "must be an object or null")
		return nil
	}
	return value
}

// text takes a number for its digits, since connectors differ in how they write ids.
func (f fields) text(name string) string {
	text, ok := textOf(f.get(name))
	if !ok {
		f.fail(name, "must be text or a number")
	}
	return string(text)
}

// loose is text for a field that one connector defines, and that another may use for anything. It is no copy.
func (f fields) loose(name string) []byte {
	text, _ := textOf(f.get(name))
	return text
}

func textOf(value []byte) (_ []byte, ok bool) {
	switch {
	case value == nil || isNull(value):
		return nil, true
	case value[0] == '"' && bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1], true
	case value[0] == '"':
		var text string
		_ = json.Unmarshal(value, &text) // the event is valid JSON
		return []byte(text), true
	case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
		return value, true
	}
	return nil, false
}
