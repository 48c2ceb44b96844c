package trust

import (
	"errors"
	"fmt"
	"sync"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/security"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
)

// sessionSlot lets one frame use the private key while others that need the same session wait.
type sessionSlot struct {
	mutex    sync.Mutex
	session  *security.Session
	unlocked bool
}

// sessionTo returns the session in which one of this instance's identities speaks to another's.
func (v View) sessionTo(from, to string, addresses ...string) (*security.Session, error) {
	party, err := v.partyNamed(to, addresses...)
	if err != nil {
		return nil, err
	}
	own, err := v.provide(from, party)
	if err != nil {
		return nil, err
	}
	slot := getOrAdd(v.manager.cache.outbound, [2]string{own.Fingerprint, party.Certificate.Fingerprint}, &sessionSlot{})
	slot.mutex.Lock()
	defer slot.mutex.Unlock()
	if now := v.manager.db.Clock.Now(); slot.session == nil || !slot.session.Current(now) {
		fresh, err := security.NewSession(own.Certificate, v.manager.signerOf(v.Ctx, own), party.Certificate, now)
		if err != nil {
			return nil, err
		}
		slot.session = fresh
	}
	return slot.session, nil
}

// sessionFrom opens an offer. Trust is judged anew for each frame, and allow is asked, before any private key is used.
func (v View) sessionFrom(offer []byte, allow func(security.Party) error) (*security.Session, security.Party, error) {
	slot, known := v.manager.cache.inbound.Get(string(offer))
	if !known {
		session, err := security.ReadOffer(offer)
		if err != nil {
			return nil, security.Party{}, distrust{err}
		}
		slot = &sessionSlot{session: session}
	}
	party, err := v.recognise(slot.session.From)
	if err != nil {
		return nil, party, err
	}
	if err := slot.session.CheckDates(v.Now, wire.MaxAge); err != nil {
		return nil, party, distrust{err}
	}
	if err := allow(party); err != nil {
		return nil, party, err
	}
	if !known {
		slot = getOrAdd(v.manager.cache.inbound, string(offer), slot)
	}
	slot.mutex.Lock()
	defer slot.mutex.Unlock()
	if !slot.unlocked {
		err = v.unlock(slot.session)
		slot.unlocked = err == nil
	}
	if cause := AsDistrust(err); errors.Is(cause, errKeyNotHeld) {
		v.noteLostKey(party, slot.session.To)
	}
	return slot.session, party, err
}

func (v View) unlock(session *security.Session) error {
	if v.manager.config.Keys == nil {
		return distrust{fmt.Errorf("it is encrypted and this instance has no certificate (%d)", errnum.NoCertificate)}
	}
	// Not from the cache: another process may have just made the key.
	ring, err := txn.Fetch[keyring](v.Ctx, v.manager.db, keyringKey)
	if err != nil {
		return txn.Unavailable(err)
	}
	number := 0
	if ring != nil {
		number = ring.generationWrapping(session.ToKey)
	}
	if number == 0 {
		return distrust{fmt.Errorf("it is sealed for a key of %.80q %w", session.To, errKeyNotHeld)}
	}
	secret, err := v.manager.config.Keys.Unwrap(v.Ctx, wrappingKey(number), session.Wrapped)
	if err != nil && !errors.Is(err, keys.ErrNotForKey) {
		return keyFailure(err)
	}
	if err != nil || session.Unlock(secret) != nil {
		return distrust{errors.New("its session key cannot be unwrapped")}
	}
	return nil
}
