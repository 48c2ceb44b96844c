package audit_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const day = 24 * time.Hour

func keepFor(t *testing.T, site *audittest.Site, length time.Duration, now bool) audit.InitResult {
	t.Helper()
	return Must(audit.InitMaster(t.Context(), site.Master.Client, audit.MasterOptions{KeepFor: &length, Now: now}))(t)
}

func actionsOf(t *testing.T, site *audittest.Site) string {
	var actions []string
	for record, err := range audit.Journal(t.Context(), site.Master.Client) {
		Check(t, err)
		actions = append(actions, fmt.Sprint(record.By, ":", record.Action))
	}
	return strings.Join(actions, " ")
}

func TestARetentionThatDeletesWaitsADayAndCanBeTakenBack(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site := audittest.NewOn(t, home)
		shipInTurns(t, site, numbered(1, 20))
		Equal(t, keepFor(t, site, 7*365*day, false).Pending, nil)
		// The rows are younger than the seven minutes that were typed for seven months.
		pending := keepFor(t, site, 7*time.Minute, false).Pending
		Equal(t, []any{pending.Rows, pending.At.Sub(site.Clock.Now())}, []any{int64(20), day})
		site.Pass(23 * time.Hour)
		Equal(t, keepFor(t, site, 7*time.Minute, false).Pending.At, pending.At)
		Equal(t, slices.ContainsFunc(site.Findings(), func(f parley.Finding) bool { return f.Code == "audit_retention_pending" }), true)
		keepFor(t, site, 7*365*day, false)
		site.Pass(2 * day)
		expectPositions(t, site.Rows(reading.Query{}), 1, 20)

		keepFor(t, site, time.Hour, false)
		site.Pass(25 * time.Hour)
		site.Pass(time.Hour)
		expectPositions(t, site.Rows(reading.Query{}))
		Equal(t, actionsOf(t, site), strings.Repeat("admin:settings ", 5)+"parley:settings parley:delete")
		expectWhole(t, site)
	})
}

func TestAHoldKeepsAllOfItsSourceAndRetentionReachesTheRest(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site, changes := audittest.NewOn(t, home), numbered(1, 2)
		changes[0].After, changes[1].Large = noisyImage(1, 250_000), &audit.Large{After: 250_000}
		for _, source := range []string{"shop", "bank"} {
			shipper := site.Child.Shipper(source)
			ship(t, shipper, changes[:1])
			Check(t, shipper.ShipPieces(t.Context(), stream, changes[1], bytes.NewReader(make([]byte, 250_000))))
		}
		sendRaw(t, site.Child, []byte("unreadable"))
		site.Run()
		a := admin{t, site}
		left := func() []int {
			site.Pass(2 * day)
			site.Pass(time.Hour)
			return []int{len(a.items("changes#")), len(a.items("pieces#")), len(a.items("uploads#")), len(a.items("rejected"))}
		}
		decide(t, site, audit.ActionHold, "bank")
		keepFor(t, site, day, true)
		Equal(t, left(), []int{1, 4, 2, 1})
		Equal(t, site.Rows(reading.Query{})[0].Source, "bank")
		decide(t, site, audit.ActionRelease, "bank")
		Equal(t, left(), []int{0, 0, 0, 0})

		ship(t, site.Child.Shipper("shop"), changes[:1])
		site.Run()
		Equal(t, []int{len(a.items("changes#")), len(a.items("pieces#"))}, []int{0, 0})
		Equal(t, actionsOf(t, site), "admin:settings admin:hold admin:settings parley:delete admin:release parley:delete parley:delete")
		expectWhole(t, site)
	})
}

func TestRetentionOutlastsTheFailureOrEndOfItsDialog(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*audittest.Site){
		"recovery":             func(site *audittest.Site) { site.Master.FailDialogs() },
		"end of the initiator": func(site *audittest.Site) { endSweepSide(t, site, true) },
		"end of the target":    func(site *audittest.Site) { endSweepSide(t, site, false) },
	} {
		site := audittest.New(t)
		keepFor(t, site, day, false)
		shipInTurns(t, site, numbered(1, 2))
		interrupt(site)
		site.Pass(25 * time.Hour)
		Equal(t, site.Rows(reading.Query{}), nil, name)
	}
}

func endSweepSide(t *testing.T, site *audittest.Site, initiator bool) {
	for _, side := range List(t, site.Master.Dialogs, parley.Filter{Service: "//parley/audit/Retention"}) {
		if side.Initiator == initiator {
			site.Master.Finish(parley.EndRequest{Handle: side.Handle})
		}
	}
}
