package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/listener"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/tail"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

// kind declares the keys of one kind of source as flags. Once they are set, finish checks them together and returns the source's work.
type kind func(keys *pflag.FlagSet, name *string) (finish func() (run, error))

type run func(context.Context, attempt) error

// kinds go by the key that says where the source's input is.
var kinds = map[string]kind{"postgres": capturing, "relay": relaying, "listen": listening, "follow": following}

const kindKeys = "postgres, relay, listen and follow"

func (c *Config) readSources(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode && list.ShortTag() != "!!null" {
		return c.mistake(list, "sources: expected a list, with a dash before each source")
	}
	for _, entry := range list.Content {
		source, err := c.readSource(resolved(entry))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.Sources, func(other Source) bool { return other.Name == source.Name }) {
			return c.mistake(entry, "another source is named %q", source.Name)
		}
		c.Sources = append(c.Sources, source)
	}
	return nil
}

func (c *Config) readSource(entry *yaml.Node) (source Source, err error) {
	err = c.eachKey(entry, func(key, _ *yaml.Node) error {
		if kinds[key.Value] != nil && source.Kind != "" {
			return c.mistake(key, "a source has only one of %s", kindKeys)
		} else if kinds[key.Value] != nil {
			source.Kind = key.Value
		}
		return nil
	})
	if err != nil {
		return source, err
	} else if source.Kind == "" {
		return source, c.mistake(entry, "a source needs one of %s", kindKeys)
	}
	keys := pflag.NewFlagSet(source.Kind, pflag.ContinueOnError)
	checked(keys, "name", &source.Name, audit.CheckSource)
	finish := kinds[source.Kind](keys, &source.Name)
	err = c.eachKey(entry, func(key, value *yaml.Node) error {
		flag, err := c.flagFor(key, value, keys)
		if err != nil {
			return err
		}
		return c.set(flag, key, value)
	})
	if err != nil {
		return source, err
	} else if source.Name == "" {
		return source, c.mistake(entry, "a source needs a name")
	}
	if source.run, err = finish(); err != nil {
		return source, c.mistake(entry, "source %s: %v", source.Name, err)
	}
	return source, nil
}

func checked(keys *pflag.FlagSet, name string, value *string, check func(string) error) {
	keys.Func(name, "", func(text string) error {
		*value = text
		return check(text)
	})
}

// checkDSN does not pass on the parser's error, which quotes the DSN.
func checkDSN(dsn string) error {
	if _, err := pgx.ParseConfig(dsn); err != nil {
		return errors.New("it is not a DSN such as postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded, " +
			"or it names a file that cannot be read")
	}
	return nil
}

func shipperKeys(keys *pflag.FlagSet, name *string) func() audit.ShipperOptions {
	var options audit.ShipperOptions
	checked(keys, "master", &options.Master, routing.CheckURL)
	keys.BoolVar(&options.NoReceipts, "no-receipts", false, "")
	encryption := keys.Bool("encryption", true, "")
	return func() audit.ShipperOptions {
		options.Source, options.Unencrypted = *name, !*encryption
		return options
	}
}

// columns is a list of TABLE.COLUMN.
type columns struct{ names *[]secrets.Name }

func (columns) Type() string   { return "stringArray" }
func (columns) String() string { return "" }

func (c columns) Set(list string) error {
	names, err := secrets.ParseNames(list)
	*c.names = append(*c.names, names...)
	return err
}

func ruleKeys(keys *pflag.FlagSet, rules *secrets.Request) {
	for name, names := range map[string]*[]secrets.Name{
		"exclude": &rules.Exclude, "hash": &rules.Hash, "key": &rules.Key,
		"lift": &rules.Lift, "lift-key": &rules.LiftKey, "allow-missing": &rules.AllowMissing,
	} {
		keys.Var(columns{names}, name, "")
	}
}

func capturing(keys *pflag.FlagSet, name *string) func() (run, error) {
	var options postgres.Options
	shipping, keep := shipperKeys(keys, name), period.Period(24*time.Hour)
	checked(keys, "postgres", &options.DSN, checkDSN)
	for name, list := range map[string]*[]string{
		"tables": &options.Tables, "exclude": &options.Exclude, "hash": &options.Hash, "lift": &options.Lift,
	} {
		keys.StringArrayVar(list, name, nil, "")
	}
	keys.BoolVar(&options.Snapshot, "snapshot", false, "")
	keys.BoolVar(&options.Copy, "copy", false, "")
	keys.Var(&keep, "keep-for", "")
	keys.DurationVar(&options.Poll, "poll", 250*time.Millisecond, "")
	return func() (run, error) {
		switch options.Keep = time.Duration(keep); {
		case options.Snapshot && len(options.Tables) == 0:
			return nil, errors.New("snapshot needs tables")
		case options.Poll <= 0:
			return nil, errors.New("poll must be above 0")
		}
		return func(ctx context.Context, a attempt) error {
			shipper, err := audit.OpenShipper(ctx, a.client, shipping())
			if err == nil {
				options.Logger, options.Problem = a.logger, a.report
				_, err = postgres.Run(ctx, shipper, options)
			}
			return err
		}, nil
	}
}

func relaying(keys *pflag.FlagSet, name *string) func() (run, error) {
	var options relay.Options
	keep, encryption := period.Period(relay.DefaultKeep), keys.Bool("encryption", true, "")
	checked(keys, "relay", &options.DSN, checkDSN)
	keys.Var(&keep, "keep-for", "")
	keys.DurationVar(&options.Poll, "poll", relay.DefaultPoll, "")
	keys.DurationVar(&options.Lease, "lease", relay.DefaultLease, "")
	return func() (run, error) {
		switch {
		case options.Poll <= 0:
			return nil, errors.New("poll must be above 0")
		case options.Lease < time.Second || options.Lease > limits.Lease:
			return nil, fmt.Errorf("lease must be from 1s to %v", limits.Lease)
		}
		options.Source, options.Unencrypted, options.Keep = *name, !*encryption, max(time.Duration(keep), time.Nanosecond)
		return func(ctx context.Context, a attempt) error {
			options.Logger, options.Problem = a.logger, a.report
			return relay.Run(ctx, a.client, options)
		}, nil
	}
}

func listening(keys *pflag.FlagSet, name *string) func() (run, error) {
	var options listener.Options
	shipping := shipperKeys(keys, name)
	ruleKeys(keys, &options.Rules)
	checked(keys, "listen", &options.Listen, func(address string) error {
		_, _, err := net.SplitHostPort(address)
		return err
	})
	keys.StringVar(&options.SecretFile, "secret-file", "", "")
	keys.StringVar(&options.CertFile, "tls-cert", "", "")
	keys.StringVar(&options.KeyFile, "tls-key", "", "")
	return func() (run, error) {
		if (options.CertFile == "") != (options.KeyFile == "") {
			return nil, errors.New("tls_cert and tls_key go together")
		}
		return func(ctx context.Context, a attempt) error {
			options.ShipperOptions, options.Logger = shipping(), a.logger
			options.Ready = func(string) { a.report(nil) }
			return listener.Run(ctx, a.client, options)
		}, nil
	}
}

func following(keys *pflag.FlagSet, name *string) func() (run, error) {
	var options tail.Options
	shipping := shipperKeys(keys, name)
	ruleKeys(keys, &options.Rules)
	keys.StringVar(&options.Path, "follow", "", "")
	return func() (run, error) {
		return func(ctx context.Context, a attempt) error {
			options.ShipperOptions, options.Logger, options.Problem = shipping(), a.logger, a.report
			return tail.Run(ctx, a.client, options)
		}, nil
	}
}
