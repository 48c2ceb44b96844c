package browser

import (
	"encoding/csv"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
)

var (
	opening   = time.Date(2025, 3, 3, 8, 0, 0, 0, time.UTC)
	clockTime = regexp.MustCompile(`\d\d:\d\d`)
)

// event is a line for parley audit ship. Its transaction is 7000 and the minute.
func event(op, table string, minute int, user, before, after string) string {
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"schema":"sales","table":%q,"ts_ms":%d,"txId":%d,"user_name":%q}}`+"\n",
		op, before, after, table, opening.Add(time.Duration(minute)*time.Minute).UnixMilli(), 7000+minute, user)
}

func inserts(table string, first, last int) string {
	var lines strings.Builder
	for id := first; id <= last; id++ {
		lines.WriteString(event("c", table, id, "importer", "null", fmt.Sprintf(`{"id":%d}`, id)))
	}
	return lines.String()
}

type auditRig struct {
	tab
	master, branch *servertest.Server
}

func startAudit(t *testing.T) auditRig {
	t.Helper()
	r := auditRig{openTab(t), servertest.Start(t, "head-office"), servertest.Start(t, "north")}
	r.master.Must("audit", "init")
	r.branch.Must("join", r.master.URL)
	return r
}

// ship returns once the master has so many changes of the source.
func (r auditRig) ship(source, table, lines string, stored int) {
	r.t.Helper()
	feed(r.t, r.branch, lines, "audit", "ship", "-", "--source", source, "--key", table+".id")
	Eventually(r.t, "the master to have the changes", func() bool {
		return strings.Count(r.master.Must("audit", "query", "--json", "--source", source), "\n") == stored
	})
}

func (r auditRig) search(fields ...string) string {
	r.t.Helper()
	query := url.Values{}
	for pair := range slices.Chunk(fields, 2) {
		query.Set(pair[0], pair[1])
	}
	r.visit(r.master.URL + "/console/#audit?" + query.Encode())
	return r.charted()
}

// charted waits for the chart, which moves what lies below it.
func (b tab) charted() string {
	b.t.Helper()
	Eventually(b.t, "the chart", func() bool { return b.count(".counting") == 0 })
	return b.text("main")
}

// download presses a button, and returns the file that the page hands to the browser.
func (b tab) download(selector string) string {
	b.t.Helper()
	run(b, chromedp.Evaluate[bool](`window.saved = "", HTMLAnchorElement.prototype.click = () => {},
		URL.createObjectURL = (file) => void file.text().then((text) => { saved = text }), true`))
	b.click(selector)
	return Await(b.t, "a file", func() (string, bool) {
		text := run(b, chromedp.Evaluate[string]("saved"))
		return text, text != ""
	})
}

func orderOf(id int, status, total, address string) string {
	return fmt.Sprintf(`{"id":%d,"customer":9007199254740993,"status":%q,"total":%s,"ship_to":%q}`, id, status, total, address)
}

// ordersOfADay has the life of order 42, which is renumbered 1042, among other orders.
func ordersOfADay() (lines string, count int) {
	placed, cut := orderOf(42, "placed", "1480.00", "Dock 4"), orderOf(42, "approved", "1184.00", "Dock 4")
	moved, booked := orderOf(42, "approved", "1184.00", "Gate 9"), orderOf(1042, "approved", "1184.00", "Gate 9")
	life := map[int]string{
		12: event("c", "orders", 12, "webshop", "null", placed), 95: event("u", "orders", 95, "supervisor", placed, cut),
		260: event("u", "orders", 260, "clerk", cut, moved), 410: event("u", "orders", 410, "accounts", moved, booked),
		415: event("u", "orders", 415, "warehouse", booked, orderOf(1042, "shipped", "1184.00", "Gate 9")),
	}
	for minute := range 420 {
		other := orderOf(2000+minute, "placed", "19.90", "Dock 1")
		switch {
		case life[minute] != "":
			lines += life[minute]
		case minute%37 == 0:
			lines += event("d", "orders", minute, "webshop", other, "null")
		case minute%7 == 0:
			lines += event("u", "orders", minute, "warehouse", other, orderOf(2000+minute, "shipped", "19.90", "Dock 1"))
		case minute*minute%11 < 4:
			lines += event("c", "orders", minute, "webshop", "null", other)
		}
	}
	return lines, strings.Count(lines, "\n")
}

func TestAnAuditorFindsWhoChangedARow(t *testing.T) {
	r := startAudit(t)
	lines, count := ordersOfADay()
	r.ship("shop", "orders", lines, count)

	r.search()
	r.sees(fmt.Sprint(count, " changesa bar is 15 minutes"), "9007199254740993", "19.90")
	times := strings.Split(r.text("tbody time"), "|")
	Equal(t, len(times), 100)
	Equal(t, slices.IsSortedFunc(times, func(a, b string) int { return strings.Compare(b, a) }), true, times)
	r.fitsAPhone("audit")
	r.click(".bars a")
	Eventually(t, "the first bar's changes", func() bool { return strings.HasPrefix(r.text("tbody time"), "2025-03-03 08:14:00") })

	for want, fields := range map[string][]string{
		"09:35":                   {"user", "supervisor"},
		"12:20":                   {"transaction", "7260"},
		"14:50 12:20 09:35 08:12": {"table", "orders", "row", "id = 42, customer=9007199254740993"},
		"12:20 09:35":             {"row", "id=42", "since", "2025-03-03T09:00", "until", "2025-03-03T14:50:00"},
		"":                        {"row", "id=42, customer=9007199254740992"},
	} {
		r.search(fields...)
		Equal(t, strings.Join(clockTime.FindAllString(r.text("tbody time"), -1), " "), want, fields)
	}
	Contains(t, r.search("table", "order"), "No change matches", `no change of a table "order"`)

	r.search("changed", "total")
	r.click(`tbody [href^="#history"]`)
	r.sees("History of sales.orders id=42", "5 changes")
	Equal(t, r.text(".history .op"), "update|update|update|update|insert")
	Equal(t, r.text(".changed .name"), "status|id|ship_to|status|total")
	Equal(t, r.text("del"), `"approved"|42|"Dock 4"|"placed"|1480.00`)
	Equal(t, r.text("ins"), `"shipped"|1042|"Gate 9"|"approved"|1184.00`)
	Equal(t, r.text(`.history [href^="#audit?user"]`), "warehouse|accounts|clerk|supervisor|webshop")
	r.fitsAPhone("history")

	// Only PostgreSQL's capture knows an actor, so the page's own functions are given one.
	run(r.tab, chromedp.Evaluate[bool](`import("./change.js").then(({ who, reasonOf }) => {
		const change = { actor: "clerk", user: "app", context: { role: "sales", application: "till", reason: "a refund" } };
		document.querySelector("main").replaceChildren(...who(change), reasonOf(change));
	}), true`))
	r.sees("clerk as app role sales tillReason: a refund")

	r.search()
	Equal(t, strings.Count(r.download(".actions > :last-child button"), "\n"), count)
}

func TestDecimalsAndDatesAreShownByTheirTypes(t *testing.T) {
	r := startAudit(t)
	const schema = `{"fields":[{"field":"after","fields":[{"field":"due","type":"int32","name":"io.debezium.time.Date"},` +
		`{"field":"total","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]}`
	payload := strings.TrimSpace(event("c", "bills", 1, "clerk", "null", `{"id":1,"total":"MDk=","due":21915}`))
	r.ship("shop", "bills", `{"schema":`+schema+`,"payload":`+payload+"}\n", 1)
	r.lacks(r.search(), "MDk=")
	r.sees("123.45", "2030-01-01")
	r.click(`tbody [href^="#history"]`)
	r.sees("History of sales.bills id=1", "123.45", "2030-01-01")
}

func TestLargeAndOddValuesAreShownAndSavedAsTheyAre(t *testing.T) {
	r := startAudit(t)
	const markup = "<img src=x><b>bold</b>"
	large := fmt.Sprintf(`{"id":"a, b=\"c\"","scan":"%s","end":12345678901234567890.10}`, strings.Repeat("x", 1<<20))
	r.ship("shop", "notes", event("c", "notes", 1, "=1+1", "null", `{"id":1,"`+markup+`":"pay\u202e`+"\u200b"+`"}`)+
		event("c", "notes", 2, markup, "null", large), 2)

	r.lacks(r.search(), "12345678901234567890.10")
	Equal(t, r.count("main img, main b"), 0)
	Equal(t, r.text(".invisible"), `\u200b`)
	r.click(".fields button")
	r.sees("12345678901234567890.10", "save the change for the rest")
	Equal(t, strings.Contains(r.download("tbody button"), large), true)

	rows := Must(csv.NewReader(strings.NewReader(r.download(".actions button"))).ReadAll())(t)
	user, after := slices.Index(rows[0], "user"), slices.Index(rows[0], "after")
	Equal(t, []string{rows[1][user], rows[2][user]}, []string{"'" + markup, "'=1+1"})
	Equal(t, rows[1][after] == large, true)

	r.click(`tbody [href^="#history"]`)
	r.sees("History of", "1 change in shop")
}

func TestShowMoreGivesEachChangeOnceWhileOthersArrive(t *testing.T) {
	r := startAudit(t)
	r.ship("annex", "early", inserts("early", 1, 70), 70)
	r.ship("shop", "late", inserts("late", 71, 130), 60)
	r.search()
	r.ship("annex", "early", inserts("early", 1, 70)+inserts("early", 131, 160), 100)
	r.click(".changes > div > div > button")
	Eventually(t, "the second page", func() bool { return r.count("tbody tr") > 100 })
	var want []string
	for id := 130; id > 0; id-- {
		want = append(want, fmt.Sprint("id=", id))
	}
	Equal(t, r.text("tbody code"), strings.Join(want, "|"))
}

func TestARestoredMasterWarnsOfWhatItLacks(t *testing.T) {
	r := startAudit(t)
	r.ship("shop", "orders", inserts("orders", 1, 10), 10)
	r.visit(r.master.URL + "/console/#sources")
	Equal(t, r.text("td .good"), "ok")
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	r.master.Must("backup", backup)
	r.ship("shop", "orders", inserts("orders", 1, 20), 20)
	r.master.Kill()
	Check(t, os.RemoveAll(r.master.Data))
	Check(t, servertest.Command(t, "restore", backup, "--data", r.master.Data).Run())
	r.master.Restart()
	Eventually(t, "the master to recover", func() bool { return r.master.Run("", "recover", "--error-dialogs").Status == 0 })
	Eventually(t, "the master to learn of its loss", func() bool {
		r.branch.Run(inserts("orders", 1, 20), "audit", "ship", "-", "--source", "shop")
		return strings.Contains(r.master.Must("audit", "lag"), "MISSING")
	})

	const loss = "10 changes, from position 11"
	Contains(t, r.master.Must("audit", "lag"), loss)
	Contains(t, r.search(), loss, "shop of north (MISSING)")
	r.picture("audit-missing")
	r.click(`tbody [href^="#history"]`)
	r.sees("History of", loss, "(MISSING)")
	Contains(t, r.visit(r.master.URL+"/console/#sources"), "MISSING "+loss)
	Equal(t, r.count("td .good"), 0)
	r.fitsAPhone("sources")

	r.master.Must("audit", "init", "--silent-after", "1s")
	Eventually(t, "the source to be called silent", func() bool { return strings.Contains(r.search(), "(SILENT, MISSING)") })
	Contains(t, r.visit(r.master.URL+"/console/#sources"), "SILENT not heard since")

	r.master.Must("audit", "acknowledge", "--source", "shop", "--reason", "lost with the disk")
	Contains(t, r.visit(r.master.URL+"/console/#sources"), "troubles that were acknowledged")
	Equal(t, r.count("td .good"), 0)
	Contains(t, r.search(), loss)
}
