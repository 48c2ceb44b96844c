package wire_test

import (
	"reflect"
	"testing"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/codec/codectest"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// tagged has no methods, so the library alone handles it.
type tagged wire.Message

func decodesAsItsTagsSay(t *testing.T, data []byte) {
	var want tagged
	wantErr := codec.Decode("a message", data, &want)
	if got, err := wire.DecodeMessage(data); (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, wire.Message(want)) {
		t.Errorf("%x gives %+v and %v, and by the tags %+v and %v", data, got, err, want, wantErr)
	}
}

func TestAMessageIsEncodedAsItsTagsSay(t *testing.T) {
	for _, usual := range []wire.Message{{}, {Type: "Order", Form: wire.JSON, Body: []byte("{}")}} {
		codectest.CheckRecord(t, &usual, func(m *wire.Message) any {
			decodesAsItsTagsSay(t, m.Encode())
			return m
		}, func(m *wire.Message) any { return (*tagged)(m) })
	}
}

func TestADamagedMessageIsReadAsTheLibraryReadsIt(t *testing.T) {
	codectest.CheckDamaged(t, wire.Message{Type: "Order", Form: wire.JSON, Body: []byte("{}")}.Encode(), decodesAsItsTagsSay)
}
