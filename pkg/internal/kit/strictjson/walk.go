package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// walker compares well-formed JSON with a shape.
type walker struct {
	data []byte
	at   int

	seen, most Counts
	// explain makes the walk decode each leaf, to find the one that json.Unmarshal failed on.
	explain bool
}

func (w *walker) value(s *shape) *Error {
	w.skipSpace()
	start := w.at
	switch first := w.data[start]; {
	case first == '{' && !s.opaque && (s.fields != nil || s.goType.Kind() == reflect.Map):
		return w.object(s)
	case first == '[' && s.element != nil && s.goType.Kind() == reflect.Slice:
		return w.list(s)
	}
	end, mistake := skipValue(w.data, start)
	if mistake != nil {
		return mistake
	}
	w.at = end
	return w.leaf(s, start)
}

func (w *walker) leaf(s *shape, start int) *Error {
	text := w.data[start:w.at]
	// encoding/json would take a list of numbers for bytes.
	if !s.opaque && text[0] == '[' {
		return &Error{Offset: start, Message: "must be " + s.expected()}
	}
	// The quick decoder misses some overflows.
	const safeDigits = 18
	if w.explain || len(text) > safeDigits && '0' <= text[0] && text[0] <= '9' {
		if err := json.Unmarshal(text, reflect.New(s.goType).Interface()); err != nil && s.opaque {
			return &Error{Offset: start, Message: err.Error()}
		} else if err != nil {
			return &Error{Offset: start, Message: "must be " + s.expected()}
		}
	}
	if !s.opaque && hasLoneSurrogate(text) {
		return halfCharacter(start)
	}
	return nil
}

func halfCharacter(offset int) *Error {
	return &Error{Offset: offset, Message: `has half of a \u surrogate pair, which is no character`}
}

func tooMany(offset, limit int, what string) *Error {
	return &Error{Offset: offset, TooLarge: true, Message: fmt.Sprintf("passes the limit of %d %s in all", limit, what)}
}

func (w *walker) object(s *shape) *Error {
	seen := map[string]bool{}
	for w.at++; w.more('}'); {
		start := w.at
		w.at = skipString(w.data, start)
		name := unquote(w.data[start:w.at])
		member := s.element
		if s.fields != nil {
			member = s.fields[name]
		} else if w.seen.Members++; w.seen.Members > w.most.Members {
			return tooMany(start, w.most.Members, "entries")
		}
		var mistake *Error
		switch {
		case hasLoneSurrogate(w.data[start:w.at]):
			mistake = halfCharacter(start)
		case member == nil:
			mistake = &Error{Offset: start, Message: "unknown field; the fields here are " + s.fieldNames()}
		case seen[name]:
			mistake = &Error{Offset: start, Message: "is given twice"}
		default:
			seen[name] = true
			w.skipSpace()
			w.at++ // the colon
			mistake = w.value(member)
		}
		if mistake != nil {
			return mistake.under(Member("", name))
		}
	}
	return nil
}

func (w *walker) list(s *shape) *Error {
	w.at++
	for index := 0; w.more(']'); index++ {
		if w.seen.Elements++; w.seen.Elements > w.most.Elements {
			return tooMany(w.at, w.most.Elements, "list elements")
		}
		// A null field is one left out, but a null element would become an empty one.
		if w.data[w.at] == 'n' && !s.element.opaque {
			return &Error{Path: Element("", index), Offset: w.at, Message: "must be " + s.element.expected()}
		}
		if mistake := w.value(s.element); mistake != nil {
			return mistake.under(Element("", index))
		}
	}
	return nil
}

// more moves to the next member or element, or past the closing bracket.
func (w *walker) more(closing byte) bool {
	w.skipSpace()
	if w.data[w.at] == closing {
		w.at++
		return false
	}
	if w.data[w.at] == ',' {
		w.at++
		w.skipSpace()
	}
	return true
}

func (w *walker) skipSpace() {
	for w.at < len(w.data) && w.data[w.at] <= ' ' {
		w.at++
	}
}

func (e *Error) under(step string) *Error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	e.Path = step + e.Path
	return e
}

// Member extends a path by an object's member. A name that is no plain word is quoted.
func Member(path, name string) string {
	switch {
	case name == "" || len(name) > 64 || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
		return fmt.Sprintf("%s[%.130q]", path, name)
	case path == "":
		return name
	default:
		return path + "." + name
	}
}

// Element extends a path by a list's element.
func Element(path string, index int) string {
	return path + "[" + strconv.Itoa(index) + "]"
}

// CheckNesting refuses JSON that nests deeper than the limit. It takes any bytes.
func CheckNesting(data []byte) error {
	if trimmed := bytes.TrimLeft(data, " \t\r\n"); len(trimmed) > 0 {
		if _, mistake := skipValue(trimmed, 0); mistake != nil {
			return mistake
		}
	}
	return nil
}

func skipValue(data []byte, at int) (int, *Error) {
	switch data[at] {
	case '"':
		return skipString(data, at), nil
	case '{', '[':
		return skipContainer(data, at)
	}
	if length := bytes.IndexAny(data[at:], ",]} \t\r\n"); length >= 0 {
		return at + length, nil
	}
	return len(data), nil
}

func skipContainer(data []byte, at int) (int, *Error) {
	for depth := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = skipString(data, at) - 1
		case '{', '[':
			if depth++; depth > limits.Nesting {
				return 0, &Error{Offset: at, TooLarge: true, Message: fmt.Sprintf("nests more than %d deep", limits.Nesting)}
			}
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1, nil
			}
		}
	}
	return at, nil
}

func skipString(data []byte, at int) int {
	for {
		length := bytes.IndexByte(data[at+1:], '"')
		if length < 0 {
			return len(data)
		}
		at += 1 + length
		backslashes := 0
		for data[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // the string is known to be well formed
	return text
}

// hasLoneSurrogate finds the escapes that encoding/json would silently turn into U+FFFD.
func hasLoneSurrogate(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return false
		}
		text = text[at:]
		first := escapedUnit(text)
		switch {
		case !utf16.IsSurrogate(first):
			text = text[2:]
		case utf16.DecodeRune(first, escapedUnit(text[6:])) == '\uFFFD':
			return true
		default:
			text = text[12:]
		}
	}
}

func escapedUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit)
}
