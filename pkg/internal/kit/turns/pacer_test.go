package turns_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
)

func TestIdleReadersShareOneReceiveEachPauseUntilOneFindsAGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		var pacer turns.Pacer
		var receives, waits, groups, handling atomic.Int64
		var readers sync.WaitGroup
		for range 8 {
			readers.Go(func() {
				for wait := pacer.Next(ctx, time.Second); ctx.Err() == nil; wait = pacer.Next(ctx, time.Second) {
					receives.Add(1)
					waits.Add(int64(wait))
					if groups.Add(-1) >= 0 {
						pacer.Found()
						handling.Add(1)
						return
					}
					pacer.Empty(2)
				}
			})
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		receives.Store(0)
		waits.Store(0)
		time.Sleep(time.Minute)
		synctest.Wait()
		Equal(t, [2]int64{receives.Load(), waits.Load()}, [2]int64{30, 0}, "receives in an idle minute, and their waits")
		groups.Store(8)
		time.Sleep(2 * time.Second)
		synctest.Wait()
		Equal(t, handling.Load(), 8)
		stop()
		readers.Wait()
	})
}

func TestAnInstanceThatGivesNoPauseKeepsItsReceivesWaiting(t *testing.T) {
	var pacer turns.Pacer
	pacer.Empty(2)
	pacer.Empty(0)
	Equal(t, pacer.Next(t.Context(), time.Second), time.Second)
}
