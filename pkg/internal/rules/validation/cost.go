package validation

import (
	"encoding/json"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// What takes about as long as one step.
const (
	membersPerStep  = 8
	copiedPerStep   = 1024
	searchedPerStep = 32
)

// cost is the work that a schema's own keywords do, beyond the one step that any schema takes.
type cost struct {
	// fixed is for the values and names that the schema lists.
	fixed int
	// patterns are matched against each name of an object.
	patterns int
	// searches is set if a string is read, and compares if all of a list is.
	searches, compares bool
}

func costOf(s *jsonschema.Schema) cost {
	c := cost{
		fixed:    (len(s.Required) + len(s.Dependencies) + len(s.DependentRequired) + len(s.DependentSchemas)) / membersPerStep,
		patterns: len(s.PatternProperties),
		searches: s.Pattern != nil || s.Format != nil || s.MinLength != nil || s.MaxLength != nil,
		compares: s.UniqueItems,
	}
	if s.Const != nil {
		c.fixed += sizeOf(*s.Const) - 1
	}
	if s.Enum != nil {
		// Strings compare quickly, and numbers as fractions.
		texts := 0
		for _, listed := range s.Enum.Values {
			if _, isText := listed.(string); isText {
				texts++
			} else {
				c.fixed += sizeOf(listed)
			}
		}
		c.fixed += texts / (4 * membersPerStep)
	}
	return c
}

func (c cost) of(value any) int {
	steps := c.fixed + lengthOf(value)/membersPerStep
	switch value := value.(type) {
	case string:
		if steps += len(value) / copiedPerStep; c.searches {
			steps += len(value) / searchedPerStep
		}
	case json.Number:
		steps += c.fixed * (len(value) / searchedPerStep)
	case []any:
		if c.compares {
			steps += sizeOf(value)
		}
	case map[string]any:
		if c.patterns > 0 {
			for name := range value {
				steps += c.patterns * (1 + len(name)/searchedPerStep)
			}
		}
	}
	return steps
}

// lengthOf is 0 for a value that is no object or list.
func lengthOf(value any) int {
	switch value := value.(type) {
	case []any:
		return len(value)
	case map[string]any:
		return len(value)
	}
	return 0
}

// sizeOf is the steps that it takes to compare a value with all that it holds.
func sizeOf(value any) int {
	size := 1
	switch value := value.(type) {
	case string:
		size += len(value) / copiedPerStep
	case []any:
		for _, element := range value {
			size += sizeOf(element)
		}
	case map[string]any:
		for name, member := range value {
			size += len(name)/copiedPerStep + sizeOf(member)
		}
	}
	return size
}
