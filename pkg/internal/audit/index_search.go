package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// chunksPerRead bounds the neighboring chunks that are gathered before they are read.
const chunksPerRead = 200

// indexSearch reads those chunks between two ordinals that the indexes do not rule out.
type indexSearch struct {
	*Selection
	yield func(scanned, error) bool
	// The ordinals up to done have been read. Those from there up to gathered are in the ranges of ids in wanted, by table.
	done, gathered int64
	wanted         map[string]parley.Filter
	chunks         int
	byTable        map[string]items.Item[series]
	refilled       []Span
}

func (s *Selection) searchSpan(ctx context.Context, after, last int64, yield func(scanned, error) bool) {
	x := &indexSearch{
		Selection: s, yield: yield, done: after, gathered: after, wanted: map[string]parley.Filter{}, byTable: map[string]items.Item[series]{},
	}
	for _, table := range s.chosen {
		if span := table.Value.Refilled; span != nil {
			x.refilled = append(x.refilled, *span)
		} else if table.ID == idOf(s.head.ID, table.Value.Table) {
			x.byTable[table.Value.Table] = table
		}
	}
	for index, err := range indexesAfter(ctx, s.tables, s.head.ID, after, parley.Filter{To: Sortable(last + rowsPerLink + 1)}) {
		if errors.Is(err, items.ErrDamaged) || err == nil && index.After >= last {
			break
		} else if err != nil {
			yield(scanned{}, err)
			return
		}
		if index.last = min(index.last, last); !x.take(ctx, index) {
			return
		}
		if s.Work += 2 + len(index.Chunks); s.Budget > 0 && s.Work >= s.Budget && x.gathered > after {
			if x.flush(ctx) {
				s.PausedAt = x.done
			}
			return
		}
	}
	if x.flush(ctx) {
		s.scanSpan(ctx, x.done, last, yield)
	}
}

// take reads what lies before the index, gathers its chunks, and reports whether to go on.
func (x *indexSearch) take(ctx context.Context, index *commitIndex) bool {
	// Rows that were put back are in chunks that no index lists.
	if slices.ContainsFunc(x.refilled, func(span Span) bool { return span.To > index.After && span.From <= index.last }) {
		return true
	}
	if index.After > x.gathered {
		if !x.flush(ctx) || !x.scanSpan(ctx, x.done, index.After, x.yield) {
			return false
		}
		x.done, x.gathered = index.After, index.After
	}
	var wanted []chunkIndex
	skips := false
	for _, c := range index.Chunks {
		if _, chosen := x.byTable[c.Table]; chosen && c.mayMeet(x.scope.Where) {
			wanted = append(wanted, c)
		} else if chosen {
			skips = true
		}
	}
	if skips && !x.flush(ctx) {
		return false
	}
	for _, c := range wanted {
		ids := x.wanted[c.Table]
		x.wanted[c.Table] = parley.Filter{From: min(cmp.Or(ids.From, c.ID), c.ID), To: max(ids.To, c.ID+"+")}
	}
	x.gathered, x.chunks = index.last, x.chunks+len(wanted)
	return !skips && x.chunks < chunksPerRead || x.flush(ctx)
}

func (x *indexSearch) flush(ctx context.Context) bool {
	part := &scan{after: x.done, last: x.gathered, bounds: func(table items.Item[series]) parley.Filter {
		bounds, ids := x.boundsOf(table), x.wanted[table.Value.Table]
		return parley.Filter{From: max(bounds.From, ids.From), To: min(bounds.To, ids.To)}
	}}
	for name := range x.wanted {
		part.series = append(part.series, x.byTable[name])
	}
	more := len(part.series) == 0 || x.run(ctx, part, x.yield)
	clear(x.wanted)
	x.done, x.chunks = x.gathered, 0
	return more
}
