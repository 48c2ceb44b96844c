// Package httptransport posts frames to another instance's HTTP server, which answers with the acknowledgement.
package httptransport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/parley"
)

const dialTimeout = 5 * time.Second

// Transport implements transport.Transport.
type Transport struct{ client *http.Client }

// New makes a transport. A nil TLS configuration trusts the system's authorities.
func New(tlsConfig *tls.Config) *Transport {
	return &Transport{&http.Client{
		// A frame goes only where a route says.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:     tlsConfig,
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     time.Minute,
		},
	}}
}

// Send implements transport.Transport.
func (t *Transport) Send(ctx context.Context, parcel transport.Parcel) ([]byte, error) {
	target := strings.TrimSuffix(parcel.Address, "/") + "/v1/frames"
	ctx, watchdog, stop := watch(ctx)
	defer stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, watchdog.body(parcel.Frame))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrNotSent, err)
	}
	request.ContentLength = int64(len(parcel.Frame))
	request.GetBody = func() (io.ReadCloser, error) { return watchdog.body(parcel.Frame), nil }
	request.Header.Set("Content-Type", "application/octet-stream")
	response, err := t.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, classify(failure.Err)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, transport.FrameBytes+1))
	if err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var answer struct {
		Error *parley.Error `json:"error"`
	}
	if json.Unmarshal(body, &answer) == nil && answer.Error != nil && answer.Error.Code != "" {
		return nil, answer.Error
	}
	return nil, fmt.Errorf("it answered HTTP %d, as no Parley instance would", response.StatusCode)
}

// classify marks the failures that come before any byte of the frame is written.
func classify(err error) error {
	if transport.NeverLeft(err) {
		return fmt.Errorf("%w: %w", transport.ErrNotSent, err)
	}
	return err
}

// Close drops idle connections.
func (t *Transport) Close() { t.client.CloseIdleConnections() }
