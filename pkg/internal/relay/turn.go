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
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/parleymq/parley/pkg/internal/kit/contexts"
	"github.com/parleymq/parley/pkg/internal/kit/turns"
	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// checkWithin bounds how long a transaction keeps its locks while the broker does not answer.
	checkWithin = 10 * time.Second
	// conflictDelay is how long a group waits after a deadlock or the like.
	conflictDelay = 100 * time.Millisecond
)

var (
	errDatabase = errors.New("the database is unavailable")
	errTooMuch  = errors.New("the ops do not fit one commit")
)

// answer is what parley.run returns. Handled exceeds Consumed if the last messages' ops do not fit.
type answer struct {
	Ops               []parley.Op
	Consumed, Handled int
}

// turn runs the procedure on a batch, commits in the database and then in the broker, and returns the next batch, if there is one.
// A crash between the commits leaves the ops in the database, and the next turn of the group replays them.
func (q *queueReaders) turn(ctx context.Context, batch parley.Batch) (parley.Batch, error) {
	finishing, cancel := contexts.WithGrace(ctx, 2*finishWithin)
	defer cancel()
	checkedAgainst := q.relay.catalog.Load().digest
	done, err := q.callWhileHolding(ctx, batch)
	if err != nil {
		return parley.Batch{}, q.putBack(finishing, batch, err, ctx.Err() != nil || q.isExcused(finishing, err, checkedAgainst))
	}
	request := parley.CommitRequest{Lease: batch.Lease, Consumed: &done.Consumed, Ops: done.Ops}
	if ctx.Err() == nil {
		request.Next = new(q.request(0))
	}
	result, err := q.relay.client.Commit(finishing, request)
	if err != nil {
		err = fmt.Errorf("the procedure has committed, and its ops have yet to: %w", err)
		return parley.Batch{}, q.putBack(finishing, batch, err, isBrokerOutage(err))
	}
	q.relay.handled.Add(int64(done.Consumed))
	ids := make([]string, done.Consumed)
	for i := range ids {
		ids[i] = batch.Messages[i].ID
	}
	_, _ = q.relay.pool.Exec(finishing, `SELECT parley.forget($1)`, ids) // pruneInbox makes up for a failure
	if result.Next == nil {
		return parley.Batch{}, nil
	}
	return *result.Next, nil
}

func isBrokerOutage(err error) bool {
	return parley.IsTemporary(err) || errors.Is(err, parley.ErrInternal) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// isConflict reports whether the database gave a transaction up for the sake of another.
func isConflict(err error) bool { return pgdb.HasCode(err, "40001", "40P01", pgdb.LockNotAvailable) }

// isExcused reports whether a failure is not the message's or the procedure's, so that it spends no attempt.
func (q *queueReaders) isExcused(ctx context.Context, err error, checkedAgainst string) bool {
	if errors.Is(err, errDatabase) || isConflict(err) || isBrokerOutage(err) || errors.Is(err, parley.ErrLeaseLost) {
		return true
	}
	if _, trouble, _ := findProcedure(ctx, q.relay.pool, q.procedure); trouble != "" {
		return true
	}
	// A verb may have refused a type that has just been added.
	current, err := q.relay.copyCatalog(ctx, q.relay.pool)
	return err == nil && current.digest != checkedAgainst
}

func (q *queueReaders) putBack(ctx context.Context, batch parley.Batch, cause error, excused bool) error {
	if errors.Is(cause, parley.ErrLeaseLost) {
		return cause
	}
	delay := turns.Delay(batch.Messages[0].Attempt)
	if isConflict(cause) {
		delay = conflictDelay
	} else if excused {
		delay = turns.FirstDelay
	}
	_, err := q.relay.client.Rollback(ctx, parley.RollbackRequest{
		Lease: batch.Lease, Postpone: excused, RetryAfterSeconds: delay.Seconds(), Reason: describe(cause),
	})
	return errors.Join(cause, err)
}

// describe adds where in the user's SQL an error arose. It leaves out the error's detail, which can hold a row's values.
func describe(err error) string {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err.Error()
	}
	for line := range strings.Lines(failure.Where) {
		if strings.HasPrefix(line, "PL/pgSQL function ") && !strings.HasPrefix(line, "PL/pgSQL function parley.") {
			return fmt.Sprintf("%v, in %s", err, strings.TrimSpace(line))
		}
	}
	return err.Error()
}

func (q *queueReaders) callWhileHolding(ctx context.Context, batch parley.Batch) (answer, error) {
	if err := ctx.Err(); err != nil {
		return answer{}, err
	}
	ctx, cancel := contexts.WithGrace(ctx, finishWithin)
	defer cancel()
	lease := q.relay.options.Lease
	held, release := contexts.WithHeartbeat(ctx, lease, parley.ErrLeaseLost, func(ctx context.Context) error {
		_, err := q.relay.client.Extend(ctx, parley.ExtendRequest{Lease: batch.Lease, LeaseSeconds: lease.Seconds()})
		return err
	})
	defer release()
	done, err := q.call(held, batch)
	if err != nil && held.Err() != nil && ctx.Err() == nil {
		err = &parley.Error{Code: parley.ErrLeaseLost.Code, Message: "the lease ran out while the procedure was running"}
	}
	return done, err
}

// call leaves the database committed, or unchanged, or after errDatabase either.
func (q *queueReaders) call(ctx context.Context, batch parley.Batch) (answer, error) {
	db, err := q.relay.pool.Acquire(ctx)
	if err != nil {
		return answer{}, fmt.Errorf("%w: %w", errDatabase, err)
	}
	defer db.Release()
	done, err := q.transact(ctx, db, batch, len(batch.Messages))
	if pgdb.HasCode(err, "22", "54") {
		if messages, changed := fitJSONB(ctx, db, batch.Messages); changed {
			batch.Messages = messages
			done, err = q.transact(ctx, db, batch, len(messages))
		}
	}
	for errors.Is(err, errTooMuch) && done.Consumed > 0 {
		done, err = q.transact(ctx, db, batch, done.Consumed)
	}
	if err != nil && (db.Conn().IsClosed() || pgdb.HasCode(err, "08", "25006", "53000", "531", "532", "533", "57P", "58")) {
		err = fmt.Errorf("%w: %w", errDatabase, err)
	}
	return done, err
}

func (q *queueReaders) transact(ctx context.Context, db *pgxpool.Conn, batch parley.Batch, most int) (done answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout+answerWithin)
	defer cancel()
	// The lease stays here: a procedure has no way to commit in the broker but its verbs.
	shown := batch
	shown.Lease, shown.State = "", nil
	text, err := json.Marshal(shown)
	if err != nil {
		return done, err
	}
	begin := fmt.Sprintf(`BEGIN; SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = '1min'`,
		max(1, q.timeout.Milliseconds()))
	err = pgx.BeginTxFunc(ctx, db, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `SELECT parley.run($1::text::regprocedure, $2, $3)`, q.procedure, text, most).Scan(&done); err != nil {
			return err
		}
		if done.Handled > done.Consumed {
			return errTooMuch
		}
		// Besides checking the ops, this shows that the lease held after the messages were taken, so no other reader has consumed them.
		checking, cancel := context.WithTimeout(ctx, checkWithin)
		defer cancel()
		dryRun := parley.CommitRequest{Lease: batch.Lease, Consumed: &done.Consumed, Ops: done.Ops, DryRun: true}
		if _, err := q.relay.client.Commit(checking, dryRun); err != nil {
			return fmt.Errorf("the broker does not take the procedure's ops: %w", err)
		}
		return nil
	})
	return done, err
}

// fitJSONB turns each body that the database cannot hold as jsonb into base64, such as a text with NUL.
// In headers and an error's description NUL becomes U+FFFD.
func fitJSONB(ctx context.Context, db *pgxpool.Conn, messages []parley.Received) (fitted []parley.Received, changed bool) {
	withoutNUL := strings.NewReplacer("\x00", "\uFFFD").Replace
	fitted = slices.Clone(messages)
	for i := range fitted {
		message := &fitted[i]
		if _, err := db.Exec(ctx, `SELECT $1::jsonb IS NULL`, message); !pgdb.HasCode(err, "22", "54") {
			continue
		}
		changed = true
		if message.Text != nil {
			message.Base64, message.Form = message.Body(), parley.FormText
		} else if message.JSON != nil {
			message.Base64, message.Form = message.Body(), parley.FormJSON
		}
		message.Text, message.JSON, message.Headers = nil, nil, map[string]string{}
		for name, value := range messages[i].Headers {
			message.Headers[withoutNUL(name)] = withoutNUL(value)
		}
		if cause := message.Error; cause != nil {
			message.Error = &parley.DialogError{Code: cause.Code, Description: withoutNUL(cause.Description)}
		}
	}
	return fitted, changed
}
