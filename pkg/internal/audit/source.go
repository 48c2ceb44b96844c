package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/parley"
)

// shownStops bounds the stopped streams that are named for one source.
const shownStops = 5

// StoredSource is a source as it stood on the master when it was listed.
type StoredSource struct {
	ID, Sender, Name string
	Unverified       bool
	// Changes is the ordinal of its last row, and Refilled counts those that were put back.
	Changes, Refilled int64
	// Newest is about the time of its newest row, in Unix microseconds.
	Newest int64

	tables items.Tables
	head   items.Item[source]
}

// Sources lists the master's sources by sender and name. An empty sender or name selects all.
func Sources(ctx context.Context, tables items.Tables, sender, name string) ([]StoredSource, error) {
	heads, err := listSources(ctx, tables, sender, name)
	sources := make([]StoredSource, len(heads))
	for i, head := range heads {
		s := head.Value
		sources[i] = StoredSource{
			ID: head.ID, Sender: s.Sender, Name: s.Name, Unverified: s.Unverified, Changes: s.Changes, Refilled: s.Refilled,
			Newest: max(s.HighWater, s.LastChange), tables: tables, head: head,
		}
	}
	return sources, err
}

func listSources(ctx context.Context, tables items.Tables, sender, name string) ([]items.Item[source], error) {
	heads, err := items.Collect(sourceItems.List(ctx, tables, sourcesPart, parley.Filter{Limit: 1000}))
	heads = slices.DeleteFunc(heads, func(head items.Item[source]) bool {
		return sender != "" && head.Value.Sender != sender || name != "" && head.Value.Name != name
	})
	slices.SortStableFunc(heads, func(a, b items.Item[source]) int {
		return cmp.Or(strings.Compare(a.Value.Sender, b.Value.Sender), strings.Compare(a.Value.Name, b.Value.Name))
	})
	return heads, onMaster(err)
}

// OpenSource is a source whose rows can be read. Readers need to know nothing of how they are stored.
type OpenSource struct {
	StoredSource
	// Expired is the ordinal up to which retention has taken the rows.
	Expired int64

	damage string
	series []items.Item[series]
}

// Open reads which tables and rows the source has.
func (s StoredSource) Open(ctx context.Context) (*OpenSource, error) {
	c, err := readControl(ctx, s.tables, s.ID)
	if err != nil {
		return nil, err
	}
	all, err := listSeries(ctx, s.tables, s.ID)
	return &OpenSource{StoredSource: s, Expired: c.Value.Cut.Count, damage: c.Value.Damage, series: all}, err
}

// TableNames are the bare names of the tables that have had changes. One can come up twice.
func (s *OpenSource) TableNames() []string {
	var names []string
	for _, table := range s.series {
		names = append(names, table.Value.tables()...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return noteOps[name] != "" })
}

// VisitGaps reads the gap rows, oldest first.
func (s *OpenSource) VisitGaps(ctx context.Context, visit func(Change, CaptureGap)) error {
	return visitGaps(ctx, s.tables, s.head, s.Expired, func(_ int64, change Change, gap CaptureGap) { visit(change, gap) })
}

// Shortfalls describe the changes that the master lacks and knows neither table nor time of. Each goes on from the source's name.
func (s *OpenSource) Shortfalls(ctx context.Context) ([]string, error) {
	var found []string
	missing, stopped, err := listMissing(ctx, s.tables, s.ID)
	if len(missing) > 0 {
		found = append(found, "is missing "+describeMissing(missing))
	}
	for _, at := range stopped[:min(len(stopped), shownStops)] {
		found = append(found, fmt.Sprintf("has not been shipped from position %d of stream %q on", at.From, at.Stream))
	}
	if rejected := s.head.Value.Rejected; rejected > 0 {
		found = append(found, "has had "+plural.Of(rejected, "message")+" rejected")
	}
	if s.damage != "" {
		found = append(found, "is damaged: "+s.damage)
	}
	return found, err
}
