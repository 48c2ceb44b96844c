package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

const markBytes = 200

// Report is a source's sign of life: it has shipped all of a counted stream up to Position.
type Report struct {
	Position int64 `json:"position" cbor:"1,keyasint"`
	// Mark is the source's own, and comes back in the receipt.
	Mark string `json:"mark,omitempty" cbor:"2,keyasint,omitempty"`
	// Stopped says that the source has more, and cannot get past it. The cause could quote a secret, so it stays on the child.
	Stopped bool `json:"stopped,omitempty" cbor:"3,keyasint,omitempty"`
}

// Receipt is the master's answer to a Report: it has stored all up to that position, except Missing.
type Receipt struct {
	Report  Report `json:"report"`
	Missing []Span `json:"missing,omitempty"`
}

// streamState is what a child keeps of one stream: its latest report, or the latest receipt.
type streamState struct {
	Stream string `json:"stream"`
	Receipt
	// At is when a report was made.
	At time.Time `json:"at,omitzero"`
}

const streamStates items.Table[streamState] = ShippedTable

func reportsOf(source string) string  { return "reported#" + source }
func receiptsOf(source string) string { return "receipts#" + source }

// Report sends a sign of life, and asks for a receipt. A master that lacks some of the stream shows that from then on.
func (s *Shipper) Report(ctx context.Context, stream Stream, report Report) error {
	if len(report.Mark) > markBytes {
		return fmt.Errorf("a report's mark holds at most %d bytes", markBytes)
	}
	state := streamState{Stream: stream.Name, Receipt: Receipt{Report: report}, At: time.Now().UTC()}
	kept := streamStates.Set(items.Key{Part: reportsOf(s.Options.Source), ID: idOf(stream.Name)}, state)
	return s.send(ctx, []shipment{{Stream: stream, Report: &report}}, []parley.Op{kept})
}

// Receipt returns the latest receipt for a stream that the child holds. A master of the first release sends none.
func (s *Shipper) Receipt(ctx context.Context, stream Stream) (receipt Receipt, found bool, err error) {
	item, err := streamStates.Get(ctx, s.Client, items.Key{Part: receiptsOf(s.Options.Source), ID: idOf(stream.Name)})
	return item.Value.Receipt, item.Revision > 0, err
}

// Acknowledged reports whether the master's instance has taken in all that the source has sent.
func (s *Shipper) Acknowledged(ctx context.Context) (bool, error) {
	dialogs, err := s.dialogs(ctx)
	waiting := slices.ContainsFunc(dialogs, func(dialog parley.Dialog) bool { return dialog.Acknowledged < dialog.Sent })
	return err == nil && !waiting, err
}
