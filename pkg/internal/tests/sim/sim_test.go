package sim

import (
	"flag"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
)

var (
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds to simulate")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	keepGoing = flag.Bool("keep-going", false, "go on after a seed has failed")
	feature   = flag.String("with", "", "run only the seeds that have this feature, such as timers or badlink")
	onlySeed  = flag.Uint64("seed", 0, "replay this seed, and print its steps")
)

const defaultSeeds = 300

// shortSeeds is how many seeds run with -short. They are too few to meet every mark.
const shortSeeds = 25

// A run of seeds that never meets one of these has stopped testing it.
var expectedMarks = []string{
	"interleaved", "crash", "port error", "conflict", "reply lost", "commit lands late", "half a commit seen", "index lags",
	"stream record lost", "frame dropped", "frame repeated", "frame repeated days later", "frame overtaken", "frame deduplicated",
	"frame refused", "answer lost", "connection refused", "large message", "days pass", "restore",
	"lease lost", "commit with next", "rollback", "resend",
	"error 1", "error -8462", "error -8489", "error -9719", "error -9720",
	"recovery", "late join", "second join", "rotation", "revocation", "move", "slow link", "peer hangs", "healthy pair",
	"handler called", "handler fails", "handler unreachable", "handler outlasts its lease", "timer fired", "timer cancelled",
	"watch fired by data", "watch fired by timeout", "changes repeated", "audit row",
	"wake-up names a group", "wake-up lost", "wake-up repeated", "wake-up overtaken", "item left out of a read",
}

// A seed makes much garbage and keeps little, so collecting seldom saves time.
func TestMain(m *testing.M) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(1600)
		debug.SetMemoryLimit(1 << 30)
	}
	os.Exit(m.Run())
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	if *onlySeed != 0 {
		if _, err := Run(*onlySeed, os.Stdout); err != nil {
			t.Fatal(err)
		}
		return
	}
	seeds := *seedCount
	if testing.Short() {
		seeds = min(seeds, shortSeeds)
	}
	var mutex sync.Mutex
	var workers sync.WaitGroup
	marks, stride := map[string]int{}, uint64(runtime.GOMAXPROCS(0))
	for offset := range stride {
		workers.Go(func() {
			for seed := *firstSeed + offset; seed < *firstSeed+seeds && (*keepGoing || !t.Failed()); seed += stride {
				if *feature != "" && !featuresOf(seed).has(*feature) {
					continue
				}
				report, err := Run(seed, nil)
				if err != nil {
					t.Errorf("%.1500v\nreplay it: go test ./pkg/internal/tests/sim -run Promises -seed %d", err, seed)
				}
				mutex.Lock()
				for name, count := range report.Marks {
					marks[name] += count
				}
				mutex.Unlock()
			}
		})
	}
	workers.Wait()
	for _, name := range expectedMarks {
		if marks[name] == 0 && !t.Failed() && seeds >= defaultSeeds && *feature == "" {
			t.Errorf("no seed met %q", name)
		}
	}
	t.Log(marks)
}

// replayedSeeds is enough to have every feature but large bodies.
const replayedSeeds = 13

func TestASeedReplaysExactly(t *testing.T) {
	digests := map[[32]byte]bool{}
	for seed := range uint64(replayedSeeds) {
		first, _ := Run(seed+1, nil)
		second, _ := Run(seed+1, io.Discard)
		if first.Digest != second.Digest {
			t.Errorf("seed %d ran differently the second time", seed+1)
		}
		digests[first.Digest] = true
	}
	if len(digests) != replayedSeeds {
		t.Error("different seeds ran the same")
	}
}
