package debezium

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
	"github.com/parleymq/parley/pkg/parley"
)

// A file's stream has its row changes without the repeats, so a change's position is its number less the repeats before it.

// repeats lists those of one commit. It is stored under the number of the commit's last change.
type repeats struct {
	// Before counts the repeats of earlier commits.
	Before  int64   `json:"before"`
	Numbers []int64 `json:"numbers"`
}

const repeatItems items.Table[repeats] = audit.ShippedTable

func (s *Source) repeatsPart() string { return s.shipper.Part("repeats#" + s.standing.ID) }

// fileCommit is the numbering of a file's stream.
type fileCommit struct {
	source  *Source
	stream  items.Item[progress]
	trail   []byte
	last    uint64
	repeats repeats
}

func (c *fileCommit) name(change *prepared) seen.Name {
	return seen.Name{Stream: c.stream.ID, Position: change.Position - c.stream.Value.Repeats, Fingerprint: change.Fingerprint}
}

func (c *fileCommit) note(change *prepared, repeat bool) {
	c.trail = binary.BigEndian.AppendUint64(c.trail, change.Fingerprint)
	if c.stream.Value.Position, c.last = change.Position, change.Fingerprint; repeat {
		c.stream.Value.Repeats, c.repeats.Numbers = c.stream.Value.Repeats+1, append(c.repeats.Numbers, change.Position)
	}
}

func (c *fileCommit) writes(seen.Pass) []parley.Op {
	c.stream.Value.Fingerprint = hexadecimal(c.last)
	key := c.source.trailKey(c.stream.ID, c.stream.Value.Position)
	ops := []parley.Op{progressItems.Put(&c.stream), trailItems.Add(key, c.trail)}
	if c.repeats.Numbers != nil {
		ops = append(ops, repeatItems.Add(items.Key{Part: c.source.repeatsPart(), ID: key.ID}, c.repeats))
	}
	return ops
}

// flush ships a batch of a file's events in their order.
func (s *Source) flush(ctx context.Context, changes []prepared) error {
	if len(changes) == 0 {
		return nil
	}
	if err := s.rules.Save(ctx); err != nil {
		return err
	}
	for len(changes) > 0 {
		ship, belongs := s.shipNew, func(change prepared) bool { return change.Op != audit.DDL }
		if changes[0].Op == audit.DDL {
			ship, belongs = s.shipSchemaChanges, func(change prepared) bool { return change.Op == audit.DDL }
		} else if last := s.standing.Value.Position; changes[0].Position <= last {
			ship, belongs = s.reship, func(change prepared) bool { return change.Op != audit.DDL && change.Position <= last }
		}
		alike := changes
		if end := slices.IndexFunc(changes, func(change prepared) bool { return !belongs(change) }); end >= 0 {
			alike = changes[:end]
		}
		if err := s.describe(ctx, alike); err != nil {
			return err
		}
		taken, err := ship(ctx, alike)
		if err != nil {
			return err
		}
		changes = changes[taken:]
	}
	s.showProgress(s.result)
	return nil
}

func (s *Source) shipNew(ctx context.Context, changes []prepared) (taken int, _ error) {
	for range commitTries {
		plan := &fileCommit{source: s, stream: s.standing, repeats: repeats{Before: s.standing.Value.Repeats}}
		done, err := s.commit(ctx, changes, &s.pass, plan)
		if err == nil {
			s.count(done)
			s.standing = plan.stream
			return done.taken, s.sendRepeats(ctx, done)
		}
		if !errors.Is(err, parley.ErrConditionFailed) {
			return 0, err
		}
		stored, err := progressItems.Get(ctx, s.shipper.Client, s.standing.Key)
		if err != nil {
			return 0, err
		}
		if stored.Revision != s.standing.Revision {
			break
		}
	}
	return 0, fmt.Errorf("%w as source %q; none is shipped twice, so run this again once it ends", errOtherRun, s.result.Source)
}

// reship sends changes that the stream has, at the positions that they were given then.
func (s *Source) reship(ctx context.Context, changes []prepared) (taken int, _ error) {
	near := repeats{Before: s.standing.Value.Repeats}
	from, last := parley.Filter{From: audit.Sortable(changes[0].Position), Limit: 10}, changes[len(changes)-1].Position
	for item, err := range repeatItems.List(ctx, s.shipper.Client, s.repeatsPart(), from) {
		if err != nil {
			return 0, err
		}
		near.Before, near.Numbers = min(near.Before, item.Value.Before), append(near.Numbers, item.Value.Numbers...)
		if item.ID >= audit.Sortable(last) {
			break
		}
	}
	var own []audit.Change
	for _, change := range changes {
		if earlier, isRepeat := slices.BinarySearch(near.Numbers, change.Position); !isRepeat {
			change.Position -= near.Before + int64(earlier)
			own = append(own, change.Change)
		}
	}
	if err := s.shipper.Ship(ctx, audit.Stream{Name: s.standing.ID}, own); err != nil {
		return 0, err
	}
	s.count(committed{taken: len(changes), fresh: len(own)})
	return len(changes), nil
}

// shipSchemaChanges meets those of a file again in every run, since they do not count towards its position.
func (s *Source) shipSchemaChanges(ctx context.Context, changes []prepared) (taken int, _ error) {
	done, err := s.appendToLog(ctx, changes)
	if err == nil && s.options.Again {
		done.fresh, err = done.taken, s.sendRepeats(ctx, done)
	}
	s.result.Shipped += int64(done.fresh)
	s.result.Already += int64(done.taken - done.fresh)
	return done.taken, err
}
