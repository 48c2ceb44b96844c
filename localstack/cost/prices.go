package main

import (
	"strings"
	"time"

	"github.com/parleymq/parley/localstack/internal/rig"
)

// line is a line of the bill, with its on-demand price in us-east-1 in dollars a unit. No free tier is taken off.
type line struct {
	name  string
	price float64
}

const (
	million = 1e6
	// month is the 730 hours that AWS prices by.
	month = 730 * time.Hour
)

var (
	apiRequests    = line{"API Gateway requests", 1.00 / million}
	invocations    = line{"Lambda invocations", 0.20 / million}
	lambdaSeconds  = line{"Lambda GB-seconds", 0.0000133334}
	writeUnits     = line{"DynamoDB write units", 0.625 / million}
	readUnits      = line{"DynamoDB read units", 0.125 / million}
	fifoRequests   = line{"SQS FIFO requests", 0.50 / million}
	wakeupRequests = line{"SQS standard requests", 0.40 / million}
	s3Puts         = line{"S3 PUTs and LISTs", 0.005 / 1000}
	s3Gets         = line{"S3 GETs", 0.0004 / 1000}
	s3Kept         = line{"S3 KB kept 36 days", 0.023 * 36 / 30 / (1 << 20)}
	kmsSymmetric   = line{"KMS symmetric calls", 0.03 / 10_000}
	kmsAsymmetric  = line{"KMS asymmetric calls", 0.15 / 10_000}
	transferred    = line{"KB between regions", 0.02 / (1 << 20)}
	logged         = line{"KB of logs", 0.50 / (1 << 20)}
	keys           = line{"KMS keys", 1.00}
	alarms         = line{"Alarm metrics", 0.10}
	customMetrics  = line{"Custom metrics", 0.30}

	lines = []line{
		apiRequests, invocations, lambdaSeconds, writeUnits, readUnits, fifoRequests, wakeupRequests,
		s3Puts, s3Gets, s3Kept, kmsSymmetric, kmsAsymmetric, transferred, logged, keys, alarms, customMetrics,
	}
)

// bill holds quantities.
type bill map[line]float64

func (b bill) dollars() (total float64) {
	for _, each := range lines {
		total += b[each] * each.price
	}
	return total
}

func (b bill) add(other bill, times float64) bill {
	for each, quantity := range other {
		b[each] += quantity * times
	}
	return b
}

// The latencies are assumptions, since an emulator's say nothing about AWS's.
const (
	// ownWork is what an invocation takes beside its calls.
	ownWork = 5 * time.Millisecond
	// readerPause is the longest that a reader lingers after a turn: the readerPatience of package serverless.
	readerPause    = 250 * time.Millisecond
	gatewayLatency = 15 * time.Millisecond
	// triggerLatency is from an SQS send, or an asynchronous invoke, to the start of a warm function.
	triggerLatency = 30 * time.Millisecond
	// farLatency is what a call to another region adds.
	farLatency = 80 * time.Millisecond
)

var latencies = []struct {
	operation string
	latency   time.Duration
}{
	{"dynamodb:GetItem", 4 * time.Millisecond},
	{"dynamodb:BatchGetItem", 5 * time.Millisecond},
	{"dynamodb:Query", 4 * time.Millisecond},
	{"dynamodb:TransactWriteItems", 15 * time.Millisecond},
	{"dynamodb:", 6 * time.Millisecond},
	{"s3:PutObject", 60 * time.Millisecond},
	{"s3:", 30 * time.Millisecond},
	{"lambda:", 20 * time.Millisecond},
}

func latencyOf(call rig.Call) time.Duration {
	for _, each := range latencies {
		if strings.HasPrefix(call.Operation, each.operation) {
			return each.latency
		}
	}
	if call.IsFrame() {
		return 15*time.Millisecond + farLatency
	}
	return 15 * time.Millisecond
}
