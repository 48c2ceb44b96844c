package state

import (
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/parley"
)

// AnswerRoom keeps the messages of an answer within what Lambda can return.
type AnswerRoom struct{ used int }

// envelopeBytes covers the field names, ids, numbers and times of a received message, twice escaped.
const envelopeBytes = 620

// Fit reports whether the message fits. The first always does, if need be as base64.
func (r *AnswerRoom) Fit(message *parley.Received) bool {
	size := answerSize(message)
	if r.used == 0 && size > limits.AnswerMessageBytes {
		message.Message = asBase64(message.Message)
		size = answerSize(message)
	}
	if r.used > 0 && r.used+size > limits.AnswerMessageBytes {
		return false
	}
	r.used += size
	return true
}

func answerSize(m *parley.Received) int {
	size := envelopeBytes + limits.EscapedSize(m.JSON) + (len(m.Base64)+2)/3*4
	for _, text := range []string{m.Type, m.ID, m.Dialog, m.Service, m.FarService, m.Contract, m.Sender, m.Timer, m.Key} {
		size += twiceEscapedSize(text)
	}
	for name, value := range m.Headers {
		size += twiceEscapedSize(name) + twiceEscapedSize(value) + 10
	}
	if m.Text != nil {
		size += twiceEscapedSize(*m.Text)
	}
	if m.Error != nil {
		size += twiceEscapedSize(m.Error.Description)
	}
	return size
}

// twiceEscapedSize is the length of text as a JSON string inside a JSON string.
func twiceEscapedSize(text string) int {
	size := len(text)
	for _, character := range text {
		switch {
		case character == '"' || character == '\\':
			size += 3
		case character == '\n' || character == '\r' || character == '\t':
			size += 2
		case character < ' ':
			size += 6
		case character == '\u2028' || character == '\u2029':
			size += 4
		}
	}
	return size
}
