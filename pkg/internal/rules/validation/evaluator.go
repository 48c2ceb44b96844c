package validation

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// keptFailures bounds the failures that are kept for the report, and keptResults the cached results that have theirs.
	keptFailures = 100
	keptResults  = 100
	// worthCaching is the fewest steps for which a result is cached.
	worthCaching = 64
)

// unreported stands for a failure whose details were dropped.
var unreported = &jsonschema.ValidationError{}

// evaluator validates one body at a time, within a number of steps.
//
// The library has no limit of its own, and tries each branch of a oneOf afresh, which is exponential in the depth of a body
// under a recursive schema. So each subschema is put behind a guard, which counts steps, caches results and drops excess failures.
type evaluator struct {
	root *jsonschema.Schema
	// dynamic is set if a reference depends on the path to it, in which case no result is cached.
	dynamic bool

	stepsLeft int
	nested    int
	failures  int
	results   map[application]error
}

// application is a subschema applied to one object or list of a body.
type application struct {
	schema *jsonschema.Schema
	value  uintptr
}

func (e *evaluator) check(value any, steps int) error {
	e.stepsLeft, e.failures, e.results = steps, 0, map[application]error{}
	err := e.root.Validate(value)
	e.results = nil
	if e.stepsLeft < 0 {
		return fmt.Errorf("checking it against the schema takes more than %d steps, the limit for its size; "+
			"send less at a time, or let the schema choose its branches with if and then", steps)
	}
	if failure, failed := errors.AsType[*jsonschema.ValidationError](err); failed {
		return report(failure)
	}
	return err
}

// guard is the only keyword of the schema that takes a subschema's place.
type guard struct {
	*evaluator
	schema *jsonschema.Schema
	cost   cost
	// descends is set if the subschema applies to a part of its parent's value. Its result then says nothing about
	// unevaluatedProperties or unevaluatedItems above it, and can be cached.
	descends bool
}

// Validate implements jsonschema.SchemaExt.
func (g guard) Validate(ctx *jsonschema.ValidatorContext, value any) {
	if err := g.apply(ctx, value); err != nil {
		ctx.AddErr(err)
	}
}

func (g guard) apply(ctx *jsonschema.ValidatorContext, value any) error {
	if g.stepsLeft--; g.stepsLeft < 0 {
		return unreported
	}
	key := application{g.schema, addressOf(value)}
	cacheable := g.descends && !g.dynamic && key.value != 0
	if cacheable {
		if err, known := g.results[key]; known {
			return err
		}
	}
	steps, failures := g.stepsLeft, g.failures
	if g.stepsLeft -= g.cost.of(value) + g.costOfNesting(); g.stepsLeft < 0 {
		return unreported
	}
	g.nested++
	err := ctx.Validate(g.schema, value, nil)
	g.nested--
	switch {
	case err == nil:
		g.failures = failures // those of the branches that did not match are gone
	case failures >= keptFailures:
		err = unreported
	default:
		g.failures++
	}
	if cacheable && steps-g.stepsLeft >= worthCaching {
		if g.results[key] = err; err != nil && len(g.results) > keptResults {
			g.results[key] = unreported
		}
	}
	return err
}

// costOfNesting is for the path to a value, which the library copies into each failure and searches for each dynamic reference.
func (e *evaluator) costOfNesting() int {
	if e.dynamic {
		return e.nested / 8
	}
	return e.nested / 128
}

// addressOf tells one object or list of a body from the others. It is 0 for any other value.
func addressOf(value any) uintptr {
	if lengthOf(value) == 0 {
		return 0
	}
	return reflect.ValueOf(value).Pointer()
}
