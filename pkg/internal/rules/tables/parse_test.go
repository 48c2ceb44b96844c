package tables

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestItemsParseAsInEncodingJSON(t *testing.T) {
	const item = ` {"a": [1.50, -2e+3, null, {"b": true}, []], "a\u0041": "é\n\ud83d\ude00", "c": {}, "c": {"d": 25000000000000000000}} `
	odd := append(strings.Fields(`0 - . e , : " \ [ ] { } null \ud800 \u12 {}`), "", " ", "\t", "\f", "\x00", "\xff")
	for at := range len(item) {
		for _, inserted := range odd {
			for _, text := range []string{item[:at] + inserted + item[at:], item[:at] + inserted + item[at+1:], item[:at] + inserted} {
				var want map[string]any
				if decoder := json.NewDecoder(strings.NewReader(text)); json.Valid([]byte(text)) {
					decoder.UseNumber()
					_ = decoder.Decode(&want) // it stays nil for what is no object
				}
				if got, err := parseStored("item", []byte(text)); !reflect.DeepEqual(got, want) || (err == nil) != (want != nil) {
					t.Errorf("%q gives %v and %v, and not %v", text, got, err, want)
				}
			}
		}
	}
}
