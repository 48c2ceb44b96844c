package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/period"
)

func auditLagCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "lag",
		Short:   "Show how each source stands on the master, and flag gaps, losses and silence",
		Long:    "It reads no stored row. VERIFIED is when parley audit verify last found a source's rows whole.",
		Example: "  parley audit lag\n  parley audit lag --silent-after 1h --check",
	}
	var silence period.Period
	command.Flags().Var(&silence, "silent-after", "flag a source that has not been heard for this long (default the master's setting)")
	check := command.Flags().Bool("check", false, "exit with status 1 if any source is flagged")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		settings, err := audit.ReadSettings(ctx, run.client)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("silent-after") {
			silence = period.Period(settings.Silence())
		}
		statuses, err := audit.Lag(ctx, run.client, time.Now().Add(-time.Duration(silence)))
		if err != nil {
			return err
		}
		const header = "SENDER SOURCE CHANGES REPEATS LAST-CHANGE LAST-HEARD VERIFIED STATUS"
		err = printTable(run.output, each(statuses), header, func(s audit.SourceStatus) []any {
			return []any{
				auditSender(s.Sender, s.Unverified), s.Source, s.Changes, s.Repeats, s.LastChange, s.LastHeard, s.VerifiedAt, describeSource(s),
			}
		})
		if err == nil && *check && slices.ContainsFunc(statuses, func(s audit.SourceStatus) bool { return len(s.Troubles()) > 0 }) {
			return errReported
		}
		return err
	})
}

func auditSender(name string, unverified bool) string {
	if unverified {
		return name + " (unverified)"
	}
	return name
}

// describeSource says ok only of a source that has never had a trouble that still stands.
func describeSource(s audit.SourceStatus) string {
	var flags []string
	for _, trouble := range s.Troubles() {
		flags = append(flags, trouble.Flag+" "+trouble.Text)
	}
	switch {
	case s.Retired:
		flags = append(flags, "retired")
	case s.Acknowledged:
		flags = append(flags, "acknowledged")
	case len(flags) == 0:
		flags = append(flags, "ok")
	}
	if s.Hold != "" {
		flags = append(flags, "on hold")
	}
	return strings.Join(flags, "; ")
}
