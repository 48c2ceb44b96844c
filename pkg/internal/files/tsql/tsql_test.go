package tsql_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/files/tsql"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func documentOf(t *testing.T, text string) catalog.Document {
	t.Helper()
	return Must(catalogfile.Parse("want.yaml", []byte(text)))(t).Document
}

func alone(script string) tsql.Project {
	return tsql.Project{Input: strings.NewReader(script), InputName: "s.sql"}
}

// imports checks what a script defines on top of a catalog, and returns its notes as lines.
func imports(t *testing.T, existing catalog.Document, script, want string) (notes string) {
	t.Helper()
	file, found, err := tsql.Import(alone(script), existing)
	Check(t, err)
	Equal(t, string(Must(file.JSON())(t)), string(Must((&catalogfile.File{Document: documentOf(t, want)}).JSON())(t)))
	for _, note := range found {
		notes += fmt.Sprintf("%d %s: %s\n", note.Line, note.Kind, note.Message)
	}
	return notes
}

func apply(t *testing.T, node *Node, script string) error {
	file, _, err := tsql.Import(alone(script), Must(node.CatalogDocument(AsAdmin(t)))(t))
	if err != nil {
		return err
	}
	return file.Explain(ErrorOf(node.ApplyCatalog(AsAdmin(t), file.Document, parley.ApplyOptions{})))
}

func setupScript(t testing.TB) string { return string(Must(os.ReadFile("testdata/setup.sql"))(t)) }

func TestEveryStatementIsImportedAndTheRestListedByLine(t *testing.T) {
	notes := imports(t, catalog.BuiltIn(), setupScript(t), `
message_types: [{name: //shop/Order, validation: well_formed_xml}, {name: //shop/Reçu}]
contracts: [{name: //shop/Ordering, messages: {//shop/Order: initiator, //shop/Reçu: target}}]
queues: [{name: Orders, database: Shop}, {name: Sales.Web, retention: true, poison: off, database: Shop}, {name: Alerts, database: Shop}]
services:
  - {name: //shop/Web, queue: Sales.Web}
  - {name: //shop/Orders, queue: Orders, contracts: [//shop/Ordering], send: [BankUser]}
  - {name: Alerts, queue: Alerts, contracts: ["http://schemas.microsoft.com/SQL/Notifications/PostEventNotification"]}
routes: [{name: Orders, service: //shop/Orders, address: LOCAL, lifetime_seconds: 86400}]
priorities: [{name: Rush, contract: //shop/Ordering, remote_service: //shop/Web, level: 8}]
event_notifications:
  - {name: OrdersOff, queue: Orders, events: [group_parked, queue_disabled], service: Alerts}
  - {name: Changes, events: [catalog_changed], service: Alerts}
users: [{name: BankUser}]
bindings: [{name: BankBinding, service: //bank/Payments, user: BankUser}]
grants: [{name: BankUser receives Orders, user: BankUser, rights: [receive], queue: Orders}]`)
	Equal(t, regexp.MustCompile(`:.*\n`).ReplaceAllString(notes, ", "), "1 skipped, 3 skipped, 5 skipped, 6 skipped, 10 decide, 18 decide, 25 decide, "+
		"30 skipped, 33 decide, 34 skipped, 37 skipped, 38 decide, 39 decide, 42 skipped, 49 decide, 50 decide, 50 decide, ")
	Contains(t, notes, "5 skipped: CREATE MASTER KEY …\n", "checked only as well-formed XML, not against OrderSchema",
		"replace procedure TakeOrders with a handler", "max_readers: 4", "replace TCP://bank.test:4022", "CREATE_TABLE is left out")
}

func TestAScriptOfEachFormCarriesADialog(t *testing.T) {
	const statements = `CREATE MESSAGE TYPE [//shop/Order] VALIDATION = WELL_FORMED_XML|CREATE MESSAGE TYPE [//shop/Reçu]|` +
		`CREATE CONTRACT [//shop/Ordering] ([//shop/Order] SENT BY INITIATOR, [//shop/Reçu] SENT BY TARGET)|CREATE QUEUE Orders|CREATE QUEUE Sales.Web|` +
		`CREATE SERVICE [//shop/Web] ON QUEUE Sales.Web|CREATE SERVICE [//shop/Orders] ON QUEUE Orders ([//shop/Ordering])`
	each := func(before, after string) string {
		return before + strings.ReplaceAll(statements, "|", after+before) + after
	}
	forms := Encodings(strings.ReplaceAll(setupScript(t), "\n", "\r\n"))
	forms["no separators"] = each("", " ")
	forms["lower case"] = regexp.MustCompile(`\b[A-Z_]{2,}\b`).ReplaceAllStringFunc(setupScript(t), func(keyword string) string {
		return strings.NewReplacer("default", "DEFAULT", "sql", "SQL").Replace(strings.ToLower(keyword))
	})
	forms["double quotes"] = strings.NewReplacer("[", `"`, "]", `"`).Replace(each("", ";\n"))
	forms["GO with counts and comments"] = each("", "\n  go 1 -- next\n")
	forms["nested comments"] = each("/* a /* CREATE QUEU ' */\nGO\n*/ -- /* [\n", "--'\n")
	forms["guards"] = each("IF NOT EXISTS (SELECT 1 FROM sys.services WHERE name = CASE WHEN 1 = 1 THEN N'a' ELSE N'b' END)\nBEGIN PRINT N'it''s new';\n", "\nEND\nELSE PRINT 'there'\n")
	forms["drops first"] = "IF EXISTS (SELECT * FROM sys.services WHERE name = N'//shop/Web') DROP SERVICE [//shop/Web];\nIF OBJECT_ID('Orders') IS NOT NULL DROP QUEUE Orders\n" +
		"DROP TABLE IF EXISTS Log\n" + each("", ";\n")
	forms["a transaction"] = "BEGIN TRY BEGIN TRANSACTION\n" + each("", "\n") + "COMMIT END TRY BEGIN CATCH ROLLBACK; THROW; END CATCH"
	forms["dynamic SQL"] = each("EXEC dbo.sp_executesql @statement = N'", "'\n")
	forms["inside a procedure"] = "CREATE OR ALTER PROC dbo.Install @unused AS int = 0 AS BEGIN\n" + each("", ";\n") + "END\nGO\nEXECUTE [install] 1"
	forms["sqlcmd"] = ":setvar App \"shop\"\n:on error exit\n" + strings.ReplaceAll(each("", "\nGO\n"), "shop", "$(App)")
	forms["two databases"] = "USE A\n" + strings.Join(strings.Split(statements, "|")[:3], "\n") + "\nGO\nUSE B\n" + each("", "\n")
	for name, script := range forms {
		t.Run(name, func(t *testing.T) {
			cluster := NewCluster(t, Memory)
			node := cluster.Add("shop", "")
			Check(t, apply(t, node, script))
			Check(t, apply(t, node, script))
			order := parley.BeginRequest{From: "//shop/Web", To: "//shop/Orders", Contract: "//shop/Ordering", Messages: []parley.Message{parley.Text("//shop/Order", "<order/>")}}
			node.Open(order)
			cluster.Settle()
			target := node.Expect("Orders", "<order/>")[0].Handle
			Must(node.Send(AsAdmin(t), parley.SendRequest{Handle: target, Messages: []parley.Message{parley.Text("//shop/Reçu", "paid")}}, ""))(t)
			node.Finish(parley.EndRequest{Handle: target})
			cluster.Settle()
			node.Expect("Sales.Web", "paid", "end")
			order.Messages = []parley.Message{parley.Text("//shop/Order", "<order>")}
			Refused(t, ErrorOf(node.Begin(AsAdmin(t), order, "")), parley.ErrValidationFailed, 9615)
		})
	}
}

func TestATypoIsAnErrorWithItsLineAndNothingIsApplied(t *testing.T) {
	node := NewCluster(t, Memory).Add("shop", "")
	before := Must(node.CatalogDocument(AsAdmin(t)))(t)
	for typo, want := range map[string]string{
		"CREAT QUEUE r":                                      "expected CREATE",
		"PRINT 1 CRAETE SERVICE s ON QUEUE q":                "expected CREATE",
		"IF OBJECT_ID('r') IS NULL CREAT QUEUE r":            "expected CREATE",
		"; ALTR QUEUE q WITH STATUS = OFF":                   "expected ALTER",
		"; GRNAT SEND ON SERVICE::s TO u":                    "expected GRANT",
		"CREATE QUEU r":                                      `found "QUEU"`,
		"CREATE MESSAGE TYP t":                               "expected TYPE",
		"CREATE MESSAGE TYPE t VALIDATON = EMPTY":            `found "VALIDATON"`,
		"CREATE MESSAGE TYPE t VALIDATION = BOGUS":           `found "BOGUS"`,
		"CREATE CONTRACT c ([DEFAULT] SEND BY ANY)":          "expected SENT",
		"CREATE CONTRACT c (t SENT BY ANY, t SENT BY ANY)":   "8403",
		"CREATE CONTRACT c ([DEFAULT] SENT BY TARGET)":       "8492",
		"CREATE CONTRACT c ([default] SENT BY ANY)":          "case-sensitive",
		"ALTER CONTRACT c (t SENT BY ANY)":                   "no ALTER CONTRACT",
		"CREATE QUEUE r WIHH STATUS = OFF":                   `found "WIHH"`,
		"CREATE QUEUE r WITH STATUS = OF":                    "expected ON or OFF",
		"CREATE QUEUE r WITH STATUS = ON, STATUS = OFF":      `found "STATUS"`,
		"CREATE QUEUE WITH STATUS = ON":                      "expected a name",
		"CREATE QUEUE q WITH RETENTION = ON":                 "defined differently on line 1",
		"CREATE QUEUE [$(Name)]":                             "$(Name) has no value",
		"CREATE QUEUE caf\xe9":                               "not UTF-8",
		"ALTER QUEUE r WITH STATUS = OFF":                    `there is no queue "r"`,
		"CREATE SERVICE s ON QUEU q":                         "expected QUEUE",
		"CREATE SERVICE s ON QUEUE r":                        `there is no queue "r"`,
		"CREATE SERVICE s ON QUEUE q (Nope)":                 `there is no contract "Nope"`,
		"CREATE SERVICE s ON QUEUE q ([DEFAULT]":             "the end of the batch",
		"CREATE ROUTE r WITH ADDRSS = 'LOCAL'":               `found "ADDRSS"`,
		"CREATE ROUTE r WITH ADDRESS = 'LOCL'":               "is not an http(s) URL",
		"CREATE ROUTE r WITH ADDRESS = 'LOCAL":               "never closed",
		"GRANT SNED ON SERVICE::s TO u":                      `found "SNED"`,
		"GRANT SEND ON SERVICE:s TO u":                       "expected :",
		"GRANT SEND ON SERVICE::s TO u":                      `there is no service "s"`,
		"CREATE REMOTE SERVICE BINDING b TO SERVICE s":       "single quotes",
		"CREATE EVENT NOTIFICATION n ON QUEUE q FOR NOTHING": "expected QUEUE_ACTIVATION",
		"IF @x = 1 CREATE QUEUE r WITH STATS = ON":           `found "STATS"`,
		"EXEC ('CREATE QUEU r')":                             `found "QUEU"`,
		"IF EXISTS (SELECT 1 CREATE QUEUE r":                 "never closed",
		"/* /* */ CREATE QUEUE r":                            "never closed",
		"EXEC (‘CREATE QUEUE r’)":                            "curly quote",
		"\x1b[1mCREATE QUEUE [r]":                            "colour code",
		"BEGIN CREATE QUEUE r":                               "has no END",
		strings.Repeat("BEGIN ", 300):                        "nest more than 256",

		"CREATE BROKER PRIORITY p FOR CONVERSATION SET (PRIORITY_LEVEL = 11)": "from 1 to 10",
	} {
		t.Run(typo[:min(len(typo), 60)], func(t *testing.T) {
			Refused(t, apply(t, node, "CREATE QUEUE q\r\nGO\r\n/* a\r\nb */ "+typo), parley.ErrInvalidCatalog, 0, "s.sql:4: ", want)
			Equal(t, Must(node.CatalogDocument(AsAdmin(t)))(t), before)
		})
	}
}

func TestAScriptChangesWhatTheInstanceHasAndKeepsWhatTSQLCannotSay(t *testing.T) {
	const has = `
queues: [{name: Orders, retention: true, activation: {function: f, max_readers: 2}}]
services: [{name: S, queue: Orders, contracts: [A, B], send: [app]}]
users: [{name: App, tokens: [digest]}]`
	existing := documentOf(t, has)
	for script, want := range map[string]string{
		"ALTER QUEUE orders WITH ACTIVATION (MAX_QUEUE_READERS = 9)":      "queues: [{name: Orders, retention: true, activation: {function: f, max_readers: 9}}]",
		"ALTER QUEUE orders WITH ACTIVATION (DROP)":                       "queues: [{name: Orders, retention: true}]",
		"CREATE QUEUE orders WITH ACTIVATION (PROCEDURE_NAME = p)":        "queues: [{name: Orders, activation: {function: f, max_readers: 2}}]",
		"IF OBJECT_ID('Orders') IS NULL CREATE QUEUE Orders":              "{}",
		"ALTER SERVICE S (DROP CONTRACT A)":                               "services: [{name: S, queue: Orders, contracts: [B], send: [app]}]",
		"GRANT SEND ON SERVICE::S TO APP, [Public]":                       "services: [{name: S, queue: Orders, contracts: [A, B], send: [app, App, public]}]",
		"REVOKE SEND ON SERVICE::S FROM App":                              "services: [{name: S, queue: Orders, contracts: [A, B], send: [app]}]",
		"DROP QUEUE NEW EXEC @status = sp_executesql N'CREATE QUEUE New'": "queues: [{name: New}]",
		"DROP SERVICE S": "{}",

		"IF OBJECT_ID('New') IS NOT NULL ALTER QUEUE New WITH STATUS = OFF; ELSE CREATE QUEUE New": "queues: [{name: New}]",
	} {
		imports(t, existing, script, want)
	}
	Equal(t, existing, documentOf(t, has))
}

func TestWhatOnlySQLServerCouldDecideIsListedAndLeftOut(t *testing.T) {
	for script, want := range map[string]string{
		"IF @@SERVERNAME = 'a'\nCREATE QUEUE q":                                                                 "2 decide: this is not imported",
		"IF EXISTS (SELECT 1 FROM Settings WHERE Live = 1) BEGIN\nCREATE QUEUE q END":                           "2 decide: this is not imported",
		"BEGIN TRY PRINT 1 END TRY BEGIN CATCH\nCREATE QUEUE q END CATCH":                                       "2 decide: this is not imported",
		"CREATE PROC p AS RETURN\nCREATE QUEUE q":                                                               "1 decide: proc p changes broker objects, first on line 2",
		"SET @s = 'CREATE QUEUE ' + DB_NAME()\nEXEC (@s)":                                                       "2 decide: SQL that is built at run time",
		"EXEC ('CREATE QUEUE ' + @name)":                                                                        "1 decide: SQL that is built at run time",
		"CREATE QUEUE q\nDROP QUEUE Q":                                                                          "2 decide: queue q is left out",
		"GRANT RECEIVE ON QueryNotificationErrorsQueue TO u":                                                    "1 skipped: the right to QueryNotificationErrorsQueue",
		"GRANT SEND ON SERVICE::[http://schemas.microsoft.com/SQL/Notifications/QueryNotificationService] TO u": "1 skipped: the right to http",
		"CREATE PROC p AS EXEC p; GRANT SEND\nGO":                                                               "1 decide: proc p changes",
		"ALTER SERVICE MASTER KEY REGENERATE\n-- caf\xe9":                                                       "1 skipped: ALTER SERVICE MASTER",
		"BEGIN DIALOG @h FROM SERVICE a TO SERVICE 'b' ON CONTRACT c;\nSEND ON CONVERSATION @h MESSAGE TYPE t\nEND CONVERSATION @h": "3 skipped: END CONVERSATION",
	} {
		Contains(t, imports(t, catalog.BuiltIn(), script, "{}"), want)
	}
}

func TestAnEmptyScriptIsRefused(t *testing.T) {
	Refused(t, apply(t, NewCluster(t, Memory).Add("shop", ""), "\uFEFF\r\n"), parley.ErrInvalidCatalog, 0, "s.sql:1: the script is empty")
}

func TestTwoDatabasesQueuesOfOneNameStayApart(t *testing.T) {
	notes := imports(t, catalog.BuiltIn(), `USE A CREATE QUEUE Inbox CREATE SERVICE a ON QUEUE Inbox
USE B CREATE QUEUE Inbox CREATE SERVICE b ON QUEUE inbox CREATE SERVICE [c]]] ON QUEUE A..Inbox`, `
queues: [{name: Inbox, database: A}, {name: B.Inbox, database: B}]
services: [{name: a, queue: Inbox}, {name: b, queue: B.Inbox}, {name: "c]", queue: Inbox}]`)
	Contains(t, notes, "2 decide: this queue is named B.Inbox")
}

func FuzzImport(f *testing.F) {
	for batch := range strings.SplitSeq(setupScript(f), "GO\n") {
		f.Add(batch)
	}
	f.Add(":setvar a b\nCREATE PROC p AS IF OBJECT_ID('q') IS NULL BEGIN CREATE QUEUE $(a) END ELSE EXEC p\nGO\nEXEC ('EXEC p')")
	f.Add("DECLARE @q sysname = 'q', @s nvarchar(max); SELECT @s = N'CREATE QUEUE ' + QUOTENAME(@q) + CHAR(10); SET @s += '--'\n" +
		"IF NOT EXISTS (SELECT * FROM sys.service_queues WHERE name = @q) AND ('$(a)' <> 'b' OR OBJECT_ID('a..q', 'SQ') IS NULL) EXEC (@s)\n" +
		"ELSE EXEC b.sys.sp_executesql @s\n:r other.sql\nUSE b CREATE QUEUE q")
	// A script can name any file, so those that could name one outside the package are left out.
	includesPath := regexp.MustCompile(`(?i):r.*[/\\$]`)
	located := regexp.MustCompile(`^s\.sql:([1-9]\d*:| the UTF-16)`)
	f.Fuzz(func(t *testing.T, script string) {
		if text, _ := textfile.Decode([]byte(script)); includesPath.Match(text) {
			t.Skip()
		}
		_, notes, err := tsql.Import(alone(script), catalog.BuiltIn())
		if err != nil && !located.MatchString(err.Error()) {
			t.Fatalf("the error has no line: %v", err)
		}
		for _, note := range notes {
			if note.Line < 1 || note.Line > 1+strings.Count(script, "\n")+strings.Count(script, "\r") {
				t.Fatalf("a note is outside the script: %+v", note)
			}
		}
	})
}
