package dialog

import "time"

// gatherBytes is the size of a frame whose price is mostly that of its contents.
const gatherBytes = 32 << 10

// Gather reports whether the messages that are ready to leave should wait for more, so that frames are at least pause apart.
// Only a dialog that is going well waits. The retransmission timer ends the wait, with EndGathering.
func (e *Endpoint) Gather(now int64, pause time.Duration) bool {
	out := &e.Out
	// A time that is further off than the pause comes from a clock that was set back.
	early := now < out.NextFrameAt && out.NextFrameAt <= now+int64(pause)
	if !early || !e.GoesWell() || out.SignalChanged || out.EndSent || out.Next.Bytes-out.Sent.Bytes >= gatherBytes {
		if e.Gathering() {
			out.RetryAt = 0
		}
		out.NextFrameAt = now + int64(pause)
		return false
	}
	if out.Sent.Sequence == out.Acked.Sequence {
		out.RetryAt = out.NextFrameAt
	}
	return true
}

// GoesWell reports whether the far side has answered, and no transmission is failing or held up.
func (e *Endpoint) GoesWell() bool { return e.Peer.Heard && e.Out.Failures == 0 && e.Out.Status == "" }

// Gathering reports whether the timer stands for the end of a wait, and not for an acknowledgement that is due.
func (e *Endpoint) Gathering() bool {
	out := e.Out
	return out.RetryAt != 0 && out.RetryAt == out.NextFrameAt && out.Sent.Sequence == out.Acked.Sequence && e.WindowOpen() && e.GoesWell()
}

// EndGathering lets the messages leave if their wait is over.
func (e *Endpoint) EndGathering(now int64) {
	if e.Gathering() && now >= e.Out.RetryAt {
		e.Out.RetryAt = 0
	}
}
