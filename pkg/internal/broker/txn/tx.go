package txn

import (
	"context"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// call is what all tries of one transaction share.
type call struct {
	ids []uuid.UUID
	// mayHaveLanded is set once a try's commit has got no answer.
	mayHaveLanded bool
}

// Tx is one try of a transaction. Nothing in it is visible to others until it commits.
type Tx struct {
	Ctx context.Context
	DB  *DB
	// Now is in Unix nanoseconds, and stands still during the try.
	Now     int64
	Catalog *catalog.Catalog

	// BeforeWrite can still refuse a commit that has something to write.
	BeforeWrite func() error
	// AfterCommit runs once the commit is durable, or has turned out to need no write.
	AfterCommit func(wrote bool)
	// AfterDoubt runs when the commit got no answer, and so may have landed.
	AfterDoubt func()

	call    *call
	idsUsed int

	records       map[store.Key]anyRecord
	readOrder     []anyRecord
	unconditional []store.Write
	tableWrites   []store.Write
	tableRefusals map[*store.TableWrite]error
	events        []parley.Event
	traced        []parley.Event
	written       []store.Write
	announced     map[store.Key]int64
}

// NewID gives the same ids in each try, so that a rerun finds what an earlier try has made.
func (t *Tx) NewID() uuid.UUID {
	if t.idsUsed == len(t.call.ids) {
		t.call.ids = append(t.call.ids, t.DB.RandomID())
	}
	t.idsUsed++
	return t.call.ids[t.idsUsed-1]
}

// MayHaveLanded reports whether an earlier try's commit got no answer. What this try finds may then be its own work.
func (t *Tx) MayHaveLanded() bool { return t.call.mayHaveLanded }

// AssumeLanded sets MayHaveLanded, for a transaction that settles an earlier one whose reply was lost.
func (t *Tx) AssumeLanded() { t.call.mayHaveLanded = true }

// AnnounceDue makes OnDue hear that time for an item, or with 0 none, in place of the one that it is filed under.
// A commit that gets no answer announces the filed time all the same.
func (t *Tx) AnnounceDue(key store.Key, at int64) {
	if t.announced == nil {
		t.announced = map[store.Key]int64{}
	}
	t.announced[key] = at
}

// Permit returns nil if the transaction's caller has the right, and otherwise a refusal.
func (t *Tx) Permit(right catalog.Right, object string) error {
	return access.Permit(t.Ctx, t.Catalog, right, object)
}

// Write adds a write without a condition: a record's condition must cover it, or it must need none.
func (t *Tx) Write(write store.Write) {
	write.Unconditional = true
	t.unconditional = append(t.unconditional, write)
}

// WriteTable adds a write to one of the user's own tables. If its condition fails, the transaction ends with the refusal.
func (t *Tx) WriteTable(write store.Write, refusal error) {
	if t.tableRefusals == nil {
		t.tableRefusals = map[*store.TableWrite]error{}
	}
	t.tableWrites, t.tableRefusals[write.Table] = append(t.tableWrites, write), refusal
}

func (t *Tx) size() int { return len(t.readOrder) + len(t.unconditional) + len(t.tableWrites) }

// CheckSize stops a commit that cannot fit long before it has read all that it names.
func (t *Tx) CheckSize() error {
	if t.size() > 2*store.CommitItems {
		return refuse.With(parley.ErrTooLarge, "the commit touches more than %d items; split it", store.CommitItems)
	}
	return nil
}

// writes lists the commit's writes. The user's own tables come last, so that a conflict on the broker's items is reported
// first and causes a rerun.
func (t *Tx) writes() []store.Write {
	writes := make([]store.Write, 0, t.size())
	for _, record := range t.readOrder {
		if write, needed := record.write(t.DB); needed {
			writes = append(writes, write)
		}
	}
	writes = append(writes, t.unconditional...)
	if len(writes) > 0 {
		version := store.Version(t.DB.RandomNumber())
		for i := range writes {
			writes[i].Item.Version = version
		}
	}
	return append(writes, t.tableWrites...)
}
