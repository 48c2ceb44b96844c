package tsql_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/files/tsql"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// inDirectory writes the files into a new working directory.
func inDirectory(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		Check(t, os.MkdirAll(filepath.Dir(name), 0o700))
		Check(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func applyProject(t *testing.T, node *Node, project tsql.Project) (notes string, err error) {
	file, found, err := tsql.Import(project, Must(node.CatalogDocument(AsAdmin(t)))(t))
	if err != nil {
		return "", err
	}
	for _, note := range found {
		notes += fmt.Sprintf("%s:%d %s: %s\n", note.File, note.Line, note.Kind, note.Message)
	}
	return notes, file.Explain(ErrorOf(node.ApplyCatalog(AsAdmin(t), file.Document, parley.ApplyOptions{})))
}

func paths(paths ...string) tsql.Project { return tsql.Project{Paths: paths} }

func newNode(t *testing.T, catalogYAML string) *Node {
	return NewCluster(t, Memory).Add("shop", catalogYAML)
}

func expectObjects(t *testing.T, node *Node, want string) {
	t.Helper()
	got, wanted := Must(node.CatalogDocument(AsAdmin(t)))(t), documentOf(t, want)
	Equal(t, fmt.Sprint(got.Queues, got.Services, got.Grants), fmt.Sprint(wanted.Queues, wanted.Services, wanted.Grants))
}

func TestFilesMakeOneCatalogWhateverTheyAreCalled(t *testing.T) {
	scripts := []string{
		"IF NOT EXISTS (SELECT * FROM sys.service_queues WHERE name = 'Orders') CREATE QUEUE Orders",
		"ALTER QUEUE ORDERS WITH RETENTION = ON\nCREATE QUEUE Web",
		"IF OBJECT_ID('Orders') IS NOT NULL ALTER QUEUE Orders WITH POISON_MESSAGE_HANDLING (STATUS = OFF)",
		"CREATE SERVICE [//$(App)/Orders] ON QUEUE orders\nALTER QUEUE Web WITH STATUS = OFF",
		":setvar App shop",
		"GRANT SEND ON SERVICE::[//shop/Orders] TO app\nGRANT RECEIVE ON Web TO app\nGRANT RECEIVE ON Orders TO app",
		"REVOKE RECEIVE ON Orders FROM app",
		"IF EXISTS (SELECT 1 FROM sys.services WHERE name = '//shop/Orders') ALTER SERVICE [//shop/Orders] (ADD CONTRACT [DEFAULT])",
		"CREATE PROCEDURE Install AS CREATE QUEUE Audit",
		"EXEC Install",
		"ALTER QUEUE Audit WITH RETENTION = ON",
		"DROP SERVICE [//shop/Orders]\nDROP QUEUE Web",
		"",
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		files := map[string]string{}
		for i, name := range random.Perm(len(scripts)) {
			files[fmt.Sprintf("db/%d/%02d.SQL", name%3, name)] = scripts[i]
		}
		inDirectory(t, files)
		node := newNode(t, "")
		for range 2 {
			Contains(t, Must(applyProject(t, node, paths("db/1", "db")))(t), "decide: queue Web is kept, since another script defines it")
			expectObjects(t, node, `
queues: [{name: Audit, retention: true}, {name: Orders, retention: true, poison: off}, {name: Web, status: off}]
services: [{name: //shop/Orders, queue: Orders, contracts: [DEFAULT], send: [app]}]
grants: [{name: app receives Web, user: app, rights: [receive], queue: Web}]`)
		}
	}
}

func TestAnIncludeRunsInItsPlaceAndNotAgainByItself(t *testing.T) {
	for _, include := range []string{`:r .\Parts\Queue Set.sql`, `:R "parts/queue set.sql" -- the queue`, `:r $(Dir)"\Queue Set.sql";`} {
		for _, part := range Encodings("CREATE QUEUE $(Name) $(Options)\r\n:r ..\\Shared\\service.sql") {
			inDirectory(t, map[string]string{
				"db/main.sql": ":setvar Dir Parts\n:setvar Options \"WITH RETENTION = ON\"\nUSE Shop\n" +
					":setvar Name \"[a b]\"\n" + include + "\nGO\n:setvar Name c\n" + include,
				"db/Parts/Queue Set.sql": part,
				"db/Shared/service.sql":  "\nPRINT 1\nCREATE SERVICE $(Name) ON QUEUE $(Name)",
			})
			for _, path := range []string{"db", "db/main.sql"} {
				node := newNode(t, "")
				Contains(t, Must(applyProject(t, node, paths(path)))(t), "db/Shared/service.sql:2 skipped: PRINT")
				expectObjects(t, node, `
queues: [{name: a b, retention: true, database: Shop}, {name: c, retention: true, database: Shop}]
services: [{name: a b, queue: a b}, {name: c, queue: c}]`)
			}
		}
	}
}

func TestAMistakeInAProjectNamesItsFile(t *testing.T) {
	doubling := map[string]string{"40.sql": ""}
	for i := range 40 {
		doubling[fmt.Sprintf("%02d.sql", i)] = strings.Repeat(fmt.Sprintf(":r %02d.sql\n", i+1), 2) + "--" + strings.Repeat("x", 100_000)
	}
	for want, files := range map[string]map[string]string{
		`b.sql:2: services[0].queue: there is no queue "r"`:    {"a.sql": "CREATE QUEUE q\n\n", "b.sql": "\nCREATE SERVICE s ON QUEUE r"},
		`b.sql:1: queue "q" is defined differently at a.sql:2`: {"a.sql": "\nCREATE QUEUE q", "b.sql": "CREATE QUEUE q WITH STATUS = OFF"},
		`b.sql:1: there is no queue "r"`:                       {"a.sql": "CREATE QUEUE q", "b.sql": "ALTER QUEUE r WITH STATUS = OFF"},
		"b.sql:2: expected CREATE":                             {"a.sql": ":r b.sql", "b.sql": "\nCREAT QUEUE q"},
		"a.sql:1: there is no file gone.sql":                   {"a.sql": ":r gone.sql"},
		"a.sql:1: cannot include d: it is not a file":          {"a.sql": ":r d", "d/x": ""},
		"b.sql:1: a.sql includes itself":                       {"a.sql": ":r b.sql", "b.sql": ":r a.sql"},
		"c.sql:1: $(N) has no value":                           {"a.sql": ":setvar N a", "b.sql": ":setvar N b", "c.sql": "CREATE QUEUE $(N)"},
		"a.sql:1: expected :setvar":                            {"a.sql": `:setvar N "open`},
		"holds no .sql file":                                   {"a.txt": "", ".git/a.sql": "CREATE QUEUE q"},
		"expand to more than":                                  doubling,
		"variables and EXEC expand to more than":               {"a.sql": "DECLARE @s varchar(max) = 'x'" + strings.Repeat(" SET @s += @s", 60)},
		"a.sql:25: includes, variables and EXEC expand":        {"a.sql": ":setvar a xx\n" + strings.Repeat(":setvar a $(a)$(a)\n", 60)},

		"b.sql:1: queue Inbox is also created at a.sql:1": {
			"a.sql": "CREATE QUEUE Inbox CREATE SERVICE a ON QUEUE Inbox", "b.sql": "CREATE QUEUE Inbox CREATE SERVICE b ON QUEUE Inbox",
		},
	} {
		inDirectory(t, files)
		Contains(t, fmt.Sprint(ErrorOf(applyProject(t, newNode(t, ""), paths(".")))), want)
	}
}

func TestQueuesOfTwoDatabasesNeverMerge(t *testing.T) {
	const want = `
queues: [{name: Inbox, database: Sales}, {name: Stock.Inbox, database: Stock}]
services: [{name: Sales, queue: Inbox}, {name: Stock, queue: Stock.Inbox}]`
	for _, create := range []string{
		"CREATE QUEUE Inbox",
		"IF OBJECT_ID('dbo.Inbox') IS NULL CREATE QUEUE Inbox",
		"IF NOT EXISTS (SELECT * FROM sys.service_queues WHERE name = N'Inbox') CREATE QUEUE Inbox",
		"IF EXISTS (SELECT * FROM sys.service_queues WHERE name = N'Inbox') DROP QUEUE Inbox\nCREATE QUEUE Inbox",
	} {
		files := map[string]string{}
		for _, database := range []string{"Sales", "Stock"} {
			service := "CREATE SERVICE " + database + " ON QUEUE Inbox"
			files[database+".sql"] = "USE [" + database + "]\nGO\n" + create + "\n" + service
			files[database+"/"+database+".sqlproj"], files[database+"/bin/copy.sql"] = "", "CREATE QUEUE Stale"
			files[database+"/Broker/a.sql"], files[database+"/Broker/b.sql"] = service, create
		}
		inDirectory(t, files)
		for _, applies := range []string{"Sales.sql, Stock.sql", "Stock.sql Sales.sql", "Sales, Stock", "Stock Sales", "Sales, Stock.sql"} {
			node := newNode(t, "")
			steps := strings.Split(applies, ", ")
			for _, step := range slices.Concat(steps, steps, steps[:1]) {
				Must(applyProject(t, node, paths(strings.Fields(step)...)))(t)
			}
			expectObjects(t, node, want)
		}

		// The instance has the queue from a catalog that names no database.
		node := newNode(t, "{queues: [{name: Inbox}], services: [{name: Sales, queue: Inbox}]}")
		Refused(t, ErrorOf(applyProject(t, node, paths("Stock.sql"))), parley.ErrInvalidCatalog, 0, "has a queue Inbox for service Sales", "database: NAME")
		Must(node.Apply("queues: [{name: Inbox, database: Sales}]", parley.ApplyOptions{}))(t)
		Must(node.Apply("queues: [{name: Inbox}]", parley.ApplyOptions{}))(t)
		Must(applyProject(t, node, paths("Stock.sql")))(t)
		expectObjects(t, node, want)

		Refused(t, ErrorOf(node.Apply("queues: [{name: Inbox, database: Stock}]", parley.ApplyOptions{})), parley.ErrInvalidCatalog, 0, "of database Sales")
		Refused(t, apply(t, node, "USE Third CREATE SERVICE Third ON QUEUE Inbox"), parley.ErrInvalidCatalog, 0, `no queue "Third.Inbox"`)
		Refused(t, apply(t, node, "USE Third CREATE QUEUE q CREATE SERVICE Sales ON QUEUE q"), parley.ErrInvalidCatalog, 0, "service Sales of database Sales")
		Refused(t, apply(t, node, "USE Stock IF NOT EXISTS (SELECT 1 FROM sys.services WHERE name = 'Sales') CREATE SERVICE Sales ON QUEUE Inbox"),
			parley.ErrInvalidCatalog, 0, "service Sales of database Sales")
		Contains(t, Must(applyProject(t, node, alone("ALTER QUEUE Inbox WITH STATUS = ON")))(t), "several databases have a queue Inbox")
		expectObjects(t, node, want)
	}
}

func TestOnlyOneBranchOfAnIfApplies(t *testing.T) {
	existing := documentOf(t, "{queues: [{name: Old}], services: [{name: S, queue: Old}]}")
	for test, taken := range map[string]string{
		"EXISTS (SELECT 1 FROM sys.services WHERE name = N'S')":                           "a",
		"NOT EXISTS (SELECT * FROM [sys].[services] AS s WHERE s.[name] = 'S')":           "b",
		"(EXISTS (SELECT name FROM sys.routes WHERE name = 'None'))":                      "b",
		"OBJECT_ID(N'[dbo].[old]') IS NULL":                                               "b",
		"OBJECT_ID('New', 'SQ') IS NOT NULL OR NOT (1 <> 1)":                              "a",
		"'$(Env)' = 'LIVE' AND @flag = 1":                                                 "a",
		"'$(Env)' != 'live' AND @@SERVERNAME = 'x'":                                       "b",
		"EXISTS (SELECT 1 FROM sys.service_queues WHERE name = 'x' OR is_ms_shipped = 0)": "a",
	} {
		script := ":setvar Env live\nDECLARE @flag bit = 1\nIF " + test + " CREATE QUEUE a ELSE BEGIN CREATE QUEUE b END"
		imports(t, existing, script, "queues: [{name: "+taken+"}]")
	}
	for _, test := range []string{"NOT EXISTS (SELECT 1 FROM sys.service_queues WHERE name = '%s')", "OBJECT_ID('%s') IS NULL"} {
		script := "IF " + test + " CREATE QUEUE %[1]s WITH STATUS = ON\nELSE ALTER QUEUE %[1]s WITH STATUS = OFF"
		imports(t, existing, fmt.Sprintf(script, "New"), "queues: [{name: New}]")
		imports(t, existing, fmt.Sprintf(script, "Old"), "queues: [{name: Old, status: off}]")
	}
	imports(t, existing, "IF 1 = 0 USE A ELSE IF 1 = 2 CREATE QUEUE a ELSE CREATE QUEUE b", "queues: [{name: b}]")
	Contains(t, imports(t, existing, "IF USER_ID('u') > 0 CREATE QUEUE a\nELSE CREATE QUEUE b", "queues: [{name: a}]"), "2 decide: this ELSE is left out")
	Contains(t, imports(t, existing, "DECLARE @i int = 0 WHILE @i < 2 BEGIN IF @i = 1\nCREATE QUEUE a SET @i += 1 END", "{}"), "2 decide: this is not")
	Contains(t, imports(t, existing, "IF '$(Env)' = 'live' CREATE QUEUE a", "{}"), "1 decide: this is not imported")
}

func TestTheStringThatExecRunsIsReadIfItsValueIsKnown(t *testing.T) {
	const declare = "DECLARE @n sysname = N'q', @sql nvarchar(max) = N'CREATE QUEUE q'\n"
	for _, script := range []string{
		"EXEC (@sql)",
		"EXECUTE sys.sp_executesql @stmt = @SQL, N'@p int', 1",
		"SET @sql = 'CREATE QUEUE' SET @sql += CHAR(13) + QUOTENAME(@n) EXEC(@sql)",
		"SELECT @n = 'QUEUE', @sql = CONCAT('CREATE ', @n); EXEC (@sql + ' q')",
		"IF 1 = 0 SET @sql = 'CREATE QUEUE r'\nPRINT @sql\nEXEC (@sql)",
		"IF OBJECT_ID('q') IS NULL BEGIN SET @sql = 'CREATE QUEUE [q]'; EXEC (@sql) END",
		"EXEC ('USE Other') EXEC (@sql)",
	} {
		imports(t, catalog.BuiltIn(), declare+script, "queues: [{name: q}]")
	}
	for _, between := range []string{
		"GO", "SET @sql = @sql + DB_NAME()", "SELECT @sql = 'CREATE QUEUE r' FROM t", "SELECT TOP 1 @sql = text FROM t",
		"SELECT TOP 1 @sql += text FROM t", "IF @@SERVERNAME = 'a' SET @sql = 'CREATE QUEUE r'", "WHILE @i < 3 SET @sql += 'r'",
		"FETCH NEXT FROM c INTO @n, @sql", "EXEC Build @sql OUTPUT", "PRINT 1 SET @sql = DB_NAME()", "GOTO done",
		"BEGIN TRY PRINT 1 END TRY BEGIN CATCH SET @sql = '' END CATCH",
	} {
		Contains(t, imports(t, catalog.BuiltIn(), declare+between+"\nEXEC (@sql)", "{}"), "3 decide: SQL that is built at run time")
	}
	Contains(t, imports(t, catalog.BuiltIn(), declare+"EXEC (@sql) AT Far", "{}"), "2 decide: SQL for a linked server")
	Contains(t, imports(t, catalog.BuiltIn(), "CREATE PROC p @n sysname AS\nEXEC ('CREATE QUEUE ' + @n)", "{}"),
		"1 decide: proc p changes broker objects, first on line 2")
}

func TestTheConfigurationServiceIsLeftOutByName(t *testing.T) {
	notes := imports(t, catalog.BuiltIn(), `CREATE QUEUE q
CREATE SERVICE [SQL/ServiceBroker/BrokerConfiguration] ON QUEUE q ([http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice])
CREATE ROUTE r WITH SERVICE_NAME = 'SQL/ServiceBroker/BrokerConfiguration', ADDRESS = 'LOCAL'
CREATE SERVICE s ON QUEUE q ([DEFAULT], [http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice])`,
		"{queues: [{name: q}], services: [{name: s, queue: q, contracts: [DEFAULT]}]}")
	Contains(t, notes, "2 decide: service SQL/ServiceBroker/BrokerConfiguration is left out", "3 decide: route r is left out", "4 decide: the contract")
}
