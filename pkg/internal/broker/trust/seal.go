package trust

import (
	"context"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// Bind settles, until the far side has answered, whom an initiator's frames are sealed for.
// A binding forces encryption (SEC-1), unless frames may have arrived without. After that, Bind follows the far side if it moves.
func (m *Manager) Bind(t *txn.Tx, e *dialog.Endpoint) {
	if !e.Initiator || e.Peer.Heard {
		if e.Link.Identity != "" {
			e.Link.CertifiedAddress = m.ViewIn(t).addressOf(e.Link.Identity, e.Link.CertifiedAddress)
		}
		return
	}
	link, bound := &e.Link, t.Catalog.BoundTo(e.FarService)
	link.Encrypted = link.Encrypted || bound != "" && link.Exposure == 0
	link.Identity, link.CertifiedAddress = "", ""
	if link.Encrypted && bound != "" {
		link.Identity = bound
		if party, err := m.ViewIn(t).partyNamed(bound); err == nil {
			link.CertifiedAddress = party.Certificate.Address
		}
	}
}

// Obstacle says why a routed dialog cannot be protected as it must be, or returns "".
func (m *Manager) Obstacle(t *txn.Tx, e *dialog.Endpoint) string {
	if !e.Link.Encrypted {
		return ""
	}
	// Any other failure shows when the frame is sealed.
	if cause := AsDistrust(m.ViewIn(t).checkSealable(e.Service, e.FarService, e.Link.Identity)); cause != nil {
		return cause.Error()
	}
	return ""
}

func (v View) checkSealable(service, farService, farIdentity string) error {
	switch {
	case v.manager.config.Keys == nil:
		return distrust{
			fmt.Errorf("the dialog asks for encryption and this instance has no certificate (%d); begin it with encryption false",
				errnum.NoCertificate),
		}
	case farIdentity == "":
		return distrust{fmt.Errorf("the dialog asks for encryption and no binding says whose certificate service %q has; "+
			"run parley join, add a binding, or begin it with encryption false", farService)}
	}
	party, err := v.partyNamed(farIdentity)
	if err == nil {
		_, _, err = v.held(v.identityOf(service), party)
	}
	return err
}

// sealFailure is why a frame could not be made ready to leave.
type sealFailure struct{ error }

func (f sealFailure) Unwrap() error { return f.error }

func cannotSeal(cause error) error {
	if refusal, ok := errors.AsType[*parley.Error](cause); ok {
		cause = errors.New(refusal.Message)
	}
	return sealFailure{refuse.With(parley.ErrUnavailable, "the frame cannot be sealed: %v", cause)}
}

// ExplainSendFailure words a failure to seal or to send a frame, for a dialog's status.
func ExplainSendFailure(address string, cause error) string {
	if failure, ok := errors.AsType[sealFailure](cause); ok {
		return refuse.Cut(refuse.MessageOf(failure), 600)
	}
	if refusal, ok := errors.AsType[*parley.Error](cause); ok && errors.Is(cause, parley.ErrFrameRefused) {
		return refuse.Cut(fmt.Sprintf("%s refused the frame: %s", address, refusal.Message), 600)
	}
	return refuse.Cut(fmt.Sprintf("cannot reach %s (%d): %v", address, errnum.Unreachable, cause), 600)
}

// Seal makes the bytes that cross to the link's address.
func (m *Manager) Seal(ctx context.Context, frame wire.Frame, link dialog.Link) ([]byte, error) {
	v, err := m.View(ctx)
	if err != nil {
		return nil, err
	}
	return v.seal(frame, link, v.Catalog.PeerAt(link.Address))
}

// SealAnswer makes the bytes that go back the way that a frame came, through the hop that handed it here.
func (m *Manager) SealAnswer(ctx context.Context, frame wire.Frame, link dialog.Link, hop string) ([]byte, error) {
	v, err := m.View(ctx)
	if err != nil {
		return nil, err
	}
	// The answer takes no route, so the sender's certified address picks the certificate to seal for.
	link.Address = link.CertifiedAddress
	return v.seal(frame, link, hop)
}

func (v View) seal(frame wire.Frame, link dialog.Link, hop string) ([]byte, error) {
	envelope := frame.Envelope()
	if link.Encrypted {
		session, err := v.sessionTo(v.identityOf(frame.Header.FromService), link.Identity, link.Address, link.CertifiedAddress)
		if err != nil {
			return nil, cannotSeal(err)
		}
		envelope.Seal, envelope.Content = session.Seal(directionOf(frame.Header), envelope.Header, envelope.Content)
		if hop == link.Identity {
			// With nobody in between, the seal proves the hop too.
			hop = ""
		}
	}
	return v.HandOn(envelope, hop, link.Address)
}

func directionOf(header wire.Header) security.Direction {
	return security.Direction{Conversation: header.Conversation, FromInitiator: header.FromInitiator}
}

// HandOn encodes an envelope, with a proof for the next instance if that has an identity.
func (v View) HandOn(envelope wire.Envelope, hop string, addresses ...string) ([]byte, error) {
	envelope.HopProof = nil
	if hop != "" {
		session, err := v.sessionTo(v.manager.db.Name(), hop, addresses...)
		if err != nil {
			return nil, cannotSeal(err)
		}
		envelope.HopProof = session.Prove(envelope.Encode())
	}
	return envelope.Encode(), nil
}
