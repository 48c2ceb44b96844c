package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/parley"
)

// Transmission lists what waits for another instance's acknowledgement, by handle and sequence.
func (ins *Inspector) Transmission(ctx context.Context, filter parley.Filter) (parley.Page[parley.Transmission], error) {
	return list(ctx, ins, filter, func(t *tx, p *txn.Pager[parley.Transmission]) error {
		keys, err := ins.transmittingKeys(ctx, filter.Handle)
		if err != nil {
			return err
		}
		fromDialog, fromSequence, _ := strings.Cut(p.From, txn.Separator)
		for _, key := range keys {
			if key.Partition < fromDialog {
				continue
			}
			if key.Partition > fromDialog {
				fromSequence = ""
			}
			if !p.HasRoom(key.Partition) {
				return nil
			}
			e, err := t.visibleEndpoint(key, filter)
			if e != nil {
				err = t.listRows(p, e, txn.NumberAt(fromSequence))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// transmittingKeys lists the dialogs in the transmission queue by handle, because the index's own order changes with every
// retransmission.
func (ins *Inspector) transmittingKeys(ctx context.Context, onlyHandle string) ([]store.Key, error) {
	if onlyHandle != "" {
		handle, err := state.ParseHandle(onlyHandle)
		return []store.Key{state.EndpointKey(handle)}, err
	}
	var keys []store.Key
	err := ins.db.WalkIndex(ctx, store.Due, store.Range{Partition: state.TransmitFamily, Limit: 1000}, func(entry store.Entry) (bool, error) {
		keys = append(keys, entry.Item)
		return true, nil
	})
	slices.SortFunc(keys, func(a, b store.Key) int { return strings.Compare(a.Partition, b.Partition) })
	return slices.Compact(keys), err
}

func (t *tx) listRows(p *txn.Pager[parley.Transmission], e *dialog.Endpoint, from int64) error {
	template := parley.Transmission{
		Handle: e.Handle().String(), Service: e.Service, FarService: e.FarService, FarBroker: e.Link.Broker, Address: e.Link.Address,
		Contract: e.Contract, Priority: e.Priority, Status: transmissionStatus(e), Stuck: isStuck(e),
		Failures: e.Out.Failures, RetryAt: txn.TimeOf(e.Out.RetryAt),
	}
	hasRoom := func(sequence int64) bool {
		return p.HasRoom(state.DialogPartition(e.Handle()) + txn.Separator + txn.Sortable(sequence))
	}
	end := e.Out.Next.Sequence
	from = max(from, end-e.Unacknowledged())
	for found, err := range t.inspector.segments.Read(t.Ctx, state.Run{Lane: state.OutLaneOf(e), From: from, To: end}) {
		if err != nil || !hasRoom(max(from, found.Start.Sequence)) {
			return err
		}
		row := template
		row.Kind, row.Sequence, row.EnqueuedAt = parley.TransmissionMessage, max(from, found.Start.Sequence), txn.TimeOf(found.EnqueuedAt)
		row.Count, row.Bytes = found.End.Sequence-row.Sequence, found.End.Bytes-found.Start.Bytes
		p.Add(row, 1000+len(row.Status))
	}
	template.Kind, template.Sequence = e.Owes(), end
	if template.Kind == parley.TransmissionMessage && e.Out.EndSent {
		template.Kind = parley.TransmissionEnd
	}
	if template.Kind != parley.TransmissionMessage && template.Kind != "" && hasRoom(end) {
		p.Add(template, 1000+len(template.Status))
	}
	return nil
}

// transmissionStatus is the reason that a dialog's rows wait.
func transmissionStatus(e *dialog.Endpoint) string {
	switch {
	case e.Stranded() > 0 && e.Failure != nil:
		return fmt.Sprintf("held until the dialog is ended, because it failed with error %d (%d): %s",
			e.Failure.Code, errnum.HeldAfterError, e.Failure.Description)
	case e.Stranded() > 0:
		return fmt.Sprintf("held until the dialog is ended, because the far side has ended it (%d)", errnum.HeldAfterEnd)
	case e.Initiator && e.Succession.Waiting:
		return fmt.Sprintf("waiting until all of dialog %s, the previous one of its key, is acknowledged",
			dialog.HandleOf(e.Succession.Predecessor, true))
	case e.Out.Status != "":
		return e.Out.Status
	case e.Gathering():
		return "waiting briefly for more messages to share its frame"
	}
	return "sent to " + e.Link.Address + " and waiting for its acknowledgement"
}
