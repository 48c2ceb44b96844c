package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
)

// Each bug is planted in a copy of one source file, which the compiler reads in place of the real one.
var plantedBugs = []struct{ name, file, sound, buggy, verdict string }{
	{
		"no fencing", "../../broker/read_lease.go",
		"group.Lease.Nonce != token.nonce || ", "",
		"after its lease was taken over|consumed: must be",
	},
	{
		"acknowledging without storing", "../../broker/link_arrival.go",
		"		t.enqueueInbound(e, messages)", "		e.Accept(messages)",
		"stored messages are missing|do not drain",
	},
	{
		"storing repeated messages", "../../rules/dialog/inbound.go",
		"return Arrival{Messages: data.Messages[repeated:]}", "return Arrival{Messages: data.Messages}",
		"out of turn|do not drain|vanished|carries on",
	},
	{
		"no receipts", "../../broker/receipts.go",
		"stored.Value = &receipt{Request: location.fingerprint, Results: results}", "",
		"applied twice|landed 1 times",
	},
	{
		"choosing the far broker again", "../../broker/link/route.go",
		`if link.Exposure > 0 && link.Address != "" {`, `if link.Address == "http://instance-1.test" && e.FarService == "Pool" {
			link.Address = "http://instance-2.test"`,
		"two brokers|out of turn",
	},
	{
		"forgetting tombstones early", "../../rules/dialog/ending.go",
		"e.ForgetAt = now + int64(TombstoneLife)", "e.ForgetAt = now",
		"out of turn",
	},
}

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	SkipIfShort(t, "it compiles the engine once for each bug")
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs(bug.file)
			Check(t, err)
			source, err := os.ReadFile(path)
			Check(t, err)
			if strings.Count(string(source), bug.sound) != 1 {
				t.Fatalf("%s no longer has %q exactly once; plant the bug anew", bug.file, bug.sound)
			}
			planted, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
			Check(t, os.WriteFile(planted, []byte(strings.Replace(string(source), bug.sound, bug.buggy, 1)), 0o600))
			mapping, err := json.Marshal(map[string]any{"Replace": map[string]string{path: planted}})
			Check(t, err)
			Check(t, os.WriteFile(overlay, mapping, 0o600))

			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "Promises", ".").CombinedOutput()
			if err == nil || !regexp.MustCompile(`seed \d+: .*(`+bug.verdict+`)`).Match(output) {
				t.Fatalf("the checker did not report %q:\n%.3000s", bug.verdict, output)
			}
		})
	}
}
