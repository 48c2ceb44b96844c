package parley

import (
	"encoding/json"
	"errors"
)

// The ops and OpResult are a stored format: see the note in requests.go before changing or adding a field.

// Op is one step of a commit. Exactly one field is set.
type Op struct {
	Begin  *BeginRequest `json:"begin,omitempty"`
	Send   *SendRequest  `json:"send,omitempty"`
	End    *EndRequest   `json:"end,omitempty"`
	Timer  *TimerOp      `json:"timer,omitempty"`
	Move   *MoveOp       `json:"move,omitempty"`
	State  *StateOp      `json:"state,omitempty"`
	Put    *PutOp        `json:"put,omitempty"`
	Delete *KeyOp        `json:"delete,omitempty"`
	Check  *KeyOp        `json:"check,omitempty"`
	Watch  *WatchOp      `json:"watch,omitempty"`
	// Checkpoint stores a number in the leased group, which its later batches show. By it a reader that keeps ops
	// in another database can tell which of them were applied.
	Checkpoint *int64 `json:"checkpoint,omitempty"`
}

// OpResult has the fields of the answer to the op's own call; other ops leave it empty.
type OpResult struct {
	Handle         string `json:"handle,omitempty"`
	ConversationID string `json:"conversation_id,omitempty"`
	Group          string `json:"group,omitempty"`
	FirstSequence  *int64 `json:"first_sequence,omitempty"`
	Results        []Sent `json:"results,omitempty"`
	Discarded      *int64 `json:"discarded,omitempty"`
	Successor      string `json:"successor,omitempty"`
	// Dropped says that the op had IfOpen, and found its dialog ended.
	Dropped bool `json:"dropped,omitempty"`
}

// TimerOp sets, replaces or cancels a named timer of a dialog or, without Handle, of the leased group.
type TimerOp struct {
	Handle       string   `json:"handle,omitempty"`
	Name         string   `json:"name,omitempty"`
	AfterSeconds *float64 `json:"after_seconds,omitempty"`
	Cancel       bool     `json:"cancel,omitempty"`
	// IfOpen drops a timer that its dialog would not live to see, with an event, and does not refuse the commit.
	IfOpen bool `json:"if_open,omitempty"`
}

// MoveOp moves a dialog, with its waiting messages, to another group of the same service.
type MoveOp struct {
	Handle string `json:"handle"`
	Group  string `json:"group"`
}

// StateOp replaces the state of the leased group, or of the one that Queue and Group name.
// A Value of null removes it.
type StateOp struct {
	Queue string          `json:"queue,omitempty"`
	Group string          `json:"group,omitempty"`
	Value json.RawMessage `json:"value"`
	If    *Condition      `json:"if,omitempty"`
	// KeepSeconds keeps the state that long after the group's last dialog ends.
	KeepSeconds float64 `json:"keep_seconds,omitempty"`
}

// PutOp writes a whole item, a JSON object, to an application table.
type PutOp struct {
	Table string          `json:"table"`
	Item  json.RawMessage `json:"item"`
	If    *Condition      `json:"if,omitempty"`
}

// KeyOp deletes or checks the item whose key attributes Key holds.
type KeyOp struct {
	Table string          `json:"table"`
	Key   json.RawMessage `json:"key"`
	If    *Condition      `json:"if,omitempty"`
}

// Condition must hold for a commit to apply. Exactly one field is set.
// In JSON it is "absent", "exists" or {"equals": {...}}.
type Condition struct {
	Absent bool
	Exists bool
	// Equals is a JSON object of the attributes that must have these values.
	Equals json.RawMessage
}

// MarshalJSON implements json.Marshaler.
func (c Condition) MarshalJSON() ([]byte, error) {
	switch {
	case c.Absent && !c.Exists && c.Equals == nil:
		return []byte(`"absent"`), nil
	case c.Exists && !c.Absent && c.Equals == nil:
		return []byte(`"exists"`), nil
	case c.Equals != nil && !c.Absent && !c.Exists:
		return json.Marshal(map[string]json.RawMessage{"equals": c.Equals})
	}
	return nil, errors.New("a condition sets exactly one of Absent, Exists and Equals")
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Condition) UnmarshalJSON(data []byte) error {
	var word string
	if json.Unmarshal(data, &word) == nil && (word == "absent" || word == "exists") {
		*c = Condition{Absent: word == "absent", Exists: word == "exists"}
		return nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) == nil && len(members) == 1 {
		if equals := members["equals"]; len(equals) > 0 && equals[0] == '{' {
			*c = Condition{Equals: equals}
			return nil
		}
	}
	return errors.New(`must be "absent", "exists" or {"equals": {...}}`)
}
