package catalog

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/internal/rules/validation"
	"github.com/parleymq/parley/pkg/parley"
)

var dynamoDBName = regexp.MustCompile(`^[\w.-]{3,255}$`)

// check reports every problem of a merged catalog, and compiles its message types.
func (c *Catalog) check(m *merger, before *Catalog) {
	checkEach(m, "message_types", c.Document.MessageTypes, c.checkMessageType)
	checkEach(m, "contracts", c.Document.Contracts, c.checkContract)
	checkEach(m, "queues", c.Document.Queues, checkQueue)
	checkEach(m, "services", c.Document.Services, c.checkService)
	checkEach(m, "routes", c.Document.Routes, checkRoute)
	checkEach(m, "priorities", c.Document.Priorities, c.checkPriority)
	checkEach(m, "tables", c.Document.Tables, before.checkTable)
	c.checkSecurity(m)
	checkEach(m, "event_notifications", c.Document.EventNotifications, c.checkEventNotification)
}

func checkEach[T any](m *merger, section string, objects []T, check func(place, T)) {
	for _, object := range objects {
		at := m.place(section, nameOf(object))
		at.field("name").report(CheckName(nameOf(object), limits.NameChars))
		checkNotBuiltIn(at, nameOf(object))
		check(at, object)
	}
}

func (c *Catalog) checkMessageType(at place, messageType MessageType) {
	mode, hasSchema := messageType.Validation, len(messageType.Schema) > 0
	switch {
	case slices.Contains([]string{parley.TypeEndDialog, parley.TypeError, parley.TypeDialogTimer}, messageType.Name):
		at.field("name").problem("only the broker sends this type, and it needs no definition")
	case messageType.Name == Default && mode != "" && mode != validation.None:
		at.problem("the built-in type DEFAULT cannot be changed")
	case mode == validation.JSONSchema && !hasSchema:
		at.problem("json_schema validation needs a schema")
	case mode != validation.JSONSchema && hasSchema:
		at.field("schema").problem("only json_schema validation takes a schema; XSD validation is not supported")
	case hasSchema && messageType.Schema[0] == '"':
		at.field("schema").problem("the broker reads no files: give the schema inline, or apply the catalog with the CLI")
	default:
		check, err := validation.Compile(mode, messageType.Schema)
		c.checks[messageType.Name] = check
		if hasSchema {
			at.field("schema").report(err)
		} else {
			at.field("validation").report(err)
		}
	}
}

func (c *Catalog) checkContract(at place, contract Contract) {
	if contract.Name == Default && !maps.Equal(contract.Messages, BuiltIn().Contracts[0].Messages) {
		at.problem("the built-in contract DEFAULT cannot be changed")
	}
	canBegin := false
	for _, typeName := range slices.Sorted(maps.Keys(contract.Messages)) {
		entry, sentBy := at.field("messages").field(typeName), contract.Messages[typeName]
		refersTo(entry, c.types, "message type", typeName)
		if sentBy != Initiator && sentBy != Target && sentBy != Any {
			entry.problem("%q is not one of initiator, target, any", sentBy)
		}
		canBegin = canBegin || sentBy != Target
	}
	if !canBegin {
		at.field("messages").problem("the initiator must be able to send at least one message type (%d)", errnum.InitiatorCannotSend)
	}
}

func checkQueue(at place, queue Queue) {
	if strings.HasPrefix(queue.Name, "#") {
		at.field("name").problem("a queue's name cannot begin with #")
	}
	at.field("status").oneOf(queue.Status, On, Off)
	at.field("poison").oneOf(string(queue.Poison), string(PoisonPark), string(PoisonDisableQueue), string(PoisonOff))
	if queue.Attempts() < 1 || queue.Attempts() > mostAttempts {
		at.field("max_attempts").problem("must be from 1 to %d", mostAttempts)
	}
	if queue.Activation != nil {
		queue.Activation.check(at.field("activation"))
	}
}

func (c *Catalog) checkService(at place, service Service) {
	if service.Queue == "" {
		at.field("queue").problem("is required")
	} else {
		refersTo(at.field("queue"), c.queues, "queue", service.Queue)
	}
	for i, contract := range service.Contracts {
		refersTo(at.field("contracts").element(i), c.contracts, "contract", contract)
	}
}

func checkRoute(at place, route routing.Route) {
	if route.Service != "" {
		at.field("service").report(CheckName(route.Service, limits.FarNameChars))
	}
	if route.Service == "SQL/ServiceBroker/BrokerConfiguration" {
		at.field("service").problem("the broker configuration service is not supported; name each service in a route")
	}
	if id, err := uuid.Parse(route.Broker); route.Broker != "" && (err != nil || id.String() != route.Broker) {
		at.field("broker").problem("%q is not a broker id; GET /v1/health on the far instance shows it", route.Broker)
	} else if route.Broker != "" && route.Service == "" {
		at.field("broker").problem("a route with a broker id needs a service (%d)", errnum.RouteNeedsService)
	}
	if route.MirrorAddress != "" {
		at.field("mirror_address").problem("mirror addresses are not supported")
	}
	if route.LifetimeSeconds < 0 || route.LifetimeSeconds > limits.Seconds {
		at.field("lifetime_seconds").problem("must be from 1 to %d", limits.Seconds)
	}
	at.field("status").oneOf(route.Status, On, Off)
	checkRouteAddress(at, route)
}

func checkRouteAddress(at place, route routing.Route) {
	switch route.Address {
	case routing.Local:
	case routing.Transport:
		if route.Service != "" {
			at.field("service").problem("a TRANSPORT route names no service or broker")
		}
	case "":
		at.field("address").problem("is required: LOCAL, TRANSPORT or a URL")
	default:
		at.field("address").report(routing.CheckURL(route.Address))
	}
	if len(route.Allow) > 0 && route.Address != routing.Transport {
		at.field("allow").problem("only a TRANSPORT route has an allow-list")
	}
	for i, pattern := range route.Allow {
		if !strings.HasPrefix(pattern, "http://") && !strings.HasPrefix(pattern, "https://") {
			at.field("allow").element(i).problem("%q must be an address, in which * may stand for a name or a number", pattern)
		}
	}
}

func (c *Catalog) checkPriority(at place, priority Priority) {
	if priority.Level != nil && (*priority.Level < 1 || *priority.Level > 10) {
		at.field("level").problem("must be from 1 to 10")
	}
	if priority.Contract != "" {
		refersTo(at.field("contract"), c.contracts, "contract", priority.Contract)
	}
	if priority.LocalService != "" {
		refersTo(at.field("local_service"), c.services, "service", priority.LocalService)
	}
	for _, other := range c.Document.Priorities {
		if other.Name < priority.Name && other.Contract == priority.Contract &&
			other.LocalService == priority.LocalService && other.RemoteService == priority.RemoteService {
			at.problem("priority %q has the same criteria", other.Name)
		}
	}
}

// checkTable runs on the catalog before the change, since a table's key is fixed once it may hold items.
func (c *Catalog) checkTable(at place, table Table) {
	if len(table.Key) < 1 || len(table.Key) > 2 || len(table.Key) == 2 && table.Key[0] == table.Key[1] {
		at.field("key").problem("must list one attribute, or two different ones")
	}
	for i, attribute := range table.Key {
		at.field("key").element(i).report(CheckName(attribute, limits.NameChars))
	}
	if before, ok := c.tables[table.Name]; ok && !slices.Equal(before.Key, table.Key) {
		at.field("key").problem("the key of an existing table cannot change from %q", before.Key)
	}
	if table.DynamoDB != "" && !dynamoDBName.MatchString(table.DynamoDB) {
		at.field("dynamodb").problem("%q is not the name of a DynamoDB table", table.DynamoDB)
	}
}

// CheckName says what is wrong with a name, which may be any printable text.
func CheckName(name string, maxChars int) error {
	switch {
	case name == "":
		return fmt.Errorf("is required")
	case utf8.RuneCountInString(name) > maxChars:
		return fmt.Errorf("has %d characters and the limit is %d", utf8.RuneCountInString(name), maxChars)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r == unicode.MaxRune }):
		return fmt.Errorf("%q has a control character", name)
	}
	return nil
}
