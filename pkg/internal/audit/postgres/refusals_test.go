package postgres_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit/postgres"
	"github.com/parleymq/parley/pkg/parley"
)

// captureRefusing runs a capture whose commits are refused, with a code and nothing else, whenever refusal returns one.
func (r *rig) captureRefusing(refusal func(parley.CommitRequest) *parley.Error) (postgres.Result, error) {
	child := r.Child.API()
	front := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/v1/commit" {
			var commit parley.CommitRequest
			body := Must(io.ReadAll(request.Body))(r.t)
			Check(r.t, json.Unmarshal(body, &commit))
			if err := refusal(commit); err != nil {
				api.WriteError(w, err)
				return
			}
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
		child.ServeHTTP(w, request)
	})
	shipper, options := r.Child.Shipper("shop"), r.options
	through := parley.WithHTTPClient(&http.Client{Transport: api.Direct{Handler: front}})
	shipper.Client, options.Once = Must(parley.NewClient(parley.DefaultURL, through))(r.t), true
	return postgres.Run(r.t.Context(), shipper, options)
}

func blamesOnlyTheMessageAtFault(t *testing.T, r *rig) {
	Must(r.Child.Apply(shopCatalog, applyOptions))(t)
	r.options.Tables = nil
	r.expect()
	send := func(bodies ...string) {
		r.db.Do(`SELECT parley.send('//shop/Db', '//shop/Mail', 'k', body) FROM unnest($1::text[]) body`, bodies)
	}

	// The caller may not commit at all, or the bookmark's table is gone.
	send("a")
	for _, code := range []*parley.Error{parley.ErrForbidden, parley.ErrNotFound} {
		result, err := r.captureRefusing(func(parley.CommitRequest) *parley.Error { return code })
		Refused(t, err, code, 0)
		Equal(t, result, postgres.Result{})
	}

	// The right is granted just after the first refusal.
	commits := 0
	Equal(t, Must(r.captureRefusing(func(parley.CommitRequest) *parley.Error {
		if commits++; commits == 1 {
			return parley.ErrForbidden
		}
		return nil
	}))(t), postgres.Result{Messages: 1})

	send("b", "forbidden", "c")
	Equal(t, Must(r.captureRefusing(func(commit parley.CommitRequest) *parley.Error {
		for _, op := range commit.Ops {
			if op.Send != nil && string(op.Send.Messages[0].Body()) == "forbidden" {
				return parley.ErrForbidden
			}
		}
		return nil
	}))(t), postgres.Result{Messages: 1, Refused: 2})
	r.Child.Expect("mail", "a", "b")
	Equal(t, r.db.Texts(`SELECT body FROM parley.refused ORDER BY id`), []string{"forbidden", "c"})
}
