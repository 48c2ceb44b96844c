package console

import (
	"context"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/kit/exactjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// largestWhole bounds a change that is asked for alone or downloaded, since the console can run in the master's own process.
const largestWhole = 32 << 20

type changes struct {
	Items    []change `json:"items"`
	NextPage string   `json:"next_page,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// changes is a page of GET /v1/audit/changes, with its values as text.
func (c calls) changes(ctx context.Context, asked search) (changes, error) {
	page, err := c.instance.SearchAudit(ctx, asked.parameters())
	shown := changes{Items: []change{}, NextPage: page.NextPage, Warnings: page.Warnings}
	for _, row := range page.Items {
		shown.Items = append(shown.Items, changeOf(row, inList))
	}
	return shown, err
}

type wholeChange struct {
	Change change `json:"change"`
	// Document is the row as parley audit query --json --decode prints it.
	Document string `json:"document"`
}

func (c calls) wholeChange(ctx context.Context, at place) (wholeChange, error) {
	if at.Ordinal < 1 || at.Source == "" {
		return wholeChange{}, refuse.Malformed("give source and ordinal")
	}
	query := reading.Query{
		Sender: at.Sender, Source: at.Source, FirstOrdinal: at.Ordinal, LastOrdinal: at.Ordinal, Ops: audit.Ops, LargestRow: largestWhole,
		Decode: true,
	}
	for row, err := range reading.NewReader(c.instance, query).Rows(ctx) {
		if err != nil {
			return wholeChange{}, err
		}
		if row.Unverified == at.Unverified {
			document, err := exactjson.Marshal(row)
			return wholeChange{changeOf(row, whole), string(document)}, err
		}
	}
	return wholeChange{}, refuse.With(parley.ErrNotFound, "the audit no longer has this change")
}

type sources struct {
	Sources []source `json:"sources"`
}

type source struct {
	audit.SourceStatus
	Troubles []trouble `json:"troubles"`
}

type trouble struct {
	Flag string `json:"flag"`
	Text string `json:"text"`
}

// sources says what parley audit lag says.
func (c calls) sources(ctx context.Context, _ struct{}) (sources, error) {
	settings, err := audit.ReadSettings(ctx, c.instance)
	if err != nil {
		return sources{}, err
	}
	statuses, err := audit.Lag(ctx, c.instance, time.Now().Add(-settings.Silence()))
	shown := sources{[]source{}}
	for _, status := range statuses {
		troubles := []trouble{}
		for _, found := range status.Troubles() {
			troubles = append(troubles, trouble(found))
		}
		shown.Sources = append(shown.Sources, source{status, troubles})
	}
	return shown, err
}
