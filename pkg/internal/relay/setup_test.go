package relay_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleytest"
)

// The queue orders has the procedure handle. The queue pulled has none, and its readers use parley.take.
const shopCatalog = `
message_types:
  - {name: Order}
  - {name: Receipt, validation: json_schema, schema: {required: [id]}}
  - {name: Charge}
  - {name: Ping, validation: empty}
contracts:
  - {name: Ordering, messages: {Order: initiator, Receipt: target, Ping: any}}
  - {name: Paying, messages: {Charge: initiator, Receipt: target}}
queues:
  - {name: web}
  - {name: bank}
  - {name: pulled}
  - {name: orders, activation: {procedure: handle, source: shop, max_readers: 2}, max_attempts: 3}
services:
  - {name: Web, queue: web, contracts: [DEFAULT]}
  - {name: Bank, queue: bank, contracts: [DEFAULT, Paying]}
  - {name: Pulled, queue: pulled, contracts: [DEFAULT, Ordering]}
  - {name: Orders, queue: orders, contracts: [DEFAULT, Ordering]}`

// rig is an instance on a clock that the test moves, and a database whose owner is no superuser.
type rig struct {
	*parleytest.Instance
	t       *testing.T
	server  *pgtest.Server
	db      pgtest.DB
	options relay.Options
	token   string
	// onCommit, if set, sees each commit of the relay. If it returns an error, the relay gets that and the broker gets nothing.
	onCommit func(parley.CommitRequest) error
}

// runCases gives each case a database of its own on one server.
func runCases(t *testing.T, cases map[string]func(*testing.T, *rig)) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off", "deadlock_timeout=50ms")
	pgtest.Connect(t, server.DSN("postgres")).Do(`CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN`)
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			database := fmt.Sprintf("db%x", crc32.ChecksumIEEE([]byte(name)))
			admin := pgtest.Connect(t, server.Create(t, database))
			admin.Do(`GRANT CREATE ON SCHEMA public TO owner; GRANT CREATE ON DATABASE ` + database + ` TO owner`)
			r := &rig{Instance: parleytest.New(t, shopCatalog), t: t, server: server}
			r.options = relay.Options{DSN: server.DSN(database) + " user=owner", Source: "shop", Once: true}
			r.db = r.connect()
			r.db.Do(`CREATE TABLE log (n serial, entry text)`)
			r.procedure(``)
			r.relay()
			test(t, r)
		})
	}
}

func (r *rig) connect() pgtest.DB { return pgtest.Connect(r.t, r.options.DSN) }

// procedure makes handle log each message's text, timer or kind, and then run the statements.
func (r *rig) procedure(statements string) {
	r.db.Do(`CREATE OR REPLACE PROCEDURE handle(message jsonb) LANGUAGE plpgsql AS $body$
		DECLARE body text := coalesce(message ->> 'text', message ->> 'timer', message ->> 'kind');
		BEGIN INSERT INTO log (entry) VALUES (body); ` + statements + ` END $body$`)
}

// RoundTrip carries the relay's calls.
func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.onCommit != nil && request.URL.Path == "/v1/commit" {
		var commit parley.CommitRequest
		body := Must(io.ReadAll(request.Body))(r.t)
		Check(r.t, json.Unmarshal(body, &commit))
		if err := r.onCommit(commit); err != nil {
			return nil, err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (r *rig) try() (relay.Result, error) {
	client := Must(parley.NewClient(r.URL, parley.WithHTTPClient(&http.Client{Transport: r}), parley.WithRetryFor(0), parley.WithToken(r.token)))(r.t)
	running := relay.New(client, r.options)
	err := running.Run(r.t.Context())
	return running.Result(), err
}

// relay does all that is waiting.
func (r *rig) relay() relay.Result {
	r.t.Helper()
	return Must(r.try())(r.t)
}

// begin opens a dialog from Web, under the contract DEFAULT.
func (r *rig) begin(to string, texts ...string) string {
	return Must(r.Client.Begin(r.t.Context(), parley.BeginRequest{From: "Web", To: to, Messages: brokertest.Texts(texts...)}))(r.t).Handle
}

func (r *rig) send(handle string, texts ...string) {
	Must(r.Client.Send(r.t.Context(), parley.SendRequest{Handle: handle, Messages: brokertest.Texts(texts...)}))(r.t)
}

// expect consumes a queue, and compares its messages' bodies or kinds.
func (r *rig) expect(queue string, want ...string) []parley.Received {
	r.t.Helper()
	var got []string
	messages := r.Read(queue)
	for _, message := range messages {
		if message.Kind == parley.KindMessage {
			got = append(got, string(message.Body()))
		} else {
			got = append(got, "<"+string(message.Kind)+">")
		}
	}
	Equal(r.t, got, want)
	return messages
}

func (r *rig) expectLog(want ...string) {
	r.t.Helper()
	Equal(r.t, r.db.Texts(`SELECT entry FROM log ORDER BY n`), want)
}

func (r *rig) count(table string) string { return r.db.Texts(`SELECT count(*)::text FROM ` + table)[0] }

func (r *rig) groups(queue string) []parley.Group {
	return brokertest.List(r.t, r.Client.Groups, parley.Filter{Queue: queue})
}

// problems are the messages of the status's findings with a code.
func (r *rig) problems(code string) (messages []string) {
	for _, finding := range Must(r.Client.Status(r.t.Context(), parley.StatusOptions{}))(r.t).Findings {
		if finding.Code == code {
			messages = append(messages, finding.Message)
		}
	}
	return messages
}

func failure(db pgtest.DB, t *testing.T, sql string, args ...any) string {
	return fmt.Sprint(ErrorOf(db.Exec(t.Context(), sql, args...)))
}
