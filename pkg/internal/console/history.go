package console

import (
	"context"
	"fmt"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit/replay"
)

const (
	mostSteps    = 1000
	historyBytes = 4 * largestWhole
)

// history is the life of one row, newest first.
func (c calls) history(ctx context.Context, asked search) (changes, error) {
	query, err := asked.query()
	if err != nil {
		return changes{}, err
	}
	life, err := replay.ReadHistory(ctx, c.instance, replay.HistoryOptions{
		Sender: query.Sender, Source: query.Source, Table: query.Table, Where: query.Where, LargestRow: largestWhole, MostBytes: historyBytes,
	})
	events := life.Events
	slices.Reverse(events)
	// One source's order is surer than its clock, but several have only the time in common.
	if slices.ContainsFunc(events, func(e replay.Event) bool { return e.Sender != events[0].Sender || e.Source != events[0].Source }) {
		slices.SortStableFunc(events, func(a, b replay.Event) int { return b.Time.Compare(a.Time) })
	}
	shown := changes{Items: []change{}, Warnings: life.Warnings}
	if len(events) > mostSteps {
		shown.Warnings = append(shown.Warnings,
			fmt.Sprintf("only the newest %d of %d changes are shown; parley audit history prints them all", mostSteps, len(events)))
	}
	for _, event := range events[:min(len(events), mostSteps)] {
		shown.Items = append(shown.Items, changeOf(event.Row, inList))
	}
	return shown, err
}
