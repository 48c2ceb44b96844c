// Package trust holds an instance's keys and certificates, knows its peers and members, and seals and opens frames.
// It changes no dialog. The cryptography itself is in package security.
package trust

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

// Config is what a Manager works with.
type Config struct {
	// Keys holds the private keys. Without it, nothing can be sealed or opened.
	Keys keys.Store
	// Transport carries certificate renewals.
	Transport transport.Transport
	// Address is where other instances reach this one.
	Address string
	// OnChange is called after a change that may let waiting dialogs go on.
	OnChange func(context.Context)
	// OnWork asks for a call of RenewIfDue. It must not block.
	OnWork func()
}

// Manager is one instance's trust. It is safe for concurrent use.
type Manager struct {
	db     *txn.DB
	config Config
	cache  *cache
	// provisioning keeps transmitters from all making the first certificate at once.
	provisioning sync.Mutex
	renewAt      atomic.Int64
	renewalDue   atomic.Bool
	// resyncs is the set of those that are owed.
	resyncs sync.Map
}

// New returns a Manager. It reads nothing yet, and makes no key until one is needed.
func New(db *txn.DB, config Config) *Manager {
	return &Manager{db: db, config: config, cache: newCache()}
}

// tx is a transaction on the keyring and the peers.
type tx struct {
	*txn.Tx
	manager *Manager
}

// update commits a change of the keyring or a peer.
func (m *Manager) update(ctx context.Context, plan func(*tx) error) error {
	defer m.Invalidate()
	return m.db.Update(ctx, func(t *txn.Tx) error { return plan(&tx{t, m}) })
}

// updateAsAdmin is update for a call of the API.
func (m *Manager) updateAsAdmin(ctx context.Context, plan func(*tx) error) error {
	return m.update(ctx, func(t *tx) error {
		if err := t.requireAdmin(); err != nil {
			return err
		}
		return plan(t)
	})
}

// requireAdmin goes by the stored catalog, since a cached one may still grant a right that has been taken away.
func (t *tx) requireAdmin() error {
	if err := t.Permit(catalog.RightAdmin, ""); err != nil {
		return err
	}
	return t.ConfirmCatalog()
}
