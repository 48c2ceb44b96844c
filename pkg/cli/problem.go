package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/parley"
)

func problemCommand() *cobra.Command {
	var request parley.ProblemRequest
	var warning bool
	command := clientCommand(&cobra.Command{
		Use:   "problem SOURCE CODE",
		Short: "Report or clear a problem of a source, which status then shows",
		Example: `  parley problem erp export_failed --message "the nightly export wrote no file"
  parley problem erp export_failed --clear`,
		Args: cobra.ExactArgs(2),
	}, func(ctx context.Context, in invocation) error {
		if request.Source, request.Code = in.args[0], in.args[1]; warning {
			request.Level = parley.LevelWarning
		}
		result, err := in.client.ReportProblem(ctx, request)
		switch {
		case err != nil:
			return err
		case !request.Clear:
			return in.result(result, "reported")
		case result.Changed:
			return in.result(result, "cleared")
		}
		return in.result(result, "there is no such problem")
	})
	flags := command.Flags()
	flags.StringVar(&request.Message, "message", "", "what is wrong")
	flags.StringVar(&request.Fix, "fix", "", "what to do about it")
	flags.StringVar(&request.Queue, "queue", "", "the `QUEUE` whose receive right allows the report, and whose status right shows it")
	flags.BoolVar(&warning, "warning", false, "report a warning, and not an error")
	flags.BoolVar(&request.Clear, "clear", false, "remove the problem")
	command.MarkFlagsOneRequired("message", "clear")
	command.MarkFlagsMutuallyExclusive("message", "clear")
	return command
}
