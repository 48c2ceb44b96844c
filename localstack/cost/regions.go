package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/internal/meter"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleyaws"
)

const (
	sender, receiver = "//shop/Web", "//shop/Orders"
	handler          = "handler"
	// silence is how long the stacks must be still to count as at rest.
	silence  = 4 * time.Second
	patience = 5 * time.Minute
)

// regions are two stacks. Near is a member of far, whose queue activates a handler.
type regions struct {
	cloud     *rig.Cloud
	near, far *rig.Stack
	// client calls near, and master far.
	client, master *parley.Client
	// binary is the parley command.
	binary string
	tables *meter.Meter
	// handled counts messages, and turns the calls that brought them.
	sent, handled, turns atomic.Int64
	logRead              int
}

func deploy(ctx context.Context, cloud *rig.Cloud, binary string) (*regions, error) {
	r := &regions{cloud: cloud, binary: binary, tables: meter.New()}
	cloud.Record()
	cloud.Handle(handler, func(event []byte) ([]byte, error) {
		var batch parley.Batch
		err := json.Unmarshal(event, &batch)
		r.handled.Add(int64(len(batch.Messages)))
		r.turns.Add(1)
		return []byte("{}"), err
	})
	var err error
	if r.near, r.client, err = r.deployOne(ctx, "near", "us-east-1", `{
		"queues": [{"name": "web"}], "services": [{"name": "`+sender+`", "queue": "web"}]}`); err != nil {
		return nil, err
	}
	if r.far, r.master, err = r.deployOne(ctx, "far", "eu-west-1", `{
		"authority": true, "routes": [{"name": "members", "address": "TRANSPORT"}],
		"queues": [{"name": "orders", "activation": {"function": "`+handler+`", "max_readers": 4}}],
		"services": [{"name": "`+receiver+`", "queue": "orders", "contracts": ["DEFAULT"], "send": ["members"]}]}`); err != nil {
		return nil, err
	}
	if _, err := output(r.command(ctx, r.far, "audit", "init")); err != nil {
		return nil, err
	}
	return r, join(ctx, r.client, r.master)
}

func (r *regions) deployOne(ctx context.Context, name, region, catalog string) (*rig.Stack, *parley.Client, error) {
	stack, err := r.cloud.Deploy(name, region, map[string]string{"HandlerArns": fmt.Sprintf("arn:aws:lambda:%s:%s:function:%s", region, emulator.Account, handler)})
	if err != nil {
		return nil, nil, err
	}
	client, err := parleyaws.NewClientFromConfig(r.cloud.Config(region), stack.URL)
	if err == nil {
		_, err = client.ApplyCatalog(ctx, []byte(catalog), parley.ApplyOptions{})
	}
	return stack, client, err
}

func join(ctx context.Context, member, master *parley.Client) error {
	request, err := member.RequestCertificate(ctx, parley.CertificateRequest{})
	if err != nil {
		return err
	}
	admission, err := master.SignCertificate(ctx, request)
	if err == nil {
		_, err = member.InstallCertificates(ctx, admission)
	}
	return err
}

// settle waits until every message is handled and its last wake-up has run, and returns what has been used since the last call.
func (r *regions) settle(ctx context.Context) (usage, error) {
	var all []*rig.Invocation
	for start, active := time.Now(), time.Now(); time.Since(active) < silence; time.Sleep(500 * time.Millisecond) {
		finished, running := r.cloud.TakeInvocations()
		waiting, err := r.wakeupsWait(ctx)
		if all = append(all, finished...); len(finished)+running > 0 || waiting || r.handled.Load() < r.sent.Load() {
			active = time.Now()
		}
		if time.Since(start) > patience {
			err = fmt.Errorf("the stacks do not come to rest; %d of %d messages are handled, after %d invocations",
				r.handled.Load(), r.sent.Load(), len(all))
		}
		if err != nil {
			return usage{}, err
		}
	}
	if r.handled.Load() != r.sent.Load() {
		return usage{}, fmt.Errorf("%d messages were sent and %d handled", r.sent.Load(), r.handled.Load())
	}
	return r.usageOf(all)
}

// during returns what is used in a window of time, after a warm-up.
func (r *regions) during(warmUp, window time.Duration) (used usage, err error) {
	end := time.Now()
	for _, length := range []time.Duration{warmUp, window} {
		end = end.Add(length)
		time.Sleep(time.Until(end))
		finished, _ := r.cloud.TakeInvocations()
		if used, err = r.usageOf(finished); err != nil {
			break
		}
	}
	return used, err
}

func (r *regions) usageOf(all []*rig.Invocation) (usage, error) {
	if problems := r.cloud.TakeProblems(); problems != nil {
		return usage{}, errors.New(strings.Join(problems, "\n"))
	}
	used, err := usageOf(all, r.tables)
	if err != nil {
		return used, err
	}
	log, err := r.cloud.Log()
	used.log, r.logRead = log[r.logRead:], len(log)
	used.bill[logged] = float64(len(used.log)) / 1024
	return used, err
}

func (r *regions) wakeupsWait(ctx context.Context) (bool, error) {
	for _, stack := range []*rig.Stack{r.near, r.far} {
		name := fmt.Sprint(stack.Template.Resources["WakeupQueue"].Properties["QueueName"])
		url := r.cloud.URL + "/" + emulator.Account + "/" + name
		output, err := sqs.NewFromConfig(r.cloud.Config(stack.Region)).GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
			QueueUrl: &url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameApproximateNumberOfMessagesDelayed},
		})
		if err != nil {
			return false, err
		}
		if output.Attributes[string(types.QueueAttributeNameApproximateNumberOfMessagesDelayed)] != "0" {
			return true, nil
		}
	}
	return false, nil
}
