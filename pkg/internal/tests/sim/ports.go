package sim

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/parley"
)

var errInjected = errors.New("an injected failure")

type landingKey struct{}

// withLanding has the store call landed at the very moment that a commit made under ctx takes effect.
// That is how the ledger knows what happened, whatever the broker then says.
func withLanding(ctx context.Context, landed func([]store.Write)) context.Context {
	return context.WithValue(ctx, landingKey{}, landed)
}

// before is what can happen ahead of any call of a port.
func (p *process) before() error {
	w := p.instance.world
	if p.portCalls++; p.portCalls > maxPortCalls {
		w.failf("a call of %s never ends", p.instance.name())
	}
	w.interleave(0.04)
	if !p.crashed() && w.fault("crash", 0.2) {
		p.crash()
	}
	if p.crashed() || w.fault("port error", 0.3) {
		return errInjected
	}
	return nil
}

// faultyStore is an instance's store as one process sees it.
type faultyStore struct{ *process }

func (s faultyStore) Place(context.Context) (store.Place, error) {
	return store.Place{ID: strconv.Itoa(s.instance.place), Origin: "the simulation has restored it"}, nil
}

func (s faultyStore) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if err := s.before(); err != nil {
		return store.Item{}, err
	}
	return s.instance.items.Get(ctx, key)
}

// GetMany reads in any order, with other steps in between, and may leave an item out.
func (s faultyStore) GetMany(ctx context.Context, keys []store.Key) (items []store.Item, err error) {
	w := s.instance.world
	for _, i := range w.random.Perm(len(keys)) {
		item, err := s.Get(ctx, keys[i])
		if err != nil {
			return nil, err
		}
		if !w.fault("item left out of a read", 2) {
			items = append(items, item)
		}
	}
	return items, nil
}

func (s faultyStore) Query(ctx context.Context, within store.Range) ([]store.Item, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	limit, in := within.Limit, s.instance
	within.Limit += len(in.unseen)
	items, err := in.items.Query(ctx, within)
	items = slices.DeleteFunc(items, func(item store.Item) bool {
		if in.unseen[item.Key] {
			in.world.mark("half a commit seen")
		}
		return in.unseen[item.Key]
	})
	return items[:min(limit, len(items))], err
}

func (s faultyStore) QueryIndex(ctx context.Context, index store.Index, within store.Range) ([]store.Entry, error) {
	if err := s.before(); err != nil {
		return nil, err
	}
	if in := s.instance; len(in.backlog) == 0 || !in.world.fault("index lags", 15) {
		in.indexCommits(len(in.backlog))
	}
	return s.instance.index.QueryIndex(ctx, index, within)
}

func (s faultyStore) Discard(ctx context.Context, keys []store.Key) error {
	if err := s.before(); err != nil {
		return err
	}
	return s.instance.items.Discard(ctx, keys)
}

func (s faultyStore) Commit(ctx context.Context, writes []store.Write) error {
	in, w := s.instance, s.instance.world
	w.interleave(0.15)
	if err := s.before(); err != nil {
		return err
	}
	landed, _ := ctx.Value(landingKey{}).(func([]store.Write))
	switch {
	case w.fault("conflict", 2):
		return store.ErrConflict
	case w.fault("commit lands late", 1):
		in.stragglers = append(in.stragglers, func() { _ = in.commit(writes, landed) })
		return errInjected
	case w.chance(0.3):
		in.landStragglers()
	}
	if err := in.commit(writes, landed); err != nil {
		return err
	}
	in.whileHalfDone(writes)
	if err := s.before(); err != nil || w.fault("reply lost", 2) {
		return errInjected
	}
	return nil
}

func (in *instance) commit(writes []store.Write, landed func([]store.Write)) error {
	var indexed []store.Write
	for _, write := range writes {
		old, _ := in.items.Get(context.Background(), write.Item.Key) // it fails only for its context
		if write.Unconditional = true; write.Action != store.Check && (isIndexed(old) || isIndexed(write.Item)) {
			indexed = append(indexed, write)
		}
	}
	if err := in.items.Commit(context.Background(), writes); err != nil {
		return err
	}
	for _, write := range writes {
		if strings.HasPrefix(write.Item.Key.Sort, "out#") && in.world.faultRate > 0 {
			in.streamed = append(in.streamed, write.Item.Key)
		}
	}
	if in.backlog = append(in.backlog, indexed); landed != nil {
		landed(writes)
	}
	return nil
}

func isIndexed(item store.Item) bool { return item.Indexed != [store.IndexCount]store.Key{} }

// carriesOut tells the store's commit that applies a request from those that the call makes before and after it.
func carriesOut(request parley.CommitRequest, writes []store.Write) bool {
	switch op := request.Ops[0]; {
	case op.Put != nil:
		return slices.ContainsFunc(writes, writesItem)
	case op.Watch != nil:
		return slices.ContainsFunc(writes, func(write store.Write) bool {
			return write.Action == store.Put && write.Expect == store.Absent && strings.HasPrefix(write.Item.Key.Partition, "watches#")
		})
	}
	return !onlyLeases(writes) && !voidsReceipt(writes)
}

func writesItem(write store.Write) bool { return strings.HasPrefix(write.Item.Key.Partition, "item#") }

// onlyLeases spots the receive that follows a commit with next. No commit of the applications writes a group alone.
func onlyLeases(writes []store.Write) bool {
	return !slices.ContainsFunc(writes, func(write store.Write) bool {
		kind, _, _ := strings.Cut(write.Item.Key.Partition, "#")
		return kind != "group" && kind != "event"
	})
}

// voidsReceipt spots the write by which a refusal keeps an earlier try from landing.
func voidsReceipt(writes []store.Write) bool {
	var receipt struct {
		Voided int `cbor:"3,keyasint"`
	}
	item := writes[0].Item
	return len(writes) == 1 && strings.HasPrefix(item.Key.Partition, "receipt#") && codec.Decode("", item.Data, &receipt) == nil && receipt.Voided > 0
}

func isSegment(key store.Key) bool { return strings.Contains(key.Sort, "#") }

// whileHalfDone lets other processes work while queries cannot see a commit's segments yet.
func (in *instance) whileHalfDone(writes []store.Write) {
	if in.unseen != nil {
		return
	}
	in.unseen = map[store.Key]bool{}
	for _, write := range writes {
		if isSegment(write.Item.Key) {
			in.unseen[write.Item.Key] = true
		}
	}
	in.world.interleave(0.2)
	in.unseen = nil
}

type faultyBlobs struct {
	blob.Store
	process *process
}

func (b faultyBlobs) Put(ctx context.Context, key string, data []byte) error {
	if err := b.process.before(); err != nil {
		return err
	}
	return errors.Join(b.Store.Put(ctx, key, data), b.process.before())
}

func (b faultyBlobs) Get(ctx context.Context, key string) ([]byte, error) {
	if err := b.process.before(); err != nil {
		return nil, err
	}
	return b.Store.Get(ctx, key)
}

func (b faultyBlobs) Delete(ctx context.Context, key string) error {
	if err := b.process.before(); err != nil {
		return err
	}
	return b.Store.Delete(ctx, key)
}
