package inflight

import (
	"context"
	"sync"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// smallAnswer is how many bytes of messages a call reads without asking for room.
const smallAnswer = 256 << 10

// Call is the room that one call holds. It travels in the call's context.
type Call struct {
	answers Pool

	mutex  sync.Mutex
	loaded int
	held   []func()
}

type callKey struct{}

// Begin starts a call, which takes the room for a large answer from the pool. Its owner must call Release.
func Begin(ctx context.Context, answers Pool) (context.Context, *Call) {
	call := &Call{answers: answers}
	return context.WithValue(ctx, callKey{}, call), call
}

// Hold gives the call room that was taken for it.
func (c *Call) Hold(release func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.held = append(c.held, release)
}

// Release gives back all that the call holds. It may take room again.
func (c *Call) Release() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, release := range c.held {
		release()
	}
	c.held, c.loaded = nil, 0
}

// Loading is called before messages are read into memory. Once they are many it waits for the room for a whole answer,
// so that no call waits while it holds a part of one. It does nothing outside a Call.
func Loading(ctx context.Context, bytes int) error {
	c, ok := ctx.Value(callKey{}).(*Call)
	if !ok {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.loaded <= smallAnswer && c.loaded+bytes > smallAnswer {
		release, err := c.answers.Take(ctx, limits.AnswerMessageBytes)
		if err != nil {
			return err
		}
		c.held = append(c.held, release)
	}
	c.loaded += bytes
	return nil
}

// Waiting is called when a call is done with its request and begins to wait for messages, which must not keep others out.
func Waiting(ctx context.Context) {
	if c, ok := ctx.Value(callKey{}).(*Call); ok {
		c.Release()
	}
}
