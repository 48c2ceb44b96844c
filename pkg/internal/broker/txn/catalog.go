package txn

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

const (
	catalogChunkBytes = 256 << 10
	// catalogMaxAge is how long a change by another process can go unseen. A refusal checks for one at once.
	catalogMaxAge = time.Second
)

var catalogKey = store.Key{Partition: "catalog", Sort: "version"}

// catalogPointer names the current catalog, whose JSON lies in immutable chunks.
type catalogPointer struct {
	Version int64       `cbor:"1,keyasint"`
	Chunks  int         `cbor:"2,keyasint"`
	Trace   traceSwitch `cbor:"3,keyasint,omitzero"`
}

type catalogChunk struct {
	JSON []byte `cbor:"1,keyasint"`
}

// NewestFormat implements codec.Versioned.
func (catalogChunk) NewestFormat() byte { return 2 }

type cachedCatalog struct {
	*catalog.Catalog
	version   int64
	checkedAt time.Time
}

func chunkKey(version int64, index int) store.Key {
	return store.Key{Partition: "catalog#" + strconv.FormatInt(version, 10), Sort: Sortable(int64(index))}
}

// Catalog returns the cached catalog, which on a shared store can be a second old.
func (db *DB) Catalog(ctx context.Context) (*catalog.Catalog, error) {
	return catalogIn(db.currentCatalog(ctx))
}

// RefreshCatalog returns the catalog that is stored now.
func (db *DB) RefreshCatalog(ctx context.Context) (*catalog.Catalog, error) {
	return catalogIn(db.refreshCatalog(ctx))
}

func catalogIn(cached *cachedCatalog, err error) (*catalog.Catalog, error) {
	if err != nil {
		return nil, Unavailable(err)
	}
	return cached.Catalog, nil
}

// ConfirmCatalog reruns the transaction if its catalog is out of date. Call it before whatever a stale one would make wrong.
func (t *Tx) ConfirmCatalog() error {
	current := t.DB.catalog.Load()
	if t.DB.Shared {
		var err error
		if current, err = t.DB.refreshCatalog(t.Ctx); err != nil {
			return err
		}
	}
	if current.Catalog != t.Catalog {
		return ErrRerun
	}
	return nil
}

// CatalogEdit replaces the catalog within a transaction.
type CatalogEdit struct {
	// Version is that of the transaction's catalog, and after Replace that of the new one.
	Version int64

	tx      *Tx
	pointer *Record[catalogPointer]
}

// EditCatalog reruns the transaction unless its catalog is the stored one.
func (t *Tx) EditCatalog() (*CatalogEdit, error) {
	pointer, err := Load[catalogPointer](t, catalogKey, nil)
	if err != nil {
		return nil, err
	}
	current, err := t.DB.refreshCatalog(t.Ctx)
	if err != nil {
		return nil, err
	}
	if current.Catalog != t.Catalog || current.version != pointer.Before().Version {
		return nil, ErrRerun
	}
	return &CatalogEdit{Version: current.version, tx: t, pointer: pointer}, nil
}

// Replace stores a catalog's JSON as the next version, on condition that nobody else has. Format is the document's.
func (e *CatalogEdit) Replace(text []byte, format byte) {
	old := e.pointer.Before()
	for index := range old.Chunks {
		e.tx.Write(store.Write{Action: store.Delete, Item: store.Item{Key: chunkKey(old.Version, index)}})
	}
	next := &catalogPointer{Version: old.Version + 1, Trace: old.Trace}
	for chunk := range slices.Chunk(text, catalogChunkBytes) {
		e.tx.Write(store.Write{Item: store.Item{Key: chunkKey(next.Version, next.Chunks), Data: codec.EncodeAs(format, catalogChunk{chunk})}})
		next.Chunks++
	}
	e.pointer.Value, e.Version = next, next.Version
}

// freshCatalog is nil once the cached catalog must be checked.
func (db *DB) freshCatalog() *cachedCatalog {
	if cached := db.catalog.Load(); cached != nil && (!db.Shared || db.Clock.Now().Sub(cached.checkedAt).Abs() < catalogMaxAge) {
		return cached
	}
	return nil
}

func (db *DB) currentCatalog(ctx context.Context) (*cachedCatalog, error) {
	if cached := db.freshCatalog(); cached != nil {
		return cached, nil
	}
	return db.refreshCatalog(ctx)
}

func (db *DB) refreshCatalog(ctx context.Context) (*cachedCatalog, error) {
	return db.refreshCatalogAsOf(ctx, db.Clock.Now())
}

func (db *DB) refreshCatalogAsOf(ctx context.Context, readAt time.Time) (*cachedCatalog, error) {
	fresh := &cachedCatalog{checkedAt: readAt}
	pointer, err := Fetch[catalogPointer](ctx, db, catalogKey)
	if err != nil {
		return nil, err
	}
	if pointer == nil {
		pointer = &catalogPointer{}
	}
	if cached := db.catalog.Load(); cached != nil && cached.version == pointer.Version {
		fresh.Catalog = cached.Catalog
	} else if fresh.Catalog, err = db.readCatalog(ctx, *pointer); err != nil {
		return nil, err
	}
	fresh.version = pointer.Version
	db.noteTraceSwitch(pointer.Trace)
	return db.cacheCatalog(fresh), nil
}

// cacheCatalog never goes back to an earlier version.
func (db *DB) cacheCatalog(fresh *cachedCatalog) *cachedCatalog {
	for {
		cached := db.catalog.Load()
		if cached != nil && cached.version > fresh.version {
			return cached
		}
		if db.catalog.CompareAndSwap(cached, fresh) {
			return fresh
		}
	}
}

func (db *DB) readCatalog(ctx context.Context, pointer catalogPointer) (*catalog.Catalog, error) {
	if pointer.Version == 0 {
		return catalog.Load(catalog.BuiltIn())
	}
	var text []byte
	for index := range pointer.Chunks {
		chunk, err := Fetch[catalogChunk](ctx, db, chunkKey(pointer.Version, index))
		if err != nil {
			return nil, err
		}
		if chunk == nil {
			return nil, Transient(fmt.Errorf("chunk %d of catalog version %d is missing", index, pointer.Version))
		}
		text = append(text, chunk.JSON...)
	}
	var document catalog.Document
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("the stored catalog is damaged: %w", err)
	}
	return catalog.Load(document)
}
