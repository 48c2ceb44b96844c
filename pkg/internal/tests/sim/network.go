package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/parley"
)

const deduplicationWindow = 5 * time.Minute

// network is like SQS or, with answersDirectly, like HTTP.
type network struct {
	world           *world
	answersDirectly bool
	inFlight        []delayed
	link            badLink
	// seen has when each parcel id was last accepted.
	seen map[string]time.Time
}

type delayed struct {
	transport.Parcel
	until time.Time
}

type sender struct{ process *process }

func (s sender) Send(ctx context.Context, parcel transport.Parcel) ([]byte, error) {
	w := s.process.instance.world
	n := &w.network
	if err := s.process.before(); err != nil {
		return nil, err
	}
	if len(parcel.Frame) > transport.FrameBytes {
		w.failf("a frame has %d bytes", len(parcel.Frame))
	}
	if w.encryption {
		w.members.checkFrame(parcel.Frame)
	}
	if w.fault("connection refused", 3) {
		return nil, transport.ErrNotSent
	}
	if w.fault("frame repeated days later", 2) {
		n.inFlight = append(n.inFlight, delayed{parcel, w.now.Add(w.upTo(30 * 24 * time.Hour))})
	}
	if w.fault("frame repeated", 3) {
		n.inFlight = append(n.inFlight, delayed{parcel, w.now.Add(w.upTo(time.Minute))})
	}
	if n.answersDirectly {
		answered := n.link.cross(ctx, parcel)
		// A peer that hung may still take the frame, when its sender has given up.
		if answered || w.chance(0.3) {
			if answer, err := n.exchange(parcel); answered {
				return answer, err
			}
		}
		return nil, errInjected
	}
	id := parcel.Address + parcel.ID
	if accepted, ok := n.seen[id]; ok && w.now.Sub(accepted) < deduplicationWindow {
		w.mark("frame deduplicated")
	} else if n.seen[id] = w.now; !w.fault("frame dropped", 4) {
		n.inFlight = append(n.inFlight, delayed{Parcel: parcel})
	}
	return nil, nil
}

// instanceAt is nil for an address that an instance has moved from.
func (n *network) instanceAt(address string) *instance {
	for _, in := range n.world.instances {
		if in.address == address {
			return in
		}
	}
	return nil
}

func (n *network) exchange(parcel transport.Parcel) (answer []byte, err error) {
	w := n.world
	far := n.instanceAt(parcel.Address)
	if far == nil {
		return nil, transport.ErrNotSent
	}
	if w.fault("frame dropped", 4) {
		return nil, errInjected
	}
	err = far.run(func(ctx context.Context, p *process) (err error) {
		answer, err = p.Exchange(ctx, parcel.Frame)
		return err
	})
	if err != nil || w.fault("answer lost", 4) {
		return nil, errors.Join(errInjected, err)
	}
	return answer, nil
}

// deliverSome delivers the oldest few frames whose time has come.
func (n *network) deliverSome() {
	for range 1 + n.world.random.IntN(4) {
		n.deliverOne()
	}
}

func (n *network) deliverOne() bool {
	w := n.world
	at := slices.IndexFunc(n.inFlight, func(each delayed) bool { return !each.until.After(w.now) })
	if at < 0 {
		return false
	}
	frame := n.inFlight[at]
	n.inFlight = slices.Delete(n.inFlight, at, at+1)
	if w.fault("frame overtaken", 6) {
		n.inFlight = append(n.inFlight, delayed{frame.Parcel, w.now.Add(w.upTo(3 * time.Second))})
		return true
	}
	far := n.instanceAt(frame.Address)
	if far == nil {
		return true
	}
	w.tracef("frame %s reaches %s", frame.ID, frame.Address)
	far.background(func(ctx context.Context, p *process) error {
		err := p.Deliver(ctx, frame.Frame)
		if errors.Is(err, parley.ErrFrameRefused) {
			w.logf("%v", err)
			w.mark("frame refused")
			return nil
		} else if err != nil {
			return fmt.Errorf("deliver: %w", err)
		}
		return nil
	})
	return true
}
