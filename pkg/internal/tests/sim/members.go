package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

// revocationDelay is how long a process can miss a revocation.
const revocationDelay = 11 * time.Second

// members is the operator of a master, which is the first instance, and of its members.
type members struct {
	world  *world
	joined map[*instance]bool
	// cutOffAt has when each member that is revoked must have been shut out by every process.
	cutOffAt map[*instance]time.Time
	// composedAt has when each message was made, by label.
	composedAt map[string]time.Time
}

func newMembers(w *world) *members {
	return &members{world: w, joined: map[*instance]bool{}, cutOffAt: map[*instance]time.Time{}, composedAt: map[string]time.Time{}}
}

func (m *members) master() *instance { return m.world.instances[0] }

// setUp leaves some members to join later, when their first messages are already waiting.
func (m *members) setUp() {
	for _, member := range m.world.instances[1:] {
		if m.world.restore || m.world.chance(0.7) {
			m.join(member)
		}
	}
}

func (m *members) act(in *instance) {
	w := m.world
	if w.nesting > 0 {
		return
	}
	_, revoked := m.cutOffAt[in]
	switch choice := w.random.IntN(10); {
	case in != m.master() && !m.joined[in]:
		w.mark("late join")
		m.join(in)
	case revoked && choice < 7:
		m.revoke(in, true)
	case choice < 3 || choice >= 9:
		w.mark("rotation")
		w.tracef("%s rotates its keys", in.name())
		w.must(in.insist(func(ctx context.Context, p *process) error {
			_, err := p.Trust().RotateCertificates(ctx, parley.RotateRequest{})
			return err
		}))
	// After a restore, the operator would have to repeat the others.
	case in == m.master() || revoked || w.restore:
	case choice < 6:
		w.mark("revocation")
		m.revoke(in, false)
	case choice < 8:
		w.mark("move")
		in.restart()
		in.address = fmt.Sprintf("http://%s-%s.test", in.name(), w.apps.unique())
		m.join(in)
	default:
		w.mark("second join")
		m.join(in)
	}
}

func (m *members) join(member *instance) {
	w := m.world
	w.tracef("%s joins as %s", member.name(), member.address)
	var request parley.SignRequest
	var admission parley.Admission
	w.must(member.insist(func(ctx context.Context, p *process) (err error) {
		request, err = p.Trust().RequestCertificate(ctx, parley.CertificateRequest{})
		return err
	}))
	sign := func(ctx context.Context, p *process) (err error) {
		admission, err = p.Trust().SignCertificate(ctx, request)
		return err
	}
	err := m.master().insist(sign)
	// The master has not heard of a rotation yet.
	if m.joined[member] && errors.Is(err, parley.ErrWrongState) {
		w.mark("join with replace")
		request.Replace = true
		err = m.master().insist(sign)
	}
	w.must(err)
	w.must(member.insist(func(ctx context.Context, p *process) error {
		_, err := p.InstallCertificates(ctx, admission)
		return err
	}))
	m.joined[member] = true
}

func (m *members) revoke(member *instance, undo bool) {
	w := m.world
	w.tracef("%s is revoked; undo is %v", member.name(), undo)
	delete(m.cutOffAt, member)
	w.must(m.master().insist(func(ctx context.Context, p *process) error {
		_, err := p.Trust().RevokeCertificates(ctx, parley.RevokeRequest{Identity: member.name(), Undo: undo})
		return err
	}))
	if !undo {
		m.cutOffAt[member] = w.now.Add(revocationDelay)
	}
}

// heal lets every member in.
func (m *members) heal() {
	for _, member := range m.world.instances[1:] {
		if _, revoked := m.cutOffAt[member]; revoked {
			m.revoke(member, true)
		}
		// A restored master drops a member's earlier keys when it learns of later ones, and a restored member may be back at those.
		if !m.joined[member] || member.place > 0 && m.master().place > 0 {
			m.join(member)
		}
	}
}

// checkFrame holds that no body crosses in the clear.
func (m *members) checkFrame(frame []byte) {
	if bytes.Contains(frame, []byte(bodyPrefix)) {
		m.world.failf("a body crosses unencrypted")
	}
}

// checkCrossing holds that a message names its true sender, and that nothing passes to or from a member that is revoked.
func (m *members) checkCrossing(from, to *instance, message parley.Received, label string) {
	if message.Sender != from.name() {
		m.world.failf("message %s of %s names the sender %q", label, from.name(), message.Sender)
	}
	for _, side := range []*instance{from, to} {
		if cutOffAt, revoked := m.cutOffAt[side]; revoked && m.composedAt[label].After(cutOffAt) {
			m.world.failf("message %s has crossed although %s is revoked", label, side.name())
		}
	}
}
