package flow

import (
	"container/list"
	"time"

	"github.com/google/uuid"
)

const (
	// The window is the bytes that may be on their way to one peer. One frame may pass it, so a frame of any size can leave.
	minWindow = 32 << 10
	maxWindow = 8 << 20
	// frameOverhead stands for a frame's header, its seal and its answer.
	frameOverhead = 2 << 10
	maxFrames     = 64
	// targetDelay is how long a frame should take at most. It is far below the transports' time-outs, so that the frames that
	// share a slow link do not time out together.
	targetDelay = 2 * time.Second

	// A peer is down after this many failures in a row. Frames that were on their way together count as one.
	failuresUntilDown = 3
	// probePause is the least time between the probes that retransmissions make of a peer that is down.
	probePause = 500 * time.Millisecond
	// probeCandidates bounds the search for a small frame to probe with.
	probeCandidates = 64
	// maxRefusing bounds the commits that record a peer's failure in its dialogs at one time.
	maxRefusing = 4
)

// peer is what is known of the link to one instance, and the work that waits for it.
type peer struct {
	// waiting and refusals hold entries. Those in refusals are not to be sent, since the peer is down.
	waiting, refusals list.List
	// refused has the dialogs that were turned away, in order, and isRefused the same as a set.
	refused   []uuid.UUID
	isRefused map[uuid.UUID]bool
	// scheduled is set while the peer is in the scheduler's rotation.
	scheduled bool

	window, bytes, frames, refusing int
	// failures is 0 while the peer answers. Each one starts a new round, and cause is the latest.
	failures, round      int
	cause                error
	answeredAt, failedAt time.Time
	usedAt               time.Time
}

func (p *peer) hasRoom() bool {
	if p.failures > 0 {
		return p.frames == 0
	}
	return p.frames < maxFrames && p.bytes < p.window
}

func (p *peer) down() bool { return p.failures >= failuresUntilDown }

func (p *peer) hasWork() bool { return p.waiting.Len()+p.refusals.Len() > 0 }

// adapt sets the window by a frame that was answered. Load is the bytes that were on their way with it.
func (p *peer) adapt(size, load int, took time.Duration) {
	switch {
	case took > targetDelay:
		p.window = max(minWindow, min(p.window, int(float64(load)*targetDelay.Seconds()/took.Seconds())))
	case 2*load >= p.window:
		// A window that was not filled has shown nothing about the link.
		p.window = min(maxWindow, p.window+size)
	}
}

func (p *peer) noteRefused(dialog uuid.UUID) {
	if p.isRefused == nil {
		p.isRefused = map[uuid.UUID]bool{}
	}
	if !p.isRefused[dialog] {
		p.isRefused[dialog], p.refused = true, append(p.refused, dialog)
	}
}
