package audit

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// indexedColumns keeps the index of a commit within an item.
const indexedColumns = 3

// commitIndex lets a search by key pass over the chunks of one commit. Its id is the commit's last ordinal.
// Ordinals without an index are read in full, and verification checks each row against its index, so none can hide a row.
type commitIndex struct {
	// It stands for the ordinals after After, up to last.
	After  int64        `cbor:"1,keyasint"`
	Chunks []chunkIndex `cbor:"2,keyasint"`
	last   int64
}

// chunkIndex has the values of some columns, in both images of all of one table's rows in a chunk. Without columns it says nothing.
type chunkIndex struct {
	_         struct{} `cbor:",toarray"`
	Table, ID string
	Columns   []string
	Values    image.Filter
	// Shared is that of the chunk's series.
	Shared int
}

// size is an upper bound on the encoded index.
func (x *commitIndex) size() (size int) {
	const tags = 20
	for _, c := range x.Chunks {
		size += tags + len(c.Table) + len(c.ID) + listedBytes(c.Columns...) + len(c.Values)
	}
	return size
}

// isSearchable is false for a row that a search selects whatever its inline images say.
func isSearchable(e *entry) bool { return e.Large == nil && !e.Op.Empties() }

func indexChunk(id string, shared int, entries []*entry) []chunkIndex {
	byTable := map[string][]*entry{}
	for _, e := range entries {
		byTable[e.Table] = append(byTable[e.Table], e)
	}
	var indexes []chunkIndex
	for _, table := range slices.Sorted(maps.Keys(byTable)) {
		index, rows := chunkIndex{Table: table, ID: id, Shared: shared}, byTable[table]
		if !slices.ContainsFunc(rows, func(e *entry) bool { return !isSearchable(e) }) {
			index.Columns = likelyKey(rows[0].Change)
			hashes := make([]uint64, 0, 2*len(rows))
			for _, e := range rows {
				hashes = index.appendHashes(hashes, e)
			}
			index.Values = image.NewFilter(hashes)
		}
		indexes = append(indexes, index)
	}
	return indexes
}

// likelyKey is the change's key or, if it names none, its first column and one called id.
func likelyKey(c Change) []string {
	details, _ := splitOrigin(c.Origin)
	names := image.Parse(details.Key).Names()
	if len(names) == 0 {
		for i, name := range slices.Concat(image.Parse(c.After), image.Parse(c.Before)).Names() {
			if i == 0 || len(names) == 1 && strings.EqualFold(name, "id") && !strings.EqualFold(names[0], "id") {
				names = append(names, name)
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return len(name) > nameBytes || !utf8.ValidString(name) })
	return names[:min(len(names), indexedColumns)]
}

func (c *chunkIndex) place(column string) int {
	return slices.IndexFunc(c.Columns, func(name string) bool { return strings.EqualFold(name, column) })
}

func (c *chunkIndex) appendHashes(hashes []uint64, e *entry) []uint64 {
	for _, text := range [][]byte{e.Before, e.After} {
		image.Visit(text, func(column image.Column) {
			for i, name := range c.Columns {
				if bytes.EqualFold([]byte(name), column.Name) {
					hashes = append(hashes, image.HashOf(column.Value, i))
					break
				}
			}
		})
	}
	return hashes
}

// mayMeet is false only if no row of the chunk meets the conditions.
func (c *chunkIndex) mayMeet(conditions []image.Condition) bool {
	return !slices.ContainsFunc(conditions, func(condition image.Condition) bool {
		at := c.place(condition.Column)
		return at >= 0 && !slices.ContainsFunc(condition.Terms, func(term image.Term) bool { return c.Values.MayHave(term.Hash(at)) })
	})
}

// leadsTo reports whether every search that selects the row would read its chunk.
func (x *commitIndex) leadsTo(row scanned) bool {
	return slices.ContainsFunc(x.Chunks, func(c chunkIndex) bool {
		if c.Table != row.Table || c.ID != row.chunk.ID || c.Shared != row.series.Value.Shared {
			return false
		}
		return len(c.Columns) == 0 || isSearchable(row.entry) &&
			!slices.ContainsFunc(c.appendHashes(nil, row.entry), func(hash uint64) bool { return !c.Values.MayHave(hash) })
	})
}

// indexesAfter lists a source's indexes that end after an ordinal, each cut to start where the last one ended.
// It passes over one that cannot be unpacked, whose ordinals then have none.
func indexesAfter(
	ctx context.Context, tables items.Tables, sourceID string, after int64, bounds parley.Filter,
) iter.Seq2[*commitIndex, error] {
	return func(yield func(*commitIndex, error) bool) {
		bounds.From, bounds.Limit = Sortable(after+1), 1000
		for item, err := range indexItems.List(ctx, tables, indexPart+sourceID, bounds) {
			if err != nil {
				yield(nil, err)
				return
			}
			var index commitIndex
			last, _ := strconv.ParseInt(item.ID, 10, 64) // 0 for what is no number
			if last <= after || item.ID != Sortable(last) || items.Unpack("an index", item.Value, &index) != nil {
				continue
			}
			index.After, index.last, after = min(max(index.After, after), last), last, last
			if !yield(&index, nil) {
				return
			}
		}
	}
}

// indexCheck walks a source's indexes beside its rows.
type indexCheck struct {
	next    func() (*commitIndex, error, bool)
	current *commitIndex
	ended   bool
}

// finds reports whether a search by key would come upon the row.
func (c *indexCheck) finds(row scanned) (bool, error) {
	for !c.ended && (c.current == nil || c.current.last < row.Ordinal) {
		index, err, more := c.next()
		if c.current, c.ended = index, !more || err != nil; err != nil {
			return false, err
		}
	}
	return c.ended || row.Ordinal <= c.current.After || row.series.Value.Refilled != nil || c.current.leadsTo(row), nil
}

// sweepIndexes deletes the source's indexes that lie wholly behind the cut.
func (s *sweep) sweepIndexes(ctx context.Context, cut int64) (clean bool, err error) {
	if cut == 0 {
		return true, nil
	}
	bounds := parley.Filter{To: Sortable(cut + 1), Limit: commitItems}
	for item, err := range indexItems.ListForRemoval(ctx, s.tables, indexPart+s.Source, bounds) {
		if err != nil || len(s.ops) >= commitItems {
			return false, err
		}
		s.ops = append(s.ops, indexItems.Remove(item.Key))
	}
	return true, nil
}
