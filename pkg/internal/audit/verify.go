package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// Verdict is what verification has found of one source, or of the journal.
type Verdict struct {
	proof.SourceHead
	// Rows were read and hashed. Expired is the ordinal up to which retention has taken them.
	Rows    int64 `json:"rows"`
	Expired int64 `json:"expired,omitempty"`
	// Adopted is the ordinal up to which rows were stored without a proof, and taken into it later.
	Adopted int64 `json:"adopted,omitempty"`
	// Refilled rows were put back after they had been removed.
	Refilled int64 `json:"refilled,omitempty"`
	// Witnessed is the last ordinal that one of the given digests vouches for.
	Witnessed int64 `json:"witnessed"`
	// Damaged counts the rows that are known to be changed, removed, inserted, moved or hidden. Problems names the first.
	Damaged  int64     `json:"damaged,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is damage to a source's rows. Where it is known which, Stream and Span name them.
type Problem struct {
	Kind    ProblemKind `json:"kind"`
	Stream  string      `json:"stream,omitempty"`
	Span    Span        `json:"positions,omitzero"`
	Message string      `json:"message"`
}

// NeedsDigest reports whether only a digest can show the problem.
func (p Problem) NeedsDigest() bool { return p.Kind == RolledBack || p.Kind == Rewritten }

// ProblemKind is what has happened to rows.
type ProblemKind string

// The kinds of problem.
const (
	RowChanged   ProblemKind = "changed"
	RowRemoved   ProblemKind = "removed"
	RowInserted  ProblemKind = "inserted"
	RowReordered ProblemKind = "reordered"
	// RowHidden is a row that is whole, and that some queries for it would not find.
	RowHidden ProblemKind = "hidden"
	// ChainBroken is damage to the proof itself, or to an item that cannot be read.
	ChainBroken ProblemKind = "broken"
	// NotProved is rows of the first release that have yet to be adopted.
	NotProved ProblemKind = "not_proved"
	// RolledBack and Rewritten are what only a digest can show: the master has fewer rows than it signed, or others.
	RolledBack ProblemKind = "rolled_back"
	Rewritten  ProblemKind = "rewritten"
)

// signedHead is a head from a digest.
type signedHead struct {
	proof.SourceHead
	at time.Time
}

// Verify reads every row, hashes it, and holds the chains to the digests, whose signatures must have been checked.
// The last verdict is the journal's.
func Verify(ctx context.Context, tables items.Tables, digests []proof.Digest) ([]Verdict, error) {
	heads, err := listSources(ctx, tables, "", "")
	if err != nil {
		return nil, err
	}
	var keys []items.Key
	signed := map[items.Key][]signedHead{journalKey: nil}
	for _, head := range heads {
		keys, signed[head.Key] = append(keys, head.Key), nil
	}
	for _, digest := range digests {
		for _, head := range digest.Heads {
			key := keyOf(head)
			if _, listed := signed[key]; !listed {
				keys = append(keys, key)
			}
			signed[key] = append(signed[key], signedHead{head, digest.Time})
		}
	}
	var verdicts []Verdict
	for _, key := range append(keys, journalKey) {
		verdict, err := verifySource(ctx, tables, key, signed[key])
		if err == nil && len(verdict.Problems) > 0 {
			// Retention may have moved its cut meanwhile, and DynamoDB can show half a commit. Damage shows twice.
			verdict, err = verifySource(ctx, tables, key, signed[key])
		}
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, checkCuts(ctx, tables, verdicts)
}

// checkCuts holds each source's cut to the deletions in the journal, which is read after them.
func checkCuts(ctx context.Context, tables items.Tables, verdicts []Verdict) error {
	deleted, adopted := map[items.Key]int64{}, map[items.Key]int64{}
	for record, err := range Journal(ctx, tables) {
		if err != nil && len(verdicts[len(verdicts)-1].Problems) == 0 {
			return err
		}
		key := keyOf(proof.SourceHead{Sender: record.Sender, Unverified: record.Unverified, Source: record.Source})
		if record.Action == ActionDelete {
			deleted[key] = max(deleted[key], record.Through)
		} else {
			adopted[key] = max(adopted[key], record.Through)
		}
	}
	for i := range verdicts {
		v := &verdicts[i]
		v.Adopted = adopted[keyOf(v.SourceHead)]
		if through := deleted[keyOf(v.SourceHead)]; v.Expired > through {
			v.Problems = append(v.Problems, Problem{Kind: RowRemoved, Message: fmt.Sprintf(
				"rows %d to %d are marked as expired, and the journal records no such deletion", through+1, v.Expired)})
		}
	}
	return nil
}

// RecordVerdicts keeps the outcome with each source, where lag and status show it. New damage also goes into the journal.
func RecordVerdicts(ctx context.Context, client *parley.Client, verdicts []Verdict) error {
	by, err := callerOf(ctx, client)
	for i := 0; i < len(verdicts) && err == nil; i++ {
		err = commitRetrying(ctx, client, func() ([]parley.Op, error) { return recordVerdict(ctx, client, verdicts[i], by) })
	}
	return err
}

func recordVerdict(ctx context.Context, tables items.Tables, v Verdict, by Caller) (ops []parley.Op, err error) {
	item, err := readControl(ctx, tables, keyOf(v.SourceHead).ID)
	c := &item.Value
	switch {
	case err != nil || len(v.Problems) == 0 && c.DamageDigest && !v.Journal:
		return nil, err
	case len(v.Problems) == 0:
		c.VerifiedAt, c.Damage = by.Time.UTC(), ""
	case v.Journal:
		// It cannot be trusted to take a record, and has no source that could be acknowledged.
		c.Damage = v.Problems[0].Message
	case c.Damage != v.Problems[0].Message:
		c.Damage = v.Problems[0].Message
		record := newRecord(ActionDamage, by)
		record.Sender, record.Unverified, record.Source, record.Detail = v.Sender, v.Unverified, v.Source, c.Damage
		if ops, err = listAgain(ctx, tables, v.SourceHead, by); err != nil {
			return nil, err
		}
		var recorded []parley.Op
		recorded, err = journal(ctx, tables, record)
		ops = append(ops, recorded...)
	}
	c.DamageDigest = c.DamageDigest || slices.ContainsFunc(v.Problems, Problem.NeedsDigest)
	return append(ops, controlItems.Put(&item)), err
}

// listAgain gives a source that only a digest knows of a head, so that lag can flag it.
func listAgain(ctx context.Context, tables items.Tables, known proof.SourceHead, by Caller) ([]parley.Op, error) {
	head, err := sourceItems.Get(ctx, tables, keyOf(known))
	if err != nil || head.Revision > 0 {
		return nil, skipDamagedItem(err)
	}
	head.Value = source{Sender: known.Sender, Unverified: known.Unverified, Name: known.Source, LastHeard: by.Time.UnixMicro()}
	if ops, err := rebuildHead(ctx, tables, head); len(ops) > 0 || err != nil {
		return ops, err
	}
	return []parley.Op{sourceItems.Put(&head)}, nil
}
