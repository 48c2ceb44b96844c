package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/tables"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	defaultWatchTimeout = 5 * 24 * time.Hour
	defaultWatchKeep    = 14 * 24 * time.Hour
	watchTextChars      = 2000
	// followUpWithin is how long the process that made a commit has for what follows it, before a tick takes over.
	followUpWithin = 10 * time.Second
	// watchedFor lets a table count as watched across the gaps between one watch and the next.
	watchedFor = 24 * time.Hour

	// A table's watches share a partition, and sort by scope: what the path of each item they cover begins with.
	watchesPrefix = "watches#"
	endOfScope    = "\x1e"
)

// watch is stored until it fires.
type watch struct {
	Handle    uuid.UUID `cbor:"1,keyasint"`
	Table     string    `cbor:"2,keyasint"`
	Key       []byte    `cbor:"3,keyasint,omitempty"`
	Text      string    `cbor:"4,keyasint,omitempty"`
	CreatedAt int64     `cbor:"5,keyasint"`
	TimeoutAt int64     `cbor:"6,keyasint"`
	KeepFor   int64     `cbor:"7,keyasint"`
	// Unchecked is the watch's condition, as JSON, until it has been seen to hold after the watch was stored.
	Unchecked []byte `cbor:"8,keyasint,omitempty"`
}

// watchedTable marks a table that may have watches. Writers of a table without the mark skip the pendingChanges write.
type watchedTable struct {
	Until int64 `cbor:"1,keyasint"`
}

func watchedKey(table string) store.Key {
	return store.Key{Partition: "watched#" + table, Sort: "watched"}
}

func pathOf(key tables.Key) string {
	var path strings.Builder
	for _, part := range key.Parts {
		path.WriteString(part + txn.Separator)
	}
	return path.String()
}

func indexWatch(db *txn.DB, w *watch, item *store.Item) {
	due := w.TimeoutAt
	if w.Unchecked != nil {
		due = min(due, w.CreatedAt+int64(followUpWithin))
	}
	item.Indexed[store.Due] = db.DueKey(state.TimedFamily, store.Key{Partition: watchesPrefix + w.Handle.String()}, due)
}

func (t *tx) watch(op parley.WatchOp) (parley.OpResult, error) {
	if op.Fired != nil {
		return t.deliverFired(op)
	}
	table, err := state.PermittedTable(t.Tx, op.Table, catalog.RightRead)
	if err != nil {
		return parley.OpResult{}, err
	}
	w, scope, err := checkWatch(table, op, t.Now)
	if err != nil {
		return parley.OpResult{}, err
	}
	e, err := t.beginWatchDialog(op)
	if err != nil {
		return parley.OpResult{}, err
	}
	w.Handle = e.handle
	key := store.Key{Partition: watchesPrefix + table.Name, Sort: scope + endOfScope + e.handle.String()}
	txn.Create(t.Tx, key, w, indexWatch)
	if w.Unchecked != nil {
		t.onCommit = append(t.onCommit, func() { t.leaveToTick(t.broker.runDueWatch(t.Ctx, key)) })
	}
	watched, err := txn.Load(t.Tx, watchedKey(table.Name), func(_ *txn.DB, value *watchedTable, item *store.Item) {
		item.ExpiresUnix = txn.TimeOf(value.Until).Unix()
	})
	if err == nil && (watched.Value == nil || watched.Value.Until < w.TimeoutAt+int64(watchedFor/2)) {
		watched.Value = &watchedTable{Until: w.TimeoutAt + int64(watchedFor)}
	}
	return parley.OpResult{Handle: e.handle.String(), ConversationID: e.Conversation.String(), Group: e.Group}, err
}

func (t *tx) beginWatchDialog(op parley.WatchOp) (*endpoint, error) {
	if _, err := t.Catalog.Service(op.Service); err != nil {
		return nil, refuse.At("service", err)
	}
	e, err := t.beginDialog(parley.BeginRequest{
		From: op.Service, To: parley.NotificationService, Contract: parley.ContractQueryNotification,
		Group: op.Group, As: op.As, Encryption: new(false),
	})
	if err == nil {
		e.Link.Direct = true
	}
	return e, err
}

// deliverFired queues the message of a watch that another database has kept and fired.
func (t *tx) deliverFired(op parley.WatchOp) (parley.OpResult, error) {
	keep, err := fields.Duration("keep_seconds", op.KeepSeconds, fields.LongestDelay)
	switch {
	case err != nil:
		return parley.OpResult{}, err
	case op.Fired.Source == "" || op.Fired.Info == "" || op.Table == "":
		return parley.OpResult{}, refuse.Malformed("fired: needs a source, an info and the watch's table")
	case op.If != nil || op.Prefix != "" || op.TimeoutSeconds != 0:
		return parley.OpResult{}, refuse.Malformed("fired: does not go with if, prefix or timeout_seconds")
	}
	e, err := t.beginWatchDialog(op)
	if err != nil {
		return parley.OpResult{}, err
	}
	w := &watch{Table: op.Table, Key: op.Key, Text: op.Text, KeepFor: int64(cmp.Or(keep, defaultWatchKeep))}
	err = t.queueNotification(e, w, parley.QueryNotification{Type: op.Fired.Type, Source: op.Fired.Source, Info: op.Fired.Info})
	return parley.OpResult{Handle: e.handle.String(), ConversationID: e.Conversation.String(), Group: e.Group}, err
}

// leaveToTick logs the failure of work that follows a commit. The commit stored that work as due, so a tick will repeat it.
func (t *tx) leaveToTick(err error) {
	if err != nil && t.Ctx.Err() == nil {
		t.DB.Logger.Warn("could not fire watches right after a commit", "error", err)
	}
}

func checkWatch(table catalog.Table, op parley.WatchOp, now int64) (w *watch, scope string, err error) {
	var key tables.Key
	if op.Key != nil {
		if key, err = tables.ParseLeadingKey(table.Key, op.Key); err != nil {
			return nil, "", err
		}
	}
	wholeKey := len(key.Parts) == len(table.Key)
	timeout, timeoutErr := fields.Duration("timeout_seconds", op.TimeoutSeconds, fields.LongestDelay)
	keep, keepErr := fields.Duration("keep_seconds", op.KeepSeconds, fields.LongestDelay)
	_, conditionErr := tables.CheckCondition(op.If)
	switch err = cmp.Or(timeoutErr, keepErr, conditionErr, state.CheckBounds(parley.Filter{Prefix: op.Prefix}, wholeKey)); {
	case err != nil:
	case strings.ContainsFunc(op.Prefix, func(r rune) bool { return r < ' ' }):
		err = refuse.Malformed("prefix: a key holds no control character")
	case op.If != nil && !wholeKey:
		err = refuse.Malformed("if: needs the whole key of one item; to watch more, set the watch first and read afterwards")
	case !utf8.ValidString(op.Text) || utf8.RuneCountInString(op.Text) > watchTextChars:
		err = refuse.With(parley.ErrTooLarge, "text: holds at most %d characters of UTF-8", watchTextChars)
	}
	w = &watch{
		Table: table.Name, Key: key.JSON, Text: op.Text, CreatedAt: now,
		TimeoutAt: now + int64(cmp.Or(timeout, defaultWatchTimeout)), KeepFor: int64(cmp.Or(keep, defaultWatchKeep)),
	}
	if err == nil && op.If != nil {
		w.Unchecked, err = json.Marshal(op.If)
	}
	if scope = pathOf(key); op.Prefix != "" {
		scope += tables.StringPart(op.Prefix)
	}
	return w, scope, err
}

// runDueWatch checks a watch's condition and its time. The item is read after the watch is stored, and a writer
// looks for watches after its commit, so one of the two sees the other.
func (b *Broker) runDueWatch(ctx context.Context, key store.Key) error {
	return b.transact(ctx, func(t *tx) error {
		stored, err := txn.Load(t.Tx, key, indexWatch)
		if err != nil || stored.Value == nil {
			return err
		}
		w := stored.Value
		if w.Unchecked != nil {
			holds, err := t.stillHolds(w)
			refusal, refused := errors.AsType[*parley.Error](err)
			switch {
			case refused && !errors.Is(refusal, parley.ErrUnavailable) && !errors.Is(refusal, parley.ErrBusy):
				return t.fire(stored, parley.QueryNotification{
					Type: parley.WatchTypeSubscribe, Source: parley.WatchSourceObject, Info: parley.WatchInfoError,
				})
			case err != nil && t.Now < w.TimeoutAt:
				return err
			case err == nil && !holds:
				return t.fire(stored, parley.QueryNotification{Source: parley.WatchSourceData, Info: parley.WatchInfoAlreadyChanged})
			}
			w.Unchecked = nil
		}
		if t.Now >= w.TimeoutAt {
			return t.fire(stored, parley.QueryNotification{Source: parley.WatchSourceTimeout, Info: parley.WatchInfoExpired})
		}
		return nil
	})
}

func (t *tx) stillHolds(w *watch) (bool, error) {
	var condition parley.Condition
	if err := json.Unmarshal(w.Unchecked, &condition); err != nil {
		return false, err
	}
	page, err := t.broker.Items(t.Ctx, parley.Filter{Table: w.Table, Key: string(w.Key)})
	if err != nil {
		return false, err
	}
	reason, err := tables.Unmet(&condition, append(page.Items, nil)[0])
	return reason == "", err
}

// fire deletes the watch in the commit that queues its message. If its dialog has been ended, no message is queued.
func (t *tx) fire(stored *txn.Record[watch], notification parley.QueryNotification) error {
	w := stored.Value
	stored.Value = nil
	e, err := t.findEndpoint(w.Handle)
	if e == nil || e.Ended {
		return err
	}
	return t.queueNotification(e, w, notification)
}

func (t *tx) queueNotification(e *endpoint, w *watch, notification parley.QueryNotification) error {
	notification.Type, notification.Table, notification.Text = cmp.Or(notification.Type, parley.WatchTypeChange), w.Table, w.Text
	if notification.Key == nil {
		notification.Key = w.Key
	}
	body, err := strictjson.Marshal(notification)
	if err != nil {
		return err
	}
	message, err := state.ToWire(parley.Message{Type: parley.TypeQueryNotification, JSON: body})
	if err == nil {
		t.enqueueInbound(e, [][]byte{message.Encode()})
		e.Notified(t.Now, t.Now+w.KeepFor)
	}
	return err
}

// expireWatchDialog ends a watch's dialog once its message has stayed unread for keep_seconds.
func (t *tx) expireWatchDialog(e *endpoint) error {
	if e.DiscardAt == 0 || e.DiscardAt > t.Now || e.Ended {
		return nil
	}
	group, err := t.group(e.Queue, e.Group)
	if err != nil {
		return err
	}
	if member := group.Member(e.handle); member != nil && member.Cursor == e.In.Next {
		// The message has been read, and the dialog only waits for timers.
		e.DiscardAt = 0
		return nil
	}
	if group.Status() == parley.GroupLeased {
		e.DiscardAt = t.Now + int64(defaultLease)
		return nil
	}
	if err := t.recordLostTimers(e, e.Timers, "a watch's message stayed unread for its keep_seconds"); err != nil {
		return err
	}
	e.End(t.Now)
	_, err = t.leaveGroup(e)
	return err
}
