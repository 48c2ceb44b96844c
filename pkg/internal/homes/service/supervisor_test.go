package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
)

// supervised runs sources until the test ends, and returns a function that describes them after a while.
func supervised(t *testing.T, runs ...run) func(after time.Duration) string {
	var sources []Source
	for _, each := range runs {
		sources = append(sources, Source{Name: "source", run: each})
	}
	s, start := NewSupervisor(sources, slog.New(slog.DiscardHandler)), time.Now()
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context(), nil) })
	t.Cleanup(running.Wait)
	return func(after time.Duration) (described string) {
		time.Sleep(after)
		synctest.Wait()
		for _, status := range s.Status() {
			described += fmt.Sprintf("[%s from %s, %d restarts%s]", status.State, status.Since.Sub(start), status.Restarts, status.Error)
		}
		return described
	}
}

func works(ctx context.Context, a attempt) error {
	a.report(nil)
	<-ctx.Done()
	return nil
}

func TestAFailingSourceStartsAgainEverMoreSlowlyAndStopsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, starts := time.Now(), []float64{}
		look := supervised(t, works, func(ctx context.Context, a attempt) error {
			if starts = append(starts, time.Since(start).Seconds()); len(starts) == 8 {
				return works(ctx, a)
			}
			return errors.New(": no")
		})
		Equal(t, look(90*time.Second), "[running from 0s, 0 restarts][failing from 0s, 6 restarts: no]")
		Equal(t, look(time.Hour), "[running from 0s, 0 restarts][running from 1m31s, 7 restarts]")
		Equal(t, starts, []float64{0, 1, 3, 7, 15, 31, 61, 91})
	})
}

func TestASourceThatFailsSoonAfterEachStartNeverLooksWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		look := supervised(t, func(_ context.Context, a attempt) error {
			a.report(nil)
			time.Sleep(time.Second)
			return errors.New(": no")
		})
		look(time.Second)
		for range 40 {
			Contains(t, look(500*time.Millisecond), "failing from 1s")
		}
	})
}

func TestASourceThatHasLastedStartsAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		look := supervised(t, func(context.Context, attempt) error {
			time.Sleep(steadyAfter)
			return nil
		})
		Equal(t, look(time.Second), "[starting from 0s, 0 restarts]")
		Contains(t, look(10*(steadyAfter+firstPause)), "10 restarts", "stopped by itself")
	})
}

func TestAnOutageThatASourceWaitsOutShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		look := supervised(t, func(ctx context.Context, a attempt) error {
			for _, err := range []error{nil, errors.New(": down")} {
				a.report(err)
				time.Sleep(time.Minute)
			}
			return works(ctx, a)
		})
		Equal(t, look(90*time.Second), "[failing from 1m0s, 0 restarts: down]")
		Equal(t, look(time.Minute), "[running from 2m0s, 0 restarts]")
	})
}

func TestAPanicIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		Contains(t, supervised(t, func(context.Context, attempt) error { panic("oh") })(time.Second), "failing", "1 restarts", "oh")
	})
}
