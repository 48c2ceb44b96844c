package strictjson_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/parley"
)

func TestMistakesNameTheirField(t *testing.T) {
	deep := strings.Repeat("[", 257) + strings.Repeat("]", 257)
	for text, want := range map[string]string{
		`{"ops": [{}, {"end": {"handel": "h"}}]}`: "ops[1].end.handel: unknown field; the fields here are cleanup, discard, drain, error, handle, resend",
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

func FuzzDecode(f *testing.F) {
	f.Add(`{"lease": "\ud83d\ude00\\", "ops": [{"send": {"messages": [{"json": [{"a": "]"}], "base64": "AA==", "headers": {"a": "b"}}]}}, {"put": {"if": "absent"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if strictjson.Decode([]byte(text), new(parley.CommitRequest)) != nil {
			return
		}
		lenient := json.NewDecoder(strings.NewReader(text))
		lenient.DisallowUnknownFields()
		Check(t, lenient.Decode(new(parley.CommitRequest)))
	})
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
