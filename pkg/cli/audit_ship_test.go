package cli_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

func TestShipKeepsAndLiftsColumnRules(t *testing.T) {
	t.Parallel()
	master, child := servertest.Start(t, "master"), servertest.Start(t, "north")
	master.Must("audit", "init")
	child.Must("join", master.URL)
	ship := func(minute int, flags ...string) string {
		run := child.Run(auditEvent("c", "orders", minute), append([]string{"audit", "ship", "-", "--source", "shop"}, flags...)...)
		return run.Stdout + run.Stderr
	}
	Contains(t, ship(1, "--exclude", "big"), "is not a list of TABLE.COLUMN")
	Contains(t, ship(1, "--hash", ""), "it names no column")
	Contains(t, ship(1, "--exclude", "orders.bgi"), `line 1: the rule "exclude orders.bgi" matches no column`, "nearest: orders.big")
	Contains(t, ship(1, "--exclude", "[dbo].[Orders].big", "--key", "orders.n"), "shipped 1 change")
	Contains(t, ship(2), "shipped 1 change", "rules: exclude dbo.Orders.big, key orders.n")
	Contains(t, ship(3, "--lift", "dbo.orders.big", "--json"), `"rules":["key orders.n"]`)
	awaitAudit(t, master, 3)
	Contains(t, master.Must("audit", "query", "--json"),
		`"after":{"n":1}`, `"after":{"n":2}`, `"after":{"n":3,"big":9007199254740993}`, `"key":{"n":3}`)
	Contains(t, master.Must("audit", "query", "--op", "ddl", "--json"), "dbo.Orders.big is excluded", "dbo.Orders.big is no longer excluded")
}

func TestAPipeAndAFollowedFileOutlastARestartOfTheChild(t *testing.T) {
	SkipIfShort(t, "it restarts a process")
	t.Parallel()
	master, child := servertest.Start(t, "master"), servertest.Start(t, "north")
	master.Must("audit", "init")
	child.Must("join", master.URL)
	file := Must(os.Create(filepath.Join(t.TempDir(), "changes.jsonl")))(t)
	defer file.Close()
	// Without its own patience the follower would give up at the first failure.
	follower := servertest.Command(t, "audit", "ship", file.Name(), "--follow", "--source", "file", "--url", child.URL, "--retry-for", "0")
	piped := servertest.Command(t, "audit", "ship", "-", "--source", "pipe", "--url", child.URL)
	pipe := Must(piped.StdinPipe())(t)
	for _, command := range []*exec.Cmd{follower, piped} {
		Check(t, command.Start())
		defer func() { _ = command.Process.Kill() }() // it has ended, unless the test has failed
	}
	both := io.MultiWriter(file, pipe)
	Must(io.WriteString(both, auditEvent("c", "orders", 1)))(t)
	awaitAudit(t, master, 2)
	child.Kill()
	Must(io.WriteString(both, auditEvent("c", "orders", 2)))(t)
	time.Sleep(5 * time.Second) // longer than a command tries by default
	child.Restart()
	awaitAudit(t, master, 4)
	Check(t, errors.Join(pipe.Close(), piped.Wait(), follower.Process.Signal(os.Interrupt), follower.Wait()))
}
