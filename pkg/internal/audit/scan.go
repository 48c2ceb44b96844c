package audit

import (
	"container/heap"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// bufferedBytes bounds the chunks that a scan holds for later, however many tables a source has.
	bufferedBytes = 32 << 20
	// pagesBytes is what the series' pages aim at together.
	pagesBytes    = 4 << 20
	chunksPerPage = 200
)

// scan reads the stored rows of some series of one source, merged by ordinal. Queries and verification share it,
// so that what is verified is what is shown.
type scan struct {
	tables items.Tables
	series []items.Item[series]
	// The ordinals to yield are those after after, up to last.
	after, last int64
	// bounds narrows the ids of a series' chunks. It may be nil.
	bounds func(items.Item[series]) parley.Filter
	// wants spares the unpacking of a chunk. It may be nil.
	wants func(chunk) bool
	// damaged hears of a chunk that cannot be read, and returns nil to go on without it.
	damaged func(error) error

	open     cursors
	buffered int
	// chunks counts those that were fetched.
	chunks int
}

// scanned is a row, and where it is stored. It is valid until the next is yielded.
type scanned struct {
	*entry
	series *items.Item[series]
	chunk  *items.Item[chunk]
	// endsChunk is set for the last row of its chunk.
	endsChunk bool
}

// cursor is the place in one series. A chunk is unpacked only when its first row is next, so few are at once.
type cursor struct {
	series  *items.Item[series]
	filter  parley.Filter
	more    bool
	waiting []items.Item[chunk]
	current items.Item[chunk]
	entries []entry
}

func (c *cursor) nextOrdinal() int64 {
	if len(c.entries) > 0 {
		return c.entries[0].Ordinal
	}
	return c.waiting[0].Value.First
}

// rows stops after an error.
func (s *scan) rows(ctx context.Context) iter.Seq2[scanned, error] {
	return func(yield func(scanned, error) bool) {
		err := s.start(ctx)
		for err == nil && len(s.open) > 0 && s.open[0].nextOrdinal() <= s.last {
			c := s.open[0]
			if len(c.entries) == 0 {
				err = s.unpackNext(ctx, c)
			} else {
				row := scanned{&c.entries[0], c.series, &c.current, len(c.entries) == 1}
				if row.Ordinal > s.after && !yield(row, nil) {
					return
				}
				c.entries = c.entries[1:]
			}
			if err == nil {
				err = s.advance(ctx, c)
			}
		}
		if err != nil {
			yield(scanned{}, err)
		}
	}
}

func (s *scan) start(ctx context.Context) error {
	for i := range s.series {
		c := &cursor{series: &s.series[i], more: true}
		if refilled := c.series.Value.Refilled; refilled != nil && (refilled.To <= s.after || refilled.From > s.last) {
			continue
		}
		if s.bounds != nil {
			c.filter = s.bounds(*c.series)
		}
		if c.filter.To != "" && c.filter.From >= c.filter.To {
			continue
		}
		// Each series holds a page in memory, so many series start with small ones.
		c.filter.Limit = max(1, chunksPerPage/len(s.series))
		if err := s.fetch(ctx, c); err != nil {
			return err
		}
		if len(c.waiting) > 0 {
			s.open = append(s.open, c)
		}
	}
	heap.Init(&s.open)
	return nil
}

// advance puts the first cursor in its new place, or drops it at the end of its series.
func (s *scan) advance(ctx context.Context, c *cursor) error {
	if len(c.entries) == 0 {
		c.entries = nil
		if err := s.fetch(ctx, c); err != nil {
			return err
		}
	}
	if len(c.entries)+len(c.waiting) > 0 {
		heap.Fix(&s.open, 0)
	} else {
		heap.Pop(&s.open)
	}
	return nil
}

// fetch reads pages until the cursor has a chunk waiting, or there is none.
func (s *scan) fetch(ctx context.Context, c *cursor) error {
	for len(c.waiting) == 0 && c.more {
		page, err := chunkItems.Page(ctx, s.tables, changesPart+c.series.ID, c.filter)
		if err != nil {
			return err
		}
		c.filter.Page, c.more = page.NextPage, page.NextPage != ""
		c.filter.Limit = s.nextLimit(page.Items)
		for _, text := range page.Items {
			var item items.Item[chunk]
			if err := chunkItems.Decode(text, &item); err != nil {
				if err := s.damaged(err); err != nil {
					return err
				}
				continue
			}
			if s.chunks++; item.Value.First > s.last {
				c.more = false
				break
			}
			if s.wants != nil && !s.wants(item.Value) {
				continue
			}
			if s.buffered > bufferedBytes {
				item.Value.Entries = nil // it is read again when its turn comes
			}
			c.waiting, s.buffered = append(c.waiting, item), s.buffered+len(item.Value.Entries)
		}
	}
	return nil
}

// nextLimit lets a series of small chunks have longer pages, so that it takes few reads.
func (s *scan) nextLimit(page []json.RawMessage) int {
	size := 1
	for _, text := range page {
		size += len(text)
	}
	const growth = 8
	fitting := min(growth*len(page), len(page)*(pagesBytes/len(s.series))/size)
	return max(1, chunksPerPage/len(s.series), min(fitting, chunksPerPage))
}

func (s *scan) unpackNext(ctx context.Context, c *cursor) error {
	c.current, c.waiting[0] = c.waiting[0], items.Item[chunk]{}
	c.waiting = c.waiting[1:]
	packed := c.current.Value.Entries
	c.current.Value.Entries, s.buffered = nil, s.buffered-len(packed)
	if packed == nil {
		again, err := chunkItems.Get(ctx, s.tables, c.current.Key)
		if err != nil || again.Revision == 0 {
			return err
		}
		packed = again.Value.Entries
	}
	if err := items.Unpack(fmt.Sprintf("chunk %s of %s", c.current.ID, c.series.Value.name()), packed, &c.entries); err != nil {
		c.entries = nil
		return s.damaged(err)
	}
	// A row without pieces is hashed with negative sizes, so one that is given such sizes would keep its hash.
	if slices.ContainsFunc(c.entries, func(e entry) bool { return e.Large != nil && !e.Large.possible() }) {
		c.entries = nil
		return s.damaged(fmt.Errorf("chunk %s is damaged: a row gives an impossible size", c.current.ID))
	}
	return nil
}

// fromChunk starts each series at the chunk with that id. A refilled series has ids of its own, and is read whole.
func fromChunk(id string) func(items.Item[series]) parley.Filter {
	return func(table items.Item[series]) parley.Filter {
		if table.Value.Refilled != nil {
			return parley.Filter{}
		}
		return parley.Filter{From: id}
	}
}

// skipDamaged goes on without a damaged chunk, which verification reports. One of a later format waits for an upgrade.
func skipDamaged(err error) error {
	if errors.Is(err, parley.ErrUnsupportedFormat) {
		return err
	}
	return nil
}

func listSeries(ctx context.Context, tables items.Tables, sourceID string) ([]items.Item[series], error) {
	return items.Collect(seriesItems.List(ctx, tables, tablesPart+sourceID, parley.Filter{Limit: 1000}))
}

// cursors is a heap with the lowest ordinal first.
type cursors []*cursor

func (c cursors) Len() int           { return len(c) }
func (c cursors) Less(i, j int) bool { return c[i].nextOrdinal() < c[j].nextOrdinal() }
func (c cursors) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(value any)    { *c = append(*c, value.(*cursor)) }
func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
