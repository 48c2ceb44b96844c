package parley

import (
	"encoding/json"
	"fmt"
	"time"
)

// The type names of system messages, as in Service Broker.
const (
	TypeEndDialog   = "http://schemas.microsoft.com/SQL/ServiceBroker/EndDialog"
	TypeError       = "http://schemas.microsoft.com/SQL/ServiceBroker/Error"
	TypeDialogTimer = "http://schemas.microsoft.com/SQL/ServiceBroker/DialogTimer"
)

// Form is the way a body was given when it was sent.
type Form string

// The forms of a body.
const (
	FormText   Form = "text"
	FormJSON   Form = "json"
	FormBase64 Form = "base64"
)

// Message and DialogError are a stored format: see the note in requests.go before changing or adding a field.

// Message is what a service sends. At most one of Text, JSON and Base64 is set;
// the receiver gets the same bytes in the same field.
type Message struct {
	// Type is a message type of the dialog's contract. The default is DEFAULT.
	Type    string            `json:"type,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Text    *string           `json:"text,omitempty"`
	JSON    json.RawMessage   `json:"json,omitempty"`
	Base64  []byte            `json:"base64,omitzero"`
	// Form is set beside Base64 when a text or JSON body has to travel as base64.
	Form Form `json:"form,omitempty"`
}

// Text makes a message with a text body.
func Text(messageType, body string) Message {
	return Message{Type: messageType, Text: &body}
}

// Bytes makes a message with a binary body.
func Bytes(messageType string, body []byte) Message {
	return Message{Type: messageType, Base64: body}
}

// JSON makes a message whose body is value, encoded by encoding/json.
func JSON(messageType string, value any) (Message, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return Message{}, fmt.Errorf("encode a %s body: %w", messageType, err)
	}
	return Message{Type: messageType, JSON: body}, nil
}

// Body returns the body's bytes, whatever its form.
func (m Message) Body() []byte {
	switch {
	case m.Text != nil:
		return []byte(*m.Text)
	case m.JSON != nil:
		return m.JSON
	default:
		return m.Base64
	}
}

// Decode reads a JSON body into value.
func (m Message) Decode(value any) error {
	return json.Unmarshal(m.Body(), value)
}

// Kind tells an application's message from the broker's own.
type Kind string

// The kinds of received message.
const (
	KindMessage Kind = "message"
	KindEnd     Kind = "end"
	KindError   Kind = "error"
	KindTimer   Kind = "timer"
)

// Received is a message as a reader gets it.
type Received struct {
	Message
	Kind Kind `json:"kind"`
	// ID stays the same across retries, so it can key a side effect outside the commit.
	ID string `json:"id"`
	// Handle is empty only for a timer of the group itself.
	Handle         string `json:"handle,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"`
	// Sequence counts from 0 per dialog and direction. A broker's error has -1 and a timer -2.
	Sequence int64 `json:"sequence"`
	// Dialog is the name that BeginRequest.As gave the dialog.
	Dialog     string    `json:"dialog,omitempty"`
	Service    string    `json:"service,omitempty"`
	FarService string    `json:"far_service,omitempty"`
	Contract   string    `json:"contract,omitempty"`
	Priority   int       `json:"priority"`
	EnqueuedAt time.Time `json:"enqueued_at"`
	// Key is that of a send by key.
	Key string `json:"key,omitempty"`
	// Initiator says that this side began the dialog.
	Initiator bool `json:"initiator,omitempty"`
	// Attempt is 1 the first time, and grows with each failure of the group.
	Attempt int `json:"attempt"`
	// Sender is the verified identity of a remote party.
	Sender string       `json:"sender,omitempty"`
	Error  *DialogError `json:"error,omitempty"`
	Timer  string       `json:"timer,omitempty"`
	// Status is set only by Client.Messages: ready, received or sent (the last two under retention).
	Status string `json:"status,omitempty"`
}

// DialogError ends a dialog. An application's codes are positive; the broker's are its error numbers, negated.
type DialogError struct {
	Code        int    `json:"code"`
	Description string `json:"description"`
}
