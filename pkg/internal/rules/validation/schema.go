package validation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/sync/semaphore"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// The validator works on exact fractions, so 1e999999 alone would cost it a third of a megabyte.
const (
	numberChars    = 400
	numberExponent = 400
)

// compileSchema returns a check that is safe for concurrent use. An evaluator is not, so the check keeps one for each processor.
func compileSchema(text json.RawMessage) (Check, error) {
	document, err := parseExact(text)
	if err != nil {
		return nil, err
	}
	first, err := newEvaluator(document)
	if err != nil {
		return nil, oneLine(err)
	}
	var mutex sync.Mutex
	idle, slots := []*evaluator{first}, semaphore.NewWeighted(int64(max(2, runtime.GOMAXPROCS(0))))
	take := func() (*evaluator, error) {
		mutex.Lock()
		defer mutex.Unlock()
		if len(idle) == 0 {
			return newEvaluator(document)
		}
		last := idle[len(idle)-1]
		idle = idle[:len(idle)-1]
		return last, nil
	}
	return func(body []byte) error {
		_ = slots.Acquire(context.Background(), 1) // it fails only when its context ends
		defer slots.Release(1)
		value, err := parseExact(body)
		if err != nil {
			return err
		}
		e, err := take()
		if err != nil {
			return err
		}
		err = e.check(value, limits.SchemaSteps(len(body)))
		mutex.Lock()
		defer mutex.Unlock()
		idle = append(idle, e)
		return err
	}, nil
}

func parseExact(body []byte) (any, error) {
	text, err := jsonText(body)
	if err != nil {
		return nil, err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return value, checkNumbers(value)
}

func checkNumbers(value any) error {
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		if power, _ := strconv.Atoi(exponent); len(value) > numberChars || power > numberExponent || power < -numberExponent {
			return fmt.Errorf("a schema cannot check the number %s: the limit is %d digits and an exponent of %d",
				refuse.Cut(string(value), 40), numberChars, numberExponent)
		}
	case []any:
		for _, element := range value {
			if err := checkNumbers(element); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, member := range value {
			if err := checkNumbers(member); err != nil {
				return err
			}
		}
	}
	return nil
}

func oneLine(err error) error {
	lines := strings.Split(refuse.Cut(err.Error(), 1500), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimLeft(line, " -")
	}
	return errors.New(strings.Join(lines, "; "))
}
