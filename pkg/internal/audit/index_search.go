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
	// The ordinals up to done have been read. Those from there up to gathered are in the ranges of ids in wanted, by series.
	done, gathered int64
	wanted         map[seriesName]parley.Filter
	chunks         int
	byName         map[seriesName]items.Item[series]
	refilled       []Span
}

func (s *Selection) searchSpan(ctx context.Context, after, last int64, yield func(scanned, error) bool) {
	x := &indexSearch{
		Selection: s, yield: yield, done: after, gathered: after,
		wanted: map[seriesName]parley.Filter{}, byName: map[seriesName]items.Item[series]{},
	}
	for _, table := range s.chosen {
		if span := table.Value.Refilled; span != nil {
			x.refilled = append(x.refilled, *span)
		} else if table.ID == table.Value.name().id(s.head.ID) {
			x.byName[table.Value.name()] = table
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
	wanted, skips := x.choose(index)
	if skips && !x.flush(ctx) {
		return false
	}
	for _, c := range wanted {
		ids := x.wanted[c.series]
		x.wanted[c.series] = parley.Filter{From: min(cmp.Or(ids.From, c.id), c.id), To: max(ids.To, c.id+"+")}
	}
	x.gathered, x.chunks = index.last, x.chunks+len(wanted)
	return !skips && x.chunks < chunksPerRead || x.flush(ctx)
}

type chunkName struct {
	series seriesName
	id     string
}

// choose returns the index's chunks that must be read, and whether the chosen series have others.
func (x *indexSearch) choose(index *commitIndex) (wanted []chunkName, skips bool) {
	var passed []chunkName
	for _, c := range index.Chunks {
		name := chunkName{nameSeries(c.Table, c.Shared), c.ID}
		if _, chosen := x.byName[name.series]; !chosen || slices.Contains(wanted, name) {
			continue
		}
		if x.scope.wants(c.Table) && c.mayMeet(x.scope.Where) {
			wanted = append(wanted, name)
		} else if !slices.Contains(passed, name) {
			passed = append(passed, name)
		}
	}
	return wanted, slices.ContainsFunc(passed, func(name chunkName) bool { return !slices.Contains(wanted, name) })
}

func (x *indexSearch) flush(ctx context.Context) bool {
	part := &scan{after: x.done, last: x.gathered, bounds: func(table items.Item[series]) parley.Filter {
		bounds, ids := x.boundsOf(table), x.wanted[table.Value.name()]
		return parley.Filter{From: max(bounds.From, ids.From), To: min(bounds.To, ids.To)}
	}}
	for name := range x.wanted {
		part.series = append(part.series, x.byName[name])
	}
	more := len(part.series) == 0 || x.run(ctx, part, x.yield)
	clear(x.wanted)
	x.done, x.chunks = x.gathered, 0
	return more
}
