// Package replay puts the audit's changes together again: into the life of one row, or a table as it stood.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// A history is held in memory, and each change of key takes a further read.
const (
	historyBytes = 256 << 20
	mostKeys     = 200
)

// Event is a change in a row's life.
type Event struct {
	audit.Row
	// Changed has the old and the new value of each column that an update changed. It is nil if there is no image before.
	Changed map[string][2]json.RawMessage `json:"changed,omitzero"`
}

// History is the changes of a row, source by source and oldest first.
type History struct {
	Events []Event `json:"items"`
	// Warnings say why changes may be missing.
	Warnings []string `json:"warnings"`
}

// HistoryOptions name a row.
type HistoryOptions struct {
	Sender, Source, Table string
	Where                 []image.Condition
	// LargestRow is as in a query. MostBytes bounds the whole history; the default is 256 MiB.
	LargestRow, MostBytes int64
}

// origin is a source of one sender.
type origin struct {
	sender     string
	unverified bool
	source     string
}

func originOf(row audit.Row) origin { return origin{row.Sender, row.Unverified, row.Source} }

// place names a stored row.
type place struct {
	origin
	ordinal int64
}

type historian struct {
	tables items.Tables
	query  reading.Query
	found  map[place]audit.Row
	room   int64
	// trails are the changes of key that are yet to be followed.
	trails []trail
	// halves are the inserts and deletes that may yet turn out to be changes of key.
	halves []audit.Row
}

// trail is an update by which a row took, or gave up, the values that it was found by.
type trail struct {
	update  audit.Row
	forward bool
	// split says that update is only the far half of one: the insert, or going backward the delete.
	split bool
}

// ReadHistory finds each row that has ever met the conditions, and follows it to the keys that it had before and after.
func ReadHistory(ctx context.Context, tables items.Tables, options HistoryOptions) (History, error) {
	if options.Table == "" || len(options.Where) == 0 {
		return History{}, refuse.Malformed("a history needs a table and a row's COLUMN=VALUE")
	}
	h := &historian{tables: tables, found: map[place]audit.Row{}, room: cmp.Or(options.MostBytes, historyBytes), query: reading.Query{
		Sender: options.Sender, Source: options.Source, Table: options.Table, Where: options.Where,
		Emptying: true, Decode: true, LargestRow: options.LargestRow,
	}}
	err := h.search(ctx)
	for followed := 0; err == nil && len(h.trails)+len(h.halves) > 0 && followed < mostKeys; followed++ {
		if len(h.trails) > 0 {
			next := h.trails[0]
			h.trails = h.trails[1:]
			err = h.follow(ctx, next)
		} else {
			next := h.halves[0]
			h.halves = h.halves[1:]
			err = h.join(ctx, next)
		}
	}
	if err != nil {
		return History{}, err
	}
	history := History{Events: []Event{}}
	for _, at := range slices.SortedFunc(maps.Keys(h.found), comparePlaces) {
		history.Events = append(history.Events, eventOf(h.found[at]))
	}
	reorder(history.Events)
	history.Warnings, err = h.warnings(ctx, history.Events)
	return history, err
}

func comparePlaces(a, b place) int {
	return cmp.Or(strings.Compare(a.sender, b.sender), strings.Compare(a.source, b.source),
		strings.Compare(fmt.Sprint(a.unverified), fmt.Sprint(b.unverified)), cmp.Compare(a.ordinal, b.ordinal))
}

func eventOf(row audit.Row) Event {
	event := Event{Row: row}
	if before := image.Parse(row.Before); row.Op == audit.Update && len(before) > 0 {
		changed, _ := image.Compare(before, image.Parse(row.After))
		event.Changed = map[string][2]json.RawMessage{}
		for _, d := range changed {
			event.Changed[d.Column] = [2]json.RawMessage{d.Old, d.New}
		}
	}
	return event
}

func isUnread(row audit.Row) bool { return row.Incomplete || row.OmittedBytes > 0 }

// keep reports whether the row is new to the history.
func (h *historian) keep(row audit.Row) (bool, error) {
	at := place{originOf(row), row.Ordinal}
	if _, known := h.found[at]; known {
		return false, nil
	}
	h.found[at] = row
	return true, h.spend(row)
}

func (h *historian) spend(row audit.Row) error {
	const fields = 500
	if h.room -= int64(fields + len(row.Before) + len(row.After) + len(row.Origin)); h.room < 0 {
		return refuse.Malformed("the history is too large to hold; name one row by its key, or use a query with the same conditions")
	}
	return nil
}

// search keeps the rows that meet the conditions, and each truncate that removed one.
func (h *historian) search(ctx context.Context) error {
	type table struct {
		origin
		name [3]string
	}
	present := map[table]bool{}
	for row, err := range reading.NewReader(h.tables, h.query).Rows(ctx) {
		if err != nil {
			return err
		}
		within := table{originOf(row), fullName(row)}
		if row.Op.Empties() && (!present[within] || row.Op != audit.Truncate) {
			continue
		}
		if _, err := h.keep(row); err != nil {
			return err
		}
		if !isUnread(row) {
			present[within] = image.Parse(row.After).Meets(h.query.Where)
			h.noteTrails(row, h.query.Where)
		}
	}
	return nil
}

// fullName tells a source's tables apart.
func fullName(row audit.Row) [3]string { return [3]string{row.Database, row.Schema, row.Table} }

func (h *historian) noteTrails(row audit.Row, where []image.Condition) {
	before, after := image.Parse(row.Before), image.Parse(row.After)
	if was, is := before.Meets(where), after.Meets(where); row.Op == audit.Update && len(before) > 0 && was != is {
		h.trails = append(h.trails, trail{update: row, forward: was})
	} else if logRecord(row) != nil {
		h.halves = append(h.halves, row)
	}
}

// identify returns the conditions that find the row on the far side of a trail: by its key, or else by the columns asked for.
func (h *historian) identify(t trail) []image.Condition {
	columns := image.Parse(t.update.Key).Names()
	if len(columns) == 0 {
		for _, c := range h.query.Where {
			columns = append(columns, c.Column)
		}
	}
	far := image.Parse(t.update.Before)
	if t.forward {
		far = image.Parse(t.update.After)
	}
	if t.split && slices.ContainsFunc(columns, func(name string) bool { return string(far.Get(name)) == "null" }) {
		return nil // it is no key, and the image before lacks its value
	}
	return far.Identify(columns)
}

// follow keeps the row's changes on one side of a trail, until its life ends or its key changes again.
func (h *historian) follow(ctx context.Context, t trail) error {
	query := h.query
	query.Sender, query.Source, query.Where, query.NewestFirst = t.update.Sender, t.update.Source, h.identify(t), !t.forward
	if t.forward {
		query.FirstOrdinal = t.update.Ordinal + 1
	} else {
		query.LastOrdinal = t.update.Ordinal - 1
	}
	if query.Where == nil || !t.forward && query.LastOrdinal < 1 {
		return nil
	}
	last := t.update
	for row, err := range reading.NewReader(h.tables, query).Rows(ctx) {
		if err != nil {
			return err
		}
		if originOf(row) != originOf(last) || fullName(row) != fullName(last) || isUnread(row) {
			continue
		}
		belongs, ends := t.judge(last, row, query.Where)
		if belongs {
			if isNew, err := h.keep(row); err != nil || !isNew {
				return err
			}
			h.noteTrails(row, query.Where)
			last = row
		}
		if ends {
			break
		}
	}
	return nil
}

// judge says whether a change under the key is the next one of the row that is followed, and whether the trail ends with it.
func (t trail) judge(last, row audit.Row, key []image.Condition) (belongs, ends bool) {
	switch row.Op {
	case audit.Truncate:
		return t.forward, true
	case audit.BeginSnapshot:
		return false, false
	}
	near, far, known := row.Before, row.After, last.After
	if !t.forward {
		near, far, known = row.After, row.Before, last.Before
	}
	// A snapshot, and an update without an image before, show the row as it is on both sides.
	if len(row.Before) == 0 && (row.Op == audit.Snapshot || row.Op == audit.Update) {
		near, far = row.After, row.After
	}
	if !image.Parse(near).Meets(key) {
		return false, false
	}
	// Two rows can share the values if these are no key, or within a transaction that swaps keys. Then the images must join up.
	// Debezium can put made-up values beside the key of a deleted row.
	partial := t.split && (row.Op == audit.Delete || last.Op == audit.Delete)
	if !partial && (len(row.Key) == 0 || row.Transaction == t.update.Transaction) {
		differences, _ := image.Compare(image.Parse(known), image.Parse(near))
		if len(differences) > 0 && len(row.Before)+len(last.Before) > 0 && (row.Op != audit.Update || len(row.Before) > 0) {
			return false, false
		}
	}
	return true, !image.Parse(far).Meets(key)
}

func (h *historian) warnings(ctx context.Context, events []Event) ([]string, error) {
	warnings, err := reading.Warnings(ctx, h.tables, h.query)
	if err != nil {
		return nil, err
	}
	explain := reading.Expired
	if len(events) == 0 {
		explain = reading.WhyEmpty
	}
	more, err := explain(ctx, h.tables, h.query)
	warnings = append(append([]string{}, warnings...), more...)
	if len(h.trails)+len(h.halves) > 0 {
		warnings = append(warnings, fmt.Sprintf("only the first %d possible changes of key have been followed", mostKeys))
	}
	if slices.ContainsFunc(events, func(e Event) bool { return isUnread(e.Row) }) {
		warnings = append(warnings, "a change that is shown without its images is too large or incomplete, and may be another row's")
	}
	return warnings, err
}
