package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/parleymq/parley/pkg/parley"
)

func sendCommand() *cobra.Command {
	var request parley.SendRequest
	command := &cobra.Command{
		Use:   "send [BODY]...",
		Short: "Send messages on a dialog, or by key",
		Long: `Send messages, all or none. Each argument and each file is a body; with neither, standard input is.
With --key the messages go on the open dialog of that key, which is begun if there is none.`,
		Example: `  parley send --handle $handle first second
  parley send --handle $handle --type //shop/Order --form json --file order.json
  parley send --from client --to server --key customer-7 --lines < notes.txt
  parley send --from client --to server --key order-42 --last shipped`,
		Args: cobra.ArbitraryArgs,
	}
	command.Flags().StringArrayVar(&request.Handles, "handle", nil, "the dialog's `HANDLE`; repeat it to send on several")
	command.Flags().StringVar(&request.Key, "key", "", "with --from and --to, the `KEY` whose messages stay in order")
	command.Flags().BoolVar(&request.Last, "last", false, "drain the key's dialog behind these messages")
	command.Flags().BoolVar(&request.IfOpen, "if-open", false, "drop the messages, with an event, if the dialog has ended")
	addPartyFlags(command, &request.From, &request.To, &request.Contract)
	encryption, bodies, options := addEncryptionFlag(command), addBodyFlags(command), addIdempotencyFlag(command)
	command.MarkFlagsOneRequired("handle", "key")
	command.MarkFlagsMutuallyExclusive("handle", "key")
	command.MarkFlagsRequiredTogether("from", "to", "key")
	return clientCommand(command, func(ctx context.Context, run invocation) (err error) {
		if !bodies.given(run.args) {
			if isTerminal(command.InOrStdin()) {
				return usagef("give a body as an argument, with --file or through a pipe")
			}
			bodies.files = []string{"-"}
		}
		if len(request.Handles) == 1 {
			request.Handle, request.Handles = request.Handles[0], nil
		}
		request.Encryption = encryption()
		if request.Messages, err = bodies.messages(run); err != nil {
			return err
		}
		sent, err := run.client.Send(ctx, request, options()...)
		if err != nil {
			return err
		}
		if len(sent.Results) == 0 {
			sent.Results = []parley.Sent{sent.Sent}
		}
		for _, one := range sent.Results {
			if err := printSent(run, one, counted(len(request.Messages), "message")); err != nil {
				return err
			}
		}
		return nil
	})
}

func printSent(run invocation, sent parley.Sent, messages string) error {
	if sent.Dropped {
		return run.result(sent, "dropped %s, since %s has ended", messages, sent.Handle)
	}
	return run.result(sent, "sent %s on %s, from sequence %d", messages, sent.Handle, sent.FirstSequence)
}

func isTerminal(input io.Reader) bool {
	file, ok := input.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
