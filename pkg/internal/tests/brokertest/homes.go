package brokertest

import (
	"log/slog"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/blob/fileblob"
	"github.com/parleymq/parley/pkg/internal/ports/blob/memblob"
	"github.com/parleymq/parley/pkg/internal/ports/blob/s3blob"
	"github.com/parleymq/parley/pkg/internal/ports/store/dynamostore"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/ports/store/pebblestore"
)

// Home gives a configuration a new, empty store and blob store, and the settings that go with them.
type Home struct {
	Name      string
	Configure func(t testing.TB, config *broker.Config)
}

// Memory has AWS's settings, so that the quickest tests also cover shards and spilling.
var Memory = Home{"memory", func(_ testing.TB, config *broker.Config) {
	config.Store, config.Blobs = memory.New(), memblob.New(config.Clock.Now)
	config.Shards, config.SpillBytes, config.AuditSpillBytes, config.Shared = 4, 4<<10, 4<<10, true
}}

// Pebble is the embedded home.
var Pebble = Home{"pebble", func(t testing.TB, config *broker.Config) {
	items := Must(pebblestore.Open(t.TempDir(), slog.New(slog.DiscardHandler)))(t)
	t.Cleanup(func() { Check(t, items.Close()) })
	config.Store, config.Blobs = items, Must(fileblob.Open(t.TempDir()))(t)
}}

// DynamoDB is the AWS home, in the emulator. It is by far the slowest, so go test -short leaves it out.
var DynamoDB = Home{"dynamodb", func(t testing.TB, config *broker.Config) {
	const region = "eu-west-1"
	e := emulator.Shared(t)
	config.Store, config.Blobs = dynamostore.New(e.Config(region), e.Table(t, region)), s3blob.New(e.Config(region), e.Bucket(t, region))
	// Shards would treble the requests and show nothing that Memory does not.
	config.SpillBytes, config.AuditSpillBytes, config.Shared = 4<<10, 4<<10, true
}}

// Homes is every store that the engine runs on.
var Homes = []Home{Memory, Pebble, DynamoDB}

// OnEveryStore runs a test once for each home.
func OnEveryStore(t *testing.T, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	t.Parallel()
	for _, home := range Homes {
		t.Run(home.Name, func(t *testing.T) { test(t, NewCluster(t, home)) })
	}
}
