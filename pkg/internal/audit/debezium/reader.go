package debezium

import (
	"crypto/sha256"
	"encoding/binary"
	"io"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

// reader numbers a file's events. A row change's fingerprint covers its text and that of all row changes before it,
// whatever the encoding and the line ends, so two files with an equal fingerprint are equal up to there.
// Schema changes are numbered apart and are in no fingerprint, since the first release passed over them.
type reader struct {
	*changefile.Reader
	chain                  [sha256.Size]byte
	changes, schemaChanges int64
	keying                 keying
	input                  *watchedInput
}

func newReader(input io.Reader) *reader {
	watched := &watchedInput{input, func() {}}
	return &reader{Reader: changefile.NewReader(watched), input: watched}
}

// watchedInput announces each read, which may have to wait.
type watchedInput struct {
	io.Reader
	beforeRead func()
}

func (w *watchedInput) Read(out []byte) (int, error) {
	w.beforeRead()
	return w.Reader.Read(out)
}

// keying says which fingerprints of a stream are made under the source's secret. A plain one would let
// whoever has the rest of a line test guesses of a value that was left out.
type keying struct {
	secret secrets.Secret
	// from is the first keyed position, or 0 for none.
	from int64
}

// fingerprint is that of the last row change read.
func (r *reader) fingerprint(k keying) uint64 {
	if k.from > 0 && r.changes >= k.from {
		return k.secret.Fingerprint(r.chain)
	}
	return binary.BigEndian.Uint64(r.chain[:])
}

func (r *reader) next() (changefile.Event, error) {
	event, err := r.Next()
	switch {
	case err != nil:
	case event.Op == audit.DDL:
		r.schemaChanges++
		event.Position = r.schemaChanges
	default:
		digest := sha256.New()
		digest.Write(r.chain[:])
		digest.Write(r.Text())
		digest.Sum(r.chain[:0])
		r.changes++
		event.Position, event.Fingerprint = r.changes, r.fingerprint(r.keying)
	}
	return event, err
}
