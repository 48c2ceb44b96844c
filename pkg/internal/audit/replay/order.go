package replay

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// What a restored master has lost is shipped again, and so stored behind later changes.
// Its rows then fall into runs, within each of which every stream's positions go up.

// mostRuns bounds the readers that are open at once.
const mostRuns = 16

// isCounted is false for a row whose position is its time, as in a DynamoDB stream, whose shards arrive in any order.
func isCounted(row audit.Row) bool { return row.Position != row.Time.Unix() }

// runs finds where runs begin.
type runs struct {
	// starts has the first ordinal of each run but the first, up to mostRuns of them.
	starts  []int64
	reached map[string]int64
}

// add takes rows in stored order, and reports whether this one begins a run.
func (r *runs) add(row audit.Row) (begins bool) {
	if begins = isCounted(row) && row.Position <= r.reached[row.Stream]; begins && len(r.starts) < mostRuns {
		r.starts = append(r.starts, row.Ordinal)
	}
	if begins || r.reached == nil {
		r.reached = map[string]int64{}
	}
	r.reached[row.Stream] = row.Position
	return begins
}

func (r *runs) canMerge() bool { return len(r.starts) > 0 && len(r.starts) < mostRuns }

// merged yields the query's rows of one origin in the order of their positions.
func (r *runs) merged(ctx context.Context, tables items.Tables, query reading.Query, of origin) iter.Seq2[audit.Row, error] {
	type run struct {
		row  audit.Row
		next func() (audit.Row, error, bool)
	}
	return func(yield func(audit.Row, error) bool) {
		var open []*run
		advance := func(one *run) bool {
			row, err, more := one.next()
			if one.row = row; err != nil {
				yield(row, err)
			} else if !more {
				open = slices.DeleteFunc(open, func(other *run) bool { return other == one })
			}
			return err == nil
		}
		for i := range len(r.starts) + 1 {
			if query.FirstOrdinal, query.LastOrdinal = query.LastOrdinal+1, 0; i < len(r.starts) {
				query.LastOrdinal = r.starts[i] - 1
			}
			next, stop := iter.Pull2(rowsOf(ctx, tables, query, of))
			defer stop()
			if open = append(open, &run{next: next}); !advance(open[len(open)-1]) {
				return
			}
		}
		for len(open) > 0 {
			first := slices.MinFunc(open, func(a, b *run) int { return compareMade(a.row, b.row) })
			if !yield(first.row, nil) || !advance(first) {
				return
			}
		}
	}
}

func compareMade(a, b audit.Row) int {
	if a.Stream == b.Stream {
		return cmp.Compare(a.Position, b.Position)
	}
	return a.Time.Compare(b.Time)
}

func rowsOf(ctx context.Context, tables items.Tables, query reading.Query, of origin) iter.Seq2[audit.Row, error] {
	return func(yield func(audit.Row, error) bool) {
		for row, err := range reading.NewReader(tables, query).Rows(ctx) {
			if (err != nil || originOf(row) == of) && !yield(row, err) {
				return
			}
		}
	}
}

// reorder takes events in stored order, and sorts by time those of each source in which one was stored late.
func reorder(events []Event) {
	for len(events) > 0 {
		var found runs
		count, late := 0, false
		for ; count < len(events) && originOf(events[count].Row) == originOf(events[0].Row); count++ {
			late = found.add(events[count].Row) || late || events[count].Stream != events[0].Stream
		}
		if late {
			slices.SortStableFunc(events[:count], func(a, b Event) int { return cmp.Or(a.Time.Compare(b.Time), compareMade(a.Row, b.Row)) })
		}
		events = events[count:]
	}
}

// order notices a change that is applied after a later one.
type order struct {
	reached map[string]int64
	// checksTimes is set once positions alone do not vouch for the order. Where they do, a clock that is set back must not count.
	checksTimes, disordered bool
	// latest is the time of the latest change, and emptied that of the last which left no row.
	latest, emptied int64
}

func (o *order) reach(row audit.Row) {
	if o.reached == nil {
		o.reached = map[string]int64{}
	}
	o.disordered = o.disordered || isCounted(row) && row.Position <= o.reached[row.Stream]
	o.reached[row.Stream] = max(o.reached[row.Stream], row.Position)
	o.checksTimes = o.checksTimes || len(o.reached) > 1 || !isCounted(row)
	if o.follow(row, o.emptied); row.Op.Empties() {
		o.follow(row, o.latest)
		o.emptied = row.Time.UnixMicro()
	}
	o.latest = max(o.latest, row.Time.UnixMicro())
}

// follow takes the time of a change that the row overwrites.
func (o *order) follow(row audit.Row, earlier int64) {
	o.disordered = o.disordered || o.checksTimes && row.Time.UnixMicro() < earlier
}
