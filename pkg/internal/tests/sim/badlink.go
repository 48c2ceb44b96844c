package sim

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	slowBytesPerSecond = 20_000
	// exchangeTimeout is when a transport gives up on a peer that hangs.
	exchangeTimeout = 25 * time.Second
)

type linkState int

const (
	healthy linkState = iota
	slow
	hung
)

// badLink is the way to one instance, which can turn slow or hang. A transmitter that waits for it is a suspended coroutine, so
// its process goes on with other work, as a real one does on other goroutines.
type badLink struct {
	world *world
	to    *instance
	state linkState
	// freeAt is when a slow link has carried all that it has been given.
	freeAt  time.Time
	waiting []*transmitter
}

// transmitter is one call of TransmitPending.
type transmitter struct {
	process *process
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	until   time.Time
}

type transmitterKey struct{}

func (l *badLink) startTransmitter(p *process) {
	if l.to == nil {
		p.TransmitPending(p.life)
		return
	}
	t := &transmitter{process: p}
	// It need not be stopped, since every transmitter runs to its end.
	t.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		t.suspend = suspend
		p.TransmitPending(context.WithValue(p.life, transmitterKey{}, t))
	})
	t.resume()
}

// cross waits for as long as the link takes, and reports whether the sender will see the answer.
func (l *badLink) cross(ctx context.Context, parcel transport.Parcel) (answered bool) {
	if l.state == healthy || parcel.Address != l.to.address {
		return true
	}
	w, state := l.world, l.state
	t, canWait := ctx.Value(transmitterKey{}).(*transmitter)
	if !canWait {
		return state == slow
	}
	if t.until = w.now.Add(exchangeTimeout); state == slow {
		w.mark("slow link")
		l.freeAt = w.now.Add(max(0, l.freeAt.Sub(w.now)) + time.Duration(len(parcel.Frame))*time.Second/slowBytesPerSecond)
		t.until = l.freeAt.Add(w.upTo(3 * time.Second))
	} else {
		w.mark("peer hangs")
	}
	l.waiting = append(l.waiting, t)
	t.suspend(struct{}{})
	return state == slow
}

// resumeDue lets the transmitters go on whose wait is over. No process may be busy.
func (l *badLink) resumeDue() {
	for {
		at := slices.IndexFunc(l.waiting, func(t *transmitter) bool { return !t.until.After(l.world.now) })
		if at < 0 {
			return
		}
		t := l.waiting[at]
		l.waiting = slices.Delete(l.waiting, at, at+1)
		_ = t.process.run(func(context.Context, *process) error { // it fails only for a crash
			t.resume()
			return nil
		})
	}
}

func (l *badLink) act(in *instance) {
	switch w := l.world; {
	case w.chance(0.3):
		l.state = pick(w, []linkState{healthy, slow, slow, hung, hung})
		w.tracef("the link to %s has state %d", l.to.name(), l.state)
	// Members do not talk to each other, and their master begins no dialog.
	case l.state == hung && in != l.to && w.nesting == 0 && !w.encryption:
		l.checkHealthyPair(in)
	}
}

// checkHealthyPair holds that a process which waits for the hung peer reaches another one, with no time passing.
func (l *badLink) checkHealthyPair(from *instance) {
	w := l.world
	at := slices.IndexFunc(from.idle, func(p *process) bool {
		return slices.ContainsFunc(l.waiting, func(t *transmitter) bool { return t.process == p })
	})
	if at < 0 {
		return
	}
	// The last is the next to be used.
	last := len(from.idle) - 1
	from.idle[at], from.idle[last] = from.idle[last], from.idle[at]
	defer w.suspendFaults()()
	w.mark("healthy pair")
	other := w.instances[slices.IndexFunc(w.instances, func(in *instance) bool { return in != from && in != l.to })]
	begun := w.apps.open(from, parley.BeginRequest{To: serverOf(other.number)})
	if rows := list(from, inspect.Instance.Transmission, parley.Filter{Handle: begun.handle}); len(rows) > 0 {
		w.failf("%s does not reach %s while %s hangs: %s", from.name(), other.name(), l.to.name(), rows[0].Status)
	}
}
