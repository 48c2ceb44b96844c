package link

import (
	"slices"
	"sync"

	"github.com/google/uuid"
)

// Job is a transmission that a commit has claimed: the messages from (inclusive) to (exclusive). An empty range sends only
// the endpoint's state.
type Job struct {
	Handle   uuid.UUID
	From, To int64
	Attempt  uint32
	// Claims counts the commits whose claims the job stands for.
	Claims int
}

// outbox holds the jobs of this process. It merges a dialog's jobs and hands out one of them at a time,
// so that frames leave in order and grow while the link is busy.
type outbox struct {
	mutex   sync.Mutex
	pending map[uuid.UUID]Job
	running map[uuid.UUID]bool
	order   []uuid.UUID
}

func (o *outbox) add(next Job) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.pending == nil {
		o.pending, o.running = map[uuid.UUID]Job{}, map[uuid.UUID]bool{}
	}
	earlier, merge := o.pending[next.Handle]
	claims := earlier.Claims + next.Claims
	switch {
	case !merge:
		o.order = append(o.order, next.Handle)
	case earlier.Attempt > next.Attempt:
		next = earlier
	case earlier.Attempt == next.Attempt:
		next.From, next.To = min(next.From, earlier.From), max(next.To, earlier.To)
	}
	next.Claims = claims
	o.pending[next.Handle] = next
}

// take returns the next job of a dialog that has none running. The caller must call done afterwards.
func (o *outbox) take() (Job, bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	i := slices.IndexFunc(o.order, func(handle uuid.UUID) bool { return !o.running[handle] })
	if i < 0 {
		return Job{}, false
	}
	taken := o.pending[o.order[i]]
	o.order[i] = o.order[0]
	o.order = o.order[1:]
	delete(o.pending, taken.Handle)
	o.running[taken.Handle] = true
	return taken, true
}

func (o *outbox) done(finished Job) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	delete(o.running, finished.Handle)
}
