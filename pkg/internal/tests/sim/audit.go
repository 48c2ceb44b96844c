package sim

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/parley"
)

// sources ship changes from every instance but the first, which is their master. Each repeats itself, as real ones do.
type sources struct {
	world *world
	of    map[*instance]*source
}

type source struct {
	shipper *audit.Shipper
	// shipped is the position up to which the child has said that it stored the changes, and offered the highest it was given.
	shipped, offered int64
	busy             bool
}

func (s *sources) setUp() {
	// Dialogs are rotated several times in a run.
	options := audit.MasterOptions{RotateEvery: new(2 * time.Minute)}
	if !s.world.encryption {
		options.Unencrypted = []string{"http://*.test"}
	}
	_, err := audit.InitMaster(context.Background(), s.world.instances[0].client(), options)
	s.world.must(err)
}

func (s *sources) open(child *instance) {
	w := s.world
	defer w.suspendFaults()()
	options := audit.ShipperOptions{Source: "shop"}
	if !w.encryption {
		options.Master, options.Unencrypted = w.instances[0].address, true
	}
	shipper, err := audit.OpenShipper(context.Background(), child.client(), options)
	w.must(err)
	s.of[child] = &source{shipper: shipper}
}

func changeAt(child *instance, position int64) audit.Change {
	return audit.Change{
		Position: position, Fingerprint: uint64(position) * 7919, Table: fmt.Sprint("t", position%2), Op: audit.Insert,
		Time: start.UnixMicro() + position, After: fmt.Appendf(nil, `{"id":%d,"of":%d}`, position, child.number),
	}
}

func (s *sources) ship(child *instance) {
	w := s.world
	if s.of[child] == nil && child.number > 0 && w.nesting == 0 && (!w.encryption || w.members.joined[child]) {
		s.open(child)
	}
	from := s.of[child]
	if from == nil || from.busy {
		return
	}
	from.busy = true
	defer func() { from.busy = false }()
	first, last := from.shipped+1, from.offered+1+w.random.Int64N(3)
	if first > 1 && w.chance(0.3) {
		w.mark("changes repeated")
		first = max(1, first-1-w.random.Int64N(4))
	}
	var changes []audit.Change
	for position := first; position <= last; position++ {
		changes = append(changes, changeAt(child, position))
	}
	from.offered = last
	err := from.shipper.Ship(context.Background(), audit.Stream{Name: "log"}, changes)
	w.tracef("%s ships %d to %d: %v", child.name(), first, last, err == nil)
	if err == nil {
		from.shipped = last
	} else if w.faultRate == 0 || !parley.IsTemporary(err) {
		w.must(err)
	}
}

// heal ships what a failure has left in doubt.
func (s *sources) heal() {
	for _, child := range s.world.instances {
		if from := s.of[child]; from != nil && from.shipped < from.offered {
			s.ship(child)
		}
	}
}

// check holds that the master has each change once and in order, and that its proof verifies.
func (s *sources) check() {
	w, stored := s.world, map[string]int64{}
	w.instances[0].background(func(ctx context.Context, p *process) error {
		master := inspect.Attach(p.Broker)
		for row, err := range reading.NewReader(master, reading.Query{}).Rows(ctx) {
			w.must(err)
			at := slices.IndexFunc(w.instances, func(in *instance) bool { return in.name() == row.Sender })
			if at < 1 {
				continue // the master's own journal
			}
			stored[row.Sender]++
			if want := changeAt(w.instances[at], stored[row.Sender]); row.Position != want.Position || !bytes.Equal(row.After, want.After) {
				w.failf("the audit has %s where %s belongs", row.After, want.After)
			}
			w.marks["audit row"]++
		}
		verdicts, err := audit.Verify(ctx, master, nil)
		for _, verdict := range verdicts {
			if len(verdict.Problems) > 0 {
				w.failf("the audit does not verify: %+v", verdict.Problems)
			}
		}
		return err
	})
	for _, child := range w.instances {
		if from := s.of[child]; from != nil && stored[child.name()] != from.shipped {
			w.failf("the audit has %d of the %d changes of %s", stored[child.name()], from.shipped, child.name())
		}
	}
}

// isAuditDialog spots the dialogs that the audit has to end by itself.
func isAuditDialog(open parley.Dialog) bool {
	return open.Service == audit.SourceService || open.Service == audit.MasterService
}
