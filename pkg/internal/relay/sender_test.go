package relay_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/internal/tests/formats"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleytest"
)

func TestSending(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"held back":    holdsBackTheKeyOfARefusedMessage,
		"deleted":      goesOnOnceARefusedMessageIsDeleted,
		"lost replies": sendsOnceAndInOrderUnderLostReplies,
		"stopped":      showsThatItHasStopped,
		"end_key":      endsAKeysDialog,
		"changes":      leavesChangesToCapture,
		"claims":       refusesAnotherSourcesDatabase,
		"script":       installsFromTheScript,
		"upgrade":      upgradesFromTheScript,
	})
}

func (r *rig) sendSQL(key, messageType string, bodies ...string) {
	r.db.Do(`SELECT parley.send('Web', 'Bank', $1, body, $2, 'Paying') FROM unnest($3::text[]) body`, key, messageType, bodies)
}

const allowOrders = `contracts: [{name: Paying, messages: {Charge: initiator, Order: initiator, Receipt: target}}]`

func showsThatItHasStopped(t *testing.T, r *rig) {
	r.sendSQL("k", "Charge", "1")
	options := r.options
	options.Once = false
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- relay.Run(ctx, r.Client, options) }()
	Eventually(t, "the message", func() bool { return len(r.groups("bank")) == 1 })
	stop()
	Check(t, <-ended)

	r.sendSQL("k", "Charge", "2")
	r.Advance(2 * time.Minute)
	Equal(t, r.problems("relay_stopped"), nil)
	r.Advance(2 * time.Minute)
	Contains(t, fmt.Sprint(r.problems("relay_stopped")), `source "shop"`, "wait in the database")
	r.relay()
	Equal(t, r.problems("relay_stopped"), nil)
	r.expect("bank", "1", "2")
}

func holdsBackTheKeyOfARefusedMessage(t *testing.T, r *rig) {
	r.sendSQL("k", "Charge", "1")
	r.sendSQL("k", "Order", "2")
	r.sendSQL("k", "Charge", "3")
	r.sendSQL("other", "Charge", "free")
	Equal(t, r.relay(), relay.Result{Messages: 2, Refused: 2})
	r.expect("bank", "1", "free")
	Contains(t, fmt.Sprint(r.problems("send_refused")), `source "shop"`, "1 refused message", `key "k"`, `"Order" is not part of contract`)

	// Without a fix it is refused again.
	Equal(t, r.db.Texts(`SELECT parley.send_refused()::text`), []string{"2"})
	Equal(t, r.relay(), relay.Result{Refused: 1})

	r.Apply(allowOrders)
	r.sendSQL("k", "Charge", "4")
	r.db.Do(`SELECT parley.send_refused()`)
	r.sendSQL("k", "Charge", "5")
	r.relay()
	r.expect("bank", "2", "3", "4", "5")
	Equal(t, r.count("parley.refused"), "0")
	Equal(t, r.problems("send_refused"), nil)
}

func goesOnOnceARefusedMessageIsDeleted(t *testing.T, r *rig) {
	for _, messageType := range []string{"Order", "Charge", "Order", "Charge"} {
		r.sendSQL("k", messageType, messageType)
	}
	for range 2 {
		r.relay()
		r.expect("bank")
		r.db.Do(`DELETE FROM parley.refused WHERE NOT waiting`)
		r.relay()
		r.expect("bank", "Charge")
	}
	Equal(t, r.count("parley.refused"), "0")
}

// Each commit is first lost on its way, and then stored with its reply lost. Either ends the relay and its transaction.
func sendsOnceAndInOrderUnderLostReplies(t *testing.T, r *rig) {
	var want []string
	for i := range 450 {
		want = append(want, fmt.Sprint(i))
	}
	r.sendSQL("k", "Charge", want[:3]...)
	r.sendSQL("k", "Order", want[3])
	r.sendSQL("k", "Charge", want[4:]...)
	r.relay()
	r.Apply(allowOrders)
	r.db.Do(`SELECT parley.send_refused()`)
	commits := 0
	r.onCommit = func(commit parley.CommitRequest) error {
		if commits++; commits%2 == 0 {
			Must(r.Client.Commit(t.Context(), commit))(t)
		}
		if commits < 5 {
			want = append(want, fmt.Sprint("late ", commits))
			pgtest.Connect(t, r.options.DSN).Do(`SELECT parley.send('Web', 'Bank', 'k', $1::text, 'Charge', 'Paying')`, want[len(want)-1])
		}
		return parley.ErrUnavailable
	}
	Eventually(t, "a run without a commit", func() bool { return ErrorOf(r.try()) == nil })
	r.expect("bank", want...)
}

func endsAKeysDialog(t *testing.T, r *rig) {
	r.db.Do(`SELECT parley.send('Web', 'Bank', n::text, 'order'), parley.end_key('Web', 'Bank', n::text) FROM generate_series(1, 30) n;
		SELECT parley.end_key('Web', 'Bank', 'never used'), parley.send('Web', 'Bank', '1', 'again'), parley.end_key('Web', 'Bank', '1')`)
	Equal(t, r.relay().Refused, 0)
	Equal(t, len(append(r.Read("bank"), r.Read("bank")...)), 31)
	r.Settle()
	Equal(t, brokertest.List(t, r.Client.Dialogs, parley.Filter{}), nil)
	Contains(t, failure(r.db, t, `SELECT parley.end_key('Web', 'Bank', NULL)`), "parley.end_key: names and the key")
}

func leavesChangesToCapture(t *testing.T, r *rig) {
	r.db.Do(`INSERT INTO parley.outbox (op) VALUES ('insert'); SELECT parley.send('Web', 'Bank', 'k', 'a')`)
	r.relay()
	r.expect("bank", "a")
	Equal(t, r.db.Texts(`SELECT lane FROM parley.outbox`), []string{"changes"})
}

func refusesAnotherSourcesDatabase(t *testing.T, r *rig) {
	r.options.Source = "other"
	Contains(t, fmt.Sprint(ErrorOf(r.try())), `is source "shop"`)
	r.options.Source = "shop"
	takeOver := func(refusal string) {
		t.Helper()
		Contains(t, fmt.Sprint(ErrorOf(r.try())), refusal, "--take-over")
		r.options.TakeOver = true
		r.relay()
		r.options.TakeOver = false
		r.relay()
	}
	r.Instance = parleytest.New(t, shopCatalog)
	takeOver("the instance with broker id")
	dump := r.server.Dump(t, r.options.DSN)
	r.options.DSN = r.server.Create(t, "copy")
	r.connect().Do(dump)
	takeOver("is a copy or a restore")
}

func installsFromTheScript(t *testing.T, r *rig) {
	r.options.DSN = r.server.Create(t, "migrated")
	r.db = r.connect()
	r.db.Do(`BEGIN; ` + relay.InstallScript() + `CREATE TABLE next_migration (); COMMIT`)
	Equal(t, r.count("public.next_migration"), "0")
	const versions = `SELECT string_agg(xmin::text, '') FROM pg_proc WHERE pronamespace = 'parley'::regnamespace`
	before := r.db.Texts(versions)
	r.db.Do(relay.InstallScript())
	Equal(t, r.db.Texts(versions), before)

	r.db.Do(`SELECT parley.send('Web', 'Bank', 'k', 'before any relay')`)
	Contains(t, failure(r.db, t, `SELECT parley.watch('next_migration', 'Web')`), "no copy of the catalog yet")
	r.relay()
	r.expect("bank", "before any relay")

	r.db.Do(`UPDATE parley.capture SET format = 3`)
	Contains(t, failure(r.db, t, relay.InstallScript()), "format version 3", "upgrade Parley")
	Contains(t, fmt.Sprint(ErrorOf(r.try())), "format version 3", "upgrade Parley")
}

func upgradesFromTheScript(t *testing.T, r *rig) {
	r.options.DSN, r.options.TakeOver = r.server.Create(t, "released"), true
	r.db = r.connect()
	r.db.Do(`GRANT CREATE ON DATABASE released TO owner; GRANT CREATE ON SCHEMA public TO owner`)
	pgtest.Connect(t, r.options.DSN+" user=owner").Do(formats.Format1Outbox)
	r.db.Do(`GRANT EXECUTE ON FUNCTION parley.send(text, text, text, text, text, text), parley.send_refused TO app`)
	r.db.Do(relay.InstallScript())
	Equal(t, r.db.Texts(`SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'parley'::regnamespace
		UNION SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'parley'::regnamespace`), []string{"owner"})

	// The messages that followed one refused before the upgrade have overtaken it, so it holds nothing back.
	r.Apply(`{queues: [{name: mail}], services: [{name: Db, queue: web}, {name: Later, queue: web}, {name: Mail, queue: mail, contracts: [DEFAULT]}]}`)
	r.db.Do(`DELETE FROM parley.log WHERE after = 'refused'`)
	app := pgtest.Connect(t, r.options.DSN+" user=app")
	app.Do(`SELECT parley.send('Later', 'Mail', 'k', 'granted')`)
	r.relay()
	r.expect("mail", "shipped", "numbered", `{"pending": 9007199254740993}`, "granted")
	app.Do(`SELECT parley.send_refused()`)
	r.relay()
	r.expect("mail", "refused")
}

func runsWithoutTheAdminRight(t *testing.T, r *rig) {
	guarded := servertest.Start(t, "shop")
	r.URL, r.options.TakeOver = guarded.URL, true
	apply := func(catalog string) {
		file := filepath.Join(t.TempDir(), "catalog.yaml")
		Check(t, os.WriteFile(file, []byte(catalog), 0o600))
		guarded.Must("apply", file)
	}
	apply(shopCatalog)
	r.relay()
	Must(guarded.Client.Begin(t.Context(), parley.BeginRequest{From: "Web", To: "Orders", Messages: brokertest.Texts("a")}))(t)
	r.token = "token-of-the-relay"
	apply(strings.Replace(blockWith(t, "postgres-messages.md", "yaml", "grants"), "sha256:…", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(r.token))), 1))

	r.procedure(`PERFORM parley.begin_dialog('pay', 'Bank'), parley.send_on('pay', body);
		PERFORM parley.send('Orders', 'Bank', 'k', body), parley.send('Web', 'Bank', 'k', 'not its queue');`)
	Equal(t, r.relay(), relay.Result{Handled: 1, Messages: 1, Refused: 1})
	Equal(t, r.db.Texts(`SELECT unnest(services) FROM parley.catalog`), []string{"Orders"})
	status := Must(Must(parley.NewClient(r.URL, parley.WithToken(r.token)))(t).Status(t.Context(), parley.StatusOptions{}))(t)
	Contains(t, fmt.Sprint(status.Problems), "send_refused", "forbidden")
}
