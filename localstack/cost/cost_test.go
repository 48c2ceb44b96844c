package main

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/parleymq/parley/internal/meter"
	"github.com/parleymq/parley/localstack/internal/rig"
)

func invoked(function, event string, calls ...rig.Call) *rig.Invocation {
	template := &rig.Template{Resources: map[string]rig.Resource{function: {Properties: map[string]any{"MemorySize": 512.0}}}}
	invocation := &rig.Invocation{Stack: &rig.Stack{Template: template}, Function: function, Event: []byte(event)}
	for _, call := range calls {
		invocation.Exchanges = append(invocation.Exchanges, &rig.Exchange{Call: call, Reply: []byte("{}")})
	}
	return invocation
}

func TestABillAndAPathFollowFromTheCalls(t *testing.T) {
	read := rig.Call{Operation: "dynamodb:GetItem", Body: []byte(`{"ConsistentRead": true}`)}
	all := []*rig.Invocation{
		invoked("SendFunction", `{"requestContext": {}, "body": "{}"}`,
			rig.Call{Operation: "s3:PutObject", Body: make([]byte, 2<<10)},
			rig.Call{Operation: "sqs:SendMessage", Resource: "far-inbound.fifo", Body: make([]byte, 65<<10)},
			rig.Call{Operation: "sqs:SendMessage", Resource: "near-wakeups"}),
		invoked("DeliverFunction", `{"Records": [{"eventSourceARN": "arn:aws:sqs:far-inbound.fifo", "body": "`+strings.Repeat("x", 65<<10)+`"}]}`,
			read, rig.Call{Operation: "lambda:Invoke", Resource: "function:far-activation"}),
		invoked("ActivationFunction", `{"queue": "orders"}`, rig.Call{Operation: "lambda:Invoke", Resource: "function:" + handler}, read),
	}
	used, err := usageOf(all, meter.New())
	const milliseconds = (5 + 60 + 95 + 15) + (5 + 4 + 20) + (5 + 20 + 4 + 250)
	want := bill{
		apiRequests: 1, invocations: 3, lambdaSeconds: milliseconds / 1000.0 / 2, readUnits: 2, writeUnits: 0,
		fifoRequests: 2 + 2 + 1, wakeupRequests: 1, s3Puts: 1, s3Kept: 2, transferred: 65,
	}
	if err != nil || !maps.EqualFunc(used.bill, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
		t.Errorf("got %v and %v", used.bill, err)
	}
	legs, err := pathToHandler(all)
	var got []string
	for _, each := range legs {
		got = append(got, fmt.Sprint(len(each.calls), " in ", each.latency()))
	}
	if err != nil || strings.Join(got, ", ") != "2 in 170ms, 2 in 54ms, 1 in 50ms" {
		t.Errorf("got %v and %v", got, err)
	}
	if _, err := usageOf([]*rig.Invocation{invoked("SendFunction", "{}", rig.Call{Operation: "sns:Publish"})}, meter.New()); err == nil {
		t.Error("a call without a price was free")
	}
}

func TestCallsSideBySideTakeTheTimeOfTheLongest(t *testing.T) {
	call := func(operation string, start, end int64) *rig.Exchange {
		return &rig.Exchange{Call: rig.Call{Operation: operation}, Start: time.Unix(start, 0), End: time.Unix(end, 0)}
	}
	calls := []*rig.Exchange{call("dynamodb:GetItem", 0, 1), call("s3:PutObject", 2, 4), call("lambda:Invoke", 3, 5), call("dynamodb:GetItem", 6, 7)}
	if got := callTime(calls); got != (4+60+4)*time.Millisecond {
		t.Errorf("got %v", got)
	}
	if got := waitOf(invoked("ReceiveFunction", ""), "", "", `{"queue": "web", "wait_seconds": 3}`); got != 3*time.Second {
		t.Errorf("a receive waits %v", got)
	}
}

func TestPlainFIFOCostsWhatAWSCharges(t *testing.T) {
	if alone, batched := dollars(plainFIFO(1).dollars()*million), dollars(plainFIFO(100).dollars()*million/100); alone != "$1.50" || batched != "$0.15" {
		t.Errorf("got %s and %s", alone, batched)
	}
}

func TestEachMetricSeriesCountsOnce(t *testing.T) {
	const entry = `{"_aws": {"CloudWatchMetrics": [{"Dimensions": [["Queue"]], "Metrics": [{"Name": "Depth"}, {"Name": "Age"}]}]}, "Queue": %q}` + "\n"
	series := map[string]bool{}
	if noteMetrics(fmt.Appendf(nil, "START\n"+entry+entry+entry, "a", "b", "a"), series); len(series) != 4 {
		t.Errorf("got %v", series)
	}
}

func TestPeriodOf(t *testing.T) {
	for schedule, want := range map[string]time.Duration{"rate(1 minute)": time.Minute, "rate(5 minutes)": 5 * time.Minute, "rate(2 days)": 48 * time.Hour, "cron(0 3 * * ? *)": 0} {
		if got := periodOf(schedule); got != want {
			t.Errorf("%s: got %v", schedule, got)
		}
	}
}
