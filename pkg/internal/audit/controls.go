package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// control is what operators and retention have decided about a source. It is apart from the head, which every shipment rewrites.
type control struct {
	// Cut is the end of the rows that retention has taken. No reader shows them, even while their chunks wait to be deleted.
	Cut  chainPlace `json:"cut,omitzero"`
	Hold string     `json:"hold,omitempty"`

	Acknowledged acknowledged `json:"acknowledged,omitzero"`
	// RetiredAt is the head's LastHeard when the source was retired, so that its next message ends the retirement.
	RetiredAt int64 `json:"retired_at,omitempty"`

	VerifiedAt time.Time `json:"verified_at,omitzero"`
	// Damage is what verification last found. If a digest has shown it, a later run without that digest must not clear it.
	Damage       string `json:"damage,omitempty"`
	DamageDigest bool   `json:"damage_digest,omitempty"`
}

// acknowledged is how far an operator has seen a source's troubles.
type acknowledged struct {
	// Gaps is an ordinal, Missing and Stopped a position for each stream, Rejected a count, and Silence the head's LastHeard.
	Gaps     int64            `json:"gaps,omitempty"`
	Missing  map[string]int64 `json:"missing,omitempty"`
	Stopped  map[string]int64 `json:"stopped,omitempty"`
	Rejected int64            `json:"rejected,omitempty"`
	Silence  int64            `json:"silence,omitempty"`
}

func readControl(ctx context.Context, tables items.Tables, sourceID string) (items.Item[control], error) {
	return controlItems.Get(ctx, tables, items.Key{Part: controlsPart, ID: sourceID})
}

// Decision is an operator's word on one source: ActionAcknowledge, ActionRetire, ActionHold or ActionRelease.
type Decision struct {
	Action Action
	// Sender is needed only if several ship the source. With no Source it means that sender's unreadable messages.
	Sender, Source string
	Reason         string
}

// Decide applies a decision to each source that it names, and records it in the journal.
// It names two only where a sender has shipped both with and without a certificate.
func Decide(ctx context.Context, client *parley.Client, decision Decision) ([]Record, error) {
	if strings.TrimSpace(decision.Reason) == "" || len(decision.Reason) > reasonBytes || !utf8.ValidString(decision.Reason) {
		return nil, refuse.Malformed("reason: is required, and holds at most %d bytes of UTF-8", reasonBytes)
	}
	heads, err := findSource(ctx, client, decision.Sender, decision.Source)
	if err != nil {
		return nil, err
	}
	by, err := callerOf(ctx, client)
	var records []Record
	for i := 0; i < len(heads) && err == nil; i++ {
		record := recordOf(heads[i], decision.Action, by)
		record.Reason = decision.Reason
		err = commitRetrying(ctx, client, func() ([]parley.Op, error) { return decide(ctx, client, heads[i], &record) })
		records = append(records, record)
	}
	return records, err
}

func findSource(ctx context.Context, tables items.Tables, sender, name string) ([]items.Item[source], error) {
	all, err := listSources(ctx, tables, sender, "")
	if err != nil {
		return nil, err
	}
	var found []items.Item[source]
	var names, senders []string
	for _, head := range all {
		if names = append(names, head.Value.Name); head.Value.Name == name {
			found, senders = append(found, head), append(senders, head.Value.Sender)
		}
	}
	switch senders = slices.Compact(senders); {
	case len(found) == 0:
		slices.Sort(names)
		return nil, refuse.With(parley.ErrNotFound, "the audit has no source %s%s; it has %.500s",
			refuse.Quote(name), fromSender(sender), fmt.Sprintf("%q", slices.Compact(names)))
	case len(senders) > 1:
		return nil, refuse.Malformed("source %s is shipped by %.500s; give --sender", refuse.Quote(name), fmt.Sprintf("%q", senders))
	}
	return found, nil
}

func fromSender(sender string) string {
	if sender == "" {
		return ""
	}
	return " from " + refuse.Quote(sender)
}

func decide(ctx context.Context, tables items.Tables, head items.Item[source], record *Record) ([]parley.Op, error) {
	item, err := readControl(ctx, tables, head.ID)
	if err != nil {
		return nil, err
	}
	switch c := &item.Value; record.Action {
	case ActionHold:
		c.Hold, record.Detail = record.Reason, "retention deletes nothing of this source"
	case ActionRelease:
		if c.Hold == "" {
			return nil, refuse.With(parley.ErrWrongState, "source %s is not on hold", refuse.Quote(head.Value.Name))
		}
		c.Hold, record.Detail = "", "retention applies to this source again"
	default:
		if record.Detail, err = acknowledge(ctx, tables, head, c, record.Time); err != nil {
			return nil, err
		}
		if record.Action == ActionRetire {
			c.RetiredAt = head.Value.LastHeard
		}
	}
	recorded, err := journal(ctx, tables, *record)
	return append(recorded, controlItems.Put(&item)), err
}

// acknowledge covers exactly the troubles that it describes, so that one which comes up meanwhile is still shown.
func acknowledge(ctx context.Context, tables items.Tables, head items.Item[source], c *control, now time.Time) (string, error) {
	settings, err := ReadSettings(ctx, tables)
	if err != nil {
		return "", err
	}
	status, err := statusOf(ctx, tables, head, *c, now.Add(-settings.Silence()))
	if err != nil {
		return "", err
	}
	seen := &c.Acknowledged
	seen.Gaps, seen.Rejected = head.Value.Changes, head.Value.Rejected
	if status.Silent {
		seen.Silence = head.Value.LastHeard
	}
	seen.Missing, seen.Stopped = withEnds(seen.Missing, status.Missing), withEnds(seen.Stopped, status.Stopped)
	c.Damage, c.DamageDigest = "", false
	var described []string
	for _, trouble := range status.Troubles() {
		described = append(described, trouble.Text)
	}
	return cmp.Or(strings.Join(described, "; "), "nothing was flagged"), nil
}

// withEnds adds the last position of each stream's spans.
func withEnds(ends map[string]int64, spans []Missing) map[string]int64 {
	if ends == nil {
		ends = map[string]int64{}
	}
	for _, span := range spans {
		ends[idOf(span.Stream)] = span.To
	}
	return ends
}
