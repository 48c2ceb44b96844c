// Package api is the HTTP API, the same in every home. docs/openapi.yaml is its reference.
package api

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/kit/exactjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Route is one call. Serve returns a value to be sent as JSON, or Binary.
type Route struct {
	Method, Path string
	Serve        func(*http.Request) (any, error)
	// Shape is what tests hold docs/openapi.yaml to.
	Shape Shape
}

// Shape is a call's query parameters, and the types of its JSON request and answer, where it has them.
type Shape struct {
	Query           []string
	Request, Answer reflect.Type
}

// Binary is an answer that is sent as it is.
type Binary []byte

type handler struct {
	routes map[string]map[string]Route
	logger *slog.Logger
}

// NewHandler serves the routes. The logger, which may be nil, gets the errors that are not the caller's.
func NewHandler(routes []Route, logger *slog.Logger) http.Handler {
	h := &handler{routes: map[string]map[string]Route{}, logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
	for _, route := range routes {
		if h.routes[route.Path] == nil {
			h.routes[route.Path] = map[string]Route{}
		}
		h.routes[route.Path][route.Method] = route
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	methods, known := h.routes[r.URL.Path]
	route, allowed := methods[r.Method]
	switch {
	case !known:
		WriteError(w, refuse.With(parley.ErrNotFound,
			"there is no call %s; calls are under /v1/, such as GET /v1/health", refuse.Quote(r.URL.Path)))
	case !allowed:
		w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
		WriteError(w, refuse.With(parley.ErrMethodNotAllowed, "%s takes %s", r.URL.Path, w.Header().Get("Allow")))
	default:
		err := serve(w, r, route)
		if err == nil {
			return
		}
		if status := WriteError(w, err); status >= http.StatusInternalServerError && r.Context().Err() == nil {
			h.logger.Error("a call failed", "path", route.Path, "error", err)
		}
	}
}

func serve(w http.ResponseWriter, r *http.Request, route Route) error {
	answer, err := route.Serve(r)
	if err != nil {
		return err
	}
	if stream, ok := answer.(Stream); ok {
		return stream.serve(w)
	}
	if data, ok := answer.(Binary); ok {
		write(w, http.StatusOK, "application/octet-stream", data)
		return nil
	}
	data, err := exactjson.Marshal(answer)
	if err == nil {
		write(w, http.StatusOK, "application/json", append(data, '\n'))
	}
	return err
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone away will ask again
}

var statuses = map[string]int{
	parley.ErrMalformed.Code:           http.StatusBadRequest,
	parley.ErrUnauthenticated.Code:     http.StatusUnauthorized,
	parley.ErrForbidden.Code:           http.StatusForbidden,
	parley.ErrNotFound.Code:            http.StatusNotFound,
	parley.ErrMethodNotAllowed.Code:    http.StatusMethodNotAllowed,
	parley.ErrLeaseLost.Code:           http.StatusConflict,
	parley.ErrGroupLocked.Code:         http.StatusConflict,
	parley.ErrDialogEnded.Code:         http.StatusConflict,
	parley.ErrConditionFailed.Code:     http.StatusConflict,
	parley.ErrQueueDisabled.Code:       http.StatusConflict,
	parley.ErrWrongState.Code:          http.StatusConflict,
	parley.ErrUndelivered.Code:         http.StatusConflict,
	parley.ErrIdempotencyMismatch.Code: http.StatusConflict,
	parley.ErrWouldStrand.Code:         http.StatusConflict,
	parley.ErrInstanceStopped.Code:     http.StatusConflict,
	parley.ErrTooLarge.Code:            http.StatusRequestEntityTooLarge,
	parley.ErrContractViolation.Code:   http.StatusUnprocessableEntity,
	parley.ErrValidationFailed.Code:    http.StatusUnprocessableEntity,
	parley.ErrInvalidCatalog.Code:      http.StatusUnprocessableEntity,
	parley.ErrFrameRefused.Code:        http.StatusUnprocessableEntity,
	parley.ErrBusy.Code:                http.StatusTooManyRequests,
	parley.ErrUnavailable.Code:         http.StatusServiceUnavailable,
}

// WriteError answers with the error's code and status, and returns the status.
func WriteError(w http.ResponseWriter, err error) int {
	refusal, ok := errors.AsType[*parley.Error](err)
	if !ok {
		refusal = refuse.With(parley.ErrInternal, "%v", err)
	}
	status := cmp.Or(statuses[refusal.Code], http.StatusInternalServerError)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	data, _ := exactjson.Marshal(map[string]*parley.Error{"error": refusal}) // strings and numbers always encode
	write(w, status, "application/json", append(data, '\n'))
	return status
}
