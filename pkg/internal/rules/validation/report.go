package validation

import (
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

const reportedFailures = 20

// report lists a body's failures. Of many it takes the deepest, since those above them only say that no branch matched.
func report(root *jsonschema.ValidationError) error {
	var failures []jsonschema.ValidationError
	// A cached failure is a cause of many others, so the library's own report would be exponential.
	seen := map[*jsonschema.ValidationError]bool{}
	var collect func(*jsonschema.ValidationError)
	collect = func(failure *jsonschema.ValidationError) {
		if seen[failure] {
			return
		}
		seen[failure] = true
		switch failure.ErrorKind.(type) {
		case nil, *kind.Schema, *kind.Group, *kind.Reference:
		default:
			failures = append(failures, jsonschema.ValidationError{InstanceLocation: failure.InstanceLocation, ErrorKind: failure.ErrorKind})
		}
		for _, cause := range failure.Causes {
			collect(cause)
		}
	}
	if collect(root); len(failures) == 0 {
		return errors.New("it does not match the schema")
	}
	if len(failures) > reportedFailures {
		slices.SortStableFunc(failures, func(a, b jsonschema.ValidationError) int { return len(b.InstanceLocation) - len(a.InstanceLocation) })
		failures = failures[:reportedFailures]
	}
	lines := make([]string, len(failures))
	for i, failure := range failures {
		// The library prints a failure only as the cause of another.
		alone := jsonschema.ValidationError{ErrorKind: root.ErrorKind, Causes: []*jsonschema.ValidationError{&failure}}
		_, line, _ := strings.Cut(alone.Error(), "\n")
		lines[i] = refuse.Cut(line, 1500)
	}
	return oneLine(errors.New(strings.Join(lines, "\n")))
}
