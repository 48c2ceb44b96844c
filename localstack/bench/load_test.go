package bench

import (
	"bytes"
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

const bodyBytes = 256

var (
	runFor = flag.Duration("for", time.Second, "how long each measurement lasts")
	rounds = flag.Int("rounds", 3, "how many measurements each figure is the median of")
)

// work is dialogs side by side, each of which sends, receives and commits a batch at a time.
type work struct {
	name           string
	dialogs, batch int
}

// lane is one dialog of a system under test. Its calls are made one after another, and each waits for its answer.
type lane interface {
	// exchange sends the bodies, and returns them as received. It has committed all earlier ones:
	// durably in Parley and PostgreSQL, while JetStream does not sync its acknowledgement.
	exchange(bodies [][]byte) (received [][]byte, latency time.Duration, err error)
}

type result struct {
	perSecond float64
	p50, p99  time.Duration
}

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, p50 %.2f ms, p99 %.2f ms", r.perSecond, r.p50.Seconds()*1000, r.p99.Seconds()*1000)
}

func randomBodies(count int) [][]byte {
	data := make([]byte, count*bodyBytes)
	_, _ = rand.Read(data) // it never fails
	return slices.Collect(slices.Chunk(data, bodyBytes))
}

func measure(b *testing.B, lanes []lane, batch int) result {
	var mutex sync.Mutex
	var latencies []time.Duration
	var running sync.WaitGroup
	start := time.Now()
	for _, each := range lanes {
		running.Go(func() {
			var own []time.Duration
			for time.Since(start) < *runFor {
				bodies := randomBodies(batch)
				received, latency, err := each.exchange(bodies)
				if err != nil || !slices.EqualFunc(received, bodies, bytes.Equal) {
					b.Errorf("got %d of %d messages, or not the ones sent: %v", len(received), batch, err)
					return
				}
				own = append(own, latency)
			}
			mutex.Lock()
			defer mutex.Unlock()
			latencies = append(latencies, own...)
		})
	}
	if running.Wait(); b.Failed() {
		b.FailNow()
	}
	slices.Sort(latencies)
	return result{float64(len(latencies)*batch) / time.Since(start).Seconds(), latencies[len(latencies)/2], latencies[len(latencies)*99/100]}
}

// compare takes the systems in turns, so that a slow spell of the machine hits them all, and returns each one's median.
func compare(b *testing.B, batch int, systems ...[]lane) []result {
	all := make([][]result, len(systems))
	for range *rounds {
		for i, lanes := range systems {
			all[i] = append(all[i], measure(b, lanes, batch))
		}
	}
	medians := make([]result, len(systems))
	for i, results := range all {
		slices.SortFunc(results, func(a, b result) int { return int(a.perSecond - b.perSecond) })
		medians[i] = results[len(results)/2]
	}
	return medians
}
