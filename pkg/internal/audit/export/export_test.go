package export

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/ports/folder/localfolder"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestAnExportShowsWhatAQueryShowsAndEachRunAddsTheNewRows(t *testing.T) {
	inBothFormats(t, func(t *testing.T, format Format) {
		s := newSite(t)
		Equal(t, s.export(Options{Format: format}), Result{First: true})
		s.expectWhole(s.to)
		s.ship("shop", awkward(500_000)...)
		shop := Source{"child", true, "shop"}
		Equal(t, s.export(Options{}).Sources, []Outcome{{Source: shop, Rows: 9, Through: 9, Incomplete: 1}})
		s.expectWhole(s.to)

		before := namesIn(t, s.to, ".")
		Equal(t, s.export(Options{}).Sources, []Outcome{{Source: shop, Through: 9}})
		Equal(t, namesIn(t, s.to, "."), before)
		s.ship("shop", orders(10, 12)...)
		s.ship("shop", orders(13, 20)...)
		s.ship("bank", orders(1, 3)...)
		Equal(t, s.export(Options{BatchBytes: 1500}).Sources[1], Outcome{Source: shop, Rows: 11, Through: 20})
		s.expectWhole(s.to)
		Contains(t, strings.Join(namesIn(t, s.to, "."), " "), "changes/source_key=shop/day=1970-01-01/0000000002-00000."+string(format))
	})
}

func TestAnyNameIsSafeInAPath(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	names := []string{"../../up", "a/b=c%2F*", "Shop", "shop", "null", "..", "日本", strings.Repeat("𝔘", 100), strings.Repeat("x", 100)}
	for _, name := range names {
		s.ship(name, orders(1, 1)...)
	}
	s.export(Options{})
	s.expectWhole(s.to)
	keys := map[string]bool{}
	for _, name := range namesIn(t, s.to, changesDirectory) {
		keys[regexp.MustCompile(`^changes/source_key=([a-z0-9_-]{1,69})/day=2030-02-01/[^/]+$`).FindStringSubmatch(name)[1]] = true
	}
	Equal(t, len(keys), len(names))
}

func TestImagesThatAreTooLargeAreLeftOutAndSaySo(t *testing.T) {
	SkipIfShort(t, "it ships 64 MiB")
	t.Parallel()
	s, changes := newSite(t), orders(1, 1)
	changes[0].After = make([]byte, 64<<20+1)
	s.ship("shop", changes...)
	Equal(t, s.export(Options{}).Sources[0].Omitted, 1)
	row := rowsIn(t, s.to)[0]
	Equal(t, fmt.Sprint(row.OmittedBytes, row.After, row.Incomplete), "67108865false")
	report := Must(Verify(t.Context(), s.to, Expectations{}))(t)
	Equal(t, fmt.Sprint(report.Whole(), report.Sources[0].Omitted), "true 1")
}

func TestARestoredMasterIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ship("shop", orders(1, 2)...)
	s.digests() // the master makes its key before the backup
	restoreMaster, restoreChild := s.Master.Backup(), s.Child.Backup()
	s.ship("shop", orders(3, 4)...)
	s.export(Options{})
	before := namesIn(t, s.to, ".")
	refusal := func() string { return fmt.Sprint(ErrorOf(Run(t.Context(), s.Master.Client, s.to, Options{}))) }

	restoreMaster()
	restoreChild()
	s.ship("bank", orders(1, 1)...)
	Contains(t, refusal(), "rolled back", "reached row 4", "ends at row 2")
	s.ship("shop", orders(13, 14)...)
	Contains(t, refusal(), "restored or rewritten")
	s.ship("shop", orders(15, 16)...)
	Contains(t, refusal(), "restored or rewritten")
	Equal(t, namesIn(t, s.to, "."), before)
	Equal(t, problemsOf(t, s.to, Expectations{}), "")
	Contains(t, problemsOf(t, s.to, Expectations{Digests: s.digests()}), "the export ends at row 4")
}

func TestRowsThatExpiredFirstAreNamedAndPassOnlyIfExpected(t *testing.T) {
	t.Parallel()
	s, keep := newSite(t), 10*time.Hour
	s.ship("shop", orders(1, 2)...)
	s.export(Options{})
	s.ship("shop", orders(3, 4)...)
	s.ship("shop", orders(5, 6)...)
	Must(audit.InitMaster(t.Context(), s.Master.Client, audit.MasterOptions{KeepFor: &keep, Now: true}))(t)
	s.Pass(12 * time.Hour)
	s.ship("shop", orders(7, 8)...)
	outcome := s.export(Options{}).Sources[0]
	received := outcome.Absent[0].Received
	Equal(t, outcome, Outcome{Source: outcome.Source, Rows: 2, Through: 8, Absent: []Absence{{3, 6, Expired, received}}})
	Equal(t, len(rowsIn(t, s.to)), 4)
	Contains(t, problemsOf(t, s.to, Expectations{}), "rows 3 to 6", "deleted by retention")
	Contains(t, problemsOf(t, s.to, Expectations{CompleteSince: received}), "rows 3 to 6")
	Equal(t, problemsOf(t, s.to, Expectations{CompleteSince: s.Clock.Now().Add(-keep), Digests: s.digests()}), "")
}

// removeItem deletes the item of the master's table whose text has all the parts.
func (s site) removeItem(parts ...string) {
	pattern := regexp.MustCompile(strings.Join(parts, ".*"))
	for _, text := range List(s.t, s.Master.Items, parley.Filter{Table: "parley_audit"}) {
		var item items.Item[json.RawMessage]
		Check(s.t, json.Unmarshal(text, &item))
		if pattern.MatchString(item.Part + " " + item.ID + " " + string(item.Value)) {
			Must(s.Master.Do("", parley.Op{Delete: &parley.KeyOp{Table: "parley_audit", Key: Must(json.Marshal(item.Key))(s.t)}}))(s.t)
			return
		}
	}
	s.t.Fatalf("no item has %q", parts)
}

func TestASourceStopsAtDamageUntilThatIsMendedOrSkipped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ship("shop", orders(1, 4)...)
	s.ship("shop", orders(5, 6)...)
	s.ship("shop", orders(7, 8)...)
	s.ship("zoo", orders(1, 1)...)
	s.removeItem("^changes#", `"first":5,`)
	sources := s.export(Options{}).Sources
	Contains(t, sources[0].Stopped, "rows 5 to 6 are damaged")
	Equal(t, []int64{sources[0].Through, sources[1].Through}, []int64{4, 1})
	Contains(t, problemsOf(t, s.to, Expectations{}), "the export ends at row 4")

	skipping := site{s.Site, t, copyOf(t, s.to)}
	outcome := skipping.export(Options{SkipDamaged: true}).Sources[0]
	Equal(t, fmt.Sprint(outcome.Rows, outcome.Through, outcome.Stopped), "2 8")
	Contains(t, problemsOf(t, skipping.to, Expectations{}), "rows 5 to 6", "damaged on the master")

	s.ship("shop", orders(5, 6)...)
	s.export(Options{})
	s.expectWhole(s.to)

	s.ship("shop", orders(9, 9)...)
	s.ship("shop", orders(10, 10)...)
	s.removeItem("^links#", `"count":9,`)
	Contains(t, s.export(Options{SkipDamaged: true}).Sources[0].Stopped, "proof is broken after row 8")
}

func TestAPlaceThatHoldsSomethingElseIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ship("shop", orders(1, 2)...)
	Contains(t, fmt.Sprint(ErrorOf(Verify(t.Context(), s.to, Expectations{}))), "no export there")
	s.export(Options{})
	refusal := func(master Master, to localfolder.Folder, format Format) string {
		return fmt.Sprint(ErrorOf(Run(t.Context(), master, to, Options{Format: format})))
	}
	Contains(t, refusal(s.Master.Client, s.to, JSONLines), "the export is in parquet")
	other := s.Add("other")
	Must(audit.InitMaster(t.Context(), other.Client, audit.MasterOptions{}))(t)
	Contains(t, refusal(other.Client, s.to, ""), `that of master "master"`)
	Check(t, s.to.Delete(t.Context(), namesIn(t, s.to, changesDirectory)[0]))
	Contains(t, refusal(s.Master.Client, s.to, ""), "has been removed from the export")
	Check(t, os.WriteFile(filepath.Join(string(s.to), partPath(1)), []byte(`{"version":2}`), 0o600))
	Contains(t, refusal(s.Master.Client, s.to, ""), "has version 2")
	Check(t, s.to.Delete(t.Context(), partPath(1)))
	Contains(t, refusal(s.Master.Client, s.to, ""), "there is no manifest")
}

// The exports in testdata must verify for as long as anyone may have kept one. PARLEY_KEEP_EXPORT=DIR writes new ones.
func TestExportsOfEarlierBuildsStillVerify(t *testing.T) {
	inBothFormats(t, func(t *testing.T, format Format) {
		if directory := os.Getenv("PARLEY_KEEP_EXPORT"); directory != "" {
			s := newSite(t)
			s.to = localfolder.Folder(filepath.Join(directory, string(format)))
			s.ship("shop", awkward(audit.InlineBytes+10)...)
			s.export(Options{Format: format})
		}
		report := Must(Verify(t.Context(), localfolder.Folder(filepath.Join("testdata", string(format))), Expectations{}))(t)
		Equal(t, fmt.Sprint(report.Whole(), report.Sources[0].Rows, report.Sources[0].Gaps), "true 9 1", report)
	})
}
