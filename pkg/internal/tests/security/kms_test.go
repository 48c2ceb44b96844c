package security_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/kmskeys"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// kmsLine is an instance's connection to the KMS emulator.
type kmsLine struct {
	calls atomic.Int64
	cut   atomic.Bool
}

func (l *kmsLine) Do(request *http.Request) (*http.Response, error) {
	if l.calls.Add(1); l.cut.Load() {
		return nil, errors.New("connection refused")
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (l *kmsLine) furnish(t *testing.T) func(*broker.Config) {
	aws := emulator.SharedKMS(t).Config("eu-west-1")
	aws.HTTPClient, aws.RetryMaxAttempts = l, 1
	return func(config *broker.Config) { config.Keys = kmskeys.New(aws, "parley/"+rand.Text(), config.Store) }
}

func TestOnKMS(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	var hqLine, annLine kmsLine
	hq, ann := c.Add("hq", masterCatalog, hqLine.furnish(t)), c.Add("ann", childCatalog, annLine.furnish(t))
	c.Settle()
	Equal(t, hqLine.calls.Load()+annLine.calls.Load(), 0)
	join(t, ann, hq)

	t.Run("10,000 messages over 1,000 dialogs take at most 20 calls", func(t *testing.T) {
		before := hqLine.calls.Load() + annLine.calls.Load()
		for range 1000 {
			handle := order(ann, "0", "1", "2", "3", "4")
			ann.Say(handle, "5", "6", "7", "8", "9")
			c.Deliver(c.TakeFrames()...)
		}
		c.Settle()
		Equal(t, len(hq.Read("orders")), 10_000)
		Equal(t, List(t, ann.Transmission, parley.Filter{}), nil)
		calls := hqLine.calls.Load() + annLine.calls.Load() - before
		if t.Logf("%d KMS calls", calls); calls == 0 || calls > 20 {
			t.Errorf("there were %d calls", calls)
		}
	})

	t.Run("an outage delays messages and loses none", func(t *testing.T) {
		hqLine.cut.Store(true)
		annLine.cut.Store(true)
		handle := order(ann, "warm")
		c.Settle()
		hq.Expect("orders", "warm")

		ann.Restart()
		hq.Restart()
		var sent []string
		for i := range 5 {
			sent = append(sent, fmt.Sprint(i))
			ann.Say(handle, sent[i])
			c.Advance(time.Minute)
		}
		waitsBecause(t, ann, handle, "cannot be sealed", "the key store failed", "signing-1")

		annLine.cut.Store(false)
		c.Clock.Advance(time.Hour)
		c.Tick()
		frames := c.TakeFrames()
		Refused(t, hq.Deliver(AsAdmin(t), frames[0].Frame), parley.ErrUnavailable, 0, "wrapping-1")
		hq.Expect("orders")

		hqLine.cut.Store(false)
		c.Deliver(frames...)
		c.Advance(time.Hour)
		hq.Expect("orders", sent...)
		Equal(t, List(t, ann.Transmission, parley.Filter{}), nil)
	})
}

// unwrapSpy keeps the session keys that an instance unwraps.
type unwrapSpy struct {
	keys.Store
	secrets *[][]byte
}

func (s unwrapSpy) Unwrap(ctx context.Context, name string, wrapped []byte) ([]byte, error) {
	secret, err := s.Store.Unwrap(ctx, name, wrapped)
	*s.secrets = append(*s.secrets, secret)
	return secret, err
}

func TestNoSessionKeyIsStoredSentOrLoggedAndEachLastsHalfADay(t *testing.T) {
	t.Parallel()
	var secrets [][]byte
	f := familyOn(t, NewCluster(t, Memory), func(config *broker.Config) { config.Keys = unwrapSpy{config.Keys, &secrets} })
	witnesses := []*witness{watch(f.hq), watch(f.ann)}
	for _, step := range []struct {
		pause time.Duration
		keys  int
	}{{0, 2}, {11 * time.Hour, 2}, {2 * time.Hour, 4}} {
		f.Advance(step.pause)
		f.stillServes(f.ann)
		Equal(t, len(secrets), step.keys)
	}
	for _, w := range witnesses {
		for _, secret := range secrets {
			Equal(t, bytes.Contains(bytes.Join([][]byte{w.stored.Bytes(), w.sent.Bytes(), w.logged.Bytes()}, nil), secret), false)
		}
	}
}
