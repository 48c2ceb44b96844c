package broker

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

// claimTransmission decides, in the commit itself, what is to be transmitted right after it, and stores the retransmission
// time with that. So a frame carries only durable messages, transmitting needs no write of its own, and a crash before the
// frame leaves only delays it.
func (t *tx) claimTransmission(e *endpoint) error {
	if e.record.Value == nil {
		return nil
	}
	defer e.ScheduleRetry(t.Now, t.broker.config.FirstRetry)
	if e.Link.Direct || e.Owes() == "" || !e.Out.SignalChanged && !e.WindowOpen() {
		return nil
	}
	if obstacle := t.broker.links.Obstacle(t.Tx, e.Endpoint); obstacle != "" {
		e.Out.Status, e.Out.SignalChanged = obstacle, false
		return nil
	}
	if t.gathers(e) {
		return nil
	}
	from := e.Out.Sent
	if e.WindowOpen() {
		for found, err := range t.segments(state.Run{Lane: state.OutLaneOf(e.Endpoint), From: from.Sequence, To: e.Out.Next.Sequence}) {
			if err != nil {
				return err
			}
			if e.Claim(found.End); !e.WindowOpen() {
				break
			}
		}
	}
	e.NoteDeparture()
	t.jobs = append(t.jobs, claim{link.Claimed(e.handle, e.Endpoint, from), e})
	return nil
}

// gathers reports whether an audit source's messages wait for more. A master spends much the same on a frame whatever it holds.
func (t *tx) gathers(e *endpoint) bool {
	every := t.broker.config.AuditFrameEvery
	return every != nil && e.Initiator && e.Contract == catalog.AuditContract && e.Gather(t.Now, every(e.Link.Address))
}

// claim is a transmission that follows the commit.
type claim struct {
	job      link.Job
	endpoint *endpoint
}

// withWritten hands a job what the commit has written, where reading it again would cross a network.
func (t *tx) withWritten(c claim) link.Job {
	for _, staged := range t.staged {
		if t.DB.Shared && len(staged.segments) == 1 && staged.lane == state.OutLaneOf(c.endpoint.Endpoint) {
			segment := staged.segments[0]
			segment.Messages, segment.Blob = staged.messages, ""
			return c.job.Carrying(t.Now, t.Written(state.EndpointKey(c.endpoint.handle)), segment)
		}
	}
	return c.job
}

// leaveRetryToSweep announces no retransmission time for a dialog that is going well. A queue keeps the frame that it has
// taken, and a send that fails is recorded, which announces the time.
func (t *tx) leaveRetryToSweep(e *endpoint) {
	if t.broker.config.SweepRecovers && e.GoesWell() && routing.IsQueueURL(e.Link.Address) {
		rest := *e.Endpoint
		rest.Out.RetryAt = 0
		t.AnnounceDue(state.EndpointKey(e.handle), rest.DueAt())
	}
}

// timeOut retransmits if the timer has run out, unless the dialog only waits for its turn on a link that is moving.
func (t *tx) timeOut(e *endpoint) {
	if e.EndGathering(t.Now); t.broker.links.Progressing(e.handle) {
		e.PostponeRetry(t.Now)
	} else if e.TimeOut(t.Now) && e.Out.Status == "" {
		e.Out.Status = fmt.Sprintf("no acknowledgement from %s yet; that instance may be down or have no route back", e.Link.Address)
	}
}

// TransmitPending sends the frames that this process's commits have claimed, until none can leave. Several calls work side by side.
func (b *Broker) TransmitPending(ctx context.Context) { b.links.TransmitPending(ctx) }

// TransmitStored transmits a segment that a change stream has shown, in case its sender died before doing so.
func (b *Broker) TransmitStored(ctx context.Context, key store.Key) error {
	return b.links.TransmitStored(ctx, key)
}

// amendTransmission changes an endpoint that still waits for an acknowledgement, at most once.
func (b *Broker) amendTransmission(ctx context.Context, handle uuid.UUID, change func(*dialog.Endpoint)) error {
	return b.transact(ctx, func(t *tx) error {
		e, err := t.findEndpoint(handle)
		if e != nil && e.Owes() != "" && !t.MayHaveLanded() {
			change(e.Endpoint)
		}
		return err
	})
}
