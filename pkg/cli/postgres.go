package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

func postgresCommand() *cobra.Command {
	command := &cobra.Command{Use: "postgres", Short: "Receive, write and reply in one PostgreSQL transaction"}
	command.AddCommand(relayCommand(), postgresSQLCommand())
	return command
}

func relayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "relay [DSN]",
		Short: "Run a database's procedures, carry its parley.send, and fire its watches",
		Long: `Install or upgrade the schema parley, and relay between the database and the instance until stopped.
Several relays can serve one database. The DSN can come from PARLEY_DSN, or its password from PGPASSWORD or ~/.pgpass.`,
		Example: `  parley postgres relay postgres://owner@db.internal/shop --source shop
  parley postgres relay "dbname=shop" --source shop --once`,
		Args: cobra.MaximumNArgs(1),
	}
	var options relay.Options
	flags, keep := command.Flags(), period.Period(relay.DefaultKeep)
	flags.StringVar(&options.Source, "source", "", "the `NAME` of the database, as the queues' activations give it")
	require(command, "source")
	encryption := addEncryptionFlag(command)
	flags.BoolVar(&options.Once, "once", false, "do what is waiting, and exit")
	flags.BoolVar(&options.TakeOver, "take-over", false, "go on although the instance is a new one, or the database has a new name")
	flags.Var(&keep, "keep-for", "how long the database keeps sent messages, for an instance restored from a backup")
	flags.DurationVar(&options.Poll, "poll", relay.DefaultPoll, "the pause after the database had nothing to send")
	flags.DurationVar(&options.Lease, "lease", relay.DefaultLease, "how long a group stays locked if the relay dies")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if options.DSN = os.Getenv("PARLEY_DSN"); len(run.args) > 0 {
			options.DSN = run.args[0]
		}
		switch err := audit.CheckSource(options.Source); {
		case options.DSN == "" && len(run.args) == 0:
			return usagef("give the database's DSN as an argument or in PARLEY_DSN")
		case err != nil:
			return usagef("--source: %v", err)
		case options.Poll <= 0:
			return usagef("--poll must be above 0")
		case options.Lease < time.Second || options.Lease > limits.Lease:
			return usagef("--lease must be from 1s to %v", limits.Lease)
		}
		options.Keep = max(time.Duration(keep), time.Nanosecond)
		options.Unencrypted, options.Logger = encryption() != nil && !*encryption(), run.logger()
		running := relay.New(run.client, options)
		if err := running.Run(ctx); err != nil {
			return err
		}
		result := running.Result()
		return run.result(result, "sent %s%s", counted(result.Messages, "message"), relayOutcome(result.Handled, result.Refused))
	})
}

func relayOutcome(handled, refused int64) (outcome string) {
	if handled > 0 {
		outcome += "; procedures handled " + counted(handled, "message")
	}
	if refused > 0 {
		outcome += "; " + counted(refused, "message") + " went to parley.refused"
	}
	return outcome
}

// logger writes a long-running command's progress to standard error.
func (run invocation) logger() *slog.Logger {
	if run.json {
		return slog.New(slog.NewJSONHandler(run.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(run.stderr, nil))
}

func postgresSQLCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sql",
		Short: "Print the SQL that installs or upgrades the schema parley",
		Long: `Print the script for a migration tool. It is one statement, needs no superuser, keeps the grants of an older schema,
and changes nothing in a database that is up to date.`,
		Example: `  parley postgres sql > migrations/0042_parley.sql`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), relay.InstallScript())
			return err
		},
	}
}
