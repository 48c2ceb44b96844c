package upgrade

import (
	"bytes"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestLargeMessagesCrossBetweenReleasesInBothDirections(t *testing.T) {
	released := releasedBinary(t)
	for name, binaries := range map[string][2]string{"to": {released, servertest.Binary(t)}, "from": {servertest.Binary(t), released}} {
		t.Run("begun "+name+" the release", func(t *testing.T) {
			t.Parallel()
			hub, child := servertest.StartBinary(t, binaries[0], "hub"), servertest.StartBinary(t, binaries[1], "child")
			Must(hub.Client.ApplyCatalog(t.Context(), []byte(`{"authority": true, "queues": [{"name": "q"}],
				"services": [{"name": "Hub", "queue": "q", "contracts": ["DEFAULT"], "send": ["members"]}],
				"routes": [{"name": "back", "address": "TRANSPORT"}]}`), parley.ApplyOptions{}))(t)
			Must(child.Client.ApplyCatalog(t.Context(), []byte(`{"queues": [{"name": "q"}], "services": [{"name": "Child", "queue": "q"}]}`),
				parley.ApplyOptions{}))(t)
			child.Must("join", hub.URL)

			// Several dialogs, so that they have to take turns on the link.
			const dialogs = 3
			large := []parley.Message{parley.Text("", strings.Repeat("0123456789abcdef!", 200_000))}
			receive := func(at *servertest.Server) string {
				batch := Await(t, "a large message", func() (parley.Batch, bool) {
					batch := Must(at.Client.Receive(t.Context(), parley.ReceiveRequest{Queue: "q", WaitSeconds: 5}))(t)
					return batch, batch.Lease != ""
				})
				Equal(t, len(batch.Messages) == 1 && bytes.Equal(batch.Messages[0].Body(), large[0].Body()), true)
				Must(at.Client.Commit(t.Context(), parley.CommitRequest{Lease: batch.Lease}))(t)
				return batch.Messages[0].Handle
			}
			for range dialogs {
				Must(child.Client.Begin(t.Context(), parley.BeginRequest{From: "Child", To: "Hub", Messages: large}))(t)
			}
			for range dialogs {
				Must(hub.Client.Send(t.Context(), parley.SendRequest{Handle: receive(hub), Messages: large}))(t)
			}
			for range dialogs {
				receive(child)
			}
		})
	}
}
