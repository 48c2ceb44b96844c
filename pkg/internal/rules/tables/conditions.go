package tables

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// maxCompared keeps a condition within the 4 KB of a DynamoDB expression.
const maxCompared = 100

// Unmet says how a JSON value, nil if there is none, fails a condition, or returns "".
func Unmet(condition *parley.Condition, current json.RawMessage) (string, error) {
	wanted, err := CheckCondition(condition)
	switch {
	case err != nil || condition == nil:
		return "", err
	case condition.Absent && current != nil:
		return "already exists", nil
	case condition.Absent:
		return "", nil
	case current == nil:
		return "does not exist", nil
	}
	attributes, _ := parseStored("", current) // a value that is no object has no attributes
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if value, ok := attributes[name]; !ok || !equal(value, wanted[name]) {
			return fmt.Sprintf("has a different %s", refuse.Quote(name)), nil
		}
	}
	return "", nil
}

// CheckCondition refuses a malformed condition, and returns the attributes that it compares.
func CheckCondition(condition *parley.Condition) (map[string]any, error) {
	if condition == nil {
		return nil, nil
	}
	if _, err := condition.MarshalJSON(); err != nil {
		return nil, refuse.Malformed("if: %v", err)
	}
	if condition.Equals == nil {
		return nil, nil
	}
	wanted, err := parseObject("if.equals", condition.Equals)
	if err == nil && (len(wanted) == 0 || len(wanted) > maxCompared) {
		err = refuse.Malformed("if.equals: needs from 1 to %d attributes", maxCompared)
	}
	return wanted, err
}

func parseObject(field string, text json.RawMessage) (map[string]any, error) {
	if len(text) > limits.ItemBytes {
		return nil, refuse.With(parley.ErrTooLarge, "%s: has %d bytes and the limit is %d", field, len(text), limits.ItemBytes)
	}
	return parseStored(field, text)
}

// parseStored takes any size, since an item of a user's DynamoDB table can be larger than one that a commit may write.
func parseStored(field string, text json.RawMessage) (map[string]any, error) {
	// This decoder is several times quicker than encoding/json, and has no limit of its own on nesting.
	if strictjson.CheckNesting(text) != nil {
		return nil, refuse.With(parley.ErrTooLarge, "%s: an item nests at most %d deep", field, itemNesting)
	}
	var object map[string]any
	if rest, err := fastjson.Parse(text, &object, fastjson.UseNumber); err != nil || object == nil || len(rest) > 0 {
		return nil, refuse.Malformed("%s: must be a JSON object", field)
	}
	return object, nil
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case json.Number:
		other, ok := b.(json.Number)
		return ok && parseDecimal(a) == parseDecimal(other)
	case []any:
		other, ok := b.([]any)
		return ok && slices.EqualFunc(a, other, equal)
	case map[string]any:
		other, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, other, equal)
	}
	return a == b
}
