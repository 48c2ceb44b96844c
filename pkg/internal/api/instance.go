package api

import (
	"cmp"
	"context"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/kit/build"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/parley"
)

// Instance is an instance as its callers see it: the engine, its inspection and, on a master, the audit.
type Instance struct {
	inspect.Instance
	// Sources, unless nil, lists the sources that run in this process.
	Sources func() []parley.SourceStatus
}

// Attach holds nothing but the broker.
func Attach(b *broker.Broker) Instance { return Instance{Instance: inspect.Attach(b)} }

// Status adds the sources, and the audit's findings for a caller who may see the status of its queue.
func (i Instance) Status(ctx context.Context, options parley.StatusOptions) (parley.Status, error) {
	status, err := i.Instance.Status(ctx, options)
	if err == nil {
		err = i.addSources(ctx, &status)
	}
	if err == nil {
		// A monitor must hear of a gap although it may read no row.
		status.Findings = advice.Findings(append(status.Findings, audit.Findings(access.AsAdmin(ctx), i, status)...)).Sorted()
	}
	return status, err
}

// Health adds the build's name.
func (i Instance) Health(ctx context.Context) (parley.Health, error) {
	health, err := i.Instance.Health(ctx)
	health.Version = build.Version()
	return health, err
}

// Caller says whom the instance takes the caller for.
func (i Instance) Caller(ctx context.Context) (parley.Caller, error) {
	sees, err := i.Sees(ctx)
	return parley.Caller{Name: cmp.Or(access.CallerOf(ctx).Name(), "admin"), Time: i.Now(), Sees: sees}, err
}

func (i Instance) caller(ctx context.Context, _ struct{}) (parley.Caller, error) {
	return i.Caller(ctx)
}

func (i Instance) auditDigest(ctx context.Context, _ struct{}) (proof.Digest, error) {
	return audit.MakeDigest(ctx, i)
}

// SearchAudit is GET /v1/audit/changes.
func (i Instance) SearchAudit(ctx context.Context, search reading.Search) (reading.Page, error) {
	return search.Read(ctx, i)
}
