// Package catalog holds an instance's message types, contracts, queues, services and routes, and the rules about them.
package catalog

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/validation"
)

// The names of the built-in objects.
const (
	Default    = "DEFAULT"
	LocalRoute = "AutoCreatedLocal"
)

// Document is a catalog, or part of one, as users write it.
type Document struct {
	MessageTypes []MessageType   `json:"message_types,omitempty"`
	Contracts    []Contract      `json:"contracts,omitempty"`
	Queues       []Queue         `json:"queues,omitempty"`
	Services     []Service       `json:"services,omitempty"`
	Routes       []routing.Route `json:"routes,omitempty"`
	Priorities   []Priority      `json:"priorities,omitempty"`
	Tables       []Table         `json:"tables,omitempty"`

	EventNotifications []EventNotification `json:"event_notifications,omitempty"`

	// Authority says that this instance signs certificates for its members.
	Authority    *bool         `json:"authority,omitempty"`
	Transport    *Transport    `json:"transport,omitempty"`
	Users        []User        `json:"users,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	Bindings     []Binding     `json:"bindings,omitempty"`
	Grants       []Grant       `json:"grants,omitempty"`

	// whole marks a document that replaces the catalog, what a join has installed included.
	whole bool
}

// Format is the earliest stored format that holds the document. A build that knows only format 1 would drop max_attempts
// when it applies a change, and would try to call a procedure itself.
func (d Document) Format() byte {
	if slices.ContainsFunc(d.Queues, func(queue Queue) bool { return queue.MaxAttempts != nil || queue.Activation.IsProcedure() }) {
		return 2
	}
	return 1
}

// MessageType names a kind of message and how its body is checked.
type MessageType struct {
	Name       string          `json:"name"`
	Validation validation.Mode `json:"validation,omitempty"`
	Schema     json.RawMessage `json:"schema,omitempty"`
}

// SentBy is the side that may send a message type.
type SentBy string

// The sides.
const (
	Initiator SentBy = "initiator"
	Target    SentBy = "target"
	Any       SentBy = "any"
)

// Contract says which side may send which message types.
type Contract struct {
	Name     string            `json:"name"`
	Messages map[string]SentBy `json:"messages"`
}

// Poison is what happens when a group keeps failing.
type Poison string

// The poison policies. The default is PoisonPark.
const (
	PoisonPark         Poison = "park"
	PoisonDisableQueue Poison = "disable_queue"
	PoisonOff          Poison = "off"
)

// The values of a status field. The default is On.
const (
	On  = "on"
	Off = "off"
)

// Queue holds the messages of one or more services.
type Queue struct {
	Name       string      `json:"name"`
	Status     string      `json:"status,omitempty"`
	Retention  bool        `json:"retention,omitempty"`
	Poison     Poison      `json:"poison,omitempty"`
	Activation *Activation `json:"activation,omitempty"`
	// MaxAttempts is how many failures in a row set off the poison policy. The default is 5.
	MaxAttempts *int `json:"max_attempts,omitempty"`
	// Database is the SQL Server database that the queue was imported from. It keeps another's queue of that name from replacing it.
	Database string `json:"database,omitempty"`
}

const (
	defaultAttempts = 5
	mostAttempts    = 10_000
)

// Attempts is MaxAttempts, or its default.
func (q Queue) Attempts() int { return *cmp.Or(q.MaxAttempts, new(defaultAttempts)) }

// Service is a party to dialogs. Contracts limits only the dialogs that others begin with it.
type Service struct {
	Name      string   `json:"name"`
	Queue     string   `json:"queue"`
	Contracts []string `json:"contracts,omitempty"`
	// Send lists who may begin dialogs with it: users, Members or Public.
	Send []string `json:"send,omitempty"`
	// Identity is the name under which it speaks to other instances, if not the instance's own.
	Identity string `json:"identity,omitempty"`
}

// Priority gives a level to the endpoints that match it. An empty criterion matches all.
type Priority struct {
	Name          string `json:"name"`
	Contract      string `json:"contract,omitempty"`
	LocalService  string `json:"local_service,omitempty"`
	RemoteService string `json:"remote_service,omitempty"`
	Level         *int   `json:"level,omitempty"`
}

// Table is an application table that commits may write.
type Table struct {
	Name string   `json:"name"`
	Key  []string `json:"key"`
	// DynamoDB names the user's own table. Without it, or off AWS, the items live in the instance's store.
	DynamoDB string `json:"dynamodb,omitempty"`
}

// BuiltIn is the catalog of a new instance.
func BuiltIn() Document {
	return Document{
		MessageTypes: []MessageType{{Name: Default}},
		Contracts:    []Contract{{Name: Default, Messages: map[string]SentBy{Default: Any}}},
		Routes:       []routing.Route{{Name: LocalRoute, Address: routing.Local}},
	}
}
