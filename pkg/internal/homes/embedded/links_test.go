package embedded

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/ports/blob/memblob"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// These tests run hosts with all their background work, on synctest's clock.

const exchangeTimeout = 25 * time.Second

// network is like HTTP. Each frame first goes through carry, which may wait or fail.
type network struct {
	t     *testing.T
	hosts sync.Map
	carry func(context.Context, transport.Parcel) error
}

func (n *network) Send(ctx context.Context, parcel transport.Parcel) ([]byte, error) {
	carrying, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if err := n.carry(carrying, parcel); err != nil {
		return nil, err
	}
	far, _ := n.hosts.Load(parcel.Address)
	return far.(*broker.Broker).Exchange(ctx, parcel.Frame)
}

// start runs an instance with one service and one queue, both of its own name.
func (n *network) start(name string, peers ...string) *broker.Broker {
	h := Must(startHost(n.t.Context(), broker.Config{
		Name: name, Address: AddressOf(name), Store: memory.New(), Blobs: memblob.New(time.Now), Transport: n,
		Logger: slog.New(slog.DiscardHandler), FirstRetry: time.Second,
	}))(n.t)
	n.t.Cleanup(h.stop)
	text := fmt.Sprintf("queues: [{name: %[1]s}]\ntransport: {allow: [public]}\n"+
		"services: [{name: %[1]s, queue: %[1]s, contracts: [DEFAULT], send: [public]}]\nroutes:\n", name)
	for _, peer := range peers {
		text += fmt.Sprintf("  - {name: %[1]s, service: %[1]s, address: '%s'}\n", peer, AddressOf(peer))
	}
	file := Must(catalogfile.Parse("catalog.yaml", []byte(text)))(n.t)
	Must(h.broker.ApplyCatalog(AsAdmin(n.t), file.Document, parley.ApplyOptions{}))(n.t)
	n.hosts.Store(AddressOf(name), h.broker)
	return h.broker
}

func send(t *testing.T, from *broker.Broker, to string, dialogs int, bodies ...string) {
	for range dialogs {
		Must(from.Begin(AsAdmin(t), parley.BeginRequest{From: from.Name(), To: to, Encryption: new(false), Messages: Texts(bodies...)}, ""))(t)
	}
}

func arrivedAfter(wait time.Duration, at *broker.Broker) int {
	time.Sleep(wait)
	synctest.Wait()
	return int(at.Counters().Queued)
}

func TestPeersThatHangDelayNoOtherAndGetOneProbeAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hanging atomic.Int64
		recovered := make(chan struct{})
		n := &network{t: t, carry: func(ctx context.Context, parcel transport.Parcel) error {
			if parcel.Address == AddressOf("well") {
				return nil
			}
			hanging.Add(1)
			defer hanging.Add(-1)
			select {
			case <-recovered:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}}
		names := []string{"well", "a", "b", "c", "d", "e"}
		hub, well := n.start("hub", names...), n.start("well", "hub")
		var hung []*broker.Broker
		for _, name := range names[1:] {
			hung = append(hung, n.start(name, "hub"))
			send(t, hub, name, 30, "waits")
		}
		send(t, hub, "well", 1, "ping")
		Equal(t, arrivedAfter(0, well), 1)

		time.Sleep(exchangeTimeout + time.Second)
		for range 200 {
			if arrivedAfter(time.Second, well); hanging.Load() > int64(len(hung)) {
				t.Fatalf("%d frames are on their way to %d peers that have failed", hanging.Load(), len(hung))
			}
		}
		for _, row := range List(t, inspect.Attach(hub).Transmission, parley.Filter{}) {
			Contains(t, row.Status, "cannot reach", "deadline exceeded")
		}
		close(recovered)
		// The next retransmission finds a peer up, and then all of its dialogs go on together.
		for range dialog.MaxRetryDelay/time.Second + 2 {
			time.Sleep(time.Second)
			for _, each := range hung {
				if arrived := arrivedAfter(0, each); arrived != 0 && arrived != 30 {
					t.Fatalf("only %d of 30 dialogs have gone on to %s", arrived, each.Name())
				}
			}
		}
		for _, each := range hung {
			Equal(t, arrivedAfter(0, each), 30, each.Name())
		}
	})
}

// sharedLink carries frames at a rate that they share evenly. What it carried of a frame whose sender gives up is wasted.
func sharedLink(bytesPerSecond int64) func(context.Context, transport.Parcel) error {
	const step = 50 * time.Millisecond
	var active atomic.Int64
	return func(ctx context.Context, parcel transport.Parcel) error {
		active.Add(1)
		defer active.Add(-1)
		for left := int64(len(parcel.Frame)); left > 0; {
			if err := (clock.System{}).Pause(ctx, step); err != nil {
				return err
			}
			left -= bytesPerSecond / int64(time.Second/step) / active.Load()
		}
		return nil
	}
}

func TestABacklogCrossesASlowLinkWithoutWaste(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, carry: sharedLink(50_000)}
		child, hub := n.start("child", "hub"), n.start("hub", "child")
		// 2 MB, which take 40 seconds. Sent all at once, they would time out together.
		send(t, child, "hub", 40, strings.Repeat("x", 50_000))
		if arrived := arrivedAfter(20*time.Second, hub); arrived < 15 || arrived > 20 {
			t.Fatalf("%d of 40 messages have arrived at half time", arrived)
		}
		Equal(t, arrivedAfter(25*time.Second, hub), 40)
	})
}

func TestALargeMessageSharesASlowLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, carry: sharedLink(125_000)}
		child, hub := n.start("child", "hub"), n.start("hub", "child")
		// Each of its 8 fragments takes 4 seconds.
		send(t, child, "hub", 1, strings.Repeat("x", 4_000_000))
		Equal(t, arrivedAfter(10*time.Second, hub), 0)
		send(t, child, "hub", 1, "small")
		Equal(t, arrivedAfter(5*time.Second, hub), 1)
		for _, row := range List(t, inspect.Attach(child).Transmission, parley.Filter{}) {
			Equal(t, row.Failures, 0, "a link that is moving is no trouble")
		}
		Equal(t, arrivedAfter(20*time.Second, hub), 2)
	})
}

func TestALargeMessageResumesAfterEachCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var frames, carried atomic.Int64
		n := &network{t: t, carry: func(_ context.Context, parcel transport.Parcel) error {
			if frames.Add(1)%3 == 0 {
				return io.ErrUnexpectedEOF
			}
			carried.Add(int64(len(parcel.Frame)))
			return nil
		}}
		child, hub := n.start("child", "hub"), n.start("hub", "child")
		send(t, child, "hub", 1, strings.Repeat("x", 4<<20), "small")
		Equal(t, arrivedAfter(10*time.Second, hub), 2)
		Equal(t, carried.Load()/wire.PayloadBytes, 8, "no fragment crosses twice")
	})
}
