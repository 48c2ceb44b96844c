package debezium

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
	"github.com/parleymq/parley/pkg/parley"
)

// commitTries bounds how often a commit is planned anew because another run of the source has written first.
const commitTries = 100

// prepared is a change to which the rules have been applied.
type prepared struct {
	audit.Change
	mark    seen.Mark
	columns *coltypes.Table
}

// batch gathers as many changes as one commit can ship.
type batch struct {
	changes []prepared
	size    audit.BatchSize
}

func (b *batch) add(change prepared) (full bool) {
	if len(b.changes) == 0 {
		clear(b.changes[:cap(b.changes)]) // what the last batch left could be large
	}
	b.changes = append(b.changes, change)
	return b.size.Add(&change.Change)
}

// take empties the batch. The changes are valid until the next add.
func (b *batch) take() []prepared {
	changes := b.changes
	*b = batch{changes: changes[:0]}
	return changes
}

// numbering gives the new changes of one commit their names in a stream.
type numbering interface {
	// name is what a change is called if it is new.
	name(change *prepared) seen.Name
	note(change *prepared, repeat bool)
	// writes store how far the stream has then got.
	writes(pass seen.Pass) []parley.Op
}

// committed says what a commit did with the first of the changes that it was given.
type committed struct {
	taken, fresh int
	// repeats has the changes that had come before, under their first names.
	repeats map[string][]audit.Change
}

// commit ships the new ones among the leading changes, in one commit with the index and the stream's position.
// So a change is known as shipped exactly if it is.
func (s *Source) commit(ctx context.Context, changes []prepared, pass *seen.Pass, stream numbering) (done committed, err error) {
	defer func() {
		if err != nil {
			s.index.Forget()
		}
		if errors.Is(err, parley.ErrConditionFailed) {
			err = cmp.Or(s.rules.Save(ctx), err)
		}
	}()
	marks, fresh, next := s.marks[:0], s.fresh[:0], pass.Clone()
	defer func() {
		clear(fresh) // they could be large
		s.marks, s.fresh = marks, fresh
	}()
	for i := range changes {
		marks = append(marks, changes[i].mark)
	}
	done.repeats = map[string][]audit.Change{}
	for ; done.taken < len(changes) && !s.index.Full(); done.taken++ {
		change := &changes[done.taken]
		name, repeat, err := next.Judge(ctx, s.index, marks[done.taken:], stream.name(change))
		if err != nil {
			return committed{}, err
		}
		stream.note(change, repeat)
		named := change.Change
		if named.Position, named.Fingerprint = name.Position, name.Fingerprint; repeat {
			done.repeats[name.Stream] = append(done.repeats[name.Stream], named)
		} else {
			fresh = append(fresh, named)
		}
	}
	to := audit.Stream{Name: stream.name(&changes[0]).Stream}
	ops := append(append(stream.writes(next), s.rules.Guard()), s.index.Writes()...)
	if err := s.shipper.Ship(ctx, to, fresh, ops...); err != nil {
		return committed{}, err
	}
	if *pass, done.fresh = next, len(fresh); len(fresh) > 0 && !fresh[len(fresh)-1].Op.IsNote() {
		s.reached = fresh[len(fresh)-1].Time
	}
	return done, nil
}

// sendRepeats lets the master count the repeats, and store those that a restore has taken from it.
func (s *Source) sendRepeats(ctx context.Context, done committed) error {
	for _, stream := range slices.Sorted(maps.Keys(done.repeats)) {
		if err := s.shipper.Ship(ctx, audit.Stream{Name: stream}, done.repeats[stream]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) count(done committed) {
	s.result.Shipped += int64(done.fresh)
	s.result.Repeats += int64(done.taken - done.fresh)
}
