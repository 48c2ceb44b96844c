package changefile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
)

// Change events compress to no less than a few hundredths. Past freeBytes, a gzip that expands by more than this is refused.
const mostExpansion, freeBytes = 400, 2 * EventBytes

const gzipMagic, bufferBytes = "\x1F\x8B", 64 << 10

var binaryFormats = []struct{ magic, refusal string }{
	{gzipMagic, "it is compressed with gzip twice; unpack it once with gunzip"},
	{"PK\x03\x04", "it is a ZIP archive; pipe it through unzip -p"},
	{"\x28\xB5\x2F\xFD", "it is compressed with Zstandard; pipe it through zstd -dc"},
	{"BZh", "it is compressed with bzip2; pipe it through bzip2 -dc"},
	{"\xFD7zX", "it is compressed with xz; pipe it through xz -dc"},
	{"PAR1", "it is a Parquet file; " + useStreamTarget},
	{"Obj\x01", "it is an Avro file; " + useJSON},
	{"\x00\x00", "it is binary, as Avro and Protobuf from a schema registry are; " + useJSON},
}

// openText takes off the compression and the encoding. It waits for the first bytes of input.
func openText(input io.Reader) (*bufio.Reader, error) {
	const magicBytes = 4
	raw := bufio.NewReader(input)
	if start, _ := raw.Peek(len(gzipMagic)); string(start) == gzipMagic { // a read error comes again on the next read
		packed := &counter{Reader: raw}
		unpacked, err := gzip.NewReader(packed)
		if err != nil {
			return nil, gzipError(err)
		}
		raw = bufio.NewReader(&expansion{counter{Reader: unpacked}, packed})
	}
	start, _ := raw.Peek(magicBytes)
	for _, format := range binaryFormats {
		if bytes.HasPrefix(start, []byte(format.magic)) {
			return nil, errors.New(format.refusal)
		}
	}
	return bufio.NewReaderSize(textfile.NewReader(raw), bufferBytes), nil
}

// counter counts what is read, and keeps an error for all later reads.
type counter struct {
	io.Reader
	bytes int64
	err   error
}

func (c *counter) Read(out []byte) (count int, _ error) {
	if c.err == nil {
		count, c.err = c.Reader.Read(out)
		c.bytes += int64(count)
	}
	return count, c.err
}

type expansion struct {
	unpacked counter
	packed   *counter
}

func (e *expansion) Read(out []byte) (int, error) {
	if e.unpacked.bytes > freeBytes && e.unpacked.bytes > mostExpansion*e.packed.bytes {
		return 0, fmt.Errorf("the gzip expands to over %d times its size; if it does hold change events, pipe it through gunzip", mostExpansion)
	}
	count, err := e.unpacked.Read(out)
	return count, gzipError(err)
}

func gzipError(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the gzip breaks off; copy the file again")
	}
	return fmt.Errorf("the gzip cannot be read: %w", err)
}
