package validation

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	schemaURL = "parley:///schema.json"
	blankURL  = "parley:///blank.json"
)

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to itself; put what it needs under $defs")
}

// newEvaluator compiles a schema and puts a guard before each of its subschemas.
func newEvaluator(document any) (*evaluator, error) {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	// Draft 6 has the fewest keywords for the library to go through before it reaches a guard.
	blankDocument := map[string]any{"$schema": "http://json-schema.org/draft-06/schema#"}
	if err := errors.Join(compiler.AddResource(schemaURL, document), compiler.AddResource(blankURL, blankDocument)); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, err
	}
	blank, err := compiler.Compile(blankURL)
	if err != nil {
		return nil, err
	}
	g := guarding{evaluator: &evaluator{root: root}, blank: blank, costs: map[*jsonschema.Schema]cost{}}
	g.visit(root)
	// A $dynamicRef can lead to a subschema that no keyword names.
	for _, pointer := range dynamicAnchors(document, nil) {
		if anchored, err := compiler.Compile(schemaURL + "#" + pointer); err == nil {
			g.visit(anchored)
		}
	}
	return g.evaluator, nil
}

type guarding struct {
	*evaluator
	blank *jsonschema.Schema
	// costs has each schema that has been visited.
	costs map[*jsonschema.Schema]cost
}

func (g guarding) visit(s *jsonschema.Schema) {
	if _, visited := g.costs[s]; visited || s == nil {
		return
	}
	g.costs[s] = costOf(s)
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, append(s.Extensions, uniqueItems{})
	}
	// The library looks for anchors in these two targets, so they stay in place.
	g.dynamic = g.dynamic || s.RecursiveRef != nil || s.DynamicRef != nil
	if g.visit(s.RecursiveRef); s.DynamicRef != nil {
		g.visit(s.DynamicRef.Ref)
	}
	g.guardAll(false, &s.Ref, &s.Not, &s.If, &s.Then, &s.Else, s.AllOf, s.AnyOf, s.OneOf, s.DependentSchemas, s.Dependencies)
	g.guardAll(true, &s.PropertyNames, s.Properties, s.PatternProperties, &s.AdditionalProperties, &s.UnevaluatedProperties,
		&s.Contains, &s.Items, &s.AdditionalItems, s.PrefixItems, &s.Items2020, &s.UnevaluatedItems)
}

// guardAll replaces the subschemas in the keywords, which come in many shapes.
func (g guarding) guardAll(descends bool, keywords ...any) {
	for _, keyword := range keywords {
		switch keyword := keyword.(type) {
		case **jsonschema.Schema:
			*keyword = g.guarded(*keyword, descends)
		case []*jsonschema.Schema:
			for i := range keyword {
				keyword[i] = g.guarded(keyword[i], descends)
			}
		case map[string]*jsonschema.Schema:
			for name, s := range keyword {
				keyword[name] = g.guarded(s, descends)
			}
		case map[jsonschema.Regexp]*jsonschema.Schema:
			for pattern, s := range keyword {
				keyword[pattern] = g.guarded(s, descends)
			}
		case map[string]any:
			for name, member := range keyword {
				g.guardAll(descends, &member)
				keyword[name] = member
			}
		case *any:
			if s, ok := (*keyword).(*jsonschema.Schema); ok {
				*keyword = g.guarded(s, descends)
			} else {
				g.guardAll(descends, *keyword)
			}
		}
	}
}

func (g guarding) guarded(s *jsonschema.Schema, descends bool) *jsonschema.Schema {
	if s == nil {
		return nil
	}
	g.visit(s)
	standIn := *g.blank
	standIn.Location = s.Location
	standIn.Extensions = []jsonschema.SchemaExt{guard{g.evaluator, s, g.costs[s], descends}}
	return &standIn
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// dynamicAnchors returns the JSON pointer of each object with a $dynamicAnchor.
func dynamicAnchors(value any, path []string) (pointers []string) {
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			pointers = append(pointers, dynamicAnchors(element, append(path, "/"+strconv.Itoa(i)))...)
		}
	case map[string]any:
		if _, anchored := value["$dynamicAnchor"].(string); anchored {
			pointers = append(pointers, strings.Join(path, ""))
		}
		for name, member := range value {
			pointers = append(pointers, dynamicAnchors(member, append(path, "/"+url.PathEscape(pointerEscapes.Replace(name))))...)
		}
	}
	return pointers
}
