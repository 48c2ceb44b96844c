package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/ports/awsconfig"
	"github.com/parleymq/parley/pkg/internal/ports/transport/sqstransport"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

func addRequestFlags(command *cobra.Command) *parley.CertificateRequest {
	request, flags := &parley.CertificateRequest{}, command.Flags()
	flags.StringVar(&request.Name, "name", "", "the name to go by, unique among the master's members (default the one it has, or the identity)")
	flags.StringVar(&request.Identity, "identity", "", "a service's identity (default the instance's own)")
	flags.StringVar(&request.Address, "address", "", "the `URL` at which the master reaches this instance (default the one it advertises)")
	return request
}

func addReplaceFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("replace", false,
		"supersede an earlier or revoked member, or an earlier master, of the same name; or change the member's name")
}

func joinCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "join MASTER_URL",
		Short: "Make an instance a member of a master",
		Long: `The master signs the instance's certificate, and the instance gains trust, a route and a binding
for each service that is open to members. The master's catalog does not change. It takes the admin right on both.
If the master takes frames through SQS and the instance has no queue, join creates one with your AWS credentials.
Joining again keeps the member's name and its dialogs. It picks up a new address and services that have been opened since,
and lets a member back in whose certificate has expired.`,
		Example: `  parley join http://127.0.0.1:4022 --url http://127.0.0.1:4023
  parley join https://abc123.execute-api.eu-west-1.amazonaws.com --name branch-7`,
		Args: cobra.ExactArgs(1),
	}
	request, replace := addRequestFlags(command), addReplaceFlag(command)
	tokenFile := command.Flags().String("master-token-file", "",
		"a `FILE` with a token for the master (default the token in $PARLEY_MASTER_TOKEN)")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		options, err := credentialOptions(command, *tokenFile, "PARLEY_MASTER_TOKEN")
		if err != nil {
			return err
		}
		retryFor, _ := command.Flags().GetDuration("retry-for") // every client command has it
		master, err := clientAt(ctx, run.args[0], append(options, parley.WithRetryFor(retryFor))...)
		if err != nil {
			return err
		}
		if request.Address, err = returnPath(ctx, run, master, request.Address); err != nil {
			return err
		}
		if err := keepName(ctx, run, master, request); err != nil {
			return err
		}
		signing, err := run.client.RequestCertificate(ctx, *request)
		if err != nil {
			return err
		}
		signing.Replace = *replace
		admission, err := master.SignCertificate(ctx, signing)
		if err != nil {
			return fmt.Errorf("the master: %w", err)
		}
		admission.Replace = *replace
		return install(ctx, run, admission)
	})
}

// keepName fills in the name that the instance has under this master, whatever it is called under others.
func keepName(ctx context.Context, run invocation, master *parley.Client, request *parley.CertificateRequest) error {
	own, err := run.client.Health(ctx)
	if err != nil {
		return err
	}
	far, err := master.Health(ctx)
	if err != nil {
		return fmt.Errorf("the master: %w", err)
	}
	// The first page has all of the instance's own certificates.
	held, err := run.client.Certificates(ctx, parley.Filter{Limit: 1})
	if err != nil {
		return err
	}
	identity := cmp.Or(request.Identity, own.Name)
	var latest parley.Certificate
	for _, c := range held.Items {
		if c.Role == parley.RoleOwn && c.Identity == identity && c.Issuer == far.Name && c.ExpiresAt.After(latest.ExpiresAt) {
			latest = c
		}
	}
	if latest.Address != "" && latest.Address != request.Address {
		run.remark("the master will reach this instance at %s, and no longer at %s; --address sets that", request.Address, latest.Address)
	}
	request.Name = cmp.Or(request.Name, latest.Subject, identity)
	return nil
}

// returnPath chooses the address at which the master answers the instance, and creates an SQS queue if that takes one.
func returnPath(ctx context.Context, run invocation, master *parley.Client, given string) (string, error) {
	own, err := run.client.Health(ctx)
	if err != nil {
		return "", err
	}
	far, err := master.Health(ctx)
	switch {
	case err != nil:
		return "", fmt.Errorf("the master: %w", err)
	case far.Broker == own.Broker:
		return "", usagef("the master and --url are the same instance; --url is the one that joins")
	case given != "" || !routing.IsQueueURL(far.Address) || routing.IsQueueURL(own.Address):
		return cmp.Or(given, own.Address), nil
	}
	// Check the rights on both instances first, so that a refused join leaves no queue behind.
	for _, client := range []*parley.Client{run.client, master} {
		if _, err := client.Catalog(ctx); err != nil {
			return "", err
		}
	}
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return "", err
	}
	inbox, err := sqstransport.New(config).CreateInbox(ctx, own.Name, own.Broker, far.Address)
	if err == nil {
		run.remark("the instance will read %s; its AWS credentials must allow that, and sending to %s", inbox, far.Address)
	}
	return inbox, err
}

func install(ctx context.Context, run invocation, admission parley.Admission) error {
	installed, err := run.client.InstallCertificates(ctx, admission)
	if err != nil {
		return err
	}
	own := slices.IndexFunc(installed.Items, func(c parley.Certificate) bool { return c.Role == "own" })
	if admission.Master == "" || own < 0 {
		return printCertificates(run.output, installed.Items)
	}
	for _, warning := range admission.Warnings {
		run.remark("warning: %s", warning)
	}
	member, services := installed.Items[own], append([]string{}, slices.Sorted(maps.Keys(admission.Services))...)
	return run.result(map[string]any{
		"master": admission.Master, "name": member.Subject, "address": member.Address, "expires_at": member.ExpiresAt,
		"services": services, "warnings": append([]string{}, admission.Warnings...),
	}, "joined %s as %s; open to members: %s", admission.Master, member.Subject, cmp.Or(strings.Join(services, ", "), "nothing yet"))
}

func leaveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "leave MASTER_NAME",
		Short: "Drop the trust, routes and bindings that a join has installed",
		Long: "Run it on the member, once its dialogs with the master have ended. " +
			"On the master, parley cert revoke shuts the member out.",
		Example: "  parley leave head-office",
		Args:    cobra.ExactArgs(1),
	}
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		result, err := run.client.Leave(ctx, parley.LeaveRequest{Master: run.args[0]})
		if err != nil {
			return err
		}
		return printChanges(run.output, result, parley.ApplyOptions{})
	})
}
