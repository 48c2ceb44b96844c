package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/internal/pgdb"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// database is a connection or a pool.
type database interface {
	pgdb.Beginner
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// catalogCopy is the part of the instance's catalog that the relay may see.
type catalogCopy struct {
	catalog.Document
	digest string
}

// queueOf is empty for a service that is unknown, or whose queue the relay may not read.
func (c *catalogCopy) queueOf(service string) string {
	for _, known := range c.Services {
		if known.Name == service {
			return known.Queue
		}
	}
	return ""
}

// meteredCatalogEvery is the least pause between two reads of the catalog of an instance that is billed by the call.
const meteredCatalogEvery = 10 * time.Second

// refreshCatalog is copyCatalog, unless the instance is metered and the copy is recent.
func (r *Relay) refreshCatalog(ctx context.Context, db database) error {
	if r.metered == nil {
		health, err := r.client.Health(ctx)
		if err != nil {
			return err
		}
		r.metered = &health.Metered
	}
	if *r.metered && time.Since(r.copiedAt) < meteredCatalogEvery {
		return nil
	}
	_, err := r.copyCatalog(ctx, db)
	if err == nil {
		r.copiedAt = time.Now()
	}
	return err
}

// copyCatalog reads the catalog, and brings the database's copy of it up to date.
func (r *Relay) copyCatalog(ctx context.Context, db database) (*catalogCopy, error) {
	text, err := r.client.ReaderCatalog(ctx)
	if errors.Is(err, parley.ErrMalformed) {
		// An instance of the first release has no procedures, and still takes parley.send.
		r.catalog.Store(&catalogCopy{})
		return r.catalog.Load(), nil
	} else if err != nil {
		return nil, err
	}
	current := &catalogCopy{digest: fmt.Sprintf("%x %t", sha256.Sum256(text), r.options.Unencrypted)}
	if err := json.Unmarshal(text, &current.Document); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	var copied bool
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM parley.catalog WHERE digest = $1)`, current.digest).Scan(&copied)
	if err == nil && !copied {
		_, err = pgdb.Exec(ctx, db, `SELECT parley.copy_catalog($1, $2, $3)`, text, current.digest, !r.options.Unencrypted)
	}
	if err == nil {
		r.catalog.Store(current)
	}
	return current, err
}

// followCatalog starts and stops readers, so that each queue with a usable procedure in this source has them.
func (r *Relay) followCatalog(ctx context.Context, db *pgx.Conn, current *catalogCopy) error {
	wanted := map[string]queueSettings{}
	var troubledQueue string
	var troubles []string
	for _, queue := range current.Queues {
		activation := queue.Activation
		if !activation.IsProcedure() || activation.Source != r.options.Source || activation.Readers() == 0 || queue.Status == catalog.Off {
			continue
		}
		procedure, trouble, err := findProcedure(ctx, db, activation.Procedure)
		if err != nil {
			return err
		}
		if trouble != "" {
			troubledQueue, troubles = cmp.Or(troubledQueue, queue.Name), append(troubles, fmt.Sprintf("queue %q: %s", queue.Name, trouble))
			continue
		}
		wanted[queue.Name] = queueSettings{
			queue: queue.Name, procedure: procedure,
			maxReaders: activation.Readers(), maxMessages: activation.MaxMessages, timeout: activation.Timeout(),
		}
	}
	trouble := strings.Join(troubles, "; ")
	if trouble != "" && trouble != r.problems[procedureUnavailable].message {
		r.options.Logger.Warn("cannot run a queue's procedure", "error", trouble)
	}
	r.report(ctx, procedureUnavailable, problem{queue: troubledQueue, message: trouble})
	for name, readers := range r.queues {
		if readers.queueSettings != wanted[name] {
			readers.stop()
			delete(r.queues, name)
		}
	}
	for name, settings := range wanted {
		if r.queues[name] == nil {
			if err := r.startReaders(ctx, settings); err != nil {
				return err
			}
		}
	}
	return nil
}

// findProcedure reads a name as the connecting role's search path does. It returns the signature, or why that cannot be called.
func findProcedure(ctx context.Context, db database, name string) (signature, trouble string, err error) {
	var isProcedure, mayCall bool
	err = db.QueryRow(ctx, `
		SELECT format('%s.%I(jsonb)', pronamespace::regnamespace, proname), prokind = 'p',
			has_function_privilege(oid, 'EXECUTE') AND has_schema_privilege(pronamespace, 'USAGE')
		FROM pg_catalog.pg_proc WHERE oid = to_regprocedure($1::text)`, strings.TrimSuffix(name, "(jsonb)")+"(jsonb)").
		Scan(&signature, &isProcedure, &mayCall)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return "", fmt.Sprintf("the database has no procedure %s(jsonb)", name), nil
	case pgdb.HasCode(err, "0A", "22", "3F", "42"):
		return "", fmt.Sprintf("procedure %s: %v", name, err), nil
	case err != nil:
		return "", "", err
	case !isProcedure:
		return "", signature + " is a function; make it with CREATE PROCEDURE", nil
	case !mayCall:
		return "", "the relay's role may not execute " + signature, nil
	}
	return signature, "", nil
}
