package console

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

func TestASearchUsesTheRouteWhereThereIsOne(t *testing.T) {
	site := audittest.New(t)
	row := []byte(`{"id":9007199254740993,"name":"a <b> & c"}`)
	Check(t, site.Child.Shipper("shop").Ship(t.Context(), audit.Stream{Name: "s"}, []audit.Change{
		{Position: 1, Table: "orders", Op: audit.Insert, After: row},
		{Position: 2, Table: "orders", Op: audit.Insert, After: []byte(`{"id":9007199254740993,"name":"d"}`)},
	}))
	site.Run()
	for _, hasRoute := range []bool{true, false} {
		var paths []string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if paths = append(paths, r.URL.Path); !hasRoute && r.URL.Path == "/v1/audit/changes" {
				api.WriteError(w, refuse.With(parley.ErrNotFound, "no such route"))
				return
			}
			site.Master.API().ServeHTTP(w, r)
		}))
		remote := Remote{Must(parley.NewClient(server.URL))(t)}
		found := Must(calls{remote}.changes(t.Context(), search{Table: "orders", Row: "id=9007199254740993, name=a <b> & c"}))(t)
		server.Close()
		Equal(t, len(found.Items), 1)
		Equal(t, found.Items[0].Fields, []field{{Name: "id", After: "9007199254740993"}, {Name: "name", After: `"a <b> & c"`}})
		Equal(t, []any{paths[0], slices.Contains(paths, "/v1/items")}, []any{"/v1/audit/changes", !hasRoute})
	}
}
