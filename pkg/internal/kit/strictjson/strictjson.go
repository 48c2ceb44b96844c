// Package strictjson decodes JSON without encoding/json's leniency: it refuses unknown, miscased and repeated
// fields, damaged text and deep nesting, and names the field at fault.
package strictjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	fastjson "github.com/segmentio/encoding/json"
)

// Error is a mistake in a document.
type Error struct {
	// Path is like ops[1].send.handle, or empty for the document as a whole.
	Path    string
	Offset  int
	Message string
	// TooLarge marks nesting or a count over the limit.
	TooLarge bool
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Message
	}
	return e.Path + ": " + e.Message
}

// Counts are how many values a document may have in all of its target's slices, and in all of its maps.
// A few bytes of JSON can decode to a large struct, so a limit on bytes does not bound memory.
type Counts struct{ Elements, Members int }

// Decode reads data into target, a pointer. Its error is an *Error.
func Decode(data []byte, target any) error {
	return DecodeAtMost(data, target, Counts{Elements: len(data), Members: len(data)})
}

// DecodeAtMost is Decode that refuses more than the counts, before it decodes anything.
func DecodeAtMost(data []byte, target any, most Counts) error {
	if !utf8.Valid(data) {
		return &Error{Offset: firstInvalidByte(data), Message: "the text is not valid UTF-8"}
	}
	// Each element and member follows a comma or an opening bracket, so most documents can skip this pass.
	count := func(character string) int { return bytes.Count(data, []byte(character)) }
	if commas := count(","); (commas+count("[") > most.Elements || commas+count("{") > most.Members) && json.Valid(data) {
		if mistake := (&walker{data: data, most: most}).value(shapeOf(target)); mistake != nil {
			return mistake
		}
	}
	err := unmarshal(data, target)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if deep := CheckNesting(data); deep != nil {
			return deep
		}
		return &Error{Offset: int(syntax.Offset), Message: fmt.Sprintf("not valid JSON at byte %d: %v", syntax.Offset, syntax)}
	}
	// The text is well formed, so the walk can trust its syntax, and it explains most decoding errors better.
	walk := walker{data: data, most: most, explain: err != nil}
	if mistake := walk.value(shapeOf(target)); mistake != nil {
		return mistake
	}
	if err != nil {
		return &Error{Message: err.Error()}
	}
	return nil
}

// unmarshal is json.Unmarshal, but quicker for a document without a mistake. FuzzDecode holds the two decoders to one result.
func unmarshal(data []byte, target any) error {
	// The quick decoder has no limit on its recursion.
	if CheckNesting(data) == nil && fastjson.Valid(data) && fastjson.Unmarshal(data, target) == nil {
		return nil
	}
	return json.Unmarshal(data, target)
}

// Marshal is json.Marshal without HTML escaping, which would alter raw JSON.
func Marshal(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}

// MarshalExactly is Marshal that refuses a string that is not UTF-8, where Marshal would repair it.
func MarshalExactly(value any) ([]byte, error) {
	data, err := Marshal(value)
	if err == nil && bytes.Contains(data, []byte(`\ufffd`)) {
		err = checkStrings(reflect.ValueOf(value))
	}
	return data, err
}

func checkStrings(value reflect.Value) (err error) {
	switch kind := value.Kind(); {
	case kind == reflect.String && !utf8.ValidString(value.String()):
		return fmt.Errorf("%.60q is not valid UTF-8", value.String())
	case kind == reflect.Pointer || kind == reflect.Interface:
		return checkStrings(value.Elem())
	case kind == reflect.Struct:
		for i := 0; i < value.NumField() && err == nil; i++ {
			err = checkStrings(value.Field(i))
		}
	case kind == reflect.Map || kind == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		for key, element := range value.Seq2() {
			err = cmp.Or(err, checkStrings(key), checkStrings(element))
		}
	}
	return err
}

func firstInvalidByte(data []byte) int {
	offset := 0
	for offset < len(data) {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		offset += size
	}
	return offset
}
