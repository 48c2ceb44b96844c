package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/trust"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	probePoll = 100 * time.Millisecond
	// probeLife is when the record of a probe expires, in case the process that sent it dies.
	probeLife = time.Hour
)

// pendingProbe is stored while its prober waits, since the answer can reach another process.
type pendingProbe struct {
	Identity string      `cbor:"1,keyasint,omitempty"`
	Broker   string      `cbor:"2,keyasint,omitempty"`
	Refusal  *wire.Error `cbor:"3,keyasint,omitempty"`
}

func probeKey(conversation uuid.UUID) store.Key {
	return store.Key{Partition: "probe#" + conversation.String(), Sort: "probe"}
}

func loadProbe(t *txn.Tx, conversation uuid.UUID) (*txn.Record[pendingProbe], error) {
	return txn.Load(t, probeKey(conversation), func(_ *txn.DB, _ *pendingProbe, item *store.Item) {
		item.ExpiresUnix = txn.TimeOf(t.Now).Add(probeLife).Unix()
	})
}

// ProbeOutcome is what became of a probe. With none of Obstacle, SendError and Broker, no answer came in time.
type ProbeOutcome struct {
	// Obstacle is why the probe could not leave.
	Obstacle  string
	Address   string
	SendError error
	// Broker is who answered, and Refusal the error that it would give a dialog.
	Broker  string
	Refusal *wire.Error
	Took    time.Duration
}

// SendProbe sends a frame that is routed, sealed and checked like a dialog's first, and waits for its answer.
// Initiator makes the endpoint that stands for the dialog, which is never stored.
func (l *Links) SendProbe(
	ctx context.Context, initiator func(*txn.Tx) (*dialog.Endpoint, error), wait time.Duration,
) (ProbeOutcome, error) {
	var e *dialog.Endpoint
	var obstacle string
	err := l.db.Update(ctx, func(t *txn.Tx) (err error) {
		if e, err = initiator(t); err != nil {
			return err
		}
		stored, err := loadProbe(t, e.Conversation)
		if obstacle = l.Obstacle(t, e); obstacle == "" && err == nil {
			stored.Value = &pendingProbe{Identity: e.Link.Identity}
		}
		return err
	})
	if err != nil || obstacle != "" {
		return ProbeOutcome{Obstacle: obstacle}, err
	}
	began := time.Now()
	outcome, err := l.postProbe(ctx, e, wait)
	outcome.Address, outcome.Took = e.Link.Address, time.Since(began)
	return outcome, txn.Unavailable(errors.Join(err, l.db.Update(context.WithoutCancel(ctx), func(t *txn.Tx) error {
		stored, err := loadProbe(t, e.Conversation)
		if err == nil {
			stored.Value = nil
		}
		return err
	})))
}

func (l *Links) postProbe(ctx context.Context, e *dialog.Endpoint, wait time.Duration) (ProbeOutcome, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	frame := wire.Frame{Header: l.HeaderOf(e, l.db.Now()), Content: wire.Content{Probe: &wire.Probe{Contract: e.Contract}}}
	if _, err := l.post(waiting, frame, e.Link, nil); err != nil {
		return ProbeOutcome{SendError: err}, nil
	}
	for {
		pending, err := txn.Fetch[pendingProbe](ctx, l.db, probeKey(e.Conversation))
		if pending == nil {
			return ProbeOutcome{}, cmp.Or(err, errors.New("the probe's record is gone"))
		}
		if pending.Refusal != nil || pending.Broker != "" || (clock.System{}).Pause(waiting, probePoll) != nil {
			return ProbeOutcome{Broker: pending.Broker, Refusal: pending.Refusal}, nil
		}
	}
}

// arriveProbe checks a probe as it would a dialog's first frame, and stores nothing. The answer takes the return route, so
// that the probe tests it. If that fails, the answer is returned to the caller with the failure in it.
func (l *Links) arriveProbe(ctx context.Context, frame wire.Frame, from trust.Origin) (*Answer, error) {
	var reply *Answer
	err := l.db.Update(ctx, func(t *txn.Tx) error {
		if err := CheckHeader(t, frame.Header, from); err != nil {
			return err
		}
		if frame.Content.Answer {
			return takeProbeAnswer(t, frame, from)
		}
		service, err := t.Catalog.Accept(frame.Header.ToService, frame.Content.Probe.Contract)
		if err == nil {
			err = l.trust.MayOpen(t, service.Name, from)
		}
		reply = l.AnswerTo(t, frame, from, nil)
		reply.Frame.Content = wire.Content{Probe: frame.Content.Probe, Answer: true}
		if cause, ok := errors.AsType[*parley.Error](err); ok && cause.Number != 0 {
			reply.Frame.Content.Signal.Error, err = new(dialog.BrokerError(cause.Number, cause.Message)), nil
		}
		return cmp.Or(err, t.ConfirmCatalog())
	})
	if reply == nil || err != nil {
		return nil, err
	}
	failure := dialog.BrokerError(errnum.NoRoute,
		fmt.Sprintf("no route leads back to service %q of broker %s", frame.Header.FromService, frame.Header.FromBroker))
	if address := reply.link.Address; address == routing.Local && from.Local {
		return reply, nil
	} else if address != "" {
		if _, err = l.post(ctx, reply.Frame, reply.link, nil); err == nil {
			return nil, nil
		}
		failure = dialog.BrokerError(errnum.Unreachable, "the return route fails: "+trust.ExplainSendFailure(address, err))
	}
	reply.Frame.Content.Signal.Error = cmp.Or(reply.Frame.Content.Signal.Error, &failure)
	return reply, nil
}

func takeProbeAnswer(t *txn.Tx, frame wire.Frame, from trust.Origin) error {
	stored, err := loadProbe(t, frame.Header.Conversation)
	if err != nil || stored.Value == nil {
		return err
	}
	if stored.Value.Identity != from.Identity {
		return refuse.Frame("it answers a probe that was sent to another party")
	}
	stored.Value.Broker, stored.Value.Refusal = frame.Header.FromBroker, frame.Content.Signal.Error
	return nil
}
