package image

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

const everyKind = ` { "a" : -1.5e3 ,"b\"\u0041\\":"}\\\",","":{"c":[1,{"d":"]"}]},
"e":[ ],"f":null}`

func agreesWithEncodingJSON(t *testing.T, text string) {
	got, want := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for _, column := range Parse([]byte(text)) {
		if got[string(column.Name)] = column.Value; len(column.Value) == 0 {
			t.Errorf("%q has an empty value", text)
		}
	}
	if utf8.ValidString(text) && json.Unmarshal([]byte(text), &want) == nil && want != nil && !reflect.DeepEqual(got, want) {
		t.Errorf("%q gives %s, and not %s", text, got, want)
	}
}

func TestColumnsAreThoseOfEncodingJSON(t *testing.T) {
	for at := range len(everyKind) {
		for _, odd := range append(strings.Fields(`0 , : " \ [ ] { } \ud800 é`), "", " ", "\r") {
			agreesWithEncodingJSON(t, everyKind[:at]+odd)
			agreesWithEncodingJSON(t, everyKind[:at]+odd+everyKind[at:])
			agreesWithEncodingJSON(t, everyKind[:at]+odd+everyKind[at+1:])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKind)
	f.Fuzz(agreesWithEncodingJSON)
}
