package pebblestore_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/pebblestore"
	"github.com/parleymq/parley/pkg/internal/ports/store/storetest"
)

func TestSmallCommitsDoNotGrowTheLog(t *testing.T) {
	directory := t.TempDir()
	s := open(t, vfs.Default, directory)
	log := Must(filepath.Glob(filepath.Join(directory, "*.log")))(t)[0]
	before := Must(vfs.Default.Stat(log))(t).Size()
	for _, item := range storetest.Numbered(100) {
		Check(t, s.Commit(t.Context(), storetest.Puts(item)))
	}
	Equal(t, Must(vfs.Default.Stat(log))(t).Size(), before)
}

// Logs end in zeros or in data. Some lives commit nothing, and one commits so much that Pebble recycles a log.
func TestEveryCommitOutlastsPowerCutsInARow(t *testing.T) {
	random, directory := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	disk, items := vfs.NewCrashableMem(), []store.Item{}
	for life, commits := range []int{0, 60, 120, 0, 60, 120, 0, 60, 120, 2500, 60, 120} {
		s := Must(pebblestore.OpenOn(disk, directory, quiet))(t)
		for _, item := range items {
			if !bytes.Equal(Must(s.Get(t.Context(), item.Key))(t).Data, item.Data) {
				t.Fatalf("item %s is lost after %d power cuts", item.Key.Sort, life)
			}
		}
		for range commits {
			item := storetest.Item(fmt.Sprintf("%05d", len(items)))
			item.Data = bytes.Repeat([]byte{byte(1 + life)}, 1+random.IntN(1<<random.IntN(18)))
			Check(t, s.Commit(t.Context(), storetest.Puts(item)))
			items = append(items, item)
		}
		disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random})
		Check(t, s.Close())
	}
}
