package httptransport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
)

// sendTo sends a frame over a connection in memory, and returns how long that took.
func sendTo(t *testing.T, size int, serve func(*http.Request, net.Conn)) (time.Duration, error) {
	near, far := net.Pipe()
	defer func() { _ = far.Close() }()
	go func() {
		if request, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
			serve(request, far)
		}
	}()
	sender := New(nil)
	defer sender.Close()
	pool := sender.client.Transport.(*http.Transport)
	pool.Proxy, pool.DialContext = nil, func(context.Context, string, string) (net.Conn, error) { return near, nil }
	began := time.Now()
	_, err := sender.Send(t.Context(), transport.Parcel{Address: "http://far.test", Frame: make([]byte, size)})
	return time.Since(began), err
}

func TestAnExchangeEndsOnlyForLackOfProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took, err := sendTo(t, 500_000, func(request *http.Request, connection net.Conn) {
			for ErrorOf(io.CopyN(io.Discard, request.Body, 4000)) == nil {
				time.Sleep(time.Second)
			}
			fmt.Fprint(connection, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		})
		Check(t, err)
		Equal(t, took, 125*time.Second)

		for size, patience := range map[int]time.Duration{800: 25100 * time.Millisecond, 80_000: 35 * time.Second} {
			took, err = sendTo(t, size, func(request *http.Request, _ net.Conn) { _, _ = io.Copy(io.Discard, request.Body) })
			Contains(t, fmt.Sprint(err), "no progress")
			Equal(t, []any{took, errors.Is(err, transport.ErrNotSent)}, []any{patience, false})
		}
	})
}
