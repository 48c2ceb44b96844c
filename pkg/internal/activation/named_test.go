package activation_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// blindStore has an index that shows nothing, and lists the calls that it gets.
type blindStore struct {
	*memory.Store
	calls []string
	// older is what GetMany returns in place of these items.
	older map[store.Key]store.Item
}

func (s *blindStore) QueryIndex(context.Context, store.Index, store.Range) ([]store.Entry, error) {
	return nil, nil
}

func (s *blindStore) Get(ctx context.Context, key store.Key) (store.Item, error) {
	s.calls = append(s.calls, "get")
	return s.Store.Get(ctx, key)
}

func (s *blindStore) GetMany(ctx context.Context, keys []store.Key) ([]store.Item, error) {
	s.calls = append(s.calls, "get many")
	items, err := s.Store.GetMany(ctx, keys)
	for i, item := range items {
		if older, ok := s.older[item.Key]; ok {
			items[i] = older
		}
	}
	return items, err
}

func (s *blindStore) Query(ctx context.Context, within store.Range) ([]store.Item, error) {
	s.calls = append(s.calls, "query")
	return s.Store.Query(ctx, within)
}

func (s *blindStore) Commit(ctx context.Context, writes []store.Write) error {
	s.calls = append(s.calls, "commit")
	return s.Store.Commit(ctx, writes)
}

// namingHome keeps the wake-ups of a node, and has a second process that cannot use the index.
type namingHome struct {
	node, reader *Node
	blind        *blindStore
	named        []broker.ReadyGroup
	due          []time.Time
}

func (*namingHome) Ready(string)       {}
func (*namingHome) Transmit()          {}
func (h *namingHome) Due(at time.Time) { h.due = append(h.due, at) }

func newNamingHome(c *Cluster, sweepRecovers bool) *namingHome {
	h := &namingHome{}
	h.node = c.Add("shop", shop("builtin: test"), func(config *broker.Config) {
		config.OnReady = func(groups []broker.ReadyGroup) { h.named = append(h.named, groups...) }
	})
	h.blind = &blindStore{Store: h.node.Config.Store.(*memory.Store)}
	h.reader = anotherProcess(h.node, func(config *broker.Config) {
		config.Store, config.Wakeups, config.SweepRecovers = h.blind, h, sweepRecovers
	})
	return h
}

func (h *namingHome) serve(t *testing.T, named broker.ReadyGroup, handler parley.Handler) (missed bool) {
	t.Helper()
	config := configOf(h.reader, handler)
	config.Missed = func() { missed = true }
	Check(t, activation.New(config).ServeGroup(AsAdmin(t), named))
	return missed
}

func TestANamedGroupNeedsNoIndexAndIsReadOnce(t *testing.T) {
	t.Parallel()
	for _, sweepRecovers := range []bool{false, true} {
		c := NewCluster(t, Memory)
		h := newNamingHome(c, sweepRecovers)
		order(h.node, "x")
		c.Advance(2 * time.Second)
		h.blind.calls = nil
		h.serve(t, h.named[0], func(ctx context.Context, batch parley.Batch, tx *parley.Tx) error {
			Equal(t, h.blind.calls, []string{"get many", "commit", "query", "commit"})
			Equal(t, len(h.due) == 0, sweepRecovers, "the lease's end is left to the sweep")
			return echo(ctx, batch, tx)
		})
		h.serve(t, h.named[0], echo)
		h.serve(t, broker.ReadyGroup{Queue: "orders", Group: "unknown"}, echo)
		h.serve(t, broker.ReadyGroup{Queue: "dropped", Group: "unknown"}, echo)
		h.node.Expect("web", "x")
	}
}

func TestANamedGroupThatFindsNoSlotAsksForASweep(t *testing.T) {
	t.Parallel()
	h := newNamingHome(NewCluster(t, Memory), true)
	order(h.node, "x")
	slot := Must(h.node.TakeSlot(AsAdmin(t), "orders", 1, time.Minute))(t)
	Equal(t, h.serve(t, h.named[0], echo), true)
	h.node.Expect("web")
	Check(t, h.node.LeaveSlot(AsAdmin(t), slot))
	Equal(t, h.serve(t, h.named[0], echo), false)
	h.node.Expect("web", "x")
}

func TestABackOffIsNotLeftToTheSweep(t *testing.T) {
	t.Parallel()
	h := newNamingHome(NewCluster(t, Memory), true)
	order(h.node, "x")
	h.serve(t, h.named[0], func(context.Context, parley.Batch, *parley.Tx) error { return errors.New("not now") })
	Equal(t, h.due, []time.Time{onlyGroup(t, h.node).Until})
}

func TestAnEndpointReadAheadOfItsGroupIsNotUsed(t *testing.T) {
	t.Parallel()
	h := newNamingHome(NewCluster(t, Memory), true)
	begun := order(h.node, "first")
	h.blind.older = map[store.Key]store.Item{}
	for _, item := range h.blind.Items() {
		if item.Key.Sort == "endpoint" {
			h.blind.older[item.Key] = item
		}
	}
	h.serve(t, h.named[0], echo)
	Must(h.node.Send(AsAdmin(t), parley.SendRequest{Handle: begun.Handle, Messages: Texts("second")}, ""))(t)
	h.serve(t, h.named[0], echo)
	h.node.Expect("web", "first", "second")
}
