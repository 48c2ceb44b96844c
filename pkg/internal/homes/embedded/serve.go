// Package embedded runs an instance in one long-lived process, as parley serve does.
//
// Start reading at Serve. It opens the ports (ports.go, datadir.go), starts the broker and its background work
// (host.go, runner.go, inboxes.go), and serves the API behind TLS and tokens (tls.go, tokens.go).
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/console"
	"github.com/parleymq/parley/pkg/internal/files/certfile"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/ports/transport/httptransport"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

const shutdownGrace = 10 * time.Second

// Options are the flags of parley serve, whose help describes them. Errors name the flags.
type Options struct {
	Data, Listen, Name, Advertise string
	HostNames                     []string

	// These put parts of the instance on AWS. Table and Bucket go together.
	Table, Bucket, Inbox, KMSAlias string

	TLSCert, TLSKey, CAFile string
	RequireTokens           bool

	// Sources, unless nil, are those of --config.
	Sources Sources
}

// Serve runs an instance until ctx ends, and returns once its files are closed.
func Serve(ctx context.Context, options Options, logger *slog.Logger) (err error) {
	config := broker.Config{Logger: logger, Name: options.Name, AuditFrameEvery: audit.FrameEvery}
	ports, err := openPorts(ctx, options, &config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ports.close()) }()
	if config.Keys, err = ports.openKeys(options, config.Store); err != nil {
		return err
	}
	peerTLS, err := certfile.TrustingAlso(options.CAFile)
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	listener, ownURL, err := withTLS(listener, options, logger)
	if err != nil {
		return err
	}
	hostNames := ownHostNames(options, listener)
	tokens, err := tokenPolicy(options, hostNames, logger)
	if err != nil {
		return err
	}
	config.Address = cmp.Or(options.Advertise, options.Inbox, ownURL)
	config.Transport = transport.ByAddress{HTTP: httptransport.New(peerTLS), SQS: ports}
	running, err := startHost(ctx, config)
	if err != nil {
		return err
	}
	defer running.stop()
	stopReading := ports.readInboxes(ctx, running.broker, options.Inbox, logger)
	defer stopReading()

	instance := api.Attach(running.broker)
	if options.Sources != nil {
		instance.Sources = options.Sources.Status
	}
	calls := api.NewHandler(instance.Routes(), logger)
	stopSources, err := startSources(ctx, options.Sources, calls)
	if err != nil {
		return err
	}
	defer stopSources()

	handler := console.Handler(instance, calls)
	server := &http.Server{
		Handler:           api.RefuseForeignPages(api.RequireTokens(api.LimitMemory(handler), running.broker, tokens), hostNames...),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(running.broker.StopWaiting)
	logger.Info("listening", "url", ownURL, "broker", running.broker.ID(), "data", options.Data)
	return ServeUntilDone(ctx, server, listener)
}

// ownHostNames are the names under which callers may address the instance.
func ownHostNames(options Options, listener net.Listener) []string {
	names := append(slices.Clone(options.HostNames), hostOf(listener))
	if advertised, err := url.Parse(options.Advertise); err == nil && advertised.Host != "" && !routing.IsQueueURL(options.Advertise) {
		names = append(names, advertised.Hostname())
	}
	return names
}

func hostOf(listener net.Listener) string {
	host, _, _ := net.SplitHostPort(listener.Addr().String()) // a TCP listener's address has a port
	return host
}

// ServeUntilDone serves until ctx ends, and then gives running calls ten seconds to finish.
func ServeUntilDone(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
