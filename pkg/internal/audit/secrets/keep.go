package secrets

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/parley"
)

// kept is what the child stores of a source's rules.
type kept struct {
	Secret Secret `json:"secret,omitempty"`
	Rules  []rule `json:"rules"`
	// Recorded is the position of the last record in Stream.
	Recorded int64 `json:"recorded"`
}

// record is a change of rules. The child keeps it, to ship it again to a master that has lost it.
type record struct {
	Position int64  `json:"position"`
	Time     int64  `json:"time"`
	Table    table  `json:"table"`
	After    []byte `json:"after"`
}

const (
	keptItems items.Table[kept] = audit.ShippedTable
	// recordItems has each commit's records, under its last position.
	recordItems items.Table[[]record] = audit.ShippedTable
)

// Stream has the changes of rules, apart from the rows so that those keep their positions.
var Stream = audit.Stream{Name: "rules"}

// ErrChanged means that another run has changed the source's rules since Open.
var ErrChanged = errors.New("another run has changed the rules of the source; run this again, and they apply")

func keptKey(shipper *audit.Shipper) items.Key {
	return items.Key{Part: shipper.Part("rules"), ID: "current"}
}

// Save stores the rules, in one commit with a ddl row for each change of them.
// Call it before every batch: it returns ErrChanged if the batch was made under rules that no longer hold.
func (r *Rules) Save(ctx context.Context) error {
	const tries = 5
	for range tries {
		current, err := keptItems.Get(ctx, r.shipper.Client, r.kept.Key)
		switch {
		case err != nil:
			return err
		case current.Value.Recorded != r.kept.Value.Recorded || !slices.Equal(current.Value.Secret, r.kept.Value.Secret):
			return ErrChanged
		case !r.unsaved:
			r.kept = current
			return nil
		}
		if err := r.replace(ctx, current); !errors.Is(err, parley.ErrConditionFailed) {
			return err
		}
	}
	return ErrChanged
}

// Guard can stand in for Save while all is Saved. It returns an op that fails its commit if the stored rules have changed.
func (r *Rules) Guard() parley.Op { return keptItems.Unchanged(r.kept) }

// Saved reports whether Save would store nothing.
func (r *Rules) Saved() bool { return !r.unsaved }

func (r *Rules) replace(ctx context.Context, item items.Item[kept]) (err error) {
	records := recordsOf(item.Value, r.rules)
	item.Value = kept{r.secret, slices.Clone(r.rules), item.Value.Recorded + int64(len(records))}
	put := keptItems.Put(&item)
	if len(records) == 0 {
		_, err = r.shipper.Client.Commit(ctx, parley.CommitRequest{Ops: []parley.Op{put}})
	} else {
		at := items.Key{Part: r.shipper.Part("rule-changes"), ID: audit.Sortable(item.Value.Recorded)}
		err = r.ship(ctx, records, put, recordItems.Add(at, records))
	}
	if err == nil {
		r.kept, r.unsaved = item, false
	}
	return err
}

var meanings = map[kind]string{exclude: "excluded", hash: "hashed", key: "part of the key"}

func recordsOf(old kept, rules []rule) []record {
	var records []record
	note := func(these, unlessIn []rule, state, verb string) {
		for _, rule := range these {
			if slices.ContainsFunc(unlessIn, rule.equals) {
				continue
			}
			after, _ := strictjson.Marshal(map[string]string{ // strings always encode
				"change": "rules", "detail": fmt.Sprintf("%s %s %s", rule.Name, verb, meanings[rule.Kind]),
				"rule": string(rule.Kind), "column": rule.Column, "state": state,
			})
			of := guessTable(rule.Name)
			if rule.Found != nil {
				of = *rule.Found
			}
			records = append(records, record{old.Recorded + int64(len(records)) + 1, time.Now().UnixMicro(), of, after})
		}
	}
	note(old.Rules, rules, "lifted", "is no longer")
	note(rules, old.Rules, "set", "is")
	return records
}

func (r *Rules) ship(ctx context.Context, records []record, ops ...parley.Op) error {
	var changes []audit.Change
	for _, record := range records {
		// The time tells this record from another to which a restored child gives the same position.
		digest := sha256.Sum256(fmt.Appendf(nil, "%d %s", record.Time, record.After))
		changes = append(changes, audit.Change{
			Position: record.Position, Fingerprint: binary.BigEndian.Uint64(digest[:]), Op: audit.DDL, Time: record.Time,
			Database: record.Table.Database, Schema: record.Table.Schema, Table: record.Table.Name, After: record.After,
		})
	}
	return r.shipper.Ship(ctx, Stream, changes, ops...)
}

// Reship sends every change of rules again.
func (r *Rules) Reship(ctx context.Context) error {
	for item, err := range recordItems.List(ctx, r.shipper.Client, r.shipper.Part("rule-changes"), parley.Filter{}) {
		if err == nil {
			err = r.ship(ctx, item.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Recorded is how far Stream has been shipped.
func (r *Rules) Recorded() int64 { return r.kept.Value.Recorded }
