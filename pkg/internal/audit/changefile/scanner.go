package changefile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	fastjson "github.com/segmentio/encoding/json"
)

// EventBytes is the most that one event can have.
const EventBytes = 32 << 20

var errTooLarge = fmt.Errorf("it has over %d MiB", EventBytes>>20)

// scanner cuts text into JSON values. It never waits for more input than the value that it returns.
type scanner struct {
	text *bufio.Reader
	// line is the one that the next byte is on, and start the one on which the last value began.
	line, start int64
	inArray     bool
	// needsComma and needsValue say what must come next in an array.
	needsComma, needsValue bool
}

// peek returns the input that has arrived, which is at least one byte.
func (s *scanner) peek() ([]byte, error) {
	if _, err := s.text.Peek(1); err != nil {
		return nil, err
	}
	return s.text.Peek(s.text.Buffered())
}

func (s *scanner) discard(text []byte) {
	s.line += int64(bytes.Count(text, []byte("\n")))
	_, _ = s.text.Discard(len(text)) // it has been peeked
}

// skip passes over the characters, and returns the byte after them.
func (s *scanner) skip(characters string) (next byte, err error) {
	for skipped := 0; skipped <= EventBytes; {
		text, err := s.peek()
		if err != nil {
			return 0, err
		}
		if text[0] == '{' {
			return '{', nil
		}
		// Joined files have byte order marks within.
		if text[0] == "\uFEFF"[0] {
			if text, _ = s.text.Peek(len("\uFEFF")); string(text) != "\uFEFF" {
				return "\uFEFF"[0], nil
			}
		} else if text = text[:len(text)-len(bytes.TrimLeft(text, characters))]; len(text) == 0 {
			text, _ = s.text.Peek(1)
			return text[0], nil
		}
		s.discard(text)
		skipped += len(text)
	}
	return 0, fmt.Errorf("it has over %d MiB of blank space", EventBytes>>20)
}

// blank has Ctrl-Z, with which old Windows tools end a file, and the record separator of RFC 7464.
const blank = " \t\r\n\x1A\x1E"

// next returns the next value, which is valid until the next call.
func (s *scanner) next() ([]byte, error) {
	for {
		first, err := s.skip(blank)
		s.start = s.line
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return nil, errors.New("the JSON breaks off within an array")
		case err != nil:
			return nil, err
		case s.inArray && first == ']' && !s.needsValue, s.needsComma && first == ',', !s.inArray && first == '[':
			s.inArray, s.needsComma, s.needsValue = first != ']', false, first == ','
			s.discard([]byte{first})
		case s.needsComma:
			return nil, errors.New("not valid JSON: a comma or the end of the array must follow an event")
		case s.inArray || first == '{' || s.startsWithNull():
			s.needsComma, s.needsValue = s.inArray, false
			return s.value()
		default:
			if err := s.skipLabel(); err != nil {
				return nil, err
			}
		}
	}
}

func (s *scanner) startsWithNull() bool {
	text, _ := s.text.Peek(len("null") + 1) // it is shorter at the end of the input
	rest, found := bytes.CutPrefix(text, []byte("null"))
	return found && len(bytes.TrimLeft(rest, blank+separators+"{n")) == 0
}

// remarks are what the console consumer and kcat print on standard error.
var remarks = regexp.MustCompile(`^(Processed a total of \d+ messages|% Reached end of topic [^{]*)\s*$`)

// skipLabel passes over what the console consumer prints ahead of an event, each with a tab behind it:
// the time, partition, offset and headers, and a key that is no JSON object.
func (s *scanner) skipLabel() error {
	const labelBytes = 64 << 10
	var label []byte
	for len(label) < labelBytes {
		text, err := s.peek()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		end := bytes.IndexAny(text, "\t\r\n")
		if end < 0 && err == nil {
			label = append(label, text...)
			s.discard(text)
			continue
		}
		label = append(label, text[:end+1]...)
		s.discard(text[:end+1])
		if remarks.Match(label) {
			return nil
		}
		if bytes.HasSuffix(label, []byte("\t")) && !eventField.Match(label) {
			if next, err := s.skip(" \t"); err == nil && next != '\r' && next != '\n' {
				return nil
			}
		}
		break
	}
	return refuseText(label)
}

// eventField shows that text is a damaged or quoted event, and no label.
var eventField = regexp.MustCompile(`"(op|before|after|metadata)[\\"]+\s*:`)

// separators are those that people choose between a key and its event.
const separators = " \t|,;:=>-"

// valueAfterKey returns the value that follows on the same line behind one of the separators, or nil.
func (s *scanner) valueAfterKey(separators string) ([]byte, error) {
	if s.inArray {
		return nil, nil
	}
	if text, err := s.peek(); err != nil || strings.IndexByte(separators, text[0]) < 0 {
		return nil, unlessEOF(err)
	}
	next, err := s.skip(separators)
	if err != nil || next != '{' && next != 'n' {
		return nil, unlessEOF(err)
	}
	return s.value()
}

func (s *scanner) value() ([]byte, error) {
	text, err := s.peek()
	if err != nil {
		return nil, err
	}
	// Most values fill their line, and this check is several times faster than the decoder.
	if line, _, _ := bytes.Cut(text, []byte("\n")); line[0] == '{' && fastjson.Valid(line) {
		_, _ = s.text.Discard(len(line)) // it has been peeked, and has no line end
		return bytes.TrimSpace(line), nil
	}
	var value json.RawMessage
	feed := &feed{scanner: s}
	decoder := json.NewDecoder(feed)
	if err := decoder.Decode(&value); err != nil {
		return nil, explainSyntax(err)
	}
	s.discard(feed.lent[:len(feed.lent)-(feed.bytes-int(decoder.InputOffset()))])
	if !bytes.ContainsAny(value, "\r\n") {
		return value, nil
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, value)
	return compact.Bytes(), err
}

// feed lends input to a decoder, which reads beyond its value. A piece is consumed only when the decoder wants the next.
type feed struct {
	*scanner
	lent  []byte
	bytes int
}

func (f *feed) Read(out []byte) (int, error) {
	f.discard(f.lent)
	if f.lent = nil; f.bytes >= EventBytes {
		return 0, errTooLarge
	}
	text, err := f.peek()
	f.lent = text[:copy(out, text[:min(len(text), EventBytes-f.bytes)])]
	f.bytes += len(f.lent)
	return len(f.lent), err
}

// quotedCharacter is left out of a syntax error, since it may be part of a secret.
var quotedCharacter = regexp.MustCompile(` '(\\.|[^'])+'`)

func explainSyntax(err error) error {
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON breaks off; each event must be whole")
	case isSyntax:
		return fmt.Errorf("not valid JSON at byte %d of the event: %s", syntax.Offset,
			strings.Replace(syntax.Error(), quotedCharacter.FindString(syntax.Error()), "", 1))
	}
	return err
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
