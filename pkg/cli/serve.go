package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/homes/embedded"
	"github.com/parleymq/parley/pkg/internal/homes/service"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

func serveCommand() *cobra.Command {
	var options embedded.Options
	var configPath string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run an instance on this machine",
		Example: `  parley serve
  parley serve --config /etc/parley/parley.yaml
  parley serve --data /var/lib/parley --listen 127.0.0.1:4023 --name branch-7
  parley serve --name branch-7 --sqs-inbox https://sqs.eu-west-1.amazonaws.com/111122223333/branch-7-inbound.fifo`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			config := &service.Config{}
			if command.Flags().Changed("config") {
				if config, err = service.Read(configPath, command.Flags()); err != nil {
					return usageError{err}
				}
			}
			if err := checkServeFlags(options); err != nil {
				return config.Locate(err)
			}
			logger := slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil))
			options.CAFile = cmp.Or(options.CAFile, os.Getenv("PARLEY_CA_FILE"))
			if len(config.Sources) > 0 {
				options.Sources = service.NewSupervisor(config.Sources, logger)
			}
			return config.Locate(embedded.Serve(command.Context(), options, logger))
		},
	}
	hostName, _ := os.Hostname() // without one the broker has a default
	flags := command.Flags()
	flags.StringVar(&configPath, "config", "", "take these flags from a YAML `FILE`, and run the captures and other sources that it lists")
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
	flags.StringVar(&options.CAFile, "ca-file", "",
		"also trust the TLS authorities in this `FILE` when calling other instances (default $PARLEY_CA_FILE)")
	flags.BoolVar(&options.RequireTokens, "require-tokens", false, "refuse calls without a token on loopback too")
	return command
}

func checkServeFlags(options embedded.Options) error {
	if _, _, err := net.SplitHostPort(options.Listen); err != nil && options.Listen != "" {
		return usagef("--listen: %v", err)
	}
	if options.Advertise != "" {
		if err := routing.CheckURL(options.Advertise); err != nil {
			return fmt.Errorf("--advertise: %w", err)
		}
	}
	switch {
	case (options.TLSCert == "") != (options.TLSKey == ""):
		return usagef("--tls-cert and --tls-key go together")
	case (options.Table == "") != (options.Bucket == ""):
		return usagef("--dynamodb-table and --s3-bucket go together")
	case options.Inbox != "" && !routing.IsQueueURL(options.Inbox):
		const example = "https://sqs.eu-west-1.amazonaws.com/111122223333/branch-inbound.fifo"
		return usagef("--sqs-inbox: %q is not the URL of a FIFO queue, such as %s", options.Inbox, example)
	}
	return nil
}
