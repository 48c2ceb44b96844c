package audit_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/parley"
)

func queryOf(t *testing.T, search reading.Search) reading.Query {
	t.Helper()
	return Must(search.Query())(t)
}

func TestPagesHoldEachChangeOnceWhileMoreArrive(t *testing.T) {
	t.Parallel()
	const count = 9000
	site, random, changes := audittest.New(t), rand.New(rand.NewPCG(1, 2)), numbered(1, count)
	for i := range changes {
		changes[i].Table, changes[i].After = fmt.Sprint("t", random.IntN(3)), fmt.Appendf(nil, `{"id":%d}`, random.IntN(300))
	}
	shop, bank, extra := site.Child.Shipper("shop"), site.Child.Shipper("bank"), count
	for run := range slices.Chunk(changes, 700) {
		ship(t, shop, run)
		ship(t, bank, run[:3])
		site.Run()
	}
	for _, search := range []reading.Search{
		{Limit: 1000}, {Table: "t1", Limit: 700}, {Where: []string{"id=7"}, Limit: 9}, {Source: "bank", Limit: 4},
		{Since: "2024-03-01T00:10:00Z", Until: "2024-03-01T00:20:00Z", Limit: 250},
	} {
		for _, search.NewestFirst = range []bool{false, true} {
			query, plain := queryOf(t, search), queryOf(t, search)
			plain.NewestFirst = false
			wanted := site.Rows(plain)
			if search.NewestFirst {
				slices.SortStableFunc(wanted, func(a, b audit.Row) int { return b.Time.Compare(a.Time) })
			}
			var got []audit.Row
			for page, more := "", true; more; more = page != "" {
				answer := Must(reading.ReadPage(t.Context(), site.Master.Client, query, page, search.Limit))(t)
				got, page = append(got, answer.Items...), answer.NextPage
				extra++
				ship(t, bank, numbered(extra, extra))
				site.Run()
			}
			Equal(t, len(wanted) > search.Limit, true)
			Equal(t, positionsOf(got), positionsOf(wanted), fmt.Sprintf("%+v", search))
		}
	}
	one := site.Rows(queryOf(t, reading.Search{Source: "shop", Ordinal: 4321}))
	Equal(t, positionsOf(one), []int64{4321})
	first := Must(reading.ReadPage(t.Context(), site.Master.Client, reading.Query{}, "", 1))(t)
	for _, page := range []string{first.NextPage, "x"} {
		_, err := reading.ReadPage(t.Context(), site.Master.Client, reading.Query{Table: "t1"}, page, 1)
		Contains(t, fmt.Sprint(err), "the same filters")
	}
	_, err := reading.ReadPage(t.Context(), site.Master, reading.Query{}, "", 1)
	Equal(t, errors.Is(err, parley.ErrForbidden), true)
}
