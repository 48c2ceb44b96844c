// Package inflight bounds the memory of the calls that a server has in progress. A call that finds no room waits its turn,
// and is then refused as busy.
package inflight

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const longestWait = 10 * time.Second

// ErrFull is parley.ErrBusy with its cause.
var ErrFull = refuse.With(parley.ErrBusy, "the server has too many large calls in progress; nothing was done, so try again")

// Pool is a number of bytes that calls share, in the order in which they ask.
type Pool struct{ bytes *semaphore.Weighted }

// NewPool makes a pool, which must hold the most that one call takes.
func NewPool(bytes int) Pool { return Pool{semaphore.NewWeighted(int64(bytes))} }

// Take waits for the bytes. Release may be called more than once.
func (p Pool) Take(ctx context.Context, bytes int) (release func(), err error) {
	if release, ok := p.TryTake(bytes); ok {
		return release, nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if p.bytes.Acquire(ctx, int64(bytes)) != nil {
		return nil, ErrFull
	}
	return p.releaser(bytes), nil
}

// TryTake is Take that does not wait.
func (p Pool) TryTake(bytes int) (release func(), ok bool) {
	if !p.bytes.TryAcquire(int64(bytes)) {
		return nil, false
	}
	return p.releaser(bytes), true
}

func (p Pool) releaser(bytes int) func() {
	return sync.OnceFunc(func() { p.bytes.Release(int64(bytes)) })
}
