package turns

import (
	"context"
	"sync"
	"time"
)

const firstPause = 100 * time.Millisecond

// Pacer spaces the receives of one queue's readers where waiting in a receive is billed. While the queue is empty they take
// turns, with a pause that doubles, so that many cost what one does. The zero value is ready to use.
type Pacer struct {
	mutex sync.Mutex
	// longest is the instance's advice, and 0 for one that lets receives wait.
	longest, pause time.Duration
	nextAt         time.Time
	// found is closed when a receive finds a group.
	found chan struct{}
}

// Next returns once the reader may receive, or ctx has ended. It returns how long that receive should wait: usual, or 0.
func (p *Pacer) Next(ctx context.Context, usual time.Duration) time.Duration {
	for ctx.Err() == nil {
		p.mutex.Lock()
		if p.found == nil {
			p.found = make(chan struct{})
		}
		metered, left, found := p.longest > 0, time.Until(p.nextAt), p.found
		if left <= 0 {
			p.nextAt = time.Now().Add(p.pause)
		}
		p.mutex.Unlock()
		switch {
		case !metered:
			return usual
		case left <= 0:
			return 0
		}
		select {
		case <-time.After(left):
		case <-found:
		case <-ctx.Done():
		}
	}
	return 0
}

// Found notes a receive that got a group, and lets every reader look for another.
func (p *Pacer) Found() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.found != nil {
		close(p.found)
	}
	p.pause, p.nextAt, p.found = 0, time.Time{}, nil
}

// Empty notes a receive that got nothing, with its batch's pause_seconds.
func (p *Pacer) Empty(pauseSeconds float64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.longest = time.Duration(pauseSeconds * float64(time.Second))
	p.pause = min(max(2*p.pause, firstPause), p.longest)
	p.nextAt = time.Now().Add(p.pause)
}
