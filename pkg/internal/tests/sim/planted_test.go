package sim

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
)

// Each bug replaces sound text in a copy of one source file, which the compiler reads in place of the real one. All go into one
// build, where BUG is true only for the bug that the environment names. With limits the run to the seeds that have a feature.
var plantedBugs = []struct{ name, with, file, sound, buggy, verdict string }{
	{
		"no fencing", "", "broker/read_lease.go",
		"group.Lease.Nonce != token.nonce", "!BUG && group.Lease.Nonce != token.nonce",
		"after its lease was taken over|consumed: must be",
	},
	{
		"acknowledging without storing", "", "broker/link_arrival.go",
		"t.enqueueInbound(e, messages)", "if BUG { e.Accept(messages) } else { t.enqueueInbound(e, messages) }",
		"stored messages are missing|do not drain",
	},
	{
		"storing repeated messages", "", "rules/dialog/inbound.go",
		"return Arrival{Messages: data.Messages[repeated:]}", "if BUG { repeated = 0 }; SOUND",
		"out of turn|do not drain|vanished|carries on",
	},
	{
		"no receipts", "", "broker/receipts.go",
		"stored.Value = &receipt{Request: location.fingerprint, Results: results}", "if !BUG { SOUND }",
		"applied twice|landed 1 times",
	},
	{
		"choosing the far broker again", "", "broker/link/route.go",
		`if link.Exposure > 0 && link.Address != "" {`,
		`if BUG && link.Address == "http://instance-1.test" && e.FarService == "Pool" { link.Address = "http://instance-2.test" }; SOUND`,
		"two brokers|out of turn",
	},
	{
		"forgetting tombstones early", "", "rules/dialog/ending.go",
		"e.ForgetAt = now + int64(TombstoneLife)", "SOUND; if BUG { e.ForgetAt = now }",
		"out of turn",
	},
	{
		"one window for all peers", "badlink", "broker/link/job.go",
		`return link.Address + " " + link.Broker`, `if BUG { return "" }; SOUND`,
		"does not reach .* hangs",
	},
	{
		"sending in the clear", "encryption", "broker/trust/seal.go",
		"envelope := frame.Envelope()", "SOUND; link.Encrypted = link.Encrypted && !BUG",
		"crosses unencrypted",
	},
	{
		"naming the wrong sender", "encryption", "broker/state/received.go",
		"Sender: e.Link.Identity", "Sender: map[bool]string{false: e.Link.Identity, true: e.FarService}[BUG]",
		"names the sender",
	},
	{
		"ignoring a revocation", "encryption", "broker/trust/view.go",
		"if stored.RevokedAt != 0 {", "if stored.RevokedAt != 0 && !BUG {",
		"has crossed although",
	},
	{
		"losing a member that rotates", "encryption", "broker/trust/renewal.go",
		"member.setCertificates(renewed, known)", "if !BUG { SOUND }",
		"do not drain",
	},
	{
		"not following a member that moves", "encryption", "broker/trust/view.go",
		"party, err := v.partyNamed(identity, last)", "if BUG { return last }; SOUND",
		"do not drain",
	},
	{
		"ignoring max_readers", "activation", "broker/read_slots.go",
		"free, err := t.freeSlot(slot, count)", "if BUG { return nil }; SOUND",
		"more handlers than max_readers",
	},
	{
		"consuming more than the handler has", "activation", "activation/turn.go",
		"request := parley.CommitRequest{", "if BUG { answer.Consumed = nil }; SOUND",
		"out of turn|vanished|never fired|carries on",
	},
	{
		"closing a dialog under its group's timers", "timers", "rules/dialog/group.go",
		"len(g.Timers) > 0 ||", "!BUG && SOUND",
		"never fired",
	},
	{
		"firing timers early", "timers", "rules/dialog/timers.go",
		"t[i].At <= now", "SOUND || BUG && t[i].At <= now+5e9",
		"timer .* early",
	},
	{
		"keeping a consumed timer", "timers", "rules/dialog/lease.go",
		"timers.Cancel(name)", "if !BUG { SOUND }",
		"after it was consumed",
	},
	{
		"forgetting a write in a crash", "watches", "broker/notify_changes.go",
		"txn.Create(t.Tx, key, &pendingChanges{Changes: t.changes, DueAt: t.Now + int64(followUpWithin)}, indexChanges)", "if !BUG { SOUND }",
		"missed a write",
	},
	{
		"firing a watch twice", "watches", "broker/notify_watches.go",
		"t.enqueueInbound(e, [][]byte{message.Encode()})", "SOUND; if BUG { SOUND }",
		"fired twice",
	},
	{
		"storing a repeated change", "audit", "audit/ledger.go",
		"return l.known[markOf(position, fingerprint, false)], err", "if BUG { return 0, err }; SOUND",
		"the audit has .* belongs",
	},
	{
		"leaving rows out of the proof", "audit", "audit/links.go",
		"step, id := proof.Step{", "if BUG { b.root = proof.Root{} }; SOUND",
		"does not verify",
	},
}

// plant builds the simulation with every bug in it, and returns the program.
func plant(t *testing.T) string {
	directory, sources := t.TempDir(), map[string]string{}
	for _, bug := range plantedBugs {
		path := Must(filepath.Abs(filepath.Join("../..", bug.file)))(t)
		if sources[path] == "" {
			sources[path] = string(Must(os.ReadFile(path))(t))
		}
		if strings.Count(sources[path], bug.sound) != 1 {
			t.Fatalf("%s no longer has %q exactly once; plant the bug anew", bug.file, bug.sound)
		}
		buggy := strings.NewReplacer("SOUND", bug.sound, "BUG", fmt.Sprintf("(plantedBug == %q)", bug.name)).Replace(bug.buggy)
		sources[path] = strings.Replace(sources[path], bug.sound, buggy, 1)
		folder := filepath.Dir(path)
		sources[filepath.Join(folder, "planted_bug.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar plantedBug = os.Getenv(\"PLANTED_BUG\")\n", filepath.Base(folder))
	}
	copies := map[string]string{}
	for path, source := range sources {
		copies[path] = filepath.Join(directory, strconv.Itoa(len(copies))+".go")
		Check(t, os.WriteFile(copies[path], []byte(source), 0o600))
	}
	overlay, program := filepath.Join(directory, "overlay.json"), filepath.Join(directory, "sim.test")
	Check(t, os.WriteFile(overlay, Must(json.Marshal(map[string]any{"Replace": copies}))(t), 0o600))
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", program, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return program
}

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	SkipIfShort(t, "it compiles the engine again")
	program := plant(t)
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			// Another check may see the bug first, so the run goes on until this verdict comes.
			run := exec.CommandContext(t.Context(), program, "-test.v", "-test.run", "Promises", "-keep-going", "-seeds", "1000", "-with", bug.with)
			run.Env = append(os.Environ(), "PLANTED_BUG="+bug.name, "GOMAXPROCS=1")
			output := bufio.NewReader(Must(run.StdoutPipe())(t))
			Check(t, run.Start())
			// The test's context has ended by then, which kills the program.
			t.Cleanup(func() { _ = run.Wait() })
			if !regexp.MustCompile(`seed \d+: [^\n]*?(` + bug.verdict + `)`).MatchReader(output) {
				t.Fatalf("the checker did not report %q", bug.verdict)
			}
		})
	}
}
