package cli_test

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/internal/servertest"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	hubCatalog = `
authority: true
queues: [{name: orders}]
services: [{name: Orders, queue: orders, contracts: [DEFAULT], send: [members]}]
routes: [{name: back, address: TRANSPORT}]`
	branchCatalog = "queues: [{name: web}]\nservices: [{name: Web, queue: web}]\n"
)

// site is a server and the flags that its admin needs.
type site struct {
	*servertest.Server
	t     *testing.T
	flags []string
}

func openSite(t *testing.T, name, catalogYAML string, clientFlags []string, serveFlags ...string) site {
	t.Helper()
	s := site{Server: servertest.Start(t, name, serveFlags...), t: t}
	s.flags = append([]string{"--token-file", s.adminToken()}, clientFlags...)
	s.do("apply", saved(t, "catalog.yaml", catalogYAML))
	return s
}

func (s site) adminToken() string { return filepath.Join(s.Data, "admin.token") }

func (s site) do(args ...string) string {
	s.t.Helper()
	return s.Must(append(args, s.flags...)...)
}

func (s site) await(queue string) parley.Received {
	s.t.Helper()
	output := Await(s.t, "a message in "+queue, func() (string, bool) {
		output := s.Run("", append([]string{"receive", queue, "--all", "--json"}, s.flags...)...).Stdout
		return output, output != ""
	})
	return objects[parley.Received](s.t, output)[0]
}

// converse holds a dialog in both directions, and returns whom each side saw.
func converse(branch, hub site) [2]string {
	hub.t.Helper()
	branch.do("send", "--from", "Web", "--to", "Orders", "--key", "k", "order")
	order := hub.await("orders")
	hub.do("send", "--handle", order.Handle, "receipt")
	receipt := branch.await("web")
	Equal(hub.t, Gist([]parley.Received{order, receipt}), []string{"order", "receipt"})
	return [2]string{order.Sender, receipt.Sender}
}

func TestJoinOverTLSWithTokens(t *testing.T) {
	t.Parallel()
	certificate, key := servertest.TLSFiles(t)
	trust := []string{"--ca-file", certificate}
	serve := append([]string{"--tls-cert", certificate, "--tls-key", key, "--require-tokens"}, trust...)
	hub, branch := openSite(t, "hub", hubCatalog, trust, serve...), openSite(t, "branch", branchCatalog, trust, serve...)
	Contains(t, hub.URL, "https://")
	Contains(t, hub.Run("", "health", "--retry-for", "0").Stderr, "certificate")
	Contains(t, branch.Run("", append([]string{"join", hub.URL}, branch.flags...)...).Stderr, "the master", "needs a token")
	Contains(t, branch.Run("", append([]string{"join", branch.URL}, branch.flags...)...).Stderr, "the same instance")

	before := hub.do("catalog")
	Contains(t, branch.do("join", hub.URL, "--master-token-file", hub.adminToken()), "joined hub as branch", "Orders")
	Equal(t, hub.do("catalog"), before)
	branch.Kill()
	branch.Restart()
	Equal(t, converse(branch, hub), [2]string{"branch", "hub"})
	Contains(t, hub.do("cert", "revoke", "branch"), "revoked")
	Contains(t, hub.do("cert", "list"), "own_authority", "member", branch.URL)

	// Files that are being replaced leave the earlier certificate in use.
	Check(t, os.WriteFile(key, nil, 0o600))
	hub.do("health")
	Contains(t, hub.Log(), "the earlier certificate stays")
	Equal(t, strings.Contains(hub.Log(), strings.TrimSpace(string(Must(os.ReadFile(hub.adminToken()))(t)))), false)
}

func asPowerShellSaves(text string) string {
	encoded := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(text, "\n", "\r\n"))) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func asDER(text string) string {
	block, _ := pem.Decode([]byte(text))
	return string(block.Bytes)
}

func TestJoinAndPinThroughFilesHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	hub, branch := openSite(t, "hub", hubCatalog, nil), openSite(t, "branch", branchCatalog, nil)
	request, own := branch.do("cert", "request", "--name", "branch-7"), branch.do("cert", "export")
	mailed := func(text string) string { return "\ufeff\r\n  " + strings.ReplaceAll(text, "\n", " \r\n\r\n  ") }
	for _, save := range []func(string) string{asPowerShellSaves, mailed, asDER} {
		admission := hub.do("cert", "sign", saved(t, "branch.csr", save(request)))
		Contains(t, branch.do("cert", "install", saved(t, "branch.json", asPowerShellSaves(admission))), "joined hub as branch-7")
		catalog := saved(t, "pin.yaml", "users: [{name: b}]\ncertificates: [{name: b, user: b, pem: b.cer}]")
		Check(t, os.WriteFile(filepath.Join(filepath.Dir(catalog), "b.cer"), []byte(save(own)), 0o600))
		hub.do("apply", catalog)
		Contains(t, hub.do("cert", "list", "--json"), strings.Split(own, "\n")[3])
	}
	Equal(t, converse(branch, hub), [2]string{"branch-7", "hub"})
	Contains(t, hub.Run(own, "cert", "sign", "-").Stderr, `this is a "CERTIFICATE"`)
	Contains(t, hub.Run(strings.Repeat("x", 2<<20), "cert", "sign", "-").Stderr, "at most")
	Contains(t, hub.Run("", "apply", saved(t, "pin.yaml", "certificates:\n  - {name: b, user: b, pem: gone.pem}")).Stderr, "pin.yaml:2", "gone.pem")
}

func TestAnEmbeddedChildJoinsAMasterOnSQSAndKMS(t *testing.T) {
	const region = "eu-west-1"
	e := emulator.Shared(t)
	e.Setenv(t, region)
	t.Setenv("AWS_ENDPOINT_URL_KMS", emulator.SharedKMS(t).URL)
	hub := openSite(t, "hub", hubCatalog, nil, "--sqs-inbox", e.Queue(t, "us-east-2"), "--kms-alias", fmt.Sprint("parley/", time.Now().UnixNano()))
	branch := openSite(t, "branch 7", branchCatalog, nil)
	for range 2 {
		joined := objects[struct{ Address string }](t, branch.do("join", hub.URL, "--json"))[0]
		Contains(t, joined.Address, "/us-east-2/", "/parley-branch-7-", "-inbound.fifo")
	}
	Equal(t, converse(branch, hub), [2]string{"branch 7", "hub"})
	branch.Kill()
	branch.Restart()
	Equal(t, converse(branch, hub), [2]string{"branch 7", "hub"})
	Equal(t, os.IsNotExist(ErrorOf(os.Stat(filepath.Join(hub.Data, "keys")))), true)
}

func TestAnsweringToANameBeyondLoopbackTakesTokens(t *testing.T) {
	t.Parallel()
	hub := openSite(t, "hub", hubCatalog, nil, "--advertise", "http://hub.test:4022")
	Contains(t, hub.Run("", "queues").Stderr, "needs a token", "admin.token")
	Equal(t, Must(os.Stat(hub.adminToken()))(t).Mode().Perm(), 0o600)
	made := objects[struct{ Token, Digest string }](t, hub.Must("token", "--json"))[0]
	hub.do("apply", saved(t, "users.yaml", fmt.Sprintf("users: [{name: app, tokens: [%q]}]\ngrants: [{name: g, user: app, rights: [status], queue: orders}]", made.Digest)))
	file := saved(t, "token", asPowerShellSaves(made.Token+"\n"))
	Contains(t, hub.Must("queues", "--token-file", file), "orders")
	Contains(t, hub.Run("", "receive", "orders", "--token-file", file).Stderr, `user "app" lacks the right receive on queue "orders"`)
}
