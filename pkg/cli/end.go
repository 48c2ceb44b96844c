package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/parley"
)

func endCommand() *cobra.Command {
	var request parley.EndRequest
	var failure parley.DialogError
	command := &cobra.Command{
		Use:   "end [HANDLE]",
		Short: "End this side of a dialog",
		Long: "End this side of a dialog. Its unread messages are dropped and counted, unless --drain is given.\n" +
			"With --key in place of a handle, the open dialog of that key is drained.",
		Example: `  parley end $handle
  parley end $handle --error 50001 --description "out of stock"
  parley end --from client --to server --key order-42`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := command.Flags()
	flags.IntVar(&failure.Code, "error", 0, "tell the far side that the dialog failed, with this positive `CODE`")
	flags.StringVar(&failure.Description, "description", "", "the error's text")
	flags.BoolVar(&request.Cleanup, "cleanup", false, "erase this side and tell nobody")
	flags.BoolVar(&request.Drain, "drain", false, "end without dropping a message in either direction")
	flags.BoolVar(&request.Resend, "resend", false, "move a keyed dialog's unacknowledged messages to a successor")
	flags.BoolVar(&request.Discard, "discard", false, "allow dropping a keyed dialog's unacknowledged messages")
	flags.BoolVar(&request.IfOpen, "if-open", false, "do nothing if this side has ended already")
	byKey := parley.SendRequest{Last: true, Messages: []parley.Message{}}
	flags.StringVar(&byKey.Key, "key", "", "with --from and --to, the `KEY` whose dialog to drain")
	addPartyFlags(command, &byKey.From, &byKey.To, &byKey.Contract)
	command.MarkFlagsRequiredTogether("from", "to", "key")
	command.MarkFlagsMutuallyExclusive("key", "error", "cleanup", "resend", "discard")
	options := addIdempotencyFlag(command)
	command.MarkFlagsRequiredTogether("error", "description")
	command.MarkFlagsMutuallyExclusive("error", "cleanup", "drain", "resend", "discard")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if (len(run.args) == 1) == flags.Changed("key") {
			return usagef("give a HANDLE, or --from, --to and --key")
		}
		if len(run.args) == 0 {
			return endKey(ctx, run, byKey, options())
		}
		request.Handle, request.Error = run.args[0], ifGiven(command, "error", failure)
		result, err := run.client.End(ctx, request, options()...)
		switch {
		case err != nil:
			return err
		case result.Successor != "":
			return run.result(result, "ended; its unacknowledged messages go on %s", result.Successor)
		case request.Drain:
			return run.result(result, "draining")
		}
		return run.result(result, "ended; %s discarded", counted(result.Discarded, "message"))
	})
}

func endKey(ctx context.Context, run invocation, request parley.SendRequest, options []parley.CallOption) error {
	sent, err := run.client.Send(ctx, request, options...)
	switch {
	case err != nil:
		return err
	case sent.Handle == "":
		return run.result(sent, "the key has no open dialog")
	}
	return run.result(sent, "draining %s", sent.Handle)
}
