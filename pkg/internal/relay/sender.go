package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	numberedAtOnce  = 2000
	messagesPerRead = 200
	readBytes       = 1 << 20
	pruneRows       = 20_000
	// dialogsPerCommit leaves room for each of them to be a new one.
	dialogsPerCommit = 8
	// outboxHeader identifies a message even if it is sent again after a restore.
	outboxHeader = "parley-outbox-id"
)

// bookmark says how far the instance has stored the log's messages. It moves in the commit that sends them.
type bookmark struct {
	Position int64 `json:"position"`
	// NumberedAt tells that row from another that a restored database has given the same position.
	NumberedAt time.Time `json:"numbered_at"`
	// Released are the rows of parley.refused that this commit sent. They must be deleted before the next commit.
	Released []int64 `json:"released,omitempty"`
}

const bookmarks items.Table[bookmark] = audit.ShippedTable

// sender sends what parley.send, parley.end_key and watches have put into the outbox.
//
// It works in rounds, under a lock in the database. A round either changes parley.refused or commits in the broker, on condition
// that the bookmark is as it was read. So no crash leaves a round half done, and a round that has lost its lock cannot repeat a message.
type sender struct {
	Options
	client        *parley.Client
	sent, refused int64

	stream   string
	bookmark items.Item[bookmark]
	// through is where the bookmark stands in this log, which after a restore may not be where it says. It is known once located is set.
	through bookmark
	located bool
	// mayRelease is set when parley.refused is to be searched for messages that can go.
	mayRelease bool
}

// envelope is the arguments of parley.send, less the body.
type envelope struct{ From, To, Contract, Key, Type string }

// outgoing is a message in parley.log or parley.refused.
type outgoing struct {
	ID, Position int64
	NumberedAt   time.Time
	Op           string
	Envelope     envelope
	Body         []byte
	OutboxID     string
	// IsAside says that a row of the log is in parley.refused too, and IsHeld that its key has a row there.
	IsAside, IsHeld bool
}

func (s *sender) step(ctx context.Context, db *pgx.Conn, found work) (more bool, err error) {
	caughtUp := s.located && s.stream == found.stream && s.through.Position == found.last.Position &&
		(found.last.Position == 0 || s.through.NumberedAt.Equal(found.last.NumberedAt))
	if s.stream = found.stream; caughtUp && s.mayRelease {
		if err := db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM parley.refused r WHERE `+isReleased+`)`).Scan(&s.mayRelease); err != nil {
			return false, err
		}
	}
	if caughtUp && found.unnumbered {
		// The positions must be durable before the bookmark names them.
		if _, err := pgdb.Exec(ctx, db, `SELECT parley.number_messages($1)`, numberedAtOnce); err != nil {
			return false, err
		}
	} else if caughtUp && !s.mayRelease {
		return false, nil
	}
	const lock = `LOCK TABLE parley.relay IN EXCLUSIVE MODE`
	err = pgdb.Transact(ctx, db, pgx.ReadCommitted, lock, func(tx pgx.Tx) error { return s.round(ctx, tx) })
	if errors.Is(err, parley.ErrConditionFailed) {
		// An earlier commit was still on its way when the bookmark was read.
		s.located, err = false, nil
	}
	return true, err
}

func (s *sender) round(ctx context.Context, tx pgx.Tx) error {
	if err := s.locate(ctx, tx); err != nil {
		return err
	}
	if released := s.bookmark.Value.Released; len(released) > 0 {
		deleted, err := tx.Exec(ctx, `DELETE FROM parley.refused WHERE id = ANY ($1)`, released)
		if err != nil || deleted.RowsAffected() > 0 {
			return err
		}
	}
	rows, err := s.readLog(ctx, tx)
	if err != nil {
		return err
	}
	// A row that is aside must be behind the bookmark before it is released, or it would be sent from the log too.
	if s.mayRelease && !slices.ContainsFunc(rows, func(row outgoing) bool { return row.IsAside }) {
		if s.mayRelease, err = s.release(ctx, tx); err != nil || s.mayRelease {
			return err
		}
	}
	held := slices.DeleteFunc(slices.Clone(rows), func(row outgoing) bool { return row.IsAside || !row.IsHeld })
	if len(held) > 0 {
		return s.setAside(ctx, tx, held, nil)
	}
	refusal, err := s.send(ctx, rows, func(sent []outgoing) bookmark {
		return bookmark{Position: sent[len(sent)-1].Position, NumberedAt: sent[len(sent)-1].NumberedAt}
	})
	if refusal != nil {
		return s.setAside(ctx, tx, rows[:1], refusal)
	}
	return err
}

// locate reads the bookmark, and finds the last row of the log that it covers.
func (s *sender) locate(ctx context.Context, tx pgx.Tx) (err error) {
	if s.bookmark, err = bookmarks.Get(ctx, s.client, items.Key{Part: "postgres#" + s.Source, ID: s.stream + "/messages"}); err != nil {
		return err
	}
	mark := s.bookmark.Value
	s.through = bookmark{}
	err = tx.QueryRow(ctx, `SELECT position, numbered_at FROM parley.log WHERE lane = 'messages' AND position <= $1 AND numbered_at <= $2
		ORDER BY position DESC LIMIT 1`, mark.Position, mark.NumberedAt).Scan(&s.through.Position, &s.through.NumberedAt)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	if !s.located && s.through.Position != mark.Position {
		s.Logger.Warn("the log no longer has the last message sent, so the database or the instance was restored; "+
			"going on from what the log has", "position", mark.Position)
	}
	s.located = true
	return nil
}

// withinBytes cuts a query's rows short once their bodies fill a read. They are in the order of their column place.
func withinBytes(columns, query string) string {
	return fmt.Sprintf(`SELECT %s FROM (SELECT *, sum(octet_length(body)) OVER (ORDER BY place) - octet_length(body) AS earlier
		FROM (%s LIMIT %d) next) summed WHERE earlier < %d ORDER BY place`, columns, query, messagesPerRead, readBytes)
}

func (s *sender) readLog(ctx context.Context, tx pgx.Tx) ([]outgoing, error) {
	found, _ := tx.Query(ctx, withinBytes(`id, place, numbered_at, op, envelope, body, xid, made_at,
			EXISTS (SELECT FROM parley.refused r WHERE r.id = summed.id OFFSET 0),
			EXISTS (SELECT FROM parley.refused r WHERE `+sameKey("r", "summed")+` OFFSET 0)`,
		`SELECT *, position AS place, after AS body FROM parley.log WHERE lane = 'messages' AND position > $1 ORDER BY position`),
		s.through.Position) // the error comes with the rows
	return pgx.CollectRows(found, func(from pgx.CollectableRow) (row outgoing, err error) {
		var xid int64
		var madeAt time.Time
		err = from.Scan(&row.ID, &row.Position, &row.NumberedAt, &row.Op, &row.Envelope, &row.Body,
			&xid, &madeAt, &row.IsAside, &row.IsHeld)
		row.OutboxID = fmt.Sprintf("%s/%016x", s.stream, pgdb.Fingerprint(row.ID, xid, madeAt))
		return row, err
	})
}

// send commits the leading rows, with the bookmark that next makes of them. It halves a refused commit, and returns a refusal
// only if that is the first row's own.
func (s *sender) send(ctx context.Context, rows []outgoing, next func(sent []outgoing) bookmark) (refusal, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	for rows = oneCommitOf(rows); ; rows = rows[:len(rows)/2] {
		if err = s.commit(ctx, rows, next(rows)); !mayBlameMessage(err) {
			return nil, err
		}
		if len(rows) == 1 {
			break
		}
	}
	// The same codes can refuse the bookmark or the whole call, so try a commit without the message. That also fails any
	// earlier commit of the message that is still on its way.
	if err := s.commit(ctx, nil, s.through); err != nil {
		return nil, err
	}
	// The cause may have gone just before that commit. Only a refusal after it is the message's own.
	if err = s.commit(ctx, rows, next(rows)); mayBlameMessage(err) {
		return err, nil
	}
	return nil, err
}

func oneCommitOf(rows []outgoing) []outgoing {
	dialogs := 0
	open := map[envelope]bool{}
	for i, row := range rows {
		key := row.Envelope
		if key.Type = ""; !row.IsAside && !open[key] {
			dialogs++
		}
		if open[key] = row.Op != "end"; dialogs > dialogsPerCommit {
			return rows[:i]
		}
	}
	return rows
}

func (s *sender) commit(ctx context.Context, rows []outgoing, mark bookmark) error {
	next := s.bookmark
	next.Value = mark
	ops := []parley.Op{bookmarks.Put(&next)}
	for _, row := range rows {
		if row.IsAside {
			continue
		}
		op, err := s.opOf(row)
		if err != nil {
			return err
		}
		ops = append(ops, op)
	}
	if _, err := s.client.Commit(ctx, parley.CommitRequest{Ops: ops}); err != nil {
		return err
	}
	s.bookmark, s.through = next, bookmark{Position: mark.Position, NumberedAt: mark.NumberedAt}
	s.sent += int64(len(ops) - 1)
	return nil
}

func (s *sender) opOf(row outgoing) (parley.Op, error) {
	to := row.Envelope
	request := &parley.SendRequest{From: to.From, To: to.To, Contract: to.Contract, Key: to.Key, Encryption: new(!s.Unencrypted)}
	message := parley.Message{Type: to.Type, Headers: map[string]string{outboxHeader: row.OutboxID}}
	switch row.Op {
	case "notify":
		var fired parley.QueryNotification
		if err := json.Unmarshal(row.Body, &fired); err != nil {
			return parley.Op{}, &parley.Error{Code: parley.ErrMalformed.Code, Message: "the notification cannot be read: " + err.Error()}
		}
		cause := &parley.WatchCause{Type: fired.Type, Source: fired.Source, Info: fired.Info}
		return parley.Op{Watch: &parley.WatchOp{Service: to.To, Table: fired.Table, Key: fired.Key, Text: fired.Text, Fired: cause}}, nil
	case "end":
		request.Last, request.Messages = true, []parley.Message{}
		return parley.Op{Send: request}, nil
	case string(parley.FormJSON):
		message.JSON = row.Body
	default:
		message.Text = new(string(row.Body))
	}
	request.Messages = []parley.Message{message}
	return parley.Op{Send: request}, nil
}

// mayBlameMessage reports whether the error has a code with which the broker refuses a send for good.
func mayBlameMessage(err error) bool {
	refusal, ok := errors.AsType[*parley.Error](err)
	return ok && slices.ContainsFunc([]error{
		parley.ErrMalformed, parley.ErrNotFound, parley.ErrTooLarge, parley.ErrContractViolation, parley.ErrValidationFailed,
		parley.ErrDialogEnded, parley.ErrWrongState, parley.ErrForbidden,
	}, refusal.Is)
}

// reasonOf leaves out the op's path, which would mean nothing to whoever reads the table.
func reasonOf(refusal error) string {
	reason := refusal.Error()
	for _, path := range []string{"ops[1].send", "ops[1].watch"} {
		reason = strings.TrimPrefix(reason, path)
	}
	return strings.TrimLeft(reason, ".: ")
}

// prune deletes the rows of the log that are sent and old enough. The bookmark's own row stays.
func (s *sender) prune(ctx context.Context, db *pgx.Conn) error {
	for s.located {
		pruned, err := pgdb.Exec(ctx, db, `
			DELETE FROM parley.log WHERE lane = 'messages' AND numbered_at <= least($2, now() - make_interval(secs => $3))
				AND position = ANY (ARRAY(
					SELECT position FROM parley.log WHERE lane = 'messages' AND position < $1 ORDER BY position LIMIT $4))`,
			s.through.Position, s.through.NumberedAt, s.Keep.Seconds(), pruneRows)
		if err != nil || pruned < pruneRows {
			return err
		}
	}
	return nil
}
