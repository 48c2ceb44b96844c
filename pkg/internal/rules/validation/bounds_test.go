package validation_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/rules/validation"
)

// filterSchema is a tree of and, or and numbers. Each branch descends, whatever its op is.
func filterSchema(root, branch, reference string) string {
	node := `{"type": "object", "properties": {"op": {"const": %q}, "args": {"type": "array", "items": ` + reference + `}}` + branch + `}`
	return fmt.Sprintf(`{`+root+`"oneOf": [`+node+`, `+node+`, {"type": "number"}]}`, "and", "or")
}

func filter(depth int, leaf string) string {
	return strings.Repeat(`{"op": "or", "args": [`, depth) + leaf + strings.Repeat("]}", depth)
}

func schemaCheck(t *testing.T, schema string) validation.Check {
	t.Helper()
	return Must(validation.Compile(validation.JSONSchema, []byte(schema)))(t)
}

func TestARecursiveSchemaChecksADeepBody(t *testing.T) {
	for _, schema := range []string{
		filterSchema("", "", `{"$ref": "#"}`),
		filterSchema("", `, "unevaluatedProperties": false`, `{"$ref": "#"}`),
		filterSchema(`"$schema": "http://json-schema.org/draft-07/schema#", `, "", `{"$ref": "#"}`),
	} {
		check := schemaCheck(t, schema)
		var concurrently sync.WaitGroup
		for _, depth := range []int{1, 20, 24, 127} {
			concurrently.Go(func() {
				if err := check([]byte(filter(depth, "1"))); err != nil {
					t.Errorf("%d deep: %v", depth, err)
				}
			})
		}
		concurrently.Wait()
		Contains(t, fmt.Sprint(check([]byte(filter(24, `"oops"`)))), strings.Repeat("/args/0", 24)+"': got string")
		Contains(t, fmt.Sprint(check([]byte(filter(127, `"oops"`)))), "/args/0")
	}
}

func TestValidationThatCannotBeShortenedIsRefusedAtItsLimit(t *testing.T) {
	doubling := `"d0": {}`
	for i := range 40 {
		doubling += fmt.Sprintf(`, "d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i+1, i)
	}
	// Only the dynamic scope leads to the subschema "hidden".
	hidden := `{"$ref": "list", "$defs": {"list": {"$id": "list", "items": {"$dynamicRef": "#n"}, "$defs": {"any": {"$dynamicAnchor": "n"}}},
		"hid/den ~%": {"$dynamicAnchor": "n", "allOf": [{"items": {"$dynamicRef": "#n"}}, {"items": {"$dynamicRef": "#n"}}]}}}`
	dynamic := filterSchema(`"$dynamicAnchor": "n", `, "", `{"$dynamicRef": "#n"}`)
	for schema, body := range map[string]string{
		dynamic: filter(60, "1"),
		hidden:  strings.Repeat("[", 60) + strings.Repeat("]", 60),

		`{"not": {"$ref": "#/$defs/d40"}, "$defs": {` + doubling + `}}`: "1",
		`{"items": {"enum": [` + strings.Repeat("1, ", 5000) + `2]}}`:   "[" + strings.Repeat("2,", 5000) + "2]",
	} {
		Contains(t, fmt.Sprint(schemaCheck(t, schema)([]byte(body))), "steps, the limit for its size")
	}
	check := schemaCheck(t, dynamic)
	Equal(t, check([]byte(filter(60, "1"))) != nil, true)
	Check(t, check([]byte(filter(5, "1"))))
	tree := `{"$dynamicAnchor": "n", "properties": {"args": {"items": {"$dynamicRef": "#n"}}}}`
	Check(t, schemaCheck(t, tree)([]byte(filter(127, "1"))))
}

func TestManyFailuresAreNotAllKept(t *testing.T) {
	check := schemaCheck(t, `{"type": "array", "items": {"$ref": "#"}}`)
	body := strings.Repeat("[", 250) + strings.Repeat("0,", 20_000) + "0" + strings.Repeat("]", 250)
	Contains(t, fmt.Sprint(check([]byte(body))), "/0/0': got number, want array")
	// The branches that valid items do not match must not crowd out the one failure.
	check = schemaCheck(t, `{"items": {"anyOf": [{"type": "string"}, {"type": "number"}]}}`)
	Contains(t, fmt.Sprint(check([]byte("["+strings.Repeat("0,", 5000)+"null]"))), "'/5000': got null")
}

func TestUniqueItemsThatDifferOnlyInSigns(t *testing.T) {
	vectors := make([]string, 1<<14)
	for i := range vectors {
		vectors[i] = "[" + strings.NewReplacer("0", "-1,", "1", "1,").Replace(fmt.Sprintf("%014b", i)) + "1]"
	}
	check := schemaCheck(t, `{"uniqueItems": true}`)
	Check(t, check([]byte("["+strings.Join(vectors, ",")+"]")))
	Contains(t, fmt.Sprint(check([]byte(`["1", 1, {"a": [1.0], "b": null}, {"b": null, "a": [1e0]}]`))), "items at 2 and 3 are equal")
}

func randomValue(random *rand.Rand, depth int) any {
	switch choice := random.IntN(8); {
	case depth == 0 || choice < 2:
		return []any{nil, true, 1, 2.5, "a", "b", []any{}}[random.IntN(7)]
	case choice < 5:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1), randomValue(random, depth-1)}[random.IntN(3):]
	}
	return map[string]any{"a": randomValue(random, depth-1), []string{"b", "c"}[random.IntN(2)]: randomValue(random, depth-1)}
}

func randomSchema(random *rand.Rand, depth int) any {
	if depth == 0 {
		return json.RawMessage([]string{`true`, `false`, `{"$ref": "#"}`, `{"$ref": "#"}`, `{"type": ["object", "array"]}`, `{"const": "a"}`,
			`{"required": ["b"]}`, `{"uniqueItems": true}`, `{"minimum": 2}`}[random.IntN(9)])
	}
	schema, inner := map[string]any{}, func() any { return randomSchema(random, random.IntN(depth)) }
	keywords := strings.Fields(`not if then else items contains additionalProperties unevaluatedProperties unevaluatedItems propertyNames
		allOf anyOf oneOf prefixItems properties patternProperties dependentSchemas dependencies`)
	for range 3 {
		switch i := random.IntN(len(keywords)); {
		case i < 10:
			schema[keywords[i]] = inner()
		case i < 14:
			schema[keywords[i]] = []any{inner(), inner()}
		default:
			schema[keywords[i]] = map[string]any{"a": inner(), "b": inner()}
		}
	}
	return schema
}

func TestGuardsChangeNoVerdict(t *testing.T) {
	random, verdicts := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	parse := func(text []byte) any { return Must(jsonschema.UnmarshalJSON(strings.NewReader(string(text))))(t) }
	for range 400 {
		schema, compiler := Must(json.Marshal(randomSchema(random, 3)))(t), jsonschema.NewCompiler()
		Check(t, compiler.AddResource("parley:///plain.json", parse(schema)))
		plain, guarded := Must(compiler.Compile("parley:///plain.json"))(t), schemaCheck(t, string(schema))
		for range 15 {
			body := Must(json.Marshal(randomValue(random, 4)))(t)
			valid := plain.Validate(parse(body)) == nil
			Equal(t, guarded(body) == nil, valid, string(schema), string(body))
			verdicts[valid]++
		}
	}
	Equal(t, min(verdicts[true], verdicts[false]) > 1000, true, verdicts)
}
