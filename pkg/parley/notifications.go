package parley

import "encoding/json"

// The built-in contracts and message types of notifications, named as in Service Broker.
const (
	ContractEventNotification = "http://schemas.microsoft.com/SQL/Notifications/PostEventNotification"
	ContractQueryNotification = "http://schemas.microsoft.com/SQL/Notifications/PostQueryNotification"
	// TypeEventNotification has an EventNotification as its body, and TypeQueryNotification a QueryNotification.
	TypeEventNotification = "http://schemas.microsoft.com/SQL/Notifications/EventNotification"
	TypeQueryNotification = "http://schemas.microsoft.com/SQL/Notifications/QueryNotification"
)

// NotificationService is the built-in service that notifications come from.
const NotificationService = "//parley/Notifications"

// WatchOp is a stored format: see the note in requests.go before changing or adding a field.

// WatchOp asks for one message when an item of an application table changes, or the time runs out.
// Its result is the handle of a dialog that carries that message and then closes itself. Ending it cancels the watch.
type WatchOp struct {
	Table string `json:"table"`
	// Key and Prefix select items as in Filter. With neither, the whole table is watched.
	Key    json.RawMessage `json:"key,omitempty"`
	Prefix string          `json:"prefix,omitempty"`
	// If is what the caller has read of the one item that Key names. The watch fires at once if it no longer holds.
	If *Condition `json:"if,omitempty"`
	// Service is the local service that gets the message. Group and As are as in BeginRequest.
	Service string `json:"service"`
	Group   string `json:"group,omitempty"`
	As      string `json:"as,omitempty"`
	// Text comes back in the message.
	Text string `json:"text,omitempty"`
	// TimeoutSeconds defaults to five days.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	// KeepSeconds is how long the message waits for a reader before it is dropped on record. The default is 14 days.
	KeepSeconds float64 `json:"keep_seconds,omitempty"`
	// Fired delivers the message at once, for a watch that another database has kept. Table is then that database's.
	Fired *WatchCause `json:"fired,omitempty"`
}

// WatchCause is why a watch has fired, as in QueryNotification.
type WatchCause struct {
	Type   string `json:"type,omitempty"`
	Source string `json:"source,omitempty"`
	Info   string `json:"info,omitempty"`
}

// QueryNotification says why a watch has fired.
type QueryNotification struct {
	// Type is change, or subscribe if the watch could not be set up.
	Type string `json:"type"`
	// Source is data, timeout or object.
	Source string `json:"source"`
	// Info is insert, update, merge (one of those two), delete, already_changed, expired, drop or error.
	Info  string `json:"info"`
	Table string `json:"table"`
	// Key is that of the item that changed, or else the one that was watched.
	Key  json.RawMessage `json:"key,omitempty"`
	Text string          `json:"text,omitempty"`
}

// EventNotification is an event, and where it comes from.
type EventNotification struct {
	Event
	// Notification is the name of the subscription in the catalog of the instance.
	Notification string `json:"notification"`
	Instance     string `json:"instance"`
	Broker       string `json:"broker"`
}
