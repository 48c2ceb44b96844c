package relay_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/parley"
)

func TestProcedures(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"verbs":              commitsWritesAndVerbsTogether,
		"exceptions":         spendsAnAttemptOnAnException,
		"mistakes":           failsTheTransactionOnAMistake,
		"crash":              replaysOpsAfterACrashBetweenTheCommits,
		"overtaken":          replaysOpsThatAnErrorHasOvertaken,
		"removed messages":   neverSeesWhatItHasRemoved,
		"lost lease":         commitsNothingAfterLosingItsLease,
		"bodies":             getsEveryBodyIntact,
		"many dialogs":       splitsABatchWhoseOpsDoNotFit,
		"missing":            waitsForAMissingProcedure,
		"new type":           takesATypeThatWasJustAdded,
		"deadlock":           spendsNoAttemptOnADeadlock,
		"pooler":             leavesNothingBehindOnAPooler,
		"readers":            holdsMaxReadersAcrossRelays,
		"group with same id": replaysNothingIntoALaterGroupWithTheSameID,
	})
}

func TestOutagesOfTheDatabase(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){"outages": spendsNoAttemptOnAnOutage})
}

// crashBeforeTheBrokersCommit runs a relay whose transactions commit in the database alone.
func (r *rig) crashBeforeTheBrokersCommit() {
	r.onCommit = func(commit parley.CommitRequest) error {
		if commit.DryRun {
			return nil
		}
		return parley.ErrUnavailable
	}
	r.relay()
	r.onCommit = nil
}

// background runs a relay until stop is called.
func (r *rig) background() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	options, ended := r.options, make(chan error, 1)
	options.Once, options.Refresh = false, 100*time.Millisecond
	go func() { ended <- relay.Run(ctx, r.Client, options) }()
	return func() {
		cancel()
		Check(r.t, <-ended)
	}
}

func commitsWritesAndVerbsTogether(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE customers (group_id text, handle text)`)
	r.procedure(`CASE body
		WHEN 'order' THEN
			INSERT INTO customers VALUES (message ->> 'group', message ->> 'handle');
			PERFORM parley.reply('taken'), parley.begin_dialog('pay', 'Bank', 'Paying'), parley.send_on('pay', '{"n": 1}'::jsonb, 'Charge');
			PERFORM parley.set_timer('late', '1 hour'), parley.set_timer('never', '2 hours');
		WHEN 'late' THEN
			PERFORM parley.cancel_timer('never'), parley.send_on('pay', 'hurry', 'Charge');
		WHEN 'end' THEN
			PERFORM parley.end_dialog(), parley.send_on(handle, 'unpaid'), parley.end_dialog(handle, 402, 'no money')
			FROM customers WHERE group_id = message ->> 'group';
		END CASE;`)
	r.begin("Orders", "order")
	Equal(t, r.relay(), relay.Result{Handled: 1})
	r.expect("web", "taken")
	charge := r.expect("bank", `{"n": 1}`)[0]
	Equal(t, []string{charge.Type, charge.FarService, string(charge.JSON)}, []string{"Charge", "Orders", `{"n": 1}`})
	for range 3 {
		r.Advance(time.Hour)
		r.relay()
	}
	r.expect("bank", "hurry")
	Must(r.Client.End(t.Context(), parley.EndRequest{Handle: charge.Handle}))(t)
	r.relay()
	Equal(t, *r.expect("web", "<error>", "unpaid")[0].Error, parley.DialogError{Code: 402, Description: "no money"})
	r.expectLog("order", "late", "end")
	Equal(t, []string{r.count("parley.inbox"), r.count("parley.ops")}, []string{"0", "0"})
	Equal(t, r.groups("orders"), nil)
}

func spendsAnAttemptOnAnException(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.reply(body); IF body = 'bad' THEN RAISE 'no such item'; END IF;`)
	r.begin("Orders", "good", "bad", "later")
	for range 4 {
		r.relay()
		r.Advance(time.Minute)
	}
	group := r.groups("orders")[0]
	Equal(t, []any{group.Status, group.Attempts}, []any{parley.GroupParked, 3})
	Contains(t, group.Cause, "no such item", "P0001", "handle(jsonb) line")
	r.expectLog("good")
	r.expect("web", "good")

	// What fails within a block is undone with the block, its ops included.
	r.procedure(`BEGIN PERFORM parley.reply('undone'); RAISE 'caught'; EXCEPTION WHEN raise_exception THEN PERFORM parley.reply(body); END;`)
	Must(r.Client.Retry(t.Context(), parley.RetryRequest{Queue: "orders", All: true}))(t)
	r.relay()
	r.expect("web", "bad", "later")
}

func failsTheTransactionOnAMistake(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	const pay = `PERFORM parley.begin_dialog('pay', 'Bank', 'Paying'); `
	for statements, cause := range map[string]string{
		`PERFORM parley.reply('x', 'Charge')`:                                        `"Charge" is not part of contract "Ordering"`,
		`PERFORM parley.reply('x', 'Order')`:                                         `only the initiator sends "Order", and this side is the target`,
		`PERFORM parley.reply('x', 'Receipt')`:                                       "takes only JSON",
		`PERFORM parley.reply('{}'::jsonb, 'Receipt')`:                               "validation_failed",
		`PERFORM parley.reply('x', 'Ping')`:                                          "only an empty body",
		`PERFORM parley.reply(NULL::text, 'Ping')`:                                   "cannot be null",
		`PERFORM parley.reply(repeat('x', 4194305), 'Ping')`:                         "the limit is 4194304",
		`PERFORM parley.end_dialog(), parley.reply('', 'Ping')`:                      "has ended this dialog",
		`PERFORM parley.end_dialog(error_code => 1)`:                                 "a description",
		`PERFORM parley.end_dialog('pya')`:                                           `no open dialog "pya"`,
		`PERFORM parley.send_on(NULL, '', 'Ping')`:                                   "1 to 64 bytes",
		`PERFORM parley.send_on(gen_random_uuid()::text, '', 'Ping')`:                "no open dialog",
		`PERFORM parley.begin_dialog('pay', 'Bank', 'Payng')`:                        `contract "Payng" is not in the catalog`,
		`PERFORM parley.set_timer('t', '-1 s')`:                                      "the delay",
		`PERFORM parley.set_timer(n::text, '1 s') FROM generate_series(1, 33) n`:     "at most 32 timers",
		`PERFORM parley.begin_dialog(n::text, 'Bank') FROM generate_series(1, 16) n`: "no longer fit one commit",
		pay + `PERFORM parley.send_on('pay', '{"id": 1}', 'Receipt')`:                "this side is the initiator",
		pay + `PERFORM parley.send_on('pay', 'x', 'Order')`:                          `not part of contract "Paying"`,
		pay + `PERFORM parley.begin_dialog('pay', 'Bank')`:                           `named "pay" already`,
		`PERFORM parley.take(message)`:                                               "the relay has taken",
		`PERFORM parley.reply('', 'Ping'); COMMIT`:                                   "invalid transaction termination",
		`PERFORM parley.reply('', 'Ping'); INSERT INTO once VALUES (1), (1)`:         "once_n_key",
	} {
		r.procedure(statements + ";")
		Must(r.Client.Begin(t.Context(), parley.BeginRequest{From: "Web", To: "Orders", Contract: "Ordering", Messages: []parley.Message{{Type: "Order"}}}))(t)
		r.relay()
		group := r.groups("orders")[0]
		Equal(t, group.Attempts, 1, statements)
		Contains(t, group.Cause, cause)
		Must(r.Client.End(t.Context(), parley.EndRequest{Handle: group.Dialogs[0].Handle, Cleanup: true}))(t)
	}
	r.expectLog()
	r.expect("web")
	r.expect("bank")
}

func replaysOpsAfterACrashBetweenTheCommits(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.reply('re ' || body);`)
	handle := r.begin("Orders", "a", "b")
	r.crashBeforeTheBrokersCommit()
	r.expectLog("a", "b")
	r.expect("web")
	r.send(handle, "c")
	r.Advance(time.Second)
	r.crashBeforeTheBrokersCommit()
	Equal(t, r.groups("orders")[0].Attempts, 0)
	r.Advance(time.Second)

	// This time the broker commits, and its answer is lost.
	r.onCommit = func(commit parley.CommitRequest) error {
		if commit.DryRun {
			return nil
		}
		commit.Next, r.onCommit = nil, nil
		Must(r.Client.Commit(t.Context(), commit))(t)
		return parley.ErrUnavailable
	}
	r.relay()
	r.expectLog("a", "b", "c")
	r.expect("web", "re a", "re b", "re c")
	r.relay()
	Equal(t, []string{r.count("parley.inbox"), r.count("parley.ops")}, []string{"0", "0"})
}

// An error is offered ahead of its dialog's messages, and ending the dialog then discards those.
func replaysOpsThatAnErrorHasOvertaken(t *testing.T, r *rig) {
	r.procedure(`IF body = 'order' THEN
			PERFORM parley.reply('too late'), parley.begin_dialog('pay', 'Bank'), parley.send_on('pay', 'charge');
		ELSE
			PERFORM parley.send_on('pay', 'refund'), parley.end_dialog();
		END IF;`)
	r.Apply(`queues: [{name: orders, activation: {procedure: handle, source: shop, max_messages: 1}}]`)
	handle := r.begin("Orders", "order")
	r.crashBeforeTheBrokersCommit()
	Must(r.Client.End(t.Context(), parley.EndRequest{Handle: handle, Error: &parley.DialogError{Code: 1, Description: "cancelled"}}))(t)
	r.Advance(time.Second)
	r.relay()
	r.expectLog("order", "error")
	r.expect("bank", "charge", "refund")
	dropped := Must(r.Client.Events(t.Context(), parley.Filter{Kind: parley.EventDiscarded}))(t).Items
	Contains(t, fmt.Sprint(dropped), "if_open dropped 1 message")
}

func neverSeesWhatItHasRemoved(_ *testing.T, r *rig) {
	r.procedure(`CASE body WHEN 'set' THEN PERFORM parley.set_timer('late', '1 minute');
		WHEN 'cancel' THEN PERFORM parley.cancel_timer('late'); WHEN 'bye' THEN PERFORM parley.end_dialog(); ELSE END CASE;`)
	handle := r.begin("Orders", "set")
	r.relay()
	r.send(handle, "cancel")
	r.Advance(time.Hour)
	r.relay()
	r.send(handle, "bye", "unread")
	r.relay()
	r.expectLog("set", "cancel", "bye")
}

func commitsNothingAfterLosingItsLease(_ *testing.T, r *rig) {
	r.procedure(`PERFORM parley.reply(body);`)
	r.begin("Orders", "a")
	r.onCommit = func(parley.CommitRequest) error {
		r.onCommit = nil
		r.Advance(time.Minute)
		r.expectLog()
		return nil
	}
	r.relay()
	r.Advance(time.Minute)
	r.relay()
	r.expectLog("a")
	r.expect("web", "a")
}

func getsEveryBodyIntact(t *testing.T, r *rig) {
	r.db.Do(`CREATE TABLE bodies (n serial, body bytea, form text)`)
	r.procedure(`INSERT INTO bodies (body, form) VALUES (parley.body(message), message ->> 'form');
		IF message ? 'json' THEN PERFORM parley.reply(message -> 'json');
		ELSIF message ? 'text' OR length(parley.body(message)) > 100 THEN PERFORM parley.reply(convert_from(parley.body(message), 'UTF8'));
		END IF;`)
	const number = `{"n": 123456789012345678901234567890.1230}`
	large := strings.Repeat(`"`, 4<<20)
	messages := []parley.Message{
		parley.Text("", `'é\u0000'`), parley.Text("", "a\x00b"), {JSON: []byte(number)}, {JSON: []byte(`["\u0000"]`)},
		{JSON: []byte(`1e999999`)}, parley.Bytes("", []byte{0, 255}), {Text: new(""), Headers: map[string]string{"h": "\x00"}}, parley.Text("", large),
	}
	Must(r.Client.Begin(t.Context(), parley.BeginRequest{From: "Web", To: "Orders", Messages: messages}))(t)
	r.relay()
	for i, message := range messages {
		Equal(t, r.db.Texts(`SELECT (body = $1)::text FROM bodies ORDER BY n OFFSET $2 LIMIT 1`, append([]byte{}, message.Body()...), i), []string{"true"}, i)
	}
	Equal(t, r.db.Texts(`SELECT form FROM bodies WHERE form IS NOT NULL ORDER BY n LIMIT 3`), []string{"text", "json", "json"})
	replies := r.Read("web")
	Equal(t, []string{*replies[0].Text, string(replies[1].JSON)}, []string{`'é\u0000'`, number})
	Equal(t, string(replies[len(replies)-1].Body()) == large, true)
}

func splitsABatchWhoseOpsDoNotFit(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.begin_dialog(body || n, 'Bank'), parley.send_on(body || n, body), parley.end_dialog(body || n)
		FROM generate_series(1, body::int) n;`)
	r.begin("Orders", "1", "2", "3", "15", "4", "5", "6", "7", "14")
	r.relay()
	r.expectLog("1", "2", "3", "15", "4", "5", "6", "7", "14")
	Equal(t, len(r.Read("bank")), 2*57)
}

func waitsForAMissingProcedure(t *testing.T, r *rig) {
	r.begin("Orders", "a")
	for change, trouble := range map[string]string{
		``: "no procedure handle(jsonb)",
		`CREATE FUNCTION handle(jsonb) RETURNS int LANGUAGE sql AS 'SELECT 1'`:                                             "is a function",
		`CREATE PROCEDURE handle(jsonb) LANGUAGE sql AS 'SELECT 1'; REVOKE EXECUTE ON PROCEDURE handle FROM PUBLIC, owner`: "may not execute",
	} {
		r.db.Do(`DROP ROUTINE IF EXISTS handle; ` + change)
		r.relay()
		Contains(t, fmt.Sprint(r.problems("procedure_unavailable")), `queue "orders"`, trouble)
	}
	r.Apply(`queues: [{name: orders, activation: {procedure: "x(); DROP TABLE log; --", source: shop}}]`)
	r.relay()
	Equal(t, len(r.problems("procedure_unavailable")), 1)
	r.Advance(time.Minute)
	Equal(t, len(r.problems("relay_not_reading")), 1)
	Equal(t, r.groups("orders")[0].Attempts, 0)

	r.db.Do(`DROP ROUTINE IF EXISTS handle`)
	r.procedure(``)
	r.db.Do(`CREATE SCHEMA "My App"; ALTER PROCEDURE handle SET SCHEMA "My App"`)
	r.Apply(`queues: [{name: orders, activation: {procedure: '"My App".handle', source: shop}}]`)
	r.relay()
	r.expectLog("a")
	Equal(t, append(r.problems("procedure_unavailable"), r.problems("relay_not_reading")...), nil)
}

func takesATypeThatWasJustAdded(t *testing.T, r *rig) {
	r.procedure(`IF body = 'second' THEN PERFORM parley.begin_dialog('new', 'Bank', 'New'); END IF;`)
	r.options.Refresh = time.Hour
	handle := r.begin("Orders", "first")
	r.onCommit = func(parley.CommitRequest) error {
		r.onCommit = nil
		r.Apply(`contracts: [{name: New, messages: {Charge: initiator}}]`)
		r.send(handle, "second")
		return nil
	}
	r.relay()
	group := r.groups("orders")[0]
	Equal(t, []any{group.Status, group.Attempts}, []any{parley.GroupDelayed, 0})
	r.Advance(time.Second)
	r.relay()
	r.expectLog("first", "second")
}

func spendsNoAttemptOnADeadlock(t *testing.T, r *rig) {
	r.procedure(`PERFORM pg_advisory_xact_lock(1), pg_advisory_xact_lock(2), pg_advisory_xact_lock(3), parley.reply(body);`)
	// Only the procedure looks for the deadlock.
	rival := pgtest.Connect(t, r.options.DSN+" user=postgres deadlock_timeout=1h")
	r.db.Do(`SELECT pg_advisory_lock(2)`)
	rival.Do(`SELECT pg_advisory_lock(3)`)
	r.begin("Orders", "a")
	ended := make(chan error, 2)
	go func() { ended <- ErrorOf(r.try()) }()
	Eventually(t, "the procedure to wait", func() bool { return r.count(`pg_locks WHERE objid = 2 AND NOT granted`) == "1" })
	go func() {
		ended <- ErrorOf(rival.Exec(t.Context(), `SELECT pg_advisory_lock(1), pg_advisory_unlock_all()`))
	}()
	Eventually(t, "the rival to wait", func() bool { return r.count(`pg_locks WHERE objid = 1 AND NOT granted`) == "1" })
	r.db.Do(`SELECT pg_advisory_unlock(2)`)
	Check(t, <-ended)
	Check(t, <-ended)
	group := r.groups("orders")[0]
	Equal(t, group.Attempts, 0)
	Contains(t, group.Cause, "deadlock detected")
	r.Advance(time.Second)
	r.relay()
	r.expectLog("a")
	r.expect("web", "a")
}

func spendsNoAttemptOnAnOutage(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.reply(body);`)
	handle := r.begin("Orders", "a")
	expectPostponed := func(cause string) {
		t.Helper()
		Contains(t, fmt.Sprint(ErrorOf(r.try())), "the database is unavailable")
		group := r.groups("orders")[0]
		Equal(t, group.Attempts, 0)
		Contains(t, group.Cause, cause)
		r.Advance(time.Second)
	}
	r.onCommit = func(parley.CommitRequest) error {
		r.server.Crash()
		return nil
	}
	expectPostponed("the database is unavailable")
	r.onCommit = nil
	r.server.Restart()

	// After a failover the connections to the old primary can only read.
	r.db = r.connect()
	r.procedure(`SET LOCAL transaction_read_only = on; PERFORM parley.reply(body);`)
	expectPostponed("read-only transaction")

	r.procedure(`PERFORM parley.reply(body);`)
	defer r.background()()
	Eventually(t, "the reply", func() bool { return len(r.Read("web")) == 1 })
	r.server.Crash()
	Eventually(t, "the status to show it", func() bool { return len(r.problems("database_unreachable")) == 1 })
	r.send(handle, "b")
	Eventually(t, "the group to be put back", func() bool { return r.groups("orders")[0].Status != parley.GroupLeased })
	r.server.Restart()
	Eventually(t, "the next reply", func() bool {
		Equal(t, r.groups("orders")[0].Attempts, 0)
		r.Advance(100 * time.Millisecond)
		return len(r.Read("web")) == 1
	})
	Eventually(t, "the status to clear", func() bool { return len(r.problems("database_unreachable")) == 0 })
	r.db = r.connect()
	r.expectLog("a", "b")
}

func leavesNothingBehindOnAPooler(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.reply(body), parley.send('Orders', 'Bank', 'k', body);`)
	r.options.DSN = r.server.Pooler(t, "transaction", r.db.Config().Database) + " pool_max_conns=2"
	for _, text := range []string{"a", "b"} {
		r.begin("Orders", text)
		Equal(t, r.relay(), relay.Result{Handled: 1, Messages: 1})
		r.expect("web", text)
		r.expect("bank", text)
	}
	next := pgtest.Connect(t, strings.TrimSuffix(r.options.DSN, " pool_max_conns=2")+" default_query_exec_mode=simple_protocol")
	Equal(t, next.Texts(`SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
		UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory'`), nil)
	Contains(t, failure(next, t, `SELECT parley.reply('x')`), "no message is being handled")
}

func holdsMaxReadersAcrossRelays(t *testing.T, r *rig) {
	r.procedure(`PERFORM pg_advisory_xact_lock_shared(1), parley.reply(body);`)
	r.db.Do(`SELECT pg_advisory_lock(1)`)
	for range 3 {
		defer r.background()()
	}
	for range 8 {
		r.begin("Orders", "a")
	}
	// Relays that start together wait for each other on an advisory lock too, so this names the procedure's.
	const running = `pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted`
	Eventually(t, "two procedures to run", func() bool { return r.count(running) == "2" })
	// Each relay is woken by a further message, and asks again within a second.
	for end := time.Now().Add(1500 * time.Millisecond); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		Equal(t, r.count(running), "2")
	}
	r.db.Do(`SELECT pg_advisory_unlock(1)`)
	Eventually(t, "all to be handled", func() bool { return r.count("log") == "8" })
}

func replaysNothingIntoALaterGroupWithTheSameID(t *testing.T, r *rig) {
	r.procedure(`PERFORM parley.begin_dialog('out', 'Bank'), parley.send_on('out', body), parley.end_dialog('out'), parley.end_dialog();`)
	// Without this the relay would prune the first group's ops at once.
	r.db.Do(`CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON parley.inbox FOR EACH ROW EXECUTE FUNCTION keep()`)
	for _, text := range []string{"first", "second"} {
		Must(r.Client.Begin(t.Context(), parley.BeginRequest{From: "Orders", To: "Web", Group: "g", Messages: []parley.Message{{}}}))(t)
		r.send(r.Read("web")[0].Handle, text)
		r.relay()
		r.expect("bank", text, "<end>")
		r.expect("web", "<end>")
	}
}
