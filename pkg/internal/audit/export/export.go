package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/ports/folder"
)

const (
	defaultBatchBytes = 32 << 20
	// tries bounds how often a run starts again behind another.
	tries = 5
)

// Master is the audit's master. The Go client implements it.
type Master interface {
	items.Tables
	AuditDigest(ctx context.Context) (json.RawMessage, error)
}

// Options are those of one run.
type Options struct {
	// Format is by default that of the earlier runs, or else Parquet.
	Format Format
	// SkipDamaged leaves out for good the rows of a commit that the master has damaged. Otherwise their source stops there.
	SkipDamaged bool
	// BatchBytes is about how many bytes of rows are held in memory, and go into one file. The default is 32 MiB.
	BatchBytes int
}

// Outcome is what a run has added to one source.
type Outcome struct {
	Source
	Rows int64 `json:"rows"`
	// Through is the ordinal that the export has reached.
	Through int64 `json:"through"`
	// Incomplete and Omitted count the rows that are there without their documents.
	Incomplete int64     `json:"incomplete,omitempty"`
	Omitted    int64     `json:"omitted,omitempty"`
	Absent     []Absence `json:"absent,omitempty"`
	// Stopped says why the source's later rows were not exported.
	Stopped string `json:"stopped,omitempty"`
}

// Result is what a run has done.
type Result struct {
	// First is set for the run that has begun the export.
	First   bool
	Sources []Outcome
}

// Run adds the rows that the master has stored since the last run. It exports nothing from a master that no longer has what it had then.
func Run(ctx context.Context, master Master, to folder.Folder, options Options) (Result, error) {
	r := &run{master: master, options: options, outcomes: map[Source]Outcome{}}
	err := errOvertaken
	for try := 0; try < tries && errors.Is(err, errOvertaken); try++ {
		r.unsaved = map[Source]Outcome{}
		// The export is read before the digest is signed, so that another run cannot make the master look rolled back.
		if r.writer, err = openWriter(ctx, to, cmp.Or(options.BatchBytes, defaultBatchBytes)); err == nil {
			err = r.export(ctx)
		}
	}
	result := Result{First: r.first}
	for _, head := range r.heads {
		if outcome, ok := r.outcomes[sourceOf(head)]; ok {
			result.Sources = append(result.Sources, outcome)
		}
	}
	return result, err
}

type run struct {
	*writer
	master  Master
	options Options
	heads   []proof.SourceHead
	first   bool
	// types are those of the source that is being exported, once a row has needed them.
	types coltypes.Set
	// An outcome is unsaved until its part is in the manifest.
	outcomes, unsaved map[Source]Outcome
}

func (r *run) export(ctx context.Context) error {
	if err := r.takeDigest(ctx); err != nil {
		return err
	}
	for _, head := range r.heads {
		if err := r.exportSource(ctx, head); err != nil {
			return err
		}
	}
	if r.steps == 0 && r.part.number > 1 {
		r.saveOutcomes()
		return nil
	}
	return r.commit(ctx)
}

func (r *run) takeDigest(ctx context.Context) error {
	text, err := r.master.AuditDigest(ctx)
	if err != nil {
		return err
	}
	digests, err := audit.ReadDigests(text)
	if err != nil {
		return fmt.Errorf("the master's digest: %w", err)
	}
	digest, last := digests[0], r.part
	r.part.Digest, r.part.Format = digest, cmp.Or(r.options.Format, last.Format, Parquet)
	if r.first = last.number == 1; r.first {
		r.heads = sourceHeads(digest)
		return r.part.Format.Check()
	}
	if digest.Master != last.Digest.Master {
		return fmt.Errorf("the export is that of master %q, and this is %q; give each master a place of its own",
			last.Digest.Master, digest.Master)
	}
	if r.part.Format != last.Format {
		return fmt.Errorf("the export is in %s; for %s, export to a new place", last.Format, r.part.Format)
	}
	r.heads = sourceHeads(digest)
	return r.checkMaster(ctx, sourceHeads(last.Digest))
}

// sourceHeads leaves out the journal, which is not exported.
func sourceHeads(digest proof.Digest) (heads []proof.SourceHead) {
	for _, head := range digest.Heads {
		if !head.Journal {
			heads = append(heads, head)
		}
	}
	return heads
}

// checkMaster holds the master to the heads that it signed for the last run.
func (r *run) checkMaster(ctx context.Context, earlier []proof.SourceHead) error {
	const advice = "nothing was exported: keep this export, which may hold the only copy of some rows, and export to a new place"
	now := map[Source]proof.Head{}
	for _, head := range r.heads {
		now[sourceOf(head)] = head.Head
	}
	for _, then := range earlier {
		source := sourceOf(then)
		if now[source].Count < then.Count {
			return fmt.Errorf("the master has been rolled back: %v had reached row %d at the last export, and now ends at row %d; %s",
				source, then.Count, now[source].Count, advice)
		}
		if now[source] == then.Head {
			continue
		}
		has, err := audit.ChainHas(ctx, r.master, r.placeOf(source), then)
		if err != nil {
			return err
		}
		if !has || now[source].Count == then.Count {
			return fmt.Errorf("the master has been restored or rewritten: the rows up to %d of %v are not those "+
				"that it signed at the last export; %s", then.Count, source, advice)
		}
	}
	return nil
}

func (r *run) exportSource(ctx context.Context, head proof.SourceHead) error {
	source := sourceOf(head)
	outcome := r.outcomes[source]
	r.types = nil
	outcome.Source, outcome.Through, outcome.Stopped = source, r.placeOf(source).Count, ""
	for link, err := range audit.FollowChain(ctx, r.master, r.placeOf(source), head) {
		switch {
		case errors.Is(err, audit.ErrChainBroken):
			outcome.Stopped = err.Error() + "; parley audit verify says more"
		case err != nil:
			return err
		case link.Damaged && !r.options.SkipDamaged:
			outcome.Stopped = fmt.Sprintf("some of rows %d to %d are damaged on the master, and parley audit verify names them; "+
				"ship them again with --reship, or go on without them with --skip-damaged", outcome.Through+1, link.Count)
		default:
			if err := r.exportLink(ctx, link, &outcome); err != nil {
				return err
			}
		}
		if outcome.Stopped != "" {
			break
		}
	}
	r.unsaved[source] = outcome
	return r.flush(ctx, source)
}

func (r *run) exportLink(ctx context.Context, link audit.ChainLink, outcome *Outcome) error {
	source, s := outcome.Source, step{Step: link.Step}
	for row, err := range link.Rows {
		if err == nil {
			row, err = r.decode(ctx, source, row)
		}
		if err == nil {
			err = r.addRow(ctx, source, row)
		}
		if err != nil {
			return err
		}
		if outcome.Rows++; row.Incomplete {
			outcome.Incomplete++
		} else if row.OmittedBytes > 0 {
			outcome.Omitted++
		}
	}
	if link.Expired {
		s.Absent = Expired
	} else if link.Damaged {
		s.Absent = Damaged
	}
	if s.Absent != "" {
		outcome.Absent = addAbsence(outcome.Absent, r.placeOf(source).Head, s)
	}
	if outcome.Through = link.Count; !r.addStep(source, s, link.End) {
		return nil
	}
	if err := r.flush(ctx, source); err != nil {
		return err
	}
	r.unsaved[source] = *outcome
	return r.commit(ctx)
}

func (r *run) commit(ctx context.Context) error {
	err := r.writer.commit(ctx)
	if err == nil {
		r.saveOutcomes()
	}
	return err
}

func (r *run) saveOutcomes() {
	for source, outcome := range r.unsaved {
		outcome.Absent = append([]Absence(nil), outcome.Absent...) // the last may yet be extended
		r.outcomes[source] = outcome
	}
	clear(r.unsaved)
}
