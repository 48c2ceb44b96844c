package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// features is what a seed does besides plain dialogs. Each seed has a random subset, so that none crowds out the others.
type features struct {
	// restore leaves dialogs open, since only an open one can tell that its peer was restored.
	restore bool
	// encryption makes the first instance a master, and the others members that talk to it alone.
	encryption bool
	// badLink has the link to one instance turn slow, or hang.
	badLink                                                 bool
	activation, withTimers, withWatches, audit, largeBodies bool
}

func featuresOf(seed uint64) features {
	random := rand.New(rand.NewPCG(seed, 0))
	chance := func(probability float64) bool { return random.Float64() < probability }
	f := features{restore: seed%5 == 0, encryption: chance(0.2), badLink: chance(0.2), activation: chance(0.2), largeBodies: chance(0.05)}
	// A restore may rightly repeat or lose these.
	if !f.restore {
		f.withTimers, f.withWatches, f.audit = chance(0.4), chance(0.2), chance(0.1)
	}
	return f
}

// has takes the name of a field, in any case and without "with".
func (f features) has(name string) bool {
	return strings.Contains(strings.ToLower(fmt.Sprintf("%+v", f)), strings.ToLower(name)+":true")
}

// featureSteps lists the steps that the seed's features add, each as often as its weight.
func (w *world) featureSteps() (steps []func(*instance)) {
	add := func(on bool, weight int, step func(*instance)) {
		if on {
			steps = append(steps, slices.Repeat([]func(*instance){step}, weight)...)
		}
	}
	add(w.encryption, 3, w.members.act)
	add(w.badLink, 4, w.network.link.act)
	add(w.activation || w.audit, 4, func(in *instance) { in.activate() })
	add(w.activation || w.audit, 7, (*instance).wake)
	add(w.withTimers, 3, w.timers.act)
	add(w.withWatches, 7, w.watches.act)
	add(w.audit, 4, w.sources.ship)
	return steps
}
