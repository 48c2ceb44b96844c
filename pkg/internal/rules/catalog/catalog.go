package catalog

import (
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/validation"
	"github.com/parleymq/parley/pkg/parley"
)

// DefaultPriority is the level of an endpoint that no priority matches.
const DefaultPriority = 5

// Catalog is a checked, whole catalog. It never changes.
type Catalog struct {
	Document Document
	types    map[string]MessageType
	checks   map[string]validation.Check

	contracts map[string]Contract
	queues    map[string]Queue
	services  map[string]Service
	tables    map[string]Table
	access
}

// Load prepares a document that Apply has produced.
func Load(document Document) (*Catalog, error) {
	c := index(document)
	for _, messageType := range document.MessageTypes {
		check, err := validation.Compile(messageType.Validation, messageType.Schema)
		if err != nil {
			return nil, fmt.Errorf("message type %q: %w", messageType.Name, err)
		}
		c.checks[messageType.Name] = check
	}
	return c, c.loadAnchors()
}

func index(document Document) *Catalog {
	c := &Catalog{
		Document:  document,
		checks:    map[string]validation.Check{},
		types:     byName(document.MessageTypes),
		contracts: byName(document.Contracts),
		queues:    byName(document.Queues),
		services:  byName(document.Services),
		tables:    byName(document.Tables),
		access:    indexAccess(document),
	}
	c.addNotifying()
	return c
}

func byName[T any](objects []T) map[string]T {
	named := make(map[string]T, len(objects))
	for _, object := range objects {
		named[nameOf(object)] = object
	}
	return named
}

func find[T any](objects map[string]T, kind, name string, number int) (T, error) {
	object, ok := objects[name]
	if !ok {
		return object, refuse.Numbered(parley.ErrNotFound, number, "%s %s is not in the catalog", kind, refuse.Quote(name))
	}
	return object, nil
}

// Contract finds a contract or refuses with parley.ErrNotFound.
func (c *Catalog) Contract(name string) (Contract, error) {
	return find(c.contracts, "contract", name, errnum.ContractUnknown)
}

// Queue finds a queue or refuses with parley.ErrNotFound.
func (c *Catalog) Queue(name string) (Queue, error) { return find(c.queues, "queue", name, 0) }

// Service finds a service or refuses with parley.ErrNotFound.
func (c *Catalog) Service(name string) (Service, error) {
	return find(c.services, "service", name, errnum.ServiceUnknown)
}

// Table finds a table or refuses with parley.ErrNotFound.
func (c *Catalog) Table(name string) (Table, error) { return find(c.tables, "table", name, 0) }

// ForReader has the queues that a reader may receive from, with their procedures and services, and what it may send.
// It leaves out other handlers, whose URLs can hold a secret.
func (c *Catalog) ForReader(mayReceive func(queue string) bool) Document {
	var part Document
	for _, queue := range c.Document.Queues {
		if !queue.Activation.IsProcedure() {
			queue.Activation = nil
		}
		if mayReceive(queue.Name) {
			part.Queues = append(part.Queues, queue)
		}
	}
	if len(part.Queues) == 0 {
		return part
	}
	for _, service := range c.Document.Services {
		if mayReceive(service.Queue) {
			part.Services = append(part.Services, Service{Name: service.Name, Queue: service.Queue, Contracts: service.Contracts})
		}
	}
	for _, messageType := range c.Document.MessageTypes {
		part.MessageTypes = append(part.MessageTypes, MessageType{Name: messageType.Name, Validation: messageType.Validation})
	}
	part.Contracts = c.Document.Contracts
	return part
}

// HasService reports whether the service is in this instance.
func (c *Catalog) HasService(name string) bool {
	_, ok := c.services[name]
	return ok
}

// Retains reports whether the queue keeps received and sent messages until their dialog ends.
func (c *Catalog) Retains(queue string) bool { return c.queues[queue].Retention }

// HasBuiltin reports whether one of Parley's own handlers reads the queue.
func (c *Catalog) HasBuiltin(queue string) bool {
	return c.queues[queue].Activation != nil && c.queues[queue].Activation.Builtin != ""
}

// Accept returns the service if others may begin dialogs with it on the contract.
func (c *Catalog) Accept(serviceName, contract string) (Service, error) {
	service, err := c.Service(serviceName)
	if err != nil {
		return service, refuse.Numbered(parley.ErrNotFound, errnum.FarServiceUnknown, "the target instance has no service %s",
			refuse.Quote(serviceName))
	}
	if _, err := c.Contract(contract); err != nil {
		return service, refuse.Numbered(parley.ErrNotFound, errnum.ContractUnknown, "the target instance has no contract %s",
			refuse.Quote(contract))
	}
	if !slices.Contains(service.Contracts, contract) {
		return service, refuse.Numbered(parley.ErrContractViolation, errnum.ContractNotAccepted,
			"service %q does not accept contract %q; add it to the service's contracts", serviceName, contract)
	}
	return service, nil
}

// CheckMessage refuses a message that the contract or its type does not allow from that side.
func (c *Catalog) CheckMessage(contractName string, sender SentBy, typeName string, body []byte) error {
	contract, err := c.Contract(contractName)
	if err != nil {
		return err
	}
	if contractName == AuditContract && typeName == AuditReceipt && sender == Target {
		return nil
	}
	messageType, err := find(c.types, "message type", typeName, errnum.TypeUnknown)
	if err != nil {
		return err
	}
	switch allowed := contract.Messages[typeName]; allowed {
	case Any, sender:
	case "":
		return refuse.Numbered(parley.ErrContractViolation, errnum.TypeNotInContract, "message type %q is not part of contract %q",
			typeName, contractName)
	default:
		number := map[SentBy]int{Target: errnum.TypeOnlyFromTarget, Initiator: errnum.TypeOnlyFromInitiator}[allowed]
		return refuse.Numbered(parley.ErrContractViolation, number,
			"under contract %q only the %s sends %q, and this side is the %s", contractName, allowed, typeName, sender)
	}
	if err := c.checks[typeName](body); err != nil {
		return refuseBody(messageType, typeName, err)
	}
	return nil
}

// PriorityOf is the level of the best match: contract counts most, then local service, then remote.
func (c *Catalog) PriorityOf(contract, localService, remoteService string) int {
	level, best := DefaultPriority, -1
	for _, priority := range c.Document.Priorities {
		if rank := priority.rank(contract, localService, remoteService); rank > best {
			level, best = DefaultPriority, rank
			if priority.Level != nil {
				level = *priority.Level
			}
		}
	}
	return level
}

func (p Priority) rank(contract, localService, remoteService string) int {
	rank := 0
	for _, pair := range [][2]string{{p.Contract, contract}, {p.LocalService, localService}, {p.RemoteService, remoteService}} {
		rank *= 2
		if pair[0] == pair[1] {
			rank++
		} else if pair[0] != "" {
			return -1
		}
	}
	return rank
}
