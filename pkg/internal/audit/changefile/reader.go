// Package changefile reads change events as people get them: Debezium's JSON, plain or within what Kafka's tools and
// CloudEvents put around it, and the records of AWS DMS. It stores nothing.
package changefile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// Event is a row change or a schema change. It has no position in a stream and no fingerprint yet.
type Event struct {
	audit.Change
	Place Place
	// Columns is nil if no schema came with the event.
	Columns *coltypes.Table
	Line    int64
}

// Reader yields the events of one input.
type Reader struct {
	input   io.Reader
	scanner scanner
	parser  *parser
	text    []byte
	// keys has the columns of the keys so far, by which a key that stands alone is known as a tombstone.
	keys map[string]bool
	// Skipped counts the tombstones, heartbeats and other events that change nothing.
	Skipped int64
	err     error
}

// NewReader reads nothing yet.
func NewReader(input io.Reader) *Reader {
	return &Reader{input: &counter{Reader: input}, scanner: scanner{line: 1, start: 1}, parser: new(parser), keys: map[string]bool{}}
}

// LineError is why the input cannot be read from a line on. It quotes no value.
type LineError struct {
	Line  int64
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }
func (e *LineError) Unwrap() error { return e.Cause }

// Next ends in io.EOF or in a *LineError. Later calls return that again.
func (r *Reader) Next() (Event, error) {
	for r.err == nil {
		event, err := r.read()
		switch {
		case err == nil:
			event.Line = r.scanner.start
			return event, nil
		case errors.Is(err, errNoChange):
			r.Skipped++
		case errors.Is(err, io.EOF):
			r.err = err
		default:
			r.err = &LineError{r.scanner.start, err}
		}
	}
	return Event{}, r.err
}

// Parser reads texts that are in memory, in UTF-8 and not compressed. It keeps its buffer and the schemas between them.
// It is not safe for concurrent use.
type Parser struct {
	buffer *bufio.Reader
	parser parser
}

// Parse returns all events of the text, or none.
func (p *Parser) Parse(text []byte) (events []Event, _ error) {
	if p.buffer == nil {
		p.buffer = bufio.NewReaderSize(nil, bufferBytes)
	}
	p.buffer.Reset(bytes.NewReader(text))
	defer func() { // a large text is not kept
		p.buffer.Reset(nil)
		p.parser.free = nil
		clear(p.parser.room[:])
	}()
	r := NewReader(nil)
	for r.scanner.text, r.parser = p.buffer, &p.parser; ; {
		event, err := r.Next()
		if errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
}

// Err is what has ended the input, or nil.
func (r *Reader) Err() error { return r.err }

// Text is the JSON of the last event on one line, whatever the encoding. It is valid until the next call of Next.
func (r *Reader) Text() []byte { return r.text }

func (r *Reader) read() (event Event, err error) {
	if r.scanner.text == nil {
		if r.scanner.text, err = openText(r.input); err != nil {
			return event, err
		}
	}
	if r.text, err = r.scanner.next(); err != nil {
		return event, err
	}
	if event, err = r.parse(); err == nil || !utf8.Valid(r.text) {
		return event, err
	}
	return r.readAsKey(err)
}

func (r *Reader) parse() (Event, error) {
	if !utf8.Valid(r.text) {
		return Event{}, errEncoding
	}
	event, err := r.parser.parseEvent(r.text)
	if err != nil {
		return event, err
	}
	checked := event.Change
	checked.Position = 1
	return event, checked.Check()
}

var errEncoding = errors.New("the text is not UTF-8 or UTF-16; save the file as UTF-8")

// readAsKey takes a value that is no change for the key of the event behind it, if it can be one.
func (r *Reader) readAsKey(notAnEvent error) (Event, error) {
	const mostKeys = 10_000
	key, named := keyOf(r.text)
	if key == nil && !isNull(r.text) {
		return Event{}, notAnEvent
	}
	key, columns := bytes.Clone(key), strings.Join(image.Parse(key).Names(), ",")
	between := separators
	if key != nil && errors.Is(notAnEvent, errNoChange) {
		between = "\t" // otherwise it is a heartbeat or a boundary, with the next event behind it
	}
	value, err := r.scanner.valueAfterKey(between)
	if value == nil {
		if named || r.keys[columns] {
			notAnEvent = errNoChange
		}
		return Event{}, cmp.Or(err, notAnEvent)
	}
	r.text = value
	event, err := r.parse()
	if key != nil && len(r.keys) < mostKeys {
		r.keys[columns] = true
	}
	if event.Op != audit.DDL && key != nil {
		event.Key = key
	}
	return event, err
}

// keyOf takes a message's key out of its wrapper, and reports whether that names it a key.
// It returns nil for what is no object, or could be an event.
func keyOf(text []byte) (key []byte, named bool) {
	key = text
	if members := image.Parse(text); len(members) == 2 && members.Get("schema") != nil && members.Get("payload") != nil {
		var schema struct{ Name string }
		_ = json.Unmarshal(members.Get("schema"), &schema) // then it has no name
		key, named = members.Get("payload"), strings.HasSuffix(schema.Name, ".Key")
	}
	columns := image.Parse(key)
	// The one object that a key can hold is a decimal of variable scale.
	nested := slices.ContainsFunc(columns, func(column image.Column) bool {
		return column.Value[0] == '[' || column.Value[0] == '{' && image.Parse(column.Value).Get("scale") == nil
	})
	if len(columns) == 0 || nested || columns.Get("payload") != nil && columns.Get("topic") != nil {
		return nil, false
	}
	return key, named
}

func isNull(text []byte) bool { return string(text) == "null" }
