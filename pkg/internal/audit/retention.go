package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	sweepTimer = "sweep"
	// readsPerTurn bounds the sources, series and uploads that one turn looks at, and linksPerCut its links.
	readsPerTurn = 100
	linksPerCut  = 2000
)

// sweep is one turn of deleting what has outlived the retention. Its cursor is the state of its group.
//
// A source's rows go in two steps. One commit moves its cut and records that in the journal; later ones delete
// the chunks and pieces behind the cut. The ledger stays, so that shipping an expired change again does not bring it back.
type sweep struct {
	Source   string `json:"source,omitempty"`
	Series   string `json:"series,omitempty"`
	Upload   string `json:"upload,omitempty"`
	Rejected string `json:"rejected,omitempty"`

	tables   items.Tables
	settings items.Item[Settings]
	now      time.Time
	before   int64
	reads    int
	ops      []parley.Op
}

func startSweep() parley.Op {
	return parley.Op{Send: &parley.SendRequest{From: retentionService, To: retentionService, Key: sweepTimer, Messages: []parley.Message{{}}}}
}

// expire is driven by the timer of a dialog that the master holds with itself while retention is on.
func expire(ctx context.Context, tables items.Tables, batch parley.Batch, now time.Time) (parley.CommitRequest, error) {
	message, commit := batch.Messages[0], parley.CommitRequest{Consumed: new(1)}
	settings, err := readSettings(ctx, tables)
	if err != nil {
		return commit, err
	}
	if !settings.Value.expires() || message.Kind == parley.KindEnd || message.Kind == parley.KindError {
		commit.Ops, err = endSweepDialog(ctx, tables, message.Handle, settings.Value)
		return commit, err
	}
	s := sweep{tables: tables, settings: settings, now: now}
	if batch.State != nil && message.Kind == parley.KindTimer {
		if err := json.Unmarshal(batch.State, &s); err != nil {
			return commit, err
		}
	}
	finished, err := s.run(ctx)
	var pause time.Duration
	if finished {
		s, pause = sweep{ops: s.ops}, min(time.Hour, cmp.Or(settings.Value.KeepFor, time.Hour))
	}
	commit.Ops = append(append(s.ops, parley.Op{State: &parley.StateOp{Value: items.Encode(s)}}), timer(message.Handle, sweepTimer, pause)...)
	return commit, err
}

// endSweepDialog also begins the next dialog while retention is on, so that no recovery or stray end can stop it.
func endSweepDialog(ctx context.Context, tables items.Tables, handle string, settings Settings) ([]parley.Op, error) {
	side, err := findDialog(ctx, tables, handle)
	ops := end(parley.EndRequest{Handle: handle, Discard: side.Initiator})
	if !settings.expires() || err != nil {
		return ops, err
	}
	// A send by key is refused until the initiator has ended, so the side that ends last begins the next.
	if !side.Initiator {
		sides, err := tables.Dialogs(ctx, parley.Filter{Service: retentionService})
		if err != nil || slices.ContainsFunc(sides.Items, func(other parley.Dialog) bool { return other.Initiator && hasFailed(other) }) {
			return ops, err
		}
	}
	return append(ops, startSweep()), nil
}

func (s *sweep) run(ctx context.Context) (finished bool, err error) {
	settings := s.settings.Value
	if next := settings.Pending; next != nil && !s.now.Before(next.At) {
		settings.KeepFor, settings.Pending = next.KeepFor, nil
		s.ops, err = changeSettings(ctx, s.tables, s.settings, settings, Caller{Time: s.now})
		return false, err
	}
	if settings.KeepFor == 0 {
		return true, nil
	}
	s.before = s.now.Add(-settings.KeepFor).UnixMicro()
	for head, err := range sourceItems.List(ctx, s.tables, sourcesPart, parley.Filter{From: s.Source}) {
		if err != nil {
			return false, err
		}
		if head.ID != s.Source {
			s.Source, s.Series, s.Upload = head.ID, "", ""
		}
		if clean, err := s.sweepSource(ctx, head); !clean {
			return false, err
		}
	}
	s.Source = "~" // behind every id
	return s.sweepRejected(ctx)
}

// hasRoom counts a read, and reports whether the turn can go on.
func (s *sweep) hasRoom() bool {
	s.reads++
	return s.reads <= readsPerTurn && len(s.ops) < commitItems
}

func (s *sweep) sweepSource(ctx context.Context, head items.Item[source]) (clean bool, err error) {
	c, err := readControl(ctx, s.tables, head.ID)
	if err != nil || !s.hasRoom() {
		return false, err
	}
	if !head.Value.chained() {
		if len(s.ops) == 0 {
			s.ops, err = adoptStep(ctx, s.tables, head, s.now)
		}
		return false, err
	}
	if c.Value.Hold == "" {
		if moved, err := s.moveCut(ctx, head, c); moved || err != nil {
			return false, err
		}
	}
	if clean, err := s.sweepIndexes(ctx, c.Value.Cut.Count); !clean {
		return false, err
	}
	if clean, err := s.sweepChunks(ctx, c.Value.Cut.Count); !clean || c.Value.Hold != "" {
		return clean, err
	}
	return s.sweepUploads(ctx, c)
}

// moveCut commits only if neither the settings nor the source's hold have changed since they were read.
func (s *sweep) moveCut(ctx context.Context, head items.Item[source], c items.Item[control]) (moved bool, err error) {
	cut, rows, err := expiredLinks(ctx, s.tables, head.ID, c.Value.Cut, s.before, linksPerCut)
	if moved = cut != c.Value.Cut; !moved || err != nil || len(s.ops) > 0 {
		return moved, err
	}
	record := recordOf(head, ActionDelete, Caller{Time: s.now})
	record.Through = cut.Count
	record.Detail = fmt.Sprintf("%s had been kept for %v", plural.Of(rows, "row"), period.Period(s.settings.Value.KeepFor))
	c.Value.Cut, s.Series = cut, ""
	s.ops, err = journal(ctx, s.tables, record)
	s.ops = append(s.ops, controlItems.Put(&c), settingsItems.Unchanged(s.settings))
	return true, err
}

// expiredLinks returns the end of at most so many links after a place that have arrived before a time, and how many rows they have.
func expiredLinks(
	ctx context.Context, tables items.Tables, sourceID string, from chainPlace, before int64, most int,
) (chainPlace, int64, error) {
	var rows int64
	for item, err := range linksAfter(ctx, tables, sourceID, from) {
		if most--; err != nil || item.Value.Received >= before || most < 0 {
			return from, rows, err
		}
		from, rows = chainPlace{item.Value.head(), item.ID}, rows+int64(len(item.Value.listed()))
	}
	return from, rows, nil
}
