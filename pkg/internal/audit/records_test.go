package audit

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/codec/codectest"
)

// taggedShipment has no methods, so the library alone handles it.
type taggedShipment shipment

func usualShipment() *shipment {
	full := Change{
		Position: 300, Fingerprint: 1 << 63, Database: "shop", Schema: "public", Table: "orders", Op: Update, Time: 1 << 50,
		User: "ann", Transaction: "7", Before: []byte(`{"a":1}`), After: []byte(`{"a":2}`), Origin: []byte(`{}`),
	}
	return &shipment{
		Instance: "north", Source: "db", Stream: Stream{"s", true}, Ask: true,
		Changes: []Change{{Table: "t", Op: Truncate}, full, full},
	}
}

func TestShipmentsAndRowsAreEncodedAsTheirTagsSay(t *testing.T) {
	codectest.CheckRecord(t, usualShipment(), func(p *shipment) any {
		decodesAsItsTagsSay(t, codec.Encode(p))
		return p
	}, func(p *shipment) any { return (*taggedShipment)(p) })
	codectest.CheckRecord(t, &entry{Change: Change{Table: "t", Op: Insert}, Stream: "s"},
		func(e *entry) any { return codec.ListOf([]*entry{e, e}, entryFields) }, func(e *entry) any { return []entry{*e, *e} })
}

func decodesAsItsTagsSay(t *testing.T, data []byte) {
	var got shipment
	var want taggedShipment
	input := bytes.Clone(data)
	gotErr, wantErr := codec.Decode("it", input, &got), codec.Decode("it", data, &want)
	clear(input) // nothing may be kept of it
	if fmt.Sprint(gotErr) != strings.ReplaceAll(fmt.Sprint(wantErr), "taggedShipment", "shipment") || !reflect.DeepEqual(got, shipment(want)) {
		t.Errorf("%x gives %+v and %v, and by the tags %+v and %v", data, got, gotErr, want, wantErr)
	}
}

func TestADamagedShipmentIsReadAsTheLibraryReadsIt(t *testing.T) {
	codectest.CheckDamaged(t, codec.Encode(usualShipment()), decodesAsItsTagsSay)
}

func FuzzShipment(f *testing.F) {
	f.Add(codec.Encode(usualShipment()))
	f.Fuzz(decodesAsItsTagsSay)
}
