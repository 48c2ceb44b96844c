package items

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"

	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// unpackedBytes is far above any honest message or chunk.
const unpackedBytes = 2 << 20

// A compressor takes a megabyte to set up.
var compressors = sync.Pool{New: func() any {
	compressor, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	return compressor
}}

// Pack is the stored encoding, compressed.
func Pack(value any) []byte {
	compressor := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	var packed bytes.Buffer
	compressor.Reset(&packed)
	_, _ = compressor.Write(codec.Encode(value)) // a buffer takes every write
	_ = compressor.Close()
	return packed.Bytes()
}

// Unpack undoes Pack. Its errors name the value as what.
func Unpack(what string, packed []byte, value any) error {
	const usualRatio = 6
	encoded := bytes.NewBuffer(make([]byte, 0, min(usualRatio*len(packed), unpackedBytes)+bytes.MinRead))
	reader, err := zlib.NewReader(bytes.NewReader(packed))
	if err == nil {
		_, err = encoded.ReadFrom(io.LimitReader(reader, unpackedBytes+1))
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", what, err)
	case encoded.Len() > unpackedBytes:
		return fmt.Errorf("%s unpacks to over %d bytes", what, unpackedBytes)
	}
	return codec.Decode(what, encoded.Bytes(), value)
}
