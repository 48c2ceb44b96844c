package sim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/parley"
)

// maxPortCalls is far more than any one call of a process needs.
const maxPortCalls = 50_000

// process is one broker on an instance's ports, and its home.
type process struct {
	*broker.Broker
	instance *instance
	// life ends when the process crashes.
	life  context.Context
	crash context.CancelFunc
	// woken is set while the broker has asked for a transmitter.
	woken     bool
	portCalls int

	dispatcher *activation.Dispatcher
	api        http.Handler
}

func (*process) Ready(string)  {}
func (*process) Due(time.Time) {}
func (p *process) Transmit()   { p.woken = true }

func (p *process) crashed() bool { return p.life.Err() != nil }

func (p *process) open() (err error) {
	in, w := p.instance, p.instance.world
	p.Broker, err = broker.Open(p.life, broker.Config{
		Store: faultyStore{p}, Blobs: faultyBlobs{in.blobs, p}, Keys: faultyKeys{p}, Transport: sender{p}, Wakeups: p, Random: w.entropy,
		Clock: skewedClock{w, in.skew + w.upTo(100*time.Millisecond)},
		Name:  in.name(), Address: in.address, Shards: 2, Shared: true, SpillBytes: 300, AuditSpillBytes: 300,
		OnReady: p.noteReady, SweepRecovers: true, AuditFrameEvery: func(string) time.Duration { return 6 * time.Second },
	})
	return err
}

// run makes one call in a process that is not busy, and then lets that process transmit.
func (in *instance) run(call func(context.Context, *process) error) error {
	if count := len(in.idle); count > 0 {
		return in.idle[count-1].run(call)
	}
	p := &process{instance: in}
	p.life, p.crash = context.WithCancel(access.AsAdmin(context.Background()))
	return p.run(call)
}

func (p *process) run(call func(context.Context, *process) error) (err error) {
	in := p.instance
	in.idle, p.portCalls = slices.DeleteFunc(in.idle, func(other *process) bool { return other == p }), 0
	if p.Broker == nil {
		err = p.open()
	}
	if err == nil {
		err = call(p.life, p)
	}
	for p.woken {
		p.woken = false
		in.world.network.link.startTransmitter(p)
	}
	if p.crashed() {
		return fmt.Errorf("%w: the process died", parley.ErrUnavailable)
	}
	if p.Broker != nil {
		in.idle = append(in.idle, p)
	}
	return err
}

// restart ends all of an instance's processes. None may be busy.
func (in *instance) restart() {
	for _, p := range in.idle {
		p.crash()
	}
	in.idle = nil
}

func isTransient(err error) bool {
	return errors.Is(err, parley.ErrUnavailable) || errors.Is(err, parley.ErrBusy)
}

// background runs work whose passing failure is nobody's concern.
func (in *instance) background(call func(context.Context, *process) error) {
	if err := in.run(call); !isTransient(err) && !errors.Is(err, errInjected) || in.world.faultRate == 0 {
		in.world.must(err)
	}
}

// insist repeats a call until its outcome is known.
func (in *instance) insist(call func(context.Context, *process) error) (err error) {
	for tries := 0; tries == 0 || isTransient(err); tries++ {
		// The commit that this step interrupts would not stay half done for so long.
		if tries > 1 {
			clear(in.unseen)
		}
		if tries > 200 {
			in.world.failf("a call never gets an answer: %v", err)
		}
		err = in.run(call)
	}
	return err
}

// RoundTrip serves a call of the HTTP API.
func (in *instance) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	err := in.run(func(ctx context.Context, p *process) error {
		if p.api == nil {
			p.api = api.AsAdmin(api.NewHandler(api.Routes(p.Broker), nil))
		}
		p.api.ServeHTTP(answer, request.WithContext(ctx))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

// client makes each call once.
func (in *instance) client() *parley.Client {
	client, err := parley.NewClient(parley.DefaultURL, parley.WithHTTPClient(&http.Client{Transport: in}), parley.WithRetryFor(0))
	in.world.must(err)
	return client
}
