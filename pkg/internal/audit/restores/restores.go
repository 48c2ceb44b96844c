// Package restores records a gap when a child has been restored, for a source that cannot read its changes a second time.
// Such a child has lost the changes that it took in after the backup and had not yet passed on.
package restores

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// standing is what a backup says of a source: the store that it was taken from, and the time of a change that it had by then.
type standing struct {
	StoreID string `json:"store_id"`
	Reached int64  `json:"reached,omitempty"`
}

const standings items.Table[standing] = audit.ShippedTable

// stream needs no counter, which a restore would set back.
var stream = audit.Stream{Name: "restores", Timed: true}

const cause = "the child was restored or copied, so changes that it had taken in and not yet passed on may be lost"

// Check records a gap if the child's store is not that of the source's last check. Reached is the time of the latest change that the
// caller has shipped, in microseconds, or 0. A later gap starts there.
func Check(ctx context.Context, shipper *audit.Shipper, reached int64) error {
	health, err := shipper.Client.Health(ctx)
	if err != nil || health.StoreID == "" {
		return err
	}
	item, err := standings.Get(ctx, shipper.Client, items.Key{Part: shipper.Part("restores"), ID: "head"})
	if err != nil {
		return err
	}
	before := item.Value
	item.Value = standing{health.StoreID, cmp.Or(reached, before.Reached)}
	switch {
	case before.StoreID != "" && before.StoreID != health.StoreID:
		err = shipper.Ship(ctx, stream, []audit.Change{gapSince(before.Reached)}, standings.Put(&item))
	case before.StoreID == "" || time.UnixMicro(item.Value.Reached).Sub(time.UnixMicro(before.Reached)).Abs() > time.Minute:
		_, err = shipper.Client.Commit(ctx, parley.CommitRequest{Ops: []parley.Op{standings.Put(&item)}})
	}
	if errors.Is(err, parley.ErrConditionFailed) {
		return nil // another run of the source has done the same
	}
	return err
}

func gapSince(microseconds int64) audit.Change {
	now := time.Now().UTC()
	row := audit.GapDetail{From: time.UnixMicro(min(microseconds, now.UnixMicro())).UTC(), To: now, Cause: cause}.OfAllTables()
	row.Position, row.Fingerprint = now.Unix(), rand.Uint64()
	return row
}
