package trust

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/security"
)

// View is whom the instance trusts and who it is, at one moment.
type View struct {
	Ctx     context.Context
	Catalog *catalog.Catalog
	Now     time.Time
	manager *Manager
}

// View returns the view at the cached catalog and the present time.
func (m *Manager) View(ctx context.Context) (View, error) {
	current, err := m.db.Catalog(ctx)
	return View{ctx, current, m.db.Clock.Now(), m}, err
}

// ViewIn returns the view at a transaction's catalog and time.
func (m *Manager) ViewIn(t *txn.Tx) View { return View{t.Ctx, t.Catalog, txn.TimeOf(t.Now), m} }

func (v View) keyring() (*keyring, error) {
	return readCached[keyring](v.Ctx, v.manager, v.Catalog, keyringKey)
}

func (v View) trust() (security.Trust, error) {
	trust := security.Trust{Anchors: v.Catalog.Anchors()}
	if !v.Catalog.IsAuthority() {
		return trust, nil
	}
	ring, err := v.keyring()
	if err == nil {
		trust.Authority, err = v.manager.authorityOf(ring)
	}
	return trust, err
}

// knownOf returns an identity's stored certificates, or distrust if it or its user is revoked.
func (v View) knownOf(identity string) ([]*security.Certificate, error) {
	if user := security.UserOf(identity); user != identity {
		if _, err := v.knownOf(user); err != nil {
			return nil, err
		}
	}
	key := peerKey(identity)
	v.manager.cache.lastPeer.Store(&key)
	stored, err := readCached[peer](v.Ctx, v.manager, v.Catalog, key)
	if err != nil {
		return nil, err
	}
	if stored.RevokedAt != 0 {
		return nil, distrust{fmt.Errorf("%q was revoked at %s", identity, txn.TimeOf(stored.RevokedAt).Format("2006-01-02 15:04 MST"))}
	}
	return v.manager.cache.parseAll(stored.Certificates...)
}

// recognise says who holds a certificate, if the instance deals with that party now.
func (v View) recognise(certificate *security.Certificate) (security.Party, error) {
	trust, err := v.trust()
	if err != nil {
		return security.Party{}, err
	}
	party, err := trust.Recognise(certificate, v.Now)
	if err != nil {
		return party, distrust{err}
	}
	known, err := v.knownOf(party.Identity)
	if err == nil && party.Member && !v.manager.forgottenByRestore(party, known) &&
		!slices.ContainsFunc(known, func(c *security.Certificate) bool { return c.SameKeys(certificate.Subject) }) {
		err = distrust{fmt.Errorf("the certificate is not that of the member now called %q; run parley join again", party.Identity)}
	}
	return party, err
}

// partyNamed finds the certificate to seal for: of the identity's usable ones, the last to expire (SEC-6).
// Several brokers can hold one identity, so a certificate with one of the addresses, in their order, goes first.
func (v View) partyNamed(identity string, addresses ...string) (security.Party, error) {
	var chosen security.Party
	if identity == "" {
		return chosen, distrust{errors.New("no binding says whose certificate the far service has")}
	}
	trust, err := v.trust()
	if err != nil {
		return chosen, err
	}
	known, err := v.knownOf(identity)
	if err != nil {
		return chosen, err
	}
	distance := func(c *security.Certificate) int {
		if i := slices.Index(addresses, c.Address); i >= 0 {
			return i
		}
		return len(addresses)
	}
	isBetter := func(c, than *security.Certificate) bool {
		return than == nil || distance(c) < distance(than) || distance(c) == distance(than) && c.Supersedes(than)
	}
	var unusable error
	for _, candidate := range append(known, trust.Pins(identity)...) {
		if party, err := trust.Recognise(candidate, v.Now); err != nil {
			unusable = cmp.Or(unusable, err)
		} else if party.Identity == identity && isBetter(party.Certificate, chosen.Certificate) {
			chosen = party
		}
	}
	if chosen.Identity == "" {
		return chosen, distrust{
			cmp.Or(unusable, fmt.Errorf("this instance has no certificate of %q; pin one in the catalog, or run parley join", identity)),
		}
	}
	return chosen, nil
}

// addressOf returns the address at which an identity takes frames now, given the one that it was last known by.
func (v View) addressOf(identity, last string) string {
	party, err := v.partyNamed(identity, last)
	if err == nil && party.Member {
		// A member has one address, although its certificates for earlier keys may name another.
		party, err = v.partyNamed(identity)
	}
	if err != nil {
		return last
	}
	return party.Certificate.Address
}

// identityOf is the name under which a service speaks.
func (v View) identityOf(service string) string {
	return cmp.Or(v.Catalog.IdentityOf(service), v.manager.db.Name())
}

// held finds the identity's certificate that a party will trust: one from the party's own authority, else one from an
// outside authority, else the self-signed one. If ok is false and there is no error, provide can make it.
func (v View) held(identity string, to security.Party) (own credential, ok bool, err error) {
	ring, err := v.keyring()
	if err != nil {
		return own, false, err
	}
	all, err := v.manager.credentials(ring)
	if err != nil {
		return own, false, err
	}
	choose := func(fits func(credential) bool) bool {
		own, ok = best(all, v.Now, func(c credential) bool { return c.Identity == identity && fits(c) })
		return ok
	}
	master, toMaster := security.Trust{Anchors: v.Catalog.Anchors()}.MasterOf(to.Certificate)
	switch {
	case choose(func(c credential) bool { return c.IssuedBy(to.Authority) }) || to.Member:
	case toMaster && to.Authority != nil:
		return own, false, distrust{fmt.Errorf("identity %q has not joined %q; run parley join with --identity", identity, master.User)}
	case !choose(func(c credential) bool {
		return !c.SelfSigned() && !c.Owner && c.Master == "" && c.CheckDates(v.Now) == nil
	}):
		choose(credential.SelfSigned)
	}
	if !ok {
		return own, false, nil
	}
	switch outdated := own.CheckDates(v.Now); {
	case outdated == nil:
		return own, true, nil
	case to.Member:
		return own, false, nil
	case own.Master != "":
		return own, false, distrust{fmt.Errorf("%w, and it is this instance's own; run parley join again", outdated)}
	default:
		return own, false, distrust{fmt.Errorf("%w, and it is this instance's own; run parley cert rotate", outdated)}
	}
}

// provide is held, and makes keys and a certificate when they are first needed.
func (v View) provide(identity string, to security.Party) (credential, error) {
	if own, ok, err := v.held(identity, to); ok || err != nil {
		return own, err
	}
	v.manager.provisioning.Lock()
	defer v.manager.provisioning.Unlock()
	var own credential
	err := v.manager.update(v.Ctx, func(t *tx) error {
		ring, err := t.editKeyring()
		if err == nil && to.Member {
			own, err = ring.asMaster(identity)
		} else if err == nil {
			own, err = ring.selfSigned(identity, certificateLife)
		}
		return err
	})
	return own, err
}
