package serverless

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/blob/s3blob"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	blobsExamined = 1000
	redeployHint  = "if a deploy has replaced the table, deploy again with the ExistingTable and ExistingTableStreamArn of the right one"
)

// claimBucket refuses to work on a bucket that belongs with another table, whose blobs the sweep would delete as orphans.
//
// A schedule leaves an empty bucket unmarked. Schedules fire while the stack is still being created,
// and CloudFormation cannot roll back a bucket that holds an object.
func (in *Instance) claimBucket(ctx context.Context, event []byte) error {
	if in.ownsBucket {
		return nil
	}
	owner, err := in.blobs.Owner(ctx)
	if err != nil {
		return txn.Unavailable(err)
	}
	if owner == "" {
		empty, err := in.checkUnmarkedBucket(ctx)
		if task, _ := decode[scheduled](event); err != nil || empty && task.Task != "" {
			return err
		}
	}
	if owner != in.broker.ID() {
		err = in.blobs.Claim(ctx, in.broker.ID())
	}
	in.ownsBucket = err == nil
	if foreign, ok := errors.AsType[*s3blob.OwnerError](err); ok {
		hint := redeployHint
		if slices.Contains(in.broker.DB().Instance().FormerBrokers, foreign.Owner) {
			hint = "that was this instance's id before parley recover --new-id, so delete the object unless the original uses this bucket"
		}
		return refuse.With(parley.ErrInstanceStopped, "the instance in table %s will not start: %v; %s", in.cloud.table, err, hint)
	}
	return txn.Unavailable(err)
}

// checkUnmarkedBucket goes by age, since the functions of earlier releases left no mark.
func (in *Instance) checkUnmarkedBucket(ctx context.Context) (empty bool, err error) {
	// S3 keeps whole seconds.
	created := txn.TimeOf(in.broker.DB().Instance().CreatedAt).Truncate(time.Second)
	seen := 0
	for info, err := range in.blobs.List(ctx, "") {
		if err != nil {
			return false, txn.Unavailable(err)
		}
		if info.StoredAt.Before(created) {
			return false, refuse.With(parley.ErrInstanceStopped,
				"the instance in table %s will not start: S3 bucket %s holds messages that are older than it, such as %s; %s, "+
					"or delete them if their table is gone for good", in.cloud.table, in.cloud.bucket, info.Key, redeployHint)
		}
		if seen++; seen == blobsExamined {
			break
		}
	}
	return seen == 0, nil
}

// sweepBlobs hands what it has no time for to another invocation, so that it gets to the end of any bucket.
func (in *Instance) sweepBlobs(ctx context.Context, after string) error {
	// The instance's id may have changed since this process claimed the bucket.
	if owner, err := in.blobs.Owner(ctx); err != nil || owner != in.broker.ID() {
		in.ownsBucket = false
		return err
	}
	deleted, reached, err := in.broker.Segments().SweepBlobsAfter(ctx, after)
	in.logger.Info("swept orphaned blobs", "deleted", deleted, "finished", err == nil)
	if err == nil || reached == after {
		return err
	}
	return in.cloud.invoke(context.WithoutCancel(ctx), in.cloud.ownFunction, scheduled{Task: sweepBlobsTask, After: reached})
}
