package upgrade

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

func applyTo(t *testing.T, server *servertest.Server, catalogYAML string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog.yaml")
	Check(t, os.WriteFile(path, []byte(catalogYAML), 0o600))
	server.Must("apply", path)
}

func switchTo(t *testing.T, server *servertest.Server, binary string) {
	t.Helper()
	Equal(t, server.Stop(), 0)
	server.Binary = binary
	server.Restart()
}

func TestKeysOfTheReleaseAreFoundAndEndedAgainstAReleasedTarget(t *testing.T) {
	released := releasedBinary(t)
	t.Parallel()
	hub, shop := servertest.StartBinary(t, released, "hub"), servertest.StartBinary(t, released, "shop")
	applyTo(t, hub, `
authority: true
queues: [{name: orders}]
services: [{name: Orders, queue: orders, contracts: [DEFAULT], send: [members]}]
routes: [{name: back, address: TRANSPORT}]`)
	applyTo(t, shop, "queues: [{name: web}]\nservices: [{name: Web, queue: web}]")
	shop.Must("join", hub.URL, "--name", "branch-7")
	send := []string{"send", "--from", "Web", "--to", "Orders", "--key"}
	shop.Must(append(send, "old", "first")...)
	Contains(t, hub.Must("receive", "orders", "--wait", "20s"), "first")
	Eventually(t, "it is acknowledged", func() bool { return shop.Must("transmission") == "" })

	switchTo(t, shop, servertest.Binary(t))
	Contains(t, shop.Must("why", "old"), "dialog_open")
	Contains(t, shop.Must("join", hub.URL), "as branch-7")
	for _, key := range []string{"old", "new"} {
		shop.Must(append(send, key, "--last", "last of "+key)...)
		Contains(t, hub.Must("receive", "orders", "--wait", "20s"), "last of "+key)
	}
	Eventually(t, "all dialogs have closed", func() bool { return shop.Must("dialogs")+hub.Must("dialogs") == "" })
}

func TestTheReleaseRefusesACatalogThatItWouldMisreadUntilThatIsUndone(t *testing.T) {
	released := releasedBinary(t)
	t.Parallel()
	shop := servertest.StartBinary(t, servertest.Binary(t), "shop")
	const queue = "queues: [{name: orders%s}]"
	applyTo(t, shop, fmt.Sprintf(queue, ", activation: {procedure: take_order, source: shop}"))
	Equal(t, shop.Stop(), 0)
	// A server that does start is ended by the deadline, and then has not said this.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	said, _ := exec.CommandContext(ctx, released, "serve", "--data", shop.Data, "--listen", "127.0.0.1:0").CombinedOutput()
	Contains(t, string(said), "format version 2", "upgrade Parley")

	shop.Restart()
	applyTo(t, shop, fmt.Sprintf(queue, ""))
	switchTo(t, shop, released)
	Contains(t, shop.Must("queues"), "orders")
}
