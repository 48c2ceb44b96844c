package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/parley"
)

func endDialogsCommand() *cobra.Command {
	var request parley.EndDialogsRequest
	var cause parley.DialogError
	var state string
	var age time.Duration
	var all bool
	command := clientCommand(&cobra.Command{
		Use:   "end-dialogs",
		Short: "End many dialogs of a service",
		Long: "End the dialogs of a service that a filter selects. One that would lose messages is skipped unless --discard is given, " +
			"and the exit status is then 1. The command can be interrupted and run again.",
		Example: `  parley end-dialogs --service //shop/Orders --state DISCONNECTED_INBOUND --older-than 1h --dry-run
  parley end-dialogs --service //shop/Web --far-service //bank/Payments --drain`,
	}, func(ctx context.Context, in invocation) error {
		if !all && state == "" && age == 0 && request.FarService == "" && !request.Keyed {
			return usagef("give --state, --far-service, --keyed or --older-than, or --all for every dialog of the service")
		}
		request.State, request.OlderThanSeconds = parley.DialogState(strings.ToUpper(state)), age.Seconds()
		if cause != (parley.DialogError{}) {
			request.Error = &cause
		}
		return endDialogs(ctx, in, request)
	})
	flags := command.Flags()
	flags.StringVar(&request.Service, "service", "", "the service whose dialogs to end")
	flags.StringVar(&request.FarService, "far-service", "", "only those with this service")
	flags.StringVar(&state, "state", "", "only those in this state, such as DISCONNECTED_INBOUND")
	flags.DurationVar(&age, "older-than", 0, "only those that failed, were ended by the far side, or else began this long ago")
	flags.BoolVar(&request.Keyed, "keyed", false, "only those that it began by key; --older-than then counts from the last send")
	flags.BoolVar(&all, "all", false, "every dialog of the service")
	flags.IntVar(&cause.Code, "error", 0, "end with this error code")
	flags.StringVar(&cause.Description, "description", "", "the error's description")
	flags.BoolVar(&request.Cleanup, "cleanup", false, "erase this side and tell nobody")
	flags.BoolVar(&request.Drain, "drain", false, "end without dropping a message in either direction")
	flags.BoolVar(&request.Discard, "discard", false, "also end those that lose messages by it")
	flags.BoolVar(&request.DryRun, "dry-run", false, "show what would happen, and change nothing")
	require(command, "service")
	return command
}

func endDialogs(ctx context.Context, in invocation, request parley.EndDialogsRequest) error {
	next := func(ctx context.Context, at parley.Filter) (parley.Page[parley.EndedDialog], error) {
		request.Page = at.Page
		return in.client.EndDialogs(ctx, request)
	}
	verb := "ended"
	if request.DryRun {
		verb = "would end"
	}
	var ended, skipped, discarded int64
	counting := func(yield func(parley.EndedDialog, error) bool) {
		for dialog, err := range parley.All(ctx, next, parley.Filter{}) {
			if dialog.Skipped != "" {
				skipped++
			} else if err == nil {
				ended, discarded = ended+1, discarded+dialog.Discarded
			}
			if !yield(dialog, err) {
				return
			}
		}
	}
	err := printTable(in.output, counting, "HANDLE FAR_SERVICE STATE DISCARDED SKIPPED", func(d parley.EndedDialog) []any {
		return []any{d.Handle, d.FarService, d.State, d.Discarded, d.Skipped}
	})
	in.remark("%s %s, discarding %s; skipped %d", verb, counted(ended, "dialog"), counted(discarded, "message"), skipped)
	if err == nil && skipped > 0 {
		return errReported
	}
	return err
}
