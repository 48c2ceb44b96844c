package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// An idle SQS trigger is taken to keep five long polls of 20 seconds open, the most that is reported.
	idlePollsPerMonth = 5 * float64(month/(20*time.Second))
	sweepSamples      = 3
	idleReaders       = 4
	// cacheLife lets the catalog's cache run out, as it does between two real sweeps or reads.
	cacheLife = 1100 * time.Millisecond
)

var rateUnits = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}

// periodOf is 0 for a schedule that is not like rate(5 minutes).
func periodOf(schedule string) time.Duration {
	var count int
	var unit string
	if _, err := fmt.Sscanf(schedule, "rate(%d %s", &count, &unit); err != nil {
		return 0
	}
	return time.Duration(count) * rateUnits[strings.TrimRight(unit, "s)")]
}

// idleMonth is the bill of the far stack when no message moves.
func (r *regions) idleMonth(ctx context.Context) (bill, error) {
	b, metrics, template := bill{}, map[string]bool{}, r.far.Template
	schedules := map[string]time.Duration{}
	for _, id := range template.OfType("AWS::Events::Rule") {
		schedule := fmt.Sprint(template.Resources[id].Properties["ScheduleExpression"])
		if schedules[schedule] = periodOf(schedule); schedules[schedule] == 0 {
			return nil, fmt.Errorf("the schedule %s has no price", schedule)
		}
	}
	for schedule, period := range schedules {
		for range sweepSamples {
			time.Sleep(cacheLife)
			if err := r.far.RunSchedule(schedule); err != nil {
				return nil, err
			}
		}
		used, err := r.settle(ctx)
		if err != nil {
			return nil, err
		}
		b.add(used.bill, float64(month)/float64(period)/sweepSamples)
		noteMetrics(used.log, metrics)
	}
	for _, id := range template.OfType("AWS::Lambda::EventSourceMapping") {
		if source := fmt.Sprint(template.Resources[id].Properties["EventSourceArn"]); strings.HasPrefix(source, "arn:aws:sqs:") {
			b[requestsTo(source)] += idlePollsPerMonth
		}
	}
	b[keys], b[alarms], b[customMetrics] = float64(len(template.OfType("AWS::KMS::Key"))), alarmMetrics(template), float64(len(metrics))
	return b, nil
}

// alarmMetrics counts what alarms are billed by.
func alarmMetrics(template *rig.Template) (count float64) {
	for _, id := range template.OfType("AWS::CloudWatch::Alarm") {
		count += float64(max(1, strings.Count(fmt.Sprint(template.Resources[id].Properties["Metrics"]), "MetricStat:")))
	}
	return count
}

// noteMetrics finds the series that a log publishes in CloudWatch's embedded metric format.
func noteMetrics(log []byte, series map[string]bool) {
	for text := range bytes.Lines(log) {
		var fields map[string]any
		var entry struct {
			AWS struct {
				CloudWatchMetrics []struct {
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		if json.Unmarshal(text, &entry) != nil || json.Unmarshal(text, &fields) != nil {
			continue
		}
		for _, directive := range entry.AWS.CloudWatchMetrics {
			for _, dimensions := range directive.Dimensions {
				values := ""
				for _, name := range dimensions {
					values += fmt.Sprintf(" %s=%v", name, fields[name])
				}
				for _, metric := range directive.Metrics {
					series[metric.Name+values] = true
				}
			}
		}
	}
}

// idleWorker is a month of a Go worker whose queue is empty.
func (r *regions) idleWorker(ctx context.Context) (bill, error) {
	const warmUp, window = 10 * time.Second, 20 * time.Second
	working, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	nothing := parley.Handler(func(context.Context, parley.Batch, *parley.Tx) error { return nil })
	go func() {
		ended <- nothing.Work(working, r.client, parley.WorkOptions{Queue: "web", Readers: idleReaders})
	}()
	used, err := r.during(warmUp, window)
	stop()
	err = errors.Join(err, <-ended)
	_, settleErr := r.settle(ctx)
	return bill{}.add(used.bill, float64(month)/float64(window)), errors.Join(err, settleErr)
}

// relayRefreshes is a month of what a relay asks beside a worker's receives: its copy of the catalog.
func (r *regions) relayRefreshes(ctx context.Context) (bill, error) {
	const samples, every = 3, 10 * time.Second
	for range samples {
		time.Sleep(cacheLife)
		if _, err := r.client.ReaderCatalog(ctx); err != nil {
			return nil, err
		}
	}
	used, err := r.settle(ctx)
	return bill{}.add(used.bill, float64(month)/float64(every)/samples), err
}
