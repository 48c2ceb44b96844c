package reading

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// largestAlone is the most that a row which is asked for alone can hold, within what Lambda can return.
const largestAlone = 2 << 20

// Search is a query as the parameters of a URL.
type Search struct {
	Sender      string   `json:"sender"`
	Source      string   `json:"source"`
	Table       string   `json:"table"`
	Op          []string `json:"op"`
	Since       string   `json:"since"`
	Until       string   `json:"until"`
	Where       []string `json:"where"`
	Changed     string   `json:"changed"`
	User        string   `json:"user"`
	Transaction string   `json:"transaction"`
	Ordinal     int64    `json:"ordinal"`
	NewestFirst bool     `json:"newest_first"`
	Decode      bool     `json:"decode"`
	Limit       int      `json:"limit"`
	Page        string   `json:"page"`
}

// SearchParameters are the names of a Search's fields.
var SearchParameters = []string{
	"sender", "source", "table", "op", "since", "until", "where", "changed", "user", "transaction", "ordinal", "newest_first", "decode",
	"limit", "page",
}

// Values are the fields that are set.
func (s Search) Values() url.Values {
	values := url.Values{}
	for field, value := range reflect.ValueOf(s).Fields() {
		if list, isList := value.Interface().([]string); isList && len(list) > 0 {
			values[field.Tag.Get("json")] = list
		} else if !isList && !value.IsZero() {
			values.Set(field.Tag.Get("json"), fmt.Sprint(value.Interface()))
		}
	}
	return values
}

// Read answers the search.
func (s Search) Read(ctx context.Context, tables items.Tables) (Page, error) {
	query, err := s.Query()
	if err != nil {
		return Page{}, err
	}
	if s.Ordinal > 0 {
		query.LargestRow = largestAlone
	}
	return ReadPage(ctx, tables, query, s.Page, s.Limit)
}

// Query checks the search.
func (s Search) Query() (Query, error) {
	q := Query{
		Sender: s.Sender, Source: s.Source, Table: s.Table, Changed: image.Unquote(s.Changed), User: s.User, Transaction: s.Transaction,
		FirstOrdinal: s.Ordinal, LastOrdinal: s.Ordinal, NewestFirst: s.NewestFirst, Decode: s.Decode,
	}
	for name := range strings.FieldsFuncSeq(strings.Join(s.Op, ","), func(r rune) bool { return r == ',' }) {
		op := audit.Op(strings.ToLower(name))
		if q.Ops = append(q.Ops, op); !slices.Contains(audit.Ops, op) {
			return q, refuse.Malformed("op: %.40q is not one of %v", name, audit.Ops)
		}
	}
	var sinceErr, untilErr, whereErr error
	q.Since, sinceErr = searchTime("since", s.Since)
	q.Until, untilErr = searchTime("until", s.Until)
	switch q.Where, whereErr = image.ParseConditions(s.Where); {
	case whereErr != nil:
		return q, refuse.Malformed("where: %v", whereErr)
	case s.Ordinal < 0 || s.Ordinal > 0 && s.Source == "":
		return q, refuse.Malformed("ordinal: counts from 1, and needs a source")
	case !q.Until.IsZero() && q.Until.Before(q.Since):
		return q, refuse.Malformed("until: is earlier than since")
	case s.Ordinal > 0 && len(q.Ops) == 0:
		q.Ops = audit.Ops
	}
	return q, cmp.Or(sinceErr, untilErr)
}

func searchTime(field, text string) (time.Time, error) {
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		return moment, refuse.Malformed("%s: must be a time such as 2030-01-31T08:00:00Z", field)
	}
	return moment, nil
}
