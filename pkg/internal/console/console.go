// Package console is the web console: static pages, and the few calls that they make.
package console

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/parley"
)

// The pages hold no data and need no credentials. The calls do, so they lie outside the pages' path.
const (
	PagesPath = "/console/"
	CallsPath = "/console-calls/"
)

// Trusted types make the browser itself refuse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const shownBytes = 8 << 10

//go:embed static
var static embed.FS

// Instance is all that the console can do. api.Instance and Remote implement it.
type Instance interface {
	items.Tables
	Health(context.Context) (parley.Health, error)
	Caller(context.Context) (parley.Caller, error)
	Status(context.Context, parley.StatusOptions) (parley.Status, error)
	Why(context.Context, parley.WhyRequest) (parley.Report, error)
	Queues(context.Context, parley.Filter) (parley.Page[parley.Queue], error)
	Groups(context.Context, parley.Filter) (parley.Page[parley.Group], error)
	Transmission(context.Context, parley.Filter) (parley.Page[parley.Transmission], error)
	Events(context.Context, parley.Filter) (parley.Page[parley.Event], error)
	Trace(context.Context, parley.Filter) (parley.Page[parley.Event], error)
	SearchAudit(context.Context, reading.Search) (reading.Page, error)
	Retry(context.Context, parley.RetryRequest) (parley.RetryResult, error)
}

// Handler serves the console, and passes other paths to next.
func Handler(instance Instance, next http.Handler) http.Handler {
	files, _ := fs.Sub(static, "static") // the name is valid
	pages := http.StripPrefix(PagesPath, http.FileServerFS(files))
	answers := api.NewHandler(routes(instance), nil)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/" || path+"/" == PagesPath:
			http.Redirect(w, r, PagesPath, http.StatusFound)
		case strings.HasPrefix(path, PagesPath):
			w.Header().Set("Content-Security-Policy", contentPolicy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Referrer-Policy", "no-referrer")
			w.Header().Set("Cache-Control", "no-cache")
			pages.ServeHTTP(w, r)
		case strings.HasPrefix(path, CallsPath):
			answers.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func routes(instance Instance) []api.Route {
	c := calls{instance}
	return []api.Route{
		api.Get(CallsPath+"session", c.session),
		api.Get(CallsPath+"status", instance.Status),
		api.Get(CallsPath+"why", instance.Why, "subject"),
		api.Get(CallsPath+"queues", instance.Queues, "page"),
		api.Get(CallsPath+"groups", instance.Groups, "state", "page"),
		api.Get(CallsPath+"dialogs", c.dialogs, "handle", "queue", "group", "service", "state", "page"),
		api.Get(CallsPath+"timeline", c.timeline, "handle"),
		api.Get(CallsPath+"transmission", instance.Transmission, "handle", "page"),
		api.Get(CallsPath+"events", instance.Events, "handle", "since", "limit", "page"),
		api.Get(CallsPath+"trace", instance.Trace, "handle", "since", "limit", "page"),
		api.Get(CallsPath+"messages", c.messages, "handle", "queue", "group", "page"),
		api.Get(CallsPath+"audit", c.changes, searchFieldsAnd("page")...),
		api.Get(CallsPath+"audit-chart", c.chart, searchFieldsAnd()...),
		api.Get(CallsPath+"audit-change", c.wholeChange, "sender", "unverified", "source", "ordinal"),
		api.Get(CallsPath+"audit-history", c.history, "sender", "source", "table", "row"),
		api.Get(CallsPath+"audit-sources", c.sources),
		{Method: http.MethodGet, Path: CallsPath + "audit-download", Serve: c.download},
		api.Post(CallsPath+"retry", instance.Retry),
	}
}

// calls are those that do more than pass a call on to the instance.
type calls struct{ instance Instance }

type session struct {
	Instance string `json:"instance"`
	User     string `json:"user"`
	Sees     string `json:"sees"`
}

// session leaves the user empty for an instance that is too old to say, or an IAM policy that does not allow asking.
func (c calls) session(ctx context.Context, _ struct{}) (session, error) {
	caller, err := c.instance.Caller(ctx)
	if err != nil && !errors.Is(err, parley.ErrNotFound) && !errors.Is(err, parley.ErrForbidden) {
		return session{}, err
	}
	health, err := c.instance.Health(ctx)
	return session{health.Name, caller.Name, caller.Sees}, err
}

// Reach makes the calls that every view begins with, which need no right.
func Reach(ctx context.Context, instance Instance) error {
	_, err := calls{instance}.session(ctx, struct{}{})
	return err
}
