package trust

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/parley"
)

// ApplyCatalog changes the catalog within the caller's transaction.
type ApplyCatalog func(catalog.Document) (parley.ApplyResult, error)

// Install takes the instance's own certificates and its peers' and, from a master, trust, routes and bindings.
// Call Invalidate once the transaction is over.
func (m *Manager) Install(t *txn.Tx, admission parley.Admission, apply ApplyCatalog) ([]parley.Certificate, error) {
	k, err := m.editAsAdmin(t)
	if err != nil {
		return nil, err
	}
	certificates, err := security.ParsePEM(admission.Certificates)
	if err != nil {
		return nil, refuse.Malformed("certificates: %v", err)
	}
	trust := security.Trust{Anchors: k.Catalog.Anchors()}
	if admission.Master != "" || admission.Address != "" || len(admission.Services) > 0 {
		if err := k.checkRenaming(admission, certificates); err != nil {
			return nil, err
		}
		if trust, err = k.join(admission, certificates, apply); err != nil {
			return nil, err
		}
	}
	var installed []parley.Certificate
	for _, certificate := range slices.DeleteFunc(certificates, (*security.Certificate).IsAuthority) {
		described, err := k.install(certificate, trust)
		if err != nil {
			return nil, err
		}
		installed = append(installed, described)
	}
	switch hasOwn := slices.ContainsFunc(installed, func(c parley.Certificate) bool { return c.Role == parley.RoleOwn }); {
	case len(installed) == 0:
		return nil, refuse.Malformed("certificates: an authority is trusted by listing it under certificates in the catalog")
	case admission.Master != "" && !hasOwn:
		return nil, refuse.With(parley.ErrWrongState, "the admission answers the request of another instance")
	}
	return installed, nil
}

// Uninstall undoes a join on the member. Call Invalidate once the transaction is over.
func (m *Manager) Uninstall(t *txn.Tx, master string, apply ApplyCatalog) (parley.ApplyResult, error) {
	k, err := m.editAsAdmin(t)
	if err != nil {
		return parley.ApplyResult{}, err
	}
	result, err := apply(k.Catalog.Without(master))
	if err != nil {
		return result, err
	}
	if len(result.Changes) == 0 && !k.MayHaveLanded() || master == "" || strings.Contains(master, "/") {
		return result, refuse.With(parley.ErrNotFound, "this instance has not joined a master called %s", refuse.Quote(master))
	}
	return result, k.forgetMaster(master, nil)
}

// join changes the catalog, and returns the trust that the master's certificates must meet.
func (k keyringTx) join(admission parley.Admission, certificates []*security.Certificate, apply ApplyCatalog) (security.Trust, error) {
	i := slices.IndexFunc(certificates, (*security.Certificate).IsAuthority)
	if i < 0 || certificates[i].Name != admission.Master ||
		errors.Join(security.CheckName(admission.Master), routing.CheckURL(admission.Address)) != nil ||
		slices.ContainsFunc(certificates, func(c *security.Certificate) bool { return !c.IssuedBy(certificates[i]) }) {
		return security.Trust{}, refuse.Malformed("the admission is not as a master wrote it: its name, address and certificates do not agree")
	}
	authority := certificates[i]
	for service, identity := range admission.Services {
		if security.UserOf(identity) != admission.Master {
			return security.Trust{}, refuse.Malformed("services: %s is not held by the master", refuse.Quote(service))
		}
	}
	if err := k.checkNameIsFree(admission, authority); err != nil {
		return security.Trust{}, err
	}
	_, err := apply(k.Catalog.Joining(catalog.Master{
		Name: admission.Master, Address: admission.Address, AuthorityPEM: authority.PEM(), Services: admission.Services,
	}))
	if err == nil {
		err = k.forgetMaster(admission.Master, authority)
	}
	return security.Trust{Anchors: []security.Anchor{{Certificate: authority, User: admission.Master, Master: true}}}, err
}

func (k keyringTx) checkNameIsFree(admission parley.Admission, authority *security.Certificate) error {
	stored, _, err := k.peer(admission.Master)
	if err != nil {
		return err
	}
	if stored.Member || slices.ContainsFunc(k.Catalog.Anchors(), func(anchor security.Anchor) bool {
		return anchor.User == admission.Master && anchor.Fingerprint != authority.Fingerprint && (!anchor.Master || !admission.Replace)
	}) {
		return refuse.With(parley.ErrWrongState,
			"this instance already knows another party as %q; if this master takes its place, use --replace", admission.Master)
	}
	return nil
}

// forgetMaster drops the certificates that a master has issued, except those from the authority to be kept.
func (k keyringTx) forgetMaster(master string, kept *security.Certificate) error {
	return k.drop(func(own credential) bool { return own.Master == master && !own.IssuedBy(kept) })
}

// checkRenaming keeps a member's name, to which the master has bound its dialogs.
func (k keyringTx) checkRenaming(admission parley.Admission, certificates []*security.Certificate) error {
	for _, certificate := range certificates {
		if admission.Replace || admission.Master == "" || certificate.IsAuthority() || k.generationWith(certificate.SameKeys) == 0 {
			continue
		}
		names, err := k.namesOf(cmp.Or(k.Requested[certificate.Name], certificate.Name), admission.Master)
		if err != nil {
			return err
		}
		if len(names) > 0 && !slices.Contains(names, certificate.Name) {
			return refuse.With(parley.ErrWouldStrand,
				"this instance is a member of %q as %q, and the master would refuse its open dialogs under the name %q; "+
					"join with that --name, or end those dialogs and use --replace", admission.Master, names[0], certificate.Name)
		}
	}
	return nil
}

func (k keyringTx) install(certificate *security.Certificate, trust security.Trust) (parley.Certificate, error) {
	now := txn.TimeOf(k.Now)
	if err := certificate.CheckDates(now); err != nil {
		return parley.Certificate{}, refuse.With(parley.ErrWrongState, "%v", err)
	}
	number := k.generationWith(certificate.SameKeys)
	if number == 0 {
		party, err := trust.Recognise(certificate, now)
		if err != nil || party.Authority == nil {
			return parley.Certificate{}, refuse.With(parley.ErrWrongState,
				"the certificate of %s is neither for this instance's keys nor from an authority that it trusts; pins belong in the catalog",
				refuse.Quote(certificate.Name))
		}
		if _, isMaster := trust.MasterOf(certificate); isMaster {
			return describe(certificate, party.Identity, parley.RolePeer, now), k.adopt(party)
		}
		return describe(certificate, party.Identity, parley.RolePeer, now), k.learn(party)
	}
	master, _ := trust.MasterOf(certificate)
	identity, err := k.ownIdentity(cmp.Or(k.Requested[certificate.Name], certificate.Name))
	if err == nil {
		_, err = k.hold(ownCertificate{Identity: identity, Generation: number, Master: master.User}, certificate)
	}
	return describe(certificate, identity, parley.RoleOwn, now), err
}

// OwnAddresses lists the return addresses in the certificates that masters have given this instance.
func (m *Manager) OwnAddresses(ctx context.Context) ([]string, error) {
	v, err := m.View(ctx)
	if err != nil {
		return nil, err
	}
	ring, err := v.keyring()
	if err != nil {
		return nil, err
	}
	all, err := m.credentials(ring)
	var addresses []string
	for _, own := range all {
		if own.Master != "" && own.Address != "" && !slices.Contains(addresses, own.Address) {
			addresses = append(addresses, own.Address)
		}
	}
	return addresses, err
}
