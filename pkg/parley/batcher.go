package parley

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// One call of a Batcher stays well within the limits of a commit. A single send that is larger has a call to itself.
const (
	sharedCallBytes   = 1 << 20
	sharedCallDialogs = 16
)

// Batcher lets many small sends share a call, which is quicker and on AWS cheaper. It is safe for concurrent use.
//
// It makes one call at a time, so sends are stored in the order in which it took them. It holds at most two calls' worth
// of sends, and makes further callers wait. It copies each request, and needs no closing.
type Batcher struct {
	client *Client
	linger time.Duration

	mutex sync.Mutex
	// open is the call that still takes sends, if any, and latest the one that will end last.
	open, latest *sharedCall
	// stored counts the sends of Add that have been stored, and failure is why the next was not.
	stored  int
	failure error
}

// NewBatcher makes a Batcher whose sends wait up to linger for others to join them.
// With a linger of 0, only the sends that arrive during one call share the next.
func (c *Client) NewBatcher(linger time.Duration) *Batcher {
	return &Batcher{client: c, linger: linger}
}

// Send is Client.Send for many goroutines at once. It returns once its messages are stored, and a refusal of another
// send does not affect it. If ctx ends first, the messages may still be stored.
func (b *Batcher) Send(ctx context.Context, request SendRequest) (SendResult, error) {
	send := &queuedSend{request: cloneSend(request)}
	call, err := b.enqueue(ctx, send)
	if err != nil {
		return SendResult{}, err
	}
	select {
	case <-call.done:
		return send.result, send.err
	case <-ctx.Done():
		return SendResult{}, ctx.Err()
	}
}

// Add queues a send and does not wait for it to be stored: only Flush confirms that.
//
// Once an added send has failed, the Batcher drops those added after it, so that no dialog gets a gap.
// Add and Flush then keep returning that failure. To go on, make another Batcher.
func (b *Batcher) Add(ctx context.Context, request SendRequest) error {
	if _, err := b.progress(); err != nil {
		return err
	}
	_, err := b.enqueue(ctx, &queuedSend{request: cloneSend(request), added: true})
	return err
}

// Flush sends what is queued without lingering, and waits for it. It returns how many of all the sends ever added
// are stored, which are always the earliest. After ErrUnavailable, ErrInternal or the end of ctx, some more may be.
func (b *Batcher) Flush(ctx context.Context) (stored int, err error) {
	b.mutex.Lock()
	call := b.latest
	b.mutex.Unlock()
	if call != nil {
		call.hurry()
		select {
		case <-call.done:
		case <-ctx.Done():
			stored, _ = b.progress()
			return stored, ctx.Err()
		}
	}
	return b.progress()
}

func (b *Batcher) progress() (stored int, failure error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.stored, b.failure
}

// enqueue puts a send into the open call, or else waits until that has left.
func (b *Batcher) enqueue(ctx context.Context, send *queuedSend) (*sharedCall, error) {
	for ctx.Err() == nil {
		b.mutex.Lock()
		if b.open == nil {
			b.open = b.startCall(b.latest)
			b.latest = b.open
		}
		call := b.open
		taken := call.take(send)
		b.mutex.Unlock()
		if taken {
			return call, nil
		}
		call.hurry()
		select {
		case <-call.closed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// startCall opens a call, which leaves once it has lingered and the one before it has ended.
func (b *Batcher) startCall(previous *sharedCall) *sharedCall {
	lingering, hurry := context.WithTimeout(context.Background(), b.linger)
	call := &sharedCall{hurry: hurry, closed: make(chan struct{}), done: make(chan struct{}), dialogs: map[destination]bool{}}
	go func() {
		if <-lingering.Done(); previous != nil {
			<-previous.done
		}
		b.mutex.Lock()
		sends := call.sends
		b.open, call.sends = nil, nil
		b.mutex.Unlock()
		close(call.closed)
		b.deliver(sends)
		close(call.done)
	}()
	return call
}

type queuedSend struct {
	request SendRequest
	added   bool
	result  SendResult
	err     error
}

// sharedCall is the sends that go in one call.
type sharedCall struct {
	sends           []*queuedSend
	messages, bytes int
	dialogs         map[destination]bool
	// hurry ends the lingering. Then closed says that the call takes no more sends, and done that each has its outcome.
	hurry        func()
	closed, done chan struct{}
}

// take adds a send if it fits. The first always does.
func (c *sharedCall) take(send *queuedSend) bool {
	to, size := destinationOf(send.request), 0
	for _, message := range send.request.Messages {
		size += sizeOf(message)
	}
	messages := max(1, len(send.request.Messages))
	if len(c.sends) > 0 && (c.messages+messages > limits.MessagesPerCall || c.bytes+size > sharedCallBytes ||
		len(c.dialogs) == sharedCallDialogs && !c.dialogs[to]) {
		return false
	}
	c.sends, c.messages, c.bytes, c.dialogs[to] = append(c.sends, send), c.messages+messages, c.bytes+size, true
	if c.messages >= limits.MessagesPerCall || c.bytes >= sharedCallBytes {
		c.hurry()
	}
	return true
}

func sizeOf(message Message) int {
	size := len(message.Type) + len(message.JSON) + len(message.Base64)
	if message.Text != nil {
		size += len(*message.Text)
	}
	for name, value := range message.Headers {
		size += len(name) + len(value)
	}
	return size
}

// cloneSend lets the caller reuse its buffers while the send waits.
func cloneSend(request SendRequest) SendRequest {
	request.Handles, request.Messages = slices.Clone(request.Handles), slices.Clone(request.Messages)
	if request.Encryption != nil {
		request.Encryption = new(*request.Encryption)
	}
	for i := range request.Messages {
		m := &request.Messages[i]
		m.Headers, m.JSON, m.Base64 = maps.Clone(m.Headers), bytes.Clone(m.JSON), bytes.Clone(m.Base64)
		if m.Text != nil {
			m.Text = new(*m.Text)
		}
	}
	return request
}
