package replay_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/replay"
)

// randomWrite has the table's name for its first verb.
func randomWrite(random *rand.Rand) string {
	a, b := random.IntN(60), random.IntN(60)
	return []string{
		fmt.Sprintf(`INSERT INTO %%[1]s SELECT %d, %d.10 WHERE NOT EXISTS (SELECT FROM %%[1]s WHERE id = %[1]d)`, a, random.Int64()),
		fmt.Sprintf(`UPDATE %%[1]s SET v = v + 1 WHERE id BETWEEN %d AND %d`, a, a+5),
		fmt.Sprintf(`UPDATE %%[1]s SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM %%[1]s WHERE id = %[1]d)`, a, b),
		fmt.Sprintf(`UPDATE %%[1]s SET id = %d - id WHERE id IN (%d, %d)`, a+b, a, b),
		fmt.Sprintf(`DELETE FROM %%[1]s WHERE id = %d`, a),
	}[random.IntN(5)]
}

func TestATableEqualsTheLiveOneNowAndEarlier(t *testing.T) {
	t.Parallel()
	site, dsn := audittest.New(t), pgtest.Start(t, "fsync=off").Create(t, "shop")
	db := Must(pgx.Connect(t.Context(), dsn))(t)
	defer func() { Check(t, db.Close(t.Context())) }()
	do := func(statement string) { Must(db.Exec(t.Context(), statement))(t) }
	do(`CREATE TABLE keyed (id int PRIMARY KEY DEFERRABLE, v numeric);
		CREATE TABLE keyless (id int, v numeric);
		CREATE TABLE parted (id int, v numeric, PRIMARY KEY (id) DEFERRABLE) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (20);
		CREATE TABLE high PARTITION OF parted FOR VALUES FROM (20) TO (99) PARTITION BY HASH (id);
		CREATE TABLE high0 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE high1 PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE base (id int, v numeric);
		CREATE TABLE heir () INHERITS (base);
		INSERT INTO heir VALUES (1, 1), (1, 1), (50, 2)`)
	names := []string{"keyed", "keyless", "parted", "base"}
	for _, name := range names {
		do(`INSERT INTO ` + name + ` SELECT n, 0 FROM generate_series(0, 40) n`)
	}
	capture := func() {
		options := postgres.Options{DSN: dsn, Tables: names, Snapshot: true, Once: true, Keep: time.Hour, Poll: 5 * time.Millisecond}
		Must(postgres.Run(t.Context(), site.Child.Shipper("shop"), options))(t)
		site.Pass(time.Minute)
	}
	capture()
	type state struct {
		replay.TableOptions
		rows []string
	}
	var states []state
	random := rand.New(rand.NewPCG(13, 1))
	for round := range 3 {
		for _, name := range names {
			for range 80 {
				do(fmt.Sprintf(randomWrite(random), name))
			}
			live := state{TableOptions: replay.TableOptions{Table: name}}
			found := Must(db.Query(t.Context(), `SELECT row_to_json(t)::text FROM `+name+` t`))(t)
			live.rows = slices.Sorted(slices.Values(Must(pgx.CollectRows(found, pgx.RowTo[string]))(t)))
			if round < 2 {
				Check(t, db.QueryRow(t.Context(), `SELECT clock_timestamp()`).Scan(&live.AsOf))
			}
			states = append(states, live)
		}
		capture()
	}
	for _, live := range states {
		rows, warnings := tableOf(t, site, live.TableOptions)
		Equal(t, rows, live.rows, fmt.Sprint(live.TableOptions))
		if live.AsOf.IsZero() {
			Equal(t, warnings, "", live.Table)
		}
	}
	tables := map[string]bool{}
	for _, row := range site.Rows(reading.Query{Table: "public.high"}) {
		tables[row.Table] = true
	}
	Equal(t, tables, map[string]bool{"high0": true, "high1": true})
}
