package trust

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	renewEvery    = time.Hour
	noticesPerDay = 50
)

// ScheduleRenewal reports, once an hour, that RenewIfDue has work. They are separate so that a tick never waits on the
// network.
func (m *Manager) ScheduleRenewal(now int64) bool {
	at := m.renewAt.Load()
	due := m.config.Keys != nil && now >= at && m.renewAt.CompareAndSwap(at, now+int64(renewEvery))
	if due {
		m.renewalDue.Store(true)
	}
	return due
}

// RenewIfDue does the work that ScheduleRenewal or Config.OnWork has announced.
func (m *Manager) RenewIfDue(ctx context.Context) {
	m.runResyncs(ctx)
	if m.renewalDue.CompareAndSwap(true, false) {
		m.renewCertificates(ctx)
	}
}

// renewCertificates renews what is due, and announces what will expire nonetheless.
func (m *Manager) renewCertificates(ctx context.Context) {
	v, err := m.View(ctx)
	if err == nil {
		err = errors.Join(v.renewOwn(), v.announceExpiry())
	}
	if err != nil && ctx.Err() == nil {
		m.db.RecordRateLimited(ctx, parley.Event{
			Kind: parley.EventRenewalFailed, Message: "certificates could not be renewed, and will be tried again in an hour: " + err.Error(),
		})
	}
}

func (v View) renewOwn() error {
	ring, err := v.keyring()
	if err != nil {
		return err
	}
	all, err := v.manager.credentials(ring)
	for _, own := range all {
		if newest, _ := best(all, v.Now, func(c credential) bool { return c.series() == own.series() }); newest.Fingerprint != own.Fingerprint {
			continue
		}
		switch due := own.Generation < ring.newest() || own.ExpiresAt().Sub(v.Now) <= renewBefore; {
		case own.Owner && due && v.Catalog.IsAuthority():
			err = errors.Join(err, v.manager.update(v.Ctx, func(t *tx) error {
				k, err := t.editKeyring()
				if err == nil {
					_, err = k.asMaster(own.Identity)
				}
				return err
			}))
		case own.Master != "" && own.CheckDates(v.Now) == nil && (due || v.masterIsExpiring(own.Master)):
			err = errors.Join(err, v.askRenewal(ring, own))
		}
	}
	return err
}

// masterIsExpiring reports that the master has had time to renew a certificate and no frame has brought the new one.
func (v View) masterIsExpiring(master string) bool {
	identities := []string{master}
	for _, binding := range v.Catalog.Document.Bindings {
		if security.UserOf(binding.User) == master {
			identities = append(identities, binding.User)
		}
	}
	return slices.ContainsFunc(identities, func(identity string) bool {
		known, _ := v.knownOf(identity) // a revoked master has none
		return len(known) > 0 && known[0].ExpiresAt().Sub(v.Now) <= (renewBefore+noticeBefore)/2
	})
}

func (v View) askRenewal(ring *keyring, own credential) error {
	m, newest := v.manager, ring.Generations[len(ring.Generations)-1]
	address := v.Catalog.AddressOfMaster(own.Master)
	if known, err := v.knownOf(own.Master); err != nil {
		return err
	} else if address == "" && len(known) > 0 {
		address = known[0].Address
	}
	subject, err := newest.subject(own.Name, own.Address)
	if err != nil {
		return err
	}
	request, err := security.NewRequest(subject, heldKey{v.Ctx, m.config.Keys, signingKey(newest.Number), subject.Signing})
	if err != nil {
		return err
	}
	renewal, err := security.AskRenewal(request, own.Certificate, m.signerOf(v.Ctx, own), txn.TimeOf(m.db.Now()))
	if err != nil {
		return err
	}
	answer, err := m.SendRenewal(v.Ctx, address, renewal.Encode())
	if len(answer) > 0 && err == nil {
		_, _, err = v.TakeRenewal(answer)
	}
	return err
}

// SendRenewal sends a request or an answer, and returns what the transport brings back.
func (m *Manager) SendRenewal(ctx context.Context, address string, renewal []byte) ([]byte, error) {
	id := m.db.RandomID().String()
	parcel := transport.Parcel{Address: address, OrderKey: "renewal:" + id, ID: id, Frame: renewal}
	answer, err := m.config.Transport.Send(ctx, parcel)
	if err != nil {
		return nil, errors.New(ExplainSendFailure(address, err))
	}
	return answer, nil
}

// TakeRenewal takes a member's request, and returns the answer and the member's address.
// On a member it takes the master's answer, and returns none.
func (v View) TakeRenewal(data []byte) (answer []byte, address string, err error) {
	renewal, err := security.DecodeRenewal(data)
	if err != nil {
		return nil, "", err
	}
	if len(renewal.Request) == 0 {
		return nil, "", v.takeRenewed(renewal.Certificates)
	}
	request, from, err := renewal.Asked()
	if err != nil {
		return nil, "", err
	}
	party, err := v.recognise(from)
	if err != nil {
		return nil, "", err
	}
	if !party.Member {
		return nil, "", fmt.Errorf("%q is not a member", party.Identity)
	}
	if err := v.learn(party); err != nil {
		return nil, "", err
	}
	var reply security.Renewal
	err = v.manager.update(v.Ctx, func(t *tx) error {
		k, err := t.editKeyring()
		if err != nil {
			return err
		}
		renewed, err := k.renewMember(from, request)
		if err != nil {
			return err
		}
		_, own, err := k.openToMembers()
		reply.Certificates, address = [][]byte{renewed.DER()}, renewed.Address
		for _, certificate := range own {
			reply.Certificates = append(reply.Certificates, certificate.DER())
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return reply.Encode(), address, nil
}

// renewMember keeps the name and the address, for which an admin has vouched. A repeat gets the newest certificate again.
func (k keyringTx) renewMember(from *security.Certificate, request security.RenewalRequest) (*security.Certificate, error) {
	subject, err := security.ParseRequest(request.Request)
	if err != nil {
		return nil, err
	}
	member, known, err := k.peer(from.Name)
	if err != nil {
		return nil, err
	}
	if member.RevokedAt != 0 || !slices.ContainsFunc(known, func(c *security.Certificate) bool { return c.SameKeys(from.Subject) }) {
		return nil, fmt.Errorf("%q has been revoked or replaced", from.Name)
	}
	newest := known[0]
	if request.SentAt <= member.RenewedAt || newest.SameKeys(subject) && newest.ExpiresAt().Sub(txn.TimeOf(k.Now)) > renewBefore {
		return newest, nil
	}
	subject.Name, subject.Address = newest.Name, newest.Address
	renewed, err := k.certify(subject)
	if err != nil {
		return nil, err
	}
	member.RenewedAt = min(request.SentAt, k.Now+int64(security.EarlySkew))
	member.setCertificates(renewed, known)
	k.RecordEvent(parley.Event{
		Kind:    parley.EventTrustChanged,
		Message: fmt.Sprintf("member %q renewed its certificate until %s", from.Name, renewed.ExpiresAt().Format(time.DateOnly)),
	})
	return renewed, nil
}

// takeRenewed stores the certificates in a master's answer. The sender need not be verified: only certificates that a joined
// master has signed are taken, and never an older one in place of a newer.
func (v View) takeRenewed(encoded [][]byte) error {
	trust := security.Trust{Anchors: v.Catalog.Anchors()}
	for _, der := range encoded {
		certificate, err := security.Parse(der)
		if err != nil {
			return err
		}
		master, ok := trust.MasterOf(certificate)
		if !ok || certificate.IsAuthority() {
			return errors.New("it has a certificate that no joined master has issued to a party")
		}
		if !certificate.Owner {
			err = v.manager.update(v.Ctx, func(t *tx) error { return t.holdRenewed(certificate, master.User) })
		} else if party, distrusted := v.recognise(certificate); distrusted != nil {
			err = distrusted
		} else {
			err = v.learn(party)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) holdRenewed(certificate *security.Certificate, master string) error {
	k, err := t.editKeyring()
	if err != nil {
		return err
	}
	all, err := t.manager.credentials(k.keyring)
	if err != nil {
		return err
	}
	number := k.generationWith(certificate.SameKeys)
	current, ok := best(all, txn.TimeOf(t.Now), func(c credential) bool { return c.Master == master && c.Name == certificate.Name })
	if number == 0 || !ok {
		return fmt.Errorf("the certificate of %q is not this instance's", certificate.Name)
	}
	if number > current.Generation || number == current.Generation && certificate.Supersedes(current.Certificate) {
		_, err = k.hold(ownCertificate{Identity: current.Identity, Generation: number, Master: master}, certificate)
	}
	return err
}
