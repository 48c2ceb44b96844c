package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/tail"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

const auditProgressEvery = 2 * time.Second

// addShipperFlags adds the flags that ship, listen and capture share, and returns a function that opens the shipper.
func addShipperFlags(command *cobra.Command) func(context.Context, invocation) (*audit.Shipper, error) {
	read := addShipperOptions(command)
	return func(ctx context.Context, run invocation) (*audit.Shipper, error) {
		options, err := read()
		if err != nil {
			return nil, err
		}
		return audit.OpenShipper(ctx, run.client, options)
	}
}

// addShipperOptions is addShipperFlags for a command that opens its shipper itself.
func addShipperOptions(command *cobra.Command) func() (audit.ShipperOptions, error) {
	var options audit.ShipperOptions
	command.Flags().StringVar(&options.Source, "source", "", "the `NAME` of the database, under which the master files its changes")
	command.Flags().StringVar(&options.Master, "master", "",
		"in place of parley join, route to the master at this `ADDRESS`; with --encryption=false also open the transport to the public")
	encryption := addEncryptionFlag(command)
	command.Flags().BoolVar(&options.NoReceipts, "no-receipts", false, "ask for no receipts, on a child that the master cannot reach")
	return func() (audit.ShipperOptions, error) {
		if err := audit.CheckSource(options.Source); err != nil {
			return options, usagef("--source: %v", err)
		}
		if err := routing.CheckURL(options.Master); options.Master != "" && err != nil {
			return options, usagef("--master: %v", err)
		}
		options.Unencrypted = encryption() != nil && !*encryption()
		return options, nil
	}
}

// columnsFlag is a list of TABLE.COLUMN that can be given several times.
type columnsFlag struct{ names *[]secrets.Name }

func (columnsFlag) Type() string   { return "columns" }
func (columnsFlag) String() string { return "" }

func (f columnsFlag) Set(list string) error {
	names, err := secrets.ParseNames(list)
	if err == nil && len(names) == 0 {
		return errors.New("it names no column") // as when a shell variable is unset
	}
	*f.names = append(*f.names, names...)
	return err
}

// addRuleFlags adds the flags that set and lift the column rules which a child keeps for a source.
func addRuleFlags(command *cobra.Command) *secrets.Request {
	var request secrets.Request
	flags := command.Flags()
	flags.Var(columnsFlag{&request.Exclude}, "exclude", "leave the columns `T.COL,...` out of every change, from now on")
	flags.Var(columnsFlag{&request.Hash}, "hash", "replace the values of `T.COL,...` with a keyed hash, from now on")
	flags.Var(columnsFlag{&request.Key}, "key", "the columns `T.COL,...` are their table's key, from now on")
	flags.Var(columnsFlag{&request.Lift}, "lift", "end the --exclude or --hash of `T.COL,...`")
	flags.Var(columnsFlag{&request.LiftKey}, "lift-key", "end the --key of `T.COL,...`")
	flags.Var(columnsFlag{&request.AllowMissing}, "allow-missing", "the rules for `T.COL,...` are right, though this input may lack them")
	return &request
}

func auditShipCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ship FILE|-",
		Short: "Ship a file of change events from a child",
		Long: `Ship the JSON change events of Debezium or AWS DMS, also as Kafka's console consumer and kcat -J print them,
and with gzip. The command returns once the child has stored them, and the child forwards them whenever the master is up.

A file is known by its content: the same file again ships nothing, and a grown one only its new lines.
A change that has come before is known by its place in the database's log, and is stored once.

The child keeps --exclude, --hash and --key for the source, and applies them in later runs too.`,
		Example: `  parley audit ship changes.jsonl --source shop
  parley audit ship changes.jsonl --source shop --exclude customers.card --hash customers.email --key customers.id
  parley audit ship /var/log/changes.jsonl --source shop --follow
  kcat -C -b localhost:9092 -t shop.sales.orders -J -u | parley audit ship - --source shop`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	readOptions := addShipperOptions(command)
	require(command, "source")
	rules := addRuleFlags(command)
	again := command.Flags().Bool("reship", false, "also send what was shipped before; the master stores only what it lacks")
	follow := command.Flags().BoolP("follow", "f", false, "go on as the file grows, is rotated or is truncated, until stopped")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		shipping, err := readOptions()
		if err != nil {
			return err
		}
		name, input := "standard input", command.InOrStdin()
		if path := run.args[0]; path != "-" && *follow {
			return followFile(ctx, run, tail.Options{ShipperOptions: shipping, Path: path, Rules: *rules, Again: *again})
		} else if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			name, input = path, file
		}
		shipper, err := audit.OpenShipper(ctx, run.client, shipping)
		if err != nil {
			return err
		}
		sender := shipper
		// What has been read from a pipe cannot be read again by the next run.
		if isPipe(input) && !command.Flags().Changed("retry-for") {
			sender = shipper.Patient()
		}
		result, shipErr := debezium.Ship(ctx, sender, input, debezium.Options{Again: *again, Rules: *rules, Progress: shipProgress(run, input)})
		if shipErr == nil || result.Shipped+result.Already+result.Repeats > 0 {
			err = run.result(result, "%s", describeShipment(result))
		}
		if shipErr != nil {
			return fmt.Errorf("%s: %w", name, shipErr)
		}
		if obstacle, _ := shipper.Obstacle(ctx); obstacle != "" { // the changes are stored, whatever this finds
			run.remark("the child holds them for now: %s; see parley transmission", obstacle)
		}
		return err
	})
}

func isPipe(input io.Reader) bool {
	seeker, ok := input.(io.Seeker)
	if !ok {
		return true
	}
	_, err := seeker.Seek(0, io.SeekCurrent)
	return err != nil
}

func followFile(ctx context.Context, run invocation, options tail.Options) error {
	var result debezium.Result
	options.Logger, options.Progress = sourceLogger(run), func(sofar debezium.Result) { result = sofar }
	if err := tail.Run(ctx, run.client, options); err != nil {
		return err
	}
	return run.result(result, "%s", describeShipment(result))
}

func describeShipment(result debezium.Result) string {
	text := fmt.Sprintf("shipped %s of source %s", counted(result.Shipped, "change"), result.Source)
	if result.Already > 0 {
		text += fmt.Sprintf("; %d had been shipped before", result.Already)
	}
	if result.Repeats > 0 {
		text += "; left out " + counted(result.Repeats, "repeat")
	}
	if result.Skipped > 0 {
		text += fmt.Sprintf("; skipped %s without a row change", counted(result.Skipped, "line"))
	}
	if len(result.Rules) > 0 {
		text += "; rules: " + strings.Join(result.Rules, ", ")
	}
	return text
}

func shipProgress(run invocation, input io.Reader) func(debezium.Result) {
	last := time.Now()
	return func(result debezium.Result) {
		if time.Since(last) < auditProgressEvery {
			return
		}
		if last = time.Now(); result.Compared > 0 {
			run.remark("compared %d changes with what was shipped before%s", result.Compared, shareRead(input))
		} else {
			run.remark("shipped %d changes so far%s", result.Shipped, shareRead(input))
		}
	}
}

func shareRead(input io.Reader) string {
	if file, ok := input.(*os.File); ok {
		info, statErr := file.Stat()
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil && statErr == nil && info.Size() > 0 {
			return fmt.Sprintf(" (%d%% of the file)", 100*offset/info.Size())
		}
	}
	return ""
}
