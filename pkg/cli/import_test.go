package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

const setupScript = "../internal/files/tsql/testdata/setup.sql"

func TestAScriptAppliesAndConvertsToTheSameCatalog(t *testing.T) {
	s := openShell(t, "")
	applied := s.pipe("", "apply", setupScript)
	Contains(t, applied.Stdout, "create service //shop/Orders")
	Contains(t, applied.Stderr, "setup.sql:3: skipped: ALTER DATABASE Shop", "setup.sql:33: decide: route Bank is left out")
	s.ok("begin", "--from", "//shop/Web", "--to", "//shop/Orders", "--contract", "//shop/Ordering", "--type", "//shop/Order", "<order/>")
	Equal(t, Gist(s.drain("Orders")), []string{"<order/>"})

	converted := runLocally(t, nil, "import", setupScript).Stdout
	Contains(t, converted, "# "+setupScript+":25: replace procedure TakeOrders", "\nqueues:\n  - name: Orders\n")
	Contains(t, s.pipe(converted, "apply", "-", "--prune").Stdout, "nothing to change")
	Contains(t, s.fails(2, "apply", setupScript, "--prune"), "parley import")
}

func TestImportPrintsNothingForAScriptWithAMistake(t *testing.T) {
	result := runLocally(t, strings.NewReader("CREATE QUEUE q\nCREATE SERVICE s\nON QUEUE qq"), "import", "-")
	Equal(t, result.Status, 1)
	Equal(t, result.Stdout, "")
	Contains(t, result.Stderr, `standard input:3: services[0].queue: there is no queue "qq"`)
}

func TestADirectoryAndSeveralScriptsAreOneCatalog(t *testing.T) {
	s := openShell(t, "")
	service, queue := saved(t, "a.sql", "CREATE SERVICE s ON QUEUE $(Queue)\nPRINT 1"), saved(t, "b.sql", "CREATE QUEUE q")
	arguments := []string{filepath.Dir(service), queue, "--var", "Queue=q", "--database", "Shop"}
	converted := runLocally(t, nil, append([]string{"import"}, arguments...)...)
	Contains(t, converted.Stdout, "database: Shop", "queue: q")
	Contains(t, converted.Stderr, "a.sql:2: skipped: PRINT")
	Contains(t, s.pipe("", append([]string{"apply"}, arguments...)...).Stdout, "create queue q", "create service s")
	Contains(t, s.fails(2, "apply", queue, "catalog.yaml"), "catalog.yaml is no .sql file")
	Contains(t, s.fails(2, "apply", queue, "--var", "Queue"), "NAME=VALUE")
}
