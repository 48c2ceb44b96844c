package exactjson_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/kit/exactjson"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/parley"
)

func survives[T any](t *testing.T, answer T) {
	t.Helper()
	var decoded T
	Check(t, json.Unmarshal(Must(exactjson.Marshal(answer))(t), &decoded))
	Equal(t, decoded, answer)
}

func TestEveryAnswerWithMessagesKeepsTheirBytes(t *testing.T) {
	message := parley.Received{Message: parley.Message{Type: "T", JSON: []byte("{ \"<\":\n1.10 }")}, ID: "1"}
	messages := []parley.Received{message, {Message: parley.Text("", "text")}, message}
	batch := parley.Batch{Lease: "l", Messages: messages}
	survives(t, message)
	survives(t, batch)
	survives(t, parley.Page[parley.Received]{Items: messages})
	survives(t, parley.Page[parley.Received]{Items: messages, NextPage: "p"})
	survives(t, parley.CommitResult{Results: []parley.OpResult{{Handle: "h"}}, Next: &batch})
	survives(t, parley.CommitResult{Results: []parley.OpResult{}})
}

func TestAMessageIsWrittenAsEncodingJSONWouldWriteIt(t *testing.T) {
	const awkward = "<&>\"\\/\x00\x1f\x7f\n\u2028é😀\xff"
	full := parley.Received{
		Message: parley.Message{Type: awkward, Headers: map[string]string{"b": awkward, awkward: "", "a": "1"}, Form: parley.FormText},
		Key:     awkward, Sequence: -2, EnqueuedAt: time.Unix(1, 500).UTC(), Initiator: true, Error: &parley.DialogError{},
	}
	for _, message := range []parley.Received{{}, full} {
		for _, body := range []parley.Message{{}, {Text: new("")}, {Text: new(awkward)}, {Base64: []byte{}}, {Base64: []byte(awkward)}} {
			message.Text, message.Base64 = body.Text, body.Base64
			Equal(t, string(Must(exactjson.Marshal(message))(t)), string(Must(strictjson.Marshal(message))(t)))
		}
	}
}

func TestNoMessagesIsAnEmptyList(t *testing.T) {
	Equal(t, string(Must(exactjson.Marshal(parley.Batch{}))(t)), `{"messages":[]}`)
	Equal(t, string(Must(exactjson.Marshal(parley.Page[parley.Received]{}))(t)), `{"items":[]}`)
}

func TestAnUnknownAnswerWithMessagesIsRefused(t *testing.T) {
	type tree struct{ Children []tree }
	type newAnswer struct{ ByQueue map[string][]*parley.Received }
	for _, answer := range []any{newAnswer{}, &parley.Batch{}, []parley.Message{}} {
		Contains(t, fmt.Sprint(ErrorOf(exactjson.Marshal(answer))), "would be compacted")
	}
	survives(t, tree{Children: []tree{{}}})
	survives[any](t, nil)
}

func TestEveryRoutesAnswerCanBeWritten(t *testing.T) {
	written := 0
	for _, route := range api.Routes(new(broker.Broker)) {
		if answer := route.Shape.Answer; answer != nil {
			Must(exactjson.Marshal(reflect.Zero(answer).Interface()))(t)
			written++
		}
	}
	if written == 0 {
		t.Fatal("no route names the type of its answer")
	}
}
