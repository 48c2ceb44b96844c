package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/internal/meter"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	sqsBlockBytes     = 64 << 10
	gatewayBlockBytes = 512 << 10
)

// usage is what some invocations have used.
type usage struct {
	bill        bill
	writes      map[meter.Partition]float64
	invocations []*rig.Invocation
	log         []byte
}

// usageOf must be given every invocation once, since the meter follows the tables' items.
func usageOf(all []*rig.Invocation, tables *meter.Meter) (usage, error) {
	b := bill{}
	var exchanges []*rig.Exchange
	slices.SortFunc(all, func(a, b *rig.Invocation) int { return a.Start.Compare(b.Start) })
	for _, invocation := range all {
		if err := b.addInvocation(invocation); err != nil {
			return usage{}, err
		}
		exchanges = append(exchanges, invocation.Exchanges...)
	}
	slices.SortFunc(exchanges, func(a, b *rig.Exchange) int { return a.End.Compare(b.End) })
	for _, exchange := range exchanges {
		if err := b.addExchange(exchange, tables); err != nil {
			return usage{}, fmt.Errorf("%s of %s: %w", exchange.Operation, exchange.Function, err)
		}
	}
	units := tables.Take()
	b[writeUnits], b[readUnits] = units.Write, units.Read
	return usage{bill: b, writes: units.Writes, invocations: all}, nil
}

// addInvocation also adds what its trigger has cost. Lambda reads streams free of charge.
func (b bill) addInvocation(invocation *rig.Invocation) error {
	var event struct {
		RequestContext     *struct{}
		Body, Queue, Group string
		Records            []struct{ EventSourceARN, Body string }
	}
	if err := json.Unmarshal(invocation.Event, &event); err != nil {
		return err
	}
	megabytes, ok := invocation.Stack.Template.Resources[invocation.Function].Properties["MemorySize"].(float64)
	if !ok {
		return fmt.Errorf("%s has no MemorySize", invocation.Function)
	}
	b[invocations]++
	b[lambdaSeconds] += (ownWork + callTime(invocation.Exchanges) + waitOf(invocation, event.Queue, event.Group, event.Body)).Seconds() * megabytes / 1024
	if event.RequestContext != nil {
		b[apiRequests] += meter.Started(len(event.Body), gatewayBlockBytes)
	}
	if len(event.Records) > 0 && strings.HasPrefix(event.Records[0].EventSourceARN, "arn:aws:sqs:") {
		size := 0
		for _, record := range event.Records {
			size += len(record.Body)
		}
		const deletes = 1
		b[requestsTo(event.Records[0].EventSourceARN)] += meter.Started(size, sqsBlockBytes) + deletes
	}
	return nil
}

func requestsTo(queue string) line {
	if strings.HasSuffix(queue, ".fifo") {
		return fifoRequests
	}
	return wakeupRequests
}

// callTime is made of assumed latencies, so that the bill does not depend on the speed of the machine that runs the emulators.
// A call follows those that had ended when it began, and runs beside the others.
func callTime(exchanges []*rig.Exchange) (total time.Duration) {
	ends := make([]time.Duration, len(exchanges))
	for i, exchange := range exchanges {
		for j, earlier := range exchanges[:i] {
			if follows(exchange, earlier) {
				ends[i] = max(ends[i], ends[j])
			}
		}
		ends[i] += latencyOf(exchange.Call)
		total = max(total, ends[i])
	}
	return total
}

func follows(exchange, earlier *rig.Exchange) bool { return !earlier.End.After(exchange.Start) }

// waitOf is how long an invocation lingers as a reader, or may wait as a receive. A reader does not linger for a named group.
func waitOf(invocation *rig.Invocation, queue, group, body string) time.Duration {
	if queue == "" {
		var receive parley.ReceiveRequest
		_ = json.Unmarshal([]byte(body), &receive) // any other body has no wait
		return time.Duration(receive.WaitSeconds * float64(time.Second))
	}
	turns := 0
	for _, exchange := range invocation.Exchanges {
		if callsHandler(exchange.Call) {
			turns++
		}
	}
	if group != "" {
		return time.Duration(max(0, turns-1)) * readerPause
	}
	return time.Duration(max(1, turns)) * readerPause
}

func callsHandler(call rig.Call) bool { return strings.HasSuffix(call.Resource, ":"+handler) }

func (b bill) addExchange(exchange *rig.Exchange, tables *meter.Meter) error {
	service, operation, _ := strings.Cut(exchange.Operation, ":")
	kilobytes := float64(len(exchange.Body)) / 1024
	switch {
	case service == "dynamodb":
		return tables.Observe(operation, exchange.Body, exchange.Reply, exchange.Refused)
	case service == "sqs":
		b[requestsTo(exchange.Resource)] += meter.Started(len(exchange.Body), sqsBlockBytes)
		if exchange.IsFrame() {
			b[transferred] += kilobytes
		}
	case operation == "PutObject" || operation == "ListObjects":
		b[s3Puts]++
		b[s3Kept] += kilobytes
	case operation == "GetObject":
		b[s3Gets]++
	case service == "kms":
		if operation == "Sign" || operation == "GetPublicKey" || strings.Contains(string(exchange.Body), "RSAES_OAEP") {
			b[kmsAsymmetric]++
		} else {
			b[kmsSymmetric]++
		}
	case operation == "DeleteObject" || service == "lambda":
		// A delete is free. An invoked function is counted when it runs, unless it is the user's handler.
	default:
		return errors.New("it has no price")
	}
	return nil
}
