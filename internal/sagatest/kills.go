package sagatest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/parley"
)

// The steps of a relay, as its calls to the instance show them.
const (
	received        = "after a receive"
	checked         = "before the database's commit"
	committedInSQL  = "between the two commits"
	committedInBoth = "before the reply to the instance's commit"
	numbered        = "before parley.send's messages are sent"
	sent            = "before the reply to their commit"
)

// trap holds a relay at a step, from when it is caught until done is closed.
type trap struct {
	step   string
	caught chan *relayProcess
	done   chan struct{}
	// dropsCall loses the call, or its reply, once it is let go.
	dropsCall bool
}

// relayProcess is a parley postgres relay whose calls pass through the test.
type relayProcess struct {
	t       *testing.T
	site    *Site
	args    []string
	process *exec.Cmd
}

func startRelay(t *testing.T, site *Site, lease string) {
	r := &relayProcess{t: t, site: site}
	target := Must(url.Parse(site.URL))(t)
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(target) }, Transport: r,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(front.Close)
	t.Cleanup(r.kill)
	r.args = []string{"postgres", "relay", site.DSN, "--source", site.source, "--lease", lease, "--url", front.URL}
	r.start()
}

func (r *relayProcess) start() {
	log := Must(os.Create(filepath.Join(r.t.TempDir(), "log")))(r.t)
	defer log.Close()
	r.process = servertest.Command(r.t, r.args...)
	r.process.Stderr = log
	Check(r.t, r.process.Start())
	read := func() string { return string(Must(os.ReadFile(log.Name()))(r.t)) }
	r.t.Cleanup(func() {
		if text := read(); r.t.Failed() {
			r.t.Logf("the log of a relay of the %s ends:\n%s", r.site.source, text[max(0, len(text)-1500):])
		}
	})
	Await(r.t, "the relay to start", func() (string, bool) { return read(), strings.Contains(read(), "relaying") })
}

func (r *relayProcess) kill() {
	if r.process != nil {
		_ = r.process.Process.Kill() // it may have ended already
		_ = r.process.Wait()
	}
}

// RoundTrip passes a call on, and stops at the step that the site's trap names.
func (r *relayProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	var commit parley.CommitRequest
	var before, after string
	if strings.HasSuffix(request.URL.Path, "/v1/commit") {
		if err := peek(&request.Body, &commit); err != nil {
			return nil, err
		}
		switch before, after = committedInSQL, committedInBoth; {
		case commit.DryRun:
			before, after = "", checked
		case commit.Lease == "":
			before, after = numbered, sent
		}
	}
	if r.stopAt(before) {
		return nil, io.ErrUnexpectedEOF
	}
	transport := r.site.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	response, err := transport.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	var batch parley.Batch
	if strings.HasSuffix(request.URL.Path, "/v1/receive") && peek(&response.Body, &batch) == nil && batch.Lease != "" {
		after = received
	}
	if r.stopAt(after) {
		return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
	}
	return response, nil
}

func peek(body *io.ReadCloser, value any) error {
	text, err := io.ReadAll(*body)
	if closeErr := (*body).Close(); err != nil || closeErr != nil {
		return io.ErrUnexpectedEOF
	}
	*body = io.NopCloser(bytes.NewReader(text))
	return json.Unmarshal(text, value)
}

func (r *relayProcess) stopAt(step string) (dropped bool) {
	r.site.mutex.Lock()
	set := r.site.trap
	if set == nil || set.step != step {
		r.site.mutex.Unlock()
		return false
	}
	r.site.trap = nil
	r.site.mutex.Unlock()
	set.caught <- r
	select {
	case <-set.done:
	case <-r.t.Context().Done():
	}
	return set.dropsCall
}

// OrderUnderKills places orders while it kills a relay, the instance and the database, of each site, at each step.
// It makes one in every so many of those kills.
func (s *SQLSaga) OrderUnderKills(orders, every int) {
	type kill struct {
		site         *Site
		step, victim string
	}
	var kills []kill
	for _, site := range []*Site{s.Shop, s.Bank} {
		steps := []string{received, checked, committedInSQL, committedInBoth}
		if site == s.Shop {
			steps = append(steps, numbered, sent)
		}
		for _, step := range steps {
			kills = append(kills, kill{site, step, "relay"}, kill{site, step, "instance"}, kill{site, step, "database"})
		}
	}
	for i := 0; i < len(kills); i += every {
		next := kills[i]
		set := &trap{step: next.step, caught: make(chan *relayProcess, 1), done: make(chan struct{}), dropsCall: next.victim != "database"}
		next.site.mutex.Lock()
		next.site.trap = set
		next.site.mutex.Unlock()
		s.Order((orders - s.placed) / ((len(kills) - i + every - 1) / every))
		select {
		case caught := <-set.caught:
			s.kill(caught, next.victim)
		case <-time.After(Patience):
			s.t.Fatalf("no relay of the %s came to the step %q", next.site.source, next.step)
		}
		close(set.done)
	}
}

func (s *SQLSaga) kill(caught *relayProcess, victim string) {
	switch site := caught.site; victim {
	case "relay":
		caught.kill()
		caught.start()
	case "instance":
		site.Crash()
	default:
		site.server.Crash()
		site.server.Restart()
		site.db = pgtest.Connect(s.t, site.DSN)
	}
}
