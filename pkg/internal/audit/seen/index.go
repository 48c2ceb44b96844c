// Package seen tells a change that a source repeats from a new one, by its place in the database's log.
// It keeps an index of each source's changes on the child, which is written in the commits that ship them.
package seen

import (
	"context"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/parley"
)

// Name is what the master knows a change by.
type Name struct {
	Stream      string `cbor:"3,keyasint,omitempty"`
	Position    int64  `cbor:"4,keyasint"`
	Fingerprint uint64 `cbor:"5,keyasint"`
}

type entry struct {
	// Key is the change's place, a hash of its contents, and its number among the equal rows there.
	Key  string `cbor:"1,keyasint"`
	Read int64  `cbor:"2,keyasint"`
	Name
	// Follows is set in stored pages alone. The stream is then that of the entry before, and Read and Position count from its.
	Follows bool `cbor:"6,keyasint,omitempty"`
}

func (e *entry) fields(f *codec.Fields) {
	f.Text(1, &e.Key)
	f.Int(2, &e.Read)
	f.Text(3, &e.Stream)
	f.Int(4, &e.Position)
	f.Uint(5, &e.Fingerprint)
	f.Bool(6, &e.Follows)
}

func pack(entries []entry) []byte {
	stored := slices.Clone(entries)
	for i := 1; i < len(stored); i++ {
		if e, last := &stored[i], &entries[i-1]; e.Stream == last.Stream && e.Read >= last.Read && e.Position >= last.Position {
			e.Follows, e.Stream, e.Read, e.Position = true, "", e.Read-last.Read, e.Position-last.Position
		}
	}
	return items.Pack(codec.ListOf(stored, (*entry).fields))
}

func unpack(packed []byte) (entries []entry, _ error) {
	err := items.Unpack("a page of the index of shipped changes", packed, &entries)
	for i := 1; i < len(entries); i++ {
		if e, last := &entries[i], &entries[i-1]; e.Follows {
			e.Follows, e.Stream, e.Read, e.Position = false, last.Stream, e.Read+last.Read, e.Position+last.Position
		}
	}
	return entries, err
}

// The index is a sorted list, cut into pages. A page is stored under the last key that it can hold.
const (
	pageItems items.Table[[]byte] = audit.ShippedTable
	// lastPage sorts after every key. It is kept small, since a live source rewrites it for each change.
	lastPage        = "~"
	lastPageEntries = 32
	// pageBytes lets a usual batch fill one page, since on AWS each is a blob that is paid for.
	pageBytes = 128 << 10
	// changedPages leaves a commit room for the pages that these are cut into, and for its messages.
	changedPages = 16
	cachedPages  = 32
)

type page struct {
	item    items.Item[[]byte]
	entries []entry
	// from is the lowest key that is known to belong to the page.
	from    string
	changed bool
}

// Index is one source's. Each write is conditional, so a commit fails if another run has added to the same page.
type Index struct {
	tables items.Tables
	part   string
	// pages has the latest used first.
	pages []*page
}

// Open reads nothing yet.
func Open(shipper *audit.Shipper) *Index {
	return &Index{tables: shipper.Client, part: shipper.Part("seen")}
}

func (x *Index) pageOf(ctx context.Context, key string) (*page, error) {
	i := slices.IndexFunc(x.pages, func(p *page) bool { return p.from <= key && key <= p.item.ID })
	if i < 0 {
		read, err := x.read(ctx, key)
		if err != nil {
			return nil, err
		}
		if i = slices.IndexFunc(x.pages, func(p *page) bool { return p.item.ID == read.item.ID }); i < 0 {
			x.evict()
			i, x.pages = len(x.pages), append(x.pages, read)
		}
		x.pages[i].from = min(x.pages[i].from, key)
	}
	found := x.pages[i]
	copy(x.pages[1:], x.pages[:i])
	x.pages[0] = found
	return found, nil
}

func (x *Index) evict() {
	for i := len(x.pages) - 1; i >= 0 && len(x.pages) >= cachedPages; i-- {
		if !x.pages[i].changed {
			x.pages = slices.Delete(x.pages, i, i+1)
		}
	}
}

func (x *Index) read(ctx context.Context, key string) (*page, error) {
	for item, err := range pageItems.List(ctx, x.tables, x.part, parley.Filter{From: key, Limit: 1}) {
		p := &page{item: item, from: key}
		if err == nil {
			p.entries, err = unpack(item.Value)
		}
		if len(p.entries) > 0 {
			p.from = min(key, p.entries[0].Key)
		}
		return p, err
	}
	return &page{item: items.Item[[]byte]{Key: items.Key{Part: x.part, ID: lastPage}}}, nil
}

// overflow is how many of the leading entries must move to a page of their own.
func (p *page) overflow() int {
	switch {
	case p.item.ID == lastPage && len(p.entries) > lastPageEntries:
		return fitting(p.entries[:len(p.entries)-1], pageBytes)
	case fitting(p.entries, pageBytes) < len(p.entries):
		return fitting(p.entries, pageBytes/2)
	}
	return 0
}

// fitting counts the leading entries that take no more than the bytes.
func fitting(entries []entry, bytes int) int {
	const besideKey = 16
	for i := range entries {
		if bytes -= len(entries[i].Key) + besideKey; bytes < 0 {
			return i
		}
	}
	return len(entries)
}

func (p *page) search(key string) (int, bool) {
	if count := len(p.entries); count > 0 && p.entries[count-1].Key < key {
		return count, false // most changes come in order
	}
	return slices.BinarySearchFunc(p.entries, key, func(e entry, key string) int { return strings.Compare(e.Key, key) })
}

func (x *Index) find(ctx context.Context, key string) (entry, bool, error) {
	p, err := x.pageOf(ctx, key)
	if err != nil {
		return entry{}, false, err
	}
	if i, found := p.search(key); found {
		return p.entries[i], true, nil
	}
	return entry{}, false, nil
}

func (x *Index) add(ctx context.Context, e entry) error {
	p, err := x.pageOf(ctx, e.Key)
	if err == nil {
		i, _ := p.search(e.Key)
		p.entries, p.changed = slices.Insert(p.entries, i, e), true
	}
	return err
}

// latest is the entry that is furthest on in the log.
func (x *Index) latest(ctx context.Context) (entry, error) {
	p, err := x.pageOf(ctx, lastPage)
	if err != nil || len(p.entries) == 0 {
		return entry{}, err
	}
	return p.entries[len(p.entries)-1], nil
}

// Full reports whether what has been added must be committed before more is.
func (x *Index) Full() bool {
	changed := 0
	for _, p := range x.pages {
		if p.changed {
			changed++
		}
	}
	return changed >= changedPages
}

// Writes returns the ops that store what has been added. If their commit fails, call Forget.
func (x *Index) Writes() []parley.Op {
	var ops []parley.Op
	for _, p := range x.pages {
		if !p.changed {
			continue
		}
		for cut := p.overflow(); cut > 0; cut = p.overflow() {
			last := p.entries[cut-1].Key
			ops = append(ops, pageItems.Add(items.Key{Part: x.part, ID: last}, pack(p.entries[:cut])))
			p.from, p.entries = last+" ", slices.Delete(p.entries, 0, cut)
		}
		p.item.Value, p.changed = pack(p.entries), false
		ops = append(ops, pageItems.Put(&p.item))
	}
	return ops
}

// Forget drops all that is not known to be stored.
func (x *Index) Forget() { x.pages = nil }
