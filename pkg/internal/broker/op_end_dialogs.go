package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// endedPerCall keeps a call well within the time that API Gateway allows.
const endedPerCall = 200

// errDryRun drops a transaction whose only purpose was to learn what an end would do.
var errDryRun = errors.New("the dialog is left as it is")

// EndDialogs ends a page of the selected dialogs, each in a commit of its own, so it can be interrupted and run again.
func (b *Broker) EndDialogs(ctx context.Context, request parley.EndDialogsRequest) (parley.Page[parley.EndedDialog], error) {
	age, err := fields.Duration("older_than_seconds", request.OlderThanSeconds, fields.LongestDelay)
	if open := state.DialogStates[:len(state.DialogStates)-1]; request.State != "" && !slices.Contains(open, request.State) {
		err = refuse.Malformed("state: %s is not one of %v", refuse.Quote(string(request.State)), open)
	}
	how := parley.EndRequest{Error: request.Error, Cleanup: request.Cleanup, Drain: request.Drain}
	if err := cmp.Or(fields.CheckName("service", request.Service, limits.NameChars), err, checkEnd(how)); err != nil {
		return parley.Page[parley.EndedDialog]{}, err
	}
	filter := parley.Filter{Page: request.Page, Limit: endedPerCall}
	selected, err := txn.List(ctx, b.db, filter, func(t *txn.Tx, p *txn.Pager[store.Key]) error {
		service, err := t.Catalog.Service(request.Service)
		if err := cmp.Or(err, t.Permit(catalog.RightReceive, service.Queue)); err != nil {
			return err
		}
		prefix := request.Service + txn.Separator + string(request.State)
		within := store.Range{Partition: state.DialogsFamily, From: prefix, To: store.PrefixEnd(prefix)}
		return p.Walk(t, store.Listing, "", within, func(entry store.Entry) error {
			if age == 0 || t.Now-state.ListedSince(entry) >= int64(age) {
				p.Add(entry.Item, 0)
			}
			return nil
		})
	})
	page := parley.Page[parley.EndedDialog]{Items: []parley.EndedDialog{}, NextPage: selected.NextPage}
	for i := 0; i < len(selected.Items) && err == nil; i++ {
		var ended *parley.EndedDialog
		if ended, err = b.endSelected(ctx, selected.Items[i], request, how); ended != nil {
			page.Items = append(page.Items, *ended)
		}
	}
	return page, err
}

// endSelected returns nil for a dialog that turns out not to be selected, or to need no end.
func (b *Broker) endSelected(
	ctx context.Context, key store.Key, request parley.EndDialogsRequest, how parley.EndRequest,
) (*parley.EndedDialog, error) {
	handle, _ := state.HandleIn(key)
	var ended *parley.EndedDialog
	err := b.transact(ctx, func(t *tx) error {
		e, err := t.findEndpoint(handle)
		if e == nil || e.Closed() || e.Ended && !how.Cleanup || e.Draining && how.Drain || !t.selects(request, e) {
			if !t.MayHaveLanded() {
				ended = nil
			}
			return err
		}
		ended = &parley.EndedDialog{Handle: handle.String(), FarService: e.FarService, State: e.State()}
		how.Handle = ended.Handle
		how.Discard = request.Discard && how.Error == nil && !how.Cleanup && !how.Drain
		if !e.Ended && (!how.Drain || e.State() == parley.StateStartedOutbound) {
			if err := t.recordLostTimers(e, e.Timers, access.Describe(ctx)+" ended the dialog with end-dialogs"); err != nil {
				return err
			}
		}
		result, err := t.end(how)
		if err != nil {
			return err
		}
		if *result.Discarded > 0 && !request.Discard {
			return refuse.With(parley.ErrUndelivered, "ending it would drop %s", plural.Of(*result.Discarded, "message"))
		}
		if ended.Discarded = *result.Discarded; request.DryRun {
			return errDryRun
		}
		return nil
	})
	for _, kind := range []error{parley.ErrUndelivered, parley.ErrGroupLocked, parley.ErrDialogEnded} {
		if refusal, ok := errors.AsType[*parley.Error](err); ok && errors.Is(err, kind) {
			ended.Skipped = refusal.Message
			return ended, nil
		}
	}
	if errors.Is(err, errDryRun) {
		return ended, nil
	}
	return ended, err
}

func (t *tx) selects(request parley.EndDialogsRequest, e *endpoint) bool {
	idle := e.IdleSince() != 0 && time.Duration(t.Now-e.IdleSince()).Seconds() >= request.OlderThanSeconds
	return (idle || !request.Keyed) &&
		fields.Selects(string(request.State), string(e.State())) && fields.Selects(request.FarService, e.FarService)
}
