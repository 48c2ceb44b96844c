package parley

import (
	"context"
	"time"
)

// Level is how grave a Finding is.
type Level string

// The levels.
const (
	LevelError   Level = "error"
	LevelWarning Level = "warning"
	LevelInfo    Level = "info"
)

// Finding is something that an operator should know, and what to do about it.
type Finding struct {
	Level Level `json:"level"`
	// Code is stable, for scripts. The troubleshooting page lists them.
	Code    string `json:"code"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report is the answer to a question about one group, dialog or path, gravest finding first.
type Report struct {
	Findings []Finding `json:"findings"`
}

// StatusOptions set when waiting counts as a problem.
type StatusOptions struct {
	// WaitSeconds is how long a message may wait for a reader or an acknowledgement. The default is 300.
	WaitSeconds int `json:"wait_seconds,omitempty"`
	// LeakSeconds is how long a dialog may stay unused, or open after it has failed or its far side has ended. The default is 3,600.
	LeakSeconds int `json:"leak_seconds,omitempty"`
}

// Status sums up an instance, as far as the caller may see it.
type Status struct {
	Name   string    `json:"name"`
	Broker string    `json:"broker"`
	Time   time.Time `json:"time"`
	// Findings is empty when all is well.
	Findings []Finding       `json:"findings"`
	Queues   []Queue         `json:"queues"`
	Services []ServiceStatus `json:"services"`
	// Parked is the first 20 parked groups.
	Parked       []Group   `json:"parked"`
	Transmission []Backlog `json:"transmission"`
	Peers        []Peer    `json:"peers"`
	// Problems are those that clients have reported and not cleared. Each is among the Findings too.
	Problems []Problem `json:"problems,omitempty"`
	// Sources are those that the answering process runs, under parley serve --config.
	Sources []SourceStatus `json:"sources,omitempty"`
	// OldestWaitingAt is when the oldest unread message was queued.
	OldestWaitingAt time.Time `json:"oldest_waiting_at,omitzero"`
	// TransmittingDialogs counts the dialogs in the transmission queue. Transmission sums up at most 500 of them.
	TransmittingDialogs int       `json:"transmitting_dialogs"`
	TraceUntil          time.Time `json:"trace_until,omitzero"`
	// Stopped is set while the instance waits for Client.Recover.
	Stopped *Stop `json:"stopped,omitempty"`
	// Truncated means that there was more than was read, so that counts are lower bounds.
	Truncated bool `json:"truncated,omitempty"`
}

// SourceStatus is a capture, relay, listener or followed file.
type SourceStatus struct {
	Name string `json:"name"`
	// Kind is the key that gives its input in the configuration: postgres, relay, listen or follow.
	Kind  string      `json:"kind"`
	State SourceState `json:"state"`
	// Since is when it entered that state.
	Since    time.Time `json:"since"`
	Restarts int       `json:"restarts"`
	Error    string    `json:"error,omitempty"`
}

// SourceState says whether a source works.
type SourceState string

// The states of a source.
const (
	SourceStarting SourceState = "starting"
	SourceRunning  SourceState = "running"
	SourceFailing  SourceState = "failing"
)

// ServiceStatus counts a service's open dialogs.
type ServiceStatus struct {
	Name    string              `json:"name"`
	Queue   string              `json:"queue"`
	Dialogs map[DialogState]int `json:"dialogs"`
	// Leaked dialogs have failed or been ended by the far side, and not ended here. Unused ones have never carried a message.
	Leaked int `json:"leaked"`
	Unused int `json:"unused"`
	// IdleKeyed estimates the dialogs that it began by key and has not sent on for LeakSeconds. It is 0 for fewer than 100.
	IdleKeyed int `json:"idle_keyed,omitempty"`
	// FarServices are those that a sample of the dialogs is held with.
	FarServices []string `json:"far_services"`
}

// Backlog is the part of the transmission queue that waits for one destination for one reason.
type Backlog struct {
	Service    string    `json:"service"`
	FarService string    `json:"far_service"`
	Address    string    `json:"address,omitempty"`
	Reason     string    `json:"reason"`
	Dialogs    int       `json:"dialogs"`
	Messages   int64     `json:"messages"`
	Bytes      int64     `json:"bytes"`
	OldestAt   time.Time `json:"oldest_at,omitzero"`
	// Stuck is set once a transmission has failed or gone unanswered.
	Stuck bool `json:"stuck"`
	// Handle is the dialog that has waited longest.
	Handle string `json:"handle"`
}

// Peer is another instance, known from a route or from a sample of the dialogs.
type Peer struct {
	Address  string   `json:"address"`
	Broker   string   `json:"broker,omitempty"`
	Identity string   `json:"identity,omitempty"`
	Services []string `json:"services"`
	// Messages have yet to be acknowledged by it. Reason is set if some are stuck.
	Messages int64  `json:"messages"`
	Reason   string `json:"reason,omitempty"`
}

// Stop tells why an instance is stopped, and what its consistency check has found.
type Stop struct {
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// Checked counts the dialogs and groups examined so far, and Damaged those that are not whole. Damage describes the first 20.
	Checked   int      `json:"checked"`
	Damaged   int      `json:"damaged"`
	Damage    []string `json:"damage,omitempty"`
	CheckDone bool     `json:"check_done"`
}

// WhyRequest names a dialog by its handle or key, or a group by its id.
type WhyRequest struct {
	Subject string `json:"subject"`
	// Queue narrows the search for a group.
	Queue string `json:"queue,omitempty"`
}

// TraceRequest switches tracing on for Seconds, at most a day, or with 0 off.
type TraceRequest struct {
	Seconds float64 `json:"seconds"`
}

// TraceResult has the zero time when tracing is off.
type TraceResult struct {
	Until time.Time `json:"until,omitzero"`
}

// EndDialogsRequest ends the dialogs of Service that the other fields select, a page at a time.
type EndDialogsRequest struct {
	Service    string      `json:"service"`
	FarService string      `json:"far_service,omitempty"`
	State      DialogState `json:"state,omitempty"`
	// OlderThanSeconds counts from a dialog's failure or its far side's end, and otherwise from its start.
	OlderThanSeconds float64 `json:"older_than_seconds,omitempty"`
	// Keyed selects only the dialogs that Service began by key. OlderThanSeconds then counts from a dialog's last send too.
	Keyed bool `json:"keyed,omitempty"`
	// At most one of Error, Cleanup and Drain is set, as in EndRequest.
	Error   *DialogError `json:"error,omitempty"`
	Cleanup bool         `json:"cleanup,omitempty"`
	Drain   bool         `json:"drain,omitempty"`
	// Discard also ends the dialogs that would lose messages by it. Without it they are skipped.
	Discard bool   `json:"discard,omitempty"`
	DryRun  bool   `json:"dry_run,omitempty"`
	Page    string `json:"page,omitempty"`
}

// EndedDialog is what became of one selected dialog, or in a dry run what would.
type EndedDialog struct {
	Handle     string      `json:"handle"`
	FarService string      `json:"far_service"`
	State      DialogState `json:"state"`
	Discarded  int64       `json:"discarded"`
	// Skipped is why the dialog is left as it is.
	Skipped string `json:"skipped,omitempty"`
}

// Status reports what is stuck, leaked or unread. Its cost is bounded, however large the backlog.
func (c *Client) Status(ctx context.Context, options StatusOptions) (Status, error) {
	return get[Status](ctx, c, "/v1/status", options)
}

// Why tells what a group or dialog is waiting for.
func (c *Client) Why(ctx context.Context, request WhyRequest) (Report, error) {
	return get[Report](ctx, c, "/v1/why", request)
}

// SetTrace switches tracing on for a time, or off.
func (c *Client) SetTrace(ctx context.Context, request TraceRequest) (TraceResult, error) {
	return post[TraceResult](ctx, c, "/v1/trace", request)
}

// Trace lists what was traced in the last day, oldest first.
func (c *Client) Trace(ctx context.Context, filter Filter) (Page[Event], error) {
	return get[Page[Event]](ctx, c, "/v1/trace", filter)
}

// EndDialogs ends one page of the selected dialogs. Repeat it with the page's NextPage until that is empty.
func (c *Client) EndDialogs(ctx context.Context, request EndDialogsRequest) (Page[EndedDialog], error) {
	return post[Page[EndedDialog]](ctx, c, "/v1/end-dialogs", request)
}
