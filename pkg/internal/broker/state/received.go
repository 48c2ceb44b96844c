package state

import (
	"bytes"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"strconv"
	"unicode/utf16"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

const timerSequence = -2

// TemplateOf has the fields that all received messages of an endpoint share.
func TemplateOf(e *dialog.Endpoint) parley.Received {
	return parley.Received{
		Handle: e.Handle().String(), ConversationID: e.Conversation.String(), Dialog: e.Name, Service: e.Service,
		FarService: e.FarService, Contract: e.Contract, Priority: e.Priority, Sender: e.Link.Identity, Key: e.Succession.Key,
		Initiator: e.Initiator,
	}
}

// Numbered completes a template with what identifies one message.
func Numbered(message parley.Received, kind parley.Kind, sequence, enqueuedAt int64) parley.Received {
	message.Kind, message.Sequence, message.EnqueuedAt = kind, sequence, txn.TimeOf(enqueuedAt)
	message.ID = message.Handle + ":" + strconv.FormatInt(sequence, 10)
	return message
}

// EndMessage is how a reader gets the far side's end.
func EndMessage(template parley.Received, e *dialog.Endpoint) parley.Received {
	message := Numbered(template, parley.KindEnd, e.In.Next, e.Peer.EndedAt)
	message.Type = parley.TypeEndDialog
	return message
}

// TimerMessage is how a reader gets a fired timer.
func TimerMessage(template parley.Received, group *dialog.Group, timer dialog.Timer) parley.Received {
	message := Numbered(template, parley.KindTimer, timerSequence, timer.At)
	owner := template.Handle
	if owner == "" {
		owner = GroupKey(group.Queue, group.ID).Partition
	}
	message.ID = uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d %s", owner, timer.At, timer.Name)).String() + ":timer"
	message.Type, message.Timer, message.Sender = parley.TypeDialogTimer, timer.Name, ""
	return message
}

// ErrorMessage is how a reader gets a dialog's failure.
func ErrorMessage(template parley.Received, e *dialog.Endpoint) parley.Received {
	message := Numbered(template, parley.KindError, e.Failure.Sequence, e.FailedAt)
	message.ID, message.Type = template.Handle+":error", parley.TypeError
	message.Error, message.Base64 = DialogError(e.Failure), errorBody(e.Failure)
	return message
}

// DialogError is a failure as the API shows it, or nil.
func DialogError(failure *wire.Error) *parley.DialogError {
	if failure == nil {
		return nil
	}
	return &parley.DialogError{Code: failure.Code, Description: failure.Description}
}

// errorBody is the body that Service Broker gives an Error: XML in UTF-16LE with a byte order mark.
func errorBody(failure *wire.Error) []byte {
	var description bytes.Buffer
	_ = xml.EscapeText(&description, []byte(failure.Description)) // a buffer takes every write
	text := fmt.Sprintf("\uFEFF<Error xmlns=%q><Code>%d</Code><Description>%s</Description></Error>",
		parley.TypeError, failure.Code, &description)
	var body []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		body = binary.LittleEndian.AppendUint16(body, unit)
	}
	return body
}
