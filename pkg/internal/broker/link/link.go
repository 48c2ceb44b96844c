// Package link is the traffic between instances: it routes dialogs, packs and sends their frames, opens the frames that arrive,
// and forwards those for others. It changes no dialog itself, but asks the engine to.
package link

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link/flow"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// Config is what Links work with. All is required.
type Config struct {
	Transport transport.Transport
	// Address is where other instances reach this one.
	Address string
	// CommitFrame applies a frame to its dialog, and returns the acknowledgement, if one is due, once that is durable.
	CommitFrame func(context.Context, wire.Frame, trust.Origin) (*Answer, error)
	// Amend commits a change of an endpoint that still waits for an acknowledgement, at most once.
	Amend func(ctx context.Context, handle uuid.UUID, change func(*dialog.Endpoint)) error
	// OnDue asks for a tick, and OnPending for a call of TransmitPending. They must not block.
	OnDue     func(at time.Time)
	OnPending func()
}

// Links are one process's links to other instances. They are safe for concurrent use.
type Links struct {
	config    Config
	db        *txn.DB
	segments  *state.Segments
	trust     *trust.Manager
	scheduler *flow.Scheduler[Job]
}

// New returns Links that have nothing to send yet.
func New(segments *state.Segments, trust *trust.Manager, config Config) *Links {
	scheduler := flow.New[Job](segments.DB.Clock.Now, config.OnPending)
	return &Links{config: config, db: segments.DB, segments: segments, trust: trust, scheduler: scheduler}
}

// Enqueue takes a job whose claim is durable.
func (l *Links) Enqueue(claimed Job) { l.scheduler.Add(claimed) }

// Progressing reports whether a dialog's frames are on their way or in line here, for a peer that is answering.
func (l *Links) Progressing(handle uuid.UUID) bool { return l.scheduler.Progressing(handle) }
