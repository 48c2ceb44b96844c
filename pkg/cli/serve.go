package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/homes/embedded"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

func serveCommand() *cobra.Command {
	var options embedded.Options
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run an instance on this machine",
		Example: `  parley serve
  parley serve --data /var/lib/parley --listen 127.0.0.1:4023 --name branch-7
  parley serve --name branch-7 --sqs-inbox https://sqs.eu-west-1.amazonaws.com/111122223333/branch-7-inbound.fifo`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := checkServeFlags(options); err != nil {
				return err
			}
			options.CAFile = cmp.Or(options.CAFile, os.Getenv("PARLEY_CA_FILE"))
			return embedded.Serve(command.Context(), options, slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil)))
		},
	}
	hostName, _ := os.Hostname() // without one the broker has a default
	flags := command.Flags()
	flags.StringVar(&options.Data, "data", "parley-data", "the directory that holds the instance")
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:4022", "the address to listen on")
	flags.StringVar(&options.Name, "name", hostName, "the instance's name, fixed when it is first created")
	flags.StringVar(&options.Advertise, "advertise", "",
		"the URL at which other instances reach this one (default --sqs-inbox, or from --listen)")
	flags.StringSliceVar(&options.HostNames, "host", nil, "another host name to answer to")

	flags.StringVar(&options.Table, "dynamodb-table", "", "keep the instance in this DynamoDB table; needs --s3-bucket")
	flags.StringVar(&options.Bucket, "s3-bucket", "", "keep large messages in this S3 bucket; needs --dynamodb-table")
	flags.StringVar(&options.Inbox, "sqs-inbox", "", "also take frames from the SQS FIFO queue at this URL, and advertise it")
	flags.StringVar(&options.KMSAlias, "kms-alias", "",
		"keep the private keys in KMS, under alias/`PREFIX`/, and not in the data directory")

	flags.StringVar(&options.TLSCert, "tls-cert", "",
		"serve HTTPS with the certificate chain in this `FILE`, which is read again when it changes")
	flags.StringVar(&options.TLSKey, "tls-key", "", "the `FILE` with the key of --tls-cert")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.StringVar(&options.CAFile, "ca-file", "",
		"also trust the TLS authorities in this `FILE` when calling other instances (default $PARLEY_CA_FILE)")
	flags.BoolVar(&options.RequireTokens, "require-tokens", false, "refuse calls without a token on loopback too")
	return command
}

func checkServeFlags(options embedded.Options) error {
	if options.Advertise != "" {
		if err := routing.CheckURL(options.Advertise); err != nil {
			return fmt.Errorf("--advertise: %w", err)
		}
	}
	switch {
	case (options.Table == "") != (options.Bucket == ""):
		return usagef("--dynamodb-table and --s3-bucket go together")
	case options.Inbox != "" && !routing.IsQueueURL(options.Inbox):
		const example = "https://sqs.eu-west-1.amazonaws.com/111122223333/branch-inbound.fifo"
		return usagef("--sqs-inbox: %q is not the URL of a FIFO queue, such as %s", options.Inbox, example)
	}
	return nil
}
