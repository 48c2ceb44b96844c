package main

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/parleymq/parley/localstack/internal/rig"
)

// leg is the calls that one function makes, one after another, before it hands a message on.
type leg struct {
	function string
	// wait is the assumed time for the message to reach the function.
	wait  time.Duration
	calls []rig.Call
}

func (l leg) latency() time.Duration {
	total := l.wait
	for _, call := range l.calls {
		total += latencyOf(call)
	}
	return total
}

// stages say which call ends each leg.
var stages = []struct {
	leg
	handsOn func(rig.Call) bool
}{
	{leg{function: "SendFunction", wait: gatewayLatency}, rig.Call.IsFrame},
	{leg{function: "DeliverFunction", wait: triggerLatency}, func(call rig.Call) bool { return call.Operation == "lambda:Invoke" }},
	{leg{function: "ActivationFunction", wait: triggerLatency}, callsHandler},
}

// pathToHandler returns, for each stage, the leg with the median number of calls.
func pathToHandler(invocations []*rig.Invocation) ([]leg, error) {
	var path []leg
	for _, stage := range stages {
		var legs []leg
		for _, invocation := range invocations {
			found, all := stage.leg, invocation.Exchanges
			last := slices.IndexFunc(all, func(exchange *rig.Exchange) bool { return stage.handsOn(exchange.Call) })
			if invocation.Function != found.function || last < 0 {
				continue
			}
			for _, exchange := range all[:last] {
				if follows(all[last], exchange) {
					found.calls = append(found.calls, exchange.Call)
				}
			}
			found.calls = append(found.calls, all[last].Call)
			legs = append(legs, found)
		}
		if len(legs) == 0 {
			return nil, errors.New(stage.function + " never handed a message on")
		}
		slices.SortFunc(legs, func(a, b leg) int { return cmp.Compare(len(a.calls), len(b.calls)) })
		path = append(path, legs[len(legs)/2])
	}
	return path, nil
}
