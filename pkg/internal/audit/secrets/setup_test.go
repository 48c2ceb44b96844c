package secrets_test

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

const card, email = "4111111111111111", "ann@example.com"

// event is a line for a table of shop.sales. An empty image is null.
func event(table, before, after string) string {
	op := "u"
	if before == "" {
		op, before = "c", "null"
	} else if after == "" {
		op, after = "d", "null"
	}
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"db":"shop","schema":"sales","table":%q,"ts_ms":1700000000000}}`+"\n",
		op, before, after, table)
}

// customers inserts one for each number from one to another.
func customers(from, to int) string {
	var text strings.Builder
	for id := from; id <= to; id++ {
		text.WriteString(event("customers", "", fmt.Sprintf(`{"id":%d,"card":%q}`, id, card)))
	}
	return text.String()
}

type rig struct {
	*audittest.Site
	t     *testing.T
	piped bool
}

func newRig(t *testing.T) rig { return rig{Site: audittest.New(t), t: t} }

func fromFileAndPipe(t *testing.T, test func(t *testing.T, r rig)) {
	t.Parallel()
	for name, piped := range map[string]bool{"file": false, "pipe": true} {
		t.Run(name, func(t *testing.T) { test(t, rig{audittest.New(t), t, piped}) })
	}
}

// options reads flags such as "exclude a.b,a.c" and "reship".
func (r rig) options(flags ...string) (options debezium.Options) {
	lists := map[string]*[]secrets.Name{
		"exclude": &options.Rules.Exclude, "hash": &options.Rules.Hash, "key": &options.Rules.Key,
		"lift": &options.Rules.Lift, "lift-key": &options.Rules.LiftKey, "allow-missing": &options.Rules.AllowMissing,
	}
	for _, flag := range flags {
		if name, list, _ := strings.Cut(flag, " "); name == "reship" {
			options.Again = true
		} else {
			*lists[name] = Must(secrets.ParseNames(list))(r.t)
		}
	}
	return options
}

func (r rig) try(text string, flags ...string) (debezium.Result, error) {
	var input io.Reader = strings.NewReader(text)
	if r.piped {
		input = io.MultiReader(input)
	}
	return debezium.Ship(r.t.Context(), r.Child.Shipper("shop"), input, r.options(flags...))
}

func (r rig) ship(text string, shipped int64, flags ...string) debezium.Result {
	r.t.Helper()
	result := Must(r.try(text, flags...))(r.t)
	Equal(r.t, result.Shipped, shipped, "changes shipped")
	return result
}

// refused returns the error's text.
func (r rig) refused(text string, shipped int64, flags ...string) string {
	r.t.Helper()
	result, err := r.try(text, flags...)
	if err == nil {
		r.t.Fatalf("%v was accepted", flags)
	}
	Equal(r.t, result.Shipped, shipped, "changes shipped before ", err)
	return err.Error()
}

var hashes = regexp.MustCompile(`"hmac:[0-9a-f]{64}"`)

// rows shows the master's rows with their keys, and each distinct hash as #1, #2 and so on.
func (r rig) rows() (rows []string) {
	r.Pass(time.Minute)
	var seen []string
	for _, row := range r.Rows(reading.Query{}) {
		text := strings.TrimSpace(fmt.Sprintf("%s>%s %s", row.Before, row.After, row.Key))
		rows = append(rows, hashes.ReplaceAllStringFunc(text, func(hash string) string {
			if !slices.Contains(seen, hash) {
				seen = append(seen, hash)
			}
			return fmt.Sprint("#", slices.Index(seen, hash)+1)
		}))
	}
	return rows
}

// recorded shows the master's ddl rows.
func (r rig) recorded() (details []string) {
	r.Pass(time.Minute)
	for _, row := range r.Rows(reading.Query{Ops: []audit.Op{audit.DDL}}) {
		var after struct{ Change, Detail string }
		Check(r.t, json.Unmarshal(row.After, &after))
		details = append(details, fmt.Sprintf("%s %s: %s", row.QualifiedTable(), after.Change, after.Detail))
	}
	return details
}
