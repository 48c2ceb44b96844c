package tail_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// fixturePath is the file that the fixture's child has followed.
const fixturePath = "/tmp/parley-fixture/changes.jsonl"

func idOfPath(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(path))) }

func TestWriteTheChildsTable(t *testing.T) {
	audittest.SkipUnlessWriting(t)
	r := newRig(t)
	r.path = fixturePath
	Check(t, os.Mkdir(filepath.Dir(r.path), 0o700))
	t.Cleanup(func() { Check(t, os.RemoveAll(filepath.Dir(r.path))) })
	r.add("", lines(1))
	Check(t, os.Chtimes(r.path, time.Time{}, time.Unix(1700000000, 0)))
	r.start()
	r.stopAfter(1)
	r.Child.WriteFixture(audit.ShippedTable)
}

func TestTheFileThatAnEarlierBuildFollowedIsFoundAfterItsRotation(t *testing.T) {
	r := newRig(t)
	r.Child.Shipper("shop")
	r.Child.LoadFixture(audit.ShippedTable, "testdata/followed-1.json", idOfPath(fixturePath), idOfPath(r.path))
	r.add(".1", lines(1, 2))
	r.add("", lines(3))
	r.start()
	r.stopAfter(2)
	r.Run()
	Equal(t, audittest.Gists(r.Rows(reading.Query{Ops: audit.Ops})), []string{`insert >{"n":2}`, `insert >{"n":3}`})
	Equal(t, r.Lag()[0].GapCount, int64(0))
}
