package trust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Origin is what has been verified about a frame's sender.
type Origin struct {
	// Local marks a frame that never left this instance, and Direct the opening of a dialog that needs no frames.
	Local, Direct bool
	Encrypted     bool
	// Identity and Address come from the sender's trusted certificate.
	Identity, Address string
	// Hop is the identity that has proved that it handed the frame on. The answer must carry a proof for it.
	Hop string

	member bool
	// recipient is the name in the certificate that the frame was sealed for.
	recipient string
	salt      security.Salt
}

// Open reads the bytes that another instance sent. With an error, the header is only what the frame claims.
func (m *Manager) Open(ctx context.Context, data []byte) (wire.Frame, Origin, error) {
	envelope, header, err := DecodeEnvelope(data)
	frame := wire.Frame{Header: header}
	if err != nil {
		return frame, Origin{}, err
	}
	v, err := m.View(ctx)
	if err != nil {
		return frame, Origin{}, err
	}
	content, from, err := v.open(envelope, header)
	if err != nil {
		return frame, Origin{}, refuseDistrusted(err)
	}
	if frame.Content, err = wire.DecodeContent(content); err != nil {
		return frame, Origin{}, refuse.Frame("%v", err)
	}
	return frame, from, nil
}

// DecodeEnvelope is wire.DecodeEnvelope that also requires the canonical encoding of a sealed or proved envelope, so that
// changing any byte is detected.
func DecodeEnvelope(data []byte) (wire.Envelope, wire.Header, error) {
	envelope, header, err := wire.DecodeEnvelope(data)
	if err != nil {
		return envelope, wire.Header{}, refuse.Frame("%v", err)
	}
	if envelope.Hops < 0 || len(envelope.Seal)+len(envelope.HopProof) > 0 && !bytes.Equal(envelope.Encode(), data) {
		return envelope, header, refuse.Frame("%v", security.ErrAltered)
	}
	return envelope, header, nil
}

func refuseDistrusted(err error) error {
	switch cause := AsDistrust(err); {
	case cause == nil:
		return err
	case errors.Is(cause, errKeyNotHeld):
		refusal := refuse.With(parley.ErrFrameRefused, "%v", cause)
		refusal.Details = []parley.Detail{{Path: sealKeyPath, Message: refusal.Message}}
		return refusal
	default:
		return refuse.Frame("%v", cause)
	}
}

func (v View) open(envelope wire.Envelope, header wire.Header) (content []byte, from Origin, err error) {
	sealed := len(envelope.Seal) > 0
	if !sealed && security.IsSecured(header.Conversation) {
		return nil, from, refuse.Frame("its dialog is encrypted and it is not")
	}
	allow := v.CheckDeliverer
	if !sealed || envelope.Hops > 0 || len(envelope.HopProof) > 0 {
		if from.Hop, err = v.CheckHop(envelope); err != nil || !sealed {
			return envelope.Content, from, err
		}
		allow = func(security.Party) error { return nil }
	}
	var seal security.Seal
	if err := codec.Decode("its seal", envelope.Seal, &seal); err != nil {
		return nil, from, distrust{err}
	}
	session, party, err := v.sessionFrom(seal.Offer, allow)
	if err != nil {
		return nil, from, err
	}
	if content, err = session.Open(directionOf(header), seal.Salt, envelope.Header, envelope.Seal, envelope.Content); err != nil {
		return nil, from, distrust{err}
	}
	// Sequence numbers make any repeat harmless. This only makes a recent one visible.
	if _, repeated := v.manager.cache.committed.Get(seal.Salt); repeated {
		return nil, from, refuse.Because(refuse.Frame("%v", ErrRepeatedFrame), ErrRepeatedFrame)
	}
	from.Encrypted, from.Identity, from.Address, from.member = true, party.Identity, party.Certificate.Address, party.Member
	from.recipient, from.salt = session.To, seal.Salt
	return content, from, v.learn(party)
}

// NoteCommitted remembers a frame whose commit is durable, so that a repeat of it is recognised. An earlier call could refuse a
// frame that was never stored.
func (m *Manager) NoteCommitted(from Origin) {
	if from.Encrypted {
		m.cache.committed.Add(from.salt, true)
	}
}

// CheckHop returns who handed the envelope on, or "" for a stranger where those are allowed.
func (v View) CheckHop(envelope wire.Envelope) (string, error) {
	encoded := envelope.HopProof
	if len(encoded) == 0 {
		return "", v.CheckDeliverer(security.Party{})
	}
	var proof security.Proof
	if err := codec.Decode("its hop's proof", encoded, &proof); err != nil {
		return "", distrust{err}
	}
	session, party, err := v.sessionFrom(proof.Offer, v.CheckDeliverer)
	if err != nil {
		return "", err
	}
	envelope.HopProof = nil
	if err := session.CheckProof(envelope.Encode(), encoded); err != nil {
		return "", distrust{err}
	}
	return party.Identity, v.learn(party)
}

// CheckDeliverer refuses a party that may not hand frames to this instance.
func (v View) CheckDeliverer(party security.Party) error {
	switch {
	case v.Catalog.MayDeliver(party):
		return nil
	case party.Identity == "":
		return distrust{errors.New("it does not prove which instance delivered it; encrypt the dialog, give the sender's route a peer, " +
			"or open this instance with transport: {allow: [public]}")}
	}
	return distrust{fmt.Errorf("%q is not in this instance's transport.allow", party.Identity)}
}

// MayOpen decides whether a sender may begin a dialog with a service.
// A refusal with a number rejects the dialog for good; one from refuse.Frame only drops the frame.
func (m *Manager) MayOpen(t *txn.Tx, service string, from Origin) error {
	if from.Local || from.Direct {
		return nil
	}
	if from.Encrypted {
		if err := m.ViewIn(t).checkRecipient(service, from.recipient); err != nil {
			return refuseDistrusted(err)
		}
	}
	return m.ViewIn(t).CheckSender(security.Party{Identity: from.Identity, Member: from.member}, service)
}

// checkRecipient refuses a frame that was sealed for another of the instance's identities than the service's.
func (v View) checkRecipient(service, recipient string) error {
	identity := v.identityOf(service)
	if recipient == identity {
		return nil
	}
	ring, err := v.keyring()
	if err != nil {
		return err
	}
	all, err := v.manager.credentials(ring)
	if err == nil && !slices.ContainsFunc(all, func(c credential) bool { return c.Identity == identity && c.Name == recipient }) {
		err = distrust{fmt.Errorf("it is sealed for %.80q and service %q has the identity %q", recipient, service, identity)}
	}
	return err
}

// CheckSender refuses a party that may not begin dialogs with the service.
func (v View) CheckSender(party security.Party, service string) error {
	switch {
	case v.Catalog.MaySend(party, service):
		return nil
	case party.Member && v.Catalog.IsCaller(party.Identity):
		return refuse.Numbered(parley.ErrForbidden, errnum.SendDenied,
			"member %q may not send to service %q; the user of that name is a caller of the API, whose rights no member gets",
			party.Identity, service)
	case party.Identity == "":
		return refuse.Numbered(parley.ErrForbidden, errnum.SendDenied,
			"service %q takes no unencrypted dialogs; encrypt the dialog, or add public to the service's send list", service)
	}
	return refuse.Numbered(parley.ErrForbidden, errnum.SendDenied, "%q may not send to service %q; add it to the service's send list",
		party.Identity, service)
}
