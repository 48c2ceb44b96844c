package audit

import (
	"context"
	"fmt"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/parley"
)

// sweepChunks deletes the source's chunks that lie wholly behind the cut.
func (s *sweep) sweepChunks(ctx context.Context, cut int64) (clean bool, err error) {
	if cut == 0 {
		return true, nil
	}
	for table, err := range seriesItems.List(ctx, s.tables, tablesPart+s.Source, parley.Filter{From: s.Series}) {
		if s.Series = table.ID; err != nil || !s.hasRoom() {
			return false, err
		}
		if clean, err := s.sweepSeries(ctx, cut); !clean {
			return false, err
		}
		if refilled := table.Value.Refilled; refilled != nil && refilled.To <= cut {
			s.ops = append(s.ops, seriesItems.Remove(table.Key))
		}
	}
	s.Series = "~" // behind every id
	return true, nil
}

func (s *sweep) sweepSeries(ctx context.Context, cut int64) (clean bool, err error) {
	for item, err := range chunkItems.ListForRemoval(ctx, s.tables, changesPart+s.Series, parley.Filter{Limit: 4}) {
		// The id ends in the first ordinal, and is all that is left of a damaged chunk.
		if _, first, _ := strings.Cut(item.ID, "-"); err != nil || first > Sortable(cut) {
			return err == nil, err
		}
		var entries []entry
		// A chunk that cannot be read must not keep those behind it for ever.
		if err := skipDamaged(items.Unpack("a chunk", item.Value.Entries, &entries)); err != nil {
			return false, err
		}
		if len(entries) > 0 && entries[len(entries)-1].Ordinal > cut {
			return true, nil
		}
		for _, e := range entries {
			// The pieces that an incomplete row lacked belong to the whole row, if that has come since.
			if e.Large == nil || e.Incomplete {
				continue
			}
			if clean, err := s.sweepPieces(ctx, e.piecesPart(s.Source)); !clean {
				return false, err
			}
		}
		if len(s.ops) >= commitItems {
			return false, nil
		}
		s.ops = append(append(s.ops, keepAncestry(s.Source, item.ID, entries)...), chunkItems.Remove(item.Key))
	}
	return true, nil
}

// sweepPieces deletes one change's pieces, and then its upload.
func (s *sweep) sweepPieces(ctx context.Context, part string) (clean bool, err error) {
	for item, err := range pieceItems.ListForRemoval(ctx, s.tables, part, parley.Filter{}) {
		if err != nil || len(s.ops) >= commitItems {
			return false, err
		}
		s.ops = append(s.ops, pieceItems.Remove(item.Key))
	}
	item, err := uploadItems.Get(ctx, s.tables, uploadKey(s.Source, part))
	if err != nil || item.Revision == 0 || len(s.ops) >= commitItems {
		return err == nil && item.Revision == 0, err
	}
	s.ops = append(s.ops, uploadItems.Remove(item.Key))
	return true, nil
}

// sweepUploads deletes the old pieces of changes that never came.
func (s *sweep) sweepUploads(ctx context.Context, c items.Item[control]) (clean bool, err error) {
	for item, err := range uploadItems.List(ctx, s.tables, uploadsPart+s.Source, parley.Filter{From: s.Upload, Limit: 1000}) {
		if s.Upload = item.ID; err != nil {
			return false, err
		}
		if item.Value.Received >= s.before {
			continue
		}
		if !s.hasRoom() {
			return false, nil
		}
		// The head is read first, and guards the deletion against the change arriving just now.
		head, err := sourceItems.Get(ctx, s.tables, items.Key{Part: sourcesPart, ID: s.Source})
		if err != nil {
			return false, err
		}
		if stored, err := s.isStored(ctx, item.Value); err != nil {
			return false, err
		} else if stored {
			continue
		}
		if len(s.ops) > 0 {
			return false, nil
		}
		s.ops = []parley.Op{sourceItems.Unchanged(head), controlItems.Unchanged(c), uploadItems.Remove(item.Key)}
		return false, s.sweepOrphan(ctx, item)
	}
	return true, nil
}

// sweepOrphan keeps the upload listed, with no sum, until its last piece has gone.
func (s *sweep) sweepOrphan(ctx context.Context, item items.Item[upload]) error {
	last := len(s.ops) - 1
	for piece, err := range pieceItems.ListForRemoval(ctx, s.tables, item.ID, parley.Filter{}) {
		if err != nil || len(s.ops) >= commitItems {
			item.Value.Sum = pieceSum{}
			s.ops[last] = uploadItems.Put(&item)
			return err
		}
		s.ops = append(s.ops, pieceItems.Remove(piece.Key))
	}
	return nil
}

func (s *sweep) isStored(ctx context.Context, u upload) (bool, error) {
	l, err := openLedger(ctx, s.tables, s.Source, u.Stream)
	if err != nil {
		return false, err
	}
	revision, err := l.revisionOf(ctx, s.tables, u.Position, u.Fingerprint)
	return revision != 0, err
}

// sweepRejected deletes old unreadable messages, except those of a sender that has any source on hold.
func (s *sweep) sweepRejected(ctx context.Context) (clean bool, err error) {
	if len(s.ops) > 0 {
		return false, nil
	}
	clean, held := true, map[string]bool{}
	bounds := parley.Filter{From: s.Rejected, To: Sortable(max(0, s.before)), Limit: 4}
	if bounds.From >= bounds.To {
		return true, nil
	}
	for item, err := range rejectedItems.ListForRemoval(ctx, s.tables, rejectedPart, bounds) {
		if s.Rejected = item.ID; err != nil {
			return false, err
		}
		if clean = s.hasRoom(); !clean {
			break
		}
		if _, known := held[item.Value.Sender]; !known {
			if held[item.Value.Sender], err = s.hasHold(ctx, item.Value.Sender); err != nil {
				return false, err
			}
		}
		if !held[item.Value.Sender] {
			s.ops = append(s.ops, rejectedItems.Remove(item.Key))
		}
	}
	if len(s.ops) == 0 {
		return clean, nil
	}
	record := newRecord(ActionDelete, Caller{Time: s.now})
	record.Detail = fmt.Sprintf("%s had been kept for %v", plural.Of(len(s.ops), "rejected message"), period.Period(s.settings.Value.KeepFor))
	recorded, err := journal(ctx, s.tables, record)
	s.ops = append(append(s.ops, recorded...), settingsItems.Unchanged(s.settings))
	return clean, err
}

// hasHold takes a sender of no known name for any.
func (s *sweep) hasHold(ctx context.Context, sender string) (bool, error) {
	heads, err := listSources(ctx, s.tables, sender, "")
	for _, head := range heads {
		if c, err := readControl(ctx, s.tables, head.ID); err != nil || c.Value.Hold != "" {
			return true, err
		}
	}
	return false, err
}
