package validation

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// uniqueItems replaces the library's, whose hash ignores signs and brackets. It compares all pairs of items such as [1,-1] and [-1,1].
type uniqueItems struct{}

// Validate implements jsonschema.SchemaExt.
func (uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	first := map[[sha256.Size]byte]int{}
	var text []byte
	for i, item := range items {
		text = appendCanonical(text[:0], item)
		sum := sha256.Sum256(text)
		if earlier, seen := first[sum]; seen {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{earlier, i}})
			return
		}
		first[sum] = i
	}
}

// appendCanonical writes the same bytes for values that JSON Schema calls equal, and for no others.
func appendCanonical(text []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		text = append(append(strconv.AppendInt(append(text, '"'), int64(len(value)), 10), ':'), value...)
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(value)) // checkNumbers has passed it
		text = append(text, exact.RatString()...)
	case []any:
		text = append(text, '[')
		for _, element := range value {
			text = appendCanonical(text, element)
		}
		text = append(text, ']')
	case map[string]any:
		text = append(text, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			text = appendCanonical(appendCanonical(text, name), value[name])
		}
		text = append(text, '}')
	default:
		text = fmt.Append(text, value)
	}
	return append(text, ',')
}
