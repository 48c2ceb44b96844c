package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/parley"
)

func rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rollback LEASE",
		Short:   "Put a lease's messages back, which spends one of the group's attempts",
		Example: `  parley rollback $lease --reason "the printer is out of paper" --retry-after 5m`,
		Args:    cobra.ExactArgs(1),
	}
	reason := command.Flags().String("reason", "", "why, for whoever finds the group parked")
	delay := command.Flags().Duration("retry-after", 0, "how long to hold the group back")
	postpone := command.Flags().Bool("postpone", false, "spend no attempt, as when the fault is not the message's")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		result, err := run.client.Rollback(ctx,
			parley.RollbackRequest{Lease: run.args[0], Reason: *reason, RetryAfterSeconds: delay.Seconds(), Postpone: *postpone})
		switch {
		case err != nil:
			return err
		case result.Parked:
			return run.result(result, "rolled back; the group is parked after %s, until parley retry or parley skip",
				counted(result.Attempts, "failure"))
		}
		return run.result(result, "rolled back; %s so far", counted(result.Attempts, "failure"))
	})
}
