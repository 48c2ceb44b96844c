//go:build linux

package packages_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	root    = "../../../.."
	version = "1.2.3-test"
)

func run(t *testing.T, directory, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = directory
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestTheRelease(t *testing.T) {
	SkipIfShort(t, "it builds the packages")
	release := t.TempDir()
	run(t, root, "make", "release", "PLATFORMS=linux/"+runtime.GOARCH, "VERSION=v"+version, "RELEASE_DIR="+release)
	archive, deb := "parley_"+version+"_linux_"+runtime.GOARCH, "parley_"+version+"_"+runtime.GOARCH+".deb"
	Equal(t, run(t, release, "sha256sum", "--check", "SHA256SUMS"), archive+".tar.gz: OK\n"+deb+": OK\n")
	run(t, release, "tar", "-xzf", archive+".tar.gz")

	t.Run("the archive runs the main job", func(t *testing.T) { runTheMainJob(t, filepath.Join(release, archive)) })
	t.Run("the Fargate task's command relays", func(t *testing.T) { runTheFargateTask(t, filepath.Join(release, archive, "parley")) })
	t.Run("the Debian package has a hardened unit", func(t *testing.T) { checkDebianPackage(t, filepath.Join(release, deb)) })
}

func checkDebianPackage(t *testing.T, deb string) {
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("this is not Debian")
	}
	installed := t.TempDir()
	run(t, installed, "dpkg-deb", "--raw-extract", deb, "root")
	installed = filepath.Join(installed, "root")
	Contains(t, run(t, installed, "usr/bin/parley", "version"), "v"+version)
	Contains(t, run(t, installed, "cat", "DEBIAN/conffiles"), "/etc/parley/parley.yaml", "/etc/parley/environment")
	Equal(t, Must(os.Stat(filepath.Join(installed, "etc/parley/environment")))(t).Mode().Perm(), 0o600)
	Must(os.Stat(filepath.Join(installed, "usr/share/doc/parley/service.md")))(t)
	run(t, installed, "sh", "-n", "DEBIAN/postinst")
	run(t, installed, "sh", "-n", "DEBIAN/prerm")

	// systemd-analyze looks for the program, which is not installed on this machine.
	unit := string(Must(os.ReadFile(filepath.Join(installed, "usr/lib/systemd/system/parley.service")))(t))
	unit = strings.Replace(unit, "ExecStart=", "ExecStart="+installed, 1)
	Check(t, os.WriteFile(filepath.Join(installed, "parley.service"), []byte(unit), 0o644))
	// An unknown setting is only a warning.
	Equal(t, strings.Contains(run(t, installed, "systemd-analyze", "verify", "./parley.service"), "parley.service"), false, "a complaint")
	t.Log(lastLine(run(t, installed, "systemd-analyze", "security", "--offline=true", "--threshold=20", "./parley.service")))
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

func freeAddress(t *testing.T) string {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

func metricsOf(t *testing.T, server *servertest.Server) string {
	response, err := http.Get(server.URL + "/metrics")
	Check(t, err)
	defer response.Body.Close()
	return string(Must(io.ReadAll(response.Body))(t))
}

func runTheMainJob(t *testing.T, unpacked string) {
	const password, card = "correct-horse", "4111111111111111"
	postgres := pgtest.Start(t)
	dsn := postgres.Create(t, "shop")
	db := pgtest.Connect(t, dsn)
	db.Do(`CREATE TABLE orders (id int PRIMARY KEY, card text); INSERT INTO orders VALUES (1, '` + card + `')`)
	t.Chdir(unpacked)
	t.Setenv("SHOP_DSN", dsn+" password="+password)
	orders := postgres.Create(t, "orders")
	t.Setenv("ORDERS_DSN", orders+" password="+password)
	erp, binary := freeAddress(t), filepath.Join(unpacked, "parley")
	Check(t, os.WriteFile("north.yaml", fmt.Appendf(nil, `
host: [localhost]
sources:
  - {name: shop, postgres: "${SHOP_DSN}", tables: [public.*], snapshot: true, exclude: [orders.card]}
  - {name: orders, relay: "${ORDERS_DSN}"}
  - {name: erp, listen: %q}
  - {name: legacy, follow: examples/audit/changes.jsonl}
`, erp), 0o600))

	master := servertest.StartBinary(t, binary, "master")
	master.Must("audit", "init")
	// The database is down as the child starts, and the child has not joined yet.
	postgres.Crash()
	north := servertest.StartBinary(t, binary, "north", "--config", "north.yaml")
	Equal(t, Must(north.Client.Health(t.Context()))(t).Version, "v"+version)
	north.Must("join", master.URL)
	awaitStates := func(want string) {
		t.Helper()
		Await(t, want, func() (parley.Status, bool) {
			status, states := Must(north.Client.Status(t.Context(), parley.StatusOptions{}))(t), ""
			for _, source := range status.Sources {
				states += fmt.Sprint(source.Name, " ", source.State, "; ")
			}
			return status, states == want
		})
	}
	awaitRows := func(source string, count int) (rows string) {
		t.Helper()
		return Await(t, fmt.Sprint(count, " rows of ", source), func() (string, bool) {
			rows := master.Run("", "audit", "query", "--source", source, "--json").Stdout
			return rows, strings.Count(rows, "\n")-strings.Count(rows, `"op":"begin_snapshot"`) == count
		})
	}
	var shown string
	checkOutage := func() {
		t.Helper()
		awaitStates("shop failing; orders failing; erp running; legacy running; ")
		status := north.Run("", "status")
		Equal(t, status.Status, 1)
		Contains(t, status.Stdout, "source_failing", `source "shop"`)
		Contains(t, metricsOf(t, north), `parley_source_up{source="shop",kind="postgres"} 0`, `parley_source_up{source="erp",kind="listen"} 1`)
		shown += status.Stdout
	}
	checkOutage()
	awaitRows("legacy", 3)
	event, _, _ := strings.Cut(string(Must(os.ReadFile("examples/audit/changes.jsonl"))(t)), "\n")
	response, err := http.Post("http://"+erp, "application/json", strings.NewReader(event))
	Check(t, err)
	Check(t, response.Body.Close())
	awaitRows("erp", 1)

	postgres.Restart()
	awaitRows("shop", 1)
	pgtest.Connect(t, dsn).Do(`INSERT INTO orders VALUES (2, '` + card + `')`)
	postgres.Crash()
	checkOutage()
	postgres.Restart()
	pgtest.Connect(t, dsn).Do(`INSERT INTO orders VALUES (3, '` + card + `')`)
	awaitStates("shop running; orders running; erp running; legacy running; ")
	sendFromSQL(t, north, orders)
	Eventually(t, "the relay has carried the message", func() bool { return hasMessage(north) })
	shown += north.Log()
	Equal(t, north.Stop(), 0)
	pgtest.Connect(t, dsn).Do(`INSERT INTO orders VALUES (4, '` + card + `')`)
	north.Restart()

	rows := awaitRows("shop", 4)
	Contains(t, rows, `{"id":1}`, `{"id":2}`, `{"id":3}`, `{"id":4}`)
	awaitRows("legacy", 3)
	master.Must("audit", "verify")
	shown += north.Log() + rows
	Equal(t, strings.Contains(shown, password) || strings.Contains(shown, card), false, shown)
}

func sendFromSQL(t *testing.T, server *servertest.Server, dsn string) {
	t.Helper()
	const catalog = `{"queues": [{"name": "q"}], "services": [{"name": "S", "queue": "q", "contracts": ["DEFAULT"]}]}`
	Must(server.Client.ApplyCatalog(t.Context(), []byte(catalog), parley.ApplyOptions{}))(t)
	pgtest.Connect(t, dsn).Do(`SELECT parley.send('S', 'S', 'key', 'from SQL'::text)`)
}

func hasMessage(server *servertest.Server) bool {
	return strings.Contains(server.Must("peek", "q", "--json"), "from SQL")
}

func runTheFargateTask(t *testing.T, binary string) {
	template := Must(os.ReadFile(root + "/infra/postgres-relay.yaml"))(t)
	inTemplate := func(pattern string) string { return string(regexp.MustCompile(pattern).FindSubmatch(template)[1]) }
	dsn, server := pgtest.Start(t).Create(t, "shop"), servertest.StartBinary(t, binary, "north")
	command := strings.NewReplacer("!Ref Source", "shop", "!Ref ApiUrl", server.URL).Replace(inTemplate(`Command: \[(.*)\]`))
	once := append(strings.Split(command, ", "), "--once")
	Contains(t, server.Run("", once...).Stderr, "give the database's DSN")
	t.Setenv(inTemplate(`Secrets: \[\{Name: (\w+)`), dsn)
	server.Must(once...)
	sendFromSQL(t, server, dsn)
	server.Must(once...)
	Equal(t, hasMessage(server), true)
}
