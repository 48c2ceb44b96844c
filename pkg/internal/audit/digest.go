package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// MakeDigest signs the heads of all sources and of the journal. The caller needs the right to read the audit.
func MakeDigest(ctx context.Context, master Host) (proof.Digest, error) {
	heads, err := listSources(ctx, master, "", "")
	if err != nil {
		return proof.Digest{}, err
	}
	own, err := sourceItems.Get(ctx, master, journalKey)
	if err != nil {
		return proof.Digest{}, err
	}
	for _, head := range heads {
		if !head.Value.chained() {
			return proof.Digest{}, refuse.With(parley.ErrWrongState,
				"source %q has rows that are not in the proof yet; %s", head.Value.Name, adoptAdvice)
		}
	}
	heads = slices.DeleteFunc(append(heads, own), func(head items.Item[source]) bool { return head.Value.Changes == 0 })
	return signHeads(ctx, master, heads...)
}

const adoptAdvice = "an admin takes them in with parley audit init"

func signHeads(ctx context.Context, master Host, heads ...items.Item[source]) (proof.Digest, error) {
	digest := proof.Digest{
		Format: proof.Format, Master: master.Name(), Time: master.Now().Truncate(time.Microsecond), Heads: []proof.SourceHead{},
	}
	for _, head := range heads {
		digest.Heads = append(digest.Heads, sourceHeadOf(head))
	}
	var err error
	digest.Signature, digest.Certificate, err = master.SignStatement(ctx, digest.Statement())
	return digest, err
}

func sourceHeadOf(head items.Item[source]) proof.SourceHead {
	return proof.SourceHead{
		Sender: head.Value.Sender, Unverified: head.Value.Unverified, Source: head.Value.Name,
		Journal: head.Key == journalKey, Head: chainOf(head),
	}
}

func keyOf(head proof.SourceHead) items.Key {
	if head.Journal {
		return journalKey
	}
	return items.Key{Part: sourcesPart, ID: source{Sender: head.Sender, Unverified: head.Unverified, Name: head.Source}.id()}
}

// ReadDigests reads one digest, or several that follow one another, and checks their signatures.
func ReadDigests(text []byte) ([]proof.Digest, error) {
	var digests []proof.Digest
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var digest proof.Digest
		err := decoder.Decode(&digest)
		switch {
		case errors.Is(err, io.EOF) && len(digests) > 0:
			return digests, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it is empty")
		case err != nil || digest.Format == 0:
			return nil, fmt.Errorf("digest %d is not as parley audit digest writes one", len(digests)+1)
		}
		if err := digest.CheckSignature(); err != nil {
			return nil, fmt.Errorf("digest %d cannot be used: %w", len(digests)+1, err)
		}
		digests = append(digests, digest)
	}
}
