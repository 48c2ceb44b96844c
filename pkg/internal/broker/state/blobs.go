package state

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/tableitem"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// UploadLife is how long after its upload a blob's segment may still commit. It is far below orphanAge,
// so that the sweep never deletes a blob whose commit is yet to land.
const UploadLife = 15 * time.Minute

const orphanAge = 24 * time.Hour

type blobPointer struct {
	Blob string `cbor:"5,keyasint"`
}

func (s *Segments) discardBlobOf(ctx context.Context, item store.Item) error {
	pointer, err := txn.Decode[blobPointer](item)
	if err != nil || pointer.Blob == "" {
		return err
	}
	return s.Blobs.Delete(ctx, pointer.Blob)
}

// SweepBlobs deletes the blobs that no segment or item points to, and returns how many.
func (s *Segments) SweepBlobs(ctx context.Context) (int, error) {
	deleted, _, err := s.SweepBlobsAfter(ctx, "")
	return deleted, err
}

// SweepBlobsAfter sweeps the blobs whose keys are above after. If it is cut short, another call can go on from reached.
func (s *Segments) SweepBlobsAfter(ctx context.Context, after string) (deleted int, reached string, err error) {
	if err := s.DB.CheckRunning(ctx); err != nil {
		return 0, after, txn.UnlessStopped(err)
	}
	users := blobUsers{segments: s, values: tableitem.Sweep{Store: s.DB.Store}}
	oldBefore := s.DB.Clock.Now().Add(-orphanAge)
	reached = after
	for info, err := range s.Blobs.List(ctx, after) {
		if err != nil {
			return deleted, reached, err
		}
		keep := info.StoredAt.After(oldBefore)
		if !keep {
			if keep, err = users.inUse(ctx, info.Key); err != nil {
				return deleted, reached, err
			}
		}
		if !keep {
			if err := s.Blobs.Delete(ctx, info.Key); err != nil {
				return deleted, reached, err
			}
			deleted++
		}
		reached = info.Key
	}
	return deleted, reached, nil
}

// blobUsers remembers what it has read for the last blob, since the next is likely to have the same owner.
type blobUsers struct {
	segments *Segments
	values   tableitem.Sweep
	dialog   string
	ofDialog map[string]bool
}

// inUse is true for a blob whose owner it does not know.
func (u *blobUsers) inUse(ctx context.Context, key string) (_ bool, err error) {
	switch owner, _, _ := strings.Cut(key, "/"); {
	case owner == tableitem.BlobOwner:
		return u.values.InUse(ctx, key)
	case uuid.Validate(owner) != nil:
		return true, nil
	case owner != u.dialog:
		u.dialog = owner
		u.ofDialog, err = u.segments.blobsInUse(ctx, dialogPrefix+owner)
	}
	return u.ofDialog[key], err
}

func (s *Segments) blobsInUse(ctx context.Context, partition string) (map[string]bool, error) {
	inUse := map[string]bool{}
	// Every lane sorts behind the endpoint.
	within := store.Range{Partition: partition, From: InLane, Limit: discardPage}
	for {
		items, err := s.DB.Store.Query(ctx, within)
		if err != nil || len(items) == 0 {
			return inUse, err
		}
		for _, item := range items {
			pointer, err := txn.Decode[blobPointer](item)
			if err != nil {
				return nil, err
			}
			inUse[pointer.Blob] = true
		}
		within.From = store.After(items[len(items)-1].Key.Sort)
	}
}
