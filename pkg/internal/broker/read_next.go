package broker

import (
	"context"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// nextReceive is the receive that follows a commit. When that would take the same group again,
// the new lease goes into the commit itself, which saves a write and an fsync.
type nextReceive struct {
	params receiveParams
	batch  parley.Batch
	// tried is the group that some try of the commit leased. The commit may have landed with its reply lost.
	tried string
}

// join takes the lease within the commit if it can.
func (n *nextReceive) join(t *tx) {
	group := t.leased
	if group == nil || group.Queue != n.params.Queue || n.params.Handle != "" || group.Status() != parley.GroupReady || t.hasStagedFor(group) {
		return
	}
	if queue, _ := t.Catalog.Queue(group.Queue); state.CheckEnabled(t.Tx, queue) != nil || !n.wouldChoose(t, group) {
		return
	}
	// A failure to read is for the receive to report, not the commit.
	if batch, err := t.takeLease(group, n.params); err == nil {
		n.tried = group.ID
		t.onCommit = append(t.onCommit, func() { n.batch = batch })
	}
}

func (n *nextReceive) wouldChoose(t *tx, group *dialog.Group) bool {
	if n.params.Group != "" {
		return n.params.Group == group.ID
	}
	ahead, err := t.DB.ScanIndex(t.Ctx, store.Ready, store.Range{
		Partition: state.ReadyFamily + group.Queue, To: state.ReadyRank(group), Limit: 1,
	})
	return err == nil && len(ahead) == 0
}

// hasStagedFor reports whether the commit adds messages to the group, which cannot be read before it lands.
func (t *tx) hasStagedFor(group *dialog.Group) bool {
	return slices.ContainsFunc(t.staged, func(staged *stagedRun) bool {
		return staged.lane.Prefix == state.InLane && group.Member(staged.lane.Owner) != nil
	})
}

// finish returns the batch that join has leased, or else receives one. It hides errors, since the caller would take one for
// a failure of the commit; the caller's next receive reports it.
func (n *nextReceive) finish(ctx context.Context, b *Broker) *parley.Batch {
	if n.batch.Lease == "" && n.tried != "" {
		if batch, err := b.lease(ctx, n.params, n.tried); err == nil {
			n.batch = batch
		}
	}
	if n.batch.Lease == "" {
		var err error
		if n.batch, err = b.Receive(ctx, n.params.ReceiveRequest); err != nil {
			n.batch = emptyBatch()
		}
	}
	return &n.batch
}
