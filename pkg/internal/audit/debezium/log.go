package debezium

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/audit/seen"
	"github.com/parleymq/parley/pkg/parley"
)

// logStream has what belongs to no file's stream: the changes of requests, schema changes, column types and gaps.
const logStream = "log"

// logHead is how far logStream has got.
type logHead struct {
	Position int64 `json:"position"`
	// Request is the id of the last request, of whose events Taken are stored. Order is the last place that a request has had.
	Request string `json:"request,omitempty"`
	Taken   int    `json:"taken,omitempty"`
	Order   string `json:"order,omitempty"`
	// Refused says that a request was refused, and that none has brought a new change since.
	Refused bool `json:"refused,omitempty"`
}

const logItems items.Table[logHead] = audit.ShippedTable

func (s *Source) readLog(ctx context.Context) (items.Item[logHead], error) {
	return logItems.Get(ctx, s.shipper.Client, items.Key{Part: s.shipper.Part(logStream), ID: "head"})
}

// logCommit is the numbering of logStream.
type logCommit struct {
	head      items.Item[logHead]
	secret    secrets.Secret
	ofRequest bool
}

func (c *logCommit) name(change *prepared) seen.Name {
	// A restored child gives out positions again. The master may take a change for a repeat only if no other can be equal to it.
	name := seen.Name{Stream: logStream, Position: c.head.Value.Position + 1, Fingerprint: rand.Uint64()}
	if mark := change.mark; mark.Order != "" && !mark.Shared {
		digest := sha256.Sum256(append(mark.Contents[:], mark.Order...))
		if name.Fingerprint = binary.BigEndian.Uint64(digest[:]); c.secret != nil {
			name.Fingerprint = c.secret.Fingerprint(digest)
		}
	}
	return name
}

func (c *logCommit) note(_ *prepared, repeat bool) {
	head := &c.head.Value
	if !repeat {
		head.Position++
	}
	if c.ofRequest {
		head.Taken, head.Refused = head.Taken+1, head.Refused && repeat
	}
}

func (c *logCommit) writes(pass seen.Pass) []parley.Op {
	if c.ofRequest {
		c.head.Value.Order = pass.Order
	}
	return []parley.Op{logItems.Put(&c.head)}
}

// withTime is for a schema change, to which old connectors give no time.
func withTime(change prepared) prepared {
	change.Time = cmp.Or(change.Time, time.Now().UnixMicro())
	return change
}

// appendToLog ships the leading changes, none of which can be equal to another.
func (s *Source) appendToLog(ctx context.Context, changes []prepared) (done committed, err error) {
	for i := range changes {
		changes[i] = withTime(changes[i])
	}
	for range commitTries {
		plan := &logCommit{secret: s.rules.Secret()}
		if plan.head, err = s.readLog(ctx); err != nil {
			return done, err
		}
		if done, err = s.commit(ctx, changes, new(seen.Pass), plan); !errors.Is(err, parley.ErrConditionFailed) {
			break
		}
	}
	s.log.Key = items.Key{}
	return done, err
}

// description is a table with the id of its column types.
type description struct{ database, schema, table, types string }

// describe ships the column types that the changes refer to, unless the master has been sent them.
func (s *Source) describe(ctx context.Context, changes []prepared) error {
	const mostRemembered = 10_000
	for _, change := range changes {
		if change.columns == nil {
			continue
		}
		key := description{change.Database, change.Schema, change.Table, change.columns.ID}
		if s.described[key] {
			continue
		}
		row := changefile.Event{Place: changefile.Place{Order: "!types"}, Change: audit.Change{
			Database: key.database, Schema: key.schema, Table: key.table, Op: audit.DDL, Time: change.Time, After: change.columns.Image(),
		}}
		done, err := s.appendToLog(ctx, []prepared{{Change: row.Change, mark: seen.MarkOf(row)}})
		if err == nil && (s.options.Again || s.pass.Live) {
			err = s.sendRepeats(ctx, done)
		}
		if err != nil {
			return err
		}
		if len(s.described) >= mostRemembered {
			clear(s.described)
		}
		s.described[key] = true
	}
	return nil
}

// RecordGap says that changes of any table may be missing. A gap that starts at the same time as an earlier one is left out.
func (s *Source) RecordGap(ctx context.Context, gap audit.GapDetail) error {
	mark := seen.Mark{Place: changefile.Place{Order: fmt.Sprintf("!gap %d", gap.From.UnixNano())}}
	_, err := s.appendToLog(ctx, []prepared{{Change: gap.OfAllTables(), mark: mark}})
	return err
}
