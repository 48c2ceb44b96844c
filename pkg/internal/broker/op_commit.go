package broker

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Commit consumes a lease's messages and applies ops, all or nothing, and then runs the request's next receive. It returns
// only once the commit is durable. A repeat with the same idempotency key or lease gets the same results.
func (b *Broker) Commit(ctx context.Context, request parley.CommitRequest, idempotencyKey string) (parley.CommitResult, error) {
	if err := checkCommit(request); err != nil {
		return parley.CommitResult{}, err
	}
	if request.DryRun {
		return b.dryRun(ctx, request)
	}
	var next nextReceive
	if request.Next != nil {
		next.params = receiveParams{ReceiveRequest: *request.Next, nonce: b.db.RandomNumber()}
	}
	results, err := b.once(ctx, idempotencyKey, request, func(t *tx) ([]parley.OpResult, error) {
		if request.Next == nil {
			return t.commit(request)
		}
		if err := t.checkReceive(*request.Next); err != nil {
			return nil, refuse.At("next", err)
		}
		results, err := t.commit(request)
		if err == nil {
			next.join(t)
		}
		return results, err
	})
	if err != nil {
		return parley.CommitResult{}, err
	}
	answer := parley.CommitResult{Results: append([]parley.OpResult{}, results...)}
	if request.Next != nil {
		answer.Next = next.finish(ctx, b)
	}
	return answer, nil
}

// dryRun leaves the ids out of its results, since the commit will draw others.
func (b *Broker) dryRun(ctx context.Context, request parley.CommitRequest) (parley.CommitResult, error) {
	answer := parley.CommitResult{Results: make([]parley.OpResult, len(request.Ops))}
	err := b.rehearse(ctx, func(t *tx) error {
		results, err := t.commit(request)
		for i, result := range results {
			answer.Results[i].Dropped = result.Dropped
		}
		// The receipt counts towards the size of a commit.
		txn.Create(t.Tx, txn.HashedKey("receipt"), &receipt{Results: results}, nil)
		return err
	})
	return answer, err
}

// CommitTurn is Commit without a receipt, which saves a write for a reader that needs no results. The lease alone keeps it
// from applying twice, so parley.ErrLeaseLost can also mean that the commit was stored.
func (b *Broker) CommitTurn(ctx context.Context, request parley.CommitRequest) error {
	if request.Lease == "" {
		return refuse.Malformed("lease: is required")
	}
	if err := checkCommit(request); err != nil {
		return err
	}
	return b.transact(ctx, func(t *tx) error {
		_, err := t.commit(request)
		return err
	})
}

// commitOne commits a single op, for Begin, Send and End.
func (b *Broker) commitOne(ctx context.Context, op parley.Op, idempotencyKey string) (parley.OpResult, error) {
	request := parley.CommitRequest{Ops: []parley.Op{op}}
	if err := checkCommit(request); err != nil {
		return parley.OpResult{}, err
	}
	results, err := b.once(ctx, idempotencyKey, request, func(t *tx) ([]parley.OpResult, error) {
		_, result, err := t.apply(op)
		return []parley.OpResult{result}, err
	})
	if err != nil {
		return parley.OpResult{}, err
	}
	return results[0], nil
}

func checkCommit(request parley.CommitRequest) error {
	messages := 0
	for _, op := range request.Ops {
		if op.Begin != nil {
			messages += len(op.Begin.Messages)
		}
		if op.Send != nil {
			messages += len(op.Send.Messages)
		}
	}
	switch {
	case messages > limits.MessagesPerCall:
		return refuse.With(parley.ErrTooLarge, "the call has %d messages and the limit is %d", messages, limits.MessagesPerCall)
	case len(request.Ops) > limits.MessagesPerCall:
		return refuse.With(parley.ErrTooLarge, "ops: the commit has %d and the limit is %d", len(request.Ops), limits.MessagesPerCall)
	case request.DryRun && request.Next != nil:
		return refuse.Malformed("next: cannot follow a dry run")
	case request.Lease == "" && request.Consumed != nil:
		return refuse.Malformed("consumed: needs a lease")
	case request.Lease == "" && len(request.Ops) == 0 && request.Next == nil:
		return refuse.Malformed("a commit needs a lease or ops")
	}
	return nil
}

func (t *tx) commit(request parley.CommitRequest) ([]parley.OpResult, error) {
	if request.Lease != "" {
		if err := t.consume(request.Lease, request.Consumed); err != nil {
			return nil, err
		}
	}
	results := make([]parley.OpResult, len(request.Ops))
	for i, op := range request.Ops {
		t.opPath = strictjson.Element("ops", i)
		name, result, err := t.apply(op)
		if err != nil {
			return nil, refuse.At(t.opPath+name, err)
		}
		if err := t.CheckSize(); err != nil {
			return nil, refuse.At(t.opPath, err)
		}
		results[i] = result
	}
	return results, nil
}

// apply runs one op. It also returns the op's name, for the path in an error.
func (t *tx) apply(op parley.Op) (name string, result parley.OpResult, err error) {
	members := fields.CountSet(op.Begin != nil, op.Send != nil, op.End != nil, op.Timer != nil, op.Move != nil, op.State != nil,
		op.Put != nil, op.Delete != nil, op.Check != nil, op.Watch != nil, op.Checkpoint != nil)
	switch {
	case members != 1:
		err = refuse.Malformed("an op has exactly one member, such as send or end, and this one has %d", members)
	case op.Begin != nil:
		name = ".begin"
		result, err = t.begin(*op.Begin)
	case op.Send != nil:
		name = ".send"
		result, err = t.send(*op.Send)
	case op.End != nil:
		name = ".end"
		result, err = t.end(*op.End)
	case op.Timer != nil:
		name = ".timer"
		result, err = t.timer(*op.Timer)
	case op.Move != nil:
		name, err = ".move", t.move(*op.Move)
	case op.State != nil:
		name, err = ".state", t.setState(*op.State)
	case op.Put != nil:
		name, err = ".put", t.putItem(*op.Put)
	case op.Delete != nil:
		name, err = ".delete", t.deleteItem(*op.Delete)
	case op.Check != nil:
		name, err = ".check", t.checkItem(*op.Check)
	case op.Watch != nil:
		name = ".watch"
		result, err = t.watch(*op.Watch)
	case op.Checkpoint != nil:
		name, err = ".checkpoint", t.setCheckpoint(*op.Checkpoint)
	}
	return name, result, err
}
