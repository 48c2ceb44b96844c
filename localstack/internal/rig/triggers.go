package rig

import (
	"fmt"
	"strings"
	"time"
)

// trigger is an event source mapping.
type trigger struct {
	EventSourceArn, FunctionName   string
	Enabled                        *bool
	BatchSize                      int
	MaximumBatchingWindowInSeconds int
	MaximumRetryAttempts           *int
	FunctionResponseTypes          []string
	FilterCriteria                 struct{ Filters []struct{ Pattern string } }

	function *function
}

func (s *Stack) startTriggers() error {
	for _, id := range s.Template.OfType("AWS::Lambda::EventSourceMapping") {
		t := convert[*trigger](s.Template.Resources[id].Properties)
		t.function = s.functionFor(t.FunctionName)
		poll, actions := s.pollStream, []string{"dynamodb:DescribeStream", "dynamodb:GetShardIterator", "dynamodb:GetRecords", "dynamodb:ListStreams"}
		if strings.HasPrefix(t.EventSourceArn, "arn:aws:sqs:") {
			poll, actions = s.pollQueue, []string{"sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"}
		}
		for _, action := range actions {
			if !t.function.authorize(action, t.EventSourceArn) {
				return fmt.Errorf("%s cannot be created: its function's role lacks %s", id, action)
			}
		}
		if t.Enabled != nil && !*t.Enabled {
			continue
		}
		s.working.Go(func() {
			if err := poll(t); s.ctx.Err() == nil {
				s.cloud.problem("trigger %s has stopped: %v", id, err)
			}
		})
	}
	return nil
}

func (s *Stack) pause(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-s.ctx.Done():
	}
}
