package catalog

import (
	"cmp"
	"fmt"
)

// Strands says why changing to next would strand an open dialog of the service on the contract, or returns "".
// An empty contract asks about the service alone.
func (c *Catalog) Strands(next *Catalog, service, contract string) string {
	before, had := c.services[service]
	switch after, has := next.services[service]; {
	case had && !has:
		return fmt.Sprintf("service %q would be dropped", service)
	case had && before.Queue != after.Queue:
		return fmt.Sprintf("service %q would leave queue %q", service, before.Queue)
	}
	return c.narrows(next, contract)
}

// Renames says how changing to next would change the identity of a service, to which the far sides of its encrypted dialogs are
// bound, or returns "". Instance is the identity of a service that has none of its own.
func (c *Catalog) Renames(next *Catalog, service, instance string) string {
	before, after := cmp.Or(c.IdentityOf(service), instance), cmp.Or(next.IdentityOf(service), instance)
	if before == after {
		return ""
	}
	return fmt.Sprintf("the far side knows service %q as %q, and would refuse it as %q", service, before, after)
}

// narrows lets a contract grow: a type or a direction that is added breaks no dialog.
func (c *Catalog) narrows(next *Catalog, contract string) string {
	before, had := c.contracts[contract]
	after, has := next.contracts[contract]
	if had && !has {
		return fmt.Sprintf("contract %q would be dropped", contract)
	}
	for _, messageType := range c.Document.MessageTypes {
		was, now := before.Messages[messageType.Name], after.Messages[messageType.Name]
		if was != "" && now != was && now != Any {
			return fmt.Sprintf("contract %q would no longer let %s send %q", contract, was, messageType.Name)
		}
	}
	return ""
}

// MayStrand reports whether changing to next takes anything away that a dialog could depend on.
func (c *Catalog) MayStrand(next *Catalog) bool {
	for service := range c.services {
		if c.Strands(next, service, "") != "" || c.IdentityOf(service) != next.IdentityOf(service) {
			return true
		}
	}
	for contract := range c.contracts {
		if c.narrows(next, contract) != "" {
			return true
		}
	}
	kept := byName(next.Document.Routes)
	for _, route := range c.Document.Routes {
		if !sameJSON(route, kept[route.Name]) {
			return true
		}
	}
	return false
}
