package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/replay"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

func auditHistoryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "history TABLE COLUMN=VALUE...",
		Short: "Show who changed one row, when, why, and from what to what",
		Long:  "Print a row's changes, oldest first, with only the columns that changed. The row is followed through changes of its key.",
		Example: `  parley audit history orders id=42
  parley audit history '[dbo].[Order Lines]' OrderID=42 Line=1 --source erp --json`,
		Args: cobra.MinimumNArgs(2),
	}
	var options replay.HistoryOptions
	command.Flags().StringVar(&options.Sender, "sender", "", "only from the child with this `NAME`")
	command.Flags().StringVar(&options.Source, "source", "", "only of the source with this `NAME`")
	return clientCommand(command, func(ctx context.Context, run invocation) (err error) {
		options.Table = run.args[0]
		if options.Where, err = image.ParseConditions(run.args[1:]); err != nil {
			return usagef("%v", err)
		}
		history, err := replay.ReadHistory(ctx, run.client, options)
		if err != nil {
			return err
		}
		defer warnAll(run, history.Warnings)
		return printTable(run.output, each(history.Events), "TIME SENDER SOURCE TABLE OP WHO WHY CHANGE", func(e replay.Event) []any {
			return []any{
				e.Time, auditSender(e.Sender, e.Unverified), e.Source, e.QualifiedTable(), e.Op,
				whoChanged(e.Row), refuse.Cut(e.Context.Reason, auditCellBytes), describeChange(e),
			}
		})
	})
}

func warnAll(run invocation, warnings []string) {
	for _, warning := range warnings {
		run.warn("%s", warning)
	}
}

// whoChanged always shows the database's user, since any session can claim any actor.
func whoChanged(row audit.Row) string {
	who := row.User
	if role := row.Context.Role; role != "" && role != who {
		who = strings.TrimSpace(who + " as " + role)
	}
	if row.Actor != "" && who != "" {
		return row.Actor + " (" + who + ")"
	}
	return row.Actor + who
}

func describeChange(e replay.Event) string {
	before, after := e.Images()
	if e.Incomplete || e.OmittedBytes > 0 {
		return after
	}
	cut := func(value []byte) string { return refuse.Cut(string(value), auditCellBytes) }
	old, shown := image.Parse([]byte(before)), image.Parse([]byte(after))
	if e.Op == audit.Delete {
		shown = old
	}
	var cells []string
	for _, column := range shown {
		name := string(column.Name)
		if pair, changed := e.Changed[name]; changed {
			cells = append(cells, fmt.Sprintf("%s: %s -> %s", name, cut(pair[0]), cut(pair[1])))
		} else if e.Op != audit.Update {
			cells = append(cells, name+": "+cut(column.Value))
		} else if !slices.Contains(old.Names(), name) {
			cells = append(cells, name+": ? -> "+cut(column.Value))
		}
	}
	if len(cells) == 0 && e.Op == audit.Update {
		return "(no recorded column changed)"
	}
	return strings.Join(cells, ", ")
}

func auditTableCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "table TABLE",
		Short: "Rebuild a table as it stood at a moment",
		Long:  "Print a table's rows, one JSON image a line. A warning says if a gap or a missing snapshot makes them uncertain.",
		Example: `  parley audit table orders --source shop
  parley audit table orders --source shop --as-of 2030-01-31T08:00:00Z > orders.jsonl`,
		Args: cobra.ExactArgs(1),
	}
	var options replay.TableOptions
	flags := command.Flags()
	flags.StringVar(&options.Sender, "sender", "", "the child's `NAME`, if several have the source")
	flags.StringVar(&options.Source, "source", "", "the source's `NAME`")
	flags.StringSliceVar(&options.Key, "key", nil, "the key's `COLUMNS`, if the changes do not name them")
	asOf := flags.String("as-of", "", "the `TIME`, which is included: 90m (ago), 2030-01-31 (UTC) or 2030-01-31T08:00:00Z (default now)")
	require(command, "source")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		moment, err := momentOf("as-of", *asOf)
		if err != nil {
			return err
		}
		options.AsOf, _ = time.Parse(time.RFC3339Nano, moment) // zero when the flag is not given
		if options.Table, options.Now = run.args[0], time.Now(); options.Table == "" || options.Source == "" {
			return usagef("the table and --source cannot be empty")
		}
		table, err := replay.ReadTable(ctx, run.client, options)
		if err != nil {
			return err
		}
		defer warnAll(run, table.Warnings)
		buffered := bufio.NewWriterSize(run.stdout, 64<<10)
		out := output{buffered, run.stderr, true}
		if err := table.Images(ctx, func(row json.RawMessage) error { return out.object(row) }); err != nil {
			return err
		}
		return buffered.Flush()
	})
}
