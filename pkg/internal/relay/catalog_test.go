package relay_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/relay"
	"github.com/parleymq/parley/pkg/parley"
)

// catalogReads counts them, for an instance whose health is given.
type catalogReads struct {
	health string
	count  int
}

func (c *catalogReads) RoundTrip(request *http.Request) (*http.Response, error) {
	switch request.URL.Path {
	case "/v1/health":
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(c.health))}, nil
	case "/v1/catalog":
		c.count++
	}
	return http.DefaultTransport.RoundTrip(request)
}

func readsTheCatalogOfAMeteredInstanceLessOften(t *testing.T, r *rig) {
	r.options.Refresh = time.Nanosecond
	for health, want := range map[string]int{`{}`: 3, `{"metered": true}`: 1} {
		reads := &catalogReads{health: health}
		running := relay.New(Must(parley.NewClient(r.URL, parley.WithHTTPClient(&http.Client{Transport: reads})))(t), r.options)
		for range 3 {
			Must(running.Step(t.Context(), r.db.Conn))(t)
		}
		running.Stop()
		Equal(t, reads.count, want)
	}
}

func TestCatalog(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){"a metered instance's is read less often": readsTheCatalogOfAMeteredInstanceLessOften})
}
