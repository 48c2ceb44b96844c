package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/parley"
)

func statusCommand() *cobra.Command {
	var wait, leak time.Duration
	command := clientCommand(&cobra.Command{
		Use:   "status",
		Short: "Show what is stuck, leaked or unread",
		Long:  "Show what is stuck, leaked or unread. The exit status is 1 if there is an error or a warning.",
		Example: `  parley status
  parley status --wait 30s --leak 10m --json`,
	}, func(ctx context.Context, in invocation) error {
		if wait <= 0 || leak <= 0 {
			return usagef("--wait and --leak must be above 0")
		}
		status, err := in.client.Status(ctx, parley.StatusOptions{WaitSeconds: wholeSeconds(wait), LeakSeconds: wholeSeconds(leak)})
		if err != nil {
			return err
		}
		if in.json {
			err = in.object(status)
		} else {
			err = printStatus(in.output, status)
		}
		return verdict(err, status.Findings)
	})
	command.Flags().DurationVar(&wait, "wait", 5*time.Minute, "how long a message may wait before that is a problem")
	command.Flags().DurationVar(&leak, "leak", time.Hour, "how long a dialog may stay unused, or open after the far side's end")
	return command
}

func wholeSeconds(duration time.Duration) int { return int(math.Ceil(duration.Seconds())) }

// verdict makes the command fail if any finding is an error or a warning.
func verdict(err error, findings advice.Findings) error {
	if err == nil && (findings.Has(parley.LevelError) || findings.Has(parley.LevelWarning)) {
		return errReported
	}
	return err
}

func printFindings(o output, findings []parley.Finding) error {
	for _, finding := range findings {
		err := o.result(finding, "%-7s  %s [%s]", finding.Level, finding.Message, finding.Code)
		if err == nil && finding.Fix != "" && !o.json {
			err = o.line("         next: %s", finding.Fix)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// section prints a table after a blank line, or nothing if it has no rows.
func section[T any](o output, items []T, header string, cells func(T) []any) error {
	if len(items) == 0 {
		return nil
	}
	fmt.Fprintln(o.stdout)
	return printTable(o, each(items), header, cells)
}

func printStatus(o output, status parley.Status) error {
	age := func(since time.Time) string {
		if since.IsZero() {
			return ""
		}
		return advice.Age(status.Time.Sub(since))
	}
	inUse := slices.DeleteFunc(status.Services, func(s parley.ServiceStatus) bool { return len(s.Dialogs) == 0 })
	for _, err := range []error{
		o.line("%s (broker %s)", status.Name, status.Broker),
		section(o, status.Queues, "QUEUE STATUS MESSAGES READY LEASED DELAYED PARKED OLDEST", func(q parley.Queue) []any {
			messages := fmt.Sprint(q.Messages)
			if q.Truncated {
				messages += "+"
			}
			return []any{q.Name, q.Status, messages, q.ReadyGroups, q.LeasedGroups, q.DelayedGroups, q.ParkedGroups, age(q.OldestAt)}
		}),
		section(o, inUse, "SERVICE DIALOGS CONVERSING LEAKED UNUSED", func(s parley.ServiceStatus) []any {
			total := 0
			for _, count := range s.Dialogs {
				total += count
			}
			return []any{s.Name, total, s.Dialogs[parley.StateConversing], s.Leaked, s.Unused}
		}),
		section(o, status.Sources, "SOURCE KIND STATE FOR RESTARTS", func(s parley.SourceStatus) []any {
			return []any{s.Name, s.Kind, s.State, age(s.Since), s.Restarts}
		}),
		section(o, status.Parked, "PARKED QUEUE CAUSE", func(g parley.Group) []any { return []any{g.Group, g.Queue, g.Cause} }),
		section(o, status.Transmission, "TRANSMITTING ADDRESS DIALOGS MESSAGES OLDEST REASON", func(b parley.Backlog) []any {
			return []any{b.FarService, b.Address, b.Dialogs, b.Messages, age(b.OldestAt), b.Reason}
		}),
		section(o, status.Peers, "PEER IDENTITY UNACKNOWLEDGED SERVICES", func(p parley.Peer) []any {
			return []any{p.Address, p.Identity, p.Messages, strings.Join(p.Services, ", ")}
		}),
		o.line(""),
	} {
		if err != nil {
			return err
		}
	}
	if status.Truncated {
		o.remark("there is more than was read, so the counts are lower bounds")
	}
	if !status.TraceUntil.IsZero() {
		o.remark("tracing is on until %s", timestamp(status.TraceUntil))
	}
	if len(status.Findings) == 0 {
		return o.line("all is well")
	}
	return printFindings(o, status.Findings)
}

func whyCommand() *cobra.Command {
	var queue string
	command := clientCommand(&cobra.Command{
		Use:   "why GROUP|HANDLE|KEY",
		Short: "Tell what a group or dialog is waiting for, and what to type next",
		Example: `  parley why order-42
  parley why 0b0e7a52-6f0f-5d0c-9c53-3f1f0c6f4a11`,
		Args: cobra.ExactArgs(1),
	}, func(ctx context.Context, in invocation) error {
		report, err := in.client.Why(ctx, parley.WhyRequest{Subject: in.args[0], Queue: queue})
		if err != nil {
			return err
		}
		return printFindings(in.output, report.Findings)
	})
	command.Flags().StringVar(&queue, "queue", "", "look for the group in this queue only")
	return command
}
