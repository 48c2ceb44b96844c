// Package codec encodes everything Parley stores or transmits: a format byte, then CBOR with numbered fields.
// A later format 1 may add fields; it never reuses a number.
package codec

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Format is the format version of every type that is not Versioned.
const Format = 1

// Versioned is a type that has later formats too. They decode alike; the number keeps out builds that would misread them.
type Versioned interface{ NewestFormat() byte }

// Varying is a Versioned type of which only some values need a later format.
type Varying interface{ NeededFormat() byte }

// Sorted keys make equal values encode equally, which is how a commit finds what changed.
var encoder = func() cbor.UserBufferEncMode {
	mode, err := cbor.EncOptions{Sort: cbor.SortCoreDeterministic, Time: cbor.TimeRFC3339Nano}.UserBufferEncMode()
	if err != nil {
		panic(err)
	}
	return mode
}()

// Stored text is read back as written, even if a cut or a peer left it invalid.
var decoder = func() cbor.DecMode {
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
}()

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Encode panics on a type that CBOR cannot hold, which is a bug and not bad input.
func Encode(value any) []byte { return EncodeAs(formatOf(value), value) }

func formatOf(value any) byte {
	if varying, ok := value.(Varying); ok {
		return varying.NeededFormat()
	}
	return Format
}

// EncodeAs is Encode for a Versioned type.
func EncodeAs(format byte, value any) []byte {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	encode(buffer, format, value)
	return bytes.Clone(buffer.Bytes())
}

// EncodeTo is Encode into a buffer.
func EncodeTo(buffer *bytes.Buffer, value any) { encode(buffer, formatOf(value), value) }

func encode(buffer *bytes.Buffer, format byte, value any) {
	if buffer.WriteByte(format); writeQuickly(buffer, value) {
		return
	}
	if err := encoder.MarshalToBuffer(value, buffer); err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
}

// Decode reads data into value, which keeps no part of it. What names the thing in errors.
func Decode(what string, data []byte, value any) error {
	if len(data) == 0 {
		return fmt.Errorf("%s is empty", what)
	}
	newest := byte(Format)
	if versioned, ok := value.(Versioned); ok {
		newest = versioned.NewestFormat()
	}
	if data[0] < Format || data[0] > newest {
		return refuse.With(parley.ErrUnsupportedFormat,
			"%s has format version %d and this build reads version %d; upgrade Parley", what, data[0], newest)
	}
	if readQuickly(data[1:], value) {
		return nil
	}
	if err := decoder.Unmarshal(data[1:], value); err != nil {
		return fmt.Errorf("%s is damaged: %w", what, err)
	}
	return nil
}
