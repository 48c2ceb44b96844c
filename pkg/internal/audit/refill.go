package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// revisionsApart is the gap between two links above which reading all that lies between costs more than a second scan.
const revisionsApart = 50

// place names a change within its source.
type place struct {
	stream   string
	position int64
}

// refill returns the writes that put back those of a shipment's repeats that have been removed from the master.
// A row goes back under its old ordinal, and only if it hashes as its link says, so every digest holds again.
// What retention has deleted stays deleted.
func (s *sourceFiling) refill(ctx context.Context, p shipment) ([]parley.Op, error) {
	if len(p.Changes) == 0 {
		return nil, nil
	}
	l, err := s.ledgerOf(ctx, p.Stream)
	if err != nil {
		return nil, err
	}
	repeats, revisions := map[place][]Change{}, map[int64]bool{}
	for _, change := range p.Changes {
		revision, err := l.revisionOf(ctx, s.tables, change.Position, change.Fingerprint)
		if err != nil {
			return nil, err
		}
		if at := (place{p.Stream.Name, change.Position}); revision > 0 {
			repeats[at], revisions[revision] = append(repeats[at], change), true
		}
	}
	if len(repeats) == 0 {
		return nil, nil
	}
	removed, err := s.findRemoved(ctx, slices.Sorted(maps.Keys(revisions)), repeats)
	if err != nil {
		return nil, err
	}
	var restored []entry
	for _, row := range removed {
		e, err := s.matchRemoved(ctx, row, repeats[place{row.stream, row.position}])
		if err != nil {
			return nil, err
		}
		if e != nil {
			restored = append(restored, *e)
		}
	}
	return s.refillWrites(restored), nil
}

// findRemoved lists, by ordinal, the rows at the repeats' places that the links of those revisions list and no chunk has.
func (s *sourceFiling) findRemoved(ctx context.Context, revisions []int64, repeats map[place][]Change) ([]listedRow, error) {
	control, err := readControl(ctx, s.tables, s.head.ID)
	if err != nil {
		return nil, err
	}
	all, err := listSeries(ctx, s.tables, s.head.ID)
	var removed []listedRow
	for err == nil && len(revisions) > 0 {
		near := 1
		for near < len(revisions) && revisions[near]-revisions[near-1] <= revisionsApart {
			near++
		}
		var found []listedRow
		found, err = s.removedWithin(ctx, all, Span{revisions[0], revisions[near-1]}, func(row listedRow) bool {
			return row.ordinal > control.Value.Cut.Count && repeats[place{row.stream, row.position}] != nil
		})
		removed, revisions = append(removed, found...), revisions[near:]
	}
	return removed, err
}

func (s *sourceFiling) removedWithin(
	ctx context.Context, all []items.Item[series], revisions Span, wanted func(listedRow) bool,
) ([]listedRow, error) {
	var rows []listedRow
	var from string
	bounds := parley.Filter{From: Sortable(revisions.From), To: Sortable(revisions.To + 1), Limit: 200}
	for item, err := range linkItems.List(ctx, s.tables, linksPart+s.head.ID, bounds) {
		if err != nil {
			return nil, skipDamagedItem(err)
		}
		rows = append(rows, slices.DeleteFunc(item.Value.listed(), func(row listedRow) bool { return !wanted(row) })...)
		from = min(cmp.Or(from, item.Value.From), item.Value.From)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	present := map[int64]bool{}
	within := &scan{
		tables: s.tables, series: all, after: rows[0].ordinal - 1, last: rows[len(rows)-1].ordinal, bounds: fromChunk(from),
		// A damaged chunk may yet be restored, so nothing is refilled until it is deleted.
		damaged: func(err error) error { return cmp.Or(skipDamaged(err), items.ErrDamaged) },
	}
	for row, err := range within.rows(ctx) {
		if err != nil {
			return nil, skipDamagedItem(err)
		}
		present[row.Ordinal] = true
	}
	return slices.DeleteFunc(rows, func(row listedRow) bool { return present[row.ordinal] }), nil
}

// matchRemoved returns the change that is the removed row, if any is.
func (s *sourceFiling) matchRemoved(ctx context.Context, row listedRow, changes []Change) (*entry, error) {
	for _, change := range changes {
		// A child of the first release shipped the same change without its details.
		bare := change
		_, bare.Origin = splitOrigin(change.Origin)
		for _, form := range []Change{change, bare} {
			e := &entry{Change: form, Ordinal: row.ordinal, Stream: row.stream}
			if hash, _, err := s.hasher.hashStored(ctx, s.tables, s.head.ID, e); err != nil || hintOf(hash) == row.hint {
				return e, err
			}
		}
	}
	return nil, nil
}

// refillWrites gives the rows series of their own, since a table's first series must stay in the order of its ordinals.
func (s *sourceFiling) refillWrites(restored []entry) []parley.Op {
	if len(restored) == 0 {
		return nil
	}
	head, tables := s.head, map[string]*seriesFiling{}
	for _, e := range restored {
		table := tables[e.Table]
		if table == nil {
			key := items.Key{Part: tablesPart + head.ID, ID: idOf(head.ID, e.Table, head.Revision)}
			table = &seriesFiling{item: items.Item[series]{Key: key, Value: series{Table: e.Table, Refilled: &Span{From: e.Ordinal}}}, changed: true}
			tables[e.Table] = table
		}
		table.item.Value.Refilled.To = e.Ordinal
		table.add(&e, max(table.highWater, e.Time), head.Value.LastHeard)
	}
	head.Value.Refilled += int64(len(restored))
	ops := []parley.Op{sourceItems.Put(&head)}
	for _, table := range tables {
		ops = append(ops, table.writes()...)
	}
	return ops
}

// refillPiece puts back a piece that a stored row has lost. Verification shows whether it was the right one.
func (s *sourceFiling) refillPiece(ctx context.Context, p shipment, key items.Key, revision int64) error {
	if revision == thisCommit {
		return nil
	}
	stored, err := pieceItems.Get(ctx, s.tables, key)
	if err != nil || stored.Revision > 0 {
		return skipDamagedItem(err)
	}
	control, err := readControl(ctx, s.tables, s.head.ID)
	if err != nil {
		return err
	}
	item, err := linkItems.Get(ctx, s.tables, items.Key{Part: linksPart + s.head.ID, ID: Sortable(revision)})
	if slices.ContainsFunc(item.Value.listed(), func(row listedRow) bool {
		return row.stream == p.Stream.Name && row.position == p.Piece.Position && !row.incomplete && row.ordinal > control.Value.Cut.Count
	}) {
		s.pieces[key] = p.Piece.Bytes
	}
	return skipDamagedItem(err)
}

// rebuildHead returns the write that puts back a removed head, if the source has links to make it from.
// Without it the source would store under ids that are taken, and so never again.
func rebuildHead(ctx context.Context, tables items.Tables, head items.Item[source]) ([]parley.Op, error) {
	for item, err := range linksAfter(ctx, tables, head.ID, chainPlace{}) {
		if err != nil {
			return nil, err
		}
		head.Value.Chain, head.Value.Changes = chainPlace{item.Value.head(), item.ID}, item.Value.Count
		head.Value.HighWater, head.Value.LastHeard = item.Value.Received, item.Value.Received
	}
	if head.Value.Chain.Link == "" {
		return nil, nil
	}
	head.Revision, _ = strconv.ParseInt(head.Value.Chain.Link, 10, 64) // a link's id is a revision
	op := sourceItems.Put(&head)
	op.Put.If = &parley.Condition{Absent: true}
	return []parley.Op{op}, nil
}
