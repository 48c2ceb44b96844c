package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// BatchChanges is the most changes that one Ship takes.
	BatchChanges    = 2000
	piecesPerCommit = 5
	repairTries     = 20
)

// ShipperOptions say as what, and how, a child ships.
type ShipperOptions struct {
	Source string
	// Master is the master's address, for a child that has no route to it yet.
	Master      string
	Unencrypted bool
	// NoReceipts is for a child that its master cannot reach.
	NoReceipts bool
}

// Shipper sends one source's changes from a child.
type Shipper struct {
	Client   *parley.Client
	Options  ShipperOptions
	instance string
	// asks is false on an instance of the first release, which would fail the dialog at a receipt.
	asks bool
	// CommitEvery is the least time from one batch to the next that is not full. It is 0 unless the child is billed by the call.
	CommitEvery time.Duration
}

// meteredCommitEvery is the pace of a source that trickles into a stack on AWS, where a commit costs much the same whatever it holds.
const meteredCommitEvery = 6 * time.Second

// FrameEvery is the pace at which an embedded child sends a trickle of changes on to the master at that address.
func FrameEvery(address string) time.Duration {
	if routing.IsQueueURL(address) {
		return meteredCommitEvery
	}
	return 50 * time.Millisecond
}

// OpenShipper creates the catalog objects that the child lacks.
func OpenShipper(ctx context.Context, client *parley.Client, options ShipperOptions) (*Shipper, error) {
	if err := CheckSource(options.Source); err != nil {
		return nil, err
	}
	health, err := client.Health(ctx)
	if err != nil {
		return nil, err
	}
	shipper := &Shipper{Client: client, Options: options, instance: health.Name, asks: health.Revision >= 2 && !options.NoReceipts}
	if health.Metered {
		shipper.CommitEvery = meteredCommitEvery
	}
	return shipper, prepareChild(ctx, client, options)
}

// Patient returns a shipper that waits for a child that is down, for as long as a call's context lasts.
func (s *Shipper) Patient() *Shipper {
	const forever = 100 * 365 * 24 * time.Hour
	patient := *s
	patient.Client = new(*s.Client)
	parley.WithRetryFor(forever)(patient.Client)
	return &patient
}

// Part names a part of ShippedTable that belongs to this source.
func (s *Shipper) Part(kind string) string { return kind + "#" + s.Options.Source }

// Batch gathers the changes for one Ship.
type Batch struct {
	Changes []Change
	size    BatchSize
}

// Add appends a change, and reports whether the batch should be shipped before the next.
func (b *Batch) Add(change Change) (full bool) {
	b.Changes = append(b.Changes, change)
	return b.size.Add(&change)
}

// BatchSize is a Batch for one who keeps the changes elsewhere.
type BatchSize struct{ changes, bytes int }

// Add counts a change.
func (b *BatchSize) Add(change *Change) (full bool) {
	b.changes, b.bytes = b.changes+1, b.bytes+change.size()
	// The margin leaves a batch of ordinary changes in one message.
	return b.changes >= BatchChanges || b.bytes >= messageBytes*3/4
}

// Ship returns once the child has stored a Batch's changes, in one commit with ops. With none it sends a sign of life.
func (s *Shipper) Ship(ctx context.Context, stream Stream, changes []Change, ops ...parley.Op) error {
	if slices.ContainsFunc(changes, needsPacking) {
		changes = slices.Clone(changes)
	}
	for i := range changes {
		change := &changes[i]
		if err := change.Check(); err != nil {
			return fmt.Errorf("change %d of stream %s: %w", change.Position, stream.Name, err)
		}
		if !needsPacking(*change) {
			continue
		}
		packed := packDetails(*change)
		if packed.documentBytes() > InlineBytes {
			documents := io.MultiReader(bytes.NewReader(change.Before), bytes.NewReader(change.After), bytes.NewReader(change.Origin))
			change.Large = &Large{int64(len(change.Before)), int64(len(change.After)), int64(len(change.Origin))}
			change.Before, change.After, change.Origin = nil, nil, nil
			if err := s.ShipPieces(ctx, stream, *change, documents); err != nil {
				return err
			}
			packed = packDetails(*change)
		}
		*change = packed
	}
	var shipments []shipment
	for _, run := range divide(stream, changes) {
		shipments = append(shipments, shipment{Stream: stream, Changes: run})
	}
	return s.send(ctx, shipments, ops)
}

func needsPacking(c Change) bool { return hasDetails(&c) || c.documentBytes() > InlineBytes }

// ShipPieces sends the documents of a change that has Large set, ahead of the change. Repeating it does no harm.
func (s *Shipper) ShipPieces(ctx context.Context, stream Stream, change Change, documents io.Reader) error {
	var shipments []shipment
	for left, index := change.Large.total(), uint32(0); left > 0; index++ {
		next := &piece{change.Position, change.Fingerprint, index, make([]byte, min(left, pieceBytes))}
		if _, err := io.ReadFull(documents, next.Bytes); err != nil {
			return fmt.Errorf("read change %d: %w", change.Position, err)
		}
		left -= int64(len(next.Bytes))
		if shipments = append(shipments, shipment{Stream: stream, Piece: next}); len(shipments) == piecesPerCommit || left == 0 {
			if err := s.send(ctx, shipments, nil); err != nil {
				return err
			}
			shipments = nil
		}
	}
	return nil
}

func (s *Shipper) send(ctx context.Context, shipments []shipment, ops []parley.Op) error {
	request := &parley.SendRequest{
		From: SourceService, To: MasterService, Contract: Contract, Key: s.Options.Source, Encryption: new(!s.Options.Unencrypted),
	}
	for _, p := range shipments {
		p.Instance, p.Source, p.Ask = s.instance, s.Options.Source, s.asks
		request.Messages = append(request.Messages, parley.Bytes(messageType, items.Pack(&p)))
	}
	commit := parley.CommitRequest{Ops: append([]parley.Op{{Send: request}}, ops...)}
	for try := range repairTries {
		if _, err := s.Client.Commit(ctx, commit); !errors.Is(err, parley.ErrDialogEnded) {
			return err
		}
		if err := (clock.System{}).Pause(ctx, time.Duration(try)*50*time.Millisecond); err != nil {
			return err
		}
		if err := s.replaceFailed(ctx); err != nil {
			return err
		}
	}
	_, err := s.Client.Commit(ctx, commit)
	return err
}

// replaceFailed does at once what repair would do after its pause.
func (s *Shipper) replaceFailed(ctx context.Context) error {
	dialogs, err := s.dialogs(ctx)
	for _, dialog := range dialogs {
		if !hasFailed(dialog) || dialog.WaitsFor != "" {
			continue
		}
		_, err := s.Client.End(ctx, parley.EndRequest{Handle: dialog.Handle, Resend: true})
		if err != nil && !isGone(err) && !errors.Is(err, parley.ErrGroupLocked) {
			return err
		}
	}
	return err
}

func (s *Shipper) dialogs(ctx context.Context) ([]parley.Dialog, error) {
	dialogs, err := items.Collect(parley.All(ctx, s.Client.Dialogs, parley.Filter{Service: SourceService}))
	return slices.DeleteFunc(dialogs, func(dialog parley.Dialog) bool { return dialog.Key != s.Options.Source }), err
}

// Obstacle is the reason that the source's messages are not reaching the master, or "" if none is known.
func (s *Shipper) Obstacle(ctx context.Context) (string, error) {
	dialogs, err := s.dialogs(ctx)
	for _, dialog := range dialogs {
		if dialog.Error != nil {
			return dialog.Error.Description, nil
		}
		rows, err := s.Client.Transmission(ctx, parley.Filter{Handle: dialog.Handle, Limit: 1})
		if err != nil && !isGone(err) {
			return "", err
		}
		if len(rows.Items) > 0 && rows.Items[0].Stuck {
			return rows.Items[0].Status, nil
		}
	}
	return "", err
}
