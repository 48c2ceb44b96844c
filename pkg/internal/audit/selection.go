package audit

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// searchedBytes is the size up to which a row is searched although it is too large to be shown.
	searchedBytes = 32 << 20
	// Work is counted in rows. These are what a fetched item and so many bytes count for.
	itemWork     = 20
	bytesPerWork = 500
)

// selection is a query applied to one source.
type selection struct {
	*Reader
	head   Item[source]
	names  tableNames
	series []Item[series]
	// The ordinals to read are those after after, up to last.
	after, last int64
	cut         int64
	// A search of the indexes pauses once work has reached budget, if that is set, and then pausedAt is the last ordinal read.
	work, budget int
	pausedAt     int64
}

func (r *Reader) choose(ctx context.Context, head Item[source]) (*selection, error) {
	c, err := readControl(ctx, r.tables, head.ID)
	if err != nil {
		return nil, err
	}
	names, all, err := findTable(ctx, r.tables, head, r.query.Table)
	return &selection{
		Reader: r, head: head, names: names, cut: c.Value.Cut.Count,
		after: max(c.Value.Cut.Count, r.query.FirstOrdinal-1), last: min(head.Value.Changes, cmp.Or(r.query.LastOrdinal, head.Value.Changes)),
		series: slices.DeleteFunc(all, func(table Item[series]) bool {
			return !names.mayBeIn(table.Value.Table) && !slices.Contains(r.query.Ops, noteOps[table.Value.Table])
		}),
	}, err
}

// rows yields at least those rows between two ordinals that the query selects.
func (s *selection) rows(ctx context.Context, after, last int64) iter.Seq2[scanned, error] {
	return func(yield func(scanned, error) bool) {
		if s.pausedAt = 0; len(s.query.Where) > 0 && len(s.series) > 0 && after < last {
			s.searchSpan(ctx, after, last, yield)
		} else {
			s.scanSpan(ctx, after, last, yield)
		}
	}
}

// scanSpan reads every series, and reports whether to go on.
func (s *selection) scanSpan(ctx context.Context, after, last int64, yield func(scanned, error) bool) bool {
	if after >= last || len(s.series) == 0 {
		return true
	}
	var from string
	if after > s.cut {
		var err error
		if from, err = s.firstChunkAfter(ctx, after); err != nil {
			yield(scanned{}, err)
			return false
		}
	}
	return s.run(ctx, &scan{series: s.series, after: after, last: last, bounds: func(table Item[series]) parley.Filter {
		bounds := s.boundsOf(table)
		bounds.From = max(bounds.From, fromChunk(from)(table).From)
		return bounds
	}}, yield)
}

func (s *selection) run(ctx context.Context, part *scan, yield func(scanned, error) bool) bool {
	part.tables, part.damaged = s.tables, func(err error) error { return err }
	part.wants = func(held chunk) bool { return held.Latest >= s.since && held.Earliest < s.until }
	defer func() { s.work += (part.chunks + len(part.series)) * itemWork }()
	for row, err := range part.rows(ctx) {
		if err == nil {
			s.work += 1 + row.documentBytes()/bytesPerWork
		}
		if !yield(row, err) || err != nil {
			return false
		}
	}
	return true
}

// firstChunkAfter bisects the links for an id that no chunk with a later ordinal lies before. Verification checks the links' ids.
func (s *selection) firstChunkAfter(ctx context.Context, ordinal int64) (from string, err error) {
	for low, high := int64(0), s.head.Revision; low <= high; {
		middle := low + (high-low)/2
		s.work += itemWork
		var found Item[link]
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

// pick returns the row if the query selects it. A row whose images cannot be read may match, so it is selected.
func (s *selection) pick(ctx context.Context, e *entry) (row Row, picked bool, err error) {
	q := &s.query
	if !s.selects(e.Change) {
		return Row{}, false, nil
	}
	shown := cmp.Or(q.LargestRow, DefaultLargestRow)
	if e.Large == nil {
		if !q.matches(e.Op, e.Before, e.After) {
			return Row{}, false, nil
		}
		row, err = s.rowOf(ctx, s.head, *e, shown)
		return row, err == nil, err
	}
	read := shown
	if len(q.Where) > 0 || q.Changed != "" {
		read = max(shown, searchedBytes)
	}
	if row, err = s.rowOf(ctx, s.head, *e, read); err != nil || row.Incomplete || row.OmittedBytes > 0 {
		return row, err == nil, err
	}
	s.work += int(e.Large.total() / bytesPerWork)
	if picked = q.matches(e.Op, row.Before, row.After); e.Large.total() > shown {
		row.Before, row.After, row.Origin, row.OmittedBytes = nil, nil, nil, e.Large.total()
	}
	return row, picked, nil
}

// selects applies the filters that need no image.
func (s *selection) selects(c Change) bool {
	q := &s.query
	if c.Time < s.since || c.Time >= s.until || q.Transaction != "" && q.Transaction != c.Transaction {
		return false
	}
	if noteOps[c.Table] != "" || q.User != "" {
		c = unpackDetails(c)
	}
	if q.User != "" && !strings.EqualFold(q.User, c.User) && !strings.EqualFold(q.User, c.Actor) && !strings.EqualFold(q.User, c.Context.Role) {
		return false
	}
	// Gap and ddl rows are shown only on request, since a program may expect nothing but changes of rows.
	wanted := slices.Contains(q.Ops, c.Op) || len(q.Ops) == 0 && noteTables[c.Op] == ""
	return wanted && (q.Changed == "" || c.Op == Update) && s.names.cover(c)
}

// matches applies the filters on images. Where the image before lacks the column, an update may have changed it.
func (q *Query) matches(op Op, beforeText, afterText []byte) bool {
	if len(q.Where) == 0 && q.Changed == "" || q.Emptying && op.Empties() {
		return true
	}
	before, after := image.Parse(beforeText), image.Parse(afterText)
	if q.Changed != "" {
		if value := after.Get(q.Changed); value == nil || image.Same(before.Get(q.Changed), value) {
			return false
		}
	}
	return after.Meets(q.Where) || before.Meets(q.Where)
}

// Empties reports whether a table has no rows after the operation.
func (o Op) Empties() bool { return o == Truncate || o == BeginSnapshot }
