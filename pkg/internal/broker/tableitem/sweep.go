package tableitem

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

const (
	// BlobOwner is the first part of the blobs' keys. It is no UUID, so the sweep of the first release passes over them.
	BlobOwner = "values"
	// longestKey keeps a blob's key within the 1,024 bytes that S3 allows.
	longestKey  = 480
	longestPage = 1000
)

// blobKey orders as the items' keys do.
func blobKey(key store.Key, id string) string {
	return fmt.Sprintf("%s/%x-%x-%s", BlobOwner, key.Partition, key.Sort, id)
}

func parseBlobKey(name string) (key store.Key, id string, ok bool) {
	parts := strings.SplitN(strings.TrimPrefix(name, BlobOwner+"/"), "-", 3)
	if len(parts) < 3 {
		return key, "", false
	}
	partition, partitionErr := hex.DecodeString(parts[0])
	sort, sortErr := hex.DecodeString(parts[1])
	return store.Key{Partition: string(partition), Sort: string(sort)}, parts[2], errors.Join(partitionErr, sortErr) == nil
}

// Sweep tells which blobs items point to. Asked in the order of their keys, it reads many items with one query.
type Sweep struct {
	Store store.Store
	// page has all items from the key from up to its last, and asked counts the blobs that it has answered for.
	page  []store.Item
	from  store.Key
	asked int
}

// InUse is only for a blob whose commit had landed or failed for good when the sweep began. What it cannot judge counts as in use.
func (s *Sweep) InUse(ctx context.Context, name string) (bool, error) {
	key, id, ok := parseBlobKey(name)
	if !ok {
		return true, nil
	}
	if len(s.page) == 0 || key.Partition != s.from.Partition || key.Sort < s.from.Sort || key.Sort > s.page[len(s.page)-1].Key.Sort {
		// Pages stay short where few items have blobs, since every item that is read is paid for.
		page, err := s.Store.Query(ctx, store.Range{Partition: key.Partition, From: key.Sort, Limit: min(1+2*s.asked, longestPage)})
		if err != nil {
			return true, err
		}
		s.page, s.from, s.asked = page, key, 0
	}
	s.asked++
	i, exists := slices.BinarySearchFunc(s.page, key.Sort, func(item store.Item, sort string) int {
		return strings.Compare(item.Key.Sort, sort)
	})
	if !exists {
		return false, nil
	}
	item, unreadable := txn.Decode[Item](s.page[i])
	return unreadable != nil || item.Spilled != nil && item.Spilled.ID == id, nil
}
