package pebblestore_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/pebblestore"
	"github.com/parleymq/parley/pkg/internal/ports/store/storetest"
)

func tableBytes(t *testing.T, directory string) (total int64) {
	for _, path := range Must(filepath.Glob(filepath.Join(directory, "*.sst")))(t) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestAConsumedBacklogGivesItsDiskBackEvenAfterARestart(t *testing.T) {
	directory, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	first := Must(pebblestore.Open(directory, quiet))(t)
	kept := storetest.Item("kept")
	Check(t, first.Commit(t.Context(), storetest.Puts(kept)))
	var backlog []store.Key
	for i := range 120 {
		item := storetest.Item(fmt.Sprintf("%03d", i))
		item.Data = make([]byte, 250<<10)
		_, _ = random.Read(item.Data)
		Check(t, first.Commit(t.Context(), storetest.Puts(item)))
		backlog = append(backlog, item.Key)
	}
	Check(t, first.Close())
	second := Must(pebblestore.Open(directory, quiet))(t)
	Equal(t, tableBytes(t, directory) > 25<<20, true)
	Check(t, second.Discard(t.Context(), backlog))
	Check(t, second.Close())

	third := open(t, vfs.Default, directory)
	Check(t, third.Reclaim(t.Context()))
	Eventually(t, "the old tables to be deleted", func() bool { return tableBytes(t, directory) < 1<<20 })
	Equal(t, storetest.All(t, third), []store.Item{kept})
}
