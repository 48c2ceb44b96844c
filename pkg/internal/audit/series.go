package audit

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math/bits"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// chunkBytes leaves an item room for base64, should the changes not compress at all.
	chunkBytes = 240 << 10
	// ownSeries is the most tables that get chunks of their own in one commit. With a chunk for each of many tables,
	// a commit would hold few rows, and a chunk one or two.
	ownSeries = 8
	// sharedWays is how many series the others are spread over, so that a query for one reads only a part of them.
	sharedWays = 4
	// seriesPerCommit counts the busy tables', the shared ones, and those of the gap and ddl rows, which never share one.
	seriesPerCommit = ownSeries - 1 + sharedWays + 2
	// sharedNameBytes bounds the names in a shared series' item, and so those of one commit.
	sharedNameBytes = 32 << 10
)

// seriesName is a table, or the number of a shared series.
type seriesName struct {
	table  string
	shared int
}

func (n seriesName) id(sourceID string) string {
	if n.shared > 0 {
		return idOf(sourceID, "", n.shared)
	}
	return idOf(sourceID, n.table)
}

func (n seriesName) String() string {
	if n.shared > 0 {
		return fmt.Sprintf("shared series %d", n.shared)
	}
	return fmt.Sprintf("table %q", n.table)
}

func nameSeries(table string, shared int) seriesName {
	if shared > 0 {
		return seriesName{shared: shared}
	}
	return seriesName{table: table}
}

func (s series) name() seriesName { return nameSeries(s.Table, s.Shared) }

// tables are those whose rows the series may have, in order.
func (s series) tables() []string {
	if s.Shared > 0 {
		return s.Tables
	}
	return []string{s.Table}
}

// admits reports whether those who look for a table's rows read the series.
func (s series) admits(table string) bool {
	if s.Shared == 0 {
		return table == s.Table
	}
	_, listed := slices.BinarySearch(s.Tables, table)
	return listed && noteOps[table] == ""
}

// Format makes the first release refuse a shared series. It would pass over it, and answer a query by table with too few rows.
func (s series) Format() int {
	if s.Shared > 0 {
		return 2
	}
	return 1
}

func listedBytes(tables ...string) (size int) {
	const punctuation = 3
	for _, table := range tables {
		size += len(table) + punctuation
	}
	return size
}

// newRow is a row that waits for its chunk, with its source's high-water time and the time of its arrival.
type newRow struct {
	entry
	highWater, received int64
}

// fileRows cuts the commit's rows into chunks.
func (s *sourceFiling) fileRows(ctx context.Context) ([]*seriesFiling, error) {
	counts := map[string]int{}
	for i := range s.rows {
		counts[s.rows[i].Table]++
	}
	all := slices.Sorted(maps.Keys(counts))
	sharing := slices.DeleteFunc(slices.Clone(all), func(table string) bool { return noteOps[table] != "" })
	if len(sharing) <= ownSeries {
		sharing = nil
	}
	// A busy table stays apart, so that a query for a quiet one need not read it.
	sharing = slices.DeleteFunc(sharing, func(table string) bool { return counts[table]*ownSeries > len(s.rows) })
	var filings []*seriesFiling
	byTable := map[string]*seriesFiling{}
	for way := range sharedWays {
		tables := slices.DeleteFunc(slices.Clone(sharing), func(table string) bool { return wayOf(table) != way })
		if len(tables) == 0 {
			continue
		}
		shared, err := s.openShared(ctx, way, tables)
		if err != nil {
			return nil, err
		}
		filings = append(filings, shared)
		for _, table := range tables {
			byTable[table] = shared
		}
	}
	for _, table := range all {
		if byTable[table] != nil {
			continue
		}
		own, err := s.openSeries(ctx, seriesName{table: table})
		if err != nil {
			return nil, err
		}
		own.entries = make([]*entry, 0, counts[table])
		filings, byTable[table] = append(filings, own), own
	}
	for i := range s.rows {
		row := &s.rows[i]
		byTable[row.Table].add(&row.entry, row.highWater, row.received)
	}
	return filings, nil
}

func wayOf(table string) int { return int(crc32.ChecksumIEEE([]byte(table)) % sharedWays) }

func (s *sourceFiling) openSeries(ctx context.Context, name seriesName) (*seriesFiling, error) {
	item, err := seriesItems.Get(ctx, s.tables, items.Key{Part: tablesPart + s.head.ID, ID: name.id(s.head.ID)})
	item.Value.Table, item.Value.Shared = name.table, name.shared
	return &seriesFiling{item: item, changed: item.Revision == 0}, err
}

// openShared goes on to the next round of shared series if the latest has no room for the tables' names.
func (s *sourceFiling) openShared(ctx context.Context, way int, tables []string) (*seriesFiling, error) {
	head := &s.head.Value
	for ; ; head.SharedRound++ {
		shared, err := s.openSeries(ctx, seriesName{shared: 1 + way + sharedWays*max(0, head.SharedRound)})
		if err != nil {
			return nil, err
		}
		listed := &shared.item.Value.Tables
		joined := slices.Concat(*listed, tables)
		slices.Sort(joined)
		if joined = slices.Compact(joined); len(*listed) == 0 || listedBytes(joined...) <= sharedNameBytes {
			*listed, shared.changed = joined, !slices.Equal(*listed, joined)
			return shared, nil
		}
	}
}

// seriesFiling cuts the rows that one commit adds to a series into chunks.
type seriesFiling struct {
	item    items.Item[series]
	changed bool
	closed  []parley.Op
	indexes []chunkIndex
	firstID string
	// The chunk that is being filled, and the source's high-water time at its last change.
	open      chunk
	entries   []*entry
	bytes     int
	highWater int64
}

func (s *seriesFiling) add(e *entry, highWater, received int64) {
	size := e.size() + len(e.Stream)
	if s.bytes+size > chunkBytes {
		s.closeChunk()
	}
	if len(s.entries) == 0 {
		s.open = chunk{First: e.Ordinal, Earliest: e.Time}
	}
	s.open.Earliest, s.open.Latest, s.open.Received = min(s.open.Earliest, e.Time), max(s.open.Latest, e.Time), received
	s.entries, s.bytes, s.highWater = append(s.entries, e), s.bytes+size, highWater
}

func (s *seriesFiling) closeChunk() {
	s.widen(&s.item.Value.Behind, s.highWater-s.open.Earliest)
	s.widen(&s.item.Value.Ahead, s.open.Latest-s.highWater)
	id := Sortable(s.highWater) + "-" + Sortable(s.open.First)
	s.indexes = append(s.indexes, indexChunk(id, s.item.Value.Shared, s.entries)...)
	s.open.Entries, s.entries, s.bytes = items.Pack(codec.ListOf(s.entries, entryFields)), s.entries[:0], 0
	s.closed, s.firstID = append(s.closed, chunkItems.Add(items.Key{Part: changesPart + s.item.ID, ID: id}, s.open)), cmp.Or(s.firstID, id)
}

// widen rounds up to a power of two, so that the series' item is seldom rewritten.
func (s *seriesFiling) widen(margin *int64, needed int64) {
	if needed > *margin {
		*margin, s.changed = 1<<max(20, bits.Len64(uint64(needed))), true
	}
}

func (s *seriesFiling) writes() []parley.Op {
	if s.closeChunk(); s.changed {
		return append(s.closed, seriesItems.Put(&s.item))
	}
	return s.closed
}
