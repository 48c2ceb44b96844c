package link

import (
	"time"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/broker/link/flow"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// Job is a transmission that a commit has claimed: the messages from (inclusive) to (exclusive). An empty range sends only the
// endpoint's state.
type Job struct {
	handle   uuid.UUID
	peer     string
	from, to int64
	bytes    int64
	attempt  uint32
	// claims counts the commits whose claims the job stands for.
	claims int
	repeat bool
	// answer, if set, is all that the job sends.
	answer *Answer
	// fresh, if set, saves reading what the claim's commit has just written.
	fresh *freshClaim
}

// A job carries only a small segment, since it may wait in line, and uses it only at once, since the dialog may move on.
const (
	freshBytes = 32 << 10
	freshFor   = time.Second
)

// freshClaim is the endpoint as its commit stored it at that time, and the one segment that the commit claimed.
type freshClaim struct {
	at       int64
	endpoint txn.Known
	segment  state.Segment
}

// Carrying lets the job send without a read, if the segment, with its messages, is all that the commit at that time has claimed.
func (j Job) Carrying(at int64, endpoint txn.Known, segment state.Segment) Job {
	if len(endpoint) > 0 && segment.Start.Sequence == j.from && segment.End.Sequence == j.to && j.bytes <= freshBytes {
		j.fresh = &freshClaim{at: at, endpoint: endpoint, segment: segment}
	}
	return j
}

// Claimed is the job for what an endpoint has claimed since its Out.Sent was at from.
func Claimed(handle uuid.UUID, e *dialog.Endpoint, from dialog.Mark) Job {
	return Job{
		handle: handle, peer: peerOf(e.Link), from: from.Sequence, to: e.Out.Sent.Sequence, bytes: e.Out.Sent.Bytes - from.Bytes,
		attempt: e.Out.Attempt, claims: 1, repeat: e.Out.Failures > 0,
	}
}

// answering is the job that sends an acknowledgement. It has an id of its own, so that only a later acknowledgement replaces it.
func answering(reply *Answer) Job {
	header := reply.Frame.Header
	id := uuid.NewSHA1(dialog.HandleOf(header.Conversation, header.FromInitiator), []byte("answer"))
	return Job{handle: id, peer: peerOf(reply.link), repeat: true, answer: reply}
}

// peerOf includes the broker, since several can lie behind one forwarder's address.
func peerOf(link dialog.Link) string { return link.Address + " " + link.Broker }

// Demand implements flow.Work.
func (j Job) Demand() flow.Demand {
	return flow.Demand{Dialog: j.handle, Peer: j.peer, FrameBytes: int(min(j.bytes, wire.PayloadBytes)), Repeat: j.repeat}
}

// Merge implements flow.Work. A later attempt replaces an earlier one.
func (j Job) Merge(later Job) Job {
	merged := later
	switch {
	case j.attempt > later.attempt:
		merged = j
	case j.attempt == later.attempt:
		merged.from, merged.to, merged.bytes = min(j.from, later.from), max(j.to, later.to), j.bytes+later.bytes
	}
	merged.claims, merged.fresh = j.claims+later.claims, nil
	return merged
}
