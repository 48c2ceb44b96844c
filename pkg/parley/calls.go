package parley

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// CallOption modifies one call.
type CallOption func(*httpCall)

// IdempotencyKey makes a call apply once across processes and restarts, for at least 24 hours:
// repeating it returns the first answer, and a different request with the same key gets ErrIdempotencyMismatch.
func IdempotencyKey(key string) CallOption {
	return func(call *httpCall) { call.idempotencyKey = key }
}

// Begin opens a dialog and sends its first messages, if any.
func (c *Client) Begin(ctx context.Context, request BeginRequest, options ...CallOption) (BeginResult, error) {
	return postOnce[BeginResult](ctx, c, "/v1/begin", options, func(form carrier) any {
		request.Messages = form.carry(request.Messages)
		return request
	})
}

// Send returns once the messages are stored here. It does not wait for a far instance.
func (c *Client) Send(ctx context.Context, request SendRequest, options ...CallOption) (SendResult, error) {
	return postOnce[SendResult](ctx, c, "/v1/send", options, func(form carrier) any {
		request.Messages = form.carry(request.Messages)
		return request
	})
}

// Receive leases a group and returns its messages. Follow it with Commit or Rollback, unless the lease is empty.
func (c *Client) Receive(ctx context.Context, request ReceiveRequest) (Batch, error) {
	return post[Batch](ctx, c, "/v1/receive", request)
}

// Commit consumes a batch and applies ops, all or nothing. A refusal leaves the lease held.
func (c *Client) Commit(ctx context.Context, request CommitRequest, options ...CallOption) (CommitResult, error) {
	return postOnce[CommitResult](ctx, c, "/v1/commit", options, func(form carrier) any {
		request.Ops = form.carryOps(request.Ops)
		return request
	})
}

// Rollback puts a batch back, which spends one of its group's attempts unless it postpones.
func (c *Client) Rollback(ctx context.Context, request RollbackRequest) (RollbackResult, error) {
	return post[RollbackResult](ctx, c, "/v1/rollback", request)
}

// Extend renews a lease.
func (c *Client) Extend(ctx context.Context, request ExtendRequest) (ExtendResult, error) {
	return post[ExtendResult](ctx, c, "/v1/extend", request)
}

// End ends this side of a dialog. While a reader holds its group, end it in that reader's commit instead.
func (c *Client) End(ctx context.Context, request EndRequest, options ...CallOption) (EndResult, error) {
	return postOnce[EndResult](ctx, c, "/v1/end", options, func(carrier) any { return request })
}

// Retry releases parked groups, or hurries a dialog's transmission.
func (c *Client) Retry(ctx context.Context, request RetryRequest) (RetryResult, error) {
	return post[RetryResult](ctx, c, "/v1/retry", request)
}

// Skip drops the message that keeps a group parked, and records that.
func (c *Client) Skip(ctx context.Context, request SkipRequest) (SkipResult, error) {
	return post[SkipResult](ctx, c, "/v1/skip", request)
}

// Health identifies the instance, and fails unless it is ready.
func (c *Client) Health(ctx context.Context) (Health, error) {
	return get[Health](ctx, c, "/v1/health", struct{}{})
}

// Caller says whom the instance takes this client for.
func (c *Client) Caller(ctx context.Context) (Caller, error) {
	return get[Caller](ctx, c, "/v1/caller", struct{}{})
}

// AuditDigest returns the signed heads of an audit master's chains, as JSON.
func (c *Client) AuditDigest(ctx context.Context) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, "/v1/audit/digest", struct{}{})
}

// AuditChanges returns a page of an audit master's changes, as JSON. The parameters are those of GET /v1/audit/changes.
func (c *Client) AuditChanges(ctx context.Context, parameters url.Values) (json.RawMessage, error) {
	return do[json.RawMessage](ctx, c, httpCall{method: http.MethodGet, target: "/v1/audit/changes" + encodeQuery(parameters)})
}

// Catalog returns the catalog as JSON.
func (c *Client) Catalog(ctx context.Context) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, "/v1/catalog", struct{}{})
}

// ReaderCatalog returns the part of the catalog that a reader needs, and takes no admin right: the queues that the caller
// may receive from, their services, the contracts, and the message types without their schemas.
func (c *Client) ReaderCatalog(ctx context.Context) (json.RawMessage, error) {
	return do[json.RawMessage](ctx, c, httpCall{method: http.MethodGet, target: "/v1/catalog?reader=true"})
}

// ApplyCatalog creates or updates the objects of a JSON catalog, all or nothing.
func (c *Client) ApplyCatalog(ctx context.Context, catalog json.RawMessage, options ApplyOptions) (ApplyResult, error) {
	return do[ApplyResult](ctx, c, httpCall{method: http.MethodPut, target: "/v1/catalog" + queryOf(options), body: catalog})
}

func post[Answer any](ctx context.Context, c *Client, path string, request any) (Answer, error) {
	body, err := strictjson.MarshalExactly(request)
	if err != nil {
		var none Answer
		return none, &Error{Code: ErrMalformed.Code, Message: err.Error()}
	}
	return do[Answer](ctx, c, httpCall{method: http.MethodPost, target: path, body: body})
}

// fitsHeader reports whether HTTP carries the text unchanged.
func fitsHeader(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// postOnce sends what request returns, with its bodies as base64 if it would be too large otherwise.
func postOnce[Answer any](ctx context.Context, c *Client, path string, options []CallOption, request func(carrier) any) (Answer, error) {
	var none Answer
	call := httpCall{method: http.MethodPost, target: path, idempotencyKey: rand.Text()}
	for _, option := range options {
		option(&call)
	}
	if !fitsHeader(call.idempotencyKey) {
		return none, &Error{
			Code: ErrMalformed.Code, Message: "an idempotency key is printable ASCII, not empty and without space around it",
		}
	}
	var err error
	for _, form := range []carrier{asGiven, allBase64} {
		if call.body, err = strictjson.MarshalExactly(request(form)); err != nil {
			return none, &Error{Code: ErrMalformed.Code, Message: err.Error()}
		}
		if len(call.body) <= limits.RequestBytes/3 || limits.EscapedSize(call.body) <= limits.RequestBytes {
			return do[Answer](ctx, c, call)
		}
	}
	return none, &Error{Code: ErrTooLarge.Code, Message: fmt.Sprintf(
		"the request has %d bytes and the limit is %d; a body holds at most %d", len(call.body), limits.RequestBytes, limits.BodyBytes)}
}
