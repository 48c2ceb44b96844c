package broker

import (
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// endpoint is a loaded dialog endpoint and what it was like when loaded.
type endpoint struct {
	*dialog.Endpoint
	handle       uuid.UUID
	record       *txn.Record[dialog.Endpoint]
	wasAbandoned bool
	hadFailed    bool
}

func (e *endpoint) event(kind, format string, args ...any) parley.Event {
	return parley.Event{
		Kind: kind, Message: fmt.Sprintf(format, args...), Handle: e.handle.String(),
		ConversationID: e.Conversation.String(), Service: e.Service, FarService: e.FarService, Queue: e.Queue, Group: e.Group,
	}
}

// findEndpoint returns nil for a handle that has no endpoint.
func (t *tx) findEndpoint(handle uuid.UUID) (*endpoint, error) {
	for _, e := range t.endpoints {
		if e.handle == handle {
			return e, nil
		}
	}
	stored, err := txn.Load(t.Tx, state.EndpointKey(handle), state.IndexEndpoint)
	if err != nil || stored.Value == nil {
		return nil, err
	}
	return t.trackEndpoint(handle, stored), nil
}

// addEndpoint stores a new endpoint, on condition that its handle has none.
func (t *tx) addEndpoint(value *dialog.Endpoint) *endpoint {
	handle := value.Handle()
	if known := txn.Loaded[dialog.Endpoint](t.Tx, state.EndpointKey(handle)); known != nil {
		known.Value = value
		return t.trackEndpoint(handle, known)
	}
	return t.trackEndpoint(handle, txn.Create(t.Tx, state.EndpointKey(handle), value, state.IndexEndpoint))
}

func (t *tx) trackEndpoint(handle uuid.UUID, stored *txn.Record[dialog.Endpoint]) *endpoint {
	e := &endpoint{Endpoint: stored.Value, handle: handle, record: stored}
	e.wasAbandoned, e.hadFailed = e.Abandoned(), e.Failure != nil
	t.endpoints = append(t.endpoints, e)
	return e
}

// ownEndpoint finds the dialog that a caller names, by handle or as "@name", and checks the caller's right to it.
func (t *tx) ownEndpoint(name string) (*endpoint, error) { return t.endpointIfAny(name, false) }

// endpointIfAny is ownEndpoint, but with ifOpen it returns nil for an unknown handle, since a closed dialog may be deleted.
func (t *tx) endpointIfAny(name string, ifOpen bool) (*endpoint, error) {
	handle, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	e, err := t.findEndpoint(handle)
	if err != nil || e == nil && ifOpen {
		return nil, err
	}
	if e == nil {
		return nil, state.UnknownHandle(name)
	}
	return e, t.Permit(catalog.RightReceive, e.Queue)
}

// recordDropped records what an op with if_open has dropped. E is nil for a dialog that is gone.
func (t *tx) recordDropped(e *endpoint, handle string, count int, what, why string) {
	event := parley.Event{Handle: handle}
	if e != nil {
		event = e.event("", "")
	} else if t.leased != nil {
		event.Service, event.Queue, event.Group = t.leased.Service, t.leased.Queue, t.leased.ID
	}
	event.Kind, event.Count, event.Message = parley.EventDiscarded, int64(count), "an op with if_open dropped "+what+": "+why
	t.RecordEvent(event)
}

func (t *tx) resolve(name string) (uuid.UUID, error) {
	short, isName := strings.CutPrefix(name, "@")
	if !isName {
		return state.ParseHandle(name)
	}
	if handle, ok := t.named[short]; ok {
		return handle, nil
	}
	if t.leased != nil {
		if handle, ok := t.leased.Named(short); ok {
			return handle, nil
		}
	}
	return uuid.Nil, refuse.Numbered(parley.ErrNotFound, errnum.HandleUnknown,
		"neither this commit nor the leased group has an open dialog named %s", refuse.Quote(short))
}
