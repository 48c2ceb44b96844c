package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
)

// unavailable is what Debezium puts for a large value that an update left alone.
var unavailable = []byte("__debezium_unavailable_value")

// part is a table that holds rows itself: the one that is rebuilt, or one of its partitions.
type part struct {
	name [3]string
	key  []string
	rows rowSet
	// parents is nil until a ddl row has given them.
	parents []audit.TableName
	// since is when the audit last knew all of the rows. It is zero if it never has.
	since                    time.Time
	hasChanges, inSnapshot   bool
	reshaped                 string
	unmatched, unread, stale int
	// resampled is set by a snapshot with no beginning, and halfSampled if retention may have deleted its first rows.
	resampled, halfSampled, lacksKey, namesKey bool
	// hasExpired says that retention has deleted rows of the source.
	hasExpired bool
	order
}

func (p *part) String() string {
	return strings.TrimPrefix(cmp.Or(p.name[1], p.name[0])+"."+p.name[2], ".")
}

func (p *part) empty(at time.Time) {
	*p = part{name: p.name, key: p.key, parents: p.parents, rows: newRowSet(), since: at, hasChanges: true, order: p.order}
}

func (p *part) apply(row audit.Row) {
	switch p.reach(row); {
	case row.Op == audit.DDL:
		p.applyDDL(row)
		return
	case row.Op.Empties():
		p.empty(row.Time)
		p.inSnapshot = row.Op == audit.BeginSnapshot
		return
	case row.Op == audit.Snapshot && !p.hasChanges:
		p.since, p.inSnapshot, p.halfSampled = row.Time, true, p.hasExpired
	case row.Op == audit.Snapshot:
		p.resampled = p.resampled || !p.inSnapshot
	default:
		p.inSnapshot = false
	}
	if p.hasChanges = true; isUnread(row) {
		p.unread++
		return
	}
	if p.namesKey = len(row.Key) > 0; row.Op == audit.Update || row.Op == audit.Delete {
		p.removeOld(row)
	}
	if row.Op != audit.Delete {
		id, keyed := identityOf(row.After, p.key)
		if keyed {
			p.follow(row, p.rows.first[id].time)
		}
		if p.lacksKey = p.lacksKey || !keyed; keyed && row.Op == audit.Snapshot && len(p.parents) == 0 {
			p.rows.remove(id, row.After)
		}
		p.rows.add(id, row)
	}
}

func (p *part) removeOld(row audit.Row) {
	old := row.Before
	id, keyed := identityOf(old, p.key)
	if !keyed && len(p.key) > 0 {
		// Some sources give no image before. Then the key has not changed.
		if other, keyed := identityOf(row.After, p.key); keyed && len(old) == 0 {
			id = other
		} else if other, keyed := identityOf(row.Key, p.key); keyed && len(old) == 0 {
			id = other
		}
	}
	if p.follow(row, p.rows.first[id].time); !p.rows.remove(id, old) {
		p.unmatched++
	}
	if bytes.Contains(row.After, unavailable) {
		p.stale++
	}
}

type ddlDetail struct{ Change, Detail string }

func ddlOf(after []byte) (ddl ddlDetail) {
	_ = json.Unmarshal(after, &ddl) // one that cannot be read counts as a change of shape
	return ddl
}

func (p *part) applyDDL(row audit.Row) {
	ddl := ddlOf(row.After)
	switch parents := audit.AncestryOf(row.After).Parents; {
	case parents != nil:
		p.parents = parents
	case ddl.Change == "dropped" || ddl.Change == "truncated":
		p.empty(row.Time)
	case ddl.Change == "owner" || ddl.Change == "attached" || ddl.Change == "detached" || ddl.Change == "types":
	case len(p.rows.first) > 0:
		p.reshaped = fmt.Sprintf("%s (%.300s)", row.Time.Format(time.RFC3339), ddl.Detail)
	}
}

// doubts go on from the table's name.
func (p *part) doubts() (doubts []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			doubts = append(doubts, fmt.Sprintf(format, args...))
		}
	}
	advice := ""
	if p.lacksKey || len(p.key) == 0 {
		advice = "; its changes name no key, so give its key columns"
	}
	note(p.since.IsZero(), "has no snapshot before that moment, so rows with no change in the audit are missing")
	note(p.halfSampled, "has a snapshot whose first rows retention may have deleted")
	note(p.unmatched > 0, "has had %s of a row that the audit did not have%s", plural.Of(p.unmatched, "change"), advice)
	note(p.unread > 0, "has %s whose images are incomplete or too large, and were left out", plural.Of(p.unread, "change"))
	note(p.stale > 0, "has %s in which Debezium left out a large value", plural.Of(p.stale, "update"))
	note(p.reshaped != "", "was altered at %s; rows that have not changed since are shown as they were before", p.reshaped)
	note(p.disordered, "has changes that were stored after later ones and cannot be put in order; their rows may be shown in an earlier state")
	note(p.resampled, "was read again with no mark of where that began, so rows that were deleted meanwhile may be shown%s", advice)
	return doubts
}
