package trust

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/security"
)

const (
	// cacheMaxAge is how long another process can miss a revocation.
	cacheMaxAge  = 10 * time.Second
	cacheEntries = 16384
)

// cache is what this process remembers so that a frame costs no use of a private key, and seldom a read.
type cache struct {
	parsed    *lru.Cache[string, *security.Certificate]
	items     *lru.Cache[store.Key, cachedItem]
	outbound  *lru.Cache[[2]string, *sessionSlot]
	inbound   *lru.Cache[string, *sessionSlot]
	committed *lru.Cache[security.Salt, bool]
	resynced  *lru.Cache[resync, time.Time]
	// changes counts this process's own changes to the keyring and the peers.
	changes atomic.Int64
	// lastPeer is the key of the peer that was looked up last.
	lastPeer atomic.Pointer[store.Key]
}

func newCache() *cache {
	return &cache{
		parsed: newLRU[string, *security.Certificate](), items: newLRU[store.Key, cachedItem](),
		outbound: newLRU[[2]string, *sessionSlot](), inbound: newLRU[string, *sessionSlot](), committed: newLRU[security.Salt, bool](),
		resynced: newLRU[resync, time.Time](),
	}
}

func newLRU[K comparable, V any]() *lru.Cache[K, V] {
	made, _ := lru.New[K, V](cacheEntries) // it refuses only a size below 1
	return made
}

// getOrAdd gives concurrent callers the same value.
func getOrAdd[K comparable, V any](cached *lru.Cache[K, V], key K, fresh V) V {
	if value, ok := cached.Get(key); ok {
		return value
	}
	if value, ok, _ := cached.PeekOrAdd(key, fresh); ok {
		return value
	}
	return fresh
}

// parseAll reads stored certificates, which were all parsed before they were stored.
func (c *cache) parseAll(encoded ...[]byte) ([]*security.Certificate, error) {
	all := make([]*security.Certificate, len(encoded))
	for i, der := range encoded {
		parsed, ok := c.parsed.Get(string(der))
		if !ok {
			var err error
			if parsed, err = security.Parse(der); err != nil {
				return nil, err
			}
			c.parsed.Add(string(der), parsed)
		}
		all[i] = parsed
	}
	return all, nil
}

type cachedItem struct {
	value   any
	version store.Version
	readAt  time.Time
	changes int64
	// catalog is kept since a join changes the catalog and the keyring together.
	catalog *catalog.Catalog
}

// Invalidate drops the cached keyring and peers, so that the next frame reads them again.
func (m *Manager) Invalidate() { m.cache.changes.Add(1) }

// readCached reads an item at most once in cacheMaxAge. The value, which is zero for a missing item, must not be changed.
func readCached[T any](ctx context.Context, m *Manager, current *catalog.Catalog, key store.Key) (*T, error) {
	fresh := cachedItem{readAt: m.db.Clock.Now(), changes: m.cache.changes.Load(), catalog: current}
	known, ok := m.cache.items.Get(key)
	if ok && known.changes == fresh.changes && known.catalog == current && fresh.readAt.Sub(known.readAt).Abs() < cacheMaxAge {
		return known.value.(*T), nil
	}
	stored, value, err := txn.FetchItem[T](ctx, m.db, key)
	if err != nil {
		return nil, txn.Unavailable(err)
	}
	if value == nil {
		value = new(T)
	}
	fresh.value, fresh.version = value, stored.Version
	m.cache.items.Add(key, fresh)
	return value, nil
}

// ReadAhead is txn.DB.ReadAhead for a call that seals or opens a frame. In the same read it checks the cached keyring and
// the latest peer, if they have run out, and keeps those that are unchanged.
func (m *Manager) ReadAhead(ctx context.Context, keys ...store.Key) txn.Known {
	cached, readAt := []store.Key{keyringKey}, m.db.Clock.Now()
	if peer := m.cache.lastPeer.Load(); peer != nil {
		cached = append(cached, *peer)
	}
	cached = slices.DeleteFunc(cached, func(key store.Key) bool {
		known, ok := m.cache.items.Peek(key)
		return !ok || readAt.Sub(known.readAt).Abs() < cacheMaxAge
	})
	items := m.db.ReadAhead(ctx, slices.Concat(keys, cached)...)
	for _, key := range cached {
		stored, read := items.Find(key)
		if known, ok := m.cache.items.Peek(key); ok && read && known.version == stored.Version {
			known.readAt = readAt
			m.cache.items.Add(key, known)
		}
		items = items.Without(key)
	}
	return items
}
