package sim

import (
	"context"
	"maps"
	"slices"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/ports/blob/memblob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/parley"
)

// backup is an instance at one moment, with what its applications had sent and consumed by then.
type backup struct {
	items          []store.Item
	blobs          *memblob.Store
	keys           map[string]int
	sent, consumed map[*stream][]string
}

func (in *instance) backUpOrRestore() {
	w := in.world
	in.landStragglers()
	if in.backup == nil {
		in.backup = &backup{
			items: in.items.Items(), blobs: in.copyBlobs(), keys: maps.Clone(in.keys),
			sent: map[*stream][]string{}, consumed: map[*stream][]string{},
		}
		for _, s := range w.ledger.streams {
			in.backup.sent[s], in.backup.consumed[s] = slices.Clone(s.sent), slices.Clone(s.consumed)
		}
		return
	}
	w.mark("restore")
	w.tracef("%s is restored", in.name())
	saved := in.backup
	in.items, in.index, in.blobs = memory.Restore(saved.items), memory.Restore(saved.items), saved.blobs
	in.backlog, in.streamed, in.backup = nil, nil, nil
	in.restart()
	// Key files go back with the backup, and KMS does not.
	if w.chance(0.5) {
		in.keys = saved.keys
	}
	w.apps.turns = slices.DeleteFunc(w.apps.turns, func(held turn) bool { return held.instance == in })
	for _, s := range w.ledger.streams {
		if s.writer == in {
			s.sent = saved.sent[s]
		}
		if s.reader == in {
			s.consumed = saved.consumed[s]
		}
	}
	// Dialogs must also survive a restore that the instance cannot notice, such as that of a disk. Certificates need a recovery.
	if w.encryption || w.chance(0.5) {
		in.place++
		in.resume()
	}
}

func (in *instance) resume() {
	in.world.mark("recovery")
	defer in.world.suspendFaults()()
	in.background(func(ctx context.Context, p *process) error {
		for {
			if result, err := p.Recover(ctx, parley.RecoverRequest{Choice: parley.RecoveryResume}); err != nil || !result.More {
				return err
			}
		}
	})
}

func (in *instance) copyBlobs() *memblob.Store {
	ctx, copied := context.Background(), memblob.New(skewedClock{in.world, in.skew}.Now)
	for info, err := range in.blobs.List(ctx, "") {
		in.world.must(err)
		data, err := in.blobs.Get(ctx, info.Key)
		in.world.must(err)
		in.world.must(copied.Put(ctx, info.Key, data))
	}
	return copied
}

// checkRestoresWereNoticed has every side speak once more. A dialog that then carries on must have lost and repeated nothing.
func (w *world) checkRestoresWereNoticed() {
	for _, s := range slices.Clone(w.apps.sides) {
		w.apps.send(s)
	}
	w.drain()
	conversing := map[string]int{}
	for _, in := range w.instances {
		for _, open := range list(in, inspect.Instance.Dialogs, parley.Filter{State: string(parley.StateConversing)}) {
			conversing[open.ConversationID]++
		}
	}
	for _, s := range w.ledger.streams {
		if conversing[s.conversation] > 0 && !slices.Equal(s.sent, s.consumed) {
			w.failf("%s carries on after a restore, though it sent %v and consumed %v", s.name, s.sent, s.consumed)
		}
	}
}
