package cli_test

import (
	"io"
	"net/http"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestAKeyIsFoundAndEnded(t *testing.T) {
	s := openShell(t, shopCatalog)
	byKey := func(command, key string, more ...string) string {
		return s.ok(append([]string{command, "--from", "Web", "--to", "Orders", "--key", key}, more...)...)
	}
	byKey("send", "order-1", "--last", "shipped")
	byKey("send", "order-2", "placed")
	Equal(t, len(objects[parley.Dialog](t, s.ok("dialogs", "--key", "order-2", "--json"))), 2)
	Contains(t, s.ok("why", "order-2"), "dialog_open", "group_ready")
	Contains(t, byKey("end", "order-2"), "draining")
	Equal(t, byKey("end", "order-3"), "the key has no open dialog\n")
	Contains(t, s.fails(2, "end"), "give a HANDLE")
	received := s.drain("orders")
	Equal(t, [2]string{received[0].Key, received[1].Key}, [2]string{"order-1", "order-2"})
	Eventually(t, "all dialogs have closed", func() bool { return s.ok("dialogs") == "" })
}

func TestADryRunAndAPostponementSpendNothingAndIfOpenDrops(t *testing.T) {
	s := openShell(t, shopCatalog)
	handle := s.begin("one")
	client := Must(parley.NewClient(s.URL))(t)
	batch := Must(client.Receive(t.Context(), parley.ReceiveRequest{Queue: "orders"}))(t)
	Contains(t, s.fails(1, "commit", batch.Lease, "--dry-run", "--op", `{"end": {"handle": "@typo"}}`), "typo")
	Contains(t, s.ok("commit", batch.Lease, "--dry-run"), "nothing was changed")
	Contains(t, s.ok("rollback", batch.Lease, "--postpone"), "0 failures")
	s.ok("end", handle)
	s.ok("end", handle, "--if-open")
	Contains(t, s.ok("send", "--handle", batch.Messages[0].Handle, "--if-open", "reply"), "dropped 1 message")
	Equal(t, Gist(s.drain("orders")), []string{"one", "end"})
}

func TestAReportedProblemFailsStatusUntilItIsCleared(t *testing.T) {
	s := openShell(t, shopCatalog)
	s.ok("problem", "erp", "export_failed", "--message", "no file", "--queue", "web")
	status := s.pipe("", "status")
	Equal(t, status.Status, 1)
	Contains(t, status.Stdout, `source "erp"`, "no file [export_failed]")
	response, err := http.DefaultClient.Do(Must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/metrics", nil))(t))
	Check(t, err)
	defer response.Body.Close()
	Contains(t, string(Must(io.ReadAll(response.Body))(t)),
		`parley_findings{code="export_failed"} 1`, `parley_source_problem_age_seconds{source="erp",code="export_failed"}`)
	Equal(t, s.ok("problem", "erp", "export_failed", "--clear"), "cleared\n")
	Contains(t, s.ok("status"), "all is well")
}

func TestAMemberKeepsItsNameUnderEachMaster(t *testing.T) {
	t.Parallel()
	hub, other, branch := openSite(t, "hub", hubCatalog, nil), openSite(t, "other", "authority: true", nil), openSite(t, "branch", branchCatalog, nil)
	join := func(master site, flags ...string) string {
		return branch.do(append([]string{"join", master.URL, "--master-token-file", master.adminToken()}, flags...)...)
	}
	join(hub, "--name", "branch-7")
	Contains(t, join(other), "joined other as branch;")
	Contains(t, join(hub), "joined hub as branch-7;")
}
