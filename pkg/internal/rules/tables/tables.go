// Package tables holds the rules for items of application tables. They are DynamoDB's, wherever the items live.
package tables

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	keyValueBytes = 480
	itemNesting   = 32
)

// Key is the values of a table's leading key attributes.
type Key struct {
	// Parts order as the values do: numbers by value, and strings by their bytes.
	Parts []string
	// JSON is an object of just those attributes.
	JSON json.RawMessage
}

// KeyOfItem checks a whole item and returns its key.
func KeyOfItem(attributes []string, item json.RawMessage) (Key, error) {
	object, err := parseObject("item", item)
	if err == nil {
		err = checkValue("item", object, 0)
	}
	if err != nil {
		return Key{}, err
	}
	return keyIn("item", attributes, object)
}

// ParseKey reads an object that has the key attributes and no others.
func ParseKey(attributes []string, text json.RawMessage) (Key, error) {
	object, err := parseObject("key", text)
	if err == nil && len(object) > len(attributes) {
		err = refuse.Malformed("key: has more than the key attributes, which are %q", attributes)
	}
	if err != nil {
		return Key{}, err
	}
	return keyIn("key", attributes, object)
}

// ParseLeadingKey is ParseKey for an object that may leave out the second attribute.
func ParseLeadingKey(attributes []string, text json.RawMessage) (Key, error) {
	if object, _ := parseObject("key", text); len(object) == 1 {
		attributes = attributes[:1]
	}
	return ParseKey(attributes, text)
}

func keyIn(field string, attributes []string, object map[string]any) (Key, error) {
	var key Key
	only := map[string]any{}
	for _, attribute := range attributes {
		part, err := keyPart(strictjson.Member(field, attribute), object[attribute])
		if err != nil {
			return Key{}, err
		}
		key.Parts, only[attribute] = append(key.Parts, part), object[attribute]
	}
	var err error
	key.JSON, err = strictjson.Marshal(only)
	return key, err
}

func keyPart(path string, value any) (string, error) {
	switch value := value.(type) {
	case json.Number:
		return "n" + parseDecimal(value).sortable(), checkValue(path, value, 0)
	case string:
		if value == "" || len(value) > keyValueBytes ||
			strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == unicode.MaxRune }) {
			return "", refuse.Malformed("%s: a key attribute has 1 to %d bytes and no control character", path, keyValueBytes)
		}
		return StringPart(value), nil
	}
	return "", refuse.Malformed("%s: is a key attribute, so it must be a string or a number", path)
}

// StringPart is the key part of a string, or of the prefix of one.
func StringPart(text string) string { return "s" + text }

// NumberPart is the key part of a number, or false if the text is none that a key can hold.
func NumberPart(text string) (string, bool) {
	var number json.Number
	if strings.HasPrefix(text, `"`) || json.Unmarshal([]byte(text), &number) != nil || number == "" {
		return "", false
	}
	part, err := keyPart("", number)
	return part, err == nil
}

func checkValue(path string, value any, depth int) error {
	if depth > itemNesting {
		return refuse.With(parley.ErrTooLarge, "%s: an item nests at most %d deep", path, itemNesting)
	}
	switch value := value.(type) {
	case json.Number:
		if !parseDecimal(value).fits() {
			return refuse.Malformed("%s: a number has at most %d significant digits and lies between 1e-130 and 1e126; store it as a string",
				path, maxDigits)
		}
	case []any:
		for i, element := range value {
			if err := checkValue(strictjson.Element(path, i), element, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for name, member := range value {
			if name == "" {
				return refuse.Malformed("%s: an attribute's name cannot be empty", path)
			}
			if err := checkValue(strictjson.Member(path, name), member, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
