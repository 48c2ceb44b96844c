package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

const (
	messageBytes = 256
	openDialogs  = 24
	longestWait  = 20 * time.Second
)

// work is sends at a steady pace, on open dialogs in turn.
type work struct {
	batch, dialogs, sends int
	every                 time.Duration
}

// Five seconds apart, sends share no reader and no cached catalog.
var (
	loneMessages   = work{batch: 1, dialogs: 1, sends: 12, every: 5 * time.Second}
	loneBatches    = work{batch: 100, dialogs: 1, sends: 6, every: 5 * time.Second}
	steadyMessages = work{batch: 1, dialogs: openDialogs, sends: 4 * openDialogs, every: time.Second}
	steadyBatches  = work{batch: 100, dialogs: openDialogs, sends: openDialogs, every: time.Second}

	allWork = []work{loneMessages, steadyMessages, loneBatches, steadyBatches}
)

func (w work) String() string { return fmt.Sprintf("%d every %v", w.batch, w.every) }

// result is the usage of all of a work's sends.
type result struct {
	work
	usage
	turns int64
}

func (r result) perSend() bill { return bill{}.add(r.bill, 1/float64(r.sends)) }

// frames counts messages and acknowledgements, with any retransmissions.
func (r result) frames() (count int) {
	for _, invocation := range r.invocations {
		for _, exchange := range invocation.Exchanges {
			if exchange.IsFrame() {
				count++
			}
		}
	}
	return count
}

// shareKeyCalls spreads the calls of KMS evenly over all sends. One comes when a function first meets a session key,
// whatever the work, and would weigh far too much in the few sends among which it happens to fall.
func shareKeyCalls(results map[work]result) {
	var calls, sends float64
	for _, each := range results {
		calls, sends = calls+each.bill[kmsAsymmetric], sends+float64(each.sends)
	}
	for _, each := range results {
		each.bill[kmsAsymmetric] = calls * float64(each.sends) / sends
	}
}

func (r result) perMillionMessages() float64 {
	return r.perSend().dollars() / float64(r.batch) * million
}

func (r *regions) messages(count int) []parley.Message {
	r.sent.Add(int64(count))
	messages := make([]parley.Message, count)
	for i := range messages {
		messages[i].Base64 = make([]byte, messageBytes)
		_, _ = rand.Read(messages[i].Base64) // it never fails
	}
	return messages
}

// open also warms the functions, since a cold start would weigh far too much in so few sends.
func (r *regions) open(ctx context.Context) ([]string, error) {
	var handles []string
	for range openDialogs {
		begun, err := r.client.Begin(ctx, parley.BeginRequest{From: sender, To: receiver, Messages: r.messages(1)})
		if err != nil {
			return nil, err
		}
		handles = append(handles, begun.Handle)
		r.awaitHandler()
	}
	_, err := r.settle(ctx)
	return handles, err
}

// awaitHandler keeps a slow machine from building a backlog, in which sends would share a turn or be retransmitted.
func (r *regions) awaitHandler() {
	for start := time.Now(); r.handled.Load() < r.sent.Load() && time.Since(start) < longestWait; {
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *regions) run(ctx context.Context, w work, handles []string) (result, error) {
	r.turns.Store(0)
	start := time.Now()
	for i := range w.sends {
		time.Sleep(time.Until(start.Add(time.Duration(i) * w.every)))
		if _, err := r.client.Send(ctx, parley.SendRequest{Handle: handles[i%w.dialogs], Messages: r.messages(w.batch)}); err != nil {
			return result{}, err
		}
		r.awaitHandler()
	}
	used, err := r.settle(ctx)
	return result{w, used, r.turns.Load()}, err
}
