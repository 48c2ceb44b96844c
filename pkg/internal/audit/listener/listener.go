// Package listener is the endpoint for Debezium Server's HTTP sink. That sink posts one event after another, takes any
// answer but 2xx for a failure, tries a few times and then stops. When it starts again it goes back to its stored offset.
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/parley"
)

// Options say where to listen, and as what to ship.
type Options struct {
	audit.ShipperOptions
	// Listen is a host and a port. Any but a loopback address needs SecretFile.
	Listen string
	// SecretFile has the secret with which the sink signs its requests.
	SecretFile string
	// CertFile and KeyFile, in PEM, turn on TLS.
	CertFile, KeyFile string
	// Rules change those that the child keeps for the source.
	Rules secrets.Request
	// ReportEvery is how often the master is told that the sink has been heard. The default is a minute.
	ReportEvery time.Duration
	Logger      *slog.Logger
	// Ready is called with the URL once requests are taken.
	Ready func(url string)
}

// Run takes requests until the context ends, and then returns nil. It outlasts a restart of the child.
func Run(ctx context.Context, client *parley.Client, options Options) error {
	h := &handler{logger: cmp.Or(options.Logger, slog.Default()).With("source", options.Source)}
	h.turn, h.large = make(chan struct{}, 1), make(chan struct{}, largeBodies)
	socket, url, err := h.listen(options)
	if err != nil {
		return err
	}
	defer socket.Close()
	shipper, err := audit.OpenShipper(ctx, client, options.ShipperOptions)
	if err != nil {
		return err
	}
	if shipper.CommitEvery > 0 {
		h.logger.Warn("the child is a stack on AWS, where each request is billed as a send; a listener on an embedded child costs far less")
	}
	// A listener that nobody calls must not keep its source looking healthy.
	alive := func() bool { return h.heard.Swap(false) }
	shipping := debezium.Options{Rules: options.Rules, ReportEvery: options.ReportEvery, Alive: alive, Transient: true}
	if h.source, err = debezium.Open(ctx, shipper, shipping); err != nil {
		return err
	}
	h.logger.Info("listening for change events", "url", url, "signed", h.key != nil, "rules", h.source.Result().Rules)
	if options.Ready != nil {
		options.Ready(url)
	}
	return h.serve(ctx, socket)
}

func (h *handler) listen(options Options) (socket net.Listener, url string, err error) {
	if options.SecretFile != "" {
		if h.key, err = readKey(options.SecretFile); err != nil {
			return nil, "", err
		}
	}
	address, err := net.ResolveTCPAddr("tcp", options.Listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("%.80q is no address to listen on, such as 127.0.0.1:4030: %w", options.Listen, err)
	case !address.IP.IsLoopback() && h.key == nil:
		return nil, "", fmt.Errorf("%q is not a loopback address, so anyone who reaches it could write to the audit; give a secret file, %s",
			options.Listen, secretAdvice)
	}
	var config *tls.Config
	if options.CertFile+options.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return nil, "", fmt.Errorf("the TLS certificate and key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if socket, err = net.Listen("tcp", address.String()); err != nil {
		return nil, "", err
	}
	if config != nil {
		return tls.NewListener(socket, config), "https://" + socket.Addr().String(), nil
	}
	return socket, "http://" + socket.Addr().String(), nil
}

func (h *handler) serve(ctx context.Context, socket net.Listener) error {
	const closeTime = 5 * time.Second
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 30 * time.Minute, MaxHeaderBytes: 256 << 10,
		ErrorLog: slog.NewLogLogger(h.logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-failed:
		case <-h.source.ReportDue():
			if err := h.inTurn(ctx, h.source.ReportIfAlive); err != nil && ctx.Err() == nil {
				h.logger.Warn("cannot send a sign of life", "error", err)
			}
		}
	}
	closing, stop := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer stop()
	if server.Shutdown(closing) != nil {
		return errors.Join(err, server.Close()) // the sink sends again what was not answered
	}
	_ = h.inTurn(closing, h.close) // it is the last try, and every answered change is stored
	return err
}

// close takes back a new rule that has never fitted, so that the corrected command can run.
func (h *handler) close(ctx context.Context) error {
	if h.mismatch != nil {
		return h.source.Close(ctx, h.mismatch)
	}
	return h.source.ReportIfAlive(ctx)
}
