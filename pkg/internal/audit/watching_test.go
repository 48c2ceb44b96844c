package audit_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// flagsOf returns the flags that lag shows, which the master's status must show too.
func flagsOf(site *audittest.Site) string {
	var flags, codes []string
	for _, status := range site.Lag() {
		for _, trouble := range status.Troubles() {
			flags = append(flags, trouble.Flag)
		}
	}
	for _, finding := range site.Findings() {
		if flag, ok := strings.CutPrefix(finding.Code, "audit_"); ok && finding.Level != parley.LevelInfo {
			codes = append(codes, strings.ToUpper(flag))
		}
	}
	slices.Sort(flags)
	if slices.Sort(codes); !slices.Equal(flags, codes) {
		return fmt.Sprint("lag has ", flags, " and status ", codes)
	}
	return strings.Join(flags, " ")
}

func decide(t *testing.T, site *audittest.Site, action audit.Action, source string) audit.Record {
	t.Helper()
	return Must(audit.Decide(t.Context(), site.Master.Client, audit.Decision{Action: action, Source: source, Reason: "as agreed"}))(t)[0]
}

func gapAt(t *testing.T, position int, table string) []audit.Change {
	gap := numbered(position, position)
	detail := audit.GapDetail{From: epoch.Add(time.Hour), To: epoch.Add(2 * time.Hour), Cause: "its trigger was dropped"}
	gap[0].Op, gap[0].Schema, gap[0].Table, gap[0].After = audit.Gap, "public", table, Must(json.Marshal(detail))(t)
	return gap
}

func TestTroublesAreFlaggedUntilAcknowledgedAndNewOnesAgain(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site := audittest.NewOn(t, home)
		shipper := site.Child.Shipper("shop")
		ship(t, shipper, numbered(1, 2))
		Equal(t, flagsOf(site), "")
		ship(t, shipper, append(gapAt(t, 3, "orders"), numbered(6, 6)...))
		site.Pass(11 * time.Minute)
		Equal(t, flagsOf(site), "GAP MISSING SILENT")
		Contains(t, decide(t, site, audit.ActionAcknowledge, "shop").Detail, "public.orders", "its trigger was dropped", "2 changes, from position 4")
		site.Pass(time.Hour)
		Equal(t, []any{flagsOf(site), site.Lag()[0].Acknowledged}, []any{"", true})

		ship(t, shipper, gapAt(t, 8, audit.AllTables))
		Equal(t, flagsOf(site), "GAP MISSING")
		Equal(t, site.Lag()[0].Missing, []audit.Missing{{Stream: stream.Name, Span: audit.Span{From: 7, To: 7}}})
		decide(t, site, audit.ActionRetire, "shop")
		site.Pass(time.Hour)
		Equal(t, []any{flagsOf(site), site.Lag()[0].Retired}, []any{"", true})
		Check(t, shipper.Ship(t.Context(), stream, nil))
		site.Pass(time.Hour)
		Equal(t, []any{flagsOf(site), site.Lag()[0].Retired}, []any{"SILENT", false})
	})
}

func TestAQueryWarnsWhereItTouchesAGap(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship(t, site.Child.Shipper("shop"), gapAt(t, 1, "orders"))
	site.Run()
	decide(t, site, audit.ActionAcknowledge, "shop")
	for _, c := range []struct {
		query reading.Query
		warns int
	}{
		{reading.Query{}, 1}, {reading.Query{Table: "public.orders", Since: epoch.Add(2 * time.Hour)}, 1}, {reading.Query{Until: epoch.Add(61 * time.Minute)}, 1},
		{reading.Query{Table: "payments"}, 1}, {reading.Query{Since: epoch.Add(3 * time.Hour)}, 0}, {reading.Query{Until: epoch.Add(time.Hour)}, 0},
	} {
		Equal(t, len(Must(reading.Warnings(t.Context(), site.Master.Client, c.query))(t)), c.warns, fmt.Sprint(c.query))
	}
	Contains(t, Must(reading.Warnings(t.Context(), site.Master.Client, reading.Query{Table: "payments"}))(t)[0], `no change of a table "payments"`)
	Equal(t, site.Rows(reading.Query{}), nil)
	Equal(t, site.Rows(reading.Query{Table: "orders", Ops: []audit.Op{audit.Gap}})[0].QualifiedTable(), "public.orders")
}

func TestMoreHolesThanAreListedStillCountAsMissing(t *testing.T) {
	t.Parallel()
	site, all := audittest.New(t), numbered(1, 1201)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, slices.DeleteFunc(slices.Clone(all), func(c audit.Change) bool { return c.Position%2 == 0 }))
	ship(t, shipper, all[2:])
	Equal(t, flagsOf(site), "MISSING")
	ship(t, shipper, all)
	Equal(t, flagsOf(site), "")
}

func TestADecisionNeedsAReasonAndOneKnownSource(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship(t, site.Child.Shipper("shop"), numbered(1, 1))
	ship(t, site.Add("other").Shipper("shop"), numbered(1, 1))
	site.Run()
	for decision, cause := range map[audit.Decision]string{
		{Action: audit.ActionHold, Source: "shop", Reason: " "}:                     "reason: is required",
		{Action: audit.ActionHold, Source: "shpo", Reason: "r"}:                     `it has ["shop"]`,
		{Action: audit.ActionHold, Source: "shop", Reason: "r"}:                     "give --sender",
		{Action: audit.ActionRelease, Sender: "other", Source: "shop", Reason: "r"}: "not on hold",
	} {
		Contains(t, fmt.Sprint(ErrorOf(audit.Decide(t.Context(), site.Master.Client, decision))), cause)
	}
}

func TestAReceiptSaysWhatARestoredMasterLacks(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site := audittest.NewOn(t, home)
		shipper, file := site.Child.Shipper("shop"), audit.Stream{Name: "file"}
		report := func(mark string) audit.Receipt {
			Check(t, shipper.Report(t.Context(), stream, audit.Report{Position: 9, Mark: mark}))
			site.Pass(time.Minute)
			receipt, _, err := shipper.Receipt(t.Context(), stream)
			Check(t, err)
			Equal(t, receipt.Report, audit.Report{Position: 9, Mark: mark})
			return receipt
		}
		ship(t, shipper, numbered(1, 5))
		site.Run()
		restore := site.Master.Backup()
		ship(t, shipper, numbered(6, 9))
		Check(t, shipper.Ship(t.Context(), file, numbered(1, 2)))
		Check(t, shipper.Report(t.Context(), file, audit.Report{Position: 2}))
		Equal(t, report("a").Missing, nil)

		restore()
		Equal(t, report("b").Missing, []audit.Span{{From: 6, To: 9}})
		// The child has told the master of the file's stream by itself.
		Equal(t, len(site.Lag()[0].Missing), 2)
		ship(t, shipper, numbered(6, 9))
		Check(t, shipper.Ship(t.Context(), file, numbered(1, 2)))
		Equal(t, []any{report("c").Missing, flagsOf(site)}, []any{[]audit.Span(nil), ""})
	})
}

func TestAChildThatAsksForNoReceiptGetsNone(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	options := site.Child.Shipper("shop").Options
	options.NoReceipts = true
	shipper := Must(audit.OpenShipper(t.Context(), site.Child.Client, options))(t)
	ship(t, shipper, numbered(1, 2))
	Equal(t, Must(shipper.Acknowledged(t.Context()))(t), false)
	Check(t, shipper.Report(t.Context(), stream, audit.Report{Position: 2}))
	site.Pass(2 * time.Minute)
	Equal(t, []any{openDialogs(t, site.Master)[0].Sent, Must(shipper.Acknowledged(t.Context()))(t)}, []any{int64(0), true})
}

func TestEveryFailedDialogOfASourceIsReplacedInOrder(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, numbered(1, 3))
	site.Run()
	for from := 4; from < 13; from += 3 {
		ship(t, shipper, numbered(from, from+2))
		for _, dialog := range openDialogs(t, site.Child) {
			if !dialog.Draining && from < 10 {
				site.Child.Finish(parley.EndRequest{Handle: dialog.Handle, Drain: true})
			}
		}
	}
	site.TakeFrames()
	site.Child.FailDialogs()
	for range 10 {
		site.Pass(time.Minute)
	}
	expectPositions(t, site.Rows(reading.Query{}), 1, 12)
}

func TestASourceThatKeepsStoppingAtAnErrorIsNotOk(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	line := func(id int) string {
		return fmt.Sprintf(`{"op":"c","ts_ms":1,"after":{"id":%d},"source":{"table":"t"}}`+"\n", id)
	}
	flagsAfter := func(file string) string {
		_, _ = debezium.Ship(t.Context(), shipper, strings.NewReader(file), debezium.Options{}) // the flags tell
		return flagsOf(site)
	}
	Equal(t, flagsAfter(line(1)+"broken\n"+line(3)), "STOPPED")
	Equal(t, flagsAfter(line(1)+line(2)+line(3)), "")
	Equal(t, flagsAfter(line(1)+line(2)+line(3)+"broken\n"), "STOPPED")
	decide(t, site, audit.ActionAcknowledge, "shop")
	Equal(t, flagsOf(site), "")
}

func TestAcknowledgingAGapDoesNotHideALaterSilence(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship(t, site.Child.Shipper("shop"), gapAt(t, 1, "orders"))
	site.Run()
	decide(t, site, audit.ActionAcknowledge, "shop")
	site.Pass(time.Hour)
	Equal(t, flagsOf(site), "SILENT")
}
