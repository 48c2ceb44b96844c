package tsql

import (
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
)

func (p *parser) route(s *statement) {
	var changes edits[routing.Route]
	changes.applyTo(p.routes, s, p.name().text)
	p.owner(s)
	p.expect("WITH")
	p.options(func(option string) {
		if p.expect("="); option == "LIFETIME" {
			seconds := p.number(1, limits.Seconds)
			changes.add(func(o *object[routing.Route]) { o.value.LifetimeSeconds, o.value.ExpiresAt = seconds, time.Time{} })
			return
		}
		value := p.literal()
		changes.add(func(o *object[routing.Route]) {
			switch option {
			case "SERVICE_NAME":
				o.value.Service, o.fields["service"] = value.text, value.line
			case "BROKER_INSTANCE":
				o.value.Broker, o.fields["broker"] = value.text, value.line
			case "ADDRESS":
				o.value.Address, o.fields["address"] = value.text, value.line
			default:
				p.note(value.line, Skipped, "the mirror address of route %s; mirrors are not supported", o.value.Name)
			}
		})
	}, "SERVICE_NAME", "BROKER_INSTANCE", "LIFETIME", "ADDRESS", "MIRROR_ADDRESS")
}

// settleRoutes runs at the end, since an ALTER may replace an address.
func (im *importer) settleRoutes() {
	for _, o := range im.routes.inOrder {
		route := &o.value
		switch address, brokerLine := strings.ToUpper(route.Address), o.fields["broker"]; {
		case o.dropped:
		case strings.HasPrefix(address, "TCP://"):
			o.dropped = true
			im.note(o.fields["address"], Decide, "route %s is left out; replace %s with the far instance's URL or SQS FIFO queue URL",
				route.Name, route.Address)
		case address == routing.Transport && len(route.Allow) == 0:
			im.note(o.line, Decide,
				"route %s answers only instances whose certificates it trusts; list the addresses of any others under allow", route.Name)
		case brokerLine != 0 && address == routing.Local:
			route.Broker = ""
			im.note(brokerLine, Skipped, "the BROKER_INSTANCE of route %s; LOCAL is always this instance", route.Name)
		case brokerLine != 0:
			im.note(brokerLine, Decide, "route %s must have the broker id that parley health shows on the far instance, not SQL Server's",
				route.Name)
		}
	}
}

const (
	configurationService  = "SQL/ServiceBroker/BrokerConfiguration"
	configurationContract = "http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice"
)

// leaveOutConfigurationService drops what belongs to dynamic routing.
func (im *importer) leaveOutConfigurationService() {
	leaveOut := func(line int, what string) {
		im.note(line, Decide, "%s is left out, since the broker configuration service is not supported; write its routes into the catalog", what)
	}
	for _, o := range im.services.inOrder {
		switch at := slices.Index(o.value.Contracts, configurationContract); {
		case o.dropped:
		case o.value.Name == configurationService:
			o.dropped = true
			leaveOut(o.line, "service "+o.value.Name)
		case at >= 0:
			o.value.Contracts = slices.Delete(o.value.Contracts, at, at+1)
			leaveOut(o.line, "the contract BrokerConfigurationNotice of service "+o.value.Name)
		}
	}
	for _, o := range im.routes.inOrder {
		if !o.dropped && o.value.Service == configurationService {
			o.dropped = true
			leaveOut(o.line, "route "+o.value.Name)
		}
	}
	for _, o := range im.priorities.inOrder {
		if !o.dropped && (o.value.LocalService == configurationService || o.value.Contract == configurationContract) {
			o.dropped = true
			leaveOut(o.line, "priority "+o.value.Name)
		}
	}
}
