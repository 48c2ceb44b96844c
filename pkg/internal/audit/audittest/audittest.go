// Package audittest runs a master and its children within a test, on a clock and a network that the test drives.
package audittest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/keys/memkeys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// Site is a master with one child, to which more can be added.
type Site struct {
	*Cluster
	Master, Child *Instance

	t         testing.TB
	instances []*Instance
}

// Instance is a node with a client, and with backups.
type Instance struct {
	*Node
	Client *parley.Client

	t          testing.TB
	journal    *journal
	newJournal func() *journal
}

// New starts a site whose dialogs are not encrypted.
func New(t testing.TB) *Site { return NewOn(t, Memory) }

// NewOn is New with the master on another store.
func NewOn(t testing.TB, home Home) *Site {
	t.Helper()
	s := &Site{Cluster: NewCluster(t, Memory), t: t}
	s.Master, s.Child = s.addOn("master", home), s.Add("child")
	Must(audit.InitMaster(t.Context(), s.Master.Client, audit.MasterOptions{Unencrypted: []string{AddressOf("*")}}))(t)
	return s
}

// Add starts another instance.
func (s *Site) Add(name string) *Instance { return s.addOn(name, Memory) }

func (s *Site) addOn(name string, home Home) *Instance {
	own := broker.Config{Clock: s.Clock}
	i := &Instance{t: s.t, newJournal: func() *journal {
		home.Configure(s.t, &own)
		return &journal{Store: own.Store}
	}}
	i.journal = i.newJournal()
	i.Node = s.Cluster.Add(name, "", func(config *broker.Config) {
		config.Store, config.SpillBytes, config.Keys = i.journal, 0, memkeys.New()
		config.AuditSpillBytes = own.AuditSpillBytes
	})
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.API().ServeHTTP(w, r)
	})
	i.Client = Must(parley.NewClient(parley.DefaultURL, parley.WithHTTPClient(&http.Client{
		Transport: api.Direct{Handler: serve},
	})))(s.t)
	s.instances = append(s.instances, i)
	return i
}

// Shipper opens a source on a child.
func (i *Instance) Shipper(source string) *audit.Shipper {
	i.t.Helper()
	return Must(audit.OpenShipper(i.t.Context(), i.Client, audit.ShipperOptions{
		Source: source, Master: AddressOf("master"), Unencrypted: true,
	}))(i.t)
}

// Turn runs the audit's handler once on the largest batch there can be, and reports whether there was one.
// Unlike activation, it stops the test at the first failure.
func (i *Instance) Turn() bool {
	i.t.Helper()
	ctx := AsAdmin(i.t)
	for _, queue := range Must(i.Catalog(ctx))(i.t).Document.Queues {
		if queue.Activation == nil {
			continue
		}
		batch := Must(i.Receive(ctx, parley.ReceiveRequest{Queue: queue.Name, Max: 1000}))(i.t)
		if batch.Lease != "" {
			commit := Must(audit.Handle(ctx, i, batch))(i.t)
			commit.Lease = batch.Lease
			Check(i.t, i.CommitTurn(ctx, commit))
			return true
		}
	}
	return false
}

// Run delivers and handles all that it can at this time.
func (s *Site) Run() {
	s.t.Helper()
	for busy := true; busy; {
		s.Settle()
		busy = false
		for _, i := range s.instances {
			busy = i.Turn() || busy
		}
	}
}

// Pass lets time pass, and runs before and after.
func (s *Site) Pass(duration time.Duration) {
	s.t.Helper()
	s.Run()
	s.Clock.Advance(duration)
	s.Run()
}

// Rows runs the site and queries its master.
func (s *Site) Rows(query reading.Query) []audit.Row {
	s.t.Helper()
	s.Run()
	return s.Read(reading.NewReader(s.Master.Client, query))
}

// Read collects what a reader has to give.
func (s *Site) Read(reader *reading.Reader) []audit.Row {
	s.t.Helper()
	var rows []audit.Row
	for row, err := range reader.Rows(s.t.Context()) {
		Check(s.t, err)
		rows = append(rows, row)
	}
	return rows
}

// Lag runs the site and lists its sources.
func (s *Site) Lag() []audit.SourceStatus {
	s.t.Helper()
	s.Run()
	return Must(audit.Lag(s.t.Context(), s.Master.Client, s.Clock.Now().Add(-10*time.Minute)))(s.t)
}

// Gists shows each row as "OP BEFORE>AFTER". It is nil for none.
func Gists(rows []audit.Row) []string {
	var gists []string
	for _, row := range rows {
		gists = append(gists, fmt.Sprintf("%s %s>%s", row.Op, row.Before, row.After))
	}
	return gists
}

// Backup returns a function that puts the instance back to where it is now, without its noticing.
func (i *Instance) Backup() (restore func()) {
	i.journal.mutex.Lock()
	defer i.journal.mutex.Unlock()
	commits := slices.Clone(i.journal.commits)
	return func() {
		place := i.journal.place
		i.journal = i.newJournal()
		i.journal.place = place
		for _, writes := range commits {
			Check(i.t, i.journal.Commit(AsAdmin(i.t), writes))
		}
		i.Config.Store = i.journal
		i.Restart()
	}
}

// NoticeRestore makes the instance find itself in another place, as a restored one does, and then resumes it.
func (i *Instance) NoticeRestore() {
	i.journal.place = rand.Text()
	i.Restart()
	for more := true; more; {
		more = Must(i.Client.Recover(i.t.Context(), parley.RecoverRequest{Choice: parley.RecoveryResume}))(i.t).More
	}
}

// journal is a store that remembers its commits.
type journal struct {
	store.Store
	place   string
	mutex   sync.Mutex
	commits [][]store.Write
}

func (j *journal) Place(context.Context) (store.Place, error) {
	return store.Place{ID: cmp.Or(j.place, "first"), Origin: "it was restored"}, nil
}

func (j *journal) Commit(ctx context.Context, writes []store.Write) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	err := j.Store.Commit(ctx, writes)
	if err == nil {
		replay := slices.DeleteFunc(slices.Clone(writes), func(write store.Write) bool { return write.Action == store.Check })
		for i := range replay {
			replay[i].Unconditional = true
		}
		j.commits = append(j.commits, replay)
	}
	return err
}

// Findings are those of the master's status.
func (s *Site) Findings() []parley.Finding {
	s.t.Helper()
	return Must(s.Master.Client.Status(s.t.Context(), parley.StatusOptions{}))(s.t).Findings
}

// FailDialogs has the instance find itself restored, and recovers it with all its dialogs failed.
func (i *Instance) FailDialogs() {
	i.t.Helper()
	for _, place := range []string{"original", "copy"} {
		i.Config.Store = placed{i.journal, place}
		i.Restart()
	}
	for more := true; more; {
		more = Must(i.Recover(AsAdmin(i.t), parley.RecoverRequest{Choice: parley.RecoveryErrorDialogs}))(i.t).More
	}
}

type placed struct {
	store.Store
	id string
}

func (p placed) Place(context.Context) (store.Place, error) {
	return store.Place{ID: p.id, Origin: "a test has copied it"}, nil
}
