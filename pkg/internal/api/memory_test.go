package api_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/kit/inflight"
	"github.com/parleymq/parley/pkg/parley"
)

// pipes is a network in memory, on which synctest can let time pass.
type pipes struct {
	net.Listener
	accepted chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	if connection, open := <-p.accepted; open {
		return connection, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p.accepted); return nil }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.accepted <- far
	return near, nil
}

// limited serves sends with the function, behind the limit on memory.
func limited(t *testing.T, send func(context.Context, parley.SendRequest) (string, error)) pipes {
	network := pipes{accepted: make(chan net.Conn)}
	route := api.Post("/v1/send", func(ctx context.Context, request parley.SendRequest) (parley.Sent, error) {
		answer, err := send(ctx, request)
		return parley.Sent{Handle: answer}, err
	})
	server := &http.Server{Handler: api.LimitMemory(api.NewHandler([]api.Route{route}, nil))}
	go func() { _ = server.Serve(network) }()
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(time.Minute) // net/http lingers before it closes a connection
	})
	return network
}

func (p pipes) send(t *testing.T, bytes int, retryFor time.Duration) error {
	transport := &http.Transport{DialContext: p.dial}
	defer transport.CloseIdleConnections()
	client, err := parley.NewClient("http://parley.test", parley.WithHTTPClient(&http.Client{Transport: transport}), parley.WithRetryFor(retryFor))
	if err == nil {
		_, err = client.Send(t.Context(), parley.SendRequest{Messages: []parley.Message{parley.Text("", strings.Repeat("x", bytes))}})
	}
	return err
}

// stall sends the start of a request and no more.
func (p pipes) stall(t *testing.T, length, start string) {
	connection, _ := p.dial(t.Context(), "", "")
	t.Cleanup(func() { _ = connection.Close() })
	go func() {
		_, _ = io.WriteString(connection, "POST /v1/send HTTP/1.1\r\nHost: parley.test\r\nContent-Length: "+length+"\r\n\r\n"+start)
	}()
}

func TestLargeRequestsTakeTurnsAndTheClientRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		finish := make(chan struct{})
		network := limited(t, func(_ context.Context, request parley.SendRequest) (string, error) {
			if len(*request.Messages[0].Text) > 1<<20 {
				running.Add(1)
				<-finish
			}
			return "", nil
		})
		var senders sync.WaitGroup
		for range 7 {
			senders.Go(func() {
				if err := network.send(t, 4<<20, time.Minute); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		Check(t, network.send(t, 100, 0))
		Check(t, network.send(t, 500<<10, 0))
		Refused(t, network.send(t, 4<<20, 0), parley.ErrBusy, 0, "too many large calls")
		time.Sleep(5 * time.Second)
		Equal(t, running.Load(), 5)
		close(finish)
		senders.Wait()
		Equal(t, running.Load(), 7)
	})
}

func TestClientsThatStopSendingKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := limited(t, func(context.Context, parley.SendRequest) (string, error) { return "", nil })
		for range 300 {
			network.stall(t, "5700000", "{")
		}
		for range 20 {
			network.stall(t, "5700000", strings.Repeat(" ", 100<<10))
		}
		synctest.Wait()
		Check(t, network.send(t, 4<<20, 0))

		// These fill the room for arriving bodies, until they have been silent for too long.
		for range 18 {
			network.stall(t, "5700000", strings.Repeat(" ", 3<<20))
			time.Sleep(600 * time.Millisecond)
		}
		Refused(t, network.send(t, 4<<20, 0), parley.ErrBusy, 0)
		Check(t, network.send(t, 4<<20, 30*time.Second))
	})
}

func TestACallThatWaitsForMessagesHoldsNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waiting atomic.Int32
		network := limited(t, func(ctx context.Context, _ parley.SendRequest) (string, error) {
			inflight.Waiting(ctx)
			waiting.Add(1)
			<-t.Context().Done()
			return "", nil
		})
		for range 12 {
			go func() { _ = network.send(t, 1000<<10, 0) }()
		}
		synctest.Wait()
		Equal(t, waiting.Load(), 12)
	})
}

func TestLargeAnswersTakeTurnsAndOnesThatAreNotReadEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loaded atomic.Int32
		answer := strings.Repeat("x", 5<<20)
		network := limited(t, func(ctx context.Context, _ parley.SendRequest) (string, error) {
			err := inflight.Loading(ctx, len(answer))
			if err == nil {
				loaded.Add(1)
			}
			return answer, err
		})
		for range 30 {
			network.stall(t, "2", "{}")
		}
		synctest.Wait()
		Equal(t, loaded.Load(), 12+6, "those that are being written, and those that wait for that")
		Refused(t, network.send(t, 1, 0), parley.ErrBusy, 0)
		Check(t, network.send(t, 1, 30*time.Second))
	})
}

func TestARequestWithTooManyValuesIsRefusedUndecoded(t *testing.T) {
	var request parley.SendRequest
	err := api.DecodeJSON([]byte(`{"messages": [`+strings.Repeat("{},", 100_000)+`{}]}`), &request)
	Refused(t, err, parley.ErrTooLarge, 0, "messages: passes the limit of 5000 list elements")
	Equal(t, request.Messages, nil)
}
