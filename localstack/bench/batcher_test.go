package bench

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

// BenchmarkBatcher times sends of one message each, on 4 dialogs that nobody reads.
func BenchmarkBatcher(b *testing.B) {
	client := startParley(b, sourceCatalog, sinkCatalog).Client
	batcher := client.NewBatcher(0)
	alone := func(ctx context.Context, request parley.SendRequest) error {
		_, err := client.Send(ctx, request)
		return err
	}
	shared := func(ctx context.Context, request parley.SendRequest) error {
		_, err := batcher.Send(ctx, request)
		return err
	}
	fmt.Printf("\nsends of one message\n")
	for _, way := range []struct {
		name    string
		senders int
		send    func(context.Context, parley.SendRequest) error
	}{
		{"Client.Send, 1 goroutine:", 1, alone}, {"Batcher.Add, 1 goroutine:", 1, batcher.Add},
		{"Client.Send, 32 goroutines:", 32, alone}, {"Batcher.Send, 32 goroutines:", 32, shared},
	} {
		var sent atomic.Int64
		var sending sync.WaitGroup
		start := time.Now()
		for range way.senders {
			sending.Go(func() {
				for time.Since(start) < *runFor && !b.Failed() {
					key := strconv.FormatInt(sent.Add(1)%4, 10)
					if err := way.send(b.Context(), parley.SendRequest{From: "Source", To: "Sink", Key: key, Messages: messagesOf(randomBodies(1))}); err != nil {
						b.Error(err)
					}
				}
			})
		}
		sending.Wait()
		if _, err := batcher.Flush(b.Context()); err != nil {
			b.Fatal(err)
		}
		fmt.Printf("  %-30s%.0f/s\n", way.name, float64(sent.Load())/time.Since(start).Seconds())
	}
}
