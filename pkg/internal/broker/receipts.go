package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	keyedReceiptLife = 25 * time.Hour
	ownReceiptLife   = time.Hour
)

// receipt proves that a commit landed, and keeps its answer.
type receipt struct {
	Request [16]byte          `cbor:"1,keyasint"`
	Results []parley.OpResult `cbor:"2,keyasint,omitempty"`
	// Voided, if above 0, says that the commit did not land, and counts the refusals that made sure of it.
	Voided int `cbor:"3,keyasint,omitempty"`
}

// receiptLocation is where one request's receipt goes, and what it must say to be that request's.
type receiptLocation struct {
	key            store.Key
	life           time.Duration
	fingerprint    [16]byte
	idempotencyKey string
}

// receiptLocationFor derives the receipt's key from the idempotency key, or else from the lease, or else from a random id.
func (b *Broker) receiptLocationFor(ctx context.Context, idempotencyKey string, request parley.CommitRequest) receiptLocation {
	request.Next = nil
	sum := sha256.Sum256(codec.Encode(request))
	location := receiptLocation{life: ownReceiptLife, fingerprint: [16]byte(sum[:]), idempotencyKey: idempotencyKey}
	switch {
	case idempotencyKey != "":
		location.key, location.life = txn.HashedKey("receipt", access.CallerOf(ctx).Name(), "key", idempotencyKey), keyedReceiptLife
	case request.Lease != "":
		location.key = txn.HashedKey("receipt", access.CallerOf(ctx).Name(), "lease", request.Lease)
	default:
		location.key = txn.HashedKey("receipt", b.db.RandomID().String())
	}
	return location
}

// load reports whether the request has landed. It refuses one whose location another request has taken.
func (p receiptLocation) load(t *tx) (stored *txn.Record[receipt], landed bool, err error) {
	stored, err = txn.Load(t.Tx, p.key, func(_ *txn.DB, _ *receipt, item *store.Item) {
		item.ExpiresUnix = txn.TimeOf(t.Now).Add(p.life).Unix()
	})
	switch {
	case err != nil || stored.Value == nil || stored.Value.Voided > 0:
		return stored, false, err
	case stored.Value.Request == p.fingerprint:
		return stored, true, nil
	case p.idempotencyKey == "":
		return nil, false, refuse.With(parley.ErrLeaseLost, "the lease has already been committed")
	}
	return nil, false, refuse.With(parley.ErrIdempotencyMismatch, "idempotency key %s was used for a different request",
		refuse.Quote(p.idempotencyKey))
}

// once runs a commit's plan so that it applies at most once. The receipt is written in the same commit, so a retry that
// finds it returns the stored results.
func (b *Broker) once(
	ctx context.Context, idempotencyKey string, request parley.CommitRequest, plan func(*tx) ([]parley.OpResult, error),
) ([]parley.OpResult, error) {
	if len(idempotencyKey) > limits.IdempotencyBytes {
		return nil, refuse.With(parley.ErrTooLarge, "an idempotency key holds at most %d bytes", limits.IdempotencyBytes)
	}
	location := b.receiptLocationFor(ctx, idempotencyKey, request)
	ctx = b.readAheadFor(ctx, location.key, request)
	var results []parley.OpResult
	inDoubt := false
	err := b.transact(ctx, func(t *tx) error {
		inDoubt = t.MayHaveLanded()
		stored, landed, err := location.load(t)
		if err != nil {
			return err
		}
		if landed {
			// The process that stored it may have died before its wake-ups.
			b.config.OnMissed()
			results = stored.Value.Results
			return nil
		}
		results, err = plan(t)
		stored.Value = &receipt{Request: location.fingerprint, Results: results}
		return err
	})
	switch {
	case err == nil:
		return results, nil
	case inDoubt && !errors.Is(err, parley.ErrUnavailable):
		return b.settleRefusal(ctx, location, err)
	}
	return nil, err
}

// settleRefusal handles a refusal that follows a try whose reply was lost. That try could still be stored, so it writes a
// void receipt, which makes the try's condition fail. If the try was stored first, it returns its results instead.
func (b *Broker) settleRefusal(ctx context.Context, location receiptLocation, refusal error) ([]parley.OpResult, error) {
	var outcome *receipt
	err := b.transact(ctx, func(t *tx) error {
		// Giving up here must not claim that nothing happened.
		t.AssumeLanded()
		stored, landed, err := location.load(t)
		if err != nil {
			return err
		}
		if !landed {
			stored.Value = &receipt{Voided: cmp.Or(stored.Value, &receipt{}).Voided + 1}
		}
		outcome = stored.Value
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case outcome.Voided > 0:
		return nil, refusal
	}
	return outcome.Results, nil
}
