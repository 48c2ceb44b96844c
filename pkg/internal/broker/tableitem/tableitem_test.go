package tableitem_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	table  = "parley_audit"
	tables = "tables: [{name: parley_audit, key: [part, id]}, {name: other, key: [part, id]}]"
	day    = 25 * time.Hour
)

func small(id string) json.RawMessage { return fmt.Appendf(nil, `{"part":"p","id":%q}`, id) }

func sized(id string, revision, bytes int) json.RawMessage {
	return fmt.Appendf(nil, `{"part":"p","id":%q,"revision":%d,"value":%q}`, id, revision, strings.Repeat("x", bytes))
}

func large(id string, revision int) json.RawMessage { return sized(id, revision, 5000) }

func put(item json.RawMessage, condition *parley.Condition) parley.Op {
	return parley.Op{Put: &parley.PutOp{Table: table, Item: item, If: condition}}
}

func remove(id string, condition *parley.Condition) parley.Op {
	return parley.Op{Delete: &parley.KeyOp{Table: table, Key: small(id), If: condition}}
}

func atRevision(revision int) *parley.Condition {
	return &parley.Condition{Equals: fmt.Appendf(nil, `{"revision":%d}`, revision)}
}

func blobsOf(t *testing.T, n *Node) (keys []string) {
	t.Helper()
	for info, err := range n.Config.Blobs.List(t.Context(), "") {
		Check(t, err)
		keys = append(keys, info.Key)
	}
	return keys
}

func expectItems(t *testing.T, n *Node, want ...json.RawMessage) {
	t.Helper()
	Equal(t, List(t, n.Items, parley.Filter{Table: table, Key: `{"part":"p"}`}), want)
}

func sweep(t *testing.T, n *Node) int {
	t.Helper()
	return Must(n.SweepBlobs(AsAdmin(t)))(t)
}

// hookedStore and hookedBlobs run a hook once, in place of the next commit or before the next read of a blob.
type hookedStore struct {
	store.Store
	commit  func(land func() error) error
	queries int
}

func (s *hookedStore) Commit(ctx context.Context, writes []store.Write) error {
	land := func() error { return s.Store.Commit(ctx, writes) }
	if hook := s.commit; hook != nil {
		s.commit = nil
		return hook(land)
	}
	return land()
}

func (s *hookedStore) Query(ctx context.Context, within store.Range) ([]store.Item, error) {
	s.queries++
	return s.Store.Query(ctx, within)
}

type hookedBlobs struct {
	blob.Store
	beforeGet func()
	putError  error
}

func (b *hookedBlobs) Get(ctx context.Context, key string) ([]byte, error) {
	if hook := b.beforeGet; hook != nil {
		b.beforeGet = nil
		hook()
	}
	return b.Store.Get(ctx, key)
}

func (b *hookedBlobs) Put(ctx context.Context, key string, data []byte) error {
	if b.putError != nil {
		return b.putError
	}
	return b.Store.Put(ctx, key, data)
}

func hooked(t *testing.T) (*Cluster, *Node, *hookedStore, *hookedBlobs) {
	c, items, blobs := NewCluster(t, Memory), &hookedStore{}, &hookedBlobs{}
	return c, c.Add("master", tables, func(config *broker.Config) {
		items.Store, blobs.Store, config.Store, config.Blobs = config.Store, config.Blobs, items, blobs
	}), items, blobs
}

func TestALargeItemReadsAndComparesAsASmallOneDoesAndItsOldBlobsAreSwept(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		n := c.Add("master", tables)
		spilled := min(1, n.Config.AuditSpillBytes)
		Must(n.Do("", put(large("a", 1), nil), put(small("b"), nil), put(large("c", 1), &parley.Condition{Absent: true}),
			put(large("d", 1), nil), put(large("e", 1), nil), parley.Op{Put: &parley.PutOp{Table: "other", Item: large("a", 1)}}))(t)
		Equal(t, len(blobsOf(t, n)), 4*spilled)
		all := []json.RawMessage{large("a", 1), small("b"), large("c", 1), large("d", 1), large("e", 1)}
		expectItems(t, n, all...)
		Equal(t, List(t, n.Items, parley.Filter{Table: table, Limit: 2}), all)
		Equal(t, List(t, n.Items, parley.Filter{Table: table, Key: string(small("c"))}), all[2:3])

		Refused(t, ErrorOf(n.Do("", put(large("a", 2), atRevision(7)))), parley.ErrConditionFailed, 0, `different "revision"`)
		Refused(t, ErrorOf(n.Do("", put(large("a", 2), &parley.Condition{Absent: true}))), parley.ErrConditionFailed, 0, "already exists")
		Must(n.Commit(AsAdmin(t), parley.CommitRequest{DryRun: true, Ops: []parley.Op{put(large("a", 2), atRevision(1))}}, ""))(t)
		Equal(t, len(blobsOf(t, n)), 4*spilled)

		Must(n.Do("", put(large("a", 2), atRevision(1)), put(small("c"), nil), remove("d", atRevision(1)),
			parley.Op{Check: &parley.KeyOp{Table: table, Key: small("e"), If: atRevision(1)}}))(t)
		Equal(t, sweep(t, n), 0)
		c.Advance(2 * day)
		Equal(t, sweep(t, n), 3*spilled)
		expectItems(t, n, large("a", 2), small("b"), small("c"), large("e", 1))
	})
}

func TestAPageIsBoundedByWhatItsBlobsHold(t *testing.T) {
	_, n, _, _ := hooked(t)
	for i := range 10 {
		Must(n.Do("", put(sized(fmt.Sprint(i), 1, 300<<10), nil)))(t)
	}
	Equal(t, len(Must(n.Items(AsAdmin(t), parley.Filter{Table: table, Key: `{"part":"p"}`}))(t).Items), 4)
}

func TestAnItemWithAKeyTooLongForABlobStaysWhole(t *testing.T) {
	_, n, _, _ := hooked(t)
	item := large(strings.Repeat("k", 480), 1)
	Must(n.Do("", put(item, nil)))(t)
	Equal(t, blobsOf(t, n), nil)
	expectItems(t, n, item)
}

func TestAMissingOrDamagedBlobIsAnErrorThatNamesIt(t *testing.T) {
	_, n, _, blobs := hooked(t)
	Must(n.Do("", put(large("a", 1), nil)))(t)
	name := blobsOf(t, n)[0]
	whole := Must(blobs.Get(t.Context(), name))(t)
	expectRefusals := func(how string) {
		t.Helper()
		for _, key := range []string{"", `{"part":"p"}`, string(small("a"))} {
			Refused(t, ErrorOf(n.Items(AsAdmin(t), parley.Filter{Table: table, Key: key})), parley.ErrDamaged, 0, how, name)
			var shown map[string]string
			Check(t, json.Unmarshal(List(t, n.Items, parley.Filter{Table: table, Key: key, ShowDamaged: true})[0], &shown))
			Contains(t, shown["damaged"], how, name)
			Equal(t, shown, map[string]string{"part": "p", "id": "a", "damaged": shown["damaged"]})
		}
		Refused(t, ErrorOf(n.Do("", put(large("a", 2), atRevision(1)))), parley.ErrDamaged, 0, how, name)
	}
	for _, damaged := range [][]byte{nil, whole[:100], []byte(strings.Replace(string(whole), "xx", "xy", 1))} {
		Check(t, blobs.Put(t.Context(), name, damaged))
		expectRefusals("damaged")
	}
	Check(t, blobs.Delete(t.Context(), name))
	expectRefusals("missing")
	Must(n.Do("", remove("a", &parley.Condition{Exists: true})))(t)
	expectItems(t, n)
}

func TestNoItemIsStoredWithoutItsBlob(t *testing.T) {
	_, n, _, blobs := hooked(t)
	blobs.putError = errors.New("the bucket is down")
	Refused(t, ErrorOf(n.Do("", put(large("a", 1), nil))), parley.ErrUnavailable, 0, "the bucket is down")
	expectItems(t, n)
}

func TestTheSweepSparesTheBlobOfACommitThatIsInFlightOrInDoubt(t *testing.T) {
	for name, landsFirst := range map[string]bool{"the reply is lost": true, "the commit is lost": false} {
		t.Run(name, func(t *testing.T) {
			c, n, items, _ := hooked(t)
			items.commit = func(land func() error) error {
				if Equal(t, sweep(t, n), 0); landsFirst {
					Check(t, land())
				}
				return errors.New("timed out")
			}
			Must(n.Do("", put(large("a", 1), &parley.Condition{Absent: true})))(t)
			Equal(t, len(blobsOf(t, n)), 1)
			c.Advance(day)
			Equal(t, sweep(t, n), 0)
			expectItems(t, n, large("a", 1))
		})
	}
}

func TestARerunAfterALongStallUploadsAgain(t *testing.T) {
	c, n, items, _ := hooked(t)
	items.commit = func(func() error) error {
		c.Clock.Advance(day)
		Equal(t, sweep(t, n), 1)
		return store.ErrConflict
	}
	Must(n.Do("", put(large("a", 1), nil)))(t)
	expectItems(t, n, large("a", 1))
}

func TestAReadThatRacesAReplacementAndTheSweepReadsAgain(t *testing.T) {
	c, n, _, blobs := hooked(t)
	Must(n.Do("", put(large("a", 1), nil)))(t)
	c.Advance(day)
	blobs.beforeGet = func() {
		Must(n.Do("", put(large("a", 2), nil)))(t)
		Equal(t, sweep(t, n), 1)
	}
	expectItems(t, n, large("a", 2))
}

func TestTheSweepReadsManyItemsAtOnceAndKeepsWhatItCannotJudge(t *testing.T) {
	c, n, items, blobs := hooked(t)
	for i := range 300 {
		// Unpadded, so that some ids are the start of others.
		id := fmt.Sprint(i)
		Must(n.Do("", put(large(id, 1), nil)))(t)
		if i%3 == 0 {
			Must(n.Do("", remove(id, nil)))(t)
		}
	}
	kept := List(t, n.Items, parley.Filter{Table: table})
	future := store.Key{Partition: "item#later\x1fsp", Sort: "sa"}
	Check(t, items.Commit(t.Context(), []store.Write{{Item: store.Item{Key: future, Version: 1, Data: codec.EncodeAs(3, 0)}}}))
	Check(t, blobs.Put(t.Context(), fmt.Sprintf("values/%x-%x-id", future.Partition, future.Sort), nil))
	Check(t, blobs.Put(t.Context(), "values/stray", nil))
	c.Advance(day)
	items.queries = 0
	Equal(t, sweep(t, n), 100)
	Equal(t, items.queries < 12, true)
	Equal(t, len(kept), 200)
	expectItems(t, n, kept...)
}
