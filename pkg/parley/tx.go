package parley

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
)

// Tx collects the ops of one commit. Nothing happens until it is committed, and then all of it does or none.
// The zero value is an empty transaction. A value that cannot be encoded fails the commit, so no method returns an error.
//
// Wherever a method takes a handle, "@name" stands for the dialog that was begun with As: "name".
type Tx struct {
	answer Answer
	err    error
}

// Add appends ops that have no method of their own, or need more fields than it takes.
func (tx *Tx) Add(ops ...Op) { tx.answer.Ops = append(tx.answer.Ops, ops...) }

// Begin opens a dialog. In a handler it joins the batch's group, unless it names another or is from another service.
func (tx *Tx) Begin(request BeginRequest) { tx.Add(Op{Begin: &request}) }

// Send sends messages on a dialog.
func (tx *Tx) Send(handle string, messages ...Message) {
	tx.Add(Op{Send: &SendRequest{Handle: handle, Messages: messages}})
}

// SendIfOpen is Send, but drops the messages, with an event, if the dialog has ended or failed meanwhile.
func (tx *Tx) SendIfOpen(handle string, messages ...Message) {
	tx.Add(Op{Send: &SendRequest{Handle: handle, Messages: messages, IfOpen: true}})
}

// DialogKey names a dialog without a handle. Sends with equal keys share a dialog, and so arrive in order.
type DialogKey struct {
	From, To string
	// Contract defaults to DEFAULT.
	Contract string
	// Key is the application's own name for what the messages are about, such as an order's id.
	Key string
}

// SendByKey sends messages on the dialog of a key, and begins that dialog if there is none.
// Between instances the dialog is encrypted; to change that, Add a SendRequest.
func (tx *Tx) SendByKey(key DialogKey, messages ...Message) {
	tx.Add(Op{Send: &SendRequest{From: key.From, To: key.To, Contract: key.Contract, Key: key.Key, Messages: messages}})
}

// SendJSON sends one message whose body is value, encoded by encoding/json.
func (tx *Tx) SendJSON(handle, messageType string, value any) {
	tx.Send(handle, Message{Type: messageType, JSON: tx.encode("a "+messageType+" body", value)})
}

// End ends this side of a dialog.
func (tx *Tx) End(handle string) { tx.Add(Op{End: &EndRequest{Handle: handle}}) }

// EndWithError ends this side of a dialog and tells the other why. The code is above 0.
func (tx *Tx) EndWithError(handle string, code int, description string) {
	tx.Add(Op{End: &EndRequest{Handle: handle, Error: &DialogError{Code: code, Description: description}}})
}

// SetTimer sets or replaces a timer of a dialog or, with an empty handle, of the leased group.
func (tx *Tx) SetTimer(handle, name string, after time.Duration) {
	tx.Add(Op{Timer: &TimerOp{Handle: handle, Name: name, AfterSeconds: new(after.Seconds())}})
}

// CancelTimer cancels a timer, even one that has fired and is not yet consumed.
func (tx *Tx) CancelTimer(handle, name string) {
	tx.Add(Op{Timer: &TimerOp{Handle: handle, Name: name, Cancel: true}})
}

// Move moves a dialog, with its waiting messages, to another group.
func (tx *Tx) Move(handle, group string) { tx.Add(Op{Move: &MoveOp{Handle: handle, Group: group}}) }

// SetState replaces the leased group's state, which its next batch brings. Nil removes it.
func (tx *Tx) SetState(value any) { tx.Add(Op{State: &StateOp{Value: tx.encode("the state", value)}}) }

// Put writes a whole item to an application table. The condition may be nil.
func (tx *Tx) Put(table string, item any, condition *Condition) {
	tx.Add(Op{Put: &PutOp{Table: table, Item: tx.encode("an item of "+table, item), If: condition}})
}

// Delete deletes the item that has key's attributes. The condition may be nil.
func (tx *Tx) Delete(table string, key any, condition *Condition) {
	tx.Add(Op{Delete: &KeyOp{Table: table, Key: tx.encode("a key of "+table, key), If: condition}})
}

// Check makes the commit depend on an item that it does not change.
func (tx *Tx) Check(table string, key any, condition *Condition) {
	tx.Add(Op{Check: &KeyOp{Table: table, Key: tx.encode("a key of "+table, key), If: condition}})
}

// IfEquals is the condition that an item has these attributes, given as a map or a struct.
func (tx *Tx) IfEquals(attributes any) *Condition {
	return &Condition{Equals: tx.encode("a condition", attributes)}
}

// Consume commits only the batch's first count messages. The others come again, in order.
func (tx *Tx) Consume(count int) { tx.answer.Consumed = &count }

// RetryAfter makes a handler's batch come again after the delay, and spends no attempt. The ops are dropped.
func (tx *Tx) RetryAfter(delay time.Duration) { tx.answer.RetryAfterSeconds = new(delay.Seconds()) }

// Answer is what has been collected, or the first error in encoding it.
func (tx *Tx) Answer() (Answer, error) {
	if tx.answer.RetryAfterSeconds != nil {
		return Answer{RetryAfterSeconds: tx.answer.RetryAfterSeconds}, nil
	}
	return tx.answer, tx.err
}

func (tx *Tx) encode(what string, value any) json.RawMessage {
	encoded, err := strictjson.Marshal(value)
	if err != nil {
		tx.err = cmp.Or(tx.err, error(&Error{Code: ErrMalformed.Code, Message: fmt.Sprintf("encode %s: %v", what, err)}))
	}
	return encoded
}

// CommitTx is Commit for a Tx. The lease is that of the batch to consume, or empty.
func (c *Client) CommitTx(ctx context.Context, lease string, tx *Tx, options ...CallOption) (CommitResult, error) {
	answer, err := tx.Answer()
	switch {
	case err != nil:
		return CommitResult{}, err
	case answer.RetryAfterSeconds != nil:
		_, err := c.Rollback(ctx, RollbackRequest{Lease: lease, Postpone: true, RetryAfterSeconds: *answer.RetryAfterSeconds})
		return CommitResult{}, err
	}
	return c.Commit(ctx, CommitRequest{Lease: lease, Consumed: answer.Consumed, Ops: answer.Ops}, options...)
}
