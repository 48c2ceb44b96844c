package catalogfile_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func read(name, text string) (*catalogfile.File, error) {
	return catalogfile.ReadFrom(name, strings.NewReader(text))
}

// mistakeIn is the error of reading a file and applying it to a new instance.
func mistakeIn(t *testing.T, name, text string) error {
	file, err := read(name, text)
	if err != nil {
		return err
	}
	_, _, err = Must(catalog.Load(catalog.BuiltIn()))(t).Apply(file.Document, parley.ApplyOptions{}, time.Time{})
	return file.Explain(err)
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	want := catalog.Document{Queues: []catalog.Queue{{Name: "café", Status: "off"}, {Name: "2030", Status: "off", Retention: true}}}
	for name, text := range map[string]string{
		"block.yaml":   "# shop\n---\nqueues:\n- name: café  # first\n  status: off\n\n- name: '2030'\n  status: off\n  retention: true\n...\n",
		"anchors.YML":  "%YAML 1.2\n---\nqueues:\n  - &first {name: café, status: off}\n  - <<: *first\n    name: \"2030\"\n    retention: True",
		"tight.yaml":   `{queues: [{name:café, status:off}, {name:"2030", status:off, retention:true}]}`,
		"catalog.JSON": "{\n\t\"queues\": [\n\t\t{\"name\": \"caf\\u00e9\", \"status\": \"off\"},\n{\"name\": \"2030\", \"status\": \"off\", \"retention\": true}]}\n\n",
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			for _, encoded := range Encodings(strings.ReplaceAll(text, "\n", lineEnd)) {
				Equal(t, Must(read(name, encoded))(t).Document, want)
			}
		}
	}
}

func TestMistakesShowFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "c.yaml:1: the file holds no catalog",
		"# only a comment\n":                   "c.yaml:1: the file holds no catalog",
		"null":                                 "c.yaml:1: the file holds no catalog",
		"- a\n":                                "c.yaml:1: must be an object",
		"queues: []\nqeues: []\n":              "c.yaml:2: qeues: unknown field",
		"queues: []\nqueues: []\n":             "c.yaml:2:",
		"queues:\n  - name: a\n  - name: 7\n":  "c.yaml:3: queues[1].name: must be a string",
		"queues:\n  - name: a\n  -\n":          "queues[1]: must be an object",
		"queues:\n\t- name: a\n":               "c.yaml:2:",
		"queues:\n  - name: caf\xe9\n":         "c.yaml:2: the text is not valid UTF-8",
		"queues:\n  - name:\u00a0a\n":          "c.yaml:2: YAML does not take a no-break space",
		"queues:\n  - *missing\n":              "c.yaml:2: unknown anchor 'missing'",
		"queues:\n  - name: !env X\n":          "c.yaml:2: YAML tags",
		"queues: []\n---\nservices: []\n":      "c.yaml:3: a catalog file holds one YAML document",
		"\nservices:\n  - name: S\n":           "c.yaml:3: services[0].queue: is required",
		"queues: &q [*q]":                      "c.yaml:1: the catalog is too large or too deep",
		"queues: " + strings.Repeat("[", 9999): "c.yaml:1: nests more than 256 deep",

		"contracts:\n  - name: C\n    messages:\n      DEFAULT: any\n      //a.b/c: any\n": `c.yaml:5: contracts[0].messages["//a.b/c"]: there is no`,
	} {
		Refused(t, mistakeIn(t, "c.yaml", text), parley.ErrInvalidCatalog, 0, want)
	}
	for text, want := range map[string]string{
		"null": "c.json:1: the file holds no catalog",
		" \n":  "c.json:1: the file holds no catalog",
		"{\n\"queues\": [\n{\"name\": \"a\"},\n]}":     "c.json:4: not valid JSON",
		"{\n\"queues\": [\n{\"nme\": \"a\"}]}":         "c.json:3: queues[0].nme: unknown field",
		"{\"queues\": [\n{\"name\":\n\n\"#a\"}]}":      "c.json:4: queues[0].name",
		"{\r\"queues\": [\r{\"nme\": \"a\"}]}":         "c.json:3:",
		"{\r\n\"queues\": [\r\n{\"nme\": \"a\"}\r\n]}": "c.json:3:",
	} {
		Refused(t, mistakeIn(t, "c.json", text), parley.ErrInvalidCatalog, 0, want)
	}
}

func TestFilesThatAreOrGrowTooLargeAreRefused(t *testing.T) {
	Contains(t, fmt.Sprint(ErrorOf(read("c.yaml", strings.Repeat("#", limits.CatalogBytes+1)))), "at most")
	for _, seed := range []string{"x", "|\n  " + strings.Repeat("x", 100_000)} {
		text := "a0: &a0 " + seed + "\n"
		for i := range 12 {
			text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
		}
		Refused(t, ErrorOf(read("c.yaml", text)), parley.ErrInvalidCatalog, 0, "once its aliases are expanded")
	}
}

func TestASmallFileTakesLittleMemory(t *testing.T) {
	var keys strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&keys, "  m%d: any\n", i)
	}
	longKey := `{"` + strings.Repeat("k ", 100) + `": `
	deep := `{"message_types": [{"schema": ` + strings.Repeat(longKey, 200) + "[" + strings.Repeat("1,", 30_000) + "1]" + strings.Repeat("}", 200) + `}]}`
	for name, text := range map[string]string{
		"a long key over a long list.yaml": strings.Repeat("k", 1000) + ":\n" + strings.Repeat("  - 1\n", 30_000),
		"a longer key.yaml":                strings.Repeat("k", 100_000) + ":\n" + strings.Repeat("  - 1\n", 30_000),
		"closed in comments.yaml":          strings.Repeat(strings.Repeat("[", 400)+" # "+strings.Repeat("]", 400)+"\n", 200),
		"many keys.yaml":                   "x:\n" + keys.String(),
		"long paths.yaml":                  "# not JSON\n" + deep,
		"long paths.json":                  deep,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(name, text)
		runtime.ReadMemStats(&after)
		Equal(t, err == nil, strings.HasSuffix(text, deep), name, err)
		Equal(t, after.TotalAlloc-before.TotalAlloc < 100<<20, true, name, after.TotalAlloc-before.TotalAlloc)
	}
}

func TestSchemaFilesAreInlinedRelativeToTheCatalog(t *testing.T) {
	directory := t.TempDir()
	withSchema := func(name, schema string) (*catalogfile.File, error) {
		path := filepath.Join(directory, "c.yaml")
		Check(t, os.WriteFile(filepath.Join(directory, "s.json"), []byte(schema), 0o600))
		Check(t, os.WriteFile(path, []byte("message_types:\n- name: T\n  validation: json_schema\n  schema: "+name), 0o600))
		return catalogfile.Read(path)
	}
	for _, schema := range Encodings(`{"maximum": 12345678901234567890}`) {
		Equal(t, string(Must(withSchema(`.\s.json`, schema))(t).Document.MessageTypes[0].Schema), `{"maximum": 12345678901234567890}`)
	}
	Refused(t, ErrorOf(withSchema("s.json", "{\n,}")), parley.ErrInvalidCatalog, 0, "s.json:2:")
	Refused(t, ErrorOf(withSchema("missing.json", "{}")), parley.ErrInvalidCatalog, 0, "c.yaml:4:", "missing.json")
}

func TestJSONIsReadUnderAnyName(t *testing.T) {
	Equal(t, Must(read("standard input", `{"queues": [{"name": "\ud83d\ude00"}]}`))(t).Document.Queues[0].Name, "😀")
}

func TestNumbersInYAMLKeepTheirDigits(t *testing.T) {
	file := Must(read("c.yaml", `message_types: [{name: T, schema: [123456789012345678901234567890, 0.10, 1e3, -1E-3, "1e3", '5', 1.2.3]}]`))(t)
	Equal(t, string(file.Document.MessageTypes[0].Schema), `[123456789012345678901234567890,0.10,1e3,-1E-3,"1e3","5","1.2.3"]`)
}

func FuzzParse(f *testing.F) {
	f.Add("queues:\n  - &a {name: q, status: off}\n  - <<: *a\n    name: |\n      r\nservices: [{name: S, queue: q}]\n")
	f.Add(`{"message_types": [{"name": "T", "validation": "json_schema", "schema": {"items": [1.5e3, null]}}], "routes": [{"name": "r"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"c.yaml", "c.json"} {
			// Parse, unlike Read, opens no file that the text names.
			file, err := catalogfile.Parse(name, []byte(text))
			if err == nil {
				_, _, err = Must(catalog.Load(catalog.BuiltIn()))(t).Apply(file.Document, parley.ApplyOptions{}, time.Time{})
				err = file.Explain(err)
			}
			if err != nil && (!errors.Is(err, parley.ErrInvalidCatalog) || !strings.HasPrefix(err.Error(), name+":")) {
				t.Fatalf("the error names no file: %v", err)
			}
		}
	})
}

func FuzzWrittenYAMLReadsBack(f *testing.F) {
	for _, text := range []string{"//shop/Order", "http://host.test:1/a", "a: b #c", "null", "1e3", "<<", `"'\`, "\x00\x1b\u0085\u2028\uFEFF😀", "", "a:/", "_1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text[:min(len(text), 200)], "?")
		want := catalog.Document{
			Contracts: []catalog.Contract{{Name: text, Messages: map[string]catalog.SentBy{text: catalog.Any}}},
			Services:  []catalog.Service{{Name: text, Contracts: []string{text, text}}},
		}
		var written bytes.Buffer
		Check(t, catalogfile.WriteYAML(&written, Must(json.Marshal(want))(t)))
		Equal(t, Must(catalogfile.Parse("c.yaml", written.Bytes()))(t).Document, want)
	})
}
