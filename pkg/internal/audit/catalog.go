package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// messagesPerTurn is a compromise. A message ends at 22 tables, so a source with many sends small ones, of which a commit
	// should take many. Of full ones it takes three, and the rest is read again.
	messagesPerTurn = 32
	// firstMessagesPerTurn is what the first release set.
	firstMessagesPerTurn = 8
	// An embedded master's readers need the processor. On AWS they mostly wait for the table, and start only as sources need them.
	masterReaders, meteredMasterReaders = 4, 64
)

func readCatalog(ctx context.Context, client *parley.Client) (catalog.Document, error) {
	var current catalog.Document
	text, err := client.Catalog(ctx)
	if err == nil {
		err = json.Unmarshal(text, &current)
	}
	return current, err
}

func masterCatalog(current catalog.Document, unencrypted []string, health parley.Health) catalog.Document {
	service := orExisting(current.Services, catalog.Service{
		Name: MasterService, Queue: masterQueue, Contracts: []string{Contract}, Send: []string{catalog.Members},
	})
	back := orExisting(current.Routes, routing.Route{Name: "parley_audit_children", Address: routing.Transport})
	readers := masterReaders
	if health.Metered {
		readers = meteredMasterReaders
	}
	document := sharedCatalog(current, masterQueue, masterTable, readers)
	if unencrypted != nil {
		back.Allow, service.Send = unencrypted, slices.DeleteFunc(service.Send, isPublic)
	}
	if len(unencrypted) > 0 {
		service.Send = append(service.Send, catalog.Public)
		document.Transport = openTransport(current)
	}
	document.Authority, document.Routes = new(true), []routing.Route{back}
	document.Services = []catalog.Service{service, {Name: retentionService, Queue: masterQueue, Contracts: []string{catalog.Default}}}
	return document
}

// openTransport lets instances without a certificate deliver frames. Each service still says who may send to it.
func openTransport(current catalog.Document) *catalog.Transport {
	transport := cmp.Or(current.Transport, &catalog.Transport{})
	transport.Allow = append(slices.DeleteFunc(transport.Allow, isPublic), catalog.Public)
	return transport
}

func isPublic(party string) bool { return party == catalog.Public }

// prepareChild needs the admin right only the first time, and to set the master's address.
func prepareChild(ctx context.Context, client *parley.Client, options ShipperOptions) error {
	master := options.Master
	_, err := client.Items(ctx, parley.Filter{Table: ShippedTable, Key: string(items.Encode(settingsKey))})
	if err == nil && master == "" || err != nil && !errors.Is(err, parley.ErrNotFound) {
		return err
	}
	current, err := readCatalog(ctx, client)
	if err != nil {
		return err
	}
	document := sharedCatalog(current, SourceQueue, ShippedTable, 1)
	document.Services = []catalog.Service{orExisting(current.Services, catalog.Service{Name: SourceService, Queue: SourceQueue})}
	if master != "" {
		document.Routes = []routing.Route{{Name: "parley_audit_master", Service: MasterService, Address: master}}
	}
	if master != "" && options.Unencrypted {
		document.Transport = openTransport(current)
	}
	_, err = client.ApplyCatalog(ctx, items.Encode(document), parley.ApplyOptions{})
	return err
}

// sharedCatalog is what master and child have in common. A bad message does not make the handler fail,
// so a failure is always worth another try and no group is parked.
func sharedCatalog(current catalog.Document, queue, table string, readers int) catalog.Document {
	handler := &catalog.Activation{Builtin: BuiltinName, MaxReaders: &readers, MaxMessages: messagesPerTurn}
	read := orExisting(current.Queues, catalog.Queue{Name: queue, Poison: catalog.PoisonOff, Activation: handler})
	if read.Activation != nil && read.Activation.MaxMessages == firstMessagesPerTurn {
		read.Activation.MaxMessages = messagesPerTurn
		if read.Activation.Readers() == masterReaders && queue == masterQueue {
			read.Activation.MaxReaders = &readers
		}
	}
	return catalog.Document{
		MessageTypes: []catalog.MessageType{{Name: messageType}},
		Contracts:    []catalog.Contract{{Name: Contract, Messages: map[string]catalog.SentBy{messageType: catalog.Initiator}}},
		Queues:       []catalog.Queue{read},
		Tables:       []catalog.Table{orExisting(current.Tables, catalog.Table{Name: table, Key: []string{"part", "id"}})},
	}
}

// orExisting keeps what an admin has made of an object.
func orExisting[T any](existing []T, object T) T {
	name := func(of T) string { return reflect.ValueOf(of).FieldByName("Name").String() }
	if i := slices.IndexFunc(existing, func(other T) bool { return name(other) == name(object) }); i >= 0 {
		return existing[i]
	}
	return object
}
