package replay_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/replay"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

var benchChanges = flag.Int("changes", 1_000_000, "the changes that the benchmark stores")

// filledSite stores an insert for the first change of each id, and an update for the others.
func filledSite(b *testing.B, idOf func(n int) int) *audittest.Site {
	site := audittest.NewOn(b, Pebble)
	shipper, versions := site.Child.Shipper("shop"), map[int]int{}
	imageOf := func(id int) []byte {
		return fmt.Appendf(nil, `{"id":%d,"version":%d,"name":"customer %d","note":"%016x"}`, id, versions[id], id*7919%100003, id*0x1e3779b97f4a7c15)
	}
	var batch audit.Batch
	for n := 1; n <= *benchChanges; n++ {
		id := idOf(n)
		c := audit.Change{Position: int64(n), Table: "orders", Op: audit.Insert, Time: second(n).UnixMicro(), Key: fmt.Appendf(nil, `{"id":%d}`, id)}
		if versions[id] > 0 {
			c.Op, c.Before = audit.Update, imageOf(id)
		}
		versions[id]++
		if c.After = imageOf(id); batch.Add(c) || n == *benchChanges {
			Check(b, shipper.Ship(AsAdmin(b), audit.Stream{Name: "s"}, batch.Changes))
			batch = audit.Batch{}
			site.Run()
		}
	}
	return site
}

// BenchmarkHistory compares one row's history with a full read. A row has ten changes on average.
func BenchmarkHistory(b *testing.B) {
	random, keys := rand.New(rand.NewPCG(1, 1)), *benchChanges/10
	site := filledSite(b, func(int) int { return random.IntN(keys) })
	start := time.Now()
	for _, err := range reading.NewReader(site.Master.Client, reading.Query{}).Rows(b.Context()) {
		Check(b, err)
	}
	full, events := time.Since(start), 0
	for b.Loop() {
		where := Must(image.ParseConditions([]string{fmt.Sprint("id=", random.IntN(keys))}))(b)
		events += len(Must(replay.ReadHistory(b.Context(), site.Master.Client, replay.HistoryOptions{Table: "orders", Where: where}))(b).Events)
	}
	b.ReportMetric(full.Seconds(), "s/full-read")
	b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)/full.Seconds(), "%-of-full-read")
	b.ReportMetric(float64(events)/float64(b.N), "changes/op")
}
