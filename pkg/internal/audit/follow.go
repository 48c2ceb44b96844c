package audit

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
)

// ChainPlace is a head of a source's chain, with what it takes to go on from there.
type ChainPlace = chainPlace

// ChainStart is the place before a source's first row.
func ChainStart(owner proof.SourceHead) ChainPlace {
	return ChainPlace{Head: proof.Start(keyOf(owner).ID)}
}

// ErrChainBroken means that a source's links do not lead from one head to another.
var ErrChainBroken = errors.New("the master's proof is broken")

// ChainLink is a step of a source's chain, with its rows.
type ChainLink struct {
	proof.Step
	End ChainPlace
	// Expired is set if retention has deleted the rows, and Damaged if they do not hash to the root. Rows then yields none.
	Expired, Damaged bool
	Rows             iter.Seq2[FlatRow, error]
}

// linksUpTo yields the links from a place to a head, and ends in ErrChainBroken if they do not lead there.
func linksUpTo(ctx context.Context, tables items.Tables, from ChainPlace, to proof.SourceHead) iter.Seq2[items.Item[link], error] {
	return func(yield func(items.Item[link], error) bool) {
		at := from.Head
		if at == to.Head {
			return
		}
		for item, err := range linksAfter(ctx, tables, keyOf(to).ID, from) {
			if skipDamagedItem(err) != nil {
				yield(item, err)
				return
			}
			next := at.Then(item.Value.Step)
			if err != nil || next != item.Value.head() || next.Count <= at.Count || next.Count >= to.Count && next != to.Head {
				break
			}
			if at = next; !yield(item, nil) || at == to.Head {
				return
			}
		}
		yield(items.Item[link]{}, fmt.Errorf("%w after row %d", ErrChainBroken, at.Count))
	}
}

// ChainHas reports whether a source's chain still passes through a place, and from there through a head that was signed earlier.
func ChainHas(ctx context.Context, tables items.Tables, place ChainPlace, signed proof.SourceHead) (bool, error) {
	if place.Link != "" {
		item, err := linkItems.Get(ctx, tables, items.Key{Part: linksPart + keyOf(signed).ID, ID: place.Link})
		if err != nil || item.Value.head() != place.Head {
			return false, err
		}
	}
	for _, err := range linksUpTo(ctx, tables, place, signed) {
		if errors.Is(err, ErrChainBroken) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// FollowChain yields a source's links from a place up to a signed head. No row is yielded before it has been held to its link.
// It stops after an error.
func FollowChain(ctx context.Context, tables items.Tables, from ChainPlace, to proof.SourceHead) iter.Seq2[ChainLink, error] {
	return func(yield func(ChainLink, error) bool) {
		f := &follower{tables: tables, owner: to, id: keyOf(to).ID, after: from.Count, stop: func() {}}
		defer func() { f.stop() }()
		for item, err := range linksUpTo(ctx, tables, from, to) {
			var next ChainLink
			if err == nil {
				next, err = f.read(ctx, item)
			}
			if !yield(next, err) || err != nil {
				return
			}
			f.after = next.Count
		}
	}
}

// follower reads one source's rows a link at a time.
type follower struct {
	tables     items.Tables
	owner      proof.SourceHead
	id         string
	after, cut int64
	hasher     rowHasher

	next func() (scanned, error, bool)
	stop func()
	// waiting has been read, and belongs to a later link.
	waiting *entry
}

func (f *follower) read(ctx context.Context, item items.Item[link]) (ChainLink, error) {
	l := item.Value
	result := ChainLink{Step: l.Step, End: ChainPlace{l.head(), item.ID}, Rows: f.flatten(ctx, nil)}
	// Retention may have moved its cut meanwhile, and DynamoDB can show half a commit. Damage shows in a new scan too.
	for range 2 {
		if f.next == nil && l.Count > f.cut {
			if err := f.open(ctx, l.From); err != nil {
				return result, err
			}
		}
		if result.Expired = l.Count <= f.cut; result.Expired {
			return result, nil
		}
		rows, root, err := f.rowsUpTo(ctx, l.Count)
		if err != nil || root == l.Root {
			result.Rows = f.flatten(ctx, rows)
			return result, err
		}
		f.next = nil
	}
	result.Damaged = true
	return result, nil
}

func (f *follower) open(ctx context.Context, firstChunk string) error {
	f.stop()
	c, err := readControl(ctx, f.tables, f.id)
	if f.cut, f.waiting = c.Value.Cut.Count, nil; err != nil || f.after < f.cut {
		return err
	}
	all, err := listSeries(ctx, f.tables, f.id)
	s := &scan{tables: f.tables, series: all, after: f.after, last: f.owner.Count, bounds: fromChunk(firstChunk), damaged: skipDamaged}
	f.next, f.stop = iter.Pull2(s.rows(ctx))
	return err
}

// rowsUpTo keeps no large documents, of which a link may have any amount.
func (f *follower) rowsUpTo(ctx context.Context, last int64) (rows []storedRow, _ proof.Hash, err error) {
	var root proof.Root
	for f.next != nil {
		if f.waiting == nil {
			row, err, ok := f.next()
			if err != nil || !ok {
				return rows, root.Sum(), err
			}
			f.waiting = new(*row.entry)
		}
		if f.waiting.Ordinal > last {
			break
		}
		row := storedRow{entry: *f.waiting}
		if row.Large != nil && !row.Incomplete {
			if row.pieces, err = sumPieces(ctx, f.tables, f.id, &row.entry, pieceSum{}); err != nil {
				break
			}
		}
		root.Add(row.Ordinal, f.hasher.hash(&row.entry, row.pieces))
		rows, f.waiting = append(rows, row), nil
	}
	return rows, root.Sum(), err
}

func (f *follower) flatten(ctx context.Context, rows []storedRow) iter.Seq2[FlatRow, error] {
	return func(yield func(FlatRow, error) bool) {
		for _, row := range rows {
			if err := f.readLarge(ctx, &row); err != nil {
				yield(FlatRow{}, err)
				return
			}
			if !yield(row.flatten(f.owner), nil) {
				return
			}
		}
	}
}

func (f *follower) readLarge(ctx context.Context, row *storedRow) error {
	if row.pieces == (proof.Hash{}) || row.Large.total() > largestFlatRow {
		return nil
	}
	var sum pieceSum
	whole := make([]byte, 0, row.Large.total())
	_, err := readPieces(ctx, f.tables, f.id, &row.entry, 0, func(piece []byte) { whole, sum = append(whole, piece...), sum.then(piece) })
	if err != nil {
		return err
	}
	if sum.Hash != row.pieces {
		return fmt.Errorf("row %d of source %q was deleted or changed while it was read; try again", row.Ordinal, f.owner.Source)
	}
	before, after := row.Large.Before, row.Large.After
	row.large = [3][]byte{whole[:before], whole[before:][:after], whole[before+after:]}
	return nil
}
