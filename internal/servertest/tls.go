package servertest

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/parleymq/parley/internal/check"
)

// TLSFiles saves the certificate and key of the standard library's test servers, which are for loopback.
func TLSFiles(t testing.TB) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	save := func(kind string, contents []byte) string {
		path := filepath.Join(t.TempDir(), "tls.pem")
		Check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: contents}), 0o600))
		return path
	}
	pair := server.TLS.Certificates[0]
	return save("CERTIFICATE", pair.Certificate[0]), save("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))(t))
}
