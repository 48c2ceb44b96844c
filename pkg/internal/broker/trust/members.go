package trust

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/parley"
)

// RequestCertificate makes a request for an authority to sign.
func (m *Manager) RequestCertificate(ctx context.Context, request parley.CertificateRequest) (parley.SignRequest, error) {
	var result parley.SignRequest
	err := m.withKeyring(ctx, func(k keyringTx) error {
		identity, err := k.ownIdentity(request.Identity)
		if err != nil {
			return err
		}
		joinedAs, err := k.namesOf(identity, "")
		if err != nil {
			return err
		}
		if request.Name == "" && len(joinedAs) == 1 {
			request.Name = joinedAs[0]
		}
		name, address := cmp.Or(request.Name, identity), cmp.Or(request.Address, m.config.Address)
		if err := security.CheckName(name); err != nil {
			return refuse.Malformed("name: %v", err)
		}
		if err := routing.CheckURL(address); err != nil && address != "" {
			return refuse.Malformed("address: %v", err)
		}
		subject, signer, err := k.subject(name, address)
		if err != nil {
			return err
		}
		delete(k.Requested, name)
		if name != identity {
			if k.Requested == nil {
				k.Requested = map[string]string{}
			}
			k.Requested[name] = identity
		}
		der, err := security.NewRequest(subject, signer)
		result.Request = security.RequestPEM(der)
		return err
	})
	return result, err
}

// namesOf lists the names under which an identity is now a member of a master, or with "" of any.
func (k keyringTx) namesOf(identity, master string) ([]string, error) {
	all, err := k.manager.credentials(k.keyring)
	var names []string
	for _, own := range all {
		if own.Identity != identity || own.Master == "" || master != "" && own.Master != master {
			continue
		}
		current, _ := best(all, txn.TimeOf(k.Now), func(c credential) bool { return c.series() == own.series() })
		if !slices.Contains(names, current.Name) {
			names = append(names, current.Name)
		}
	}
	return names, err
}

// SignCertificate admits a member. It changes neither the catalog nor any other member.
func (m *Manager) SignCertificate(ctx context.Context, request parley.SignRequest) (parley.Admission, error) {
	var admission parley.Admission
	err := m.withKeyring(ctx, func(k keyringTx) error {
		subject, err := k.checkApplicant(request.Request)
		if err != nil {
			return err
		}
		member, known, err := k.peer(subject.Name)
		if err != nil {
			return err
		}
		returning := slices.ContainsFunc(known, func(c *security.Certificate) bool { return c.SameKeys(subject) })
		switch {
		case !member.Member && k.Catalog.IsCaller(subject.Name):
			return refuse.With(parley.ErrWrongState, "the name %q belongs to a user who calls the master's API; choose another --name", subject.Name)
		case request.Replace:
			known = nil
		case member.RevokedAt != 0:
			return refuse.With(parley.ErrWrongState, "%q was revoked; use --replace to admit it again", subject.Name)
		case len(known) > 0 && !returning:
			return refuse.With(parley.ErrWrongState,
				"there is already a member called %q, with other keys; choose another --name, or use --replace", subject.Name)
		}
		issued, err := k.certify(subject)
		if err != nil {
			return err
		}
		member.Member, member.RevokedAt = true, 0
		member.setCertificates(issued, known)
		k.RecordEvent(parley.Event{
			Kind:    parley.EventTrustChanged,
			Message: fmt.Sprintf("%q at %s was admitted as a member by %s", subject.Name, subject.Address, access.Describe(ctx)),
		})
		admission, err = k.admission(issued)
		return err
	})
	if err == nil {
		m.config.OnChange(ctx)
	}
	return admission, err
}

func (t *tx) checkApplicant(request string) (security.Subject, error) {
	subject, err := security.ParseRequestPEM(request)
	if err == nil && subject.Address != "" {
		err = routing.CheckURL(subject.Address)
	}
	own := t.DB.Name()
	switch {
	case !t.Catalog.IsAuthority():
		return subject, refuse.With(parley.ErrWrongState,
			"instance %q takes no members; apply a catalog with authority: true, or run parley audit init", own)
	case security.CheckName(own) != nil || t.manager.config.Address == "":
		return subject, refuse.With(parley.ErrWrongState,
			"a master needs an address, and a name of at most 64 characters without a slash; this one is called %q", own)
	case err != nil:
		return subject, refuse.Malformed("request: %v", err)
	case isWildcard(t.manager.config.Address) || isWildcard(subject.Address):
		return subject, refuse.With(parley.ErrWrongState,
			"the master's address is %s and the member's %s, and one of them names no host; start that instance with --advertise",
			t.manager.config.Address, subject.Address)
	case slices.Contains(t.identities(), subject.Name) || security.Trust{Anchors: t.Catalog.Anchors()}.Names(subject.Name):
		return subject, refuse.With(parley.ErrWrongState,
			"the name %q belongs to the master or to a certificate in its catalog; choose another --name", subject.Name)
	}
	return subject, nil
}

// isWildcard spots the address of an instance that listens on every interface and advertises none.
func isWildcard(address string) bool {
	return strings.Contains(address, "://0.0.0.0:") || strings.Contains(address, "://[::]:")
}

// openToMembers maps the services that members may send to to the identities that they have there.
func (k keyringTx) openToMembers() (services map[string]string, certificates []*security.Certificate, err error) {
	own := k.DB.Name()
	services, identities := map[string]string{}, []string{own}
	for _, service := range k.Catalog.Document.Services {
		if !slices.Contains(service.Send, catalog.Members) {
			continue
		}
		if services[service.Name] = own; service.Identity != "" && service.Identity != own {
			services[service.Name] = own + "/" + service.Identity
			identities = append(identities, service.Identity)
		}
	}
	slices.Sort(identities)
	for _, identity := range slices.Compact(identities) {
		shown, err := k.asMaster(identity)
		if err != nil {
			return nil, nil, err
		}
		certificates = append(certificates, shown.Certificate)
	}
	return services, certificates, nil
}

func (k keyringTx) admission(member *security.Certificate) (parley.Admission, error) {
	services, own, err := k.openToMembers()
	if err != nil {
		return parley.Admission{}, err
	}
	authority, err := k.authority()
	if err != nil {
		return parley.Admission{}, err
	}
	admission := parley.Admission{Master: authority.Name, Address: k.manager.config.Address, Services: services}
	for _, certificate := range append([]*security.Certificate{member, authority}, own...) {
		admission.Certificates += certificate.PEM()
	}
	if len(services) == 0 {
		admission.Warnings = append(admission.Warnings, "no service of the master has members in its send list; join again once one has")
	}
	if !slices.ContainsFunc(k.Catalog.Document.Routes, func(route routing.Route) bool { return route.Address == routing.Transport }) {
		admission.Warnings = append(admission.Warnings,
			"the master has no TRANSPORT route, so its replies cannot find members; add {name: back-to-members, address: TRANSPORT}")
	}
	if !k.Catalog.MayDeliver(security.Party{Identity: member.Name, Member: true}) {
		admission.Warnings = append(admission.Warnings, "the master's transport.allow does not list members")
	}
	return admission, nil
}
