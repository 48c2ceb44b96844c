package dialog

import (
	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

// Lease is one reader's exclusive hold on a group. Nonce is the fencing token: a commit must match it, and a takeover
// replaces it.
type Lease struct {
	Nonce     uint64 `cbor:"1,keyasint"`
	ExpiresAt int64  `cbor:"2,keyasint"`
	Spans     []Span `cbor:"3,keyasint,omitempty"`
	// Slot, counted from 1, is the one of its queue's max_readers that a relay's lease takes up.
	Slot int `cbor:"4,keyasint,omitempty"`
	// TakenAt is 0 in a lease of the first release.
	TakenAt int64 `cbor:"5,keyasint,omitempty"`
}

// Span is what a lease holds of one dialog, or without a handle of the group, in the order of receiving.
type Span struct {
	Handle uuid.UUID `cbor:"1,keyasint,omitzero"`
	Timers []string  `cbor:"2,keyasint,omitempty"`
	Error  bool      `cbor:"3,keyasint,omitempty"`
	// Messages start at the member's cursor.
	Messages int  `cbor:"4,keyasint,omitempty"`
	End      bool `cbor:"5,keyasint,omitempty"`
}

// Trouble is a group's run of failures.
type Trouble struct {
	Attempts  int    `cbor:"1,keyasint,omitempty"`
	Cause     string `cbor:"2,keyasint,omitempty"`
	NotBefore int64  `cbor:"3,keyasint,omitempty"`
	Parked    bool   `cbor:"4,keyasint,omitempty"`
	// Suspects is how many messages of a failed batch have yet to succeed one by one.
	Suspects int `cbor:"5,keyasint,omitempty"`
	// Released is the lease that was last rolled back, so that repeating the rollback counts once.
	Released uint64 `cbor:"6,keyasint,omitempty"`
}

// Count is the number of messages in the span.
func (s Span) Count() int {
	count := len(s.Timers) + s.Messages
	for _, has := range []bool{s.Error, s.End} {
		if has {
			count++
		}
	}
	return count
}

// Ends reports whether the span has its dialog's end or error.
func (s Span) Ends() bool { return s.End || s.Error }

// Leading cuts the span down to its first count messages.
func (s Span) Leading(count int) Span {
	s.Timers = s.Timers[:min(count, len(s.Timers))]
	count -= len(s.Timers)
	if s.Error = s.Error && count > 0; s.Error {
		count--
	}
	s.End = s.End && count > s.Messages
	s.Messages = min(count, s.Messages)
	return s
}

// Count is the number of messages under the lease.
func (l *Lease) Count() int {
	count := 0
	for _, span := range l.Spans {
		count += span.Count()
	}
	return count
}

// Offer is the first messages, at most limit, that a reader would get of a member. E is nil for the group's own timers.
func (g *Group) Offer(member Member, e *Endpoint, limit int) Span {
	span, timers := Span{Handle: member.Handle}, g.Timers
	if e != nil {
		timers = e.Timers
		span.Error, span.End = e.In.ErrorUnread, e.In.EndUnread
		// One more than the limit keeps EndDialog behind messages that do not fit.
		span.Messages = int(min(e.In.Next-member.Cursor, int64(limit)+1))
	}
	for _, timer := range timers.Fired() {
		span.Timers = append(span.Timers, timer.Name)
	}
	return span.Leading(limit)
}

// Consume marks a span as read. E is nil for the group's own timers.
func (g *Group) Consume(span Span, e *Endpoint) {
	timers := &g.Timers
	if e != nil {
		timers = &e.Timers
		g.Member(span.Handle).Cursor += int64(span.Messages)
		e.In.ErrorUnread = e.In.ErrorUnread && !span.Error
		e.In.EndUnread = e.In.EndUnread && !span.End
	}
	for _, name := range span.Timers {
		timers.Cancel(name)
	}
}

// Succeed ends the lease after a commit. Only consuming something clears the group's failures.
func (g *Group) Succeed(consumed int) {
	g.Lease = nil
	if consumed > 0 {
		g.Trouble = Trouble{Suspects: max(0, g.Trouble.Suspects-consumed)}
	}
	g.clearFailuresIfEmpty()
}

// Release ends the lease without counting a failure. The group is delayed until notBefore, if that is not 0.
func (g *Group) Release(notBefore int64) {
	g.Trouble.Released, g.Trouble.NotBefore = g.Lease.Nonce, notBefore
	g.Lease = nil
}

// Fail ends the lease as a failure, and reports whether that was one too many for its queue.
// A lease that held no message cannot have been poisoned by one.
func (g *Group) Fail(cause string, notBefore int64, queue catalog.Queue) bool {
	held := g.Lease.Count()
	for _, span := range g.Lease.Spans {
		if member := g.Member(span.Handle); member != nil && span.Ends() {
			member.EndFailed = true
		}
	}
	g.Release(notBefore)
	if held == 0 {
		return false
	}
	trouble := &g.Trouble
	trouble.Attempts++
	trouble.Cause, trouble.Suspects = cause, max(trouble.Suspects, held)
	if trouble.Attempts < queue.Attempts() || queue.Poison == catalog.PoisonOff {
		return false
	}
	trouble.Parked, trouble.NotBefore = true, 0
	return true
}

// Retry gives a parked or delayed group a fresh run of attempts.
func (g *Group) Retry() { g.Trouble = Trouble{Suspects: g.Trouble.Suspects} }

// clearFailuresIfEmpty clears the failures of a group with no waiting message, so that it does not stay parked.
func (g *Group) clearFailuresIfEmpty() {
	if g.Trouble != (Trouble{}) && g.Lease == nil && len(g.Waiting()) == 0 {
		g.Trouble = Trouble{}
	}
}
