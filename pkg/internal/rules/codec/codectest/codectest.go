// Package codectest holds what a type names to codec.Fields to what its tags say.
package codectest

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// CheckRecord gives each field of usual one value after another, and compares the encoding of quickly(value) with
// the library's of plainly(value). So it fails for a field that has been added to the type alone.
// A text that has no omitempty must be set in usual.
func CheckRecord[T any](t *testing.T, usual *T, quickly, plainly func(*T) any) {
	t.Helper()
	vary(t, reflect.ValueOf(usual).Elem(), func() {
		if got, want := codec.Encode(quickly(usual)), codec.Encode(plainly(usual)); !bytes.Equal(got, want) {
			t.Errorf("%+v is encoded as\n%x, and by its tags as\n%x", *usual, got, want)
		}
	})
}

// CheckDamaged gives check the encoding cut off at each byte, and with every byte value put in its place and behind it.
func CheckDamaged(t *testing.T, whole []byte, check func(*testing.T, []byte)) {
	t.Helper()
	for at := range whole {
		check(t, whole[:at])
		for odd := range 256 {
			check(t, slices.Concat(whole[:at], []byte{byte(odd)}, whole[at+1:]))
			check(t, slices.Concat(whole[:at+1], []byte{byte(odd)}, whole[at+1:]))
		}
	}
}

func vary(t *testing.T, field reflect.Value, check func()) {
	var values []any
	switch kind := field.Kind(); {
	case kind == reflect.Struct:
		for _, inner := range field.Fields() {
			vary(t, inner, check)
		}
		return
	case kind == reflect.Bool:
		values = []any{false, true}
	case field.CanInt() || field.CanUint():
		for shift := range 64 {
			values = append(values, int64(1)<<shift-1, int64(1)<<shift, int64(shift))
		}
	case kind == reflect.String || field.Type() == reflect.TypeFor[[]byte]():
		for _, size := range []int{1, 23, 24, 255, 256, 1 << 16} {
			values = append(values, bytes.Repeat([]byte("x"), size))
		}
	case field.Type() == reflect.TypeFor[map[string]string]():
		values = []any{map[string]string{}, map[string]string{"a": "b"}}
	case kind == reflect.Pointer:
		values = []any{reflect.New(field.Type().Elem()).Interface()}
	case kind == reflect.Slice && field.Len() > 0:
		vary(t, field.Index(0), check)
	default:
		t.Fatalf("cannot vary a field of type %s", field.Type())
	}
	usual := field.Interface()
	for _, value := range values {
		field.Set(reflect.ValueOf(value).Convert(field.Type()))
		check()
	}
	field.Set(reflect.ValueOf(usual))
}
