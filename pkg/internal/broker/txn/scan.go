package txn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// ScanIndex reads a range of a family, named as the range's partition, in sort order across its shards.
func (db *DB) ScanIndex(ctx context.Context, index store.Index, within store.Range) ([]store.Entry, error) {
	shards := slices.Repeat([]store.Range{within}, db.shards)
	for shard := range shards {
		shards[shard].Partition = ShardName(within.Partition, shard)
	}
	merged, err := db.queryShards(ctx, index, shards)
	if err != nil {
		return nil, Unavailable(fmt.Errorf("read index %s: %w", within.Partition, err))
	}
	slices.SortFunc(merged, func(a, b store.Entry) int { return strings.Compare(a.Sort, b.Sort) })
	return merged[:min(len(merged), within.Limit)], nil
}

func (db *DB) queryShards(ctx context.Context, index store.Index, shards []store.Range) ([]store.Entry, error) {
	if many, ok := db.Store.(store.ManyQuerier); ok {
		return many.QueryIndexMany(ctx, index, shards)
	}
	var all []store.Entry
	for _, shard := range shards {
		entries, err := db.Store.QueryIndex(ctx, index, shard)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// WalkIndex visits a range page by page, until visit returns false or an error. The range's limit is the page size.
func (db *DB) WalkIndex(ctx context.Context, index store.Index, within store.Range, visit func(store.Entry) (bool, error)) error {
	for {
		entries, err := db.ScanIndex(ctx, index, within)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if more, err := visit(entry); !more || err != nil {
				return err
			}
		}
		if len(entries) < within.Limit {
			return nil
		}
		within.From = store.After(entries[len(entries)-1].Sort)
	}
}
