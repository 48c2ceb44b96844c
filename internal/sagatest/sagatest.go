// Package sagatest runs examples/saga and examples/postgres-saga, in whichever home.
package sagatest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/parley"
)

// Saga is the example on one instance.
type Saga struct {
	Client *parley.Client
	// Directory is where examples/saga is.
	Directory string
	// Target replaces the url in the catalog, as "function: saga" would.
	Target string
}

// Apply applies the example's catalog.
func (s Saga) Apply(t *testing.T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Directory, "catalog.yaml"))
	Check(t, err)
	s.apply(t, strings.ReplaceAll(string(text), `url: "http://127.0.0.1:9000/"`, s.Target))
}

func (s Saga) apply(t *testing.T, catalogYAML string) {
	t.Helper()
	catalog, err := yaml.YAMLToJSON([]byte(catalogYAML))
	Check(t, err)
	_, err = s.Client.ApplyCatalog(t.Context(), catalog, parley.ApplyOptions{})
	Check(t, err)
}

// Check places an order that succeeds, two that a partner refuses, and one that times out.
func (s Saga) Check(t *testing.T) {
	s.Apply(t)
	s.order(t, `{"id": "1", "item": "book", "card": "good"}`, "confirmed", "")
	s.order(t, `{"id": "2", "item": "unicorn", "card": "good"}`, "cancelled", "out of stock")
	s.order(t, `{"id": "3", "item": "book", "card": "expired"}`, "cancelled", "card declined")
	s.awaitHolds(t, "1", "confirmed", "confirmed")
	s.awaitHolds(t, "2", "refused", "released")
	s.awaitHolds(t, "3", "released", "refused")

	s.apply(t, "queues: [{name: partners}]")
	// Another process may use its copy of the catalog for a second more. Sleeping longer does no harm.
	time.Sleep(1500 * time.Millisecond)
	s.order(t, `{"id": "4", "item": "book", "card": "good", "within_seconds": 1}`, "cancelled", "timed out")
	s.Apply(t)
	s.awaitHolds(t, "4", "released", "released")

	for _, queue := range []string{"customers", "sagas", "partners"} {
		await(t, "the groups of "+queue, "[]", func() string { return fmt.Sprint(all(t, s.Client.Groups, parley.Filter{Queue: queue})) })
	}
}

func (s Saga) order(t *testing.T, order, outcome, reason string) {
	t.Helper()
	begun, err := s.Client.Begin(t.Context(), parley.BeginRequest{
		From: "Customer", To: "Orders", Contract: "Ordering", Messages: []parley.Message{{Type: "Order", JSON: []byte(order)}},
	})
	Check(t, err)
	await(t, "the outcome of "+order, outcome+": "+reason, func() string {
		batch, err := s.Client.Receive(t.Context(), parley.ReceiveRequest{Queue: "customers", Handle: begun.Handle, WaitSeconds: 5, LeaseSeconds: 120})
		if Check(t, err); batch.Lease == "" {
			return "nothing"
		}
		var got struct{ Outcome, Reason string }
		var tx parley.Tx
		Check(t, batch.Messages[0].Decode(&got))
		tx.End(begun.Handle)
		_, err = s.Client.CommitTx(t.Context(), batch.Lease, &tx)
		if Check(t, err); got.Outcome != outcome || got.Reason != reason {
			t.Fatalf("the outcome of %s is %+v", order, got)
		}
		return got.Outcome + ": " + got.Reason
	})
}

func (s Saga) awaitHolds(t *testing.T, order, inventory, payment string) {
	t.Helper()
	await(t, "the holds of order "+order, fmt.Sprintf("[{Inventory %s} {Payment %s}]", inventory, payment), func() string {
		var holds []struct{ Partner, Status string }
		for _, item := range all(t, s.Client.Items, parley.Filter{Table: "holds", Key: fmt.Sprintf(`{"order": %q}`, order)}) {
			holds = append(holds, struct{ Partner, Status string }{})
			Check(t, parley.Message{JSON: item}.Decode(&holds[len(holds)-1]))
		}
		return fmt.Sprint(holds)
	})
}

func all[T any](t *testing.T, listing func(context.Context, parley.Filter) (parley.Page[T], error), filter parley.Filter) []T {
	t.Helper()
	page, err := listing(t.Context(), filter)
	Check(t, err)
	return page.Items
}

func await(t *testing.T, what, want string, look func() string) {
	t.Helper()
	Await(t, what+" to be "+want, func() (string, bool) {
		got := look()
		return got, got == want
	})
}
