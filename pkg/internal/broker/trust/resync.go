package trust

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/parley"
)

// An instance that is restored from before a rotation lacks the keys that its master or members now seal for. Each side of a
// join mends that when it meets such a frame: a master sends out a later certificate for the keys that it has, and a member
// asks for one.

const (
	// resyncEvery bounds the signatures and frames that one party can cause.
	resyncEvery = 15 * time.Second
	// sealKeyPath marks, in a refusal's details, a frame that is sealed for a key that its recipient lacks.
	sealKeyPath = "seal.key"
)

var errKeyNotHeld = errors.New("that this instance does not hold, as after a restore from before a rotation")

// resync is an exchange of certificates that is owed: to a member about the identity own, or without that to a master.
type resync struct{ party, own string }

// noteLostKey is called for a trusted party's frame that is sealed for a key that this instance lacks.
func (v View) noteLostKey(from security.Party, recipient string) {
	m := v.manager
	if !from.Member {
		m.oweResync(resync{party: security.UserOf(from.Identity)})
		return
	}
	// The certificate is made at once, since a member that hears of the refusal asks for it.
	if m.mayResync(resync{own: recipient}) {
		m.reportResync(v.Ctx, m.update(v.Ctx, func(t *tx) error {
			k, err := t.editKeyring()
			if err == nil && slices.Contains(t.identities(), recipient) {
				_, err = k.reissueAsMaster(recipient)
			}
			return err
		}))
	}
	m.oweResync(resync{party: from.Identity, own: recipient})
}

// NoteSendFailure makes a member ask for its master's certificates if a frame was sealed for a key that the master lacks.
// That serves a member which the master cannot reach.
func (m *Manager) NoteSendFailure(identity string, cause error) {
	refusal, ok := errors.AsType[*parley.Error](cause)
	if ok && slices.ContainsFunc(refusal.Details, func(detail parley.Detail) bool { return detail.Path == sealKeyPath }) {
		m.oweResync(resync{party: security.UserOf(identity)})
	}
}

func (m *Manager) mayResync(key resync) bool {
	now := m.db.Clock.Now()
	if last, ok := m.cache.resynced.Get(key); ok && now.Sub(last).Abs() < resyncEvery {
		return false
	}
	m.cache.resynced.Add(key, now)
	return true
}

func (m *Manager) oweResync(owed resync) {
	if m.mayResync(owed) {
		m.resyncs.Store(owed, true)
		m.config.OnWork()
	}
}

// runResyncs takes one at a time, so that callers share them and one slow party holds up no other.
func (m *Manager) runResyncs(ctx context.Context) {
	for key := range m.resyncs.Range {
		if _, mine := m.resyncs.LoadAndDelete(key); mine {
			m.reportResync(ctx, m.resync(ctx, key.(resync)))
		}
	}
}

func (m *Manager) reportResync(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		m.db.RecordRateLimited(ctx, parley.Event{
			Kind: parley.EventRenewalFailed, Message: "certificates could not be exchanged after a frame for a lost key: " + err.Error(),
		})
	}
}

func (m *Manager) resync(ctx context.Context, owed resync) error {
	v, err := m.View(ctx)
	if err != nil {
		return err
	}
	ring, err := v.keyring()
	if err != nil {
		return err
	}
	all, err := m.credentials(ring)
	for _, own := range all {
		newest, _ := best(all, v.Now, func(c credential) bool { return c.series() == own.series() })
		switch {
		case newest.Fingerprint != own.Fingerprint || own.CheckDates(v.Now) != nil:
		case owed.own == "" && own.Master == owed.party:
			err = errors.Join(err, v.askRenewal(ring, own))
		case own.Owner && own.Identity == owed.own:
			err = errors.Join(err, v.announce(own, owed.party))
		}
	}
	return err
}

// announce sends a member one of the master's certificates.
func (v View) announce(own credential, member string) error {
	party, err := v.partyNamed(member)
	if err == nil {
		_, err = v.manager.SendRenewal(v.Ctx, party.Certificate.Address, security.Renewal{Certificates: [][]byte{own.Certificate.DER()}}.Encode())
	}
	if err != nil {
		return fmt.Errorf("member %q: %w", member, err)
	}
	return nil
}
