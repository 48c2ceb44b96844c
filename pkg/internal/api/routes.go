package api

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/kit/traceparent"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// FramesPath is where the HTTP transport posts frames.
const FramesPath = "/v1/frames"

// Routes are all calls of the API. Every home serves this one list, so that they cannot drift apart.
func Routes(b *broker.Broker) []Route { return Attach(b).Routes() }

// Routes are the calls of the API, served by this instance.
func (i Instance) Routes() []Route {
	return slices.Concat(dialogRoutes(i), certificateRoutes(i.Broker), operatorRoutes(i))
}

func dialogRoutes(b Instance) []Route {
	return []Route{
		postOnce("/v1/begin", b.Begin),
		postOnce("/v1/send", b.Send),
		postOnce("/v1/commit", b.Commit),
		postOnce("/v1/end", b.End),
		Post("/v1/receive", b.Receive),
		Post("/v1/rollback", b.Rollback),
		Post("/v1/extend", b.Extend),
		Post("/v1/retry", b.Retry),
		Post("/v1/skip", b.Skip),
		Post("/v1/activation/secret", b.ActivationSecret),
		Get("/v1/dialogs", b.Dialogs, "handle", "queue", "group", "service", "state", "key", "limit", "page"),
		Get("/v1/groups", b.Groups, "queue", "group", "service", "state", "limit", "page"),
		Get("/v1/queues", b.Queues, "queue", "limit", "page"),
		Get("/v1/messages", b.Messages, "handle", "queue", "group", "service", "limit", "page"),
		Get("/v1/transmission", b.Transmission, "handle", "queue", "group", "service", "limit", "page"),
		Get("/v1/items", b.Items, "table", "key", "prefix", "from", "to", "show_damaged", "limit", "page"),
		Get("/v1/events", b.Events, "handle", "queue", "group", "service", "kind", "since", "limit", "page"),
		Get("/v1/health", func(ctx context.Context, _ struct{}) (parley.Health, error) { return b.Health(ctx) }),
		Get("/v1/catalog", func(ctx context.Context, query struct {
			Reader bool `json:"reader"`
		}) (catalog.Document, error) {
			if query.Reader {
				return b.ReaderCatalog(ctx)
			}
			return b.CatalogDocument(ctx)
		}, "reader"),
		{http.MethodPut, "/v1/catalog", func(r *http.Request) (any, error) { return applyCatalog(b.Broker, r) },
			Shape{applyParameters, reflect.TypeFor[catalog.Document](), reflect.TypeFor[parley.ApplyResult]()}},
		{http.MethodPost, FramesPath, func(r *http.Request) (any, error) { return exchangeFrame(b.Broker, r) }, Shape{}},
	}
}

// Post makes a route whose request is a JSON body.
func Post[Request, Answer any](path string, call func(context.Context, Request) (Answer, error)) Route {
	return postOnce(path, func(ctx context.Context, request Request, _ string) (Answer, error) { return call(ctx, request) })
}

// postOnce passes the idempotency key to call.
func postOnce[Request, Answer any](path string, call func(context.Context, Request, string) (Answer, error)) Route {
	return Route{http.MethodPost, path, func(r *http.Request) (any, error) {
		var request Request
		if r.URL.RawQuery != "" {
			return nil, refuse.Malformed("%s takes its fields in the body, not the query string", path)
		}
		if err := DecodeBody(r, &request); err != nil {
			return nil, err
		}
		return call(traceparent.With(r.Context(), r.Header.Get(traceparent.Header)), request, r.Header.Get("Idempotency-Key"))
	}, Shape{Request: reflect.TypeFor[Request](), Answer: reflect.TypeFor[Answer]()}}
}

// Get makes a route whose request is the allowed query parameters.
func Get[Query, Answer any](path string, call func(context.Context, Query) (Answer, error), allowed ...string) Route {
	return Route{http.MethodGet, path, func(r *http.Request) (any, error) {
		var query Query
		if err := DecodeQuery(r, &query, allowed...); err != nil {
			return nil, err
		}
		return call(r.Context(), query)
	}, Shape{Query: allowed, Answer: reflect.TypeFor[Answer]()}}
}

var applyParameters = []string{"dry_run", "prune"}

func applyCatalog(b *broker.Broker, r *http.Request) (any, error) {
	var options parley.ApplyOptions
	var document catalog.Document
	if err := DecodeQuery(r, &options, applyParameters...); err != nil {
		return nil, err
	}
	if err := DecodeBody(r, &document); err != nil {
		return nil, err
	}
	return b.ApplyCatalog(r.Context(), document, options)
}

func exchangeFrame(b *broker.Broker, r *http.Request) (any, error) {
	frame, err := readBody(r, transport.FrameBytes)
	if errors.Is(err, parley.ErrTooLarge) {
		return nil, refuse.With(parley.ErrTooLarge, "a frame holds at most %d bytes", transport.FrameBytes)
	} else if err != nil {
		return nil, err
	}
	answer, err := b.Exchange(r.Context(), frame)
	return Binary(answer), err
}
