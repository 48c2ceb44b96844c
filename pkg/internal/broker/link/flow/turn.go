package flow

import (
	"container/list"
	"time"

	"github.com/google/uuid"
)

// Turn is a dialog's permission to send frames, one after another, until End.
type Turn[W Work[W]] struct {
	Work W
	// Refusal, if set, is why the peer counts as down. Nothing is to be sent; record it as the work's outcome.
	Refusal error

	scheduler *Scheduler[W]
	peer      *peer
	dialog    uuid.UUID
	size      int
	// These are of the frame that is on its way.
	leftAt      time.Time
	load, round int
}

func (s *Scheduler[W]) start(e *entry[W]) *Turn[W] {
	p := e.peer
	turn := &Turn[W]{Work: e.work, scheduler: s, peer: p, dialog: e.Dialog, size: e.FrameBytes + frameOverhead}
	if e.line == &p.refusals {
		turn.Refusal = p.cause
		p.refusing++
	} else {
		p.frames, p.bytes = p.frames+1, p.bytes+turn.size
	}
	e.moveTo(nil)
	delete(s.pending, e.Dialog)
	s.running[e.Dialog] = p
	return turn
}

// Leaving notes that a frame leaves now. Answered or Failed follows, unless its fate says nothing about the link.
func (t *Turn[W]) Leaving() {
	t.scheduler.mutex.Lock()
	defer t.scheduler.mutex.Unlock()
	t.leftAt, t.load, t.round = t.scheduler.now(), t.peer.bytes, t.peer.round
}

// Answered notes that the peer has taken or refused the frame.
func (t *Turn[W]) Answered() {
	s, p := t.scheduler, t.peer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	p.failures, p.answeredAt = 0, s.now()
	p.adapt(t.size, max(t.load, p.bytes), p.answeredAt.Sub(t.leftAt))
	for _, e := range entriesOf[W](&p.refusals) {
		e.moveTo(&p.waiting)
	}
	if s.nextOf(p) != nil {
		s.wake()
	}
}

// Failed notes that no answer came.
func (t *Turn[W]) Failed(cause error) {
	s, p := t.scheduler, t.peer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if t.round != p.round {
		return
	}
	p.failures, p.round, p.window = p.failures+1, p.round+1, minWindow
	if p.cause, p.failedAt = cause, s.now(); !p.down() {
		return
	}
	for place := p.waiting.Front(); place != nil; {
		e := place.Value.(*entry[W])
		if place = place.Next(); e.Repeat {
			e.moveTo(&p.refusals)
		}
	}
}

// MayGoOn reports whether another frame may follow in this turn. If not, add the rest of the work and end the turn.
func (t *Turn[W]) MayGoOn() bool {
	s, p := t.scheduler, t.peer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return p.failures == 0 && p.bytes-t.size < p.window && s.smallest(&p.waiting, 1) == nil
}

// DropWaiting drops the other work for this turn's peer. It is for a process whose time has run out while it waited for the peer,
// and whose next task should not wait again.
func (t *Turn[W]) DropWaiting() {
	s, p := t.scheduler, t.peer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, line := range []*list.List{&p.waiting, &p.refusals} {
		for _, e := range entriesOf[W](line) {
			e.moveTo(nil)
			delete(s.pending, e.Dialog)
		}
	}
}

// End ends the turn; call Take again afterwards. Once a peer that was down has answered, it returns the dialogs that were refused,
// which need not wait for their timers.
func (t *Turn[W]) End() (resume []uuid.UUID) {
	s, p := t.scheduler, t.peer
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.running, t.dialog)
	if e := s.pending[t.dialog]; e != nil {
		// It has had its turn, so it goes behind the others.
		e.moveTo(e.line)
	}
	if t.Refusal != nil {
		p.refusing--
		p.noteRefused(t.dialog)
	} else {
		p.frames, p.bytes = p.frames-1, p.bytes-t.size
	}
	if p.failures > 0 {
		return nil
	}
	for _, dialog := range p.refused {
		if dialog != t.dialog && s.pending[dialog] == nil && s.running[dialog] == nil || dialog == t.dialog && t.Refusal != nil {
			resume = append(resume, dialog)
		}
	}
	if p.refused, p.isRefused = nil, nil; len(resume) > 0 {
		// The caller is busy with those for a while.
		s.wake()
	}
	return resume
}
