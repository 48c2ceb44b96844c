package upgrade

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

// typed makes events with a place in the log and a schema, each followed by a schema change.
func typed(from, to int) (file string) {
	for n := from; n <= to; n++ {
		source := fmt.Sprintf(`"source":{"table":"t","ts_ms":5,"file":"bin.1","pos":%d,"row":0}`, n)
		file += fmt.Sprintf(`{"schema":{"fields":[{"field":"after","fields":[{"field":"d","name":"io.debezium.time.Date"}]}]},`+
			`"payload":{"op":"c","after":{"d":%d},%s}}`+"\n"+`{"ddl":"ALTER TABLE t",%[2]s}`+"\n", n, source)
	}
	return file
}

func TestRepeatsSchemaChangesAndTypesPassThroughInstancesOfTheRelease(t *testing.T) {
	released := releasedBinary(t)
	t.Parallel()
	master, child := servertest.StartBinary(t, released, "master"), servertest.StartBinary(t, released, "child")
	master.Must("audit", "init")
	child.Must("join", master.URL)
	ship := func(file string) string { return child.Run(file, "audit", "ship", "-", "--source", "shop").Stdout }
	Contains(t, ship(typed(1, 2)), "shipped 2 changes")
	child.Binary = servertest.Binary(t)
	Contains(t, ship(typed(1, 4)), "shipped 6 changes", "2 had been shipped before")
	Contains(t, ship(typed(4, 5)), "shipped 2 changes", "1 repeat")
	Eventually(t, "the master has all", func() bool { return strings.Contains(master.Must("audit", "query", "--json"), `"d":5`) })
	Contains(t, master.Must("audit", "lag", "--check", "--json"), `"repeats":1`)

	Equal(t, master.Stop(), 0)
	master.Binary = child.Binary
	master.Restart()
	Equal(t, strings.Count(master.Must("audit", "query", "--json"), "\n"), 5)
	Contains(t, master.Must("audit", "query", "--json", "--decode"), `{"d":2}`, `{"d":"1970-01-04"}`)
	master.Must("audit", "verify")
}
