package debezium

import (
	"context"
	"errors"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/restores"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/parley"
)

// lastReportTime bounds how long an interrupted run goes on, to report.
const lastReportTime = 5 * time.Second

// ReportIfAlive sends a sign of life, unless Options.Alive denies that there is any.
func (s *Source) ReportIfAlive(ctx context.Context) error {
	if s.options.Alive != nil && !s.options.Alive() {
		return nil
	}
	return s.report(ctx, false)
}

// ReportDue ticks when ReportIfAlive should be called, by a caller that is not within ShipPart.
func (s *Source) ReportDue() <-chan time.Time { return s.reports.C }

// report tells the master how far each stream has been shipped, so that it shows what it lacks.
func (s *Source) report(ctx context.Context, stopped bool) error {
	if err := s.checkRestores(ctx); err != nil {
		return err
	}
	log, err := s.readLog(ctx)
	if err != nil {
		return err
	}
	file, reported := s.standing.Value, false
	for _, stream := range []struct {
		name   string
		exists bool
		audit.Report
	}{
		{secrets.Stream.Name, s.rules.Recorded() > 0, audit.Report{Position: s.rules.Recorded()}},
		{logStream, log.Revision > 0, audit.Report{Position: log.Value.Position, Stopped: log.Value.Refused}},
		{s.standing.ID, file.Position > 0, audit.Report{Position: file.Position - file.Repeats, Stopped: stopped}},
	} {
		if stream.exists && err == nil {
			reported, err = true, s.shipper.Report(ctx, audit.Stream{Name: stream.name}, stream.Report)
		}
	}
	if !reported {
		// An input without a change has no stream, and its source is alive all the same.
		return s.shipper.Ship(ctx, secrets.Stream, nil)
	}
	return err
}

func (s *Source) checkRestores(ctx context.Context) error {
	if !s.options.Transient {
		return nil
	}
	return restores.Check(ctx, s.shipper, s.reached)
}

// lastReport is left out after a run that failed before its first change, which must not pass for a sign of life.
func (s *Source) lastReport(ctx context.Context, outcome error) error {
	if outcome != nil && s.standing.Value.Position == 0 {
		return nil
	}
	// A run that fails the same way each time would otherwise keep its source looking healthy.
	stopped := outcome != nil && ctx.Err() == nil && !errors.Is(outcome, errOtherRun)
	if ctx.Err() != nil {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(context.WithoutCancel(ctx), lastReportTime)
		defer stop()
	}
	return s.report(ctx, stopped)
}

// ShowRefusal puts the reason that the source cannot get past an event into the child's status. Nil takes it out.
// The master is told no reason, since one names columns.
func (s *Source) ShowRefusal(ctx context.Context, cause error) error {
	problem := parley.ProblemRequest{Source: s.result.Source, Code: "audit_event_refused", Queue: audit.SourceQueue, Clear: cause == nil}
	if cause != nil {
		problem.Message = "a change event cannot be shipped: " + cause.Error()
		problem.Fix = "correct the connector's settings, the file or the column rules, and start what has stopped again"
	}
	_, err := s.shipper.Client.ReportProblem(ctx, problem)
	return err
}
