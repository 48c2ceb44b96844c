package audit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// headsPart has each source's latest signed head, and every earlier one that the next was not shown to extend.
	headsPart = "heads"
	// reportedStreams bounds the reports that one commit repeats.
	reportedStreams = 900
)

const heldHeads items.Table[proof.Digest] = ShippedTable

// Witness returns the signed heads that a child holds.
func Witness(ctx context.Context, child items.Tables) ([]proof.Digest, error) {
	var digests []proof.Digest
	for item, err := range heldHeads.List(ctx, child, headsPart, parley.Filter{Limit: 1000}) {
		if errors.Is(err, parley.ErrNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		digests = append(digests, item.Value)
	}
	if len(digests) == 0 {
		return nil, errors.New("it holds no signed head; a child gets one within a minute of shipping, if it and its master can send receipts")
	}
	return digests, nil
}

// takeReceipt returns the ops that keep a receipt on the child. One that is not as a master writes it changes nothing.
func takeReceipt(ctx context.Context, child items.Tables, message parley.Received) ([]parley.Op, error) {
	var receipt receiptMessage
	if json.Unmarshal(message.Body(), &receipt) != nil || len(receipt.Digest.Heads) != 1 || receipt.Digest.CheckSignature() != nil {
		return nil, nil
	}
	own, err := findDialog(ctx, child, message.Handle)
	head := receipt.Digest.Heads[0]
	if err != nil || own.Key != head.Source {
		return nil, err
	}
	var ops []parley.Op
	if answer := receipt.Answer; answer != nil {
		ops = append(ops, streamStates.Set(items.Key{Part: receiptsOf(head.Source), ID: idOf(answer.Stream)}, *answer))
	}
	held, err := heldHeads.Get(ctx, child, items.Key{Part: headsPart, ID: idOf(head.Source)})
	if err != nil {
		return nil, err
	}
	if held.Revision > 0 && !extends(held.Value.Heads[0].Head, receipt.Steps, head.Head) {
		// The master may have been restored or rewritten. The earlier head stays as evidence, and the master
		// is told how far every stream has got, so that it shows what it has lost.
		if own.State != parley.StateConversing || own.Draining {
			return ops, nil // the next receipt brings this up again
		}
		reports, err := repeatReports(ctx, child, own.Handle, head)
		if err != nil {
			return nil, err
		}
		ops = append(append(ops, reports...), heldHeads.Set(items.Key{Part: headsPart, ID: held.ID + "-" + Sortable(held.Revision)}, held.Value))
	}
	held.Value = receipt.Digest
	return append(ops, heldHeads.Put(&held)), nil
}

func extends(earlier proof.Head, steps []proof.Step, later proof.Head) bool {
	for _, step := range steps {
		earlier = earlier.Then(step)
	}
	return earlier == later
}

func repeatReports(ctx context.Context, child items.Tables, handle string, head proof.SourceHead) ([]parley.Op, error) {
	reports, err := items.Collect(streamStates.List(ctx, child, reportsOf(head.Source), parley.Filter{Limit: 1000}))
	if err != nil || len(reports) == 0 {
		return nil, err
	}
	// A restore loses the newest first.
	slices.SortFunc(reports, func(a, b items.Item[streamState]) int { return b.Value.At.Compare(a.Value.At) })
	send := &parley.SendRequest{Handle: handle}
	for _, item := range reports[:min(len(reports), reportedStreams)] {
		p := shipment{Instance: head.Sender, Source: head.Source, Stream: Stream{Name: item.Value.Stream}, Report: &item.Value.Report}
		send.Messages = append(send.Messages, parley.Bytes(messageType, items.Pack(p)))
	}
	return []parley.Op{{Send: send}}, nil
}
