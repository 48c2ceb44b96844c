package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// spilledFixture is an instance with one table item that points to a blob, and the blob of the item that it replaced.
type spilledFixture struct {
	Items []store.Item
	Blobs map[string][]byte
}

func spilledItem(word string) json.RawMessage {
	return json.RawMessage(`{"part":"changes#1","id":"1","value":"` + strings.Repeat(word, 20) + `"}`)
}

func TestWriteSpilled(t *testing.T) {
	needsWriteFlag(t)
	n := NewCluster(t, Memory).Add("master", "tables: [{name: parley_audit, key: [part, id]}]",
		func(config *broker.Config) { config.AuditSpillBytes = 50 })
	for _, word := range []string{"old", "new"} {
		Must(n.Do("", parley.Op{Put: &parley.PutOp{Table: "parley_audit", Item: spilledItem(word)}}))(t)
	}
	fixture := spilledFixture{n.Config.Store.(*memory.Store).Items(), map[string][]byte{}}
	for info, err := range n.Config.Blobs.List(t.Context(), "") {
		Check(t, err)
		fixture.Blobs[info.Key] = Must(n.Config.Blobs.Get(t.Context(), info.Key))(t)
	}
	writeNew(t, "spilled.json", Must(json.Marshal(fixture))(t))
}

func TestATableItemOfFormat2KeepsItsBlobAndIsRefusedByAReaderOfFormat1(t *testing.T) {
	t.Parallel()
	fixture := parse[spilledFixture](t, string(Must(os.ReadFile("testdata/format-2-spilled.json"))(t)))
	c := NewCluster(t, Memory)
	n := c.Add("master", "", func(config *broker.Config) { config.Store = memory.Restore(fixture.Items) })
	for key, data := range fixture.Blobs {
		Check(t, n.Config.Blobs.Put(t.Context(), key, data))
	}
	c.Advance(25 * time.Hour)
	Equal(t, Must(n.SweepBlobs(AsAdmin(t)))(t), 1)
	Equal(t, List(t, n.Items, parley.Filter{Table: "parley_audit"}), []json.RawMessage{spilledItem("new")})

	stored := Must(n.Config.Store.Get(t.Context(), store.Key{Partition: "item#parley_audit\x1fschanges#1", Sort: "s1"}))(t)
	Refused(t, codec.Decode("an item", stored.Data, new(struct{})), parley.ErrUnsupportedFormat, 0, "format version 2")
}
