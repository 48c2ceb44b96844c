package behaviour

import (
	"testing"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const webAndOrders = `
queues: [{name: web}, {name: orders}]
services: [{name: Web, queue: web}, {name: Orders, queue: orders, contracts: [DEFAULT]}]`

func TestACheckpointMovesOnlyWithItsCommit(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", webAndOrders)
		handle := n.Open(parley.BeginRequest{From: "Web", To: "Orders", Messages: Texts("one")}).Handle
		batch, checkpoint := n.Take("orders"), parley.Op{Checkpoint: new(int64(7))}
		Equal(t, *batch.Checkpoint, 0)
		Refused(t, ErrorOf(n.Do("", checkpoint)), parley.ErrMalformed, 0, "lease")
		Must(n.Do(batch.Lease, checkpoint))(t)
		Equal(t, List(t, n.Groups, parley.Filter{Queue: "orders"})[0].Dialogs[0].Consumed, 1)

		n.Say(handle, "two")
		lease := n.Take("orders").Lease
		Refused(t, ErrorOf(n.Do(lease, parley.Op{Checkpoint: new(int64(8))}, parley.Op{})), parley.ErrMalformed, 0)
		Must(n.Rollback(AsAdmin(t), parley.RollbackRequest{Lease: lease, Postpone: true}))(t)
		Equal(t, *n.Take("orders").Checkpoint, 7)
	})
}

func TestAWatchThatFiredElsewhereIsDeliveredAndLeavesNoDialog(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("shop", webAndOrders)
		watch := parley.WatchOp{Table: "public.prices", Service: "Web", Text: "w", Fired: &parley.WatchCause{Source: "data"}}
		Refused(t, ErrorOf(n.Do("", parley.Op{Watch: &watch})), parley.ErrMalformed, 0, "fired")
		watch.Fired.Info = "truncate"
		Must(n.Do("", parley.Op{Watch: &watch}))(t)
		expectNotified(t, n, "w change data truncate")
		expectNoWatchLeft(t, c, n)
	})
}
