// Package reading answers queries of the audit: it filters, orders and pages a master's rows, and says why an answer may lack some.
package reading

import (
	"context"
	"iter"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
)

// DefaultLargestRow bounds what a child can make a reader hold in memory.
const DefaultLargestRow = 256 << 20

// endOfTime is later than any change, in Unix microseconds.
const endOfTime = 1 << 62

// Query selects rows. An empty field selects all.
type Query struct {
	Sender, Source string
	// Table is a bare name, or one that is qualified by its schema, its database or both. It includes the table's partitions.
	Table string
	Ops   []audit.Op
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
	// Decode shows decimals, dates and times by their column types. Where matches a value as stored and as decoded in any case.
	Decode bool
	// LargestRow is the most bytes of documents that are read for one row. The default is DefaultLargestRow.
	LargestRow int64
}

// Reader reads the master's rows, source by source, and each source's in the order in which they were shipped.
type Reader struct {
	tables       items.Tables
	query        Query
	since, until int64
	progress     audit.Progress
	// seen has, by source, its count of changes at the last two reads.
	seen map[string][2]int64
}

// NewReader reads nothing yet.
func NewReader(tables items.Tables, query Query) *Reader {
	r := &Reader{tables: tables, query: query, until: endOfTime, seen: map[string][2]int64{}}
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
func (r *Reader) Rows(ctx context.Context) iter.Seq2[audit.Row, error] {
	if r.query.NewestFirst {
		return r.newestFirst(ctx)
	}
	return func(yield func(audit.Row, error) bool) {
		sources, err := audit.Sources(ctx, r.tables, r.query.Sender, r.query.Source)
		for _, source := range sources {
			// A source is read once more after it has gone quiet, since DynamoDB can show half a commit.
			count, seen := source.Changes+source.Refilled, r.seen[source.ID]
			if seen == [2]int64{count, count} {
				continue
			}
			var more bool
			if more, err = r.readSource(ctx, source, yield); err != nil {
				break
			} else if !more {
				return
			}
			r.seen[source.ID] = [2]int64{seen[1], count}
		}
		if err != nil {
			yield(audit.Row{}, err)
		}
	}
}

func (r *Reader) readSource(ctx context.Context, source audit.StoredSource, yield func(audit.Row, error) bool) (more bool, err error) {
	chosen, err := r.filterOf(ctx, source)
	if err != nil {
		return false, err
	}
	if len(r.query.Where) > 0 && source.Refilled == 0 {
		// A search leaves no mark in the chunks that it passes over, so it goes on behind the rows that it has read twice.
		chosen.after = max(chosen.after, r.seen[source.ID][0])
	}
	for stored, err := range chosen.Rows(ctx, chosen.after, chosen.last) {
		if err != nil {
			return false, err
		}
		if r.progress.Has(stored) {
			continue
		}
		row, picked, err := chosen.pick(ctx, stored)
		if err != nil {
			return false, err
		}
		if r.progress.Add(stored); picked && !yield(row, nil) {
			return false, nil
		}
	}
	return true, nil
}
