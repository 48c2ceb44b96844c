package localstack

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

func TestTheConsoleServesAStack(t *testing.T) {
	r := emulated(t)
	master, child := r.east, r.ownStack(t, nil)
	master.cli(t, "", "audit", "init")
	child.join(t, master)
	source := uniqueName("source")
	child.cli(t, debeziumInsert(41)+debeziumInsert(42), "audit", "ship", "-", "--source", source)
	Eventually(t, "the master has the changes", func() bool { return len(master.afterImages(t, source)) == 2 })
	from, to := master.newParty(t), master.newParty(t)
	handle := from.begin(t, to, texts("an order")...)

	command := servertest.Command(t, "console", "--stack", master.Name)
	command.Env, command.Stderr = append(command.Env, r.cloud.Environment(master.Region)...), t.Output()
	output := Must(command.StdoutPipe())(t)
	Check(t, command.Start())
	t.Cleanup(func() {
		Check(t, command.Process.Signal(os.Interrupt))
		Check(t, command.Wait())
	})
	url, token, _ := strings.Cut(strings.TrimSpace(Must(bufio.NewReader(output).ReadString('\n'))(t)), "/console/#token=")
	get := func(path string) string {
		request := Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url+path, nil))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		Check(t, err)
		defer response.Body.Close()
		body := string(Must(io.ReadAll(response.Body))(t))
		Equal(t, response.StatusCode, http.StatusOK, path, body)
		return body
	}

	Contains(t, get("/console/"), "main.js")
	Contains(t, get("/console-calls/session"), `"user":"arn:aws:`, `"sees":"all"`)
	Contains(t, get("/console-calls/status"), to.name)
	Contains(t, get("/console-calls/dialogs?handle="+handle[:8]), handle)
	Contains(t, get("/console-calls/messages?queue="+to.name), "an order")
	Contains(t, get("/console-calls/audit-sources"), source)
	Contains(t, get("/console-calls/audit?source="+source+"&row=id%3D42"), `"after":"42"`)
	Contains(t, get("/console-calls/audit?source="+source+"&row=id%3D42,id%3D43"), `"items":[]`)
}
