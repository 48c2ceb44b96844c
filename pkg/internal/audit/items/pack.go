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

// packer is kept between calls, since a compressor takes a megabyte to set up.
type packer struct {
	compressor      *zlib.Writer
	encoded, packed bytes.Buffer
}

var packers = sync.Pool{New: func() any {
	compressor, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	return &packer{compressor: compressor}
}}

// Pack is the stored encoding, compressed.
func Pack(value any) []byte {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	p.encoded.Reset()
	p.packed.Reset()
	p.compressor.Reset(&p.packed)
	codec.EncodeTo(&p.encoded, value)
	_, _ = p.compressor.Write(p.encoded.Bytes()) // a buffer takes every write
	_ = p.compressor.Close()
	return bytes.Clone(p.packed.Bytes())
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Unpack undoes Pack. Its errors name the value as what.
func Unpack(what string, packed []byte, value any) error {
	encoded := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(encoded)
	encoded.Reset()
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
