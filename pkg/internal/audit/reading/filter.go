package reading

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// searchedBytes is the size up to which a row is searched although it is too large to be shown.
const searchedBytes = 32 << 20

// filter is a query applied to one source.
type filter struct {
	*audit.Selection
	reader  *Reader
	names   tableNames
	decoder decoder
	// The ordinals to read are those after after, up to last.
	after, last int64
}

func (r *Reader) filterOf(ctx context.Context, source audit.StoredSource) (*filter, error) {
	open, names, err := findTable(ctx, source, r.query.Table)
	if err != nil {
		return nil, err
	}
	decoder := decoder{open: open}
	where, err := decoder.searchable(ctx, r.query.Where)
	if err != nil {
		return nil, err
	}
	scope := audit.Scope{Table: names.mayBeIn, Ops: r.query.Ops, Since: r.since, Until: r.until, Where: where, Progress: &r.progress}
	return &filter{
		Selection: open.Select(scope), reader: r, names: names, decoder: decoder,
		after: max(open.Expired, r.query.FirstOrdinal-1), last: min(source.Changes, cmp.Or(r.query.LastOrdinal, source.Changes)),
	}, nil
}

// pickStored returns the row if the query selects it. A row whose images cannot be read may match, so it is selected.
func (f *filter) pickStored(ctx context.Context, stored audit.Stored) (row audit.Row, picked bool, err error) {
	q := &f.reader.query
	if !f.selects(stored) {
		return audit.Row{}, false, nil
	}
	shown := cmp.Or(q.LargestRow, DefaultLargestRow)
	if stored.Large == nil {
		if !f.matches(stored, stored.Before, stored.After) {
			return audit.Row{}, false, nil
		}
		row, err = f.Row(ctx, stored, shown)
		row.User = userOf(row.User, row.Origin)
		return row, err == nil, err
	}
	read := shown
	if len(q.Where) > 0 || q.Changed != "" {
		read = max(shown, searchedBytes)
	}
	if row, err = f.Row(ctx, stored, read); err != nil || row.Incomplete || row.OmittedBytes > 0 {
		return row, err == nil, err
	}
	if picked = f.matches(stored, row.Before, row.After); stored.LargeBytes() > shown {
		row.Before, row.After, row.Origin, row.OmittedBytes = nil, nil, nil, stored.LargeBytes()
	}
	return row, picked, nil
}

// selects applies the filters that need no image.
func (f *filter) selects(stored audit.Stored) bool {
	q, c := &f.reader.query, stored.Change
	if c.Time < f.reader.since || c.Time >= f.reader.until || q.Transaction != "" && q.Transaction != c.Transaction {
		return false
	}
	if stored.MayBeNote() || q.User != "" {
		c = stored.Unpacked()
	}
	isUser := func(name string) bool { return strings.EqualFold(q.User, name) }
	if q.User != "" && !isUser(userOf(c.User, c.Origin)) && !isUser(c.Actor) && !isUser(c.Context.Role) {
		return false
	}
	// Gap and ddl rows are shown only on request, since a program may expect nothing but changes of rows.
	wanted := slices.Contains(q.Ops, c.Op) || len(q.Ops) == 0 && !c.Op.IsNote()
	return wanted && (q.Changed == "" || c.Op == audit.Update) && f.names.cover(c)
}

// userOf finds the user of an Oracle change, which the first release left in Debezium's source object.
func userOf(user string, origin []byte) string {
	if user == "" && bytes.Contains(origin, []byte(`"user_name"`)) {
		_ = json.Unmarshal(image.Parse(origin).Get("user_name"), &user) // one that is no text names nobody
	}
	return user
}

// matches applies the filters on images. Where the image before lacks the column, an update may have changed it.
func (q *Query) matches(op audit.Op, beforeText, afterText []byte) bool {
	if len(q.Where) == 0 && q.Changed == "" || q.Emptying && op.Empties() {
		return true
	}
	before, after := image.Parse(beforeText), image.Parse(afterText)
	if q.Changed != "" {
		if value := after.Get(q.Changed); value == nil || image.Same(before.Get(q.Changed), value) {
			return false
		}
	}
	return after.Meets(q.Where) || before.Meets(q.Where)
}
