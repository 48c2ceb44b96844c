package parley

import (
	"encoding/json"
	"time"
)

// CommitRequest and all that it contains are a stored format: a receipt keeps a hash of their encoding, which follows the JSON tags.
// Never change a field's tag or type, and give a new field omitempty or omitzero. Otherwise a call that is repeated
// across an upgrade no longer matches its receipt. The tests in pkg/internal/tests/formats hold this.

// BeginRequest opens a dialog from a local service.
type BeginRequest struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Contract defaults to DEFAULT.
	Contract string    `json:"contract,omitempty"`
	Messages []Message `json:"messages,omitempty"`
	// As names the dialog within its group, so that ops can use the handle "@name".
	As string `json:"as,omitempty"`
	// Group or Related (a handle) chooses the conversation group. Without either the dialog
	// joins the leased group if that belongs to From, or else gets a new one.
	Group   string `json:"group,omitempty"`
	Related string `json:"related,omitempty"`
	// Broker is the id of the one instance that may answer.
	Broker string `json:"broker,omitempty"`
	// LifetimeSeconds ends the dialog with error -8489 on both sides. Nil means never.
	LifetimeSeconds *int `json:"lifetime_seconds,omitempty"`
	// Encryption defaults to true. It matters only between instances.
	Encryption *bool `json:"encryption,omitempty"`
}

// BeginResult names a new dialog.
type BeginResult struct {
	Handle         string `json:"handle"`
	ConversationID string `json:"conversation_id"`
	Group          string `json:"group"`
}

// SendRequest sends on Handle, on each of Handles, or on the dialog of (From, To, Contract, Key),
// which is begun if there is none.
type SendRequest struct {
	Handle   string   `json:"handle,omitempty"`
	Handles  []string `json:"handles,omitempty"`
	From     string   `json:"from,omitempty"`
	To       string   `json:"to,omitempty"`
	Contract string   `json:"contract,omitempty"`
	Key      string   `json:"key,omitempty"`
	// Encryption applies to a send by key, as in BeginRequest.
	Encryption *bool     `json:"encryption,omitempty"`
	Messages   []Message `json:"messages"`
	// Last drains the dialog of a key behind these messages, so that it closes on both sides. The key's next send begins another.
	// With Last, Messages may be empty, and then nothing happens if the key has no open dialog.
	Last bool `json:"last,omitempty"`
	// IfOpen drops the messages, with an event, where a dialog has ended or failed, and does not refuse the call.
	// It does not apply to a send by key.
	IfOpen bool `json:"if_open,omitempty"`
}

// Sent tells where a send's messages went.
type Sent struct {
	Handle        string `json:"handle"`
	FirstSequence int64  `json:"first_sequence"`
	// Dropped says that IfOpen found the dialog ended.
	Dropped bool `json:"dropped,omitempty"`
}

// SendResult is the Sent of the only dialog, or of the first of several, which Results lists.
type SendResult struct {
	Sent
	Results []Sent `json:"results,omitempty"`
}

// ReceiveRequest leases one conversation group and returns its waiting messages.
type ReceiveRequest struct {
	Queue string `json:"queue"`
	// Max defaults to 100.
	Max int `json:"max,omitempty"`
	// WaitSeconds, at most 20, is how long to wait for a message.
	WaitSeconds float64 `json:"wait_seconds,omitempty"`
	// LeaseSeconds defaults to 30.
	LeaseSeconds float64 `json:"lease_seconds,omitempty"`
	Group        string  `json:"group,omitempty"`
	Handle       string  `json:"handle,omitempty"`
	// LeaseOnly takes the group and returns no messages, like GET CONVERSATION GROUP.
	// A group chosen by Group or Handle need have none waiting.
	LeaseOnly bool `json:"lease_only,omitempty"`
	// Narrow returns the messages of a batch that has failed one at a time, until all have succeeded
	// or the one at fault has failed alone. A batch stays whole if it brings an end or error that the failed ones lacked.
	Narrow bool `json:"narrow,omitempty"`
	// Source says that the reader is the relay that runs the queue's procedure in that source. It gets no group while
	// the activation is off, or while the relays together hold max_readers leases.
	Source string `json:"source,omitempty"`
}

// Batch is one turn of one conversation group. Lease is empty when nothing was ready.
type Batch struct {
	Lease     string          `json:"lease,omitempty"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
	Queue     string          `json:"queue,omitempty"`
	Group     string          `json:"group,omitempty"`
	State     json.RawMessage `json:"state,omitempty"`
	Dialogs   []GroupDialog   `json:"dialogs,omitzero"`
	Messages  []Received      `json:"messages"`
	// Checkpoint is the group's last Op.Checkpoint, or 0. It is nil without a group.
	Checkpoint *int64 `json:"checkpoint,omitempty"`
	// PauseSeconds comes with no messages from an instance that is billed for a receive's wait, as a stack on AWS is.
	// An idle reader should then receive without a wait, and pause up to that long in between.
	PauseSeconds float64 `json:"pause_seconds,omitempty"`
}

// GroupDialog is an open dialog of a group.
type GroupDialog struct {
	Handle string `json:"handle"`
	Name   string `json:"name,omitempty"`
	// State is given in a batch. In a group of over 32 dialogs, those without a message in the batch may lack it.
	State DialogState `json:"state,omitempty"`
	// Contract and Initiator come with State.
	Contract  string `json:"contract,omitempty"`
	Initiator bool   `json:"initiator,omitempty"`
	// Consumed is given in a listing. It counts the messages of kind message that are done with.
	Consumed int64 `json:"consumed,omitempty"`
}

// CommitRequest consumes a lease's messages and applies Ops in order, all or nothing.
type CommitRequest struct {
	Lease string `json:"lease,omitempty"`
	// Consumed is how many leading messages of the batch are done with. Nil means all.
	Consumed *int `json:"consumed,omitempty"`
	Ops      []Op `json:"ops,omitempty"`
	// Next is a receive to run after the commit, which saves a call.
	Next *ReceiveRequest `json:"next,omitempty"`
	// DryRun gives the refusal that the commit would get now, and changes nothing: the lease stays held. Its results have
	// only Dropped. It does not evaluate conditions on a table that is in the user's own DynamoDB.
	DryRun bool `json:"dry_run,omitempty"`
}

// CommitResult has one result for each op.
type CommitResult struct {
	Results []OpResult `json:"results"`
	Next    *Batch     `json:"next,omitempty"`
}

// RollbackRequest gives a lease up and counts a failure against its group.
type RollbackRequest struct {
	Lease             string  `json:"lease"`
	Reason            string  `json:"reason,omitempty"`
	RetryAfterSeconds float64 `json:"retry_after_seconds,omitempty"`
	// Postpone counts no failure: the reader is stopping, or wants the batch later.
	Postpone bool `json:"postpone,omitempty"`
}

// RollbackResult tells how many times in a row the group has failed.
type RollbackResult struct {
	Attempts int  `json:"attempts"`
	Parked   bool `json:"parked"`
}

// ExtendRequest makes a lease last LeaseSeconds from now.
type ExtendRequest struct {
	Lease        string  `json:"lease"`
	LeaseSeconds float64 `json:"lease_seconds"`
}

// ExtendResult is the lease's new end.
type ExtendResult struct {
	ExpiresAt time.Time `json:"expires_at"`
}

// EndRequest ends this side of a dialog. At most one option is set.
type EndRequest struct {
	Handle string `json:"handle"`
	// Error tells the far side why, and drops what it has not yet acknowledged.
	Error *DialogError `json:"error,omitempty"`
	// Cleanup erases this side and tells nobody.
	Cleanup bool `json:"cleanup,omitempty"`
	// Drain ends the dialog without dropping a message in either direction.
	Drain bool `json:"drain,omitempty"`
	// Resend moves a keyed dialog's unacknowledged messages to a successor.
	Resend bool `json:"resend,omitempty"`
	// Discard allows dropping a keyed dialog's unacknowledged messages.
	Discard bool `json:"discard,omitempty"`
	// IfOpen, which can go with any option, does nothing if this side has ended already.
	IfOpen bool `json:"if_open,omitempty"`
}

// EndResult counts the application messages that an end dropped, unread or undelivered.
type EndResult struct {
	Discarded int64 `json:"discarded"`
	// Successor is the handle of the dialog that took the messages of a resend.
	Successor string `json:"successor,omitempty"`
}

// RetryRequest releases the parked Group of Queue, or All of them. With Handle instead it
// transmits that dialog's waiting messages now.
type RetryRequest struct {
	Queue  string `json:"queue,omitempty"`
	Group  string `json:"group,omitempty"`
	All    bool   `json:"all,omitempty"`
	Handle string `json:"handle,omitempty"`
	// Reroute lets a dialog that was never acknowledged choose its route again.
	// If the first instance did store its messages, they are then delivered twice.
	Reroute bool `json:"reroute,omitempty"`
}

// RetryResult counts what was released. More is set when the call should be repeated.
type RetryResult struct {
	Released int  `json:"released"`
	More     bool `json:"more,omitempty"`
}

// SkipRequest drops the first waiting message of a dialog in a parked group, and records that.
// Group and Queue replace Handle for a timer of the group itself.
type SkipRequest struct {
	Handle   string `json:"handle,omitempty"`
	Queue    string `json:"queue,omitempty"`
	Group    string `json:"group,omitempty"`
	Sequence int64  `json:"sequence"`
	Reason   string `json:"reason"`
}

// SkipResult names the dropped message.
type SkipResult struct {
	ID string `json:"id"`
}
