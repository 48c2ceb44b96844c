package api

import (
	"context"
	"io"
	"net/http"

	"github.com/parleymq/parley/pkg/internal/api/metrics"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// operatorRoutes are the calls that tell what is wrong, and mend it.
func operatorRoutes(b Instance) []Route {
	return []Route{
		Get("/v1/status", b.Status, "wait_seconds", "leak_seconds"),
		Get("/v1/why", b.Why, "subject", "queue"),
		Get("/v1/trace", b.Trace, "handle", "queue", "group", "service", "kind", "since", "limit", "page"),
		Get("/v1/caller", b.caller),
		Get("/v1/audit/digest", b.auditDigest),
		Get("/v1/audit/changes", b.SearchAudit, reading.SearchParameters...),
		Post("/v1/trace", b.SetTrace),
		Post("/v1/problems", b.ReportProblem),
		Post("/v1/end-dialogs", b.EndDialogs),
		Post("/v1/recover", b.Recover),
		Post("/v1/diagnose", b.Diagnose),
		Post("/v1/probe", b.Probe),
		getStream("/metrics", metrics.PrometheusType, func(ctx context.Context, to io.Writer) error { return metrics.Prometheus(ctx, b, to) }),
		getStream("/v1/backup", "application/gzip", b.Backup),
	}
}

func getStream(path, contentType string, write func(context.Context, io.Writer) error) Route {
	return Route{Method: http.MethodGet, Path: path, Serve: func(r *http.Request) (any, error) {
		return Stream{contentType, func(to io.Writer) error { return write(r.Context(), to) }}, DecodeQuery(r, &struct{}{})
	}}
}
