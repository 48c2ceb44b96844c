package audit

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// Work is counted in rows. These are what a fetched item and so many bytes count for.
const (
	itemWork     = 20
	bytesPerWork = 500
)

// Scope is what a reader wants of a source.
type Scope struct {
	// Table says whether a table of that bare name is wanted. Gap and ddl rows are wanted if Ops names them.
	Table func(string) bool
	Ops   []Op
	// Since is included and Until is not. Both are in Unix microseconds.
	Since, Until int64
	// Where must all hold for one of a row's images.
	Where []image.Condition
	// Progress spares reading again what an earlier selection has read.
	Progress *Progress
}

func (s Scope) wants(table string) bool {
	return s.Table(table) || slices.Contains(s.Ops, noteOps[table])
}

// Selection reads the parts of a source that can hold the rows of a scope.
type Selection struct {
	*OpenSource
	// A search of the indexes pauses once Work has reached Budget, if that is set, and then PausedAt is the last ordinal read.
	Work, Budget int
	PausedAt     int64

	scope  Scope
	chosen []items.Item[series]
}

// Select reads nothing yet. Its work so far is that of opening the source.
func (s *OpenSource) Select(scope Scope) *Selection {
	chosen := slices.DeleteFunc(slices.Clone(s.series), func(table items.Item[series]) bool {
		return !slices.ContainsFunc(table.Value.tables(), scope.wants)
	})
	return &Selection{OpenSource: s, Work: 3 * itemWork, scope: scope, chosen: chosen}
}

// Stored is a row as it is stored, with its Change and its Ordinal. It is valid until the next is yielded.
type Stored struct{ scanned }

// MayBeNote is true for gap and ddl rows, whose op and table only Unpacked shows.
func (s Stored) MayBeNote() bool { return noteOps[s.Table] != "" }

// Unpacked is the change with its key, actor and context.
func (s Stored) Unpacked() Change { return unpackDetails(s.Change) }

// LargeBytes is the size of documents that are in pieces, and otherwise 0.
func (s Stored) LargeBytes() int64 { return cmp.Or(s.Large, &Large{}).total() }

// Progress is the rows that a reader is done with. The zero value has none.
type Progress struct {
	// By series: the id of the last chunk that was read to its end, and the ordinal of the last row.
	chunks map[string]string
	rows   map[string]int64
}

// Has reports whether the row was added.
func (p *Progress) Has(row Stored) bool { return row.Ordinal <= p.rows[row.series.ID] }

// Add takes the rows of a selection in their order.
func (p *Progress) Add(row Stored) {
	if p.rows == nil {
		p.chunks, p.rows = map[string]string{}, map[string]int64{}
	}
	if p.rows[row.series.ID] = row.Ordinal; row.endsChunk {
		p.chunks[row.series.ID] = row.chunk.ID
	}
}

// Rows yields at least the scope's rows with ordinals after after, up to last.
func (s *Selection) Rows(ctx context.Context, after, last int64) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		give := func(row scanned, err error) bool { return yield(Stored{row}, err) }
		if s.PausedAt = 0; len(s.scope.Where) > 0 && len(s.chosen) > 0 && after < last {
			s.searchSpan(ctx, after, last, give)
		} else {
			s.scanSpan(ctx, after, last, give)
		}
	}
}

func (s *Selection) boundsOf(table items.Item[series]) parley.Filter {
	bounds := chunksBetween(table.Value, s.scope.Since, s.scope.Until)
	if after := s.scope.Progress.chunks[table.ID]; after != "" {
		bounds.From = after + "+"
	}
	return bounds
}

// chunksBetween bounds the ids of the chunks that can hold a series' changes from since up to until.
func chunksBetween(table series, since, until int64) parley.Filter {
	return parley.Filter{From: Sortable(max(0, since-table.Ahead)), To: Sortable(until + table.Behind)}
}

// scanSpan reads every series, and reports whether to go on.
func (s *Selection) scanSpan(ctx context.Context, after, last int64, yield func(scanned, error) bool) bool {
	if after >= last || len(s.chosen) == 0 {
		return true
	}
	var from string
	if after > s.Expired {
		var err error
		if from, err = s.firstChunkAfter(ctx, after); err != nil {
			yield(scanned{}, err)
			return false
		}
	}
	return s.run(ctx, &scan{series: s.chosen, after: after, last: last, bounds: func(table items.Item[series]) parley.Filter {
		bounds := s.boundsOf(table)
		bounds.From = max(bounds.From, fromChunk(from)(table).From)
		return bounds
	}}, yield)
}

func (s *Selection) run(ctx context.Context, part *scan, yield func(scanned, error) bool) bool {
	part.tables, part.damaged = s.tables, func(err error) error { return err }
	part.wants = func(held chunk) bool { return held.Latest >= s.scope.Since && held.Earliest < s.scope.Until }
	defer func() { s.Work += (part.chunks + len(part.series)) * itemWork }()
	for row, err := range part.rows(ctx) {
		if err == nil {
			s.Work += 1 + row.documentBytes()/bytesPerWork
		}
		if !yield(row, err) || err != nil {
			return false
		}
	}
	return true
}

// firstChunkAfter bisects the links for an id that no chunk with a later ordinal lies before. Verification checks the links' ids.
func (s *Selection) firstChunkAfter(ctx context.Context, ordinal int64) (from string, err error) {
	for low, high := int64(0), s.head.Revision; low <= high; {
		middle := low + (high-low)/2
		s.Work += itemWork
		var found items.Item[link]
		bounds := parley.Filter{From: Sortable(middle), To: Sortable(high + 1), Limit: 1}
		for found, err = range linkItems.List(ctx, s.tables, linksPart+s.head.ID, bounds) {
			break
		}
		if err != nil {
			return "", skipDamagedItem(err)
		}
		revision, _ := strconv.ParseInt(found.ID, 10, 64) // 0 for no link
		if found.ID == "" || found.ID > s.head.Value.Chain.Link || found.Value.Count > ordinal {
			high = middle - 1
		} else {
			from, low = found.Value.From, max(middle, revision)+1
		}
	}
	return from, nil
}
