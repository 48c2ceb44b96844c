package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit/listener"
)

func auditListenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "listen",
		Short: "Take change events from Debezium Server's HTTP sink, on a child",
		Long: `Take the change events that Debezium Server posts, until stopped. Each is answered once the child has it on disk.
One that Debezium sends again is known by its place in the database's log, and is stored once.

Beyond loopback the requests must be signed: give Debezium the secret of --secret-file as
debezium.sink.http.authentication.webhook.secret, with the authentication.type standard-webhooks.`,
		Example: `  parley audit listen --source erp --listen 127.0.0.1:4030
  (umask 077; openssl rand -base64 32 > erp.secret)
  parley audit listen --source erp --listen :4030 --secret-file erp.secret --key Orders.OrderId --exclude Customers.Card`,
	}
	readOptions, rules := addShipperOptions(command), addRuleFlags(command)
	var options listener.Options
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", "", "the `ADDRESS` to listen on, such as 127.0.0.1:4030")
	flags.StringVar(&options.SecretFile, "secret-file", "", "take only requests that are signed with the secret in this `FILE`")
	flags.StringVar(&options.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&options.KeyFile, "tls-key", "", "the PEM `FILE` with the key of --tls-cert")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	require(command, "source")
	require(command, "listen")
	return clientCommand(command, func(ctx context.Context, run invocation) (err error) {
		if options.ShipperOptions, err = readOptions(); err != nil {
			return err
		}
		options.Rules, options.Logger = *rules, sourceLogger(run)
		return listener.Run(ctx, run.client, options)
	})
}

func sourceLogger(run invocation) *slog.Logger {
	if run.json {
		return slog.New(slog.NewJSONHandler(run.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(run.stderr, nil))
}
