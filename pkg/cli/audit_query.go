package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/auditcsv"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	auditPollEvery = 500 * time.Millisecond
	auditWarnEvery = 10 * time.Second
	auditCellBytes = 160
)

var auditFormats = []string{"table", "jsonl", "csv"}

type auditQueryFlags struct {
	reading.Query
	ops, where           []string
	since, until, format string
	follow               bool
	limit                int
}

func auditQueryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "query",
		Short: "Read the audit on the master",
		Long:  "Print the stored changes source by source, and each source's in the order in which they were shipped.",
		Example: `  parley audit query --source shop --table orders --since 2h
  parley audit query --op delete --since 2030-01-01 --until 2030-02-01 --format csv > january.csv
  parley audit query --table orders --where status=void --changed status --user ann --newest-first --limit 20
  parley audit query --since 1m --follow --json`,
	}
	var f auditQueryFlags
	flags := command.Flags()
	flags.StringVar(&f.Sender, "sender", "", "only from the child with this `NAME`")
	flags.StringVar(&f.Source, "source", "", "only of the source with this `NAME`")
	flags.StringVar(&f.Table, "table", "", "only of this `TABLE`, such as orders or sales.orders")
	flags.StringSliceVar(&f.ops, "op", nil, fmt.Sprintf("only these operations, of %v; the default is all but gap and ddl", audit.Ops))
	flags.StringVar(&f.since, "since", "", "only from this `TIME` on: 90m (ago), 2030-01-31 (UTC) or 2030-01-31T08:00:00Z")
	flags.StringVar(&f.until, "until", "", "only before this `TIME`")
	flags.StringArrayVar(&f.where, "where", nil, "only where `COLUMN=VALUE` holds before or after the change; repeat it for more columns")
	flags.StringVar(&f.Changed, "changed", "", "only updates that changed this `COLUMN`")
	flags.StringVar(&f.User, "user", "", "only by the user, actor or role with this `NAME`")
	flags.StringVar(&f.Transaction, "transaction", "", "only of the transaction with this `ID`")
	flags.BoolVar(&f.NewestFirst, "newest-first", false, "print the newest changes first, with the sources merged by time")
	flags.BoolVar(&f.Decode, "decode", false, "show the decimals, dates and times of Debezium by their column types, and not as stored")
	flags.StringVar(&f.format, "format", "", "table (the default), jsonl or csv")
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on printing changes as they are stored")
	flags.IntVar(&f.limit, "limit", 0, "the most rows to print (default all)")
	flags.Int64Var(&f.LargestRow, "largest-row", reading.DefaultLargestRow, "leave out the images of a change that has more `BYTES`")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if err := f.settle(run.json); err != nil {
			return err
		}
		return printAudit(ctx, run, &f)
	})
}

func (f *auditQueryFlags) settle(asJSON bool) error {
	if asJSON && f.format != "" && f.format != "jsonl" {
		return usagef("--json means --format jsonl; give only one")
	} else if asJSON {
		f.format = "jsonl"
	}
	if f.format = cmp.Or(f.format, "table"); !slices.Contains(auditFormats, f.format) {
		return usagef("--format %q is not one of %v", f.format, auditFormats)
	}
	for _, name := range f.ops {
		op := audit.Op(strings.ToLower(name))
		if f.Ops = append(f.Ops, op); !slices.Contains(audit.Ops, op) {
			return usagef("--op %q is not one of %v", name, audit.Ops)
		}
	}
	since, sinceErr := momentOf("since", f.since)
	until, untilErr := momentOf("until", f.until)
	f.Since, _ = time.Parse(time.RFC3339Nano, since) // zero when the flag is not given
	f.Until, _ = time.Parse(time.RFC3339Nano, until)
	var whereErr error
	f.Changed = image.Unquote(f.Changed)
	switch f.Where, whereErr = image.ParseConditions(f.where); {
	case whereErr != nil:
		return usagef("--where %v", whereErr)
	case f.NewestFirst && f.follow:
		return usagef("--follow prints the newest changes last; leave out --newest-first")
	case f.LargestRow < 1:
		return usagef("--largest-row must be above 0")
	case f.limit < 0:
		return usagef("--limit cannot be negative")
	case until != "" && f.Until.Before(f.Since):
		return usagef("--until is earlier than --since")
	}
	return cmp.Or(sinceErr, untilErr)
}

func printAudit(ctx context.Context, run invocation, f *auditQueryFlags) error {
	buffered := bufio.NewWriterSize(run.stdout, 64<<10)
	reader, printed := reading.NewReader(run.client, f.Query), 0
	rows := func(yield func(audit.Row, error) bool) {
		for row, err := range reader.Rows(ctx) {
			if err == nil {
				printed++
			}
			if !yield(row, err) || printed == f.limit {
				return
			}
		}
	}
	out := output{buffered, run.stderr, f.format == "jsonl"}
	if f.follow {
		out.stderr = io.Discard // print nothing for a poll that finds no rows
	}
	if f.format == "csv" {
		fmt.Fprint(buffered, auditcsv.Header)
	}
	warn := auditWarner(run, f.Query)
	for answered := false; ; answered = true {
		err := printRows(out, f.format, rows)
		if err := buffered.Flush(); err != nil {
			return err
		}
		if err == nil {
			err = warn(ctx)
		}
		if err == nil && !answered && printed == 0 {
			var reasons []string
			reasons, err = reading.WhyEmpty(ctx, run.client, f.Query)
			warnAll(run, reasons)
		}
		if answered && mayPass(ctx, err) {
			run.remark("still following, after: %v", err)
			err = nil
		}
		if !f.follow || err != nil && ctx.Err() == nil || f.limit > 0 && printed == f.limit {
			return err
		}
		if (clock.System{}).Pause(ctx, auditPollEvery) != nil {
			return nil
		}
	}
}

// mayPass reports whether a later read could succeed.
func mayPass(ctx context.Context, err error) bool {
	return (errors.Is(err, parley.ErrUnavailable) || errors.Is(err, parley.ErrBusy)) && ctx.Err() == nil
}

// auditWarner returns a function that prints each of a query's warnings once. It looks at most once in auditWarnEvery.
func auditWarner(run invocation, query reading.Query) func(context.Context) error {
	var lookedAt time.Time
	warned := map[string]bool{}
	return func(ctx context.Context) error {
		if time.Since(lookedAt) < auditWarnEvery {
			return nil
		}
		warnings, err := reading.Warnings(ctx, run.client, query)
		for _, warning := range warnings {
			if !warned[warning] {
				warned[warning] = true
				run.warn("%s", warning)
			}
		}
		lookedAt = time.Now()
		return err
	}
}

func printRows(out output, format string, rows iter.Seq2[audit.Row, error]) error {
	if format != "csv" {
		return printTable(out, rows, "TIME SENDER SOURCE TABLE OP BEFORE AFTER", func(row audit.Row) []any {
			before, after := row.Images()
			return []any{
				row.Time, auditSender(row.Sender, row.Unverified), row.Source, row.QualifiedTable(), row.Op,
				refuse.Cut(before, auditCellBytes), refuse.Cut(after, auditCellBytes),
			}
		})
	}
	return auditcsv.Write(out.stdout, rows)
}
