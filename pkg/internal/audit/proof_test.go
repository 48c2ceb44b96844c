package audit_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func onMemoryAndDynamoDB(t *testing.T, test func(t *testing.T, home Home)) {
	t.Parallel()
	for _, home := range []Home{Memory, DynamoDB} {
		t.Run(home.Name, func(t *testing.T) { test(t, home) })
	}
}

func digestOf(t *testing.T, site *audittest.Site) []proof.Digest {
	t.Helper()
	site.Run()
	return Must(audit.ReadDigests(Must(site.Master.Client.AuditDigest(t.Context()))(t)))(t)
}

func problemsOf(t *testing.T, site *audittest.Site, digests ...proof.Digest) []audit.Problem {
	t.Helper()
	var problems []audit.Problem
	for _, verdict := range Must(audit.Verify(t.Context(), site.Master.Client, digests))(t) {
		problems = append(problems, verdict.Problems...)
	}
	return problems
}

func expectWhole(t *testing.T, site *audittest.Site, digests ...proof.Digest) {
	t.Helper()
	site.Run()
	Equal(t, problemsOf(t, site, digests...), nil)
}

func expectProblem(t *testing.T, problems []audit.Problem, kind audit.ProblemKind, position int64) {
	t.Helper()
	if !slices.ContainsFunc(problems, func(p audit.Problem) bool {
		return p.Kind == kind && (position == 0 || p.Stream == stream.Name && p.Span.From <= position && position <= p.Span.To)
	}) {
		t.Fatalf("no problem of kind %s at position %d among %+v", kind, position, problems)
	}
}

// mixedChanges are 60 changes of three tables, of which the 20th is in pieces.
func mixedChanges() []audit.Change {
	changes := numbered(1, 60)
	for i := range changes {
		changes[i].Table = fmt.Sprint("t", i%3)
	}
	changes[19].After = noisyImage(1, 250_000)
	return changes
}

func shipInTurns(t *testing.T, site *audittest.Site, changes []audit.Change) {
	shipper := site.Child.Shipper("shop")
	for run := range slices.Chunk(changes, 15) {
		ship(t, shipper, run)
		site.Run()
	}
}

// target is a row that a tampering picks. It is not the last of its chunk.
type target struct {
	admin
	chunk rawItem
	rows  []rawRow
	i     int
}

func (g target) position() int64 { return positionOf(g.rows[g.i]) }

// A tampering returns the position that verification must name, or 0 if it cannot know one.
var tamperings = map[string]struct {
	kind audit.ProblemKind
	do   func(target) int64
}{
	"an image changed": {audit.RowChanged, func(g target) int64 {
		g.rows[g.i][afterField] = []byte(`{"n":0}`)
		g.setRows(g.chunk, g.rows)
		return g.position()
	}},
	"the user changed": {audit.RowChanged, func(g target) int64 {
		g.rows[g.i][userField] = "somebody else"
		g.setRows(g.chunk, g.rows)
		return g.position()
	}},
	"a row given the sizes that stand for none": {audit.RowRemoved, func(g target) int64 {
		g.rows[g.i][largeField] = map[int]int{1: -1, 2: -1, 3: -1}
		g.setRows(g.chunk, g.rows)
		return g.position()
	}},
	"a piece changed": {audit.RowChanged, func(g target) int64 {
		piece := g.items("pieces#")[0]
		piece.Value = Must(json.Marshal(compressed(codec.Encode(make([]byte, 200<<10)))))(g.t)
		g.put(piece)
		return 20
	}},
	"a row removed": {audit.RowRemoved, func(g target) int64 {
		g.setRows(g.chunk, slices.Delete(slices.Clone(g.rows), g.i, g.i+1))
		return g.position()
	}},
	"a chunk removed": {audit.RowRemoved, func(g target) int64 { g.remove(g.chunk); return g.position() }},
	"a chunk garbled": {audit.RowRemoved, func(g target) int64 { g.set(g.chunk, "entries", []byte("junk")); return g.position() }},
	"a table unlisted": {audit.RowRemoved, func(g target) int64 {
		g.remove(slices.DeleteFunc(g.items("tables#"), func(item rawItem) bool { return "changes#"+item.ID != g.chunk.Part })...)
		return g.position()
	}},
	"a row inserted": {audit.RowInserted, func(g target) int64 {
		forged := maps.Clone(g.rows[g.i])
		forged[positionField] = uint64(777)
		g.setRows(g.chunk, slices.Insert(g.rows, g.i+1, forged))
		return 777
	}},
	"a row repeated": {audit.RowInserted, func(g target) int64 {
		g.setRows(g.chunk, slices.Insert(g.rows, g.i, g.rows[g.i]))
		return g.position()
	}},
	"a row appended, and shipping goes on": {audit.RowInserted, func(g target) int64 {
		forged := maps.Clone(g.rows[g.i])
		forged[positionField], forged[ordinalField] = uint64(777), uint64(61)
		last := slices.DeleteFunc(g.items("changes#"), func(item rawItem) bool { return item.Part != g.chunk.Part })[3]
		g.setRows(last, append(g.rowsOf(last), forged))
		g.set(g.items("sources")[0], "changes", 61)
		shipInTurns(g.t, g.site, numbered(61, 62))
		return 777
	}},
	"two rows swapped": {audit.RowReordered, func(g target) int64 {
		position := g.position()
		g.rows[g.i], g.rows[g.i+1] = g.rows[g.i+1], g.rows[g.i]
		g.setRows(g.chunk, g.rows)
		return position
	}},
	"two rows swapped and renumbered": {audit.RowReordered, func(g target) int64 {
		a, b := g.rows[g.i], g.rows[g.i+1]
		a[ordinalField], b[ordinalField], g.rows[g.i], g.rows[g.i+1] = b[ordinalField], a[ordinalField], b, a
		g.setRows(g.chunk, g.rows)
		return positionOf(a)
	}},
	"a chunk hidden from queries by time": {audit.RowHidden, func(g target) int64 { g.set(g.chunk, "latest", 1); return g.position() }},
	"a link removed":                      {audit.ChainBroken, func(g target) int64 { g.remove(g.items("links#")[1]); return 0 }},
	"a link backdated for retention":      {audit.ChainBroken, func(g target) int64 { g.set(g.items("links#")[0], "received", 1); return 0 }},
	"the head set back":                   {audit.RowRemoved, func(g target) int64 { g.set(g.items("sources")[0], "changes", 45); return 0 }},
	"the sender renamed":                  {audit.RowChanged, func(g target) int64 { g.set(g.items("sources")[0], "sender", "other"); return 0 }},
	"the source removed":                  {audit.RolledBack, func(g target) int64 { g.remove(g.items("sources")...); return 0 }},
	"a deletion by retention faked": {audit.RowRemoved, func(g target) int64 {
		first := g.items("links#")[0]
		cut := Must(json.Marshal(map[string]any{"cut": first.Value}))(g.t)
		g.put(rawItem{Key: items.Key{Part: "controls", ID: g.items("sources")[0].ID}, Format: 1, Revision: 1, Value: cut})
		return 0
	}},
	"a row changed, and the proof made anew": {audit.Rewritten, func(g target) int64 {
		g.rows[g.i][afterField] = []byte(`{"n":0}`)
		g.setRows(g.chunk, g.rows)
		g.stripProof()
		Must(audit.Adopt(g.t.Context(), g.site.Master.Client))(g.t)
		return 0
	}},
}

// The emulator is slow, so it gets one tampering of each main kind.
var tamperingsOnDynamoDB = []string{
	"an image changed", "a chunk removed", "a row inserted", "two rows swapped", "a row changed, and the proof made anew",
}

func TestVerifyCatchesEveryTampering(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		seeds := uint64(1)
		if home.Name == Memory.Name && !testing.Short() {
			seeds = 5
		}
		for name, tampering := range tamperings {
			if home.Name == DynamoDB.Name && !slices.Contains(tamperingsOnDynamoDB, name) {
				continue
			}
			for seed := range seeds {
				t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
					site, random := audittest.NewOn(t, home), rand.New(rand.NewPCG(seed, 12))
					shipInTurns(t, site, mixedChanges())
					digests := digestOf(t, site)
					expectWhole(t, site, digests...)
					g := target{admin: admin{t, site}}
					chunks := g.items("changes#")
					g.chunk = chunks[random.IntN(len(chunks))]
					g.rows = g.rowsOf(g.chunk)
					g.i = random.IntN(len(g.rows) - 1)
					position := tampering.do(g)
					expectProblem(t, problemsOf(t, site, digests...), tampering.kind, position)
				})
			}
		}
	})
}

func TestAWitnessShowsARollbackEvenAfterTheMasterHasGoneOn(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site := audittest.NewOn(t, home)
		shipper := site.Child.Shipper("shop")
		witnessed := func() []proof.Digest { return Must(audit.Witness(t.Context(), site.Child.Client))(t) }
		ship(t, shipper, numbered(1, 5))
		site.Run()
		restore := site.Master.Backup()
		for from := 6; from < 12; from += 2 {
			ship(t, shipper, numbered(from, from+1))
			site.Pass(40 * time.Second)
		}
		site.Pass(time.Minute)
		Equal(t, []int64{int64(len(witnessed())), witnessed()[0].Heads[0].Count}, []int64{1, 11})
		expectWhole(t, site, witnessed()...)

		restore()
		Equal(t, problemsOf(t, site), nil)
		expectProblem(t, problemsOf(t, site, witnessed()...), audit.RolledBack, 0)
		ship(t, shipper, numbered(12, 30))
		site.Pass(time.Minute)
		site.Pass(time.Minute)
		Equal(t, len(witnessed()), 2)
		expectProblem(t, problemsOf(t, site, witnessed()...), audit.Rewritten, 0)
	})
}

func TestShippingAgainRefillsWhatWasRemoved(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		for _, adopted := range []bool{false, true} {
			site, changes := audittest.NewOn(t, home), mixedChanges()
			shipInTurns(t, site, changes)
			a := admin{t, site}
			if adopted {
				a.stripProof()
				Equal(t, Must(audit.Adopt(t.Context(), site.Master.Client))(t), 1)
			}
			digests, before, chunks := digestOf(t, site), site.Rows(reading.Query{}), a.items("changes#")
			a.remove(append(a.items("pieces#"), chunks[1], chunks[5], chunks[9])...)
			a.setRows(chunks[3], slices.Delete(a.rowsOf(chunks[3]), 2, 3))
			Check(t, audit.RecordVerdicts(t.Context(), site.Master.Client, Must(audit.Verify(t.Context(), site.Master.Client, nil))(t)))
			Equal(t, flagsOf(site), "DAMAGED")

			forged := slices.Clone(changes)
			for i := range forged {
				forged[i].After = []byte(`{"forged":true}`)
			}
			ship(t, site.Child.Shipper("shop"), forged)
			Equal(t, len(site.Rows(reading.Query{})), 44)

			for range 2 {
				ship(t, site.Child.Shipper("shop"), changes)
				Equal(t, site.Rows(reading.Query{}), before)
			}
			expectWhole(t, site, digests...)
			Check(t, audit.RecordVerdicts(t.Context(), site.Master.Client, Must(audit.Verify(t.Context(), site.Master.Client, nil))(t)))
			Equal(t, flagsOf(site), "")
		}
	})
}

func TestADigestHoldsThroughAdoptionRotationsAndRetention(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site, changes := audittest.NewOn(t, home), mixedChanges()
		for run := range slices.Chunk(changes[:45], 15) {
			shipInTurns(t, site, run)
			site.Pass(2 * time.Hour)
		}
		admin{t, site}.stripProof()
		expectProblem(t, problemsOf(t, site), audit.NotProved, 0)
		shipInTurns(t, site, changes[45:])
		digests := digestOf(t, site)
		expectPositions(t, site.Rows(reading.Query{}), 1, 60)

		Must(audit.Rotate(t.Context(), site.Master.Client))(t)
		Must(site.Master.RotateCertificates(AsAdmin(t), parley.RotateRequest{}))(t)
		Equal(t, keepFor(t, site, 3*time.Hour, true).Deletes, 30)
		shipInTurns(t, site, numbered(61, 62))
		expectPositions(t, site.Rows(reading.Query{}), 31, 62)
		digests = append(digests, digestOf(t, site)...)
		Equal(t, digests[0].Certificate, digests[1].Certificate)
		expectWhole(t, site, digests...)
		verdict := Must(audit.Verify(t.Context(), site.Master.Client, digests))(t)[0]
		Equal(t, []int64{verdict.Rows, verdict.Expired, verdict.Adopted, verdict.Witnessed}, []int64{32, 30, 45, 62})
	})
}

func TestAHeadThatTheFirstReleaseRewroteKeepsItsChain(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipInTurns(t, site, numbered(1, 30))
	digests, a := digestOf(t, site), admin{t, site}
	shipInTurns(t, site, numbered(31, 40))
	a.remove(a.items("links#")[2])
	a.set(a.items("sources")[0], "chain", nil)
	shipInTurns(t, site, numbered(41, 42))
	expectWhole(t, site, digests...)
}

func TestAChangedDigestIsRefused(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipInTurns(t, site, numbered(1, 7))
	text := string(Must(site.Master.Client.AuditDigest(t.Context()))(t))
	Equal(t, len(Must(audit.ReadDigests([]byte(text+"\r\n"+text)))(t)), 2)
	for changed, cause := range map[string]string{
		strings.Replace(text, `"count":7`, `"count":6`, 1): "changed since it was signed",
		strings.Replace(text, `"shop"`, `"bank"`, 1):       "changed since it was signed",
		text[:100]: "not as parley audit digest writes", "{}": "not as parley audit digest writes", " ": "empty",
	} {
		Contains(t, fmt.Sprint(ErrorOf(audit.ReadDigests([]byte(changed)))), cause)
	}
}

func TestASourceWhoseHeadWasRemovedIsFlaggedAndGoesOn(t *testing.T) {
	t.Parallel()
	for _, verified := range []bool{true, false} {
		site := audittest.New(t)
		shipInTurns(t, site, numbered(1, 30))
		digests, a := digestOf(t, site), admin{t, site}
		a.remove(a.items("sources")...)
		if verified {
			Check(t, audit.RecordVerdicts(t.Context(), site.Master.Client, Must(audit.Verify(t.Context(), site.Master.Client, digests))(t)))
			Equal(t, flagsOf(site), "DAMAGED")
		}
		shipInTurns(t, site, numbered(25, 40))
		expectPositions(t, site.Rows(reading.Query{}), 1, 40)
		expectWhole(t, site, digests...)
	}
}

var writeProof = flag.String("write-proof", "", "write a fixture of today's proof to this new file")

// proofFixture is a master's table, and a digest from before its last rows.
type proofFixture struct {
	Digest proof.Digest
	Items  []json.RawMessage
}

// A digest must hold for ever, so no later build may hash or sign in another way. The fixture is never rewritten.
func TestAnEarlierBuildsProofStillHolds(t *testing.T) {
	t.Parallel()
	// The second has a shared series and indexes.
	checkProofFixture(t, "testdata/proof-2.json", 12)
	if *writeProof == "" {
		checkProofFixture(t, "testdata/proof-1.json", 3)
	}
}

func checkProofFixture(t *testing.T, path string, tables int) {
	site, changes := audittest.New(t), mixedChanges()
	for i := range changes {
		changes[i].Table = fmt.Sprint("t", i%tables)
	}
	changes[19].After, changes[2].Key, changes[2].Actor = []byte(strings.Repeat("7", 250_000)), []byte(`{"id":1}`), "clerk"
	var fixture proofFixture
	if *writeProof != "" {
		shipInTurns(t, site, slices.Concat(changes[:30], gapAt(t, 31, "t0")))
		fixture.Digest = digestOf(t, site)[0]
		shipInTurns(t, site, changes[31:45])
		fixture.Items = List(t, site.Master.Items, parley.Filter{Table: "parley_audit"})
		file := Must(os.OpenFile(*writeProof, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(t)
		Check(t, errors.Join(json.NewEncoder(file).Encode(fixture), file.Close()))
		return
	}
	Check(t, json.Unmarshal(Must(os.ReadFile(path))(t), &fixture))
	// A new master has a journal of its own, which would be an insertion beside the fixture's.
	site.Master.ReplaceItems("parley_audit", fixture.Items)
	Check(t, fixture.Digest.CheckSignature())
	shipInTurns(t, site, changes[40:])
	expectWhole(t, site, fixture.Digest)
	rows := site.Rows(reading.Query{})
	expectPositions(t, rows, 1, 30, 32, 60)
	Equal(t, []any{rows[2].Actor, len(rows[19].After), site.Lag()[0].GapCount}, []any{"clerk", 250_000, int64(1)})
	expectPositions(t, site.Rows(queryOf(t, reading.Search{Where: []string{"n=7"}})), 7, 7)
}
