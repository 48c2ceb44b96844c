package relay_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestTakeAndAnswer(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"lost answer":    answersAgainAfterALostAnswer,
		"two readers":    handlesOnceForTwoReaders,
		"late reader":    deliversWhatOnlyALateReaderTook,
		"narrowed":       answersOnceWhateverTheBatch,
		"mistakes":       raisesInTheHandlersTransaction,
		"too many ops":   leavesTheOpsThatDoNotFitForTheNextBatch,
		"skipped":        dropsTheOpsOfASkippedMessage,
		"pruning":        prunesOnlyWhatIsConsumed,
		"grants":         needsOnlyTheHandlersGrant,
		"durable commit": makesTheCommitDurable,
	})
}

func (r *rig) receive(most int) parley.Batch {
	r.t.Helper()
	batch := Must(r.Client.Receive(r.t.Context(), parley.ReceiveRequest{Queue: "pulled", Max: most}))(r.t)
	Equal(r.t, batch.Lease != "", true, "a batch")
	return batch
}

// take logs each message that is new, and runs a statement with its text as $1. It leaves the transaction open.
func (r *rig) take(db pgtest.DB, batch parley.Batch, statement string) {
	db.Do(`BEGIN`)
	for _, message := range batch.Messages {
		if db.Texts(`SELECT parley.take($1)::text`, message)[0] == "true" {
			db.Do(`INSERT INTO log (entry) VALUES ($1)`, string(message.Body()))
			db.Do(statement, string(message.Body()))
		}
	}
}

// answer commits the transaction.
func (r *rig) answer(db pgtest.DB, batch parley.Batch) parley.CommitRequest {
	r.t.Helper()
	commit := parley.CommitRequest{Lease: batch.Lease}
	Check(r.t, json.Unmarshal([]byte(db.Texts(`SELECT parley.answer($1)::text`, batch)[0]), &commit))
	db.Do(`COMMIT`)
	return commit
}

func (r *rig) handle(batch parley.Batch, statement string) parley.CommitRequest {
	r.t.Helper()
	r.take(r.db, batch, statement)
	return r.answer(r.db, batch)
}

func (r *rig) commit(request parley.CommitRequest) {
	r.t.Helper()
	Must(r.Client.Commit(r.t.Context(), request))(r.t)
}

const echo = `SELECT parley.reply($1::text)`

func answersAgainAfterALostAnswer(t *testing.T, r *rig) {
	const order = `SELECT parley.reply($1::text), parley.set_timer('late', '1 hour')`
	r.begin("Pulled", "a")
	lost := r.handle(r.receive(0), order)
	r.Advance(time.Minute)
	again := r.handle(r.receive(0), order)
	Equal(t, again.Ops, lost.Ops)
	r.commit(again)
	r.expectLog("a")
	r.expect("web", "a")
	r.Advance(time.Hour)
	Equal(t, r.receive(0).Messages[0].Timer, "late")
}

func handlesOnceForTwoReaders(t *testing.T, r *rig) {
	r.begin("Pulled", "a")
	stale, slow := r.receive(0), r.connect()
	r.take(slow, stale, echo)
	r.Advance(time.Minute)
	live, answered := r.receive(0), make(chan parley.CommitRequest)
	go func() { answered <- r.handle(live, echo) }()
	watcher := r.connect()
	Eventually(t, "the second reader to wait for the first", func() bool {
		return len(watcher.Texts(`SELECT mode FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted`)) > 0
	})
	Refused(t, ErrorOf(r.Client.Commit(t.Context(), r.answer(slow, stale))), parley.ErrLeaseLost, 0)
	r.commit(<-answered)

	// The row outlasts the message, for a reader that is later still.
	r.relay()
	r.handle(stale, echo)
	r.expectLog("a")
	r.expect("web", "a")
	stale.ExpiresAt = time.Now().Add(-61 * time.Minute)
	Contains(t, failure(r.db, t, `SELECT parley.answer($1)`, stale), "more than an hour ago")
}

func deliversWhatOnlyALateReaderTook(_ *testing.T, r *rig) {
	r.begin("Pulled", "a", "b")
	stale := r.receive(0)
	r.Advance(time.Minute)
	r.commit(r.handle(r.receive(1), echo))
	r.handle(stale, echo)
	r.commit(r.handle(r.receive(1), echo))
	r.expectLog("a", "b")
	r.expect("web", "a", "b")
}

func answersOnceWhateverTheBatch(t *testing.T, r *rig) {
	// The first message ends the dialog, so the second never comes again. Its ops must go out all the same.
	const statement = `SELECT parley.begin_dialog($1, 'Bank'), parley.send_on($1, $1), CASE $1 WHEN 'a' THEN parley.end_dialog() END`
	r.begin("Pulled", "a", "b")
	r.handle(r.receive(0), statement)
	r.Advance(time.Minute)
	r.commit(r.handle(r.receive(1), statement))
	Equal(t, len(r.Read("bank")), 2)

	// Here it does come again, after its ops have gone.
	r.begin("Pulled", "c", "d")
	r.handle(r.receive(0), echo)
	r.Advance(time.Minute)
	r.commit(r.handle(r.receive(1), echo))
	r.commit(r.handle(r.receive(1), echo))
	r.expectLog("a", "b", "c", "d")
	r.expect("web", "<end>", "c", "d")
}

func raisesInTheHandlersTransaction(t *testing.T, r *rig) {
	handle := r.begin("Pulled", "a")
	r.commit(r.handle(r.receive(0), `SELECT parley.begin_dialog($1, 'Bank', 'Paying')`))
	r.send(handle, "b")
	batch := r.receive(0)
	for statement, cause := range map[string]string{
		`SELECT parley.reply('x', 'Order')`:           `not part of contract "DEFAULT"`,
		`SELECT parley.send_on('a', '{}', 'Receipt')`: "this side is the initiator",
		`SELECT parley.send_on('a', 'x', 'Ordr')`:     `"Ordr" is not in the catalog`,
		`SELECT parley.take('{"id": "x"}')`:           "not one of a batch's messages",
		`SELECT parley.answer('{"messages": []}')`:    "not a batch",
	} {
		r.take(r.db, batch, `SELECT $1::text`)
		Contains(t, failure(r.db, t, statement), cause)
		r.db.Do(`ROLLBACK`)
	}
	r.take(r.db, batch, `SELECT parley.send_on('a', $1::text, 'Order')`)
	Contains(t, failure(r.db, t, `SELECT parley.answer($1)`, batch), `"Order" is not part of contract "Paying"`)
	r.db.Do(`ROLLBACK`)
	Contains(t, failure(r.db, t, `SELECT parley.answer($1)`, batch), "has not been taken")

	r.handle(batch, echo)
	r.db.Do(`BEGIN; SELECT set_config('parley.message', id, true) FROM parley.inbox`)
	Contains(t, failure(r.db, t, `SELECT parley.reply('forged')`), "no message is being handled")
	r.db.Do(`ROLLBACK`)
	r.expectLog("a", "b")
}

func leavesTheOpsThatDoNotFitForTheNextBatch(t *testing.T, r *rig) {
	const statement = `SELECT parley.begin_dialog($1, 'Bank'), parley.send_on($1, $1)`
	var texts []string
	for i := range 40 {
		texts = append(texts, fmt.Sprint(i))
	}
	r.begin("Pulled", texts...)
	for range 3 {
		r.commit(r.handle(r.receive(0), statement))
	}
	r.expectLog(texts...)
	Equal(t, len(r.Read("bank")), 40)
	r.expect("pulled")

	r.begin("Pulled", texts...)
	batch := r.receive(0)
	r.take(r.db, batch, statement+`, CASE $1 WHEN '0' THEN parley.end_dialog() END`)
	Contains(t, failure(r.db, t, `SELECT parley.answer($1)`, batch), "do not fit one commit")
}

// SQL alone cannot check a JSON schema, so this reply is refused only after the database's commit.
func dropsTheOpsOfASkippedMessage(t *testing.T, r *rig) {
	const receipt = `SELECT parley.reply($1::text, 'Receipt')`
	r.Apply(`queues: [{name: pulled, max_attempts: 1}]`)
	orders := []parley.Message{parley.Text("Order", `{}`), parley.Text("Order", `{"id": 2}`)}
	Must(r.Client.Begin(t.Context(), parley.BeginRequest{From: "Web", To: "Pulled", Contract: "Ordering", Messages: orders}))(t)
	batch := r.receive(0)
	Equal(t, ErrorOf(r.Client.Commit(t.Context(), r.handle(batch, receipt))) != nil, true)
	Must(r.Client.Rollback(t.Context(), parley.RollbackRequest{Lease: batch.Lease}))(t)
	Must(r.Client.Skip(t.Context(), parley.SkipRequest{Handle: batch.Messages[0].Handle, Reason: "it has no id"}))(t)
	r.commit(r.handle(r.receive(0), receipt))
	r.expect("web", `{"id": 2}`)
}

func prunesOnlyWhatIsConsumed(t *testing.T, r *rig) {
	const statement = `SELECT CASE $1::text WHEN 'set' THEN parley.set_timer('t', '1 s') WHEN 'bye' THEN parley.end_dialog() END`
	expectLeft := func(want ...string) {
		t.Helper()
		r.relay()
		r.db.Do(`UPDATE parley.inbox SET due_at = due_at - interval '59 minutes'`)
		before := r.count("parley.inbox")
		r.relay()
		Equal(t, r.count("parley.inbox"), before)
		r.db.Do(`UPDATE parley.inbox SET due_at = due_at - interval '1 minute'`)
		r.relay()
		Equal(t, r.db.Texts(`SELECT kind || ' ' || sequence FROM parley.inbox ORDER BY 1`), want)
	}
	r.begin("Pulled", "bye")
	r.commit(r.handle(r.receive(0), statement))
	handle := r.begin("Pulled", "set")
	r.commit(r.handle(r.receive(0), statement))
	r.Advance(time.Minute)
	r.send(handle, "waiting")
	r.handle(r.receive(0), statement)
	expectLeft("message 1", "timer -2")

	// A dialog that has moved is still there, though not in its group.
	r.Advance(time.Minute)
	batch := r.receive(1)
	commit := r.handle(batch, statement)
	commit.Ops = append(commit.Ops, parley.Op{Move: &parley.MoveOp{Handle: batch.Dialogs[0].Handle, Group: "elsewhere"}})
	r.commit(commit)
	expectLeft("message 1")
	r.commit(r.handle(r.receive(0), statement))
	expectLeft()
	Equal(t, r.count("parley.ops"), "0")
}

func needsOnlyTheHandlersGrant(t *testing.T, r *rig) {
	app := pgtest.Connect(t, r.options.DSN+" user=app")
	const callable = `SELECT DISTINCT proname::text FROM pg_proc WHERE pronamespace = 'parley'::regnamespace AND has_function_privilege(oid, 'EXECUTE') ORDER BY 1`
	Equal(t, app.Texts(callable), nil)
	r.db.Do(`SELECT parley.grant_handler('app'); GRANT ALL ON log, log_n_seq TO app; CREATE SCHEMA own; GRANT ALL ON SCHEMA own TO app`)
	Equal(t, app.Texts(callable), []string{"answer", "begin_dialog", "body", "cancel_timer", "end_dialog", "reply", "send_on", "set_timer", "take"})
	Equal(t, app.Texts(`SELECT relname::text FROM pg_class WHERE relnamespace = 'parley'::regnamespace AND relkind = 'r'
		AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')`), nil)
	Equal(t, app.Texts(`SELECT proname::text FROM pg_proc WHERE pronamespace = 'parley'::regnamespace AND prosecdef
		AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)`), nil)

	// An application's own function of the same name as a built-in one must not be called.
	app.Do(`CREATE FUNCTION own.txid_current() RETURNS bigint LANGUAGE sql AS 'SELECT 1 / 0::bigint'; SET search_path = own, pg_catalog, public`)
	r.begin("Pulled", "a")
	batch := r.receive(0)
	r.take(app, batch, echo)
	r.commit(r.answer(app, batch))
	r.expect("web", "a")
}

func makesTheCommitDurable(t *testing.T, r *rig) {
	r.begin("Pulled", "a")
	r.db.Do(`SET synchronous_commit = off`)
	r.take(r.db, r.receive(0), echo)
	Equal(t, r.db.Texts(`SHOW synchronous_commit`), []string{"on"})
}
