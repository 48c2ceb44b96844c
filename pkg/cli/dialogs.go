package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/kit/terminal"
	"github.com/parleymq/parley/pkg/parley"
)

func dialogsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dialogs",
		Short: "List this instance's sides of dialogs",
		Example: `  parley dialogs --service //shop/Orders
  parley dialogs --state ERROR --json`,
	}
	list := addFilterFlags(command, "handle", "queue", "group", "service")
	command.Flags().StringVar(&list.State, "state", "", "only in this `STATE`, such as CONVERSING")
	command.Flags().StringVar(&list.Key, "key", "", "only those of a send by this `KEY`")
	completeWith(command, "state", "STARTED_OUTBOUND", "STARTED_INBOUND", "CONVERSING", "DISCONNECTED_INBOUND",
		"DISCONNECTED_OUTBOUND", "ERROR", "CLOSED")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		list.State = strings.ToUpper(list.State)
		const header = "HANDLE SERVICE FAR-SERVICE STATE SENT RECEIVED KEY STATUS"
		return printListing(ctx, run, list, run.client.Dialogs, header, func(d parley.Dialog) []any {
			if d.Error != nil {
				d.Status = terminal.Body(parley.Received{Error: d.Error})
			}
			return []any{d.Handle, d.Service, d.FarService, d.State, d.Sent, d.Received, d.Key, d.Status}
		})
	})
}
