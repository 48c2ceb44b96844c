package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// shownGaps bounds the gaps that a source's status lists.
const shownGaps = 100

// SourceStatus is how far the master has got with one source of one child. It leaves out what has been acknowledged.
type SourceStatus struct {
	Sender     string `json:"sender"`
	Unverified bool   `json:"unverified,omitempty"`
	// Source is empty where a sender's unreadable messages are counted.
	Source string `json:"source"`
	// Changes were stored, and Repeats were not.
	Changes int64 `json:"changes"`
	Repeats int64 `json:"repeats"`
	// LastChange is the source's time of the change stored last. LastHeard is the master's time of the last message.
	LastChange time.Time `json:"last_change,omitzero"`
	LastHeard  time.Time `json:"last_heard"`
	Silent     bool      `json:"silent"`
	// Missing has the JSON name that the first release gave it.
	Missing []Missing `json:"gaps,omitempty"`
	// Stopped has, for each stream whose shipping has stopped at an error, the position that it could not ship.
	Stopped []Missing `json:"stopped,omitempty"`
	// GapCount counts the gap rows, of which CaptureGaps has the first.
	GapCount    int64        `json:"capture_gap_count,omitempty"`
	CaptureGaps []CaptureGap `json:"capture_gaps,omitempty"`
	Rejected    int64        `json:"rejected,omitempty"`
	// Problem is the reason for the last rejection.
	Problem string `json:"problem,omitempty"`
	// VerifiedAt is when verification last found the rows whole, and Damage what it has found since.
	VerifiedAt time.Time `json:"verified_at,omitzero"`
	Damage     string    `json:"damage,omitempty"`
	// Acknowledged says that the source has troubles that an operator has acknowledged.
	Acknowledged bool   `json:"acknowledged,omitempty"`
	Retired      bool   `json:"retired,omitempty"`
	Hold         string `json:"hold,omitempty"`
}

// Missing is changes that the source has shipped and the master lacks.
type Missing struct {
	Stream string `json:"stream"`
	Span
}

// CaptureGap is a span in which a table's changes may not have been captured.
type CaptureGap struct {
	Table string `json:"table"`
	GapDetail
}

func (g CaptureGap) String() string {
	table := "table " + strconv.Quote(g.Table)
	if g.Table == AllTables {
		table = "all tables"
	}
	return fmt.Sprintf("%s from %s to %s: %s", table, g.From.UTC().Format(time.RFC3339), g.To.UTC().Format(time.RFC3339), g.Cause)
}

// Trouble is one reason that a source is not ok.
type Trouble struct {
	// Flag is one of SILENT, GAP, MISSING, STOPPED, REJECTED and DAMAGED.
	Flag, Text string
}

// Troubles is empty for a source that needs no attention.
func (s SourceStatus) Troubles() []Trouble {
	var troubles []Trouble
	if s.Silent {
		troubles = append(troubles, Trouble{"SILENT", "not heard since " + s.LastHeard.Format(time.RFC3339)})
	}
	if s.GapCount > 0 {
		text := fmt.Sprintf("%s in capture, the first for %v", plural.Of(s.GapCount, "gap"), s.CaptureGaps[0])
		troubles = append(troubles, Trouble{"GAP", text})
	}
	if len(s.Missing) > 0 {
		troubles = append(troubles, Trouble{"MISSING", describeMissing(s.Missing)})
	}
	if len(s.Stopped) > 0 {
		text := fmt.Sprintf("shipping ended with an error at position %d of stream %q", s.Stopped[0].From, s.Stopped[0].Stream)
		troubles = append(troubles, Trouble{"STOPPED", text})
	}
	if s.Rejected > 0 {
		troubles = append(troubles, Trouble{"REJECTED", plural.Of(s.Rejected, "message") + ": " + s.Problem})
	}
	if s.Damage != "" {
		troubles = append(troubles, Trouble{"DAMAGED", s.Damage})
	}
	return troubles
}

func describeMissing(missing []Missing) string {
	var count int64
	for _, each := range missing {
		count += each.Count()
	}
	return fmt.Sprintf("%s, from position %d of stream %q", plural.Of(count, "change"), missing[0].From, missing[0].Stream)
}

// Lag lists the sources, and flags those that were last heard before silentSince. It reads no row but the gaps.
func Lag(ctx context.Context, tables items.Tables, silentSince time.Time) ([]SourceStatus, error) {
	heads, err := listSources(ctx, tables, "", "")
	if err != nil {
		return nil, err
	}
	controls := map[string]control{}
	for item, err := range controlItems.List(ctx, tables, controlsPart, parley.Filter{Limit: 1000}) {
		if err != nil {
			return nil, err
		}
		controls[item.ID] = item.Value
	}
	statuses := make([]SourceStatus, len(heads))
	for i, head := range heads {
		if statuses[i], err = statusOf(ctx, tables, head, controls[head.ID], silentSince); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func statusOf(ctx context.Context, tables items.Tables, item items.Item[source], c control, silentSince time.Time) (SourceStatus, error) {
	head, seen := item.Value, c.Acknowledged
	status := SourceStatus{
		Sender: head.Sender, Unverified: head.Unverified, Source: head.Name, Changes: head.Changes, Repeats: head.Repeats,
		LastHeard: time.UnixMicro(head.LastHeard).UTC(), Rejected: head.Rejected - seen.Rejected,
		VerifiedAt: c.VerifiedAt, Damage: c.Damage, Retired: c.RetiredAt == head.LastHeard, Hold: c.Hold,
	}
	silent := head.Name != "" && status.LastHeard.Before(silentSince)
	status.Silent = silent && seen.Silence != head.LastHeard && !status.Retired
	status.Acknowledged = silent && !status.Silent || seen.Rejected > 0
	if status.Rejected > 0 {
		status.Problem = head.Problem
	}
	if head.Changes > 0 {
		status.LastChange = time.UnixMicro(head.LastChange).UTC()
	}
	all, stopped, err := listMissing(ctx, tables, item.ID)
	if err != nil {
		return status, err
	}
	status.Stopped = slices.DeleteFunc(stopped, func(at Missing) bool { return seen.Stopped[idOf(at.Stream)] == at.From })
	status.Acknowledged = status.Acknowledged || len(status.Stopped) < len(stopped)
	for _, missing := range all {
		through := seen.Missing[idOf(missing.Stream)]
		status.Acknowledged = status.Acknowledged || missing.From <= through
		if missing.From = max(missing.From, through+1); missing.Count() > 0 {
			status.Missing = append(status.Missing, missing)
		}
	}
	// Retention acknowledges nothing, but a gap goes with the rows around it.
	err = visitGaps(ctx, tables, item, c.Cut.Count, func(ordinal int64, _ Change, gap CaptureGap) {
		if ordinal <= seen.Gaps {
			status.Acknowledged = true
		} else if status.GapCount++; status.GapCount <= shownGaps {
			status.CaptureGaps = append(status.CaptureGaps, gap)
		}
	})
	return status, err
}

func listMissing(ctx context.Context, tables items.Tables, sourceID string) (missing, stopped []Missing, err error) {
	for stream, err := range streamItems.List(ctx, tables, streamsPart+sourceID, parley.Filter{Limit: 1000}) {
		if err != nil {
			return nil, nil, err
		}
		if at := stream.Value.StoppedAt; at > 0 {
			stopped = append(stopped, Missing{stream.Value.Stream, Span{at, at}})
		}
		for _, span := range stream.Value.missing() {
			missing = append(missing, Missing{stream.Value.Stream, span})
		}
	}
	return missing, stopped, nil
}

// visitGaps reads a source's gap rows after an ordinal. One whose detail cannot be read covers all time.
func visitGaps(
	ctx context.Context, tables items.Tables, head items.Item[source], after int64, visit func(int64, Change, CaptureGap),
) error {
	gaps := []items.Item[series]{{Key: items.Key{ID: idOf(head.ID, gapsTable)}, Value: series{Table: gapsTable}}}
	if head.Value.Refilled > 0 {
		all, err := listSeries(ctx, tables, head.ID)
		if err != nil {
			return err
		}
		gaps = slices.DeleteFunc(all, func(table items.Item[series]) bool { return table.Value.Table != gapsTable })
	}
	s := &scan{tables: tables, series: gaps, after: after, last: head.Value.Changes, damaged: func(err error) error { return err }}
	for row, err := range s.rows(ctx) {
		if err != nil {
			return err
		}
		change := unpackDetails(row.Change)
		if change.Op != Gap {
			continue
		}
		gap := CaptureGap{Table: change.Table}
		if change.Table != AllTables {
			gap.Table = qualified(cmp.Or(change.Schema, change.Database), change.Table)
		}
		if json.Unmarshal(change.After, &gap.GapDetail) != nil || gap.To.IsZero() {
			gap.GapDetail = GapDetail{To: time.UnixMicro(lastTime).UTC(), Cause: "the source gave no readable span"}
		}
		gap.Table, gap.Cause = refuse.Cut(gap.Table, 2*nameBytes), refuse.Cut(gap.Cause, 1000)
		visit(row.Ordinal, change, gap)
	}
	return nil
}
