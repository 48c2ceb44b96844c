package tableitem

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// reuseWithin is far below the age at which the sweep deletes a blob, so that it never deletes one whose commit is yet to land.
const reuseWithin = 5 * time.Minute

// Uploads are the blobs of one commit. All its tries share them, so that a rerun does not upload them again.
type Uploads struct {
	known map[contents]*upload
}

type contents struct {
	key store.Key
	sum [sha256.Size]byte
}

type upload struct {
	contents
	id     string
	json   []byte
	madeAt int64
	stored bool
}

// Pending are the blobs that one try's items point to.
type Pending []*upload

// Spill returns an item that points to a blob with the JSON, and adds that blob to pending.
// An item whose key is too long for a blob's name keeps its JSON.
func (u *Uploads) Spill(t *txn.Tx, key store.Key, json []byte, pending *Pending) *Item {
	if len(key.Partition)+len(key.Sort) > longestKey {
		return &Item{JSON: json}
	}
	wanted := contents{key, sha256.Sum256(json)}
	made := u.known[wanted]
	if made == nil || t.Now-made.madeAt > int64(reuseWithin) {
		if u.known == nil {
			u.known = map[contents]*upload{}
		}
		made = &upload{contents: wanted, id: t.DB.RandomID().String(), json: json, madeAt: t.Now}
		u.known[wanted] = made
	}
	*pending = append(*pending, made)
	return &Item{Spilled: &pointer{ID: made.id, Bytes: len(json), Sum: wanted.sum[:]}}
}

// Store must succeed before the items are committed.
func (p Pending) Store(t *txn.Tx, blobs blob.Store) error {
	return blob.ForEach(blobs, p, func(u *upload) error {
		if u.stored {
			return nil
		}
		if err := blobs.Put(t.Ctx, blobKey(u.key, u.id), codec.Encode(Item{JSON: u.json})); err != nil {
			return txn.Transient(fmt.Errorf("store blob: %w", err))
		}
		u.stored = true
		return nil
	})
}
