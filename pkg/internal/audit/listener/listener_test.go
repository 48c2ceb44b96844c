package listener_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/listener"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/files/certfile"
	"github.com/parleymq/parley/pkg/internal/kit/webhook"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

var key = []byte("twenty-four bytes of key")

func secretFile(t testing.TB, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	Check(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return path
}

// event is from SQL Server, whose every row has a place of its own.
func event(n int) string {
	return fmt.Sprintf(`{"before":null,"after":{"n":%d},"source":{"version":"3.2.0.Final","connector":"sqlserver","name":"erp","ts_ms":%d,`+
		`"snapshot":"false","db":"erp","schema":"dbo","table":"Orders","change_lsn":"00000027:%08x:0003","commit_lsn":"00000027:%08x:0005",`+
		`"event_serial_no":1},"op":"c","ts_ms":%d}`, n, 1700000000000+n/10, n, n/10, time.Now().UnixMilli())
}

// bulk is a row of a bulk insert into PostgreSQL, and all of one place are equal.
func bulk(place int) string {
	return fmt.Sprintf(`{"after":{"n":%d},"source":{"connector":"postgresql","ts_ms":5,"table":"Orders","lsn":%[1]d},"op":"c","ts_ms":9}`, place)
}

type rig struct {
	*audittest.Site
	t    *testing.T
	url  string
	stop func()
}

func start(t *testing.T, options listener.Options) *rig {
	r := &rig{Site: audittest.New(t), t: t, stop: func() {}}
	t.Cleanup(func() { r.stop() })
	r.restart(options)
	return r
}

func (r *rig) restart(options listener.Options) {
	r.stop()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan string), make(chan error, 1)
	options.ShipperOptions = audit.ShipperOptions{Source: "erp", Master: AddressOf("master"), Unencrypted: true}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Listen, options.Ready = "127.0.0.1:0", func(url string) { ready <- url }
	go func() { ended <- listener.Run(ctx, r.Child.Client, options) }()
	select {
	case r.url = <-ready:
	case err := <-ended:
		r.t.Fatal(err)
	}
	r.stop = func() {
		cancel()
		Check(r.t, <-ended)
	}
}

// post returns the status and the answer's text.
func post(url, body string, header http.Header) string {
	request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(text)))
}

func signed(body string, at time.Time, key []byte) http.Header {
	header := http.Header{}
	webhook.Sign(header, []byte(body), at, key)
	return header
}

func (r *rig) send(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		Equal(r.t, post(r.url, body, signed(body, time.Now(), key)), "204")
	}
}

func (r *rig) numbers() string {
	r.Pass(time.Minute)
	var numbers []string
	for _, row := range r.Rows(reading.Query{}) {
		numbers = append(numbers, strings.Trim(string(row.After), `{"n:}`))
	}
	return strings.Join(numbers, " ")
}

func (r *rig) flags() (flags []string) {
	for _, trouble := range r.Lag()[0].Troubles() {
		flags = append(flags, trouble.Flag)
	}
	return flags
}

func (r *rig) childStatus() string {
	return fmt.Sprint(Must(r.Child.Client.Status(r.t.Context(), parley.StatusOptions{}))(r.t).Findings)
}

func TestEqualRowsAreKeptAndRetriesAndReplaysAreNot(t *testing.T) {
	t.Parallel()
	r := start(t, listener.Options{})
	r.send(bulk(1), bulk(2))
	retried := signed(bulk(2), time.Now(), key)
	for range 2 {
		Equal(t, post(r.url, bulk(2), retried), "204")
		r.restart(listener.Options{})
	}
	r.send(bulk(2))
	Equal(t, r.numbers(), "1 2 2 2")
	r.send(bulk(1), bulk(2), bulk(2), bulk(2), bulk(2), bulk(3), "["+bulk(2)+","+bulk(3)+","+bulk(3)+"]")
	Equal(t, r.numbers(), "1 2 2 2 2 3 3")
	// A sender that has one id for all loses nothing.
	Equal(t, post(r.url, bulk(4), retried)+post(r.url, bulk(5), retried), "204204")
	Equal(t, r.numbers(), "1 2 2 2 2 3 3 4 5")
}

func TestAnUnreadableEventIsRefusedAndShowsUntilTheNextChange(t *testing.T) {
	t.Parallel()
	r := start(t, listener.Options{})
	r.send(event(1))
	Contains(t, post(r.url, "["+event(2)+`,{"id":1}]`, nil), "400 ", `it has no "op"`)
	r.restart(listener.Options{})
	r.send(`{"ts_ms":5}`, event(1))
	r.restart(listener.Options{})
	Equal(t, r.flags(), []string{"STOPPED"})
	Contains(t, r.childStatus(), "audit_event_refused", `it has no "op"`)
	r.send(event(2))
	Equal(t, r.numbers(), "1 2")
	Equal(t, r.flags(), nil)
	Equal(t, strings.Contains(r.childStatus(), "audit_event_refused"), false)
}

func TestOnlySignedRequestsAreTaken(t *testing.T) {
	t.Parallel()
	r, now := start(t, listener.Options{SecretFile: secretFile(t, webhook.Secret(key))}), time.Now()
	Contains(t, post(r.url, event(1), nil), "401 ", "authentication.type=standard-webhooks")
	Contains(t, post(r.url, bulk(1), signed(bulk(1), now, []byte("another"))), "401 ")
	Contains(t, post(r.url, bulk(1), signed(bulk(2), now, key)), "401 ")
	Contains(t, post(r.url, bulk(1), signed(bulk(1), now.Add(-time.Hour), key)), "401 ", "check both clocks")
	Contains(t, post(r.url, bulk(1), http.Header{"Origin": {"http://localhost"}}), "403 ")
	r.send(event(2))
	Equal(t, r.numbers(), "2")
	Equal(t, r.flags(), nil)
	for reason, options := range map[string]listener.Options{
		"is not a loopback address": {Listen: ":0"},
		"24 to 64 bytes in base64":  {Listen: "127.0.0.1:0", SecretFile: secretFile(t, "c2hvcnQ=")},
	} {
		Contains(t, fmt.Sprint(listener.Run(t.Context(), r.Child.Client, options)), reason)
	}
}

func TestWithACertificateOnlyTLSIsTaken(t *testing.T) {
	t.Parallel()
	certificate, keyFile := servertest.TLSFiles(t)
	r := start(t, listener.Options{CertFile: certificate, KeyFile: keyFile})
	client := http.Client{Transport: &http.Transport{TLSClientConfig: Must(certfile.TrustingAlso(certificate))(t), DisableKeepAlives: true}}
	response, err := client.Post(r.url, "application/json", strings.NewReader(event(1)))
	Check(t, err)
	defer response.Body.Close()
	Equal(t, response.StatusCode, http.StatusNoContent)
	post(strings.Replace(r.url, "https:", "http:", 1), event(2), nil)
	Equal(t, r.numbers(), "1")
}

func TestARestoreOfTheChildIsAGap(t *testing.T) {
	t.Parallel()
	r := start(t, listener.Options{})
	r.send(event(1))
	r.stop()
	r.stop = func() {}
	r.Child.NoticeRestore()
	r.restart(listener.Options{})
	Equal(t, r.numbers(), "1")
	Equal(t, r.flags(), []string{"GAP"})
}

func TestOnlyTheSinkKeepsItsSourceFromGoingSilent(t *testing.T) {
	t.Parallel()
	r := start(t, listener.Options{})
	r.send(event(1))
	r.restart(listener.Options{})
	r.Pass(time.Hour)
	r.restart(listener.Options{})
	Equal(t, r.flags(), []string{"SILENT"})
	r.restart(listener.Options{ReportEvery: 10 * time.Millisecond})
	r.send(`{"schema":{},"payload":{"ts_ms":5}}`)
	Eventually(t, "the heartbeat arrives", func() bool { return r.flags() == nil })
}

func TestAReplayFillsARestoredMaster(t *testing.T) {
	t.Parallel()
	r := start(t, listener.Options{})
	r.send(event(1))
	r.Run()
	restore := r.Master.Backup()
	r.send(event(2), event(3))
	r.Run()
	restore()
	r.restart(listener.Options{})
	Equal(t, r.numbers(), "1")
	Equal(t, r.flags(), []string{"MISSING"})
	r.send(event(1), event(2), event(3))
	Equal(t, r.numbers(), "1 2 3")
	Equal(t, r.flags(), nil)
}

func TestRulesApplyAndATypoLetsNothingThrough(t *testing.T) {
	t.Parallel()
	names := func(list string) []secrets.Name { return Must(secrets.ParseNames(list))(t) }
	r := start(t, listener.Options{Rules: secrets.Request{Exclude: names("Orders.crad")}})
	withCard := strings.Replace(event(1), `"n"`, `"card":"4111","n"`, 1)
	for range 2 {
		Contains(t, post(r.url, withCard, nil), "422 ", "nearest: Orders.card")
	}
	r.restart(listener.Options{Rules: secrets.Request{Exclude: names("Orders.card"), Key: names("Orders.n")}})
	r.send(withCard, withCard)
	Equal(t, r.numbers(), "1")
	Equal(t, string(r.Rows(reading.Query{})[0].Key), `{"n":1}`)
}

func TestAListenerOnAMeteredChildWarnsOfTheBill(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	options := listener.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	r := start(t, options)
	Equal(t, log.String(), "")
	r.Child.Config.Metered = true
	r.Child.Restart()
	r.restart(options)
	Contains(t, log.String(), "billed as a send")
}
