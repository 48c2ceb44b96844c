package brokertest

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
)

// PlacedStore is a store in memory that, like the real ones, differs from its copies.
type PlacedStore struct {
	*memory.Store
	ID string
}

// Place tells the store from its copies.
func (p PlacedStore) Place(context.Context) (store.Place, error) {
	return store.Place{ID: p.ID, Origin: "it was restored for a test"}, nil
}

// Restorable gives a node a store that BackUp can copy.
func Restorable(config *broker.Config) {
	config.Store = PlacedStore{Store: memory.New(), ID: "original"}
}

// BackUp returns what restores the node's items, less those that lose picks.
func BackUp(n *Node) (restore func(lose ...func(store.Key) bool)) {
	items := n.Config.Store.(PlacedStore).Items()
	return func(lose ...func(store.Key) bool) {
		var kept []store.Item
		for _, item := range items {
			if len(lose) == 0 || !lose[0](item.Key) {
				kept = append(kept, item)
			}
		}
		n.Config.Store = PlacedStore{Store: memory.Restore(kept), ID: "restored"}
		n.Restart()
	}
}
