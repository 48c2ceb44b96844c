package listener_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/kit/webhook"
)

// site is a master, a child and a listener, as processes.
type site struct {
	t             testing.TB
	master, child *servertest.Server
	secret        string
	listener      *exec.Cmd
	url           atomic.Value
}

func startSite(t testing.TB) *site {
	s := &site{t: t, master: servertest.Start(t, "master"), child: servertest.Start(t, "north"), secret: secretFile(t, webhook.Secret(key))}
	s.master.Must("audit", "init")
	s.child.Must("join", s.master.URL)
	s.startListener()
	t.Cleanup(s.killListener)
	return s
}

func (s *site) startListener() {
	s.listener = servertest.Command(s.t, "audit", "listen", "--source", "erp", "--listen", "127.0.0.1:0", "--secret-file", s.secret,
		"--url", s.child.URL, "--retry-for", "1m")
	log := bufio.NewScanner(Must(s.listener.StderrPipe())(s.t))
	Check(s.t, s.listener.Start())
	log.Scan()
	url := regexp.MustCompile(`url=(\S+)`).FindStringSubmatch(log.Text())
	if url == nil {
		s.t.Fatalf("the listener says %q", log.Text())
	}
	s.url.Store(url[1])
	go func() {
		for log.Scan() {
			continue
		}
	}()
}

func (s *site) killListener() {
	_ = s.listener.Process.Kill() // it may have been killed already
	_ = s.listener.Wait()
}

// send does what the sink does with a record: it picks an id, tries five times, and reports whether it has to stop.
func (s *site) send(body string, loseAnswer func() bool) bool {
	header := signed(body, time.Now(), key)
	for range 5 {
		if post(s.url.Load().(string), body, header) == "204" && !loseAnswer() {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

func (s *site) awaitChanges(count int) {
	Eventually(s.t, "the master has all", func() bool {
		sources := Must(audit.Lag(s.t.Context(), s.master.Client, time.Time{}))(s.t)
		return len(sources) == 1 && sources[0].Changes >= int64(count)
	})
}

func TestEachChangeIsStoredOnceAndInOrderWhileAllIsKilled(t *testing.T) {
	SkipIfShort(t, "it kills processes")
	t.Parallel()
	const count, batch, rounds = 600, 25, 6
	s, random := startSite(t), rand.New(rand.NewPCG(3, 4))
	var furthest, restarts atomic.Int64
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		// The offset is stored after a batch, and reaches the disk a batch later.
		for next := 0; next < count && t.Context().Err() == nil; {
			if s.send(event(next), func() bool { return random.IntN(20) == 0 }) && random.IntN(150) > 0 {
				next++
				furthest.Store(max(furthest.Load(), int64(next)))
			} else {
				next = max(0, next/batch-1) * batch
				restarts.Add(1)
			}
		}
	}()
	for round := range rounds {
		Eventually(t, "the sink gets on", func() bool { return furthest.Load() > int64((round+1)*count/(rounds+2)) })
		if round%3 != 0 {
			s.killListener()
		}
		if round%3 != 1 {
			s.child.Kill()
			s.child.Restart()
		}
		if round%3 != 0 {
			s.startListener()
		}
	}
	<-finished
	Equal(t, s.send(event(count), func() bool { return false }), true)
	s.awaitChanges(count + 1)
	next := 0
	for row, err := range reading.NewReader(s.master.Client, reading.Query{}).Rows(t.Context()) {
		Check(t, err)
		Equal(t, string(row.After), fmt.Sprintf(`{"n":%d}`, next))
		next++
	}
	Equal(t, []any{next, restarts.Load() > 0}, []any{count + 1, true})
	Contains(t, s.master.Must("audit", "lag", "--check"), "ok")
	s.master.Must("audit", "verify")
}

// schema has the size of a real one, which Debezium repeats in each event.
var schema = `{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"n","name":"io.debezium.time.Date"}]},` +
	`{"field":"source","type":"struct","fields":[` + strings.Repeat(`{"type":"string","optional":true,"field":"change_lsn"},`, 40) + `{}]}]}`

// BenchmarkSerialSender posts signed events one after another, with the child and the master on the same machine.
func BenchmarkSerialSender(b *testing.B) {
	s, sent := startSite(b), 0
	var early float64
	for ; b.Loop(); sent++ {
		if !s.send(`{"schema":`+schema+`,"payload":`+event(sent)+"}", func() bool { return false }) {
			b.Fatal("the listener refuses")
		}
		if sent == 5000 {
			early = servertest.PeakMegabytes(b, s.listener.Process.Pid)
		}
	}
	b.ReportMetric(float64(sent)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(early, "peak-MB-at-5000")
	b.ReportMetric(servertest.PeakMegabytes(b, s.listener.Process.Pid), "peak-MB-at-end")
	s.awaitChanges(sent + 1)
}
