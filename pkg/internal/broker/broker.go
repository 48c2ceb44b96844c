// Package broker is the engine: all that changes a dialog. It loads state, applies the rules of package dialog, and commits.
// It starts no goroutines. Whoever hosts it calls Tick and TransmitPending when Wakeups says so.
//
// A file's prefix tells its part: op_ is what a commit can do, read_ is receiving, link_ is traffic between instances,
// notify_ is watches and event notifications, and restore_ is backup and recovery. docs/architecture.md follows one message.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// Config is an instance's ports and settings. Store and Blobs are required.
type Config struct {
	Store     store.Store
	Blobs     blob.Store
	Transport transport.Transport
	// Keys holds the private keys. Without it, dialogs with other instances cannot be encrypted.
	Keys    keys.Store
	Wakeups Wakeups
	Clock   clock.Clock
	// Random must be safe for concurrent use. The default is crypto/rand.
	Random io.Reader
	Logger *slog.Logger
	// Backup writes a backup of the ports, if they can make one.
	Backup func(context.Context, io.Writer) error
	// CheckHandler says why a handler could not be called, without calling it.
	CheckHandler func(context.Context, catalog.Activation) error

	// Name and Shards are stored when the instance is created; later values are ignored.
	Name string
	// Shards is how many partitions each index is spread over. The default is 1.
	Shards int
	// Address is where other instances reach this one.
	Address string
	// Shared says that other processes use the store too, so that waiting receives poll and the catalog is re-read.
	Shared bool
	// Metered tells clients that each call, and the time that it waits, is billed.
	Metered bool
	// SpillBytes is the size above which a segment goes to a blob. The default, and the most, is 256 KiB.
	SpillBytes int
	// AuditSpillBytes, unless 0, is the size above which an item of the audit's tables goes to a blob.
	AuditSpillBytes int
	// AuditFrameEvery, unless nil, gives the least time between two small frames that an audit source sends to an address.
	AuditFrameEvery func(address string) time.Duration
	// FirstRetry is the delay before the first retransmission. The default is 4 seconds.
	FirstRetry time.Duration

	// OnReady, if set, hears of the groups that one commit has left ready, and Wakeups.Ready does not. It must not block.
	OnReady func([]ReadyGroup)
	// OnMissed says that a commit's wake-ups may have been lost or have come too early. It asks for a sweep soon, and must not block.
	OnMissed func()
	// SweepRecovers leaves out the calls of Wakeups.Due that matter only if a process dies: for retransmitting what a queue
	// has taken, and for the end of a turn's lease. The home must then call Tick on a schedule.
	SweepRecovers bool
}

// Wakeups are hints from a commit to the home that runs the engine. They must not block, and losing one only delays work.
type Wakeups interface {
	// Ready says that a group of the queue can be received.
	Ready(queue string)
	// Due asks for a call of Tick at that time.
	Due(at time.Time)
	// Transmit asks for a call of TransmitPending, beside those that are running: they may be waiting for a peer that hangs.
	Transmit()
}

type noWakeups struct{}

func (noWakeups) Ready(string)  {}
func (noWakeups) Due(time.Time) {}
func (noWakeups) Transmit()     {}

// Broker is one instance. It is safe for concurrent use, and several can share a store.
type Broker struct {
	config   Config
	db       *txn.DB
	segments *state.Segments
	trust    *trust.Manager
	links    *link.Links

	waiters waiters
	// leasing holds the groups that a receive in this process is about to lease.
	leasing          sync.Map
	queued, consumed atomic.Int64
}

// revision is raised when a client must know that an instance can do something new.
const revision = 2

const maxSpillBytes = 256 << 10

// Open starts the instance that the store holds, or creates one in an empty store.
func Open(ctx context.Context, config Config) (*Broker, error) {
	config.Transport = cmp.Or[transport.Transport](config.Transport, transport.ByAddress{})
	config.Wakeups = cmp.Or[Wakeups](config.Wakeups, noWakeups{})
	config.Clock = cmp.Or[clock.Clock](config.Clock, clock.System{})
	config.Random = cmp.Or(config.Random, rand.Reader)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.SpillBytes = min(cmp.Or(config.SpillBytes, maxSpillBytes), maxSpillBytes)
	config.FirstRetry = cmp.Or(config.FirstRetry, 4*time.Second)
	if config.OnMissed == nil {
		config.OnMissed = func() {}
	}
	db, err := txn.Open(ctx, txn.Config{
		Store: config.Store, Clock: config.Clock, Random: config.Random, Logger: config.Logger,
		Name: config.Name, Shards: config.Shards, Shared: config.Shared, OnDue: config.Wakeups.Due, OnEvents: storeNotice,
	})
	if err != nil {
		return nil, err
	}
	b := &Broker{config: config, db: db, segments: &state.Segments{DB: db, Blobs: config.Blobs}}
	b.trust = trust.New(db, trust.Config{
		Keys: config.Keys, Transport: config.Transport, Address: config.Address, OnChange: b.retryAfterTrustChange,
		OnWork: config.Wakeups.Transmit,
	})
	b.links = link.New(b.segments, b.trust, link.Config{
		Transport: config.Transport, Address: config.Address, CommitFrame: b.commitFrame, Amend: b.amendTransmission,
		OnDue: config.Wakeups.Due, OnPending: config.Wakeups.Transmit,
	})
	return b, nil
}

// ID is the broker id, which routes and dialogs can name.
func (b *Broker) ID() string { return b.db.ID() }

// Name is the instance's name.
func (b *Broker) Name() string { return b.db.Name() }

// Now is the instance's time.
func (b *Broker) Now() time.Time { return b.db.Clock.Now().UTC() }

// Address is where other instances reach this one.
func (b *Broker) Address() string { return b.config.Address }

// DB is the instance's store, for the packages that read it.
func (b *Broker) DB() *txn.DB { return b.db }

// Segments is the instance's stored messages.
func (b *Broker) Segments() *state.Segments { return b.segments }

// Trust is the instance's keys, certificates and members.
func (b *Broker) Trust() *trust.Manager { return b.trust }

// Health reads the store, and so fails when the instance cannot work.
func (b *Broker) Health(ctx context.Context) (parley.Health, error) {
	if err := b.db.Ping(ctx); err != nil {
		return parley.Health{}, err
	}
	if err := b.db.CheckRunning(ctx); err != nil {
		return parley.Health{}, err
	}
	return parley.Health{
		Status: "ok", Name: b.db.Name(), Broker: b.ID(), Address: b.config.Address, Revision: revision, Metered: b.config.Metered,
		StoreID: b.db.Instance().Place,
	}, nil
}

// Permit checks a right of the context's caller, for a call that does not go through the broker's own checks.
func (b *Broker) Permit(ctx context.Context, right catalog.Right, object string) error {
	return b.db.View(ctx, func(t *txn.Tx) error { return t.Permit(right, object) })
}

// CheckHandler says why a handler could not be called, if the host can tell.
func (b *Broker) CheckHandler(ctx context.Context, settings catalog.Activation) error {
	if b.config.CheckHandler == nil {
		return nil
	}
	return b.config.CheckHandler(ctx, settings)
}

// SignStatement is trust.Manager's, for the built-in handlers. It checks no right.
func (b *Broker) SignStatement(ctx context.Context, statement []byte) (signature []byte, certificate string, err error) {
	return b.trust.SignStatement(ctx, statement)
}
