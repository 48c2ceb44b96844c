package export

import (
	"cmp"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// Verdict is what verification has found of one source in an export.
type Verdict struct {
	Source
	proof.Head
	// Rows were read and hashed. Incomplete and Omitted count those of them that are there without their documents.
	Rows       int64 `json:"rows"`
	Incomplete int64 `json:"incomplete,omitempty"`
	Omitted    int64 `json:"omitted,omitempty"`
	// Gaps counts the rows that say that changes may be missing.
	Gaps int64 `json:"gaps,omitempty"`
	// Witnessed is the last ordinal that one of the given digests vouches for.
	Witnessed int64     `json:"witnessed"`
	Absent    []Absence `json:"absent,omitempty"`
	Problems  problems  `json:"problems,omitempty"`
}

// trust is how far a signed head is believed. Rows must agree with any, but one of another signer proves nothing.
type trust int

const (
	otherSigner trust = iota
	believedSigner
	given
)

type signedHead struct {
	proof.Head
	at    time.Time
	trust trust
}

// chain rebuilds one source's chain from its rows.
type chain struct {
	Verdict
	// signed are the heads that it has yet to reach, lowest first, and proved is the last that it has reached and believes.
	signed []signedHead
	proved int64
	// steps are the rest of a segment. The first has had so many rows, with this root.
	steps []step
	found int64
	root  proof.Root
}

func (c *chain) expect(head signedHead) {
	at, _ := slices.BinarySearchFunc(c.signed, head, func(a, b signedHead) int { return cmp.Compare(a.Count, b.Count) })
	c.signed = slices.Insert(c.signed, at, head)
	c.checkSigned()
}

func (c *chain) checkSigned() {
	for ; len(c.signed) > 0 && c.signed[0].Count <= c.Count; c.signed = c.signed[1:] {
		switch signed := c.signed[0]; {
		case signed.Head != c.Head:
			c.Problems.note(audit.Rewritten, "the rows up to %d are not those that were signed at %s",
				signed.Count, signed.at.Format(time.RFC3339))
		case signed.trust == given:
			c.proved, c.Witnessed = signed.Count, signed.Count
		case signed.trust == believedSigner:
			c.proved = signed.Count
		}
	}
}

// add takes the rows in the order of their ordinals.
func (c *chain) add(row audit.FlatRow, types coltypes.Set) {
	for len(c.steps) > 0 && row.Ordinal > c.steps[0].Count {
		c.endStep()
	}
	if len(c.steps) == 0 || c.steps[0].Absent != "" || (Source{row.Sender, row.Unverified, row.Source}) != c.Source {
		c.Problems.note(audit.RowInserted, "a row with the ordinal %d, of source %q of %q, has no place in the proof",
			row.Ordinal, row.Source, row.Sender)
		return
	}
	hash, err := hashOf(row, types)
	if err != nil {
		c.Problems.note(audit.RowChanged, "row %d has been changed: %v", row.Ordinal, err)
	}
	c.root.Add(row.Ordinal, hash)
	if c.found, c.Rows = c.found+1, c.Rows+1; row.Incomplete {
		c.Incomplete++
	} else if row.OmittedBytes > 0 {
		c.Omitted++
	}
	if audit.Op(row.Op) == audit.Gap {
		c.Gaps++
	}
}

// endStep goes on with the manifest's root, so that one damaged step is reported once.
func (c *chain) endStep() {
	s := c.steps[0]
	switch from, expected := c.Count+1, s.Count-c.Count; {
	case s.Absent != "":
		c.Absent = addAbsence(c.Absent, c.Head, s)
	case c.root.Sum() == s.Root:
	case c.found < expected:
		c.Problems.note(audit.RowRemoved, "rows %d to %d lack %s", from, s.Count, plural.Of(expected-c.found, "row"))
	case c.found > expected:
		c.Problems.note(audit.RowInserted, "rows %d to %d have %s added or repeated", from, s.Count, plural.Of(c.found-expected, "row"))
	default:
		c.Problems.note(audit.RowChanged, "some of rows %d to %d have been changed", from, s.Count)
	}
	// Otherwise rows could follow the last signed head without taking the count past it.
	if s.Count <= c.Count {
		c.Problems.note(audit.ChainBroken, "the manifest goes from row %d to row %d", c.Count, s.Count)
	}
	c.Head, c.steps, c.found, c.root = c.Then(s.Step), c.steps[1:], 0, proof.Root{}
	c.checkSigned()
}

func (c *chain) finish(completeSince time.Time) Verdict {
	for _, absence := range c.Absent {
		if !absence.Received.Before(completeSince) {
			c.Problems.note(audit.RowRemoved, "%v; if you expect that, give a later time as --complete-since", absence)
		}
	}
	if n := len(c.signed); n > 0 {
		c.Problems.note(audit.RowRemoved, "the export ends at row %d, and at %s the master signed row %d; "+
			"either the export has not got that far, or its end has been removed",
			c.Count, c.signed[n-1].at.Format(time.RFC3339), c.signed[n-1].Count)
	}
	if c.proved < c.Count && len(c.Problems) == 0 {
		c.Problems.note(audit.NotProved, "rows %d to %d are not signed by the master's authority; "+
			"if it has a new one, give a digest of that with --digest", c.proved+1, c.Count)
	}
	return c.Verdict
}
