package inspect

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// startOfHandle matches from the first group of a handle up to all but its last digit.
var startOfHandle = regexp.MustCompile(`(?i)^[0-9a-f]{8}(-[0-9a-f-]{0,26})?$`)

// Dialogs lists endpoints by service. The filter's handle may be only the start of one.
// Tombstones appear only by handle or with the state CLOSED.
func (ins *Inspector) Dialogs(ctx context.Context, filter parley.Filter) (parley.Page[parley.Dialog], error) {
	filter.State = strings.ToUpper(filter.State)
	if filter.State != "" && !slices.Contains(state.DialogStates, parley.DialogState(filter.State)) {
		return parley.Page[parley.Dialog]{}, refuse.Malformed("state: %s is not one of %v", refuse.Quote(filter.State), state.DialogStates)
	}
	return list(ctx, ins, filter, func(t *tx, p *txn.Pager[parley.Dialog]) error {
		add := func(key store.Key) error {
			e, err := t.visibleEndpoint(key, filter)
			if e != nil && (!e.Closed() || !e.Initiator && (filter.Handle != "" || filter.State != "")) {
				p.Add(describeDialog(e), 1000+len(e.Out.Status)+100*len(e.Timers)+failureSize(e))
			}
			return err
		}
		if startOfHandle.MatchString(filter.Handle) {
			return visitStartingWith(t, p, strings.ToLower(filter.Handle), add)
		}
		if filter.Handle != "" {
			handle, err := state.ParseHandle(filter.Handle)
			if err != nil {
				return err
			}
			return add(state.EndpointKey(handle))
		}
		within := store.Range{Partition: state.DialogsFamily}
		if filter.State == string(parley.StateClosed) {
			within.Partition = state.ClosedFamily
		}
		if filter.Service != "" {
			within.From = filter.Service + txn.Separator + filter.State
			within.To = store.PrefixEnd(within.From)
		}
		return p.Walk(t.Tx, store.Listing, "", within, func(entry store.Entry) error {
			if _, listed := state.ListedAs(entry); !fields.Selects(filter.State, string(listed)) ||
				filter.Key != "" && !state.MayHaveKey(entry, filter.Key) {
				return nil
			}
			return add(entry.Item)
		})
	})
}

// visitStartingWith compares index keys, so that it fetches only the endpoints that match.
func visitStartingWith(t *tx, p *txn.Pager[parley.Dialog], start string, visit func(store.Key) error) error {
	for i, family := range []string{state.DialogsFamily, state.ClosedFamily} {
		err := p.Walk(t.Tx, store.Listing, txn.Sortable(int64(i)), store.Range{Partition: family}, func(entry store.Entry) error {
			if handle, _ := state.HandleIn(entry.Item); strings.HasPrefix(handle.String(), start) {
				return visit(entry.Item)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func failureSize(e *dialog.Endpoint) int {
	if e.Failure == nil {
		return 0
	}
	return 2 * len(e.Failure.Description)
}

// visibleEndpoint returns nil for one that is missing, or that the filter or the caller's rights leave out.
func (t *tx) visibleEndpoint(key store.Key, filter parley.Filter) (*dialog.Endpoint, error) {
	e, err := txn.Fetch[dialog.Endpoint](t.Ctx, t.DB, key)
	if e == nil || !fields.Selects(filter.Queue, e.Queue) || !fields.Selects(filter.Service, e.Service) ||
		!fields.Selects(filter.Group, e.Group) || !fields.Selects(filter.State, string(e.State())) ||
		!fields.Selects(filter.Key, e.Succession.Key) || t.Permit(catalog.RightStatus, e.Queue) != nil {
		return nil, err
	}
	return t.redactEndpoint(e), nil
}

func describeDialog(e *dialog.Endpoint) parley.Dialog {
	described := parley.Dialog{
		Handle: e.Handle().String(), ConversationID: e.Conversation.String(), Initiator: e.Initiator,
		Service: e.Service, FarService: e.FarService, Contract: e.Contract, State: e.State(),
		Queue: e.Queue, Group: e.Group, Name: e.Name, Key: e.Succession.Key, Priority: e.Priority,
		FarBroker: e.Link.Broker, Address: e.Link.Address, Encrypted: e.Link.Encrypted && e.Link.Address != routing.Local,
		FarIdentity: e.Link.Identity, Draining: e.Draining,
		Sent: e.Out.Next.Sequence, Acknowledged: e.Out.Acked.Sequence, Received: e.In.Next,
		Error: state.DialogError(e.Failure), Timers: describeTimers(e.Timers),
		CreatedAt: txn.TimeOf(e.CreatedAt), ExpiresAt: txn.TimeOf(e.ExpiresAt),
	}
	if e.Succession.Waiting {
		described.WaitsFor = dialog.HandleOf(e.Succession.Predecessor, e.Initiator).String()
	}
	if e.Unacknowledged() > 0 || e.Owes() != "" {
		described.Status = transmissionStatus(e)
	}
	return described
}

func describeTimers(timers dialog.Timers) []parley.Timer {
	var pending []parley.Timer
	for _, timer := range timers {
		if !timer.Fired {
			pending = append(pending, parley.Timer{Name: timer.Name, FiresAt: txn.TimeOf(timer.At)})
		}
	}
	return pending
}
