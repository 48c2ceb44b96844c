package dialog

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Group is a conversation group: the dialogs that one reader at a time handles, and how far each is read.
type Group struct {
	Queue   string   `cbor:"1,keyasint"`
	ID      string   `cbor:"2,keyasint"`
	Service string   `cbor:"3,keyasint,omitempty"`
	Members []Member `cbor:"4,keyasint,omitempty"`
	Timers  Timers   `cbor:"5,keyasint,omitempty"`
	Lease   *Lease   `cbor:"6,keyasint,omitempty"`
	Trouble Trouble  `cbor:"7,keyasint,omitzero"`

	// HasState says that a state item exists. It outlives the last dialog by KeepFor nanoseconds, until ForgetAt.
	HasState bool  `cbor:"8,keyasint,omitempty"`
	KeepFor  int64 `cbor:"9,keyasint,omitempty"`
	ForgetAt int64 `cbor:"10,keyasint,omitempty"`
	// StateWrites makes each change of state a change of the group too.
	StateWrites uint8 `cbor:"11,keyasint,omitempty"`
	// Kept is the drained dialog that stays open while Needs says so.
	Kept uuid.UUID `cbor:"12,keyasint,omitzero"`
	// Checkpoint is a number of the readers' own.
	Checkpoint int64 `cbor:"13,keyasint,omitempty"`
	// TimersWithdrawn makes it a change of the group when a dialog's fired timer is cancelled or replaced. Otherwise a receive
	// that has just read the timer could still lease it.
	TimersWithdrawn uint8 `cbor:"20,keyasint,omitempty"`
}

// Member is an open dialog of a group.
type Member struct {
	Handle   uuid.UUID `cbor:"1,keyasint"`
	Name     string    `cbor:"2,keyasint,omitempty"`
	Priority int       `cbor:"3,keyasint"`
	// Cursor is the next message to read. Since, unless 0, is when the oldest waiting one came.
	Cursor int64 `cbor:"4,keyasint,omitempty"`
	Since  int64 `cbor:"5,keyasint,omitempty"`
	// EndFailed says that a batch with the dialog's end or error in it has failed.
	EndFailed bool `cbor:"6,keyasint,omitempty"`
}

// Status is the group's status as stored. A lease or delay that has run out still counts until the engine clears it.
func (g *Group) Status() string {
	switch {
	case g.Lease != nil:
		return parley.GroupLeased
	case g.Trouble.Parked:
		return parley.GroupParked
	case g.Trouble.NotBefore != 0:
		return parley.GroupDelayed
	case len(g.Waiting()) > 0:
		return parley.GroupReady
	}
	return parley.GroupIdle
}

// Waiting lists what has messages in the order of receiving: highest priority, then oldest.
// The group's own timers appear as a member without a handle.
func (g *Group) Waiting() []Member {
	var waiting []Member
	if fired := g.Timers.Fired(); len(fired) > 0 {
		waiting = append(waiting, Member{Priority: g.TimerPriority(), Since: fired[0].At})
	}
	for _, member := range g.Members {
		if member.Since != 0 {
			waiting = append(waiting, member)
		}
	}
	slices.SortStableFunc(waiting, func(a, b Member) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Since, b.Since))
	})
	return waiting
}

// TimerPriority is the priority of the group's own timers: that of its highest dialog.
func (g *Group) TimerPriority() int {
	if len(g.Members) == 0 {
		return catalog.DefaultPriority
	}
	return slices.MaxFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.Priority, b.Priority) }).Priority
}

// Member returns nil for a dialog that is not in the group. The pointer lasts until the members change.
func (g *Group) Member(handle uuid.UUID) *Member {
	if i := slices.IndexFunc(g.Members, func(m Member) bool { return m.Handle == handle }); i >= 0 {
		return &g.Members[i]
	}
	return nil
}

// Named returns the handle of the open dialog with that name.
func (g *Group) Named(name string) (uuid.UUID, bool) {
	for _, member := range g.Members {
		if member.Name == name && name != "" {
			return member.Handle, true
		}
	}
	return uuid.Nil, false
}

// Join adds a dialog, with whatever it has not read yet.
func (g *Group) Join(e *Endpoint) error {
	if g.Service != "" && g.Service != e.Service && len(g.Members) > 0 {
		return refuse.Numbered(parley.ErrWrongState, errnum.GroupOfOtherService, "group %q belongs to service %q, not %q",
			g.ID, g.Service, e.Service)
	}
	if _, taken := g.Named(e.Name); taken {
		return refuse.With(parley.ErrWrongState, "group %q already has an open dialog named %q", g.ID, e.Name)
	}
	if len(g.Members) >= limits.DialogsPerGroup {
		return refuse.With(parley.ErrTooLarge, "group %q has %d open dialogs, which is the limit", g.ID, limits.DialogsPerGroup)
	}
	g.Service, g.ForgetAt, e.Group = e.Service, 0, g.ID
	g.Members = append(g.Members, Member{Handle: e.Handle(), Name: e.Name, Priority: e.Priority, Cursor: e.In.Read})
	return nil
}

// Needs reports whether closing the dialog would take the group's timers with it, or the last dialog from under a reader.
func (g *Group) Needs(handle uuid.UUID) bool {
	return len(g.Members) == 1 && g.Members[0].Handle == handle && (len(g.Timers) > 0 || g.Lease != nil)
}

// Leave removes a dialog and returns how many of its messages are unread.
// The group's timers and troubles go with its last dialog.
func (g *Group) Leave(e *Endpoint) int64 {
	handle := e.Handle()
	member := g.Member(handle)
	if member == nil {
		return 0
	}
	e.In.Read, e.In.Listed = member.Cursor, false
	g.Members = slices.DeleteFunc(g.Members, func(m Member) bool { return m.Handle == handle })
	if len(g.Members) == 0 {
		g.Timers = nil
	}
	g.clearFailuresIfEmpty()
	return e.In.Next - e.In.Read
}

// Sync makes the group and the endpoint agree on whether the dialog has something to read. If it had nothing before, since
// becomes its place in the order of receiving.
func (g *Group) Sync(e *Endpoint, since int64) {
	member := g.Member(e.Handle())
	if member == nil {
		return
	}
	e.In.Listed = !e.hidden() && e.unreadFrom(member.Cursor)
	if e.In.Listed {
		member.Since = cmp.Or(member.Since, since)
		return
	}
	member.Since, e.In.Read = 0, member.Cursor
	g.clearFailuresIfEmpty()
}

// Obsolete reports whether the group and its state can be deleted. It starts the clock of state that is kept.
func (g *Group) Obsolete(now int64) bool {
	if len(g.Members) > 0 || g.Lease != nil {
		return false
	}
	if g.ForgetAt == 0 {
		g.ForgetAt = now + g.KeepFor
	}
	return !g.HasState || now >= g.ForgetAt
}

// DueAt is when the group next needs attention without any call, or 0.
func (g *Group) DueAt() int64 {
	if g.Lease != nil {
		return Earliest(g.Lease.ExpiresAt, g.Timers.NextAt())
	}
	return Earliest(g.Trouble.NotBefore, g.Timers.NextAt(), g.ForgetAt)
}
