package inspect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// inspection looks at this instance's side of a path.
type inspection struct {
	*tx
	advice.Findings
	path      parley.Path
	diagnosis parley.Diagnosis
}

// Diagnose checks one side of a path. It makes the instance's keys if a dialog would, and otherwise changes nothing.
func (ins *Inspector) Diagnose(ctx context.Context, request parley.DiagnoseRequest) (parley.Diagnosis, error) {
	request.Contract = cmp.Or(request.Contract, catalog.Default)
	var in inspection
	err := ins.view(ctx, func(t *tx) error {
		in = inspection{tx: t, path: request.Path, diagnosis: parley.Diagnosis{
			Name: ins.db.Name(), Time: txn.TimeOf(t.Now), Party: parley.Party{Broker: ins.db.ID(), Address: ins.broker.Address()},
		}}
		if err := cmp.Or(broker.CheckPath(t.Tx, request.Path), t.ConfirmCatalog()); err != nil {
			return err
		}
		if _, err := t.checkStop(&in.Findings); err != nil {
			return err
		}
		in.contract()
		if request.Initiator == nil {
			return errors.Join(in.service(request.From), in.checkRoute())
		}
		in.acceptance()
		return errors.Join(in.service(request.To), in.checkReturnRoute(*request.Initiator))
	})
	in.diagnosis.Findings = in.Sorted()
	return in.diagnosis, err
}

// nearMiss points out a name that differs only in case or surrounding space, since names are compared exactly.
func nearMiss[T any](wanted string, objects []T, nameOf func(T) string) string {
	for _, object := range objects {
		if name := nameOf(object); name != wanted && strings.EqualFold(strings.TrimSpace(name), strings.TrimSpace(wanted)) {
			return fmt.Sprintf("; there is %q, and names must match exactly", name)
		}
	}
	return ""
}

func (in *inspection) contract() {
	document := in.Catalog.Document
	contract, err := in.Catalog.Contract(in.path.Contract)
	if err != nil {
		in.Add(parley.LevelError, "contract_missing", "there is no contract %q%s", in.path.Contract,
			nearMiss(in.path.Contract, document.Contracts, func(c catalog.Contract) string { return c.Name })).
			Fix("apply the same contract and message types on both instances")
	}
	for _, messageType := range document.MessageTypes {
		if sentBy, ok := contract.Messages[messageType.Name]; ok {
			in.diagnosis.Messages = append(in.diagnosis.Messages, parley.ContractMessage{
				Type: messageType.Name, SentBy: string(sentBy), Validation: validationOf(messageType),
			})
		}
	}
}

// validationOf describes how a type is validated, with a hash of its schema, so that two instances can be compared.
func validationOf(messageType catalog.MessageType) string {
	mode := cmp.Or(string(messageType.Validation), "none")
	var schema any
	if json.Unmarshal(messageType.Schema, &schema) != nil {
		return mode
	}
	sorted, _ := json.Marshal(schema) // it has just been decoded
	sum := sha256.Sum256(sorted)
	return fmt.Sprintf("%s %x", mode, sum[:6])
}

func (in *inspection) acceptance() {
	service, err := in.Catalog.Service(in.path.To)
	if _, unknown := in.Catalog.Contract(in.path.Contract); err == nil && unknown == nil &&
		!slices.Contains(service.Contracts, in.path.Contract) {
		in.Add(parley.LevelError, "contract_not_accepted", "service %q does not accept dialogs on contract %q", service.Name, in.path.Contract).
			Fix("add the contract to the service's contracts, and run parley apply")
	}
}

func (in *inspection) service(name string) error {
	service, err := in.Catalog.Service(name)
	if err != nil {
		in.Add(parley.LevelError, "service_missing", "there is no service %q%s", name,
			nearMiss(name, in.Catalog.Document.Services, func(s catalog.Service) string { return s.Name })).
			Fix("correct the name, or add the service to the catalog and run parley apply")
		return nil
	}
	queue, _ := in.Catalog.Queue(service.Queue)
	if err := state.CheckEnabled(in.Tx, queue); errors.Is(err, parley.ErrQueueDisabled) {
		noteQueueOff(&in.Findings, queue)
	} else if err != nil {
		return err
	}
	in.activation(queue)
	parked, err := in.DB.ScanIndex(in.Ctx, store.Ready, store.Range{Partition: state.ParkedFamily + queue.Name, Limit: 1})
	for _, entry := range parked {
		in.Add(parley.LevelWarning, "groups_parked", "queue %q has parked groups, such as %q", queue.Name, entry.Sort).
			Fix("parley why %s", advice.Word(entry.Sort))
	}
	return err
}

func (in *inspection) activation(queue catalog.Queue) {
	settings := queue.Activation
	switch {
	case settings == nil:
		return
	case settings.Readers() == 0:
		in.Add(parley.LevelWarning, "activation_off", "the activation of queue %q is off, or has max_readers 0", queue.Name).
			Fix("turn it on and run parley apply, or read the queue yourself")
		return
	case settings.IsProcedure():
		in.Add(parley.LevelInfo, "activation_by_relay", "the relay of source %q runs procedure %s for queue %q, which is not checked from here",
			settings.Source, settings.Procedure, queue.Name)
		return
	case settings.User != "" && !in.Catalog.Allows(settings.User, catalog.RightReceive, queue.Name):
		in.Add(parley.LevelError, "activation_user_denied", "the handler of queue %q runs as user %q, who may not receive from it",
			queue.Name, settings.User).
			Fix("add a grant of receive on the queue to that user, and run parley apply")
	}
	if err := in.inspector.broker.CheckHandler(in.Ctx, *settings); err != nil {
		fix := "start the handler, or correct the queue's activation and run parley apply"
		if settings.Function != "" {
			fix = "check the function's name, and that the instance may invoke it: on AWS, list it in the stack's parameter HandlerArns"
		}
		in.Add(parley.LevelError, "activation_unreachable", "the handler of queue %q cannot be called: %v", queue.Name, err).Fix("%s", fix)
	}
}

func (in *inspection) checkRoute() error {
	e, routed := in.inspector.broker.PlanPath(in.Tx, in.path)
	if !routed {
		in.noteNoRoute("route_missing", in.path.To, "check the name, run parley join, or add a route to the catalog")
	}
	in.diagnosis.RouteAddress, in.diagnosis.RouteBroker = e.Link.Address, e.Link.Broker
	if e.Link.Address == routing.Local {
		in.diagnosis.Party.Blocked = true
		return nil
	}
	if own := in.inspector.broker.Address(); own != "" && strings.TrimSuffix(e.Link.Address, "/") == strings.TrimSuffix(own, "/") {
		in.Add(parley.LevelError, "route_loop", "the route to service %q leads to this instance's own address", in.path.To).
			Fix("give the route the address of the instance that has the service")
	}
	if !e.Link.Encrypted {
		return nil
	}
	return in.sealing(e)
}

func (in *inspection) checkReturnRoute(initiator parley.Party) error {
	if initiator.Broker == in.DB.ID() {
		return nil
	}
	certified, err := in.checkInitiator(initiator)
	if err != nil {
		return err
	}
	side := &dialog.Endpoint{
		FarService: in.path.From, Link: dialog.Link{Broker: initiator.Broker, CertifiedAddress: certified, ClaimedAddress: initiator.Address},
	}
	choice, ok := in.inspector.broker.RouteBack(in.Tx, side)
	in.diagnosis.RouteAddress = choice.Address
	// A TRANSPORT route needs the certificate, whose own trouble has been reported.
	distrusted := certified == "" && (initiator.Blocked || initiator.Certificate != "")
	if !ok && (!distrusted ||
		!slices.ContainsFunc(in.Catalog.Document.Routes, func(r routing.Route) bool { return r.Address == routing.Transport })) {
		in.noteNoRoute("return_route_missing", in.path.From,
			"add a route to "+cmp.Or(initiator.Address, "its instance")+", or one with the address TRANSPORT")
	}
	return nil
}

// noteNoRoute names the routes that come close.
func (in *inspection) noteNoRoute(code, service, fix string) {
	routes, near := in.Catalog.Document.Routes, map[string]bool{}
	for _, route := range routes {
		switch {
		case route.Service != service && route.Service != "":
		case route.Status == catalog.Off:
			near[fmt.Sprintf("; route %q is off", route.Name)] = true
		case !route.ExpiresAt.IsZero() && !txn.TimeOf(in.Now).Before(route.ExpiresAt):
			near[fmt.Sprintf("; route %q expired at %s", route.Name, clockTime(route.ExpiresAt.UnixNano()))] = true
		case route.Broker != "":
			near[fmt.Sprintf("; route %q is for broker %s only", route.Name, route.Broker)] = true
		}
	}
	if len(near) > 0 {
		fix = "correct that route, and run parley apply"
	}
	in.Add(parley.LevelError, code, "no route leads to service %q%s%s", service, strings.Join(slices.Sorted(maps.Keys(near)), ""),
		nearMiss(service, routes, func(r routing.Route) string { return r.Service })).
		Fix("%s", fix)
}
