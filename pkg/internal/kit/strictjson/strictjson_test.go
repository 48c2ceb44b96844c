package strictjson_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/parley"
)

func TestMistakesNameTheirField(t *testing.T) {
	deep := strings.Repeat("[", 257) + strings.Repeat("]", 257)
	for text, want := range map[string]string{
		`{"ops": [{}, {"end": {"handel": "h"}}]}`: "ops[1].end.handel: unknown field; the fields here are cleanup, discard, drain, error, handle, if_open, resend",
		`{"Lease": "l"}`:                     "Lease: unknown field",
		`{"lease": "a", "le\u0061se": "b"}`:  "lease: is given twice",
		`{"a.b\n": 1}`:                       `["a.b\n"]: unknown field`,
		`{"consumed": "1"}`:                  "consumed: must be a whole number",
		`{"consumed": 99999999999999999999}`: "consumed: must be a whole number in range",
		`{"ops": {}}`:                        "ops: must be a list",
		`{"ops": [null]}`:                    "ops[0]: must be an object",
		`{"next": {"lease_only": "yes"}}`:    "next.lease_only: must be true or false",
		`{"lease": "\udc00\ud800"}`:          "lease: has half of a",
		`{"ops": [{"put": {"if": 1}}]}`:      `ops[0].put.if: must be "absent"`,
		`{"lease": "a",}`:                    "not valid JSON at byte 15",
		"{\"lease\": \"\xe9\"}":              "not valid UTF-8",

		`{"ops": [{"put": {"item": ` + deep + `}}]}`: "ops[0].put.item: nests more than 256 deep",
	} {
		Contains(t, fmt.Sprint(strictjson.Decode([]byte(text), new(parley.CommitRequest))), want)
	}
}

func TestWhatOnlyLooksWrongIsTaken(t *testing.T) {
	var request parley.CommitRequest
	Check(t, strictjson.Decode([]byte(` { "lease" : "\\ud800 \ud83d\ude00 \"]\\" , "next" : null , "ops" : [ ] } `), &request))
	Equal(t, request, parley.CommitRequest{Lease: `\ud800 😀 "]\`, Ops: []parley.Op{}})
}

const everyKind = `{"lease": "\ud83d\ude00\\", "consumed": 1, "dry_run": true, "next": {"max": 2, "wait_seconds": 0.5}, "ops": [` +
	`{"send": {"handles": ["h"], "messages": [{"text": "t", "json": [{"a": "]"}], "base64": "AA==", "headers": {"a": "b"}}]}}, ` +
	`{"put": {"item": {}, "if": "absent"}}, {"state": {"value": 3}}, {"checkpoint": 4}]}`

// agreesWithEncodingJSON fails if Decode takes what encoding/json refuses, or gives another value.
func agreesWithEncodingJSON(t *testing.T, text string) (taken bool) {
	var got, want parley.CommitRequest
	if strictjson.Decode([]byte(text), &got) != nil {
		return false
	}
	if err := json.Unmarshal([]byte(text), &want); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q was taken, but encoding/json gives another value, or the error %v", text, err)
	}
	return true
}

func FuzzDecode(f *testing.F) {
	f.Add(everyKind)
	f.Fuzz(func(t *testing.T, text string) { agreesWithEncodingJSON(t, text) })
}

func TestOddValuesInEveryPlaceDecodeAsInEncodingJSON(t *testing.T) {
	Equal(t, agreesWithEncodingJSON(t, everyKind), true)
	odd := append(strings.Fields(`null true tru nul 0 -0 - 01 1. .1 1.0 1e2 1e 1e999 +1 9223372036854775807 9223372036854775808
		-9223372036854775809 18446744073709551617 25000000000000000000 -25000000000000000000 "" "1" "AA" "AB==" "AA==AA==" "A\nA==" "\u0041A==" "-_-_" "\x" "\u12" "\/" "\'"
		"\ud800" "é" [] [null] [1,] [,] {} {,} {"a":null} {"a":1,} {"a"} {1:1} , : " \ ] }`), "", " ", "\x00", "\f", "\"\t\"", "\"\x7f\"", "[ 1 ]")
	for start := range len(everyKind) + 1 {
		// The odd text goes between two bytes, in place of one, and in place of the value that starts there.
		ends := []int{start, min(start+1, len(everyKind))}
		if decoder := json.NewDecoder(strings.NewReader(everyKind[start:])); decoder.Decode(new(any)) == nil {
			ends = append(ends, start+int(decoder.InputOffset()))
		}
		for _, end := range ends {
			for _, text := range odd {
				agreesWithEncodingJSON(t, everyKind[:start]+text+everyKind[end:])
			}
		}
	}
}

func TestCountsAreCheckedBeforeAnythingIsDecoded(t *testing.T) {
	most := strictjson.Counts{Elements: 3, Members: 2}
	for text, want := range map[string]string{
		`{"ops": [{}, {}, {}, {}]}`:                                                     "ops: passes the limit of 3 list elements in all",
		`{"ops": [{}, {"send": {"messages": [{}, {}]}}]}`:                               "ops[1].send.messages: passes the limit of 3 list elements",
		`{"Ops": [{}, {}, {}, {}]}`:                                                     "Ops: unknown field",
		`{"ops": [{"send": {"messages": [{"headers": {"a": "", "b": "", "c": ""}}]}}]}`: "headers: passes the limit of 2 entries",
	} {
		var request parley.CommitRequest
		Contains(t, fmt.Sprint(strictjson.DecodeAtMost([]byte(text), &request, most)), want)
		Equal(t, request.Ops, nil)
	}
	Check(t, strictjson.DecodeAtMost([]byte(`{"ops": [{}, {}, {"put": {"item": {"a": [1, 2, 3, 4], "b": 1, "c": 1}}}]}`), new(parley.CommitRequest), most))
}
