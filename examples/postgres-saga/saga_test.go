package saga

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/sagatest"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/internal/tools"
	"github.com/parleymq/parley/pkg/parley"
)

const orders = 1000

func start(t *testing.T) *sagatest.SQLSaga {
	SkipIfShort(t, "it needs PostgreSQL")
	var sites []*sagatest.Site
	for _, name := range []string{"shop", "bank"} {
		server := servertest.Start(t, name)
		sites = append(sites, &sagatest.Site{Client: server.Client, URL: server.URL, Crash: func() {
			server.Kill()
			server.Restart()
		}})
	}
	return sagatest.StartSQL(t, ".", "2s", sites[0], sites[1])
}

func TestEachOrderIsChargedAndAnsweredOnceThoughEverythingIsKilledAtEveryStep(t *testing.T) {
	saga := start(t)
	saga.OrderUnderKills(orders, 1)
	saga.Check()
}

// python prepares the interpreter with the bank's database, and the handler's rights alone.
func python(t *testing.T, saga *sagatest.SQLSaga, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), Must(tools.Psycopg.Path())(t), append([]string{"-B"}, args...)...)
	command.Env = append(os.Environ(), "DSN="+saga.Bank.DSN+" user=teller")
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it
	return command
}

func handOverToPython(t *testing.T, saga *sagatest.SQLSaga, activation string) {
	saga.Bank.DB().Do(`CREATE ROLE teller LOGIN; GRANT ALL ON accounts, ledger TO teller; SELECT parley.grant_handler('teller');
		DROP PROCEDURE take_payment`)
	Must(saga.Bank.Client.ApplyCatalog(t.Context(), []byte(`{"queues": [{"name": "payments"`+activation+`}]}`), parley.ApplyOptions{}))(t)
}

// firstSight reports whether a batch starts with a message that it has not been shown before.
type firstSight struct {
	seen  sync.Map
	count atomic.Int64
}

func (f *firstSight) of(batch parley.Batch) bool {
	_, seen := f.seen.LoadOrStore(batch.Messages[0].ID, true)
	if !seen {
		f.count.Add(1)
	}
	return !seen
}

func TestAPythonHandlerThatLosesItsAnswerAfterEachCommit(t *testing.T) {
	saga := start(t)
	handler := python(t, saga, "-c", "import bank, json, sys\nfor line in sys.stdin: print(json.dumps(bank.lambda_handler(json.loads(line))), flush=True)")
	input, answers := Must(handler.StdinPipe())(t), bufio.NewScanner(Must(handler.StdoutPipe())(t))
	handler.Stderr = t.Output()
	Check(t, handler.Start())
	var lost firstSight
	var oneAtATime sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		var batch parley.Batch
		event, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(event, &batch) != nil {
			return
		}
		fmt.Fprintln(input, strings.TrimSpace(string(event)))
		if !answers.Scan() || lost.of(batch) {
			http.Error(w, "the answer was lost", http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, answers.Text())
	}))
	defer front.Close()
	handOverToPython(t, saga, fmt.Sprintf(`, "activation": {"url": %q}`, front.URL))
	saga.Order(orders)
	saga.Check()
	Equal(t, lost.count.Load() > orders, true, "answers lost")
}

func TestTwoPythonReadersOfWhichOneHasLostItsLease(t *testing.T) {
	saga := start(t)
	handOverToPython(t, saga, "")
	var robbed firstSight
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(saga.Bank.URL))(t))
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	// The first reader of each batch gets it without its lease, so the other gets it at the same time.
	proxy.ModifyResponse = func(response *http.Response) error {
		var batch parley.Batch
		body, err := io.ReadAll(response.Body)
		if response.Body = io.NopCloser(strings.NewReader(string(body))); json.Unmarshal(body, &batch) == nil && batch.Lease != "" && robbed.of(batch) {
			_, err = saga.Bank.Client.Rollback(t.Context(), parley.RollbackRequest{Lease: batch.Lease, Postpone: true})
		}
		return err
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	for range 2 {
		worker := python(t, saga, "bank.py")
		worker.Env = append(worker.Env, "PARLEY_URL="+front.URL)
		Check(t, worker.Start())
	}
	saga.Order(orders)
	saga.Check()
	Equal(t, robbed.count.Load() > orders, true, "leases lost")
}
