package parley

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// DefaultURL is where parley serve listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:4022"

const (
	defaultRetryFor = 30 * time.Second
	firstRetryPause = 20 * time.Millisecond
	maxRetryPause   = 2 * time.Second
	// attemptTimeout is well above the longest wait of a receive.
	attemptTimeout = time.Minute
)

// Client calls one instance. It is safe for concurrent use.
//
// It repeats a call that fails on the way or finds the broker busy. Every call that changes something is made
// safe to repeat, by an idempotency key that the client picks unless the caller gives one.
type Client struct {
	base     string
	http     *http.Client
	retryFor time.Duration
	token    string
}

// Option configures a Client.
type Option func(*Client)

// WithHTTPClient sends calls through client, which can sign them or trust other authorities.
func WithHTTPClient(client *http.Client) Option { return func(c *Client) { c.http = client } }

// WithRetryFor sets how long a failing call is repeated. The default is 30 seconds; 0 tries once.
func WithRetryFor(duration time.Duration) Option { return func(c *Client) { c.retryFor = duration } }

// WithToken sends a bearer token with each call.
func WithToken(token string) Option { return func(c *Client) { c.token = token } }

// NewClient makes a client for the instance at baseURL. It does not connect yet.
func NewClient(baseURL string, options ...Option) (*Client, error) {
	parsed, err := url.Parse(baseURL)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.RawQuery != "" {
		return nil, fmt.Errorf("%q is not the URL of an instance, such as %s", baseURL, DefaultURL)
	}
	client := &Client{base: strings.TrimRight(baseURL, "/"), retryFor: defaultRetryFor, http: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, option := range options {
		option(client)
	}
	return client, nil
}

// httpCall is one call, ready to be sent any number of times.
type httpCall struct {
	method, target string
	body           []byte
	idempotencyKey string
	traceparent    string
	// inDoubt, unless nil, is set once an attempt may have been stored without saying so.
	inDoubt *bool
}

func do[Answer any](ctx context.Context, c *Client, call httpCall) (Answer, error) {
	var answer Answer
	var giveUpAt time.Time
	var inDoubt error
	for retries := 0; ; retries++ {
		body, err := c.try(ctx, call)
		if err == nil {
			// This decoder reads a batch about four times as fast as encoding/json: see BenchmarkDecodeBatch.
			if err := json.Unmarshal(body, &answer); err != nil {
				return answer, fmt.Errorf("%s does not answer as a Parley instance does: %w", c.base, err)
			}
			return answer, nil
		}
		// Busy says that nothing happened, which cannot be said once an earlier attempt may have landed.
		if errors.Is(err, ErrUnavailable) {
			if inDoubt = err; call.inDoubt != nil {
				*call.inDoubt = true
			}
		} else if errors.Is(err, ErrBusy) && inDoubt != nil {
			err = inDoubt
		}
		if giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(c.retryFor)
		}
		if ctx.Err() != nil {
			return answer, errors.Join(ctx.Err(), err)
		}
		if !errors.Is(err, ErrBusy) && !errors.Is(err, ErrUnavailable) || !time.Now().Before(giveUpAt) {
			return answer, err
		}
		pause := backoff.Delay(firstRetryPause, maxRetryPause, retries)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return answer, errors.Join(ctx.Err(), err)
		}
	}
}

func (c *Client) try(ctx context.Context, call httpCall) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, call.method, c.base+call.target, bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	if call.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if call.idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", call.idempotencyKey)
	}
	if call.traceparent != "" {
		request.Header.Set("Traceparent", call.traceparent)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(max(0, response.ContentLength), limits.RequestBytes)+bytes.MinRead))
	if _, err := body.ReadFrom(response.Body); err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, refusalIn(response.StatusCode, body.Bytes())
	}
	return body.Bytes(), nil
}

// unreachable turns a failure on the way into ErrUnavailable. An *Error from the transport, as for missing credentials, is kept.
func (c *Client) unreachable(cause error) error {
	if refusal, ok := errors.AsType[*Error](cause); ok {
		return refusal
	}
	if failure, ok := errors.AsType[*url.Error](cause); ok {
		cause = failure.Err
	}
	return &Error{Code: ErrUnavailable.Code, Message: fmt.Sprintf("cannot reach %s: %v", c.base, cause)}
}

// refusalIn also reads the answers of what stands in front of an instance, such as API Gateway.
func refusalIn(status int, body []byte) error {
	var answer struct {
		Error *Error `json:"error"`
	}
	if json.Unmarshal(body, &answer) == nil && answer.Error != nil && answer.Error.Code != "" {
		return answer.Error
	}
	kind := ErrInternal
	switch {
	case status == http.StatusUnauthorized:
		kind = ErrUnauthenticated
	case status == http.StatusForbidden:
		kind = ErrForbidden
	case status == http.StatusRequestEntityTooLarge:
		kind = ErrTooLarge
	case status == http.StatusTooManyRequests:
		kind = ErrBusy
	case status >= http.StatusInternalServerError:
		kind = ErrUnavailable
	}
	return &Error{Code: kind.Code, Message: fmt.Sprintf("HTTP %d, not from a Parley instance: %.200q", status, bytes.TrimSpace(body))}
}
