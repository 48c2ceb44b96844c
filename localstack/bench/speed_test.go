package bench

import (
	"fmt"
	"testing"
)

var batches = work{"4 dialogs, batches of 100", 4, 100}

func BenchmarkBesidePeers(b *testing.B) {
	for _, w := range []work{{"1 dialog, one message at a time", 1, 1}, {"32 dialogs, one at a time", 32, 1}, batches} {
		b.Run(w.name, func(b *testing.B) {
			server, synced := startParley(b, sourceCatalog, sinkCatalog), startNATS(b, true)
			results := compare(b, w.batch,
				parleyLanes(b, server.Client, server.Client, w),
				postgresLanes(b, w),
				jetStreamLanes(b, synced, w, false),
				jetStreamLanes(b, synced, w, true),
				jetStreamLanes(b, startNATS(b, false), w, false))
			fmt.Printf("\n%s\n  %-40s%v\n", w.name, "Parley:", results[0])
			for i, name := range []string{
				"PostgreSQL queue:", "JetStream, synced, one stream:", "JetStream, synced, a stream per dialog:", "JetStream, unsynced, one stream:",
			} {
				fmt.Printf("  %-40s%v; Parley is %.2f times that\n", name, results[i+1], results[0].perSecond/results[i+1].perSecond)
			}
		})
	}
}

func BenchmarkBetweenInstances(b *testing.B) {
	local, child, master := startParley(b, sourceCatalog, sinkCatalog), startParley(b, sourceCatalog), startParley(b, sinkCatalog)
	if joined := child.Run("", "join", master.URL); joined.Status != 0 {
		b.Fatal(joined.Stderr)
	}
	results := compare(b, batches.batch, parleyLanes(b, local.Client, local.Client, batches), parleyLanes(b, child.Client, master.Client, batches))
	fmt.Printf("\n%s\n  in one instance:                  %v\n  between two, with full security:  %v; %.0f%% of that\n",
		batches.name, results[0], results[1], 100*results[1].perSecond/results[0].perSecond)
}
