package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
)

func auditCaptureCommand() *cobra.Command {
	command := &cobra.Command{Use: "capture", Short: "Ship a live database's changes from a child"}
	command.AddCommand(capturePostgresCommand())
	return command
}

func capturePostgresCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "postgres DSN",
		Short: "Ship the changes of PostgreSQL tables, and do all that postgres relay does",
		Long: `Install triggers and an outbox in the database, and ship what they record until stopped.
While this is not running the changes wait in the outbox. A password can come from PGPASSWORD or ~/.pgpass.`,
		Example: `  parley audit capture postgres postgres://owner@db.internal/shop --source shop --tables orders,payments --snapshot
  parley audit capture postgres "dbname=shop" --source shop --tables 'sales.*,public."Order Lines"'
  parley audit capture postgres "dbname=shop" --source shop --tables customers --exclude customers.card --hash customers.email
  parley audit capture postgres "dbname=shop" --source shop --uninstall`,
		Args: cobra.ExactArgs(1),
	}
	open := addShipperFlags(command)
	require(command, "source")
	var options postgres.Options
	flags, keep := command.Flags(), period.Period(day)
	tables := flags.StringArray("tables", nil,
		"the `TABLES` to add, with commas between, named as in SQL; SCHEMA.* means all of a schema's, now and later")
	exclude := flags.StringArray("exclude", nil, "keep these `COLUMNS`, each TABLE.COLUMN, out of the outbox and the audit from now on")
	hash := flags.StringArray("hash", nil, "record a keyed hash in place of these `COLUMNS` from now on")
	lift := flags.StringArray("lift", nil, "end the --exclude or --hash of these `COLUMNS`")
	flags.BoolVar(&options.Copy, "copy", false, "the database is a copy of another source's; never ship it as that source")
	flags.BoolVar(&options.Snapshot, "snapshot", false,
		"ship the present rows of each of --tables that has had no snapshot, and again after a gap")
	flags.BoolVar(&options.Once, "once", false, "ship what is waiting, and exit")
	flags.BoolVar(&options.Again, "reship", false, "ship all changes that the database still keeps; the master stores only what it lacks")
	flags.Var(&keep, "keep-for", "how long the database keeps rows that the master has stored, for a master restored from a backup")
	flags.DurationVar(&options.Poll, "poll", 250*time.Millisecond, "the pause after the outbox was found empty")
	uninstall := flags.Bool("uninstall", false,
		"stop capturing --tables, or without them remove everything; what is waiting is shipped first")
	command.MarkFlagsMutuallyExclusive("uninstall", "snapshot")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		options.DSN, options.Keep, options.Tables = run.args[0], time.Duration(keep), splitTableNames(*tables)
		options.Exclude, options.Hash, options.Lift = splitTableNames(*exclude), splitTableNames(*hash), splitTableNames(*lift)
		switch {
		case len(options.Exclude) == 0 && flags.Changed("exclude"), len(options.Hash) == 0 && flags.Changed("hash"):
			return usagef("--exclude and --hash each need a TABLE.COLUMN")
		case len(options.Tables) == 0 && (options.Snapshot || flags.Changed("tables")):
			return usagef("--tables names no table")
		case options.Poll <= 0:
			return usagef("--poll must be above 0")
		}
		options.Logger = run.logger()
		shipper, err := open(ctx, run)
		if err != nil {
			return err
		}
		capture, outcome := postgres.Run, ""
		if *uninstall {
			capture, outcome = postgres.Uninstall, "; uninstalled"
		}
		result, err := capture(ctx, shipper, options)
		if err != nil {
			return err
		}
		if result.Gaps > 0 {
			outcome += "; recorded " + counted(result.Gaps, "gap")
		}
		outcome += relayOutcome(result.Handled, result.Refused)
		return run.result(result, "shipped %s and %s%s", counted(result.Changes, "change"), counted(result.Messages, "message"), outcome)
	})
}

// splitTableNames splits at the commas that stand outside double quotes.
func splitTableNames(lists []string) []string {
	var names []string
	for _, list := range lists {
		quoted, start := false, 0
		for i, character := range list + "," {
			if quoted = quoted != (character == '"'); character == ',' && !quoted || i == len(list) {
				if name := strings.TrimSpace(list[start:i]); name != "" {
					names = append(names, name)
				}
				start = i + 1
			}
		}
	}
	return names
}
