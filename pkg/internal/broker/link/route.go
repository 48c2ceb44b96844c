package link

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

// Route sets the endpoint's address, or reports that no route serves it.
//
// While a frame may have reached an address that has not answered, that address stands: if only the answer was lost,
// another choice would deliver the dialog to two brokers. Once the far broker is known, frames name it,
// so the routes may lead to it by any way.
func (l *Links) Route(t *txn.Tx, e *dialog.Endpoint) bool {
	link := &e.Link
	l.followNewID(e)
	if !e.Peer.Heard {
		if link.Exposure > 0 && link.Address != "" {
			return true
		}
		if !link.BrokerFixed {
			e.Unpin()
		}
	}
	choice, ok := l.Choose(t.Catalog.Document.Routes, RouteQuery(t, e), e.Peer.Heard)
	if ok {
		link.Address, link.Broker = choice.Address, choice.Broker
	}
	return ok
}

// Choose is routing.Choose, except that a far side known to be in this instance needs no route.
func (l *Links) Choose(routes []routing.Route, query routing.Query, heard bool) (routing.Choice, bool) {
	if heard && query.Broker == l.db.ID() {
		return routing.Choice{Address: routing.Local, Broker: l.db.ID()}, true
	}
	return routing.Choose(routes, query)
}

// RouteQuery is what the routes are asked about an endpoint.
func RouteQuery(t *txn.Tx, e *dialog.Endpoint) routing.Query {
	return routing.Query{
		Service: e.FarService, Broker: e.Link.Broker, LocalBroker: t.DB.ID(), ServiceIsLocal: t.Catalog.HasService(e.FarService),
		Certified: e.Link.CertifiedAddress, Claimed: e.Link.ClaimedAddress,
		Prefer: e.Link.Address, Spread: binary.BigEndian.Uint32(e.Conversation[:]), Now: txn.TimeOf(t.Now),
	}
}

func noRoute(e *dialog.Endpoint) string {
	if e.Link.Broker != "" {
		return fmt.Sprintf("no route leads to service %q of broker %s (%d); add one to the catalog", e.FarService, e.Link.Broker, errnum.NoRoute)
	}
	return fmt.Sprintf("service %q is not in this instance and no route leads to it (%d); check the name or add a route",
		e.FarService, errnum.NoRoute)
}

// Obstacle routes the endpoint and checks that its frames can be sealed. It returns why none can leave, or "".
func (l *Links) Obstacle(t *txn.Tx, e *dialog.Endpoint) string {
	l.trust.Bind(t, e)
	if !l.Route(t, e) {
		return noRoute(e)
	}
	if e.Link.Address == routing.Local {
		e.Link.Identity = ""
		return ""
	}
	return l.trust.Obstacle(t, e)
}

// followNewID replaces a former id of this instance, which a keyed dialog can inherit after a recovery, with the present
// one.
func (l *Links) followNewID(e *dialog.Endpoint) {
	if own := l.db.Instance(); e.Succession.Keyed && !e.Peer.Heard && slices.Contains(own.FormerBrokers, e.Link.Broker) {
		e.Link.Broker = own.Broker
	}
}

// RouteBack finds the way to a far side that has been heard from.
func (l *Links) RouteBack(t *txn.Tx, e *dialog.Endpoint) (routing.Choice, bool) {
	return l.Choose(t.Catalog.Document.Routes, RouteQuery(t, e), true)
}
