package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

// longPoll is how long an embedded child's receive from its queue waits.
const longPoll = 20 * time.Second

// listenedTrickle is the usage during trickleWindow of a source that posts each event by itself, to the listener of an embedded child.
func (r *regions) listenedTrickle(ctx context.Context) (used usage, err error) {
	addresses, err := rig.FreeAddresses(2)
	if err != nil {
		return used, err
	}
	child, listener := "http://"+addresses[0], "http://"+addresses[1]
	data := filepath.Join(filepath.Dir(r.binary), "branch")
	inbox, err := r.createInbox(ctx, "branch-inbound.fifo")
	if err != nil {
		return used, err
	}
	stopChild, err := r.startServer(ctx, addresses[0], "serve", "--name", "branch", "--data", data, "--sqs-inbox", inbox)
	if err != nil {
		return used, err
	}
	defer func() { err = errors.Join(err, stopChild()) }()
	client, err := parley.NewClient(child)
	if err == nil {
		err = join(ctx, client, r.master)
	}
	if err != nil {
		return used, err
	}
	stopListener, err := r.startServer(ctx, addresses[1], append([]string{"audit", "listen", "--source", "posted", "--url", child}, keyFlags...)...)
	if err != nil {
		return used, err
	}
	used, posted, err := r.whileTrickling(ctx, func(number int) error { return post(ctx, listener, change(number)) })
	if err = errors.Join(err, stopListener()); err != nil {
		return used, err
	}
	used.addChildsCalls()
	if err := r.checkStored(ctx, "posted", posted); err != nil {
		return used, err
	}
	// The master would send its last receipt again and again to a child that has gone.
	_, err = r.settle(ctx)
	return used, err
}

// addChildsCalls works out what an embedded child asks of SQS, which is not recorded: a send of each frame that the master has
// taken, a receive and a delete of each that it has sent, and the polls between.
func (u usage) addChildsCalls() {
	u.bill[fifoRequests] += float64(trickleWindow / longPoll)
	for _, invocation := range u.invocations {
		if invocation.Function == "DeliverFunction" {
			u.bill[fifoRequests] += float64(strings.Count(string(invocation.Event), `"eventSourceARN"`))
		}
		for _, exchange := range invocation.Exchanges {
			if exchange.IsFrame() {
				u.bill[fifoRequests] += 2
			}
		}
	}
}

// createInbox returns a URL that names the queue's region, which the emulator's own does not.
func (r *regions) createInbox(ctx context.Context, name string) (string, error) {
	input := &sqs.CreateQueueInput{QueueName: &name, Attributes: map[string]string{"FifoQueue": "true"}}
	_, err := sqs.NewFromConfig(r.cloud.Config(r.near.Region)).CreateQueue(ctx, input)
	return fmt.Sprintf("%s/queue/%s/%s/%s", r.cloud.URL, r.near.Region, emulator.Account, name), err
}

// startServer runs a parley command that listens, and returns once it does.
func (r *regions) startServer(ctx context.Context, address string, args ...string) (stop func() error, _ error) {
	stop, hasEnded := r.start(ctx, append(args, "--listen", address)...)
	for start := time.Now(); !hasEnded() && time.Since(start) < longestWait; time.Sleep(50 * time.Millisecond) {
		if connection, err := net.Dial("tcp", address); err == nil {
			_ = connection.Close() // it only had to open
			return stop, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("parley %s does not listen", strings.Join(args, " ")), stop())
}

func post(ctx context.Context, url, event string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(event))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("the listener answered %s", response.Status)
	}
	return nil
}
