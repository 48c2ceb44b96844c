package audit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

func TestASearchByKeyReadsFewChunksAndMissesNoRow(t *testing.T) {
	t.Parallel()
	site, random, changes := audittest.New(t), rand.New(rand.NewPCG(3, 4)), numbered(1, 1200)
	wanted := map[int][]int64{}
	for i := range changes {
		c, old, id := &changes[i], random.IntN(900), random.IntN(900)
		c.Table, c.Op = fmt.Sprint("t", random.IntN(2)), audit.Update
		c.Before, c.After = fmt.Appendf(nil, `{"v":0,"ID":%d.0}`, old), fmt.Appendf(nil, `{"v":1,"id":"%d"}`, id)
		if i == 500 {
			c.After = fmt.Appendf(nil, `{"id":%d,"large":%s}`, id, noisyImage(1, 150_000))
		}
		for _, key := range slices.Compact([]int{old, id}) {
			wanted[key] = append(wanted[key], c.Position)
		}
	}
	shipInTurns(t, site, changes)
	search := func(tables items.Tables, id int) []int64 {
		return positionsOf(site.Read(reading.NewReader(tables, queryOf(t, reading.Search{Where: []string{fmt.Sprint("id=", id)}}))))
	}
	searchAll := func() {
		for id := range 40 {
			Equal(t, search(site.Master.Client, id), wanted[id], fmt.Sprint(id))
		}
	}
	searchAll()
	a, counted := admin{t, site}, &readCounter{Tables: site.Master.Client}
	indexes := a.items("index#")
	Equal(t, search(counted, 7), wanted[7])
	if chunks := counted.items - len(indexes); chunks > 20 {
		t.Fatalf("the search read %d items beside the indexes", chunks)
	}
	expectWhole(t, site)

	a.remove(indexes[0], indexes[30], indexes[31], indexes[len(indexes)-1])
	searchAll()
	expectWhole(t, site)

	// An index that stands for more rows than it lists would hide them.
	forged := indexes[0]
	forged.ID = indexes[1].ID
	a.put(forged)
	expectProblem(t, problemsOf(t, site), audit.RowHidden, 20)
}

func TestVerificationFindsWhatWouldHideARowFromPages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		part, field string
		value       any
	}{{"links#", "from", "9"}, {"changes#", "first", 59}} {
		site := audittest.New(t)
		shipInTurns(t, site, numbered(1, 60))
		a := admin{t, site}
		a.set(a.items(c.part)[1], c.field, c.value)
		expectProblem(t, problemsOf(t, site), audit.RowHidden, 20)
	}
}
