package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const strandedNamed = 10

// Catalog returns the current catalog, with no check of the caller's rights.
func (b *Broker) Catalog(ctx context.Context) (*catalog.Catalog, error) {
	var current *catalog.Catalog
	err := b.db.View(ctx, func(t *txn.Tx) error {
		current = t.Catalog
		return nil
	})
	return current, err
}

// CatalogDocument returns the catalog as last applied, for an admin.
func (b *Broker) CatalogDocument(ctx context.Context) (catalog.Document, error) {
	var document catalog.Document
	err := b.db.View(ctx, func(t *txn.Tx) error {
		document = t.Catalog.Document
		return errors.Join(t.ConfirmCatalog(), t.Permit(catalog.RightAdmin, ""))
	})
	return document, err
}

// ReaderCatalog returns the part of the catalog that the caller needs in order to read its queues.
func (b *Broker) ReaderCatalog(ctx context.Context) (document catalog.Document, err error) {
	err = b.db.View(ctx, func(t *txn.Tx) error {
		document = t.Catalog.ForReader(func(queue string) bool { return t.Permit(catalog.RightReceive, queue) == nil })
		return t.ConfirmCatalog()
	})
	return document, err
}

// ApplyCatalog creates and updates the document's objects, all or nothing.
func (b *Broker) ApplyCatalog(ctx context.Context, document catalog.Document, options parley.ApplyOptions) (parley.ApplyResult, error) {
	var result parley.ApplyResult
	err := b.transact(ctx, func(t *tx) (err error) {
		result, err = t.applyCatalog(document, options)
		return err
	})
	if err != nil || options.DryRun {
		return result, err
	}
	current, err := b.db.RefreshCatalog(ctx)
	if err != nil || len(result.Changes) == 0 {
		return result, err
	}
	b.waiters.wakeAll()
	for _, queue := range current.Document.Queues {
		b.config.Wakeups.Ready(queue.Name)
	}
	if err := b.retryStalled(ctx); err != nil {
		b.db.Logger.Warn("could not retry waiting transmissions", "error", err)
	}
	return result, nil
}

func (t *tx) applyCatalog(document catalog.Document, options parley.ApplyOptions) (parley.ApplyResult, error) {
	edit, err := t.EditCatalog()
	if err != nil {
		return parley.ApplyResult{}, err
	}
	if err := t.Permit(catalog.RightAdmin, ""); err != nil {
		return parley.ApplyResult{}, err
	}
	next, changes, err := t.Catalog.Apply(document, options, txn.TimeOf(t.Now))
	result := parley.ApplyResult{Version: edit.Version, Changes: changes}
	if err != nil || len(changes) == 0 {
		return result, err
	}
	text, err := strictjson.Marshal(next.Document)
	if err == nil && len(text) > limits.CatalogBytes {
		err = refuse.With(parley.ErrTooLarge, "the catalog would have %d bytes and the limit is %d", len(text), limits.CatalogBytes)
	}
	if err == nil {
		err = t.checkLockout(next)
	}
	if err == nil {
		err = t.checkStranding(next)
	}
	if err != nil || options.DryRun {
		return result, err
	}
	if err := t.retireSubscriptions(next); err != nil {
		return result, err
	}
	t.noteDroppedTables(next)
	edit.Replace(text, next.Document.Format())
	result.Version = edit.Version
	t.RecordEvent(parley.Event{Kind: parley.EventCatalogChanged, Count: int64(len(changes)), Message: describeChanges(result)})
	return result, nil
}

func describeChanges(result parley.ApplyResult) string {
	described := make([]string, len(result.Changes))
	for i, change := range result.Changes {
		described[i] = fmt.Sprintf("%s %s %q", change.Action, change.Kind, change.Name)
	}
	return fmt.Sprintf("catalog version %d: %s", result.Version, strings.Join(described, ", "))
}

// checkStranding refuses a catalog under which an open dialog could not go on. It reads every open dialog, but only if the
// change removes something.
func (t *tx) checkStranding(next *catalog.Catalog) error {
	if !t.Catalog.MayStrand(next) {
		return nil
	}
	var stranded []parley.Detail
	dialogs := store.Range{Partition: state.DialogsFamily, Limit: 500}
	err := t.DB.WalkIndex(t.Ctx, store.Listing, dialogs, func(entry store.Entry) (bool, error) {
		e, err := txn.Fetch[dialog.Endpoint](t.Ctx, t.DB, entry.Item)
		if e != nil {
			if reason := t.strands(next, e); reason != "" {
				stranded = append(stranded, parley.Detail{
					Message: fmt.Sprintf("dialog %s (%q with %q): %s", e.Handle(), e.Service, e.FarService, reason),
				})
			}
		}
		return len(stranded) <= strandedNamed, err
	})
	if err != nil || len(stranded) == 0 {
		return err
	}
	refusal := refuse.With(parley.ErrWouldStrand, "the change would strand open dialogs; end them first")
	refusal.Details = stranded[:min(len(stranded), strandedNamed)]
	for _, detail := range refusal.Details {
		refusal.Message += "\n  " + detail.Message
	}
	if len(stranded) > strandedNamed {
		refusal.Message += "\n  and more"
	}
	return refusal
}

func (t *tx) strands(next *catalog.Catalog, e *dialog.Endpoint) string {
	if e.Closed() {
		return ""
	}
	if reason := t.Catalog.Strands(next, e.Service, e.Contract); reason != "" && !e.Ended {
		return reason
	}
	if e.Link.Identity != "" && (e.Peer.Heard || e.Link.Exposure > 0) {
		if reason := t.Catalog.Renames(next, e.Service, t.DB.Name()); reason != "" {
			return reason
		}
	}
	if e.Link.Direct || !e.Peer.Heard {
		return ""
	}
	query := link.RouteQuery(t.Tx, e)
	before, routed := t.broker.links.Choose(t.Catalog.Document.Routes, query, true)
	if _, stillRouted := t.broker.links.Choose(next.Document.Routes, query, true); routed && !stillRouted {
		return fmt.Sprintf("route %q would no longer lead to the far service", before.Route)
	}
	return ""
}

// checkLockout refuses a catalog that takes the admin right from the caller who applies it.
func (t *tx) checkLockout(next *catalog.Catalog) error {
	if caller := access.CallerOf(t.Ctx); caller.Permit(next, catalog.RightAdmin, "") != nil {
		return refuse.With(parley.ErrInvalidCatalog,
			"the change would take the admin right from %s, who is making it; "+
				"keep a user with that right for this caller, or let another admin make it", caller.Name())
	}
	return nil
}
