package parley

import (
	"encoding/json"
	"time"
)

// Page is part of a listing. It can be short or empty and still have a NextPage.
type Page[T any] struct {
	Items    []T    `json:"items"`
	NextPage string `json:"next_page,omitempty"`
}

// Filter narrows a listing. The API reference says which fields each listing takes; it refuses the others.
type Filter struct {
	Handle  string `json:"handle,omitempty"`
	Queue   string `json:"queue,omitempty"`
	Group   string `json:"group,omitempty"`
	Service string `json:"service,omitempty"`
	State   string `json:"state,omitempty"`
	Kind    string `json:"kind,omitempty"`
	// Since is an RFC 3339 time.
	Since string `json:"since,omitempty"`
	Table string `json:"table,omitempty"`
	// Key is, for items, a JSON object with all key attributes of a table, or only the first of two. For dialogs it is the
	// key of a send by key.
	Key string `json:"key,omitempty"`
	// Prefix, From (inclusive) and To (exclusive) bound the first key attribute that Key leaves out.
	Prefix string `json:"prefix,omitempty"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	// ShowDamaged lists an item whose blob is lost as its key and an attribute "damaged" with the cause. Otherwise the page fails.
	ShowDamaged bool `json:"show_damaged,omitempty"`
	// Limit is the most items in a page: 100 by default, at most 1,000.
	Limit int    `json:"limit,omitempty"`
	Page  string `json:"page,omitempty"`
}

// DialogState is the state of one side of a dialog, named as in sys.conversation_endpoints.
type DialogState string

// The states of a dialog endpoint.
const (
	StateStartedOutbound      DialogState = "STARTED_OUTBOUND"
	StateStartedInbound       DialogState = "STARTED_INBOUND"
	StateConversing           DialogState = "CONVERSING"
	StateDisconnectedInbound  DialogState = "DISCONNECTED_INBOUND"
	StateDisconnectedOutbound DialogState = "DISCONNECTED_OUTBOUND"
	StateError                DialogState = "ERROR"
	StateClosed               DialogState = "CLOSED"
)

// Dialog is this instance's side of a dialog.
type Dialog struct {
	Handle         string      `json:"handle"`
	ConversationID string      `json:"conversation_id"`
	Initiator      bool        `json:"initiator"`
	Service        string      `json:"service"`
	FarService     string      `json:"far_service"`
	Contract       string      `json:"contract"`
	State          DialogState `json:"state"`
	Queue          string      `json:"queue"`
	Group          string      `json:"group"`
	Name           string      `json:"name,omitempty"`
	Key            string      `json:"key,omitempty"`
	Priority       int         `json:"priority"`
	FarBroker      string      `json:"far_broker,omitempty"`
	Address        string      `json:"address,omitempty"`
	Encrypted      bool        `json:"encrypted"`
	FarIdentity    string      `json:"far_identity,omitempty"`
	Draining       bool        `json:"draining,omitempty"`
	// WaitsFor is the handle of the previous dialog of its key, while that must get through first.
	WaitsFor string `json:"waits_for,omitempty"`
	// Sent, Acknowledged and Received count application messages.
	Sent         int64 `json:"sent"`
	Acknowledged int64 `json:"acknowledged"`
	Received     int64 `json:"received"`
	// Status is why the dialog's messages wait in the transmission queue.
	Status    string       `json:"status,omitempty"`
	Error     *DialogError `json:"error,omitempty"`
	Timers    []Timer      `json:"timers,omitempty"`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
}

// Timer is a timer that has not fired yet.
type Timer struct {
	Name    string    `json:"name"`
	FiresAt time.Time `json:"fires_at"`
}

// Group is a conversation group.
type Group struct {
	Queue   string `json:"queue"`
	Group   string `json:"group"`
	Service string `json:"service,omitempty"`
	// Status is idle, ready, leased, delayed or parked.
	Status   string        `json:"status"`
	Dialogs  []GroupDialog `json:"dialogs"`
	Attempts int           `json:"attempts"`
	// Cause is the reason for the latest failure.
	Cause string `json:"cause,omitempty"`
	// Until is when the lease or the delay ends.
	Until        time.Time `json:"until,omitzero"`
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	Timers       []Timer   `json:"timers,omitempty"`
	// State is given only when the filter names the group.
	State json.RawMessage `json:"state,omitempty"`
}

// Queue sums up a queue. With Truncated set it has more groups than were counted, and the counts are lower bounds.
type Queue struct {
	Name string `json:"name"`
	// Status is on or off.
	Status        string    `json:"status"`
	Messages      int64     `json:"messages"`
	ReadyGroups   int       `json:"ready_groups"`
	LeasedGroups  int       `json:"leased_groups"`
	DelayedGroups int       `json:"delayed_groups"`
	ParkedGroups  int       `json:"parked_groups"`
	OldestAt      time.Time `json:"oldest_at,omitzero"`
	Truncated     bool      `json:"truncated,omitempty"`
}

// Transmission is a row of the transmission queue: Count consecutive messages, from Sequence on,
// that the far instance has not acknowledged.
type Transmission struct {
	Handle     string `json:"handle"`
	Service    string `json:"service"`
	FarService string `json:"far_service"`
	FarBroker  string `json:"far_broker,omitempty"`
	Address    string `json:"address,omitempty"`
	Contract   string `json:"contract"`
	// Kind is message, end, error, drain, close or check.
	Kind       string    `json:"kind"`
	Sequence   int64     `json:"sequence"`
	Count      int64     `json:"count"`
	Bytes      int64     `json:"bytes"`
	Priority   int       `json:"priority"`
	EnqueuedAt time.Time `json:"enqueued_at,omitzero"`
	// Status is the reason the row waits.
	Status string `json:"status"`
	// Stuck is false while the row merely waits for its acknowledgement or its turn.
	Stuck    bool      `json:"stuck"`
	Failures int       `json:"failures"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

// Event is stored under its JSON names. Never change a field's tag or type, and give a new field omitempty or omitzero.

// Event records something an operator may need to know, such as a discarded message and the reason.
type Event struct {
	ID             string    `json:"id"`
	Time           time.Time `json:"time"`
	Kind           string    `json:"kind"`
	Message        string    `json:"message"`
	Handle         string    `json:"handle,omitempty"`
	ConversationID string    `json:"conversation_id,omitempty"`
	Service        string    `json:"service,omitempty"`
	FarService     string    `json:"far_service,omitempty"`
	Queue          string    `json:"queue,omitempty"`
	Group          string    `json:"group,omitempty"`
	Number         int       `json:"number,omitempty"`
	Count          int64     `json:"count,omitempty"`
}

// Health identifies a running instance.
type Health struct {
	Status  string `json:"status"`
	Name    string `json:"name"`
	Broker  string `json:"broker"`
	Address string `json:"address,omitempty"`
	// Revision is 0 from the first release, and 2 from an instance that can send and keep the audit's receipts.
	Revision int `json:"revision,omitempty"`
	// Version names the instance's build, as parley version does. The first release leaves it out.
	Version string `json:"version,omitempty"`
	// Metered says that each call is billed, as on a stack on AWS.
	Metered bool `json:"metered,omitempty"`
	// StoreID names the instance's data directory or table. A restored or copied instance has another. The first release leaves it out.
	StoreID string `json:"store_id,omitempty"`
}

// Caller is whom an instance takes a client for.
type Caller struct {
	// Name is a user of the catalog, an IAM principal, or "admin".
	Name string `json:"name"`
	// Time is the instance's.
	Time time.Time `json:"time"`
	// Sees is all, some or none: the queues whose status the caller may see. Listings leave out the others.
	Sees string `json:"sees,omitempty"`
}

// ApplyOptions modify Client.ApplyCatalog.
type ApplyOptions struct {
	// DryRun checks and reports, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Prune drops the objects that the document leaves out.
	Prune bool `json:"prune,omitempty"`
}

// ApplyResult lists what an apply changed.
type ApplyResult struct {
	Version int64           `json:"version"`
	Changes []CatalogChange `json:"changes"`
}

// CatalogChange is one object that was created, updated or dropped.
type CatalogChange struct {
	Action string `json:"action"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
}
