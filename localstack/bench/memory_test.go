package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/parley"
)

// BenchmarkManyLargeCalls has 500 clients send 4 MiB each at once, and then receive as much. Every tenth sender is the Go client.
// The others share one body and repeat a refused call by hand, which keeps the benchmark's own memory small.
func BenchmarkManyLargeCalls(b *testing.B) {
	const clients, mostMegabytes = 500, 600
	server, text := startParley(b, sourceCatalog, sinkCatalog), strings.Repeat("x", 4<<20)
	client := Must(parley.NewClient(server.URL, parley.WithRetryFor(5*time.Minute)))(b)
	var refusals atomic.Int64
	post := func(path, body string, leastAnswer int) error {
		for {
			response, err := http.Post(server.URL+path, "application/json", strings.NewReader(body))
			if err != nil {
				return err
			}
			size, err := io.Copy(io.Discard, response.Body)
			switch err = errors.Join(err, response.Body.Close()); {
			case err != nil:
				return err
			case response.StatusCode == http.StatusTooManyRequests:
				refusals.Add(1)
				time.Sleep(time.Second)
			case response.StatusCode != http.StatusOK:
				return errors.New(response.Status)
			case size >= int64(leastAnswer):
				return nil
			}
		}
	}
	atOnce := func(what string, call func(i int) error) {
		var calling sync.WaitGroup
		start := time.Now()
		for i := range clients {
			calling.Go(func() {
				if err := call(i); err != nil {
					b.Error(err)
				}
			})
		}
		calling.Wait()
		peak, megabytes := peakMemory(server), 0
		fmt.Printf("\n%d %s of 4 MiB: all served in %.0f s, after %d answers to retry; peak memory so far %s\n",
			clients, what, time.Since(start).Seconds(), refusals.Swap(0), peak)
		if _, err := fmt.Sscan(peak, &megabytes); err == nil && megabytes > mostMegabytes {
			b.Errorf("the server took more than %d MB", mostMegabytes)
		}
	}

	begin := `{"from": "Source", "to": "Sink", "messages": [{"text": "` + text + `"}]}`
	atOnce("sends", func(i int) error {
		if i%10 == 0 {
			return ErrorOf(client.Begin(b.Context(), parley.BeginRequest{From: "Source", To: "Sink", Messages: []parley.Message{{Text: &text}}}))
		}
		return post("/v1/begin", begin, 0)
	})
	Equal(b, len(Must(client.Groups(b.Context(), parley.Filter{Queue: "in", Limit: 1000}))(b).Items), clients)
	atOnce("receives", func(int) error {
		return post("/v1/receive", `{"queue": "in", "wait_seconds": 1, "lease_seconds": 3600}`, len(text))
	})
}
