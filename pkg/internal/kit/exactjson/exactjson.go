// Package exactjson writes answers whose JSON bodies keep their exact bytes, which encoding/json would compact.
package exactjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/parleymq/parley/pkg/parley"
)

// usualFields is about what a message takes beside its body.
const usualFields = 400

// Marshal encodes any answer. Bodies must be valid JSON, as the broker ensures.
// It refuses a type that holds messages and has no case here.
func Marshal(answer any) ([]byte, error) {
	w := &writer{}
	w.encoder = json.NewEncoder(&w.Buffer)
	w.encoder.SetEscapeHTML(false)
	w.answer(answer)
	if w.err != nil {
		return nil, w.err
	}
	return w.Bytes(), nil
}

type writer struct {
	bytes.Buffer
	encoder *json.Encoder
	err     error
}

func (w *writer) answer(answer any) {
	switch answer := answer.(type) {
	case parley.Batch:
		// The outer field hides the embedded one, and is left out.
		w.extended(struct {
			parley.Batch
			Messages *int `json:"messages,omitempty"`
		}{Batch: answer}, "messages", func() { w.messages(answer.Messages) })
	case parley.Page[parley.Received]:
		w.extended(struct {
			NextPage string `json:"next_page,omitempty"`
		}{answer.NextPage}, "items", func() { w.messages(answer.Items) })
	case parley.Received:
		w.message(&answer)
	case parley.CommitResult:
		if next := answer.Next; next == nil {
			w.plain(answer)
		} else {
			answer.Next = nil
			w.extended(answer, "next", func() { w.answer(*next) })
		}
	default:
		if holdsMessage(reflect.TypeOf(answer)) {
			w.err = fmt.Errorf("the JSON bodies in a %T would be compacted; give exactjson a case for it", answer)
		}
		w.plain(answer)
	}
}

func (w *writer) plain(value any) {
	if w.err = cmp.Or(w.err, w.encoder.Encode(value)); w.err == nil {
		w.Truncate(w.Len() - len("\n"))
	}
}

// extended writes an object with one more member.
func (w *writer) extended(object any, name string, writeValue func()) {
	if w.plain(object); w.err == nil {
		w.extend(name, writeValue)
	}
}

// extend adds a member to the object that has just been written.
func (w *writer) extend(name string, writeValue func()) {
	if w.Truncate(w.Len() - len("}")); !bytes.HasSuffix(w.Bytes(), []byte("{")) {
		w.WriteByte(',')
	}
	w.WriteString(`"` + name + `":`)
	writeValue()
	w.WriteByte('}')
}

func (w *writer) messages(messages []parley.Received) {
	size := 0
	for i := range messages {
		size += usualFields + len(messages[i].JSON) + len(messages[i].Base64)*4/3
		if text := messages[i].Text; text != nil {
			size += len(*text)
		}
	}
	w.Grow(size)
	w.WriteByte('[')
	for i := range messages {
		if i > 0 {
			w.WriteByte(',')
		}
		w.message(&messages[i])
	}
	w.WriteByte(']')
}

// message uses a quicker encoder, which knows no omitzero. So a missing Base64 is hidden from it, as JSON is.
func (w *writer) message(message *parley.Received) {
	var value any = message
	if message.Base64 == nil {
		value = &struct {
			parley.Received
			JSON   *int `json:"json,omitempty"`
			Base64 *int `json:"base64,omitempty"`
		}{Received: *message}
	}
	encoded, err := fastjson.Append(w.AvailableBuffer(), value, fastjson.SortMapKeys)
	if w.err = cmp.Or(w.err, err); w.err != nil {
		return
	}
	if w.Write(encoded); message.JSON != nil {
		w.extend("json", func() { w.Write(message.JSON) })
	}
}
