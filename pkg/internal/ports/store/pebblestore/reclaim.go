package pebblestore

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const (
	worthReclaiming = 16 << 20
	// reclaimStep bounds the free space that a compaction needs.
	reclaimStep = 128 << 20
)

// shrinkage is how many bytes the items take less than at their peak since the last reclaim. Steady traffic leaves it near 0.
type shrinkage struct {
	sync.Mutex
	bytes int64
}

func (s *shrinkage) add(bytes int64) (total int64) {
	s.Lock()
	defer s.Unlock()
	s.bytes = max(0, s.bytes+bytes)
	return s.bytes
}

// Reclaim gives disk space back once the store has shrunk by a third. Pebble frees deleted items only when later writes
// happen to compact them, so an idle store would keep a consumed backlog for ever.
func (s *Store) Reclaim(ctx context.Context) error {
	shrunk := s.shrinkage.add(0)
	if shrunk < worthReclaiming {
		return nil
	}
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	var size, step uint64
	ends := [][]byte{}
	for level, tables := range levels {
		for _, table := range tables {
			if size += table.Size; level < len(levels)-1 {
				continue
			}
			if step += table.Size; step >= reclaimStep {
				ends, step = append(ends, table.Largest.UserKey), 0
			}
		}
	}
	// The count is kept first, so that a restart does not forget it.
	if err := s.saveShrinkage(); err != nil || uint64(shrunk) < size/3 {
		return err
	}
	start := []byte{0}
	for _, end := range append(ends, []byte{0xFF}) {
		if err := s.db.Compact(ctx, start, end, false); err != nil {
			return err
		}
		start = end
	}
	s.shrinkage.add(-shrunk)
	return s.saveShrinkage()
}

func (s *Store) saveShrinkage() error {
	return s.db.Set([]byte{shrinkageSpace}, binary.AppendVarint(nil, s.shrinkage.add(0)), pebble.NoSync)
}

func (s *Store) loadShrinkage() error {
	stored, closer, err := s.db.Get([]byte{shrinkageSpace})
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	s.shrinkage.bytes, _ = binary.Varint(stored)
	return closer.Close()
}
