// Package tableitem stores the items of application tables. On DynamoDB a large one costs far less as a blob, and the
// stored item then only points to it.
//
// Every put makes a new blob, before its commit. No commit deletes one: the sweep does, once no item points to it.
package tableitem

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Item has either its JSON or a pointer to it.
type Item struct {
	JSON    []byte   `cbor:"1,keyasint,omitempty"`
	Spilled *pointer `cbor:"2,keyasint,omitempty"`
}

// pointer names a blob that holds the Item with its JSON. Bytes and Sum, a SHA-256, are of the JSON.
type pointer struct {
	ID    string `cbor:"1,keyasint"`
	Bytes int    `cbor:"2,keyasint"`
	Sum   []byte `cbor:"3,keyasint"`
}

// spilledFormat keeps out the first release, which would take the item for an empty one.
const spilledFormat = 2

// NewestFormat implements codec.Versioned.
func (Item) NewestFormat() byte { return spilledFormat }

// NeededFormat implements codec.Varying.
func (i Item) NeededFormat() byte {
	if i.Spilled != nil {
		return spilledFormat
	}
	return codec.Format
}

// Size is the length of the JSON, wherever that is.
func (i *Item) Size() int {
	if i.Spilled != nil {
		return i.Spilled.Bytes
	}
	return len(i.JSON)
}

// Found is an item that a transaction has read.
type Found struct {
	*Item
	Stored store.Item
}

// Read returns the JSON of each item. It fails for one whose blob is missing or damaged, unless there is a substitute to call.
func Read(
	t *txn.Tx, blobs blob.Store, substitute func(key store.Key, cause string) (json.RawMessage, error), found ...Found,
) ([]json.RawMessage, error) {
	texts := make([]json.RawMessage, len(found))
	var spilled []int
	for i, item := range found {
		if texts[i] = item.JSON; item.Spilled != nil {
			spilled = append(spilled, i)
		}
	}
	return texts, blob.ForEach(blobs, spilled, func(i int) (err error) {
		texts[i], err = found[i].readBlob(t.Ctx, t.DB.Store, blobs)
		if refusal, ok := errors.AsType[*parley.Error](err); ok && refusal.Is(parley.ErrDamaged) && substitute != nil {
			texts[i], err = substitute(found[i].Stored.Key, refusal.Message)
		}
		return err
	})
}

func (f Found) readBlob(ctx context.Context, items store.Store, blobs blob.Store) ([]byte, error) {
	name := blobKey(f.Stored.Key, f.Spilled.ID)
	data, err := blobs.Get(ctx, name)
	if errors.Is(err, blob.ErrNotFound) {
		current, err := items.Get(ctx, f.Stored.Key)
		if err != nil {
			return nil, txn.Transient(err)
		}
		if current.Version != f.Stored.Version {
			return nil, txn.ErrRerun // it was replaced, and its blob swept, since it was read
		}
		return nil, lost("missing", name)
	}
	if err != nil {
		return nil, txn.Transient(fmt.Errorf("read blob %s: %w", name, err))
	}
	var whole Item
	err = codec.Decode("a blob", data, &whole)
	if sum := sha256.Sum256(whole.JSON); err != nil || !bytes.Equal(sum[:], f.Spilled.Sum) {
		return nil, lost("damaged", name)
	}
	return whole.JSON, nil
}

func lost(how, name string) error {
	return refuse.With(parley.ErrDamaged, "an item's blob is %s; bring back an old version of the bucket's object %s", how, name)
}
