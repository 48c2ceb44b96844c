// Package sim runs real brokers on a fake clock, store and network, under faults drawn from one seed,
// and checks Parley's promises from outside. Only one goroutine runs at a time, so a seed replays exactly.
package sim

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

const (
	instanceCount = 3
	faultySteps   = 400
	maxNesting    = 2
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Report is what a run did.
type Report struct {
	// Marks counts the faults and rare paths that the run met, by name.
	Marks map[string]int
	// Digest covers the whole course of the run.
	Digest [sha256.Size]byte
}

type world struct {
	features
	random  *rand.Rand
	entropy io.Reader
	now     time.Time
	// faultRate is the chance of each kind of fault at each chance for it. It is 0 once the faults have stopped.
	faultRate float64
	nesting   int

	instances  []*instance
	network    network
	ledger     ledger
	apps       apps
	members    *members
	timers     timers
	watches    watches
	sources    sources
	extraSteps []func(*instance)
	keysMade   int

	marks  map[string]int
	course hash.Hash
	log    io.Writer
	// verdict takes the promise that was broken, or nil at the end.
	verdict chan error
}

// Run simulates one seed, and returns an error if a promise was broken. Each step is written to log, which may be nil.
func Run(seed uint64, log io.Writer) (report Report, err error) {
	source := rand.NewChaCha8(sha256.Sum256(binary.BigEndian.AppendUint64(nil, seed)))
	w := &world{
		random: rand.New(source), entropy: source, now: start,
		marks: map[string]int{}, course: sha256.New(), log: log, verdict: make(chan error, 1),
	}
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				w.verdict <- fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		w.setUp(seed)
		w.faultRate = []float64{0.002, 0.01, 0.03}[w.random.IntN(3)]
		for range faultySteps {
			w.passTime()
			w.step()
		}
		w.heal()
		w.verdict <- nil
	}()
	if err = <-w.verdict; err != nil {
		err = fmt.Errorf("seed %d: %w", seed, err)
	}
	return Report{Marks: w.marks, Digest: [sha256.Size]byte(w.course.Sum(nil))}, err
}

func (w *world) setUp(seed uint64) {
	w.features = featuresOf(seed)
	w.tracef("%+v", w.features)
	w.ledger, w.members = newLedger(w), newMembers(w)
	w.apps = apps{world: w, known: map[string]*side{}, cleanedUp: map[string]bool{}}
	w.timers = timers{world: w, byName: map[string]*timer{}}
	w.watches = watches{world: w, byText: map[string]*watch{}}
	w.sources = sources{world: w, of: map[*instance]*source{}}
	w.network = network{world: w, answersDirectly: w.chance(0.15) || w.badLink, seen: map[string]time.Time{}, link: badLink{world: w}}
	for number := range instanceCount {
		w.instances = append(w.instances, newInstance(w, number))
	}
	if w.badLink {
		w.network.link.to = pick(w, w.instances)
	}
	if w.audit {
		w.sources.setUp()
	}
	if w.encryption {
		w.members.setUp()
	}
	w.extraSteps = w.featureSteps()
}

// failf ends the run, and never returns. It can be called from deep inside a port, on a goroutine of the engine's, where a panic
// would be taken for a handler's.
func (w *world) failf(format string, args ...any) {
	w.verdict <- fmt.Errorf(format, args...)
	select {}
}

// suspendFaults stops the faults until resume is called.
func (w *world) suspendFaults() (resume func()) {
	rate := w.faultRate
	w.faultRate = 0
	return func() { w.faultRate = rate }
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("unexpected error: %v", err)
	}
}

// tracef adds a line to the run's digest, and to its log.
func (w *world) tracef(format string, args ...any) {
	w.course.Write(fmt.Appendf(binary.BigEndian.AppendUint64(nil, uint64(w.now.UnixNano())), format, args...))
	w.logf(format, args...)
}

// logf is for a line that is costly, or that can quote a certificate, whose serial number does not come from the seed.
func (w *world) logf(format string, args ...any) {
	if w.log != nil {
		fmt.Fprintf(w.log, "%s %*s%s\n", w.now.Format("01-02 15:04:05.000"), 2*w.nesting, "", fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(probability float64) bool { return w.random.Float64() < probability }

// fault decides whether a fault happens now. Weight scales the run's rate.
func (w *world) fault(name string, weight float64) bool {
	if w.faultRate == 0 || !w.chance(w.faultRate*weight) {
		return false
	}
	w.mark(name)
	return true
}

func (w *world) mark(name string) {
	w.marks[name]++
	w.tracef("! %s", name)
}

func (w *world) upTo(longest time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(longest)))
}

func pick[T any](w *world, choices []T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) passTime() {
	w.now = w.now.Add(w.upTo(300 * time.Millisecond))
	switch {
	case w.chance(0.05):
		w.jump(w.upTo(time.Minute))
	// Events last 30 days, and the ledger reads them at the end.
	case w.chance(0.01) && w.now.Sub(start) < 20*24*time.Hour:
		w.mark("days pass")
		w.jump(w.upTo(9 * 24 * time.Hour))
	}
	w.network.link.resumeDue()
}

// jump first settles the commits whose fate is open, since no request stays under way for long.
func (w *world) jump(duration time.Duration) {
	for _, each := range w.instances {
		each.landStragglers()
	}
	w.now = w.now.Add(duration)
}

// interleave runs another step in the middle of this one, as a second process would.
func (w *world) interleave(probability float64) {
	if w.faultRate > 0 && w.nesting < maxNesting && w.chance(probability) {
		w.marks["interleaved"]++
		w.nested(w.step)
	}
}

func (w *world) nested(step func()) {
	w.nesting++
	step()
	w.nesting--
}

func (w *world) step() {
	in := pick(w, w.instances)
	switch choice := w.random.IntN(100 + len(w.extraSteps)); {
	case choice >= 100:
		w.extraSteps[choice-100](in)
	case choice < 45:
		w.apps.act(in)
	case choice < 75:
		w.network.deliverSome()
	case choice < 92:
		in.tick()
	case choice < 97:
		in.catchUp()
	case choice < 99:
		in.tidy()
	case w.restore && w.nesting == 0:
		in.backUpOrRestore()
	}
}

// skewedClock is the world's time as one process sees it. Its pauses take no time.
type skewedClock struct {
	world *world
	skew  time.Duration
}

func (c skewedClock) Now() time.Time { return c.world.now.Add(c.skew) }

func (skewedClock) Pause(ctx context.Context, _ time.Duration) error { return ctx.Err() }
