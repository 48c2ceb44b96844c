package parley

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// refusalsOfOneSend are those that a single send of a shared call can cause.
var refusalsOfOneSend = []error{
	ErrMalformed, ErrTooLarge, ErrForbidden, ErrNotFound, ErrDialogEnded, ErrWrongState, ErrGroupLocked, ErrQueueDisabled,
	ErrContractViolation, ErrValidationFailed,
}

// deliver gives each send its outcome. A call is all or nothing, so after a refusal it tries each half, until the send
// at fault is alone.
func (b *Batcher) deliver(sends []*queuedSend) {
	if _, failure := b.progress(); failure != nil {
		sends = slices.DeleteFunc(slices.Clone(sends), func(send *queuedSend) bool { return send.added })
	}
	if len(sends) == 0 {
		return
	}
	inDoubt := false
	err := b.store(sends, func(call *httpCall) { call.inDoubt = &inDoubt })
	switch refusal, _ := errors.AsType[*Error](err); {
	case refusal != nil && inDoubt && !errors.Is(err, ErrUnavailable):
		// The halves would have other idempotency keys, and so could store the messages a second time.
		err = &Error{Code: ErrUnavailable.Code, Message: fmt.Sprintf("the call may have been stored, and its repeat was refused: %v", err)}
	case len(sends) > 1 && slices.ContainsFunc(refusalsOfOneSend, func(kind error) bool { return errors.Is(err, kind) }):
		b.deliver(sends[:len(sends)/2])
		b.deliver(sends[len(sends)/2:])
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, send := range sends {
		if send.err = err; send.added && err == nil {
			b.stored++
		} else if send.added {
			b.failure = err
		}
	}
}

// store makes one call, and sets the sends' results. Neighbours on one dialog share an op, which keeps the receipt small.
func (b *Batcher) store(sends []*queuedSend, option CallOption) error {
	// The call serves many callers, so none of them can cancel it. The client's own limits end it.
	ctx := context.Background()
	var ops []Op
	places := make([]struct{ op, message int }, len(sends))
	for i, send := range sends {
		if i == 0 || !canShareOp(sends[i-1].request, send.request) {
			op := send.request
			op.Messages = []Message{}
			ops = append(ops, Op{Send: &op})
		}
		op := ops[len(ops)-1].Send
		places[i].op, places[i].message = len(ops)-1, len(op.Messages)
		op.Messages = append(op.Messages, send.request.Messages...)
	}
	results, err := b.client.sendAll(ctx, ops, option)
	if err != nil {
		return err
	}
	for i, send := range sends {
		if send.result = results[places[i].op]; !send.result.Dropped {
			send.result.FirstSequence += int64(places[i].message)
		}
	}
	return nil
}

// sendAll commits send ops, and returns a result for each.
func (c *Client) sendAll(ctx context.Context, ops []Op, option CallOption) ([]SendResult, error) {
	if len(ops) == 1 {
		result, err := c.Send(ctx, *ops[0].Send, option)
		return []SendResult{result}, err
	}
	committed, err := c.Commit(ctx, CommitRequest{Ops: ops}, option)
	if err != nil {
		return nil, err
	}
	var results []SendResult
	for _, result := range committed.Results {
		if result.FirstSequence != nil {
			results = append(results, SendResult{Sent{result.Handle, *result.FirstSequence, result.Dropped}, result.Results})
		}
	}
	if len(results) != len(ops) {
		return nil, &Error{Code: ErrInternal.Code, Message: fmt.Sprintf("%s answered %d of %d sends", c.base, len(results), len(ops))}
	}
	return results, nil
}

// destination names a dialog as a send does.
type destination struct{ handle, from, to, contract, key string }

func destinationOf(request SendRequest) destination {
	return destination{request.Handle, request.From, request.To, request.Contract, request.Key}
}

func canShareOp(a, b SendRequest) bool {
	plain := func(r SendRequest) bool { return len(r.Messages) > 0 && len(r.Handles) == 0 && !r.Last }
	sameEncryption := a.Encryption == b.Encryption || a.Encryption != nil && b.Encryption != nil && *a.Encryption == *b.Encryption
	return plain(a) && plain(b) && destinationOf(a) == destinationOf(b) && a.IfOpen == b.IfOpen && sameEncryption
}
