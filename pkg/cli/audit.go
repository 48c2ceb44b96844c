package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/period"
)

func auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "audit",
		Short: "Collect the row changes of many databases on one master",
		Long:  "Children ship their databases' row changes to one master, which stores each once and in order.",
	}
	command.AddCommand(auditInitCommand(), auditShipCommand(), auditListenCommand(), auditCaptureCommand())
	command.AddCommand(auditQueryCommand(), auditHistoryCommand(), auditTableCommand(), auditLagCommand(), auditRotateCommand())
	command.AddCommand(auditDigestCommand(), auditVerifyCommand(), auditJournalCommand(), auditExportCommand())
	command.AddCommand(auditAcknowledgeCommand(), auditRetireCommand(), auditHoldCommand())
	return command
}

func auditInitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init",
		Short: "Make an instance the audit's master, or change its settings",
		Example: `  parley audit init
  parley audit init --rotate-every 1h --keep-for 7y`,
	}
	rotate, keep, silence := period.Period(audit.DefaultRotation), period.Period(0), period.Period(audit.DefaultSilence)
	command.Flags().Var(&rotate, "rotate-every", "drain and end each dialog after this long; 0 for never")
	command.Flags().Var(&keep, "keep-for", "delete rows this long after they were stored, such as 400d, 84mo or 7y; 0 keeps them for ever")
	command.Flags().Var(&silence, "silent-after", "flag a source that has not been heard for this long")
	now := command.Flags().Bool("now", false, "let a --keep-for that deletes stored rows take effect at once, and not after a day")
	unencrypted := command.Flags().StringSlice("allow-unencrypted", nil,
		"also admit children without a certificate, and answer them at addresses like this `PATTERN`, such as 'http://10.1.*:4022'")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		settings, err := audit.InitMaster(ctx, run.client, audit.MasterOptions{
			RotateEvery: ifGiven(command, "rotate-every", time.Duration(rotate)),
			KeepFor:     ifGiven(command, "keep-for", time.Duration(keep)),
			SilentAfter: ifGiven(command, "silent-after", time.Duration(silence)),
			Unencrypted: *unencrypted, Now: *now,
		})
		if err != nil {
			return err
		}
		return printSettings(run, settings)
	})
}

func printSettings(run invocation, settings audit.InitResult) error {
	rotation, retention := "never rotate", "ever"
	if settings.RotateEvery > 0 {
		rotation = "rotate every " + period.Period(settings.RotateEvery).String()
	}
	if settings.KeepFor > 0 {
		retention = period.Period(settings.KeepFor).String()
	}
	result := map[string]any{
		"rotate_every_seconds": settings.RotateEvery.Seconds(), "keep_for_seconds": settings.KeepFor.Seconds(),
		"silent_after_seconds": settings.Silence().Seconds(),
	}
	if settings.Deletes > 0 {
		result["deletes"], retention = settings.Deletes, retention+", which deletes "+counted(settings.Deletes, "stored row")+" now"
	}
	if next := settings.Pending; next != nil {
		result["pending_keep_for_seconds"], result["pending_at"], result["deletes"] = next.KeepFor.Seconds(), next.At, next.Rows
		retention += fmt.Sprintf(". Keeping them for %v would delete %s, so it waits until %s; take it back with --keep-for %v, or add --now",
			period.Period(next.KeepFor), counted(next.Rows, "stored row"), next.At.Format(time.RFC3339), period.Period(settings.KeepFor))
	}
	return run.result(result, "this instance is the audit master: dialogs %s, and rows are kept for %s", rotation, retention)
}

func auditRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rotate",
		Short:   "Drain and end all audit dialogs now, from the master",
		Long:    "Each dialog ends on both sides once its last change is stored. Its child's next changes go on a successor.",
		Example: "  parley audit rotate",
	}
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if _, err := audit.ReadSettings(ctx, run.client); err != nil {
			return err
		}
		drained, err := audit.Rotate(ctx, run.client)
		if err != nil {
			return err
		}
		return run.result(map[string]int{"draining": drained}, "draining %s", counted(drained, "dialog"))
	})
}

const day = 24 * time.Hour
