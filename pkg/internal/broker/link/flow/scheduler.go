// Package flow decides which dialog may transmit next. Each peer has its own line of dialogs and its own window, which follows
// the speed of its link. A peer that fails is probed with one frame at a time.
//
// It does no I/O and holds nothing durable. Work that it loses is made up for by the dialogs' retransmission timers.
package flow

import (
	"container/list"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	// progressLife is how long an answer shows that a link is moving.
	progressLife = 10 * time.Second
	// peerLife is how long an idle peer is remembered.
	peerLife = 10 * time.Minute
)

// Work is something to transmit.
type Work[W any] interface {
	Demand() Demand
	// Merge returns the work that stands for this and for later work of the same dialog.
	Merge(later W) W
}

// Demand is what the scheduler must know of a piece of work.
type Demand struct {
	Dialog uuid.UUID
	// Peer is equal for work that takes the same link.
	Peer string
	// FrameBytes is the data in its largest frame.
	FrameBytes int
	// Repeat marks work that comes again by itself. It is refused while its peer is down; other work waits to be a probe.
	Repeat bool
}

// Scheduler merges each dialog's work and gives a dialog one turn at a time, so that its frames leave in order and grow while the
// link is busy. It is safe for concurrent use.
type Scheduler[W Work[W]] struct {
	now  func() time.Time
	wake func()

	mutex   sync.Mutex
	peers   map[string]*peer
	pending map[uuid.UUID]*entry[W]
	running map[uuid.UUID]*peer
	// rotation has the peers with work, the one that was served longest ago first.
	rotation []*peer
	sweptAt  time.Time
}

type entry[W any] struct {
	Demand
	work  W
	peer  *peer
	line  *list.List
	place *list.Element
}

func (e *entry[W]) moveTo(line *list.List) {
	if e.line != nil {
		e.line.Remove(e.place)
	}
	if e.line = line; line != nil {
		e.place = line.PushBack(e)
	}
}

func entriesOf[W any](line *list.List) []*entry[W] {
	entries := make([]*entry[W], 0, line.Len())
	for place := line.Front(); place != nil; place = place.Next() {
		entries = append(entries, place.Value.(*entry[W]))
	}
	return entries
}

// New makes a scheduler. It calls wake, which must not block, whenever one more caller of Take would get a turn.
func New[W Work[W]](now func() time.Time, wake func()) *Scheduler[W] {
	return &Scheduler[W]{
		now: now, wake: wake, peers: map[string]*peer{}, pending: map[uuid.UUID]*entry[W]{}, running: map[uuid.UUID]*peer{},
	}
}

// Add puts work in its peer's line. A dialog that is in the line keeps its place.
func (s *Scheduler[W]) Add(work W) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if p := s.add(work); s.nextOf(p) != nil {
		s.wake()
	}
}

func (s *Scheduler[W]) add(work W) *peer {
	dialog, now := work.Demand().Dialog, s.now()
	e := s.pending[dialog]
	if e == nil {
		e = &entry[W]{work: work}
		s.pending[dialog] = e
	} else {
		e.work = e.work.Merge(work)
	}
	e.Demand = e.work.Demand()
	p := s.peerNamed(e.Peer, now)
	line := &p.waiting
	if e.Repeat && p.down() && now.Sub(p.failedAt).Abs() < probePause {
		line = &p.refusals
	}
	if e.peer = p; e.line != line {
		e.moveTo(line)
	}
	if !p.scheduled {
		p.scheduled, s.rotation = true, append(s.rotation, p)
	}
	return p
}

func (s *Scheduler[W]) peerNamed(name string, now time.Time) *peer {
	if now.Sub(s.sweptAt) > peerLife {
		s.sweptAt = now
		maps.DeleteFunc(s.peers, func(_ string, p *peer) bool {
			return !p.hasWork() && p.frames+p.refusing == 0 && now.Sub(p.usedAt) > peerLife
		})
	}
	if s.peers[name] == nil {
		s.peers[name] = &peer{window: minWindow}
	}
	s.peers[name].usedAt = now
	return s.peers[name]
}

// Take returns the next turn, or nil if no peer has both work and room. The caller must end the turn.
func (s *Scheduler[W]) Take() *Turn[W] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.rotation = slices.DeleteFunc(s.rotation, func(p *peer) bool {
		p.scheduled = p.hasWork()
		return !p.scheduled
	})
	for i, p := range s.rotation {
		if e := s.nextOf(p); e != nil {
			s.rotation = append(slices.Delete(s.rotation, i, i+1), p)
			turn := s.start(e)
			if slices.ContainsFunc(s.rotation, func(p *peer) bool { return s.nextOf(p) != nil }) {
				s.wake()
			}
			return turn
		}
	}
	return nil
}

func (s *Scheduler[W]) nextOf(p *peer) *entry[W] {
	if p.refusing < maxRefusing {
		if e := s.smallest(&p.refusals, 1); e != nil {
			return e
		}
	}
	switch {
	case !p.hasRoom():
		return nil
	case p.failures > 0:
		// If it is large frames that fail, they must not keep the small ones from showing that the peer is up.
		return s.smallest(&p.waiting, probeCandidates)
	}
	return s.smallest(&p.waiting, 1)
}

// smallest chooses among the first few dialogs of a line that have no turn running.
func (s *Scheduler[W]) smallest(line *list.List, among int) (chosen *entry[W]) {
	for place := line.Front(); place != nil && among > 0; place = place.Next() {
		if e := place.Value.(*entry[W]); s.running[e.Dialog] == nil {
			if among--; chosen == nil || e.FrameBytes < chosen.FrameBytes {
				chosen = e
			}
		}
	}
	return chosen
}

// Progressing reports whether a dialog has work here, for a peer that has lately answered. Its wait is then no sign of a loss.
func (s *Scheduler[W]) Progressing(dialog uuid.UUID) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	p := s.running[dialog]
	if e := s.pending[dialog]; p == nil && e != nil {
		p = e.peer
	}
	return p != nil && p.failures == 0 && s.now().Sub(p.answeredAt).Abs() < progressLife
}
