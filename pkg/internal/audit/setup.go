package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/period"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// DefaultRotation is how long an audit dialog lasts unless the master is told otherwise.
	DefaultRotation = 24 * time.Hour
	// DefaultSilence is how long a source can go unheard before it is flagged, unless the master is told otherwise.
	DefaultSilence = 10 * time.Minute
	// retentionDelay is the time there is to take back a retention that would delete stored rows.
	retentionDelay = 24 * time.Hour
)

// Settings are the master's. With 0, dialogs are never rotated and rows are kept for ever.
type Settings struct {
	RotateEvery time.Duration `json:"rotate_every_ns"`
	KeepFor     time.Duration `json:"keep_for_ns"`
	// SilentAfter is 0 for DefaultSilence.
	SilentAfter time.Duration     `json:"silent_after_ns,omitempty"`
	Pending     *PendingRetention `json:"pending,omitempty"`
}

// PendingRetention is a shorter KeepFor that takes effect at a later time.
type PendingRetention struct {
	KeepFor time.Duration `json:"keep_for_ns"`
	At      time.Time     `json:"at"`
	// Rows is how many stored rows it would then delete.
	Rows int64 `json:"rows"`
}

// Silence is how long a source can go unheard before it is flagged.
func (s Settings) Silence() time.Duration { return cmp.Or(s.SilentAfter, DefaultSilence) }

func (s Settings) expires() bool { return s.KeepFor > 0 || s.Pending != nil }

func (s Settings) String() string {
	text := fmt.Sprintf("rotate-every %v, keep-for %v, silent-after %v",
		period.Period(s.RotateEvery), period.Period(s.KeepFor), period.Period(s.Silence()))
	if next := s.Pending; next != nil {
		text += fmt.Sprintf("; keep-for %v from %s", period.Period(next.KeepFor), next.At.Format(time.RFC3339))
	}
	return text
}

// MasterOptions change a master's settings. One that is nil stays as it is.
type MasterOptions struct {
	RotateEvery, KeepFor, SilentAfter *time.Duration
	// Now lets a KeepFor that deletes stored rows take effect at once.
	Now bool
	// Unencrypted admits children without a certificate, unless it is empty. It has the patterns of their addresses.
	Unencrypted []string
}

// ReadSettings returns the master's settings.
func ReadSettings(ctx context.Context, tables items.Tables) (Settings, error) {
	item, err := readSettings(ctx, tables)
	return item.Value, err
}

func readSettings(ctx context.Context, tables items.Tables) (items.Item[Settings], error) {
	item, err := settingsItems.Get(ctx, tables, settingsKey)
	if item.Revision == 0 {
		item.Value.RotateEvery = DefaultRotation
	}
	return item, onMaster(err)
}

// onMaster explains the lack of the master's table.
func onMaster(err error) error {
	if errors.Is(err, parley.ErrNotFound) {
		return fmt.Errorf("this instance is not an audit master; give the master's --url, or run parley audit init: %w", err)
	}
	return err
}

// InitResult is the master's settings, and how many stored rows a retention that was set with Now deletes.
type InitResult struct {
	Settings
	Deletes int64
}

// InitMaster makes an instance the master, or changes its settings and records that.
func InitMaster(ctx context.Context, client *parley.Client, options MasterOptions) (result InitResult, err error) {
	current, err := readCatalog(ctx, client)
	if err != nil {
		return result, err
	}
	health, err := client.Health(ctx)
	if err != nil {
		return result, err
	}
	if _, err := client.ApplyCatalog(ctx, items.Encode(masterCatalog(current, options.Unencrypted, health)), parley.ApplyOptions{}); err != nil {
		return result, err
	}
	if _, err := Adopt(ctx, client); err != nil {
		return result, err
	}
	by, err := callerOf(ctx, client)
	if err != nil {
		return result, err
	}
	err = commitRetrying(ctx, client, func() ([]parley.Op, error) {
		item, err := readSettings(ctx, client)
		if err != nil {
			return nil, err
		}
		if result, err = options.apply(ctx, client, item.Value, by.Time); err != nil {
			return nil, err
		}
		var ops []parley.Op
		if item.Revision == 0 || !reflect.DeepEqual(item.Value, result.Settings) {
			ops, err = changeSettings(ctx, client, item, result.Settings, by)
		}
		if result.expires() {
			ops = append(ops, startSweep())
		}
		return ops, err
	})
	return result, err
}

func changeSettings(ctx context.Context, tables items.Tables, item items.Item[Settings], next Settings, by Caller) ([]parley.Op, error) {
	record := newRecord(ActionSettings, by)
	if record.Detail = next.String(); item.Revision > 0 {
		record.Detail += " (before: " + item.Value.String() + ")"
	}
	item.Value = next
	ops, err := journal(ctx, tables, record)
	return append(ops, settingsItems.Put(&item)), err
}

func (o MasterOptions) apply(ctx context.Context, tables items.Tables, s Settings, now time.Time) (InitResult, error) {
	s.RotateEvery, s.SilentAfter = *cmp.Or(o.RotateEvery, &s.RotateEvery), *cmp.Or(o.SilentAfter, &s.SilentAfter)
	keepFor := o.KeepFor
	switch {
	case keepFor == nil && o.Now && s.Pending != nil:
		keepFor = &s.Pending.KeepFor
	case keepFor == nil || !o.Now && s.Pending != nil && s.Pending.KeepFor == *keepFor:
		return InitResult{Settings: s}, nil
	}
	var rows int64
	at := now.Add(retentionDelay).UTC()
	if o.Now {
		at = now
	}
	if *keepFor > 0 && (s.KeepFor == 0 || *keepFor < s.KeepFor) {
		// Rows that are young now count too: a retention of minutes would take them before anyone had looked.
		var err error
		if rows, err = countReceivedBefore(ctx, tables, at.Add(-*keepFor)); err != nil {
			return InitResult{}, err
		}
	}
	if rows > 0 && !o.Now {
		s.Pending = &PendingRetention{KeepFor: *keepFor, At: at, Rows: rows}
		return InitResult{Settings: s}, nil
	}
	s.KeepFor, s.Pending = *keepFor, nil
	return InitResult{s, rows}, nil
}

// countReceivedBefore counts the rows that are still kept and have arrived before a time. A hold can end, so it spares none.
func countReceivedBefore(ctx context.Context, tables items.Tables, before time.Time) (int64, error) {
	heads, err := listSources(ctx, tables, "", "")
	if err != nil {
		return 0, err
	}
	var count int64
	for _, head := range heads {
		c, err := readControl(ctx, tables, head.ID)
		if err != nil {
			return 0, err
		}
		_, rows, err := expiredLinks(ctx, tables, head.ID, c.Value.Cut, before.UnixMicro(), math.MaxInt)
		if err != nil {
			return 0, err
		}
		count += rows
	}
	return count, nil
}
