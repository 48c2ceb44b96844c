package audit

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/parley"
)

// DefaultLargestRow bounds what a child can make a reader hold in memory.
const DefaultLargestRow = 256 << 20

// Query selects rows. An empty field selects all.
type Query struct {
	Sender, Source string
	// Table is a bare name, or one that is qualified by its schema, its database or both. It includes the table's partitions.
	Table string
	Ops   []Op
	// Since is included and Until is not.
	Since, Until time.Time
	// Where must all hold for the image before, or all for the image after.
	Where []image.Condition
	// Emptying lets truncate and begin_snapshot rows, which have no image, pass Where.
	Emptying bool
	// Changed selects the updates that changed this column.
	Changed string
	// User is a row's user, actor or role.
	User, Transaction string
	// FirstOrdinal and LastOrdinal are both included. Each source has ordinals of its own.
	FirstOrdinal, LastOrdinal int64
	// NewestFirst reverses each source's order, and merges the sources by time. Such a Reader starts anew at each call of Rows.
	NewestFirst bool
	// LargestRow is the most bytes of documents that are read for one row. The default is DefaultLargestRow.
	LargestRow int64
}

// Reader reads the master's rows, source by source, and each source's in the order in which they were shipped.
type Reader struct {
	tables       Tables
	query        Query
	since, until int64
	// after has, by series, the id of the last chunk read.
	after map[string]string
	// given has, by series, the ordinal of the last row yielded, which can lie within a chunk.
	given map[string]int64
	// seen has, by source, its count of changes at the last two reads.
	seen map[string][2]int64
}

// NewReader reads nothing yet.
func NewReader(tables Tables, query Query) *Reader {
	r := &Reader{
		tables: tables, query: query, until: lastTime + 1, after: map[string]string{},
		given: map[string]int64{}, seen: map[string][2]int64{},
	}
	if !query.Since.IsZero() {
		r.since = max(0, ceilMicro(query.Since))
	}
	if !query.Until.IsZero() {
		r.until = max(0, ceilMicro(query.Until))
	}
	return r
}

func ceilMicro(moment time.Time) int64 { return moment.Add(time.Microsecond - 1).UnixMicro() }

// Rows yields the rows that are stored after those that it has yielded before. It stops after an error.
func (r *Reader) Rows(ctx context.Context) iter.Seq2[Row, error] {
	if r.query.NewestFirst {
		return r.newestFirst(ctx)
	}
	return func(yield func(Row, error) bool) {
		heads, err := listSources(ctx, r.tables, r.query.Sender, r.query.Source)
		for _, head := range heads {
			// A source is read once more after it has gone quiet, since DynamoDB can show half a commit.
			count, seen := head.Value.Changes+head.Value.Refilled, r.seen[head.ID]
			if seen == [2]int64{count, count} {
				continue
			}
			var more bool
			if more, err = r.readSource(ctx, head, yield); err != nil {
				break
			} else if !more {
				return
			}
			r.seen[head.ID] = [2]int64{seen[1], count}
		}
		if err != nil {
			yield(Row{}, err)
		}
	}
}

func listSources(ctx context.Context, tables Tables, sender, name string) ([]Item[source], error) {
	heads, err := collect(sourceItems.List(ctx, tables, sourcesPart, parley.Filter{Limit: 1000}))
	heads = slices.DeleteFunc(heads, func(head Item[source]) bool {
		return sender != "" && head.Value.Sender != sender || name != "" && head.Value.Name != name
	})
	slices.SortStableFunc(heads, func(a, b Item[source]) int {
		return cmp.Or(strings.Compare(a.Value.Sender, b.Value.Sender), strings.Compare(a.Value.Name, b.Value.Name))
	})
	return heads, onMaster(err)
}

// readSource merges a source's series by ordinal.
func (r *Reader) readSource(ctx context.Context, head Item[source], yield func(Row, error) bool) (more bool, err error) {
	chosen, err := r.choose(ctx, head)
	if err != nil {
		return false, err
	}
	if len(r.query.Where) > 0 && head.Value.Refilled == 0 {
		// A search leaves no mark in the chunks that it passes over, so it goes on behind the rows that it has read twice.
		chosen.after = max(chosen.after, r.seen[head.ID][0])
	}
	for stored, err := range chosen.rows(ctx, chosen.after, chosen.last) {
		if err != nil {
			return false, err
		}
		table, more := stored.series.ID, true
		if stored.Ordinal > r.given[table] {
			row, picked, err := chosen.pick(ctx, stored.entry)
			if err != nil {
				return false, err
			}
			if picked {
				r.given[table], more = stored.Ordinal, yield(row, nil)
			}
		}
		if stored.endsChunk {
			r.after[table] = stored.chunk.ID
		}
		if !more {
			return false, nil
		}
	}
	return true, nil
}

func (r *Reader) boundsOf(table Item[series]) parley.Filter {
	bounds := chunksBetween(table.Value, r.since, r.until)
	if after := r.after[table.ID]; after != "" {
		bounds.From = after + "+"
	}
	return bounds
}

// chunksBetween bounds the ids of the chunks that can hold a series' changes from since up to until.
func chunksBetween(table series, since, until int64) parley.Filter {
	return parley.Filter{From: Sortable(max(0, since-table.Ahead)), To: Sortable(until + table.Behind)}
}
