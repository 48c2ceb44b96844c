package trust

import (
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/security"
)

const (
	peersPartition      = "peers"
	certificatesPerPeer = 8
)

// peer is what the instance knows of another identity beyond the catalog.
type peer struct {
	// Certificates are those that an authority has signed, newest first.
	Certificates [][]byte `cbor:"1,keyasint,omitempty"`
	Member       bool     `cbor:"2,keyasint,omitempty"`
	RevokedAt    int64    `cbor:"3,keyasint,omitempty"`
	// RenewedAt is when, by its own clock, a member last asked for a certificate and got one.
	RenewedAt int64 `cbor:"4,keyasint,omitempty"`
}

func peerKey(identity string) store.Key { return store.Key{Partition: peersPartition, Sort: identity} }

// peer returns the stored peer, which it adds if there is none, and its certificates.
func (t *tx) peer(identity string) (*peer, []*security.Certificate, error) {
	stored, err := txn.Load[peer](t.Tx, peerKey(identity), nil)
	if err != nil {
		return nil, nil, err
	}
	if stored.Value == nil {
		stored.Value = &peer{}
	}
	known, err := t.manager.cache.parseAll(stored.Value.Certificates...)
	return stored.Value, known, err
}

// setCertificates puts the newest before the earlier ones that are for other keys.
func (p *peer) setCertificates(newest *security.Certificate, earlier []*security.Certificate) {
	p.Certificates = [][]byte{newest.DER()}
	for _, other := range earlier {
		if !other.SameKeys(newest.Subject) && len(p.Certificates) < certificatesPerPeer {
			p.Certificates = append(p.Certificates, other.DER())
		}
	}
}

// isNewer reports whether a party's certificate should go before those known. Pins and members' are known already.
func isNewer(party security.Party, known []*security.Certificate) bool {
	return party.Authority != nil && !party.Member && !slices.ContainsFunc(known, func(other *security.Certificate) bool {
		return other.Fingerprint == party.Certificate.Fingerprint ||
			other.Supersedes(party.Certificate) && other.IssuedBy(party.Authority) &&
				(other.Address == party.Certificate.Address || other.SameKeys(party.Certificate.Subject))
	})
}

// forgottenByRestore reports whether a member shows a later certificate than any on record. Only the instance's own authority
// can have signed it, so a restore has lost the record. A certificate that was replaced is always an earlier one.
func (m *Manager) forgottenByRestore(party security.Party, known []*security.Certificate) bool {
	return party.Member && m.db.Instance().Recovered != "" && len(known) > 0 &&
		!slices.ContainsFunc(known, func(other *security.Certificate) bool { return !party.Certificate.Supersedes(other) })
}

// learn keeps the certificate of a party under an authority, so that later frames can be sealed for it.
func (v View) learn(party security.Party) error {
	if known, err := v.knownOf(party.Identity); err != nil || !isNewer(party, known) && !v.manager.forgottenByRestore(party, known) {
		return err
	}
	return v.manager.update(v.Ctx, func(t *tx) error { return t.learn(party) })
}

func (t *tx) learn(party security.Party) error {
	stored, known, err := t.peer(party.Identity)
	switch {
	case err != nil:
	case stored.Member && t.manager.forgottenByRestore(party, known):
		// The earlier keys go, since the lost record may have been of their replacement.
		stored.setCertificates(party.Certificate, nil)
	case !stored.Member && isNewer(party, known):
		stored.setCertificates(party.Certificate, known)
	}
	return err
}

// adopt makes a master's certificate the one to seal for, on an admin's word. A restored master has lost the keys of later ones.
func (t *tx) adopt(party security.Party) error {
	stored, known, err := t.peer(party.Identity)
	if err == nil && !stored.Member {
		stored.setCertificates(party.Certificate, slices.DeleteFunc(known, func(c *security.Certificate) bool {
			return c.Supersedes(party.Certificate)
		}))
	}
	return err
}
