// Package validation checks message bodies. Nothing in it reads a file or a URL.
package validation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
)

// Mode is how a message type checks its bodies.
type Mode string

// The modes.
const (
	None          Mode = "none"
	Empty         Mode = "empty"
	JSON          Mode = "json"
	JSONSchema    Mode = "json_schema"
	WellFormedXML Mode = "well_formed_xml"
)

// Check returns why a body is not valid, or nil.
type Check func(body []byte) error

// Compile returns the check for a mode. Schema is used by JSONSchema only.
func Compile(mode Mode, schema json.RawMessage) (Check, error) {
	switch mode {
	case "", None:
		return func([]byte) error { return nil }, nil
	case Empty:
		return checkEmpty, nil
	case JSON:
		return func(body []byte) error { _, err := jsonText(body); return err }, nil
	case JSONSchema:
		check, err := compileSchema(schema)
		if err != nil {
			return nil, err
		}
		return fewLargeAtOnce(check), nil
	case WellFormedXML:
		return fewLargeAtOnce(checkXML), nil
	case "valid_xml", "xsd", "xml_schema":
		return nil, errors.New("XSD validation is not supported; use well_formed_xml")
	}
	return nil, fmt.Errorf("%q is not one of none, empty, json, json_schema and well_formed_xml", mode)
}

// A parsed body can take fifty times its own size, so a process parses only two large ones at a time.
const largeBody = 256 << 10

var largeBodies = make(chan struct{}, 2)

func fewLargeAtOnce(check Check) Check {
	return func(body []byte) error {
		if len(body) > largeBody {
			largeBodies <- struct{}{}
			defer func() { <-largeBodies }()
		}
		return check(body)
	}
}

// Number is Service Broker's error number for a body that fails the mode.
func (m Mode) Number() int {
	if m == Empty {
		return errnum.BodyNotEmpty
	}
	return errnum.BodyInvalid
}

func checkEmpty(body []byte) error {
	if len(body) > 0 {
		return fmt.Errorf("it must be empty and has %d bytes", len(body))
	}
	return nil
}

func jsonText(body []byte) ([]byte, error) {
	text, err := textfile.Decode(body)
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("it is empty, which is not JSON")
	case !utf8.Valid(text):
		return nil, errors.New("it is not valid UTF-8")
	}
	if err := strictjson.CheckNesting(text); err != nil {
		return nil, err
	}
	if !json.Valid(text) {
		return nil, fmt.Errorf("it is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	return text, nil
}
