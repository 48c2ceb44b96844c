package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// problemsPerSource keeps a verdict readable. The first says that the source is damaged; the rest only say where.
const problemsPerSource = 100

// verifier walks one source's links and rows side by side.
type verifier struct {
	Verdict
	tables items.Tables
	head   items.Item[source]
	cut    chainPlace
	// signed are the digests' heads that the walk has yet to reach, lowest first.
	signed []signedHead
	hasher rowHasher

	indexes indexCheck
	nextRow func() (scanned, error, bool)
	// waiting is a row that has been read and belongs to a later link.
	waiting *listedRow
	hash    proof.Hash
	// chunkID is that of the waiting row, unless it was refilled. Reads that start at a link look no further back than from.
	chunkID, from string
	// last is the row that the chain is known to have reached.
	last listedRow
}

func verifySource(ctx context.Context, tables items.Tables, key items.Key, signed []signedHead) (Verdict, error) {
	v := &verifier{tables: tables, signed: slices.SortedFunc(slices.Values(signed), func(a, b signedHead) int {
		return cmp.Compare(a.Count, b.Count)
	})}
	err := v.open(ctx, key)
	if err == nil {
		err = v.walk(ctx)
	}
	err = v.noteDamage(err)
	return v.Verdict, err
}

// noteDamage makes a problem of a damaged item, and returns any other error.
func (v *verifier) noteDamage(err error) error {
	if !errors.Is(err, items.ErrDamaged) {
		return err
	}
	v.note(Problem{Kind: ChainBroken, Message: refuse.MessageOf(err)})
	return nil
}

func (v *verifier) open(ctx context.Context, key items.Key) (err error) {
	// The cut is read before the head, so that it cannot lie beyond it.
	c, controlErr := readControl(ctx, v.tables, key.ID)
	v.head, err = sourceItems.Get(ctx, v.tables, key)
	v.head.Key = key
	v.SourceHead, v.Refilled = sourceHeadOf(v.head), v.head.Value.Refilled
	if key != journalKey {
		v.cut, v.Expired = c.Value.Cut, c.Value.Cut.Count
	}
	if v.head.Revision == 0 && len(v.signed) > 0 {
		v.SourceHead, v.Head = v.signed[0].SourceHead, proof.Start(key.ID)
	}
	if err = cmp.Or(err, controlErr); err == nil && keyOf(v.SourceHead) != key {
		v.note(Problem{Kind: RowChanged, Message: "its rows are filed under another sender or source than the one that shipped them"})
	}
	return err
}

func (v *verifier) walk(ctx context.Context) error {
	all, err := listSeries(ctx, v.tables, v.head.ID)
	if err != nil {
		return err
	}
	rows := &scan{tables: v.tables, series: all, after: v.cut.Count, last: math.MaxInt64, damaged: func(err error) error {
		v.note(Problem{Kind: ChainBroken, Message: refuse.MessageOf(err)})
		return nil
	}}
	var stop func()
	v.nextRow, stop = iter.Pull2(rows.rows(ctx))
	defer stop()
	v.indexes.next, stop = iter.Pull2(indexesAfter(ctx, v.tables, v.head.ID, v.cut.Count, parley.Filter{}))
	defer stop()
	chain, cutFound := proof.Start(v.head.ID), v.cut.Count == 0
	v.checkSigned(chain)
	for item, err := range linksAfter(ctx, v.tables, v.head.ID, chainPlace{}) {
		if err != nil {
			return err
		}
		if item.ID > v.head.Value.Chain.Link {
			break // it was stored after the head was read
		}
		if chain, err = v.checkLink(ctx, chain, item.Value); err != nil {
			return err
		}
		cutFound = cutFound || chain == v.cut.Head
	}
	if !cutFound {
		v.note(Problem{Kind: ChainBroken, Message: fmt.Sprintf("the rows up to %d are marked as expired, and no link ends there", v.cut.Count)})
	}
	v.checkEnd(chain)
	return v.checkSurplus(ctx)
}

// checkSurplus looks at the row behind the last link. It is in order only if the source has stored more meanwhile.
func (v *verifier) checkSurplus(ctx context.Context) error {
	if err := v.readRow(ctx); err != nil || v.waiting == nil || !v.head.Value.chained() {
		return err
	}
	now, err := sourceItems.Get(ctx, v.tables, v.head.Key)
	if err == nil && v.waiting.ordinal > now.Value.Chain.Count {
		v.noteRow(RowInserted, *v.waiting)
	}
	return err
}

// checkLink returns the head to go on from, which is the link's own so that one break is reported once.
func (v *verifier) checkLink(ctx context.Context, before proof.Head, l link) (proof.Head, error) {
	if before.Then(l.Step) != l.head() || l.Count <= before.Count {
		v.note(Problem{Kind: ChainBroken, Message: fmt.Sprintf(
			"the proof of rows %d to %d has been changed or removed%s", before.Count+1, l.Count, v.afterLast())})
	}
	defer v.checkSigned(l.head())
	if v.from = max(v.from, l.From); l.Count <= v.cut.Count {
		return l.head(), nil
	}
	var root proof.Root
	var found []listedRow
	for {
		if err := v.readRow(ctx); err != nil {
			return before, err
		}
		if v.waiting == nil || v.waiting.ordinal > l.Count {
			break
		}
		root.Add(v.waiting.ordinal, v.hash)
		if v.chunkID != "" && v.chunkID < v.from {
			v.noteRow(RowHidden, *v.waiting)
		}
		found, v.waiting = append(found, *v.waiting), nil
	}
	if v.Rows += int64(len(found)); len(found) > 0 {
		v.last = found[len(found)-1]
	}
	if root.Sum() != l.Root && !v.nameDifferences(l.listed(), found) {
		v.note(Problem{Kind: RowChanged, Message: fmt.Sprintf(
			"some of rows %d to %d have been changed, with the list that would say which%s", before.Count+1, l.Count, describeEnds(found))})
	}
	return l.head(), nil
}

// readRow makes the next row wait, if none does and there is one.
func (v *verifier) readRow(ctx context.Context) error {
	if v.waiting != nil {
		return nil
	}
	row, err, ok := v.nextRow()
	if err != nil || !ok {
		return err
	}
	var lacksPieces bool
	if v.hash, lacksPieces, err = v.hasher.hashStored(ctx, v.tables, v.head.ID, row.entry); err != nil {
		return err
	}
	if lacksPieces && !row.Incomplete {
		for _, err := range pieceItems.List(ctx, v.tables, row.piecesPart(v.head.ID), parley.Filter{}) {
			if err := v.noteDamage(err); err != nil {
				return err
			}
		}
	}
	v.waiting = &listedRow{ordinal: row.Ordinal, position: row.Position, stream: row.Stream, hint: hintOf(v.hash)}
	if v.chunkID = ""; row.series.Value.Refilled == nil {
		v.chunkID = row.chunk.ID
	}
	indexed, err := v.indexes.finds(row)
	if err == nil && (!indexed || !isFindable(v.head, row)) {
		v.noteRow(RowHidden, *v.waiting)
	}
	return v.noteDamage(err)
}

// isFindable reports whether a query by table or by time, and the listing of gaps, would come upon the row.
func isFindable(head items.Item[source], row scanned) bool {
	table, held := row.series.Value, row.chunk.Value
	inSeries := row.series.ID == table.name().id(head.ID) || table.Refilled != nil && head.Value.Refilled > 0
	if !table.admits(row.Table) || !inSeries || row.Time < held.Earliest || row.Time > held.Latest {
		return false
	}
	if row.Ordinal < held.First || table.Refilled != nil && !table.Refilled.holds(row.Ordinal) {
		return false
	}
	within := chunksBetween(table, row.Time, row.Time+1)
	return within.From <= row.chunk.ID && row.chunk.ID < within.To
}

// nameDifferences notes each row that is not as the link lists it, and reports whether there was any.
func (v *verifier) nameDifferences(listed, found []listedRow) (named bool) {
	byOrdinal, byHint, present := map[int64]listedRow{}, map[uint64]int64{}, map[uint64]bool{}
	for _, row := range listed {
		byOrdinal[row.ordinal], byHint[row.hint] = row, row.ordinal
	}
	for _, row := range found {
		present[row.hint] = true
	}
	seen, replaced, previous := map[uint64]bool{}, map[int64]bool{}, int64(0)
	for _, row := range found {
		ordinal, isListed := byHint[row.hint]
		original, takesAPlace := byOrdinal[row.ordinal]
		kind := ProblemKind("")
		switch {
		case !isListed && takesAPlace && !present[original.hint] && !replaced[row.ordinal]:
			kind, row, replaced[row.ordinal] = RowChanged, original, true
		case !isListed || seen[row.hint]:
			kind = RowInserted
		case ordinal != row.ordinal || row.ordinal < previous:
			kind = RowReordered
		}
		if seen[row.hint], previous = true, row.ordinal; kind != "" {
			v.noteRow(kind, row)
			named = true
		}
	}
	for _, row := range listed {
		if !present[row.hint] && !replaced[row.ordinal] {
			v.noteRow(RowRemoved, row)
			named = true
		}
	}
	return named
}

// checkSigned holds the chain to each digest that it has now reached.
func (v *verifier) checkSigned(chain proof.Head) {
	for ; len(v.signed) > 0 && v.signed[0].Count <= chain.Count; v.signed = v.signed[1:] {
		signed := v.signed[0]
		if signed.Head == chain {
			v.Witnessed = signed.Count
			continue
		}
		v.note(Problem{Kind: Rewritten, Message: fmt.Sprintf(
			"some of rows %d to %d are not those that the master signed at %s; it has been restored and has stored others since, or rewritten%s",
			v.Witnessed+1, signed.Count, signed.at.Format(time.RFC3339), v.afterLast())})
	}
}

func (v *verifier) checkEnd(chain proof.Head) {
	switch head := v.head.Value; {
	case chain != chainOf(v.head) || head.Changes < chain.Count:
		v.note(Problem{Kind: RowRemoved, Message: fmt.Sprintf(
			"the proof ends at row %d, and the source's head says %d%s", chain.Count, head.Changes, v.afterLast())})
	case !head.chained():
		v.note(Problem{Kind: NotProved, Message: fmt.Sprintf(
			"rows %d to %d are not in the proof yet; %s", chain.Count+1, head.Changes, adoptAdvice)})
	case head.Changes > chain.Count:
		v.note(Problem{Kind: RowInserted, Message: fmt.Sprintf(
			"rows %d to %d are not in the proof%s", chain.Count+1, head.Changes, v.afterLast())})
	}
	if len(v.signed) > 0 {
		highest := v.signed[len(v.signed)-1]
		v.note(Problem{Kind: RolledBack, Stream: v.last.stream, Message: fmt.Sprintf(
			"the master has been rolled back: at %s it signed %s, and it now has %d%s",
			highest.at.Format(time.RFC3339), plural.Of(highest.Count, "row"), chain.Count, v.afterLast())})
	}
}

func (v *verifier) afterLast() string {
	if v.last.stream == "" {
		return ""
	}
	return fmt.Sprintf("; the last row read is at position %d of stream %q", v.last.position, v.last.stream)
}

func describeEnds(rows []listedRow) string {
	if len(rows) == 0 {
		return ""
	}
	first, last := rows[0], rows[len(rows)-1]
	return fmt.Sprintf("; they run from position %d of stream %q to position %d of %q",
		first.position, first.stream, last.position, last.stream)
}

var rowProblems = map[ProblemKind]string{
	RowChanged: "changed", RowRemoved: "removed", RowInserted: "inserted", RowReordered: "moved out of order",
	RowHidden: "hidden from queries by table, time or key",
}

// noteRow joins a row to the last problem if it follows on from it.
func (v *verifier) noteRow(kind ProblemKind, row listedRow) {
	v.Damaged++
	problem := Problem{Kind: kind, Stream: row.stream, Span: Span{row.position, row.position}}
	if n := len(v.Problems) - 1; n >= 0 && v.Problems[n].Kind == kind && v.Problems[n].Stream == row.stream &&
		v.Problems[n].Span.To+1 == row.position {
		problem.Span.From, v.Problems = v.Problems[n].Span.From, v.Problems[:n]
	}
	problem.Message = fmt.Sprintf("the row at position %d of stream %q has been %s", row.position, row.stream, rowProblems[kind])
	if span := problem.Span; span.Count() > 1 {
		problem.Message = fmt.Sprintf("the rows at positions %d to %d of stream %q have been %s",
			span.From, span.To, row.stream, rowProblems[kind])
	}
	v.note(problem)
}

// note always has room for what a digest shows.
func (v *verifier) note(problem Problem) {
	if n := len(v.Problems); n < problemsPerSource || n < 2*problemsPerSource && problem.NeedsDigest() {
		v.Problems = append(v.Problems, problem)
	}
}
