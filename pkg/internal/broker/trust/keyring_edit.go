package trust

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// withKeyring commits an admin's change of the keyring.
func (m *Manager) withKeyring(ctx context.Context, plan func(keyringTx) error) error {
	return m.update(ctx, func(t *tx) error {
		ring, err := m.editAsAdmin(t.Tx)
		if err != nil {
			return err
		}
		return plan(ring)
	})
}

func (m *Manager) editAsAdmin(base *txn.Tx) (keyringTx, error) {
	t := &tx{base, m}
	if err := t.requireAdmin(); err != nil {
		return keyringTx{}, err
	}
	return t.editKeyring()
}

// keyringTx changes the keyring within a transaction.
type keyringTx struct {
	*tx
	*keyring
}

func (t *tx) editKeyring() (keyringTx, error) {
	stored, err := txn.Load[keyring](t.Tx, keyringKey, nil)
	if err != nil {
		return keyringTx{}, err
	}
	if stored.Value == nil {
		stored.Value = &keyring{}
	}
	return keyringTx{t, stored.Value}, nil
}

func (k keyringTx) openKey(name string, use keys.Use) (crypto.PublicKey, error) {
	if k.manager.config.Keys == nil {
		return nil, errNoKeys
	}
	public, err := k.manager.config.Keys.Open(k.Ctx, name, use)
	return public, keyFailure(err)
}

// makeGeneration makes the keys of a generation, unless the keyring has got that far.
func (k keyringTx) makeGeneration(number int) error {
	if k.newest() >= number {
		return nil
	}
	open := func(name string, use keys.Use) ([]byte, error) {
		public, err := k.openKey(name, use)
		if err != nil {
			return nil, err
		}
		return x509.MarshalPKIXPublicKey(public)
	}
	// Both are begun even if the first is not ready, so that KMS's delays for new keys overlap.
	signing, signingErr := open(signingKey(number), keys.Signing)
	wrapping, wrappingErr := open(wrappingKey(number), keys.Wrapping)
	err := cmp.Or(signingErr, wrappingErr)
	if err == nil {
		k.Generations = append(k.Generations, generation{number, signing, wrapping})
	}
	return err
}

// subject returns a certificate subject with the newest keys, and their signer.
func (k keyringTx) subject(name, address string) (security.Subject, crypto.Signer, error) {
	if err := k.makeGeneration(1); err != nil {
		return security.Subject{}, nil, err
	}
	subject, err := k.Generations[len(k.Generations)-1].subject(name, address)
	return subject, heldKey{k.Ctx, k.manager.config.Keys, signingKey(k.newest()), subject.Signing}, err
}

// authority makes the instance's authority if there is none.
func (k keyringTx) authority() (*security.Certificate, error) {
	if k.Authority != nil {
		return k.manager.authorityOf(k.keyring)
	}
	public, err := k.openKey(k.authorityKey(), keys.Signing)
	if err != nil {
		return nil, err
	}
	m, now := k.manager, txn.TimeOf(k.Now)
	made, err := security.NewAuthority(m.db.Name(), m.db.ID(),
		heldKey{k.Ctx, m.config.Keys, k.authorityKey(), public}, now, now.Add(authorityLife))
	if err == nil {
		k.Authority = made.DER()
	}
	return made, err
}

// certify has the instance's authority sign for a subject.
func (k keyringTx) certify(subject security.Subject) (*security.Certificate, error) {
	authority, err := k.authority()
	if err != nil {
		return nil, err
	}
	now, signer := txn.TimeOf(k.Now), heldKey{k.Ctx, k.manager.config.Keys, k.authorityKey(), authority.X509.PublicKey}
	return security.Issue(subject, authority, signer, now, now.Add(certificateLife))
}

// find picks the best of an identity's certificates for the newest keys.
func (k keyringTx) find(identity string, fits func(credential) bool) (credential, bool, error) {
	all, err := k.manager.credentials(k.keyring)
	found, ok := best(all, txn.TimeOf(k.Now), func(c credential) bool {
		return c.Identity == identity && c.Generation == k.newest() && fits(c)
	})
	return found, ok, err
}

// selfSigned makes the identity's certificate for the newest keys if there is none.
func (k keyringTx) selfSigned(identity string, life time.Duration) (credential, error) {
	if found, ok, err := k.find(identity, credential.SelfSigned); ok || err != nil {
		return found, err
	}
	subject, signer, err := k.subject(identity, k.manager.config.Address)
	if err != nil {
		return credential{}, err
	}
	made, err := security.Issue(subject, nil, signer, txn.TimeOf(k.Now), txn.TimeOf(k.Now).Add(life))
	if err != nil {
		return credential{}, err
	}
	return k.hold(ownCertificate{Identity: identity, Generation: k.newest()}, made)
}

// asMaster returns the certificate that the identity shows to members, which it renews when that is due or it has moved.
func (k keyringTx) asMaster(identity string) (credential, error) {
	authority, err := k.authority()
	if err != nil {
		return credential{}, err
	}
	found, ok, err := k.find(identity, func(c credential) bool { return c.IssuedBy(authority) })
	if ok && found.ExpiresAt().Sub(txn.TimeOf(k.Now)) > renewBefore && found.Address == k.manager.config.Address || err != nil {
		return found, err
	}
	return k.reissueAsMaster(identity)
}

// reissueAsMaster makes a certificate for members that ends later than any before it.
func (k keyringTx) reissueAsMaster(identity string) (credential, error) {
	subject, _, err := k.subject(identity, k.manager.config.Address)
	if err != nil {
		return credential{}, err
	}
	subject.Owner = true
	made, err := k.certify(subject)
	if err != nil {
		return credential{}, err
	}
	return k.hold(ownCertificate{Identity: identity, Generation: k.newest()}, made)
}

// hold adds a certificate, replacing one for the same keys from the same issuer. It drops certificates of earlier keys that
// expired more than wire.MaxAge ago, since no frame can still need them, and then the keys that have no certificate left.
func (k keyringTx) hold(held ownCertificate, certificate *security.Certificate) (credential, error) {
	all, err := k.manager.credentials(k.keyring)
	if err != nil {
		return credential{}, err
	}
	added := credential{held, certificate}
	added.ownCertificate.DER = certificate.DER()
	k.Own = []ownCertificate{added.ownCertificate}
	for _, other := range all {
		outlived := other.Generation < held.Generation && txn.TimeOf(k.Now).Sub(other.ExpiresAt()) > wire.MaxAge
		if other.series() != added.series() || other.Generation != held.Generation && !outlived {
			k.Own = append(k.Own, other.ownCertificate)
		}
	}
	newest := k.newest()
	k.Generations = slices.DeleteFunc(k.Generations, func(v generation) bool {
		return v.Number != newest && !slices.ContainsFunc(k.Own, func(other ownCertificate) bool { return other.Generation == v.Number })
	})
	return added, nil
}

func (k keyringTx) drop(unwanted func(credential) bool) error {
	all, err := k.manager.credentials(k.keyring)
	k.Own = nil
	for _, own := range slices.DeleteFunc(all, unwanted) {
		k.Own = append(k.Own, own.ownCertificate)
	}
	return err
}
