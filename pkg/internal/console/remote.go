package console

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/parley"
)

// Remote is an instance that is called over HTTP.
type Remote struct{ *parley.Client }

// SearchAudit calls GET /v1/audit/changes. The first release lacks that route and its IAM policy denies it,
// so then the same page is made here, of the table's items.
func (r Remote) SearchAudit(ctx context.Context, search reading.Search) (page reading.Page, err error) {
	text, err := r.AuditChanges(ctx, search.Values())
	if errors.Is(err, parley.ErrNotFound) || errors.Is(err, parley.ErrForbidden) {
		return search.Read(ctx, r)
	} else if err == nil {
		err = json.Unmarshal(text, &page)
	}
	return page, err
}
