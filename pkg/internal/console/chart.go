package console

import (
	"context"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

const (
	mostBars = 60
	// A chart reads the changes that it counts, so it ends at this many, or after readFor.
	mostCharted = 100_000
	day         = 24 * time.Hour
)

type step struct {
	length time.Duration
	name   string
}

// The last step is long enough for any Duration.
var steps = []step{
	{time.Second, "a second"}, {5 * time.Second, "5 seconds"}, {15 * time.Second, "15 seconds"},
	{time.Minute, "a minute"}, {5 * time.Minute, "5 minutes"}, {15 * time.Minute, "15 minutes"},
	{time.Hour, "an hour"}, {3 * time.Hour, "3 hours"}, {6 * time.Hour, "6 hours"},
	{day, "a day"}, {7 * day, "a week"}, {28 * day, "4 weeks"}, {364 * day, "52 weeks"}, {36400 * day, "5,200 weeks"},
}

type chart struct {
	Bars []bar  `json:"bars"`
	Step string `json:"step"`
	// Partial says that older changes may match too.
	Partial bool `json:"partial"`
}

type bar struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Insert int       `json:"insert"`
	Update int       `json:"update"`
	Delete int       `json:"delete"`
	Other  int       `json:"other"`
}

type point struct {
	at time.Time
	op audit.Op
}

func (c calls) chart(ctx context.Context, asked search) (chart, error) {
	query, err := asked.query()
	if err != nil {
		return chart{}, err
	}
	query.LargestRow = 1
	var points []point
	for began, next := time.Now(), ""; ; {
		page, err := reading.ReadPage(ctx, c.instance, query, next, reading.MostPageRows)
		if err != nil {
			return chart{}, err
		}
		for _, row := range page.Items {
			points = append(points, point{row.Time, row.Op})
		}
		if next = page.NextPage; next == "" || len(points) >= mostCharted || time.Since(began) > readFor {
			return chartOf(points, next != ""), nil
		}
	}
}

func chartOf(points []point, partial bool) chart {
	drawn := chart{Bars: []bar{}, Partial: partial}
	if len(points) == 0 {
		return drawn
	}
	slices.SortFunc(points, func(a, b point) int { return a.at.Compare(b.at) })
	span := points[len(points)-1].at.Sub(points[0].at)
	chosen := steps[slices.IndexFunc(steps, func(s step) bool { return span/s.length < mostBars })]
	from := points[0].at.Truncate(chosen.length)
	drawn.Step, drawn.Bars = chosen.name, []bar{{From: from, To: from.Add(chosen.length)}}
	for _, p := range points {
		for end := drawn.Bars[len(drawn.Bars)-1].To; !p.at.Before(end); end = end.Add(chosen.length) {
			drawn.Bars = append(drawn.Bars, bar{From: end, To: end.Add(chosen.length)})
		}
		drawn.Bars[len(drawn.Bars)-1].count(p.op)
	}
	return drawn
}

func (b *bar) count(op audit.Op) {
	switch op {
	case audit.Insert:
		b.Insert++
	case audit.Update:
		b.Update++
	case audit.Delete:
		b.Delete++
	default:
		b.Other++
	}
}
