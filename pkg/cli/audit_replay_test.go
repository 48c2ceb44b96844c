package cli_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

func TestAuditAnswersQuestionsAboutRows(t *testing.T) {
	t.Parallel()
	master, child := servertest.Start(t, "master"), servertest.Start(t, "north")
	master.Must("audit", "init")
	child.Must("join", master.URL)
	events := ""
	for i, change := range [][4]string{
		{"r", "Orders", `null`, `{"id":42,"status":"new"}`},
		{"u", "Orders", `{"id":42,"status":"new"}`, `{"id":42,"status":"paid\u001b"}`},
		{"u", "Orders", `{"id":42,"status":"paid\u001b"}`, `{"id":43,"status":"paid\u001b"}`},
		{"c", "a\rb\nc", `null`, `{"id":42}`},
	} {
		events += fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"schema":"dbo","table":%q,"ts_ms":%d,"txId":%d,"user_name":"u%[6]d"}}`+"\n",
			change[0], change[2], change[3], change[1], (i+1)*1000, i)
	}
	Equal(t, child.Run(events, "audit", "ship", "-", "--source", "erp").Status, 0)
	awaitAudit(t, master, 4)

	Contains(t, master.Must("audit", "history", "[dbo].[orders]", "id=43"), `u1   -    status: "new" -> "paid\u001b"`, "id: 42 -> 43")
	Contains(t, master.Must("audit", "history", "Orders", "id=42", "--json"), `"changed":{"id":[42,43]}`)
	Equal(t, master.Must("audit", "table", "Orders", "--source", "erp", "--as-of", "1970-01-01T00:00:01Z"), `{"id":42,"status":"new"}`+"\n")
	for filter, rows := range map[string]int{
		"--where id=42.0": 4, "--where id=42 --where status=new": 2, "--changed id": 1, "--user U1": 1, "--transaction 2": 1,
	} {
		Equal(t, strings.Count(master.Must(strings.Fields("audit query --json "+filter)...), "\n"), rows, filter)
	}
	newest := master.Must("audit", "query", "--newest-first", "--limit", "1", "--format", "csv")
	Equal(t, Must(csv.NewReader(strings.NewReader(newest)).ReadAll())(t)[1][6], "a\rb\nc")
	for line, reason := range map[string]string{
		"query --changed staus": `nearest: "status"`, "query --table Ordres": `nearest: "Orders"`, "table Orders --source epr": `nearest: "erp"`,
		"history Orders 42": "COLUMN=VALUE", "query --newest-first -f": "--follow", "table Orders --source erp --key di": `nearest: "id"`,
	} {
		Contains(t, master.Run("", strings.Fields("audit "+line)...).Stderr, reason)
	}
}
