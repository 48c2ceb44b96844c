package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/ports/folder"
)

// Expectations are what an auditor knows from elsewhere than the export.
type Expectations struct {
	// Digests must be reached by the rows, and only their signers are believed. Without any, the manifest's first signer is.
	Digests []proof.Digest
	// CompleteSince lets rows that the master received before it be absent. Any other absence is a problem, whatever
	// the manifest gives as its cause, since whoever removes rows could write the same.
	CompleteSince time.Time
}

// Report is what verification has found.
type Report struct {
	Master string `json:"master"`
	// Signer is the SHA-256 fingerprint of the certificate in the last digest that was believed, and SignedAt that digest's time.
	Signer   proof.Hash `json:"signer,omitzero"`
	SignedAt time.Time  `json:"signed_at,omitzero"`
	Files    int        `json:"files"`
	// Problems are those of the manifest and of whole files. Each source has its own as well.
	Problems problems  `json:"problems,omitempty"`
	Sources  []Verdict `json:"-"`
}

// Whole reports whether there is no problem at all.
func (r Report) Whole() bool {
	return len(r.Problems) == 0 && !slices.ContainsFunc(r.Sources, func(v Verdict) bool { return len(v.Problems) > 0 })
}

type problems []audit.Problem

func (p *problems) note(kind audit.ProblemKind, format string, args ...any) {
	const most = 100
	if len(*p) < most {
		*p = append(*p, audit.Problem{Kind: kind, Message: fmt.Sprintf(format, args...)})
	}
}

type verifier struct {
	Report
	in     folder.Folder
	format Format
	// believed has the public keys whose digests prove rows.
	believed map[string]bool
	chains   map[Source]*chain
}

// Verify hashes an export's rows from their columns, and holds them to the master's signed heads. It needs no master.
func Verify(ctx context.Context, in folder.Folder, expect Expectations) (Report, error) {
	last, err := lastPart(ctx, in)
	if err != nil {
		return Report{}, err
	}
	if last == 0 {
		return Report{}, fmt.Errorf("there is no export there: it has no manifest in %s", manifestDirectory)
	}
	v := &verifier{in: in, believed: map[string]bool{}, chains: map[Source]*chain{}}
	for _, digest := range expect.Digests {
		signer, err := signerOf(digest)
		if err != nil {
			return Report{}, fmt.Errorf("a digest cannot be used: %w", err)
		}
		v.believed[string(signer.RawSubjectPublicKeyInfo)] = true
		v.expectHeads(digest, given)
	}
	for number := 1; number <= last; number++ {
		p, err := readPart(ctx, in, number)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
			v.Problems.note(audit.ChainBroken, "nothing from part %d of the manifest on can be checked: %v", number, err)
			return v.finish(expect), nil
		}
		if err == nil {
			err = v.checkPart(ctx, p)
		}
		if err != nil {
			return Report{}, err
		}
	}
	if err := v.checkSurplus(ctx, last); err != nil {
		return Report{}, err
	}
	return v.finish(expect), nil
}

func (v *verifier) finish(expect Expectations) Report {
	for _, c := range v.chains {
		v.Sources = append(v.Sources, c.finish(expect.CompleteSince))
	}
	slices.SortFunc(v.Sources, func(a, b Verdict) int { return strings.Compare(a.String(), b.String()) })
	return v.Report
}

func signerOf(digest proof.Digest) (*x509.Certificate, error) {
	if err := digest.CheckSignature(); err != nil {
		return nil, err
	}
	block, _ := pem.Decode([]byte(digest.Certificate))
	return x509.ParseCertificate(block.Bytes)
}

func (v *verifier) chainOf(source Source) *chain {
	if v.chains[source] == nil {
		v.chains[source] = &chain{Verdict: Verdict{Source: source, Head: source.start().Head}}
	}
	return v.chains[source]
}

func (v *verifier) expectHeads(digest proof.Digest, trust trust) {
	for _, head := range sourceHeads(digest) {
		v.chainOf(sourceOf(head)).expect(signedHead{head.Head, digest.Time, trust})
	}
}

func (v *verifier) checkDigest(p *part) {
	signer, err := signerOf(p.Digest)
	if err != nil {
		v.Problems.note(audit.ChainBroken, "the digest in %s cannot be used: %v", partPath(p.number), err)
		return
	}
	key, trust := string(signer.RawSubjectPublicKeyInfo), otherSigner
	if len(v.believed) == 0 || v.believed[key] {
		v.believed[key], trust = true, believedSigner
		v.Master, v.Signer, v.SignedAt = p.Digest.Master, sha256.Sum256(signer.Raw), p.Digest.Time
	}
	v.expectHeads(p.Digest, trust)
}

func (v *verifier) checkPart(ctx context.Context, p *part) error {
	v.checkDigest(p)
	if v.format = cmp.Or(v.format, p.Format); p.Format != v.format {
		v.Problems.note(audit.RowHidden, "the files of %s are in %s, which a reader of the earlier ones would miss",
			partPath(p.number), p.Format)
	}
	index := 0
	for _, s := range p.Segments {
		c := v.chainOf(s.Source)
		c.steps = s.Steps
		for _, batch := range s.Batches {
			var rows []audit.FlatRow
			for _, f := range batch {
				found, err := v.readFile(ctx, p, index, f)
				if err != nil {
					return err
				}
				rows, index = append(rows, found...), index+1
			}
			slices.SortStableFunc(rows, func(a, b audit.FlatRow) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
			for _, row := range rows {
				c.add(row, s.Types)
			}
		}
		for len(c.steps) > 0 {
			c.endStep()
		}
	}
	return nil
}

// readFile returns what rows it can, so that the chain says which of them are wrong.
func (v *verifier) readFile(ctx context.Context, p *part, index int, f file) ([]audit.FlatRow, error) {
	data, err := v.in.Read(ctx, f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		v.Problems.note(audit.RowRemoved, "%s is missing; if an export was interrupted, run it again", f.Path)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	v.Files++
	rows, err := p.Format.decode(data)
	switch {
	case err != nil:
		v.Problems.note(audit.RowChanged, "%s has been changed: %v", f.Path, err)
	case sha256.Sum256(data) != f.SHA256 || len(rows) != f.Rows || len(rows) == 0:
		v.Problems.note(audit.RowChanged, "%s has been changed: it is not the file that the manifest lists", f.Path)
	}
	// Readers take the directories for columns, and skip files by them.
	for i, row := range rows {
		if i > 0 && row.Source == rows[0].Source && dayOf(row) == dayOf(rows[0]) {
			continue
		}
		if proper := p.filePath(index, row.Source, dayOf(row)); f.Path != proper {
			v.Problems.note(audit.RowHidden, "%s holds row %d, which belongs in %s", f.Path, row.Ordinal, proper)
			break
		}
	}
	return rows, nil
}

// isData reports whether a reader of the export might take rows from the file.
func isData(name string) bool {
	extension := Format(strings.ToLower(strings.TrimPrefix(path.Ext(name), ".")))
	return strings.HasPrefix(strings.ToLower(name), changesDirectory+"/") || extension.Check() == nil
}

// checkSurplus looks for files that the manifest does not list. Those that it lists have their numbers in their names,
// so none was read twice, and counting is enough to show that there is no other.
func (v *verifier) checkSurplus(ctx context.Context, last int) error {
	found := 0
	for name, err := range v.in.List(ctx, ".") {
		if err != nil {
			return err
		}
		if isData(name) {
			found++
		}
	}
	if found == v.Files {
		return nil
	}
	v.Problems.note(audit.RowInserted, "there are %d files of rows, and %d of them are in the manifest; was an export running?",
		found, v.Files)
	return v.nameSurplus(ctx, last)
}

func (v *verifier) nameSurplus(ctx context.Context, last int) error {
	listed := map[string]bool{}
	for number := 1; number <= last; number++ {
		p, err := readPart(ctx, v.in, number)
		if err != nil {
			return err
		}
		for _, f := range p.files() {
			listed[f.Path] = true
		}
	}
	for name, err := range v.in.List(ctx, ".") {
		if err != nil {
			return err
		}
		if isData(name) && !listed[name] {
			v.Problems.note(audit.RowInserted, "%s is not in the manifest", name)
		}
	}
	return nil
}
