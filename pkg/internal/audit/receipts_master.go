package audit

import (
	"context"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// receiptTimer is followed by a source's id. It is the group's timer, so that it outlives a rotation.
	receiptTimer = "receipt "
	receiptEvery = time.Minute
	// A child that cannot be reached is sent no more than this many receipts.
	unacknowledgedReceipts = 3
	stepsPerReceipt        = 2000
)

// streamReport is a report that the master has yet to answer.
type streamReport struct {
	Stream string `json:"stream"`
	Report Report `json:"report"`
}

// receiptMessage is what the master sends a child, in JSON.
type receiptMessage struct {
	// Digest has the source's head alone.
	Digest proof.Digest `json:"digest"`
	// Steps lead to that head from the one in the last receipt, so that the child can tell that it need keep only the new one.
	Steps []proof.Step `json:"steps,omitempty"`
	// Answer is there if the source has reported since.
	Answer *streamState `json:"answer,omitempty"`
}

// scheduleReceipt answers a report at once, and mere changes at most once in receiptEvery.
// The receipt has a commit of its own, so it only ever speaks of rows that are durable.
func scheduleReceipt(head items.Item[source], now time.Time) []parley.Op {
	wait := time.UnixMicro(head.Value.ReceiptAt).Add(receiptEvery).Sub(now)
	if head.Value.Unanswered != nil {
		wait = 0
	}
	return timer("", receiptTimer+head.ID, min(max(0, wait), receiptEvery))
}

// sendReceipt returns the ops for a receipt timer that has fired.
func sendReceipt(ctx context.Context, master Host, batch parley.Batch, sourceID string) ([]parley.Op, error) {
	if len(batch.Dialogs) == 0 {
		return nil, nil
	}
	newest, err := findDialog(ctx, master, batch.Dialogs[len(batch.Dialogs)-1].Handle)
	if err != nil || newest.State != parley.StateConversing || newest.Sent-newest.Acknowledged >= unacknowledgedReceipts {
		return nil, err
	}
	head, err := sourceItems.Get(ctx, master, items.Key{Part: sourcesPart, ID: sourceID})
	if err != nil || head.Revision == 0 {
		return nil, err
	}
	receipt, err := receiptOf(ctx, master, head)
	if err == nil {
		receipt.Digest, err = signHeads(ctx, master, head)
	}
	if err != nil {
		// A key store that is down must not keep changes from being stored.
		return timer("", receiptTimer+sourceID, receiptEvery), nil
	}
	head.Value.Unanswered, head.Value.Receipted, head.Value.ReceiptAt = nil, head.Value.Chain, master.Now().UnixMicro()
	message := parley.Message{Type: catalog.AuditReceipt, JSON: items.Encode(receipt)}
	return []parley.Op{sourceItems.Put(&head), {Send: &parley.SendRequest{Handle: newest.Handle, Messages: []parley.Message{message}}}}, nil
}

func receiptOf(ctx context.Context, tables items.Tables, head items.Item[source]) (receipt receiptMessage, err error) {
	// Without an earlier receipt the child has no head to go on from.
	if since := head.Value.Receipted; head.Value.ReceiptAt != 0 && since != head.Value.Chain {
		for item, err := range linksAfter(ctx, tables, head.ID, since) {
			if err != nil || len(receipt.Steps) == stepsPerReceipt {
				break // the child then keeps both heads
			}
			receipt.Steps = append(receipt.Steps, item.Value.Step)
		}
	}
	asked := head.Value.Unanswered
	if asked == nil {
		return receipt, nil
	}
	stream, err := streamItems.Get(ctx, tables, coverageKey(head.ID, Stream{Name: asked.Stream}))
	receipt.Answer = &streamState{Stream: asked.Stream, Receipt: Receipt{Report: asked.Report}}
	for _, span := range stream.Value.missing() {
		if span.To = min(span.To, asked.Report.Position); span.Count() > 0 {
			receipt.Answer.Missing = append(receipt.Answer.Missing, span)
		}
	}
	return receipt, err
}
