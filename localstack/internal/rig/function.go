package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

const payloadBytes = 6 << 20

// function is a pool of execution environments, since each takes one invocation at a time.
type function struct {
	functionProperties
	id, arn string
	stack   *Stack
	policy  Policy

	mutex      sync.Mutex
	idle, busy []*environment
	stopped    bool
}

type functionProperties struct {
	FunctionName, Handler, Role string
	Timeout                     int
	Environment                 struct{ Variables map[string]string }
}

func (s *Stack) newFunction(id string) *function {
	f := &function{functionProperties: convert[functionProperties](s.Template.Resources[id].Properties), id: id, stack: s}
	f.arn, f.policy = s.arn("lambda", "function:"+f.FunctionName), s.PolicyOf(id)
	return f
}

func (f *function) invoke(event []byte) ([]byte, error) {
	if len(event) > payloadBytes {
		return nil, fmt.Errorf("an event of %d bytes is over Lambda's limit", len(event))
	}
	e, err := f.acquire()
	if err != nil {
		return nil, err
	}
	answer, err := f.post(e, event)
	if f.release(e, err == nil); err != nil {
		return nil, err
	}
	var failure struct{ ErrorType, ErrorMessage string }
	if json.Unmarshal(answer, &failure) == nil && failure.ErrorType != "" {
		return nil, fmt.Errorf("%s failed: %s: %s", f.id, failure.ErrorType, failure.ErrorMessage)
	}
	return answer, nil
}

// post fails when the environment is no longer of use.
func (f *function) post(e *environment, event []byte) ([]byte, error) {
	defer f.stack.cloud.recordInvocation(e, event)()
	request, err := http.NewRequest(http.MethodPost, "http://"+e.address+"/2015-03-31/functions/function/invocations", bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	request.Header.Set(traceHeader, "Root=1-6b2e1f00-0123456789abcdef01234567;Sampled=0;Lineage=1:0a1b2c3d:15")
	response, err := f.stack.cloud.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || bytes.HasPrefix(answer, []byte("Task timed out"))) {
		err = fmt.Errorf("%s did not finish: HTTP %d: %.500s", f.id, response.StatusCode, answer)
		if !e.killed.Load() {
			f.stack.cloud.problem("%v", err)
		}
	}
	return answer, err
}

func (f *function) acquire() (e *environment, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.stopped {
		return nil, errors.New("the stack has stopped")
	}
	if last := len(f.idle) - 1; last >= 0 {
		e, f.idle = f.idle[last], f.idle[:last]
	} else if e, err = f.startEnvironment(); err != nil {
		return nil, err
	}
	f.busy = append(f.busy, e)
	return e, nil
}

func (f *function) release(e *environment, reusable bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.busy = slices.DeleteFunc(f.busy, func(other *environment) bool { return other == e })
	if reusable && !e.killed.Load() {
		f.idle = append(f.idle, e)
	} else {
		e.kill()
	}
}

func (f *function) stop() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.stopped = true
	for _, e := range slices.Concat(f.idle, f.busy) {
		e.kill()
	}
}

// Recycle ends the idle execution environments, as Lambda does now and then, so that the next calls start new processes.
func (s *Stack) Recycle() {
	for _, f := range s.functions {
		f.mutex.Lock()
		for _, e := range f.idle {
			e.kill()
		}
		f.idle = nil
		f.mutex.Unlock()
	}
}

// SetTimeout replaces the template's timeout in the functions that have not run yet.
func (s *Stack) SetTimeout(timeout time.Duration) {
	for _, f := range s.functions {
		f.mutex.Lock()
		f.Timeout = int(timeout.Seconds())
		f.mutex.Unlock()
	}
}
