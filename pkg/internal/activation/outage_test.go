package activation_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/activation"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestAnOutageOf25SecondsParksNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		retryAfter, setting string
		parked              int
	}{{"2", "", 0}, {"date", "", 0}, {"", "max_attempts: 8,", 0}, {"", "", 20}, {"soon", "", 20}} {
		c := NewCluster(t, Memory)
		backAt := c.Clock.Now().Add(25 * time.Second)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if c.Clock.Now().Before(backAt) {
				if w.Header().Set("Retry-After", test.retryAfter); test.retryAfter == "date" {
					w.Header().Set("Retry-After", backAt.UTC().Format(http.TimeFormat))
				}
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, "{}")
		}))
		t.Cleanup(server.Close)
		n := c.Add("shop", shop("builtin: test"))
		Must(n.Apply(fmt.Sprintf("queues: [{name: orders, %s activation: {url: %q}}]", test.setting, server.URL), parley.ApplyOptions{}))(t)
		for range 20 {
			order(n, "a")
		}
		for range 60 {
			serve(t, configOf(n, nil))
			c.Advance(time.Second)
		}
		queue := List(t, n.Queues, parley.Filter{Queue: "orders"})[0]
		Equal(t, [2]int{queue.ParkedGroups, int(queue.Messages)}, [2]int{test.parked, test.parked}, test)
	}
}

func TestOneGroupThatIsTurnedAwayHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	n := atURL(t, c, func(w http.ResponseWriter, r *http.Request) {
		if Gist(batchOf(r).Messages)[0] == "unlucky" {
			w.Header().Set("Retry-After", "99999999999999999999")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, "{}")
	})
	order(n, "unlucky")
	c.Advance(time.Second)
	order(n, "a")
	serve(t, configOf(n, nil))
	Equal(t, Gist(List(t, n.Messages, parley.Filter{Queue: "orders"})), []string{"unlucky"})
	delayed := List(t, n.Groups, parley.Filter{Queue: "orders", State: parley.GroupDelayed})[0]
	Equal(t, [2]any{delayed.Attempts, delayed.Until.Sub(c.Clock.Now()).Round(time.Minute)}, [2]any{0, time.Hour})
}

func TestACallerThatEndsItsDialogDuringTheCallParksNothing(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]func(parley.Batch, *parley.Tx, string){
		"if_open": func(_ parley.Batch, tx *parley.Tx, handle string) { tx.SendIfOpen(handle, Texts("reply")...) },
		"the dialog's state": func(batch parley.Batch, tx *parley.Tx, handle string) {
			if batch.Dialogs[0].State == parley.StateConversing {
				tx.Send(handle, Texts("reply")...)
			}
		},
		"the end in the batch": func(batch parley.Batch, tx *parley.Tx, handle string) {
			if !slices.Contains(Gist(batch.Messages), "end") {
				tx.Send(handle, Texts("reply")...)
			}
		},
	} {
		c := NewCluster(t, Memory)
		n := c.Add("shop", shop("builtin: test"))
		begun := order(n, "a", "b")
		config := configOf(n, func(_ context.Context, batch parley.Batch, tx *parley.Tx) error {
			for _, message := range batch.Messages {
				if message.Kind == parley.KindMessage {
					reply(batch, tx, message.Handle)
				} else {
					tx.End(message.Handle)
				}
			}
			return ErrorOf(n.End(AsAdmin(t), parley.EndRequest{Handle: begun.Handle, IfOpen: true}, ""))
		})
		for range 2 {
			serve(t, config)
			c.Advance(time.Minute)
		}
		Equal(t, List(t, n.Groups, parley.Filter{}), nil, name)
	}
}

func TestTheDispatcherLeavesAProcedureToItsRelay(t *testing.T) {
	t.Parallel()
	n := NewCluster(t, Memory).Add("shop", shop("procedure: take_order, source: shop"))
	order(n, "a")
	dispatcher := activation.New(configOf(n, nil))
	Equal(t, Must(dispatcher.Waiting(AsAdmin(t)))(t), nil)
	Equal(t, Must(dispatcher.Serves(AsAdmin(t), "orders"))(t), false)
	Check(t, dispatcher.Serve(AsAdmin(t), "orders"))
	group := onlyGroup(t, n)
	Equal(t, [2]string{group.Status, group.Cause}, [2]string{parley.GroupReady, ""})
}
