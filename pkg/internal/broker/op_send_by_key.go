package broker

import (
	"cmp"
	"errors"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// keyEntry names the latest dialog of a key. Once that is deleted, the entry keeps its Inheritance until ForgetAt.
type keyEntry struct {
	Conversation uuid.UUID          `cbor:"1,keyasint"`
	Inheritance  dialog.Inheritance `cbor:"2,keyasint,omitzero"`
	ForgetAt     int64              `cbor:"3,keyasint,omitempty"`
}

func keyEntryKey(from, to, contract, key string) store.Key {
	return txn.HashedKey("key", from, to, contract, key)
}

func (t *tx) keyEntry(from, to, contract, key string) (*txn.Record[keyEntry], error) {
	return txn.Load(t.Tx, keyEntryKey(from, to, contract, key), func(_ *txn.DB, entry *keyEntry, item *store.Item) {
		if entry.ForgetAt != 0 {
			item.ExpiresUnix = txn.TimeOf(entry.ForgetAt).Unix()
		}
	})
}

func (t *tx) sendByKey(request parley.SendRequest) (parley.Sent, error) {
	e, err := t.keyedDialog(request)
	if e == nil || err != nil {
		return parley.Sent{}, err
	}
	sent := parley.Sent{Handle: e.handle.String(), FirstSequence: e.Out.Next.Sequence}
	if len(request.Messages) > 0 {
		err = t.sendOn(e, request.Messages)
	}
	// A local target that refuses the dialog fails it at once. It then keeps its messages, as it would between instances.
	if err == nil && request.Last && e.Failure == nil {
		_, err = t.end(parley.EndRequest{Handle: sent.Handle, Drain: true})
	}
	return sent, err
}

func onlyDrains(request parley.SendRequest) bool { return request.Last && len(request.Messages) == 0 }

// keyedDialog returns the open dialog of a key, or begins the next one. If the request only drains, it returns nil instead.
func (t *tx) keyedDialog(request parley.SendRequest) (*endpoint, error) {
	if err := fields.CheckName("key", request.Key, limits.FarNameChars); err != nil {
		return nil, err
	}
	contract := cmp.Or(request.Contract, catalog.Default)
	entry, err := t.keyEntry(request.From, request.To, contract, request.Key)
	if err != nil {
		return nil, err
	}
	var latest *endpoint
	if entry.Value != nil {
		if latest, err = t.findEndpoint(dialog.HandleOf(entry.Value.Conversation, true)); err != nil {
			return nil, err
		}
	}
	if latest != nil {
		if reusable, err := t.canReuse(latest, request); reusable || err != nil {
			return latest, err
		}
	}
	if onlyDrains(request) {
		service, err := t.Catalog.Service(request.From)
		_, contractErr := t.Catalog.Contract(contract)
		return nil, cmp.Or(fields.CheckName("to", request.To, limits.FarNameChars), refuse.At("from", err), refuse.At("contract", contractErr),
			t.Permit(catalog.RightReceive, service.Queue), t.Permit(catalog.RightSend, request.To))
	}
	// All dialogs of a key share a group, so that their replies have one reader too.
	group := uuid.NewSHA1(uuid.Nil, []byte(entry.Stored.Key.Partition)).String()
	e, err := t.beginDialog(parley.BeginRequest{
		From: request.From, To: request.To, Contract: contract, Group: group, Encryption: request.Encryption,
	})
	if err != nil {
		return nil, err
	}
	e.Succession = dialog.Succession{Keyed: true, Key: request.Key}
	switch {
	case latest != nil && latest.SuccessorMayStart():
		e.Inherit(latest.Inheritance())
	case latest != nil:
		latest.Hold(e.Endpoint)
	case entry.Value != nil:
		e.Inherit(entry.Value.Inheritance)
	}
	entry.Value = &keyEntry{Conversation: e.Conversation}
	return e, nil
}

// canReuse returns false without an error when the dialog is ending well and a successor should follow it.
func (t *tx) canReuse(e *endpoint, request parley.SendRequest) (bool, error) {
	if err := cmp.Or(t.Permit(catalog.RightReceive, e.Queue), t.Permit(catalog.RightSend, e.FarService)); err != nil {
		return false, err
	}
	refusal, ending := errors.AsType[*parley.Error](e.CheckSend())
	switch {
	case ending && !e.Ended && (e.Failure != nil || e.Stranded() > 0):
		refusal.Message += "; end it, with resend to keep its " + plural.Of(e.Unacknowledged(), "unacknowledged message")
		return false, refusal
	case ending:
		return false, nil
	case e.Link.Encrypted || !wantsEncryption(request.Encryption) || e.Link.Address == routing.Local || onlyDrains(request):
		return true, nil
	}
	return false, refuse.With(parley.ErrWrongState,
		"dialog %s of this key is not encrypted; send with encryption false, or drain it first", e.handle)
}

// resend closes a keyed dialog and begins a successor with its unacknowledged messages. It returns nil if there are none.
func (t *tx) resend(e *endpoint) (*endpoint, error) {
	if !e.Initiator || !e.Succession.Keyed {
		return nil, refuse.With(parley.ErrWrongState, "resend: only a dialog that was begun by a send by key has a successor")
	}
	if e.Succession.Waiting {
		return nil, refuse.With(parley.ErrWrongState, "resend: dialog %s waits for its predecessor %s; end that one",
			e.handle, dialog.HandleOf(e.Succession.Predecessor, true))
	}
	value := e.Resend(newConversation(t.Tx, e.Link), t.Now)
	if value == nil {
		return nil, nil
	}
	value.Succession.Predecessor = e.Inheritance().Predecessor
	group, err := t.group(e.Queue, e.Group)
	if err != nil {
		return nil, err
	}
	if err := group.Join(value); err != nil {
		return nil, err
	}
	successor := t.addEndpoint(value)
	if e.Succession.Holding {
		return successor, t.insertBefore(successor, e)
	}
	entry, err := t.keyEntry(e.Service, e.FarService, e.Contract, e.Succession.Key)
	if err == nil {
		entry.Value = &keyEntry{Conversation: successor.Conversation}
	}
	return successor, err
}

// insertBefore puts the successor of a drained dialog ahead of the dialog that was already waiting for it.
func (t *tx) insertBefore(successor, drained *endpoint) error {
	waiting, err := t.findEndpoint(dialog.HandleOf(drained.Succession.Successor, true))
	if err != nil {
		return err
	}
	drained.Release(nil)
	if waiting != nil {
		successor.Hold(waiting.Endpoint)
	}
	return successor.Drain(t.Now)
}

// forget deletes a finished initiator. For a keyed one it copies into the key's entry what the next dialog must inherit.
func (t *tx) forget(e *endpoint) error {
	e.record.Value = nil
	if !e.Succession.Keyed {
		return nil
	}
	entry, err := t.keyEntry(e.Service, e.FarService, e.Contract, e.Succession.Key)
	if err == nil && entry.Value != nil && entry.Value.Conversation == e.Conversation {
		entry.Value.Inheritance, entry.Value.ForgetAt = e.Inheritance(), t.Now+int64(dialog.TombstoneLife)
	}
	return err
}
