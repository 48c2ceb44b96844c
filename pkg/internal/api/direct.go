package api

import (
	"bytes"
	"cmp"
	"io"
	"net/http"

	"github.com/parleymq/parley/pkg/parley"
)

// OwnClient calls the handler within this process, with every right.
func OwnClient(handler http.Handler) (*parley.Client, error) {
	return parley.NewClient(parley.DefaultURL, parley.WithHTTPClient(&http.Client{Transport: Direct{AsAdmin(handler)}}))
}

// Direct is an http.RoundTripper that calls the handler within this process.
type Direct struct{ Handler http.Handler }

// RoundTrip implements http.RoundTripper.
func (d Direct) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := &bufferedAnswer{header: http.Header{}}
	d.Handler.ServeHTTP(answer, request)
	return &http.Response{StatusCode: cmp.Or(answer.status, http.StatusOK), Header: answer.header, Body: io.NopCloser(answer)}, nil
}

type bufferedAnswer struct {
	bytes.Buffer
	status int
	header http.Header
}

func (a *bufferedAnswer) Header() http.Header    { return a.header }
func (a *bufferedAnswer) WriteHeader(status int) { a.status = status }
