package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

func commitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "commit [LEASE]",
		Short: "Consume a lease's messages and apply ops, all or nothing",
		Example: `  parley commit $lease
  parley commit $lease --op '{"state": {"value": {"step": "paid"}}}' --op '{"end": {"handle": "@pay"}}'
  parley commit --file ops.json`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := command.Flags()
	consumed := flags.Int("consumed", 0, "how many leading messages are done with (default all)")
	inline := flags.StringArray("op", nil, "an op, as `JSON`; repeat it for more")
	path := flags.StringP("file", "f", "", "a `FILE` that holds a JSON list of ops; - is standard input")
	dryRun := flags.Bool("dry-run", false, "check the commit, and change nothing")
	options := addIdempotencyFlag(command)
	command.MarkFlagsMutuallyExclusive("op", "file")
	return clientCommand(command, func(ctx context.Context, run invocation) (err error) {
		request := parley.CommitRequest{Consumed: ifGiven(command, "consumed", *consumed), DryRun: *dryRun}
		if request.Ops, err = readOps(run, *inline, *path); err != nil {
			return err
		}
		if len(run.args) > 0 {
			// An unset shell variable must not commit the ops without consuming their messages.
			if request.Lease = run.args[0]; request.Lease == "" {
				return usagef("the lease is empty")
			}
		} else if len(request.Ops) == 0 {
			return usagef("give a lease, ops or both")
		}
		result, err := run.client.Commit(ctx, request, options()...)
		if err != nil {
			return err
		}
		if *dryRun {
			return run.result(result, "the commit would be accepted; nothing was changed")
		}
		return run.result(result, "committed%s", describeResults(result.Results))
	})
}

func readOps(run invocation, inline []string, path string) ([]parley.Op, error) {
	ops := make([]parley.Op, len(inline))
	for i, text := range inline {
		if err := strictjson.Decode([]byte(text), &ops[i]); err != nil {
			return nil, refuse.Malformed("--op %d: %v", i+1, err)
		}
	}
	if path == "" {
		return ops, nil
	}
	name, text, err := readInput(run, path, true)
	if err != nil {
		return nil, err
	}
	if err := strictjson.Decode(text, &ops); err != nil {
		return nil, refuse.Malformed("%s: %v", name, err)
	}
	return ops, nil
}

// describeResults reports what the instance decided, such as new handles.
func describeResults(results []parley.OpResult) (described string) {
	for i, result := range results {
		if result.ConversationID != "" {
			described += fmt.Sprintf("; op %d began %s", i+1, result.Handle)
		} else if result.Discarded != nil && *result.Discarded > 0 {
			described += fmt.Sprintf("; op %d discarded %s", i+1, counted(*result.Discarded, "message"))
		}
	}
	return described
}
