package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// shownFindings bounds the audit's share of a status.
const shownFindings = 50

// Findings are what a master's status must show of its audit. The status has the master's time and the queues that its caller may see;
// without the audit's queue there are none.
func Findings(ctx context.Context, tables items.Tables, status parley.Status) []parley.Finding {
	if !slices.ContainsFunc(status.Queues, func(queue parley.Queue) bool { return queue.Name == masterQueue }) {
		return nil
	}
	findings, err := findingsAt(ctx, tables, status.Time)
	if err != nil {
		findings = append(findings, parley.Finding{
			Level: parley.LevelError, Code: "audit_unreadable", Message: "the audit cannot be read: " + refuse.MessageOf(err),
			Fix: "parley audit verify names any damage",
		})
	}
	if rest := len(findings) - shownFindings; rest > 0 {
		findings = append(findings[:shownFindings], parley.Finding{
			Level: parley.LevelError, Code: "audit_more", Message: "the audit has " + plural.Of(rest, "more problem"), Fix: "parley audit lag",
		})
	}
	return findings
}

var fixes = map[string]string{
	"SILENT":   "start its capture, or see parley transmission on the child; if it is gone for good, run parley audit retire",
	"GAP":      "parley audit query --op gap shows them; once they are accounted for, run parley audit acknowledge",
	"MISSING":  "a running capture ships them again by itself; ship a file with --reship; if they are lost, run parley audit acknowledge",
	"STOPPED":  "the child's parley audit ship or parley status gives the cause; correct it and ship again, or run parley audit acknowledge",
	"REJECTED": "upgrade or correct what ships it, ship again with --reship, and run parley audit acknowledge",
	"DAMAGED":  "ship again with --reship or restore a backup, and run parley audit verify; if it stays, run parley audit acknowledge",
}

func findingsAt(ctx context.Context, tables items.Tables, now time.Time) ([]parley.Finding, error) {
	settings, err := ReadSettings(ctx, tables)
	if err != nil {
		return nil, err
	}
	findings, err := retentionFindings(ctx, tables, settings)
	if err != nil {
		return nil, err
	}
	own, err := readControl(ctx, tables, journalKey.ID)
	if err != nil {
		return findings, err
	}
	if own.Value.Damage != "" {
		findings = append(findings, parley.Finding{
			Level: parley.LevelError, Code: "audit_journal_damaged", Message: "the audit's journal is damaged: " + own.Value.Damage,
			Fix: "restore a backup; after a restore that was meant, run parley audit verify with --signed-since",
		})
	}
	statuses, err := Lag(ctx, tables, now.Add(-settings.Silence()))
	for _, status := range statuses {
		for _, trouble := range status.Troubles() {
			level := parley.LevelError
			if trouble.Flag == "SILENT" {
				level = parley.LevelWarning
			}
			findings = append(findings, parley.Finding{
				Level: level, Code: "audit_" + strings.ToLower(trouble.Flag), Fix: fixes[trouble.Flag],
				Message: fmt.Sprintf("audit source %q of %q is flagged %s: %s", status.Source, status.Sender, trouble.Flag, trouble.Text),
			})
		}
	}
	return findings, err
}

func retentionFindings(ctx context.Context, tables items.Tables, settings Settings) ([]parley.Finding, error) {
	var findings []parley.Finding
	if next := settings.Pending; next != nil {
		findings = append(findings, parley.Finding{
			Level: parley.LevelWarning, Code: "audit_retention_pending",
			Message: fmt.Sprintf("from %s the audit keeps rows for only %v, which deletes %s",
				next.At.Format(time.RFC3339), period.Period(next.KeepFor), plural.Of(next.Rows, "stored row")),
			Fix: fmt.Sprintf("if that is a mistake, run parley audit init --keep-for %v", period.Period(settings.KeepFor)),
		})
	}
	if !settings.expires() {
		return findings, nil
	}
	dialogs, err := tables.Dialogs(ctx, parley.Filter{Service: retentionService, Limit: 1})
	if err == nil && len(dialogs.Items) == 0 {
		findings = append(findings, parley.Finding{
			Level: parley.LevelWarning, Code: "audit_retention_stopped",
			Message: "the audit's retention is set, and the dialog that drives it has been removed", Fix: "parley audit init",
		})
	}
	return findings, err
}
