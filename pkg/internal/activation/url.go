package activation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/traceparent"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
	"github.com/parleymq/parley/pkg/internal/kit/webhook"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

const (
	connectTimeout    = 5 * time.Second
	longestRetryAfter = time.Hour
)

func newHTTPClient() *http.Client {
	return &http.Client{
		// Messages go only where the catalog says.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: 256,
			// A call on a connection that the server is just closing would spend an attempt. Common servers wait 2 seconds or more.
			IdleConnTimeout:        time.Second,
			MaxResponseHeaderBytes: 64 << 10,
		},
	}
}

// post calls a handler's URL. Its errors leave the URL out, since that can hold a password.
func (t *turn) post(ctx context.Context, batch []byte) ([]byte, error) {
	keys, err := t.config.Broker.SigningKeys(ctx, t.queue)
	if err != nil {
		return nil, &NotCalled{Cause: err}
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.settings.URL, bytes.NewReader(batch))
	if err != nil {
		return nil, &NotCalled{Cause: withoutURL(err)}
	}
	request.Header.Set("Content-Type", "application/json")
	if parent := traceparent.From(ctx); parent != "" {
		request.Header.Set(traceparent.Header, parent)
	}
	webhook.Sign(request.Header, batch, time.Now(), keys...)
	response, err := t.http.Do(request)
	if err != nil && !connected.Load() {
		return nil, &NotCalled{Cause: withoutURL(err)}
	} else if err != nil {
		return nil, fmt.Errorf("the handler at %s gave no answer: %w", request.URL.Host, withoutURL(err))
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, limits.RequestBytes+1))
	switch status, delay := response.StatusCode, retryAfter(response.Header, t.config.Clock.Now()); {
	case delay > 0 && (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests):
		return nil, &NotCalled{Cause: fmt.Errorf("%s answered HTTP %d with Retry-After", request.URL.Host, status), RetryAfter: delay}
	case status == http.StatusTooManyRequests:
		return nil, &NotCalled{Cause: fmt.Errorf("%s answered HTTP 429", request.URL.Host), Throttled: true}
	case status/100 == 3:
		return nil, fmt.Errorf("the handler answered HTTP %d, and redirects are not followed; put its own URL in the catalog", status)
	case status/100 != 2:
		return nil, fmt.Errorf("the handler answered HTTP %d: %s", status, Excerpt(answer))
	case err != nil:
		return nil, fmt.Errorf("the handler's answer broke off: %w", err)
	}
	return answer, nil
}

// retryAfter reads a Retry-After header of seconds or a date. It is 0 if there is none.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	var delay time.Duration
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		delay = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		delay = at.Sub(now)
	} else {
		return 0
	}
	return min(max(delay, turns.FirstDelay), longestRetryAfter)
}

// Excerpt is the start of what a failing handler said, as valid text.
func Excerpt(said []byte) string {
	return refuse.Cut(string(bytes.ToValidUTF8(bytes.TrimSpace(said), []byte("?"))), 1500)
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
