package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"os/user"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// The journal is the master's record of what was done to the audit. It is stored like a source, under a head
// of its own, so it is in every digest. Retention never reaches it.
var journalKey = items.Key{Part: "journal", ID: "journal"}

// Action is the kind of a journal's record.
type Action string

// The actions.
const (
	ActionSettings    Action = "settings"
	ActionHold        Action = "hold"
	ActionRelease     Action = "release"
	ActionAcknowledge Action = "acknowledge"
	ActionRetire      Action = "retire"
	ActionDelete      Action = "delete"
	ActionAdopt       Action = "adopt"
	ActionDamage      Action = "damage"
)

// Record is one entry of the journal.
type Record struct {
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`
	// By is the caller as the master knows it, or "parley" for its own work. Login is what the caller's machine says.
	By         string `json:"by"`
	Login      string `json:"login,omitempty"`
	Sender     string `json:"sender,omitempty"`
	Unverified bool   `json:"unverified,omitempty"`
	Source     string `json:"source,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Detail     string `json:"detail,omitempty"`
	// Through is the ordinal of the last row that was deleted or adopted.
	Through int64 `json:"through,omitempty"`
}

// Caller is who does something to the audit, and when by the master's clock.
type Caller struct {
	Name, Login string
	Time        time.Time
}

func callerOf(ctx context.Context, client *parley.Client) (Caller, error) {
	known, err := client.Caller(ctx)
	if errors.Is(err, parley.ErrNotFound) {
		// The first release cannot say.
		known, err = parley.Caller{Name: "unknown", Time: time.Now()}, nil
	}
	by := Caller{Name: known.Name, Time: known.Time}
	if account, err := user.Current(); err == nil {
		host, _ := os.Hostname() // the account alone still tells something
		by.Login = account.Username + "@" + host
	}
	return by, err
}

func newRecord(action Action, by Caller) Record {
	return Record{Time: by.Time.UTC(), Action: action, By: cmp.Or(by.Name, "parley"), Login: by.Login}
}

func recordOf(head items.Item[source], action Action, by Caller) Record {
	record := newRecord(action, by)
	record.Sender, record.Unverified, record.Source = head.Value.Sender, head.Value.Unverified, head.Value.Name
	return record
}

// journal returns the writes that add a record. A commit can hold one such.
func journal(ctx context.Context, tables items.Tables, record Record) ([]parley.Op, error) {
	s, err := openSource(ctx, tables, journalKey, source{})
	if err != nil {
		return nil, err
	}
	s.head.Value.LastHeard = max(s.head.Value.LastHeard, record.Time.UnixMicro())
	change := Change{
		Position: s.head.Value.Changes + 1, Table: journalKey.ID, Op: Insert, Time: record.Time.UnixMicro(), After: items.Encode(record),
	}
	s.append(entry{Change: change, Stream: journalKey.ID}, proof.Hash{})
	return s.writes(ctx)
}

// Journal yields the master's records, oldest first.
func Journal(ctx context.Context, tables items.Tables) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		head, err := sourceItems.Get(ctx, tables, journalKey)
		var all []items.Item[series]
		if err == nil {
			all, err = listSeries(ctx, tables, head.ID)
		}
		if err != nil {
			yield(Record{}, onMaster(err))
			return
		}
		s := &scan{tables: tables, series: all, last: head.Value.Changes, damaged: func(err error) error { return err }}
		for row, err := range s.rows(ctx) {
			var record Record
			if err == nil {
				err = json.Unmarshal(row.After, &record)
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

const commitTries = 20

// commitRetrying commits what plan returns, and plans again if the master has changed those items meanwhile.
func commitRetrying(ctx context.Context, client *parley.Client, plan func() ([]parley.Op, error)) error {
	for try := 1; ; try++ {
		ops, err := plan()
		if err != nil || len(ops) == 0 {
			return err
		}
		if _, err = client.Commit(ctx, parley.CommitRequest{Ops: ops}); !errors.Is(err, parley.ErrConditionFailed) || try == commitTries {
			return err
		}
	}
}
