package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/ports/blob/memblob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	clientQueue = "clients"
	serverQueue = "servers"
	// poolService is in every instance but the first, which balances its dialogs over them.
	poolService = "Pool"
)

// instance is a store and blobs, and the processes that share them as Lambda functions do.
type instance struct {
	world   *world
	number  int
	address string
	skew    time.Duration

	items *memory.Store
	blobs *memblob.Store
	// keys has the number of each key in the series that all seeds share.
	keys map[string]int
	// index is a copy of the items that answers index queries. It has yet to see the commits in backlog.
	index   *memory.Store
	backlog [][]store.Write
	// stragglers are commits whose caller has given up on them, and that may still land.
	stragglers []func()
	// unseen are items of a commit that is half done, and streamed those that a change stream has yet to show.
	unseen   map[store.Key]bool
	streamed []store.Key

	// handlersSince has when each running handler was called, and answers what notes a handler's commit, by its journal row.
	handlersSince []time.Time
	answers       map[string]func()

	// wakeups are those on their way to activation.
	wakeups []broker.ReadyGroup

	idle   []*process
	backup *backup
	// place changes with each restore that the instance can notice.
	place int
}

func addressOf(number int) string { return fmt.Sprintf("http://instance-%d.test", number) }

func clientOf(number int) string { return fmt.Sprintf("Client%d", number) }

func serverOf(number int) string { return fmt.Sprintf("Server%d", number) }

func (in *instance) name() string { return "instance-" + strconv.Itoa(in.number) }

func newInstance(w *world, number int) *instance {
	in := &instance{
		world: w, number: number, address: addressOf(number), skew: w.upTo(10*time.Minute) - 5*time.Minute,
		items: memory.New(), index: memory.New(), keys: map[string]int{}, answers: map[string]func(){},
	}
	in.blobs = memblob.New(skewedClock{w, in.skew}.Now)
	document := in.catalog()
	w.must(in.run(func(ctx context.Context, p *process) error {
		_, err := p.ApplyCatalog(ctx, document, parley.ApplyOptions{})
		return err
	}))
	return in
}

func (in *instance) catalog() catalog.Document {
	w, number := in.world, in.number
	var text strings.Builder
	handler, senders := "", "public"
	if w.activation {
		handler = ", activation: {url: 'http://handler.test', max_readers: 1, max_messages: 4}"
	}
	fmt.Fprintf(&text, "queues: [{name: %s}, {name: %s%s}, {name: %s}]\n", clientQueue, serverQueue, handler, watchQueue)
	fmt.Fprintf(&text, "tables: [{name: journal, key: [id]}, {name: %s, key: [id]}]\n", watchedTable)
	if !w.encryption {
		text.WriteString("transport: {allow: [public]}\n")
	} else if number == 0 {
		senders = "members"
		text.WriteString("authority: true\n")
	}
	fmt.Fprintf(&text, "services:\n  - {name: %s, queue: %s}\n", clientOf(number), clientQueue)
	fmt.Fprintf(&text, "  - {name: %s, queue: %s}\n", watchService, watchQueue)
	const server = "  - {name: %s, queue: " + serverQueue + ", contracts: [DEFAULT], send: [%s]}\n"
	if fmt.Fprintf(&text, server, serverOf(number), senders); number > 0 {
		fmt.Fprintf(&text, server, poolService, senders)
	}
	text.WriteString("routes:\n  - {name: back, address: TRANSPORT, allow: ['http://*.test']}\n")
	for other := range instanceCount {
		// A member gets its routes by joining.
		if other == number || w.encryption {
			continue
		}
		fmt.Fprintf(&text, "  - {name: server%d, service: %s, address: '%s'}\n", other, serverOf(other), addressOf(other))
		if number == 0 {
			fmt.Fprintf(&text, "  - {name: pool%d, service: %s, address: '%s'}\n", other, poolService, addressOf(other))
		}
	}
	file, err := catalogfile.Parse("catalog.yaml", []byte(text.String()))
	w.must(err)
	return file.Document
}

func (in *instance) tick() {
	in.world.tracef("instance %d ticks", in.number)
	in.background(func(ctx context.Context, p *process) error {
		_, err := p.Tick(ctx)
		return err
	})
}

// catchUp lets the index and the change stream see some more commits.
func (in *instance) catchUp() {
	in.indexCommits(in.world.random.IntN(len(in.backlog) + 1))
	streamed := in.streamed
	in.streamed = nil
	for _, key := range streamed {
		if !in.world.fault("stream record lost", 5) {
			in.background(func(ctx context.Context, p *process) error { return p.TransmitStored(ctx, key) })
		}
	}
}

func (in *instance) indexCommits(count int) {
	for _, writes := range in.backlog[:count] {
		in.world.must(in.index.Commit(context.Background(), writes))
	}
	in.backlog = in.backlog[count:]
}

func (in *instance) landStragglers() {
	stragglers := in.stragglers
	in.stragglers = nil
	for _, land := range stragglers {
		land()
	}
}

// tidy deletes expired items and orphaned blobs.
func (in *instance) tidy() {
	now := in.world.now.Add(in.skew)
	in.world.must(errors.Join(in.items.Expire(context.Background(), now), in.index.Expire(context.Background(), now)))
	in.background(func(ctx context.Context, p *process) error {
		if _, err := p.SweepBlobs(ctx); err != nil {
			return errors.Join(parley.ErrUnavailable, err)
		}
		return nil
	})
}

// list reads a whole listing. It is used only without faults.
func list[T any](in *instance, listing func(inspect.Instance, context.Context, parley.Filter) (parley.Page[T], error), filter parley.Filter) []T {
	var all []T
	in.background(func(ctx context.Context, p *process) error {
		page := func(ctx context.Context, filter parley.Filter) (parley.Page[T], error) {
			return listing(inspect.Attach(p.Broker), ctx, filter)
		}
		for item, err := range parley.All(ctx, page, filter) {
			if err != nil {
				return err
			}
			all = append(all, item)
		}
		return nil
	})
	return all
}
