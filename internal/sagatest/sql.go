package sagatest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/pkg/parley"
)

// Site is an instance with a database and two relays. The caller sets the fields up to Crash.
type Site struct {
	Client *parley.Client
	URL    string
	// Transport carries the relays' calls. Nil is the default one.
	Transport http.RoundTripper
	// Crash kills the instance, and returns once it runs again.
	Crash func()

	DSN    string
	source string
	server *pgtest.Server
	db     pgtest.DB
	mutex  sync.Mutex
	// trap, while it is set, stops the first call that reaches its step.
	trap *trap
}

// DB is a connection to the site's database.
func (s *Site) DB() pgtest.DB { return s.db }

// SQLSaga is examples/postgres-saga on two instances.
type SQLSaga struct {
	Shop, Bank *Site
	t          *testing.T
	placed     int
}

// StartSQL installs the example from its directory, and starts relays with a lease such as "2s".
func StartSQL(t *testing.T, directory, lease string, shop, bank *Site) *SQLSaga {
	read := func(name string) string { return string(Must(os.ReadFile(filepath.Join(directory, name)))(t)) }
	shop.source, bank.source = "shop", "bank"
	for _, site := range []*Site{bank, shop} {
		Saga{Client: site.Client}.apply(t, read("contracts.yaml"))
		Saga{Client: site.Client}.apply(t, read(site.source+".yaml"))
		// Without fsync the server still keeps its commits when only its processes die.
		site.server = pgtest.Start(t, "fsync=off")
		site.DSN = site.server.Create(t, site.source)
		site.db = pgtest.Connect(t, site.DSN)
		for range 2 {
			startRelay(t, site, lease)
		}
		site.db.Do(read(site.source + ".sql"))
	}
	signing := Must(shop.Client.RequestCertificate(t.Context(), parley.CertificateRequest{}))(t)
	Must(shop.Client.InstallCertificates(t.Context(), Must(bank.Client.SignCertificate(t.Context(), signing))(t)))(t)
	shop.db.Do(`INSERT INTO stock SELECT 'item ' || n, n + 0.25, CASE n WHEN 0 THEN 2 ELSE 1000 END FROM generate_series(0, 9) n;
		CREATE TABLE first_stock AS TABLE stock`)
	bank.db.Do(`INSERT INTO accounts SELECT 'account ' || n, CASE n WHEN 0 THEN 0 ELSE 10000 END FROM generate_series(0, 12) n;
		CREATE TABLE first_accounts AS TABLE accounts`)
	return &SQLSaga{Shop: shop, Bank: bank, t: t}
}

// Order places orders. One item runs out, one account is empty, and one order in seven gives the bank no time.
func (s *SQLSaga) Order(count int) {
	s.Shop.db.Do(`SELECT place_order(n, 'item ' || n % 10, 'account ' || n % 13, CASE n % 7 WHEN 0 THEN interval '0' ELSE '1 hour' END)
		FROM generate_series($1::int, $2::int) n`, s.placed+1, s.placed+count)
	s.placed += count
}

// Check waits until every dialog has ended, and then compares the two databases' books.
func (s *SQLSaga) Check() {
	t, shop, bank := s.t, s.Shop.db, s.Bank.db
	t.Helper()
	// Each wait is for a further hundred, so that a slow machine does not run out of patience.
	for answered := 0; answered < s.placed; {
		want := min(answered+100, s.placed)
		Await(t, "the customers to be answered", func() (string, bool) {
			Check(t, shop.QueryRow(t.Context(), `SELECT count(*) FROM outcomes`).Scan(&answered))
			return fmt.Sprint(answered, " answers"), answered >= want
		})
	}
	for _, site := range []*Site{s.Shop, s.Bank} {
		await(t, "the dialogs of the "+site.source, "[]", func() string {
			return fmt.Sprint(all(t, site.Client.Dialogs, parley.Filter{Limit: 5}))
		})
		Equal(t, site.db.Texts(`SELECT reason FROM parley.refused`), nil)
	}

	each := fmt.Sprintf("%d %[1]d", s.placed)
	Equal(t, shop.Texts(`SELECT count(*) || ' ' || count(DISTINCT order_id) FROM sagas`), []string{each}, "sagas")
	Equal(t, shop.Texts(`SELECT count(*) || ' ' || count(DISTINCT order_id) FROM outcomes JOIN sagas USING (order_id, outcome)`), []string{each}, "answers")
	Equal(t, shop.Texts(`SELECT count(*)::text FROM outcomes`), []string{fmt.Sprint(s.placed)}, "answers")
	Equal(t, shop.Texts(`SELECT item FROM stock JOIN first_stock first USING (item)
		WHERE first.available - stock.available <> (SELECT count(*) FROM sagas WHERE item = stock.item AND outcome = 'confirmed')`), nil, "stock")
	Equal(t, bank.Texts(`SELECT order_id || ' ' || sum(amount) FROM ledger GROUP BY order_id HAVING sum(amount) <> 0 ORDER BY order_id`),
		shop.Texts(`SELECT order_id || ' ' || price FROM sagas JOIN stock USING (item) WHERE outcome = 'confirmed' ORDER BY order_id`), "charges")
	Equal(t, bank.Texts(`SELECT order_id::text FROM ledger GROUP BY order_id, sign(amount) HAVING count(*) > 1`), nil, "repeated entries")
	Equal(t, bank.Texts(`SELECT name FROM accounts JOIN first_accounts first USING (name)
		WHERE first.balance - accounts.balance <> (SELECT coalesce(sum(amount), 0) FROM ledger WHERE account = name)`), nil, "balances")
	Equal(t, shop.Texts(`SELECT DISTINCT outcome FROM outcomes ORDER BY 1`), []string{"confirmed", "declined", "out of stock", "timed out"})
	t.Log(strings.Join(shop.Texts(`SELECT count(*) || ' ' || outcome FROM outcomes GROUP BY outcome ORDER BY outcome`), ", "))
}
