// Package metrics writes an instance's status for Prometheus and CloudWatch.
package metrics

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// PrometheusType is the content type of Prometheus.
const PrometheusType = "text/plain; version=0.0.4; charset=utf-8"

// Instance is what the metrics are read from.
type Instance interface {
	Status(context.Context, parley.StatusOptions) (parley.Status, error)
	Permit(ctx context.Context, right catalog.Right, object string) error
	Counters() broker.Counters
}

// Prometheus writes what the caller may see. Counters cover the whole instance, and so are for an admin.
func Prometheus(ctx context.Context, b Instance, to io.Writer) error {
	status, err := b.Status(ctx, parley.StatusOptions{})
	if err != nil {
		return err
	}
	var e exposition
	e.instance(status)
	e.queues(status)
	e.dialogs(status)
	e.transmission(status)
	e.sources(status)
	if b.Permit(ctx, catalog.RightAdmin, "") == nil {
		e.counters(b.Counters())
	}
	_, err = io.WriteString(to, e.String())
	return err
}

// exposition writes the text format by hand. Every home serves it, and Prometheus's own encoder would bring protobuf,
// whose reflection stops the linker from dropping unused methods. Each Lambda binary would grow by about 70%.
type exposition struct {
	strings.Builder
	name string
}

func (e *exposition) family(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	e.name = "parley_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %s %s\n", e.name, help, e.name, kind)
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// sample takes its labels as names and values in turn.
func (e *exposition) sample(value int64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(pair[1])+`"`)
	}
	e.WriteString(e.name)
	if len(pairs) > 0 {
		e.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	e.WriteString(" " + strconv.FormatInt(value, 10) + "\n")
}

func (e *exposition) byLabel(label string, values map[string]int64) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		e.sample(values[name], label, name)
	}
}

func one(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// ageSeconds is 0 for the zero time.
func ageSeconds(status parley.Status, since time.Time) int64 {
	if since.IsZero() {
		return 0
	}
	return int64(max(0, status.Time.Sub(since).Seconds()))
}

// problems counts the errors and warnings by code.
func problems(status parley.Status) (total int64, byCode map[string]int64) {
	byCode = map[string]int64{}
	for _, finding := range status.Findings {
		if finding.Level != parley.LevelInfo {
			total, byCode[finding.Code] = total+1, byCode[finding.Code]+1
		}
	}
	return total, byCode
}

func (e *exposition) instance(status parley.Status) {
	total, byCode := problems(status)
	e.family("stopped", "1 while the instance waits for parley recover.")
	e.sample(one(status.Stopped != nil))
	e.family("problems", "The errors and warnings that parley status shows.")
	e.sample(total)
	e.family("findings", "Those errors and warnings, by code.")
	e.byLabel("code", byCode)
	e.family("source_problem_age_seconds", "How long ago a source reported a problem that it has not cleared.")
	for _, problem := range status.Problems {
		e.sample(ageSeconds(status, problem.Since), "source", problem.Source, "code", problem.Code)
	}
}

func (e *exposition) queues(status parley.Status) {
	e.family("queue_messages", "Unread messages; a lower bound in a queue of over 250 groups.")
	for _, queue := range status.Queues {
		e.sample(queue.Messages, "queue", queue.Name)
	}
	e.family("queue_oldest_message_age_seconds", "How long the oldest unread message has waited.")
	for _, queue := range status.Queues {
		e.sample(ageSeconds(status, queue.OldestAt), "queue", queue.Name)
	}
	e.family("queue_groups", "Conversation groups that have messages.")
	for _, queue := range status.Queues {
		e.sample(int64(queue.ReadyGroups), "queue", queue.Name, "status", "ready")
		e.sample(int64(queue.LeasedGroups), "queue", queue.Name, "status", "leased")
		e.sample(int64(queue.DelayedGroups), "queue", queue.Name, "status", "delayed")
		e.sample(int64(queue.ParkedGroups), "queue", queue.Name, "status", "parked")
	}
}

func (e *exposition) dialogs(status parley.Status) {
	e.family("dialogs", "Open dialogs.")
	for _, service := range status.Services {
		for _, state := range slices.Sorted(maps.Keys(service.Dialogs)) {
			e.sample(int64(service.Dialogs[state]), "service", service.Name, "state", string(state))
		}
	}
	e.family("dialogs_abandoned", "Dialogs that for an hour have been unused, or open after a failure or the far side's end.")
	for _, service := range status.Services {
		e.sample(int64(service.Leaked+service.Unused), "service", service.Name)
	}
}

func (e *exposition) transmission(status parley.Status) {
	messages, ages := map[string]int64{}, map[string]int64{}
	for _, backlog := range status.Transmission {
		messages[backlog.FarService] += backlog.Messages
		ages[backlog.FarService] = max(ages[backlog.FarService], ageSeconds(status, backlog.OldestAt))
	}
	e.family("transmission_dialogs", "Dialogs in the transmission queue.")
	e.sample(int64(status.TransmittingDialogs))
	e.family("transmission_messages", "Unacknowledged messages, of at most 500 dialogs.")
	e.byLabel("far_service", messages)
	e.family("transmission_oldest_message_age_seconds", "How long the oldest of those has waited.")
	e.byLabel("far_service", ages)
}

func (e *exposition) sources(status parley.Status) {
	if len(status.Sources) == 0 {
		return
	}
	e.family("source_up", "1 while a source of the configuration is running.")
	for _, source := range status.Sources {
		e.sample(one(source.State == parley.SourceRunning), "source", source.Name, "kind", source.Kind)
	}
	e.family("source_restarts_total", "How often this process has started the source again.")
	for _, source := range status.Sources {
		e.sample(int64(source.Restarts), "source", source.Name, "kind", source.Kind)
	}
}

func (e *exposition) counters(counters broker.Counters) {
	e.family("commits_total", "Commits by this process.")
	e.sample(counters.Commits)
	e.family("messages_queued_total", "Messages that this process has put into queues.")
	e.sample(counters.Queued)
	e.family("messages_consumed_total", "Messages that readers have consumed through this process.")
	e.sample(counters.Consumed)
	e.family("events_total", "Events that this process has recorded.")
	e.byLabel("kind", counters.Events)
}
