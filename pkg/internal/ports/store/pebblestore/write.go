package pebblestore

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

const expireBatch = 500

// change is one item before and after a commit. A deleted item has only its key after.
type change struct{ before, after store.Item }

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, writes []store.Write) error {
	if err := errors.Join(ctx.Err(), store.CheckCommit(writes)); err != nil {
		return err
	}
	keys := make([]store.Key, len(writes))
	for i, write := range writes {
		keys[i] = write.Item.Key
	}
	defer s.inFlight.start(keys)()
	changes := make([]change, 0, len(writes))
	for i, write := range writes {
		before, err := s.read(write.Item.Key)
		switch {
		case err != nil:
			return err
		case !write.Unconditional && before.Version != write.Expect:
			return &store.ConditionError{Write: i}
		case write.Action == store.Put:
			changes = append(changes, change{before, write.Item})
		case write.Action == store.Delete:
			changes = append(changes, change{before, store.Item{Key: before.Key}})
		}
	}
	return s.apply(changes, pebble.Sync)
}

func (s *Store) apply(changes []change, durability *pebble.WriteOptions) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	for _, each := range changes {
		if err := each.addTo(batch); err != nil {
			return err
		}
	}
	if err := batch.Commit(durability); err != nil {
		return err
	}
	shrunk := 0
	for _, each := range changes {
		s.recent.written(each.after)
		shrunk += len(each.before.Data) - len(each.after.Data)
	}
	s.shrinkage.add(int64(shrunk))
	s.mirrorMutex.Lock()
	defer s.mirrorMutex.Unlock()
	for _, each := range changes {
		for index, mirror := range s.mirrors {
			if before, after := each.before.Indexed[index], each.after.Indexed[index]; mirror != nil && before != after {
				if mirror.Delete(before); after != (store.Key{}) {
					mirror.Set(after, each.after.Key)
				}
			}
		}
	}
	return nil
}

func (c change) addTo(batch *pebble.Batch) error {
	key := encodeKey(itemSpace, c.after.Key)
	var err error
	for index := range store.IndexCount {
		before, after := c.before.Indexed[index], c.after.Indexed[index]
		if before != after && before != (store.Key{}) {
			err = errors.Join(err, batch.Delete(encodeKey(indexSpace+byte(index), before), nil))
		}
		if before != after && after != (store.Key{}) {
			err = errors.Join(err, batch.Set(encodeKey(indexSpace+byte(index), after), key, nil))
		}
	}
	if c.before.ExpiresUnix != 0 {
		err = errors.Join(err, batch.Delete(expiryKey(c.before.ExpiresUnix, key), nil))
	}
	if c.after.ExpiresUnix != 0 {
		err = errors.Join(err, batch.Set(expiryKey(c.after.ExpiresUnix, key), nil, nil))
	}
	if c.after.Version == store.Absent {
		return errors.Join(err, batch.Delete(key, nil))
	}
	return errors.Join(err, batch.Set(key, encodeItem(c.after), nil))
}

// Discard implements store.Store.
func (s *Store) Discard(ctx context.Context, keys []store.Key) error {
	changes := make([]change, len(keys))
	for i, key := range keys {
		changes[i].after.Key = key
		// Only the size is of use, and an item that cannot be read is deleted all the same.
		if item, cached := s.recent.existing(key); cached {
			s.shrinkage.add(int64(len(item.Data)))
		} else if value, closer, err := s.db.Get(encodeKey(itemSpace, key)); err == nil {
			s.shrinkage.add(int64(len(value)))
			_ = closer.Close()
		}
	}
	return errors.Join(s.apply(changes, pebble.NoSync), ctx.Err())
}

// Expire implements store.Expirer.
func (s *Store) Expire(ctx context.Context, now time.Time) error {
	from := []byte{expirySpace}
	for ctx.Err() == nil {
		var keys []store.Key
		err := s.scan(from, expiryKey(now.Unix(), nil), func(key, _ []byte) (bool, error) {
			keys, from = append(keys, decodeKey(key[9:])), append(append([]byte{}, key...), 0)
			return len(keys) < expireBatch, nil
		})
		if err == nil && len(keys) > 0 {
			err = s.deleteIfExpired(keys, now)
		}
		if err != nil || len(keys) < expireBatch {
			return err
		}
	}
	return ctx.Err()
}

func (s *Store) deleteIfExpired(keys []store.Key, now time.Time) error {
	defer s.inFlight.start(keys)()
	var changes []change
	for _, key := range keys {
		item, err := s.read(key)
		if err != nil {
			return err
		}
		if item.ExpiresUnix != 0 && item.ExpiresUnix < now.Unix() {
			changes = append(changes, change{item, store.Item{Key: key}})
		}
	}
	return s.apply(changes, pebble.NoSync)
}
