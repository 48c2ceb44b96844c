package secrets_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

func TestEveryOtherByteOfAnImageStays(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var file string
	var want []string
	for _, c := range [][2]string{
		{`{"card":1,"z":1.10,"a":"\u00e9<"}`, `{"z":1.10,"a":"\u00e9<"}`},
		{`{ "a" : 1e3 , "card" : [1, {"x":"}"}] , "z":{"card": 2} }`, `{ "a" : 1e3 , "z":{"card": 2} }`},
		{`{"a,b":9007199254740993,"card":null}`, `{"a,b":9007199254740993}`},
		{`{"card":"x", "a,b":1}`, `{ "a,b":1}`},
		{`{"card":"x"}`, `{}`},
		{`{"a\\":"\\","b":{},"\ud800é\"":"\",\"","card":"\\\""}`, `{"a\\":"\\","b":{},"\ud800é\"":"\",\""}`},
		{`{"c\u0061rd":1,"CARD":2,"a":3,"card":4}`, `{"a":3}`},
	} {
		file, want = file+event("t", c[0], c[0]), append(want, c[1]+">"+c[1])
	}
	r.ship(file+event("other", "", `{"card": 5}`), 8, "exclude t.card")
	Equal(t, r.rows(), append(want, `>{"card": 5}`))
}

func TestEqualValuesHashEquallyHoweverTheyAreSpelled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var file string
	var want []string
	for i, spellings := range [][]string{
		{`"é/"`, `"\u00e9\/"`}, {`"É/"`}, {`1.5`, `1.50`, `15e-1`, `0.15E+1`}, {`-1.5`}, {`"1.5"`}, {`1500`, `1.5e3`}, {`0`, `-0.0`, `0e9`},
		{`9007199254740993`}, {`9007199254740992`}, {`1e99999999999999999999`}, {`{"a":1,"b":[null]}`, `{ "b":[ null ], "a":1.0 }`},
		{`["a","b"]`}, {`["b","a"]`}, {`["ab"]`}, {`true`}, {`false`}, {`""`},
	} {
		for _, value := range spellings {
			file, want = file+event("t", "", `{"v": `+value+` }`), append(want, fmt.Sprintf(`>{"v": #%d }`, i+1))
		}
	}
	r.ship(file, int64(len(want)), "hash t.v")
	r.ship(event("u", `{"w":null}`, `{"w":1.5}`), 1, "hash u.w")
	Equal(t, r.rows(), append(want, `{"w":null}>{"w":#3}`))
}

func TestAHashIsAnHMACUnderTheKeyOfItsSource(t *testing.T) {
	t.Parallel()
	r, keys := newRig(t), map[string]bool{}
	for _, source := range []string{"shop", "erp"} {
		rules := Must(secrets.Open(t.Context(), r.Child.Shipper(source), r.options("hash t.v").Rules))(t)
		change := audit.Change{Table: "t", After: []byte(`{"v":{"b":[1.50,null,true],"a":"é"}}`)}
		Check(t, rules.Apply(&change))
		mac := hmac.New(sha256.New, rules.Secret())
		mac.Write([]byte("{s1:as2:és1:b[n15e-1;-true]}"))
		Equal(t, string(change.After), fmt.Sprintf(`{"v":"hmac:%x"}`, mac.Sum(nil)))
		keys[string(rules.Secret())] = true
	}
	Equal(t, len(keys), 2)
}

func TestTheKeyComesFromTheLastImageAndIsHashedLikeIt(t *testing.T) {
	fromFileAndPipe(t, func(t *testing.T, r rig) {
		row := func(line int) string { return fmt.Sprintf(`{"Email":%q,"n":0,"line":%d}`, email, line) }
		r.ship(event("t", "", row(1))+event("t", row(1), row(2)), 2, "key t.line,t.email", "hash t.email")
		r.ship(event("t", row(2), "")+event("t", `{"line":3}`, "")+event("u", "", `{"line":1}`), 3)
		r.ship(event("t", "", row(4)), 1, "key sales.t.n")
		r.ship(event("t", "", row(5)), 1, "lift-key sales.t.n")
		Equal(t, r.rows(), []string{
			`>{"Email":#1,"n":0,"line":1} {"Email":#1,"line":1}`,
			`{"Email":#1,"n":0,"line":1}>{"Email":#1,"n":0,"line":2} {"Email":#1,"line":2}`,
			`{"Email":#1,"n":0,"line":2}> {"Email":#1,"line":2}`,
			`{"line":3}>`, `>{"line":1}`, `>{"Email":#1,"n":0,"line":4} {"n":0}`, `>{"Email":#1,"n":0,"line":5}`,
		})
	})
}

func TestStatementsLeaveTheOriginAndOraclesUserIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	with := func(line, members string) string { return strings.Replace(line, `"db"`, members+`,"db"`, 1) }
	r.ship(with(event("log", "", `{}`), `"query":"DELETE FROM log"`), 1)
	r.ship(with(customers(1, 1), `"query":null`)+with(event("log", "", `{}`), `"redo_sql":"x","user_name":"SCOTT","query":"x"`), 2,
		"exclude customers.card")
	var got []string
	for _, row := range r.Rows(reading.Query{}) {
		members, _, _ := strings.Cut(string(row.Origin), `,"db"`)
		got = append(got, row.User+members)
	}
	Equal(t, got, []string{`{"query":"DELETE FROM log"`, `{"query":null`, `SCOTT{"user_name":"SCOTT"`})
}

func TestNamesAreRead(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]string{
		"":                              "[]",
		" a.b , c.d.e ,":                "[a|b c.d|e]",
		"[dbo].[Order Lines].[a.b]":     "[dbo.Order Lines|a.b]",
		"`db`.order lines.名":            "[db.order lines|名]",
		`t."a,""b""",t.c`:               `[t|a,"b" t|c]`,
		"card":                          "not a list",
		"t.":                            "not a list",
		".c":                            "not a list",
		"t.a,b":                         "not a list",
		`t."a`:                          "not a list",
		"t." + strings.Repeat("c", 600): "over 512 bytes",
		"t.\xff":                        "not UTF-8",
	} {
		names, err := secrets.ParseNames(list)
		got := []string{}
		for _, name := range names {
			got = append(got, name.Table+"|"+name.Column)
			again := Must(secrets.ParseNames(name.String()))(t)
			Equal(t, [2]string{again[0].Table, again[0].Column}, [2]string{name.Table, name.Column})
		}
		Contains(t, fmt.Sprint(got, err), want)
	}
}

func FuzzWithout(f *testing.F) {
	for _, seed := range []string{`{}`, `{"a":1}`, ` { "a" : [1] , "b":"," } `, `{"b":1,"a":2,"\u0061":3}`, `{"a":1`, `[]`,
		`{"b":{},"c":[{},[],"a"],"a":{"a":[]}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got map[string]json.RawMessage
		rest, err := secrets.Without(text, "a")
		if json.Unmarshal(text, &want) != nil || want == nil {
			return
		}
		Check(t, err)
		Check(t, json.Unmarshal(rest, &got))
		maps.DeleteFunc(got, func(name string, value json.RawMessage) bool {
			return strings.EqualFold(name, "a") && string(value) == "null"
		})
		maps.DeleteFunc(want, func(name string, _ json.RawMessage) bool { return strings.EqualFold(name, "a") })
		Equal(t, got, want)
	})
}
