package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// The first release stored rows without a chain. They are adopted into it once, as they then stand, a link at a time.
// A source stores nothing new until that is done.
const (
	adoptedBytes = 32 << 20
	adoptedPages = 40
	// adoptedWithin bounds how far apart the rows of one link have arrived, since retention deletes them together.
	adoptedWithin = time.Hour
)

// Adopt takes all rows that the first release stored into the proof, and returns how many sources had any.
// A master also does so by itself, for each source that it hears from.
func Adopt(ctx context.Context, client *parley.Client) (int, error) {
	heads, err := listSources(ctx, client, "", "")
	if heads = slices.DeleteFunc(heads, func(head items.Item[source]) bool { return head.Value.chained() }); len(heads) == 0 {
		return 0, err
	}
	by, err := callerOf(ctx, client)
	for _, head := range heads {
		for err == nil && !head.Value.chained() {
			err = commitRetrying(ctx, client, func() (_ []parley.Op, err error) {
				if head, err = sourceItems.Get(ctx, client, head.Key); err != nil || head.Value.chained() {
					return nil, err
				}
				return adoptStep(ctx, client, head, by.Time)
			})
		}
	}
	return len(heads), err
}

// adoptStep returns the writes that take a source's next rows into its chain.
func adoptStep(ctx context.Context, tables items.Tables, head items.Item[source], now time.Time) ([]parley.Op, error) {
	if head.Value.Chain.Link == "" {
		head.Value.AdoptTo = head.Value.Changes
		if found, err := findChainEnd(ctx, tables, &head); found || err != nil {
			return []parley.Op{sourceItems.Put(&head)}, err
		}
	}
	a := adoption{tables: tables, head: head, ledgers: map[string]*ledger{}, count: head.Value.AdoptTo}
	if err := a.read(ctx); err != nil {
		return nil, err
	}
	ops := []parley.Op{a.link.finish(&a.head, a.count, cmp.Or(a.received, head.Value.LastHeard)), sourceItems.Put(&a.head)}
	for _, l := range a.ledgers {
		ops = append(ops, l.writes(a.head.Revision)...)
	}
	if !a.head.Value.chained() {
		return ops, nil
	}
	record := recordOf(head, ActionAdopt, Caller{Time: now})
	record.Through = a.count
	record.Detail = fmt.Sprintf("the rows up to %d, stored without a proof, were taken into it as they stood", a.count)
	recorded, err := journal(ctx, tables, record)
	return append(ops, recorded...), err
}

// findChainEnd puts back a head's place in its chain, which a build of the first release drops when it rewrites the head.
func findChainEnd(ctx context.Context, tables items.Tables, head *items.Item[source]) (found bool, err error) {
	for item, err := range linksAfter(ctx, tables, head.ID, head.Value.Chain) {
		if err != nil {
			return false, err
		}
		head.Value.Chain, found = chainPlace{item.Value.head(), item.ID}, true
	}
	return found, nil
}

type adoption struct {
	tables  items.Tables
	head    items.Item[source]
	link    linkBuilder
	hasher  rowHasher
	ledgers map[string]*ledger
	// count is the ordinal at which the link ends.
	count, received, firstReceived, bytes int64
}

func (a *adoption) read(ctx context.Context) error {
	all, err := listSeries(ctx, a.tables, a.head.ID)
	if err != nil {
		return err
	}
	s := &scan{
		tables: a.tables, series: all, after: a.head.Value.Chain.Count, last: a.count,
		bounds: fromChunk(a.head.Value.AdoptFrom), damaged: skipDamaged,
	}
	a.head.Value.AdoptFrom = ""
	for row, err := range s.rows(ctx) {
		if err != nil {
			return err
		}
		if a.isFull(row) {
			a.count, a.head.Value.AdoptFrom = row.Ordinal-1, s.leastOpenChunk()
			a.link.noteChunk(a.head.Value.AdoptFrom)
			return nil
		}
		if err := a.add(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

func (a *adoption) isFull(next scanned) bool {
	pages := 0
	for _, l := range a.ledgers {
		pages += len(l.added)
	}
	return a.link.rows() > 0 && (a.link.rows() == rowsPerLink || a.bytes > adoptedBytes || pages >= adoptedPages ||
		next.chunk.Value.Received-a.firstReceived > adoptedWithin.Microseconds())
}

func (a *adoption) add(ctx context.Context, row scanned) error {
	hash, incomplete, err := a.hasher.hashStored(ctx, a.tables, a.head.ID, row.entry)
	if err != nil {
		return err
	}
	if a.ledgers[row.Stream] == nil {
		l, err := openLedger(ctx, a.tables, a.head.ID, Stream{Name: row.Stream})
		if err == nil && l.coverage.Revision == 0 {
			l, err = openLedger(ctx, a.tables, a.head.ID, Stream{Name: row.Stream, Timed: true})
		}
		if err != nil {
			return err
		}
		a.ledgers[row.Stream] = l
	}
	// Noting the mark again points the ledger at this link, where a refill looks for the row.
	a.ledgers[row.Stream].note(row.entry)
	a.link.add(row.entry, hash, incomplete)
	a.link.noteChunk(row.chunk.ID)
	a.received, a.firstReceived = max(a.received, row.chunk.Value.Received), cmp.Or(a.firstReceived, row.chunk.Value.Received)
	a.bytes += int64(row.size()) + cmp.Or(row.Large, &Large{}).total()
	return nil
}

// leastOpenChunk is where a later scan must start to find all rows that this one has not got past.
func (s *scan) leastOpenChunk() string {
	var least string
	for _, c := range s.open {
		id := c.current.ID
		if len(c.entries) == 0 {
			id = c.waiting[0].ID
		}
		least = min(cmp.Or(least, id), id)
	}
	return least
}
