package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/inflight"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// smallBody needs no room: it is no more than its connection costs anyway.
	smallBody  = 32 << 10
	mediumBody = 1 << 20
	// A body that takes longer than promptBody to arrive gives up its turn, and waits for another once it is whole.
	promptBody = 500 * time.Millisecond
	// longestSilence ends a large body or answer that has stopped moving.
	longestSilence = 20 * time.Second
)

// bodyPools are the room for one kind of request. Each kind has its own, so that none keeps the others out.
type bodyPools struct {
	// working has the bodies that are being served, which take several times their size. Arriving has the bytes read so far.
	working, arriving inflight.Pool
}

func newBodyPools(working int) bodyPools {
	return bodyPools{working: inflight.NewPool(working), arriving: inflight.NewPool(3 * working)}
}

// LimitMemory bounds the large bodies and answers that a server holds at once. Past that, calls wait, and are then refused as busy.
// A Lambda function needs none of it, since it serves one call at a time.
func LimitMemory(next http.Handler) http.Handler {
	large, medium, frames := newBodyPools(24<<20), newBodyPools(8<<20), newBodyPools(8<<20)
	answers, leaving := inflight.NewPool(6*limits.AnswerMessageBytes), inflight.NewPool(64<<20)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, call := inflight.Begin(r.Context(), answers)
		defer call.Release()
		pools, limit := large, limits.RequestBytes
		switch {
		case r.URL.Path == FramesPath:
			// A frame's answer is small, so it does not wait behind readers.
			pools, limit, ctx = frames, transport.FrameBytes, r.Context()
		case r.ContentLength >= 0 && r.ContentLength <= mediumBody:
			pools = medium
		}
		r = r.WithContext(ctx)
		// A body that is announced as too large is refused unread.
		if r.ContentLength != 0 && r.ContentLength <= int64(limit) {
			body, err := pools.admit(w, r, call, limit)
			if err != nil {
				WriteError(w, err)
				return
			}
			r.Body = &admittedBody{*bytes.NewBuffer(body)}
		}
		next.ServeHTTP(answerWriter{w, call, leaving}, r)
	})
}

// admittedBody is a body that is already in memory.
type admittedBody struct{ bytes.Buffer }

func (*admittedBody) Close() error { return nil }

// take leaves nothing behind, since the request lasts as long as its call waits.
func (b *admittedBody) take() []byte {
	body := b.Bytes()
	b.Buffer = bytes.Buffer{}
	return body
}

// admit reads a body, or one byte more than the limit, and gives the call the room for it.
func (p bodyPools) admit(w http.ResponseWriter, r *http.Request, call *inflight.Call, limit int) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(r.Body, smallBody+1))
	if err != nil {
		return nil, unreadable(err)
	}
	if len(start) <= smallBody {
		return start, nil
	}
	size := limit + 1
	if r.ContentLength > 0 {
		size = int(r.ContentLength)
	}
	rest := &watchedReader{Reader: io.LimitReader(r.Body, int64(size-len(start))), connection: http.NewResponseController(w)}
	body, err := p.readRest(r.Context(), call, start, rest, size)
	if errors.Is(err, inflight.ErrFull) {
		// A client that is still sending would see a broken connection, and not know that nothing was done.
		call.Release()
		_, _ = io.Copy(io.Discard, rest)
	}
	return body, err
}

func (p bodyPools) readRest(ctx context.Context, call *inflight.Call, body []byte, rest io.Reader, size int) ([]byte, error) {
	release, err := p.working.Take(ctx, size)
	if err != nil {
		return nil, err
	}
	call.Hold(release)
	slow := time.AfterFunc(promptBody, release)
	defer slow.Stop()
	for ended := false; !ended && len(body) < size; {
		// The buffer is at most twice what has come.
		more := min(len(body), size-len(body))
		giveBack, ok := p.arriving.TryTake(more)
		if !ok {
			return nil, inflight.ErrFull
		}
		defer giveBack()
		grown := make([]byte, len(body)+more)
		filled := copy(grown, body)
		for ; err == nil && filled < len(grown); body = grown[:filled] {
			var count int
			count, err = rest.Read(grown[filled:])
			filled += count
		}
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return nil, refuse.With(parley.ErrBusy, "the request's body stopped coming, so nothing was done: %v", err)
		}
	}
	if !slow.Stop() {
		if release, err = p.working.Take(ctx, len(body)); err != nil {
			return nil, err
		}
		call.Hold(release)
	}
	return body, nil
}

// watchedReader fails a read that gets nothing for longestSilence.
type watchedReader struct {
	io.Reader
	connection *http.ResponseController
}

func (r *watchedReader) Read(into []byte) (int, error) {
	silent := time.AfterFunc(longestSilence, func() { _ = r.connection.SetReadDeadline(time.Now()) })
	defer silent.Stop()
	return r.Reader.Read(into)
}

// answerWriter keeps a client that reads a large answer slowly, or not at all, from holding up the others.
type answerWriter struct {
	http.ResponseWriter
	call    *inflight.Call
	leaving inflight.Pool
}

// Unwrap is for http.ResponseController.
func (w answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w answerWriter) Write(data []byte) (written int, err error) {
	const piece = 128 << 10
	if len(data) <= piece {
		return w.ResponseWriter.Write(data)
	}
	if release, ok := w.leaving.TryTake(len(data)); ok {
		defer release()
		w.call.Release()
	}
	connection := http.NewResponseController(w.ResponseWriter)
	defer func() { _ = connection.SetWriteDeadline(time.Time{}) }()
	for each := range slices.Chunk(data, piece) {
		_ = connection.SetWriteDeadline(time.Now().Add(longestSilence)) // a connection without deadlines just waits
		count, err := w.ResponseWriter.Write(each)
		if written += count; err != nil {
			return written, err
		}
	}
	return written, nil
}
