package diagnose_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect/diagnose"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/keys/filekeys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/ports/transport/httptransport"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// Each line is one object, so that a breakage can replace it. Upper-case words stand for what only a running set-up knows.
const (
	common = `
message_types: [{name: Order, validation: json}, {name: Receipt}]
contracts: [{name: Ordering, messages: {Order: initiator, Receipt: target}}]
`
	shopCatalog = common + `
queues: [{name: web}]
services: [{name: Web, queue: web}]
routes: [{name: out, service: Payments, address: "BANK_URL"}]
users: [{name: bank}]
certificates: [{name: bank, user: bank, pem: BANK_PEM}]
bindings: [{name: payments, service: Payments, user: bank}]
`
	bankCatalog = common + `
queues: [{name: payments, activation: {url: "HANDLER_URL"}}]
services: [{name: Payments, queue: payments, contracts: [Ordering], send: [shop]}]
routes: [{name: back, service: Web, address: "SHOP_URL"}]
users: [{name: shop}, {name: clerk}]
certificates: [{name: shop, user: shop, pem: SHOP_PEM}]
`
)

// site is an instance behind a real HTTP server. Nothing runs in the background.
type site struct {
	*Node
	server  *httptest.Server
	client  *parley.Client
	keys    string
	catalog string
	pem     string
	handler http.Handler
}

type functions struct{}

func (functions) Invoke(context.Context, string, []byte) ([]byte, error) {
	panic("a handler was called")
}
func (functions) Check(context.Context, string) error { return errors.New("AccessDeniedException") }

// keyFiles are made once for each name, since RSA keys are slow to make.
var keyFiles sync.Map

func (w *world) addSite(name string) *site {
	t := w.t
	s := &site{keys: t.TempDir()}
	if made, ok := keyFiles.Load(name); ok {
		for file, content := range made.(map[string][]byte) {
			Check(t, os.WriteFile(s.keys+"/"+file, content, 0o600))
		}
	}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }))
	t.Cleanup(s.server.Close)
	s.Node = w.Add(name, "", func(config *broker.Config) {
		config.Address, config.Transport, config.Keys = s.server.URL, httptransport.New(nil), filekeys.New(s.keys)
		config.CheckHandler = activation.Config{Functions: functions{}}.Check
	})
	s.reopen()
	s.client = Must(parley.NewClient(s.server.URL, parley.WithRetryFor(0)))(t)
	s.pem = string(Must(json.Marshal(Must(s.ExportCertificate(AsAdmin(t), parley.ExportRequest{}))(t).PEM))(t))
	made := map[string][]byte{}
	for _, entry := range Must(os.ReadDir(s.keys))(t) {
		made[entry.Name()] = Must(os.ReadFile(s.keys + "/" + entry.Name()))(t)
	}
	keyFiles.Store(name, made)
	return s
}

func (s *site) reopen() {
	s.Restart()
	s.handler = s.API()
}

type world struct {
	*Cluster
	t                 *testing.T
	shop, bank, other *site
	handler           *httptest.Server
	request           diagnose.Request
}

// newWorld has a shop and a bank that have pinned each other, and shows that they work.
func newWorld(t *testing.T) *world {
	w := &world{Cluster: NewCluster(t, Memory), t: t}
	w.handler = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the handler was called") }))
	t.Cleanup(w.handler.Close)
	w.shop, w.bank, w.other = w.addSite("shop"), w.addSite("bank"), w.addSite("other")
	w.shop.catalog, w.bank.catalog, w.other.catalog = shopCatalog, bankCatalog, bankCatalog
	for _, s := range []*site{w.shop, w.bank, w.other} {
		w.change(s, "", "")
	}
	w.request = diagnose.Request{Near: w.shop.client, Far: w.bank.client, Probe: true}
	w.request.Path, w.request.WaitSeconds = parley.Path{From: "Web", To: "Payments", Contract: "Ordering"}, 20

	handle := w.shop.Open(parley.BeginRequest{From: "Web", To: "Payments", Contract: "Ordering", Messages: []parley.Message{parley.Text("Order", "1")}}).Handle
	w.Settle()
	w.bank.Finish(parley.EndRequest{Handle: w.bank.Expect("payments", "1")[0].Handle})
	w.Settle()
	w.shop.Expect("web", "end")
	w.shop.Finish(parley.EndRequest{Handle: handle})
	w.Settle()
	return w
}

func (w *world) change(s *site, old, replacement string) {
	w.t.Helper()
	Contains(w.t, s.catalog, old)
	s.catalog = strings.Replace(s.catalog, old, replacement, 1)
	Must(s.Apply(strings.NewReplacer(
		"SHOP_URL", w.shop.server.URL, "BANK_URL", w.bank.server.URL, "OTHER_URL", w.other.server.URL, "HANDLER_URL", w.handler.URL,
		"SHOP_PEM", w.shop.pem, "BANK_PEM", w.bank.pem, "OTHER_PEM", w.other.pem,
	).Replace(s.catalog), parley.ApplyOptions{Prune: true}))(w.t)
}

// problems returns the codes of the errors and warnings, and their text.
func (w *world) problems() (codes []string, text string) {
	for _, finding := range Must(diagnose.Run(AsAdmin(w.t), w.request))(w.t) {
		if text += finding.Message + "\n" + finding.Fix + "\n"; finding.Level == parley.LevelInfo {
			continue
		}
		if codes = append(codes, finding.Code); finding.Fix == "" {
			w.t.Errorf("%s has no fix", finding.Code)
		}
	}
	return slices.Compact(codes), text
}

func itemsOf(s *site) []store.Item { return s.Config.Store.(*memory.Store).Items() }

func TestAHealthyPathHasNoProblemAndTheProbeLeavesNothing(t *testing.T) {
	w := newWorld(t)
	shop, bank := itemsOf(w.shop), itemsOf(w.bank)
	for _, far := range []diagnose.Instance{w.bank.client, nil} {
		for _, probe := range []bool{true, false} {
			w.request.Far, w.request.Probe = far, probe
			codes, text := w.problems()
			Equal(t, codes, nil)
			Equal(t, strings.Contains(text, "broker "+w.bank.ID()+" would take the dialog"), probe)
		}
	}
	Equal(t, itemsOf(w.shop), shop)
	Equal(t, itemsOf(w.bank), bank)
}

type placed struct {
	store.Store
	id string
}

func (p placed) Place(context.Context) (store.Place, error) {
	return store.Place{ID: p.id, Origin: "it was restored"}, nil
}

type breakage struct {
	name, code, says string
	do               func(*world)
	// blind is the code when only the initiator's instance is asked, with a probe. It is empty where that is not tried.
	blind string
}

func onShop(old, replacement string) func(*world) {
	return func(w *world) { w.change(w.shop, old, replacement) }
}

func onBank(old, replacement string) func(*world) {
	return func(w *world) { w.change(w.bank, old, replacement) }
}

var breakages = []breakage{
	{"the initiator's name has another case", "service_missing", `shop: there is no service "Web"; there is "web"`, onShop("name: Web", "name: web"), "service_missing"},
	{"the target is gone", "service_missing", `bank: there is no service "Payments"`, onBank("name: Payments", "name: Loans"), "service_missing"},
	{"the initiator lacks the contract", "contract_missing", "shop: ", onShop("name: Ordering", "name: Old"), "contract_missing"},
	{"the target lacks the contract", "contract_missing", "bank: ", func(w *world) {
		w.bank.catalog = strings.Replace(w.bank.catalog, "[Ordering]", "[DEFAULT]", 1)
		w.change(w.bank, "name: Ordering", "name: Old")
	}, "contract_missing"},
	{"the target does not list the contract", "contract_not_accepted", "bank: ", onBank("[Ordering]", "[DEFAULT]"), "contract_not_accepted"},
	{"a message type goes the other way", "contract_differs", `"Receipt" is sent by target on shop, and by initiator on bank`, onBank("Receipt: target", "Receipt: initiator"), ""},
	{"a message type is left out", "contract_differs", "by nobody on bank", onBank(", Receipt: target", ""), ""},
	{"a message type is validated otherwise", "validation_differs", "as well_formed_xml on bank", onBank("validation: json", "validation: well_formed_xml"), ""},
	{"there is no route", "route_missing", `shop: no route leads to service "Payments"`, onShop("service: Payments, address", "service: Loans, address"), "route_missing"},
	{"the route is off", "route_missing", `route "out" is off`, onShop("name: out,", "name: out, status: off,"), ""},
	{"the route has expired", "route_missing", `route "out" expired`, func(w *world) {
		w.change(w.shop, "name: out,", "name: out, lifetime_seconds: 60,")
		w.Advance(time.Hour)
	}, ""},
	{"the route leads home", "route_loop", "own address", onShop("BANK_URL", "SHOP_URL"), "route_loop"},
	{"the route names another broker", "route_wrong_broker", "would address broker", func(w *world) { w.change(w.shop, "name: out,", "name: out, broker: "+w.other.ID()+",") }, "probe_refused"},
	{"the route leads to another instance", "probe_refused", "does not hold", onShop("BANK_URL", "OTHER_URL"), "probe_refused"},
	{"the route leads to no instance", "probe_unreachable", "cannot reach", func(w *world) {
		w.change(w.shop, "BANK_URL", "BANK_URL/elsewhere")
	}, "probe_unreachable"},
	{"a local service hides the far one", "route_local", "would never leave", func(w *world) {
		w.shop.catalog = strings.Replace(w.shop.catalog, "service: Payments, address", "address", 1)
		w.change(w.shop, "queue: web}]", "queue: web}, {name: Payments, queue: web}]")
	}, "contract_not_accepted"},
	{"there is no route back", "return_route_missing", `bank: no route leads to service "Web"`, onBank("service: Web", "service: Other"), "return_route_missing"},
	{"the route back leads elsewhere", "return_route_broken", "the return route fails", onBank("SHOP_URL", "OTHER_URL"), "return_route_broken"},
	{"the target's queue is off", "queue_off", `bank: queue "payments"`, onBank("name: payments,", "name: payments, status: off,"), ""},
	{"the initiator's queue is off", "queue_off", `shop: queue "web"`, onShop("{name: web}", "{name: web, status: off}"), "queue_off"},
	{"a poison message has parked a group", "groups_parked", "parley why", func(w *world) {
		w.shop.Open(parley.BeginRequest{From: "Web", To: "Payments", Contract: "Ordering", Messages: []parley.Message{parley.Text("Order", "2")}})
		w.Settle()
		for range 5 {
			Must(w.bank.Rollback(AsAdmin(w.t), parley.RollbackRequest{Lease: w.bank.Take("payments").Lease}))(w.t)
		}
	}, ""},
	{"activation is off", "activation_off", "bank: ", onBank(`"HANDLER_URL"`, `"HANDLER_URL", max_readers: 0`), ""},
	{"the handler is down", "activation_unreachable", "connection refused", func(w *world) { w.handler.Close() }, ""},
	{"the handler may not be invoked", "activation_unreachable", "HandlerArns", onBank(`url: "HANDLER_URL"`, "function: pay"), ""},
	{"the handler's user has no rights", "activation_user_denied", `"clerk"`, onBank(`"HANDLER_URL"`, `"HANDLER_URL", user: clerk`), ""},
	{"there is no binding", "binding_missing", "parley join", onShop("service: Payments, user", "service: Loans, user"), "binding_missing"},
	{"the wrong certificate is pinned", "certificate_mismatch", "does not hold its key", onShop("BANK_PEM", "OTHER_PEM"), "probe_refused"},
	{"the target's certificate has expired", "certificate_unusable", "expired", func(w *world) { w.Clock.Advance(400 * 24 * time.Hour) }, "certificate_unusable"},
	{"the certificates are about to expire", "certificate_expiring", "parley cert rotate", func(w *world) { w.Clock.Advance(350 * 24 * time.Hour) }, "certificate_expiring"},
	{"the target does not know the initiator", "sender_untrusted", "bank: ", onBank("SHOP_PEM", "OTHER_PEM"), "probe_refused"},
	{"the initiator is revoked", "sender_untrusted", "revoked", func(w *world) {
		Must(w.bank.RevokeCertificates(AsAdmin(w.t), parley.RevokeRequest{Identity: "shop"}))(w.t)
	}, "probe_refused"},
	{"the initiator's private keys are lost", "key_unusable", "shop: ", func(w *world) {
		w.shop.Config.Keys = filekeys.New(w.t.TempDir())
		w.shop.reopen()
	}, "key_unusable"},
	{"the target's private keys are lost", "key_unusable", "bank: ", func(w *world) {
		w.bank.Config.Keys = filekeys.New(w.t.TempDir())
		w.bank.reopen()
	}, ""},
	{"the initiator may not connect", "transport_denied", "transport.allow", onBank("users:", "transport: {allow: [clerk]}\nusers:"), "probe_refused"},
	{"the initiator may not send", "send_denied", `"shop" may not send`, onBank("send: [shop]", "send: [clerk]"), "send_denied"},
	{"the target has been restored", "instance_stopped restore_undoes_revocations", "parley recover", func(w *world) {
		for _, id := range []string{"original", "restored"} {
			w.bank.Config.Store = placed{w.bank.Config.Store, id}
			w.bank.reopen()
		}
	}, ""},
	{"the clocks differ", "clock_skew", "20 minutes", func(w *world) {
		w.bank.Config.Clock = clock.NewManual(w.Clock.Now().Add(20*time.Minute + time.Second))
		w.bank.reopen()
	}, ""},
}

func TestEachBreakageIsNamedAndNothingElse(t *testing.T) {
	for _, each := range breakages {
		t.Run(each.name, func(t *testing.T) {
			w := newWorld(t)
			each.do(w)
			codes, text := w.problems()
			Equal(t, fmt.Sprintln(codes, text), fmt.Sprintln(strings.Fields(each.code), text))
			Contains(t, text, each.says)
			if each.blind != "" {
				w.request.Far = nil
				codes, text = w.problems()
				Equal(t, fmt.Sprintln(codes, text), fmt.Sprintln([]string{each.blind}, text))
			}
		})
	}
}

func TestWithoutAProbeAnotherAddressIsOnlySuspect(t *testing.T) {
	w := newWorld(t)
	w.request.Probe = false
	w.change(w.shop, "BANK_URL", strings.Replace(w.bank.server.URL, "127.0.0.1", "localhost", 1))
	codes, _ := w.problems()
	Equal(t, codes, []string{"route_elsewhere"})
	w.request.Probe = true
	codes, _ = w.problems()
	Equal(t, codes, nil)
}

func TestALocalPathNeedsOneInstance(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", "queues: [{name: q}]\nservices: [{name: Web, queue: q}, {name: Orders, queue: q, contracts: [DEFAULT]}]")
		request := diagnose.Request{Near: n, Probe: true}
		request.Path = parley.Path{From: "Web", To: "Orders"}
		findings := Must(diagnose.Run(AsAdmin(t), request))(t)
		Equal(t, []any{len(findings), findings[0].Code}, []any{1, "probe_answered"})
		n.Expect("q")
		request.From, request.To = "Orders", "Web"
		Equal(t, Must(diagnose.Run(AsAdmin(t), request))(t)[0].Code, "contract_not_accepted")
		Refused(t, ErrorOf(diagnose.Run(access.WithCaller(t.Context(), access.User("nobody")), request)), parley.ErrForbidden, 0, "admin")
	})
}

// The cluster's network is like SQS: a frame waits for its instance, and the answer takes a route of its own.
func TestAProbeCrossesAQueue(t *testing.T) { synctest.Test(t, testAProbeCrossesAQueue) }

func testAProbeCrossesAQueue(t *testing.T) {
	c := NewCluster(t, Memory)
	const open = "transport: {allow: [public]}\nqueues: [{name: q}]\n"
	near := c.Add("near", open+`services: [{name: Web, queue: q}]`+"\n"+`routes: [{name: out, address: "http://far.test"}]`)
	c.Add("far", open+`services: [{name: Orders, queue: q, contracts: [DEFAULT], send: [public]}]`+"\n"+`routes: [{name: back, address: "http://near.test"}]`)
	request := parley.ProbeRequest{Path: parley.Path{From: "Web", To: "Orders", Encryption: new(false)}, WaitSeconds: 0.2}
	Equal(t, Must(near.Probe(AsAdmin(t), request))(t).Findings[0].Code, "probe_unanswered")

	request.WaitSeconds = 20
	results := make(chan parley.ProbeResult)
	go func() {
		result, err := near.Probe(AsAdmin(t), request)
		if err != nil {
			t.Error(err)
		}
		results <- result
	}()
	for {
		select {
		case result := <-results:
			Equal(t, []any{result.Broker != "", result.Findings}, []any{true, []parley.Finding{}})
			return
		case <-time.After(10 * time.Millisecond):
			c.Deliver(c.TakeFrames()...)
		}
	}
}
