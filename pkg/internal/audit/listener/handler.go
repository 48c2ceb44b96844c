package listener

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/kit/webhook"
)

const (
	// storeTime is how long a request waits for the child. The sink waits a minute.
	storeTime = 50 * time.Second
	// Bodies are read before their signature can be checked, so only a few may be large at once.
	smallBodyBytes, largeBodies = 1 << 20, 2
)

var parsers = sync.Pool{New: func() any { return new(changefile.Parser) }}

type handler struct {
	key    []byte
	logger *slog.Logger
	heard  atomic.Bool
	large  chan struct{}

	// turn guards the rest.
	turn     chan struct{}
	source   *debezium.Source
	mismatch *secrets.Mismatch
	// cleared says that the status shows no refusal, not even one from an earlier run.
	cleared bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, err := h.answer(w, r)
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	h.logger.Warn("refused a request", "status", status, "from", r.RemoteAddr, "error", err)
	http.Error(w, err.Error(), status)
}

func (h *handler) answer(w http.ResponseWriter, r *http.Request) (status int, _ error) {
	switch {
	case r.URL.Path != "/":
		return http.StatusNotFound, errors.New("change events go to the path /")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, errors.New("change events come by POST")
	case r.Header.Get("Origin") != "":
		return http.StatusForbidden, errors.New("a web page cannot post change events")
	case h.key != nil && r.Header.Get("Webhook-Signature") == "":
		return http.StatusUnauthorized, errors.New("the call is not signed; set debezium.sink.http.authentication.type=standard-webhooks")
	}
	if r.ContentLength < 0 || r.ContentLength > smallBodyBytes {
		select {
		case h.large <- struct{}{}:
			defer func() { <-h.large }()
		case <-r.Context().Done():
			return http.StatusServiceUnavailable, r.Context().Err()
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, changefile.EventBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		// Its signature cannot be checked, so it shows as the sink's silence.
		err = fmt.Errorf("the request has over %d MiB; leave the large column out with column.exclude.list", changefile.EventBytes>>20)
		if h.key == nil {
			h.refuse(r.Context(), err)
		}
		return http.StatusRequestEntityTooLarge, err
	} else if err != nil {
		return http.StatusBadRequest, fmt.Errorf("the request breaks off: %w", err)
	}
	if h.key != nil {
		if err := webhook.Verify(r.Header, body, time.Now(), h.key); err != nil {
			return http.StatusUnauthorized, err
		}
	}
	return h.take(r, body)
}

func (h *handler) take(r *http.Request, body []byte) (status int, _ error) {
	// A body can have the forms of a file, and so be the array that the sink sends as a batch.
	parser := parsers.Get().(*changefile.Parser)
	events, err := parser.Parse(body)
	if parsers.Put(parser); err != nil {
		h.refuse(r.Context(), err)
		return http.StatusBadRequest, err
	}
	if len(events) > 0 {
		err = h.inTurn(r.Context(), func(ctx context.Context) error { return h.store(ctx, requestID(r, body), events) })
	}
	if _, isMismatch := errors.AsType[*secrets.Mismatch](err); isMismatch {
		h.refuse(r.Context(), err)
		return http.StatusUnprocessableEntity, err
	} else if err != nil {
		return http.StatusServiceUnavailable, fmt.Errorf("the change may not be stored; send it again: %w", err)
	}
	h.heard.Store(true)
	return 0, nil
}

// requestID is the same for a retry, and empty for a sink that does not sign. A restarted sink picks new ids, so one never
// shows that a change is new. It covers the body, since a sender that uses one id for everything must lose nothing.
func requestID(r *http.Request, body []byte) string {
	id := r.Header.Get("Webhook-Id")
	if id == "" {
		return ""
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", id)
	digest.Write(body)
	return fmt.Sprintf("%x", digest.Sum(nil)[:16])
}

func (h *handler) store(ctx context.Context, id string, events []changefile.Event) error {
	before := h.source.Result().Shipped
	err := h.source.Take(ctx, id, events)
	if mismatch, ok := errors.AsType[*secrets.Mismatch](err); ok {
		h.mismatch = mismatch
	}
	if !h.cleared && h.source.Result().Shipped > before {
		h.cleared, h.mismatch = true, nil
		h.show(ctx, nil)
	}
	return err
}

// refuse shows the source as stopped, since the sink gives up on an event that is refused.
func (h *handler) refuse(ctx context.Context, cause error) {
	if err := h.inTurn(ctx, func(ctx context.Context) error {
		h.cleared = false
		h.show(ctx, cause)
		return h.source.Refuse(ctx)
	}); err != nil {
		h.logger.Warn("cannot tell the master of the refusal", "error", err)
	}
}

func (h *handler) show(ctx context.Context, cause error) {
	if err := h.source.ShowRefusal(ctx, cause); err != nil {
		h.logger.Warn("cannot update the child's status", "error", err)
	}
}

// inTurn runs one call on the source at a time.
func (h *handler) inTurn(ctx context.Context, call func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, storeTime)
	defer stop()
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
		return call(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
