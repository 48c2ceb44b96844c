package relay_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/parley"
)

const benchGroups = 32

// bench is an instance, a relay and PostgreSQL, each a process with its default settings. The procedure inserts a row and replies.
type bench struct {
	*testing.B
	server *servertest.Server
	db     pgtest.DB
	relay  int
}

func startBench(b *testing.B) bench {
	dsn := pgtest.Start(b).Create(b, "shop")
	server, db := servertest.Start(b, "shop"), pgtest.Connect(b, dsn)
	Must(server.Client.ApplyCatalog(b.Context(), []byte(`{
		"queues": [{"name": "web"}, {"name": "orders", "activation": {"procedure": "handle", "source": "shop", "max_readers": 4}}],
		"services": [{"name": "Web", "queue": "web"}, {"name": "Orders", "queue": "orders", "contracts": ["DEFAULT"]}]}`), parley.ApplyOptions{}))(b)
	db.Do(`CREATE TABLE orders (id serial PRIMARY KEY, body text, started timestamptz DEFAULT clock_timestamp());
		CREATE PROCEDURE handle(message jsonb) LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO orders (body) VALUES (message ->> 'text'); PERFORM parley.reply('taken'); END $$`)
	server.Must("postgres", "relay", dsn, "--source", "shop", "--once")
	relay := servertest.Command(b, "postgres", "relay", dsn, "--source", "shop", "--url", server.URL)
	Check(b, relay.Start())
	b.Cleanup(func() {
		Check(b, relay.Process.Kill())
		_ = relay.Wait() // it was killed
	})
	return bench{b, server, db, relay.Process.Pid}
}

func (b bench) send(key, body string, count int) error {
	messages := slices.Repeat([]parley.Message{parley.Text("", body)}, count)
	return ErrorOf(b.server.Client.Send(b.Context(), parley.SendRequest{From: "Web", To: "Orders", Key: key, Messages: messages}))
}

func (b bench) awaitReplies(count int) {
	for count > 0 {
		batch := Must(b.server.Client.Receive(b.Context(), parley.ReceiveRequest{Queue: "web", Max: 1000, WaitSeconds: 20}))(b)
		Must(b.server.Client.Commit(b.Context(), parley.CommitRequest{Lease: batch.Lease}))(b)
		count -= len(batch.Messages)
	}
}

// BenchmarkProcedureStart times from just before a send until an idle queue's procedure has started.
func BenchmarkProcedureStart(parent *testing.B) {
	const sends = 200
	b := startBench(parent)
	for name, send := range map[string]func(){
		"api": func() { Check(b, b.send("k", "order", 1)) },
		"sql": func() { b.db.Do(`SELECT parley.send('Web', 'Orders', 'k', 'order')`) },
	} {
		var waits []float64
		for i := range sends + 1 {
			// The pause varies, so that sends do not fall in step with the relay's polls.
			time.Sleep(time.Duration(5+i%20) * time.Millisecond)
			var started time.Time
			before := time.Now()
			send()
			b.awaitReplies(1)
			Check(b, b.db.QueryRow(b.Context(), `SELECT started FROM orders ORDER BY id DESC LIMIT 1`).Scan(&started))
			waits = append(waits, started.Sub(before).Seconds()*1000)
		}
		// The first waits for the relay to start.
		waits = slices.Sorted(slices.Values(waits[1:]))
		b.ReportMetric(waits[sends/2], name+"-p50-ms")
		b.ReportMetric(waits[sends*99/100], name+"-p99-ms")
	}
}

// BenchmarkProcedureRate times from the first send until the last reply has been consumed.
func BenchmarkProcedureRate(parent *testing.B) {
	for _, load := range []struct{ perSend, sends int }{{100, 12}, {1, 400}} {
		parent.Run(fmt.Sprint(load.perSend, " a send"), func(parent *testing.B) {
			b, total := startBench(parent), benchGroups*load.perSend*load.sends
			Check(b, b.send("first", "", 1))
			b.awaitReplies(1)
			var senders sync.WaitGroup
			start := time.Now()
			for group := range benchGroups {
				senders.Go(func() {
					for range load.sends {
						if err := b.send(fmt.Sprint(group), strings.Repeat("x", 256), load.perSend); err != nil {
							b.Error(err)
						}
					}
				})
			}
			b.awaitReplies(total)
			b.ReportMetric(float64(total)/time.Since(start).Seconds(), "messages/s")
			senders.Wait()
			b.ReportMetric(servertest.PeakMegabytes(b.B, b.relay), "relay-MB")
			b.ReportMetric(servertest.PeakMegabytes(b.B, b.server.PID()), "instance-MB")
			Equal(b, b.db.Texts(`SELECT count(*)::text FROM orders`), []string{fmt.Sprint(total + 1)})
			var left float64
			time.Sleep(time.Second)
			Check(b, b.db.QueryRow(b.Context(), `SELECT (SELECT count(*) FROM parley.inbox) + count(*) FROM parley.ops`).Scan(&left))
			b.ReportMetric(left, "inbox-rows")
		})
	}
}
