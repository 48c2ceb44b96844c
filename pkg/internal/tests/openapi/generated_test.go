package openapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/goccy/go-yaml"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/tools"
	"github.com/parleymq/parley/pkg/parley"
)

const root = "../../../.."

func TestOpenAPIDescribesAHandlersCallAndAnswer(t *testing.T) {
	callback := Must(loadSpec())(t).Paths.Value("/v1/catalog").Put.Callbacks["handler"].Value
	for _, item := range callback.Map() {
		sameShape(t, "a handler's call", item.Post.RequestBody.Value.Content["application/json"].Schema, reflect.TypeFor[parley.Batch]())
		sameShape(t, "a handler's answer", item.Post.Responses.Status(200).Value.Content["application/json"].Schema, reflect.TypeFor[parley.Answer]())
	}
	Equal(t, callback.Len(), 1)
}

// Generators make a field with a default required, and give an object that says nothing of its members none.
func TestNoSchemaMisleadsAGenerator(t *testing.T) {
	var visit func(at string, reference *openapi3.SchemaRef)
	visit = func(at string, reference *openapi3.SchemaRef) {
		if reference == nil || reference.Ref != "" {
			return
		}
		schema := reference.Value
		if schema.Default != nil {
			t.Errorf("%s: give the default in the description", at)
		}
		if schema.Type.Is("object") && len(schema.Properties) == 0 && schema.AdditionalProperties == (openapi3.AdditionalProperties{}) {
			t.Errorf("%s: add additionalProperties: true", at)
		}
		for name, property := range schema.Properties {
			visit(at+"."+name, property)
		}
		for _, inner := range slices.Concat(schema.OneOf, schema.AllOf, openapi3.SchemaRefs{schema.Items, schema.AdditionalProperties.Schema}) {
			visit(at, inner)
		}
	}
	for name, schema := range Must(loadSpec())(t).Components.Schemas {
		visit(name, schema)
	}
}

// examples are the docs' requests as JSON, by their TypeScript type.
type examples map[string][]string

var (
	curlCall = regexp.MustCompile(`curl \$api/(\S+) -d (?:'(.*?)'|"(.*)")`)
	opFlag   = regexp.MustCompile(`--op '(.*?)'`)
	block    = regexp.MustCompile("(?ms)^```(json|yaml)\n(.*?)^```")
)

const (
	catalogType = `Body<paths["/v1/catalog"]["put"]>`
	opType      = `components["schemas"]["Op"]`
	callType    = `components["schemas"]["Batch"]`
	answerType  = `components["schemas"]["HandlerAnswer"]`
)

func (e examples) add(kind, text string) { e[kind] = append(e[kind], text) }

func (e examples) addPage(t *testing.T, page string) {
	for _, match := range curlCall.FindAllStringSubmatch(page, -1) {
		e.add(fmt.Sprintf(`Body<paths["/v1/%s"]["post"]>`, match[1]), match[2]+strings.ReplaceAll(match[3], `\"`, `"`))
	}
	for _, match := range opFlag.FindAllStringSubmatch(page, -1) {
		e.add(opType, match[1])
	}
	for _, match := range block.FindAllStringSubmatch(page, -1) {
		switch text := match[2]; {
		case match[1] == "yaml":
			e.addIfCatalog(t, text)
		case strings.HasPrefix(text, `{"ops"`):
			e.add(answerType, text)
		case strings.HasPrefix(text, `{"queue"`):
			e.add(callType, text)
		}
	}
}

func (e examples) addIfCatalog(t *testing.T, text string) {
	var document map[string]any
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return
	}
	for key := range document {
		if Must(loadSpec())(t).Components.Schemas["Catalog"].Value.Properties[key] == nil {
			return
		}
	}
	e.add(catalogType, string(Must(json.Marshal(document))(t)))
}

func TestAGeneratedClientAcceptsTheDocsRequests(t *testing.T) {
	SkipIfShort(t, "it needs Node.js")
	found := examples{}
	for _, path := range Must(filepath.Glob(root + "/docs/*.md"))(t) {
		found.addPage(t, string(Must(os.ReadFile(path))(t)))
	}
	for _, path := range Must(filepath.Glob(root + "/examples/*/*.yaml"))(t) {
		found.addIfCatalog(t, string(Must(os.ReadFile(path))(t)))
	}
	for _, kind := range []string{catalogType, opType, callType, answerType, `Body<paths["/v1/send"]["post"]>`, `Body<paths["/v1/commit"]["post"]>`} {
		Equal(t, len(found[kind]) > 0, true, "the docs have an example of", kind)
	}
	program := `import type {components, paths} from "./parley";
type Body<Call extends {requestBody: {content: {"application/json": unknown}}}> = Call["requestBody"]["content"]["application/json"];
// @ts-expect-error: the types do refuse something
void ({max: 1} satisfies Body<paths["/v1/receive"]["post"]>);
`
	for _, kind := range slices.Sorted(maps.Keys(found)) {
		for _, text := range found[kind] {
			program += fmt.Sprintf("void (%s satisfies %s);\n", strings.ReplaceAll(text, "\n", " "), kind)
		}
	}
	directory, generator := t.TempDir(), Must(tools.OpenAPITypeScript.Path())(t)
	Check(t, os.WriteFile(filepath.Join(directory, "requests.ts"), []byte(program), 0o600))
	for _, args := range [][]string{
		{generator, Must(filepath.Abs(root + "/docs/openapi.yaml"))(t), "--output", "parley.d.ts"},
		{filepath.Join(filepath.Dir(generator), "tsc"), "--strict", "--noEmit", "--lib", "es2022", "requests.ts"},
	} {
		command := exec.CommandContext(t.Context(), Must(tools.Node.Path())(t), args...)
		command.Dir = directory
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s\n%s", filepath.Base(args[0]), err, output, program)
		}
	}
}
