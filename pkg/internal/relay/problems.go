package relay

import (
	"context"
	"errors"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

// The codes under which the instance's status shows a relay's problems.
const (
	sendRefused          = "send_refused"
	procedureUnavailable = "procedure_unavailable"
	databaseUnreachable  = "database_unreachable"
	relayStopped         = "relay_stopped"
)

// stoppedAfter lets a relay miss two upkeeps.
const stoppedAfter = 3 * upkeepEvery

var fixes = map[string]string{
	sendRefused:          "mend the cause and run SELECT parley.send_refused(), or delete the row to let the later messages go on",
	procedureUnavailable: "create the procedure with one jsonb argument, and let the relay's role execute it",
	databaseUnreachable:  "bring the database back; the relay reconnects by itself",
	relayStopped:         "start the relay or the capture; if the source is gone, run parley problem SOURCE relay_stopped --clear",
}

// problem is what was last reported under a code. Its message is empty once it has been cleared.
type problem struct {
	queue, message string
	// level and after, if set, are the finding's level and how long it stays hidden.
	level parley.Level
	after time.Duration
}

// report shows a problem in the instance's status or, without a message, clears it. A failure to do so stops nothing.
func (r *Relay) report(ctx context.Context, code string, next problem) {
	if last, known := r.problems[code]; known && last == next {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request := parley.ProblemRequest{Source: r.options.Source, Code: code, Clear: true}
	if next.message != "" {
		request.Queue, request.Message, request.Fix, request.Clear = next.queue, next.message, fixes[code], false
		request.Level, request.AfterSeconds = next.level, next.after.Seconds()
	}
	_, err := r.client.ReportProblem(ctx, request)
	if current := r.catalog.Load(); errors.Is(err, parley.ErrForbidden) && current != nil && len(current.Queues) > 0 {
		// Without the admin right a problem must be some queue's.
		request.Queue = current.Queues[0].Name
		_, err = r.client.ReportProblem(ctx, request)
	}
	if err != nil && next.message != "" {
		r.options.Logger.Warn("cannot show a problem in the instance's status", "problem", next.message, "error", err.Error())
	}
	if !parley.IsTemporary(err) {
		r.problems[code] = next
	}
}

// putOffStopped renews, once an upkeep, a problem that shows when the relay has stopped. The instance cannot see the messages
// that then wait in the database. A run with Once has sent them all and promises no next one, so it clears the problem.
func (r *Relay) putOffStopped(ctx context.Context) {
	stopped := problem{
		message: "its relay has stopped, so the messages of parley.send wait in the database", level: parley.LevelWarning, after: stoppedAfter,
	}
	if r.options.Once {
		stopped = problem{}
	}
	r.report(ctx, relayStopped, stopped)
}
