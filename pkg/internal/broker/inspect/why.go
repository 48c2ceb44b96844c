package inspect

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const explainedDialogs = 20

type explanation struct {
	*tx
	advice.Findings
}

// Why tells what a dialog, a group and its dialogs, or the dialogs of a key are waiting for.
func (ins *Inspector) Why(ctx context.Context, request parley.WhyRequest) (parley.Report, error) {
	var x explanation
	err := ins.view(ctx, func(t *tx) error {
		x = explanation{tx: t}
		filter := parley.Filter{Queue: request.Queue}
		if err := cmp.Or(fields.CheckName("subject", request.Subject, limits.FarNameChars), t.CheckFilter(filter)); err != nil {
			return err
		}
		if handle, err := uuid.Parse(request.Subject); err == nil {
			if e, err := t.visibleEndpoint(state.EndpointKey(handle), filter); err != nil {
				return err
			} else if e != nil {
				x.explainDialog(e)
				return x.explainGroup(e.Queue, e.Group, handle)
			}
		}
		for _, queue := range t.visibleQueues(filter) {
			if err := x.explainGroup(queue, request.Subject, uuid.Nil); err != nil {
				return err
			}
		}
		if err := x.explainKey(request.Subject, filter); err != nil {
			return err
		}
		if len(x.Findings) == 0 {
			return refuse.With(parley.ErrNotFound,
				"there is no dialog, group or key %s; if it has ended, parley events shows what it lost, if anything",
				refuse.Quote(request.Subject))
		}
		_, err := t.checkStop(&x.Findings)
		return err
	})
	return parley.Report{Findings: x.Distinct().Sorted()}, err
}

// explainGroup covers the group's dialogs too, unless one of them has been asked about.
func (x *explanation) explainGroup(queueName, id string, asked uuid.UUID) error {
	group, err := txn.Fetch[dialog.Group](x.Ctx, x.DB, state.GroupKey(queueName, id))
	if group == nil {
		return err
	}
	group.Trouble.Cause = x.redact(queueName, group.Trouble.Cause, 0)
	queue, _ := x.Catalog.Queue(queueName)
	if state.CheckEnabled(x.Tx, queue) != nil {
		noteQueueOff(&x.Findings, queue)
	}
	name, trouble := fmt.Sprintf("group %q of queue %q", id, queueName), group.Trouble
	retry := fmt.Sprintf("parley retry %s --group %s", advice.Word(queueName), advice.Word(id))
	if trouble.Attempts == 0 && trouble.Cause != "" {
		x.Add(parley.LevelWarning, "group_postponed", "%s was put back: %s", name, trouble.Cause).
			Fix("it is tried again by itself, and spends no attempt")
	} else if trouble.Attempts > 0 && !trouble.Parked {
		x.Add(parley.LevelWarning, "group_failing", "%s has had %s in a row; the last: %s",
			name, plural.Of(trouble.Attempts, "failure"), trouble.Cause).
			Fix("mend the reader; parley peek %s --group %s shows the messages", advice.Word(queueName), advice.Word(id))
	}
	switch group.Status() {
	case parley.GroupParked:
		skip, err := x.skipCommand(group)
		if err != nil {
			return err
		}
		x.Add(parley.LevelError, "group_parked", "%s is parked after %d failures; the last: %s", name, trouble.Attempts, trouble.Cause).
			Fix("mend the reader and run %s, or drop the message with %s --reason TEXT", retry, skip)
	case parley.GroupDelayed:
		x.Add(parley.LevelInfo, "group_delayed", "%s rests until %s", name, clockTime(trouble.NotBefore)).Fix("to go on now, run %s", retry)
	case parley.GroupLeased:
		x.Add(parley.LevelInfo, "group_leased", "a reader holds %s, with %s, until %s",
			name, plural.Of(group.Lease.Count(), "message"), clockTime(group.Lease.ExpiresAt))
	case parley.GroupReady:
		x.Add(parley.LevelInfo, "group_ready", "%s has waited %s for a reader", name, x.age(txn.TimeOf(waitingSince(group)))).
			Fix("%s", readerAdvice(queue))
	default:
		x.Add(parley.LevelInfo, "group_idle", "%s has nothing to read, and %s", name, plural.Of(len(group.Members), "open dialog"))
	}
	x.explainTimers(name, group.Timers)
	if asked != uuid.Nil {
		return nil
	}
	for _, member := range group.Members[:min(len(group.Members), explainedDialogs)] {
		e, err := txn.Fetch[dialog.Endpoint](x.Ctx, x.DB, state.EndpointKey(member.Handle))
		if err != nil {
			return err
		} else if e != nil {
			x.explainDialog(x.redactEndpoint(e))
		}
	}
	return nil
}

func clockTime(unixNanos int64) string { return txn.TimeOf(unixNanos).Format(time.RFC3339) }

// skipCommand names the message that a reader of the group gets first.
func (x *explanation) skipCommand(group *dialog.Group) (string, error) {
	first := x.inspector.segments.NewReader(x.Tx, group, 1)
	for _, member := range group.Waiting() {
		if err := first.Add(member); err != nil {
			return "", err
		}
		if len(first.Messages) == 0 {
			continue
		}
		subject := first.Messages[0].Handle
		if member.Handle == uuid.Nil {
			subject = fmt.Sprintf("--queue %s --group %s", advice.Word(group.Queue), advice.Word(group.ID))
		}
		return fmt.Sprintf("parley skip %s --sequence=%d", subject, first.Messages[0].Sequence), nil
	}
	return "parley skip", nil
}

func (x *explanation) explainTimers(owner string, timers dialog.Timers) {
	for _, timer := range describeTimers(timers) {
		x.Add(parley.LevelInfo, "timer_pending", "timer %q of %s fires at %s", timer.Name, owner, timer.FiresAt.Format(time.RFC3339))
	}
}

func (x *explanation) explainDialog(e *dialog.Endpoint) {
	name, end := fmt.Sprintf("dialog %s with %q", e.Handle(), e.FarService), "parley end "+e.Handle().String()
	if e.Stranded() > 0 && e.Initiator && e.Succession.Keyed {
		end += " --resend"
	}
	switch e.State() {
	case parley.StateError:
		x.Add(parley.LevelError, "dialog_failed", "%s failed with error %d: %s", name, e.Failure.Code, e.Failure.Description).Fix("%s", end)
	case parley.StateDisconnectedInbound:
		if e.Lingering() {
			x.Add(parley.LevelInfo, "dialog_drained", "%s has drained, and closes once its timers and those of its group are consumed", name)
			break
		}
		x.Add(parley.LevelWarning, "dialog_not_ended", "the far side ended %s %s ago, and this side has not",
			name, x.age(txn.TimeOf(e.Peer.EndedAt))).
			Fix("have the reader end a dialog when it receives its end, or run %s", end)
	case parley.StateStartedOutbound:
		x.Add(parley.LevelInfo, "dialog_unused", "%s has carried no message in %s", name, x.age(txn.TimeOf(e.CreatedAt))).
			Fix("send on it, or run %s", end)
	case parley.StateDisconnectedOutbound:
		x.Add(parley.LevelInfo, "dialog_ending", "%s has been ended here, and waits for the far side's end", name).
			Fix("on the far instance, run parley why %s", dialog.HandleOf(e.Conversation, !e.Initiator))
	case parley.StateClosed:
		x.Add(parley.LevelInfo, "dialog_closed", "%s was closed at %s", name, clockTime(e.ClosedAt))
	default:
		x.Add(parley.LevelInfo, "dialog_open", "%s is %s: %d sent, %d acknowledged, %d arrived",
			name, e.State(), e.Out.Next.Sequence, e.Out.Acked.Sequence, e.In.Next)
	}
	if !e.Initiator && e.Succession.Waiting {
		predecessor := dialog.HandleOf(e.Succession.Predecessor, false)
		x.Add(parley.LevelInfo, "dialog_waiting", "%s is hidden from readers until the previous dialog of its key is consumed", name).
			Fix("parley why %s", predecessor)
	}
	x.explainTransmission(name, e, end)
	x.explainTimers(name, e.Timers)
}

func (x *explanation) explainTransmission(name string, e *dialog.Endpoint, end string) {
	what := plural.Of(e.Unacknowledged(), "message")
	if e.Unacknowledged() == 0 {
		what = "its " + e.Owes()
	}
	switch reason := transmissionStatus(e); {
	case e.Unacknowledged() == 0 && e.Owes() == "":
	case e.Stranded() > 0:
		x.Add(parley.LevelError, "transmission_held", "%s has %s in the transmission queue, %s", name, what, reason).Fix("%s", end)
	case isStuck(e):
		x.Add(parley.LevelError, "transmission_stuck", "%s has %s in the transmission queue: %s", name, what, reason).
			Fix("%s; it is tried again at %s, or at once with parley retry --handle %s", diagnoseCommand(e), clockTime(e.Out.RetryAt), e.Handle())
	default:
		x.Add(parley.LevelInfo, "transmitting", "%s has %s in the transmission queue, %s", name, what, reason)
	}
}

// diagnoseCommand checks the path of a dialog.
func diagnoseCommand(e *dialog.Endpoint) string {
	from, to := e.Service, e.FarService
	if !e.Initiator {
		from, to = to, from
	}
	command := "parley diagnose --from " + advice.Word(from) + " --to " + advice.Word(to) + " --contract " + advice.Word(e.Contract)
	if !e.Link.Encrypted {
		command += " --encryption=false"
	}
	return command
}
