package serverless

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	. "github.com/parleymq/parley/internal/check"
)

func TestTransmittersThatHangKeepNoOtherFromStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, end, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
		var started atomic.Int64
		var returned atomic.Bool
		go func() {
			startEach(signals, end, func() { started.Add(1); <-answered })
			returned.Store(true)
		}()
		for range 100 {
			signals <- struct{}{}
		}
		close(end)
		synctest.Wait()
		// A transmitter can ask for another while the invocation finishes.
		signals <- struct{}{}
		synctest.Wait()
		Equal(t, []any{started.Load(), returned.Load()}, []any{int64(102), false})
		close(answered)
		synctest.Wait()
		Equal(t, returned.Load(), true)
	})
}
