package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/backoff"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	firstPause   = time.Second
	longestPause = 30 * time.Second
	// A source that has lasted this long starts again from firstPause.
	steadyAfter = time.Minute
	// A source counts as failing until it has worked this long, so that one which fails soon after each start never looks well.
	recoveredAfter = 3 * time.Second
)

// Source is a capture, relay, listener or followed file.
type Source struct {
	Name, Kind string
	run        run
}

// attempt is what one run of a source works with.
type attempt struct {
	client *parley.Client
	logger *slog.Logger
	// report takes nil once the source works, and the cause of an outage that it waits out by itself.
	report func(error)
}

// Supervisor runs sources, and starts each again when it fails.
type Supervisor struct {
	sources []Source
	logger  *slog.Logger

	mutex  sync.Mutex
	states []state
}

type state struct {
	parley.SourceStatus
	// workingSince is zero unless the latest report was of no error.
	workingSince time.Time
}

// NewSupervisor starts nothing yet.
func NewSupervisor(sources []Source, logger *slog.Logger) *Supervisor {
	s := &Supervisor{sources: sources, logger: logger}
	for _, source := range sources {
		status := parley.SourceStatus{Name: source.Name, Kind: source.Kind, State: parley.SourceStarting, Since: time.Now().UTC()}
		s.states = append(s.states, state{SourceStatus: status})
	}
	return s
}

// Status returns the sources in the file's order.
func (s *Supervisor) Status() []parley.SourceStatus {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	statuses := make([]parley.SourceStatus, len(s.states))
	for i, each := range s.states {
		statuses[i] = each.status()
	}
	return statuses
}

// Run returns once ctx has ended and every source has stopped.
func (s *Supervisor) Run(ctx context.Context, client *parley.Client) {
	var running sync.WaitGroup
	for i := range s.sources {
		running.Go(func() { s.supervise(ctx, i, client) })
	}
	running.Wait()
}

func (s *Supervisor) supervise(ctx context.Context, index int, client *parley.Client) {
	source := s.sources[index]
	a := attempt{client: client, logger: s.logger.With("name", source.Name), report: func(err error) { s.note(index, err) }}
	for failures := 0; ; failures++ {
		started := time.Now()
		err := runOnce(ctx, source, a)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) >= steadyAfter {
			failures = 0
		}
		pause := backoff.Delay(firstPause, longestPause, failures)
		a.report(err)
		a.logger.Error("the source has failed and will start again", "error", err.Error(), "pause", pause.String())
		if (clock.System{}).Pause(ctx, pause) != nil {
			return
		}
		s.mutex.Lock()
		s.states[index].Restarts++
		s.mutex.Unlock()
	}
}

// runOnce never returns nil. A source's bug must not end the instance.
func runOnce(ctx context.Context, source Source, a attempt) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			a.logger.Error("the source has panicked", "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in Parley: %v", cause)
		}
	}()
	if err = source.run(ctx, a); err == nil {
		err = errors.New("it has stopped by itself")
	}
	return err
}

func (s *Supervisor) note(index int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	current := &s.states[index]
	if err == nil {
		current.workingSince = cmp.Or(current.workingSince, time.Now())
		return
	}
	if current.status().State != parley.SourceFailing {
		current.Since = time.Now().UTC()
	}
	current.State, current.Error, current.workingSince = parley.SourceFailing, err.Error(), time.Time{}
}

func (s state) status() parley.SourceStatus {
	if !s.workingSince.IsZero() && (s.State == parley.SourceStarting || time.Since(s.workingSince) >= recoveredAfter) {
		s.State, s.Since, s.Error = parley.SourceRunning, s.workingSince.UTC(), ""
	}
	return s.SourceStatus
}
