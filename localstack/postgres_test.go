package localstack

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/sagatest"
	"github.com/parleymq/parley/localstack/internal/rig"
)

// signing signs the calls that the saga's relays make through the test.
type signing struct{ aws.Config }

func (s signing) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	credentials, err := s.Credentials.Retrieve(request.Context())
	if err == nil && request.Body != nil {
		body, err = io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	if digest := sha256.Sum256(body); err == nil {
		err = v4.NewSigner().SignHTTP(request.Context(), credentials, request, hex.EncodeToString(digest[:]), "execute-api", s.Region, time.Now())
	}
	if err != nil {
		return nil, err
	}
	if s.HTTPClient == nil {
		return http.DefaultTransport.RoundTrip(request)
	}
	request.RequestURI = ""
	return s.HTTPClient.Do(request)
}

func TestTheSQLSagaOnTwoStacks(t *testing.T) {
	r := emulated(t)
	shop, bank := r.ownStack(t, nil), r.ownStack(t, nil)
	site := func(in *instance) *sagatest.Site {
		return &sagatest.Site{Client: in.Client, URL: in.url, Transport: signing{in.config}, Crash: in.Recycle}
	}
	saga := sagatest.StartSQL(t, filepath.Join(rig.Root(), "examples", "postgres-saga"), "20s", site(shop), site(bank))
	// The emulator serves one call at a time, and more orders at once would keep calls waiting past their leases.
	// So few must still run out of something.
	saga.Shop.DB().Do(`UPDATE stock SET available = 1 WHERE item = 'item 1'; UPDATE first_stock SET available = 1 WHERE item = 'item 1'`)
	saga.OrderUnderKills(15, 10)
	saga.Check()
	Contains(t, shop.cli(t, "", "postgres", "relay", saga.Shop.DSN, "--source", "shop", "--once"), "sent 0 messages")
}
