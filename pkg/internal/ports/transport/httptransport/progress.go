package httptransport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// stallTimeout is how long an exchange may stand still.
	stallTimeout = 25 * time.Second
	// Written bytes can lie in the buffers of the system or a proxy, where their progress cannot be seen. They get the time that
	// they would take at 64 kbit/s.
	bufferedBytesPerSecond = 8000
)

var errStalled = fmt.Errorf("the exchange has made no progress for %v", stallTimeout)

// watchdog ends an exchange that has stopped making progress, however long it has taken so far.
type watchdog struct{ timer *time.Timer }

// watch returns the context for an exchange. Call stop when the exchange is over.
func watch(ctx context.Context) (watched context.Context, dog watchdog, stop func()) {
	watched, cancel := context.WithCancelCause(ctx)
	dog.timer = time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	return watched, dog, func() { dog.timer.Stop(); cancel(nil) }
}

// body returns a request's body, each read of which counts as progress.
func (w watchdog) body(frame []byte) io.ReadCloser {
	return io.NopCloser(&watchedBody{w, bytes.NewReader(frame)})
}

type watchedBody struct {
	watchdog
	frame *bytes.Reader
}

func (b *watchedBody) Read(into []byte) (int, error) {
	count, err := b.frame.Read(into)
	if written := b.frame.Size() - int64(b.frame.Len()); count > 0 {
		b.timer.Reset(stallTimeout + time.Duration(written)*time.Second/bufferedBytesPerSecond)
	}
	return count, err
}
