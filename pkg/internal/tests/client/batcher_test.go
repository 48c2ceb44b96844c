package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// untilFull is a linger that no test waits out.
const untilFull = time.Hour

func countingClient(t *testing.T) (*parley.Client, *Node, *atomic.Int64) {
	t.Helper()
	calls := new(atomic.Int64)
	client, node := clientThrough(t, func(_ int64, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		calls.Add(1)
		serve(w)
	})
	return client, node, calls
}

func keyed(key string, messages ...parley.Message) parley.SendRequest {
	return parley.SendRequest{From: "Client", To: "Server", Key: key, Messages: messages}
}

// drain consumes the server's queue, and returns the applications' messages by key.
func drain(t *testing.T, client *parley.Client) map[string][]parley.Received {
	t.Helper()
	all := map[string][]parley.Received{}
	for {
		batch := Must(client.Receive(t.Context(), parley.ReceiveRequest{Queue: "server", Max: limits.MessagesPerCall}))(t)
		if batch.Lease == "" {
			return all
		}
		for _, message := range batch.Messages {
			if message.Kind == parley.KindMessage {
				all[message.Key] = append(all[message.Key], message)
			}
		}
		Must(client.Commit(t.Context(), parley.CommitRequest{Lease: batch.Lease}))(t)
	}
}

func TestAddedSendsShareCallsAndKeepTheirOrder(t *testing.T) {
	for _, load := range []struct{ sends, keys, bytes, calls int }{
		{2500, 1, 0, 3}, {300, 3, 0, 1}, {40, 40, 0, 3}, {8, 1, 400 << 10, 4}, {2, 1, 2 << 20, 2},
	} {
		t.Run(fmt.Sprintf("%+v", load), func(t *testing.T) {
			client, _, calls := countingClient(t)
			batcher, want := client.NewBatcher(untilFull), map[string][]string{}
			var buffer []byte
			for i := range load.sends {
				key := strconv.Itoa(i % load.keys)
				buffer = fmt.Appendf(buffer[:0], "%d%s", i, strings.Repeat(".", load.bytes))
				want[key] = append(want[key], string(buffer))
				Check(t, batcher.Add(t.Context(), keyed(key, parley.Bytes("", buffer))))
			}
			Equal(t, Must(batcher.Flush(t.Context()))(t), load.sends)
			Equal(t, int(calls.Load()), load.calls)
			got := map[string][]string{}
			for key, messages := range drain(t, client) {
				for _, message := range messages {
					got[key] = append(got[key], string(message.Body()))
				}
			}
			Equal(t, got, want)
		})
	}
}

func TestEachSendOfASharedCallGetsItsOwnOutcome(t *testing.T) {
	client, _, calls := countingClient(t)
	const senders, each, bad = 100, limits.MessagesPerCall / 100, 37
	batcher := client.NewBatcher(untilFull)
	results, failures := make([]parley.SendResult, senders), make([]error, senders)
	var sending sync.WaitGroup
	for i := range senders {
		request := keyed(strconv.Itoa(i / 40))
		for range each {
			request.Messages = append(request.Messages, parley.Text("", strconv.Itoa(i)))
		}
		if i == bad {
			request.Messages[3].Type = "Unknown"
		}
		sending.Go(func() { results[i], failures[i] = batcher.Send(t.Context(), request) })
	}
	sending.Wait()
	if calls.Load() > 15 {
		t.Errorf("finding one refused send took %d calls", calls.Load())
	}
	if err := failures[bad]; !errors.Is(err, parley.ErrNotFound) || !strings.HasPrefix(err.Error(), "messages[3]") {
		t.Errorf("the refused send got %v", err)
	}
	got := drain(t, client)
	Equal(t, len(got["0"])+len(got["1"])+len(got["2"]), (senders-1)*each)
	for i, result := range results {
		if i != bad {
			Check(t, failures[i])
			Equal(t, Gist(got[strconv.Itoa(i/40)][result.FirstSequence:][:each]), strings.Fields(strings.Repeat(strconv.Itoa(i)+" ", each)))
		}
	}
}

func TestALoneSendLeavesAfterTheLinger(t *testing.T) {
	client, _, _ := countingClient(t)
	for i, linger := range []time.Duration{-1, 0, time.Millisecond} {
		Equal(t, Must(client.NewBatcher(linger).Send(t.Context(), keyed("k", Texts("one")...)))(t).FirstSequence, int64(i))
	}
}

func TestNothingAddedAfterAFailedSendIsStored(t *testing.T) {
	for name, bad := range map[string]parley.SendRequest{
		"wrong type": keyed("k", parley.Text("Unknown", "x")),
		"no message": keyed("k"),
		"no dialog":  {Handle: "gone", Messages: Texts("x")},
	} {
		t.Run(name, func(t *testing.T) {
			client, _, _ := countingClient(t)
			batcher := client.NewBatcher(untilFull)
			for _, request := range []parley.SendRequest{keyed("k", Texts("a")...), keyed("k", Texts("b")...), bad, keyed("k", Texts("c")...)} {
				Check(t, batcher.Add(t.Context(), request))
			}
			_, want := client.Send(t.Context(), bad)
			stored, err := batcher.Flush(t.Context())
			Equal(t, stored, 2)
			Equal(t, fmt.Sprint(err), want.Error())
			Equal(t, fmt.Sprint(batcher.Add(t.Context(), keyed("k", Texts("d")...))), want.Error())
			Equal(t, Gist(drain(t, client)["k"]), []string{"a", "b"})
		})
	}
}

func TestLastEndsAKeysDialogWithinASharedCall(t *testing.T) {
	client, _, _ := countingClient(t)
	batcher, last := client.NewBatcher(untilFull), keyed("k", Texts("b")...)
	last.Last = true
	for _, request := range []parley.SendRequest{keyed("k", Texts("a")...), last, keyed("k", Texts("c")...)} {
		Check(t, batcher.Add(t.Context(), request))
	}
	Must(batcher.Flush(t.Context()))(t)
	got := drain(t, client)["k"]
	Equal(t, Gist(got), []string{"a", "b", "c"})
	Equal(t, []bool{got[0].Handle == got[1].Handle, got[1].Handle == got[2].Handle}, []bool{true, false})
}

func TestASharedCallWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	for repeat, want := range map[int]error{http.StatusOK: nil, http.StatusForbidden: parley.ErrUnavailable} {
		client, _ := clientThrough(t, func(call int64, w http.ResponseWriter, serve func(http.ResponseWriter)) {
			switch {
			case call == 1:
				serve(httptest.NewRecorder())
				http.Error(w, "a gateway gave up", http.StatusGatewayTimeout)
			case call == 2 && repeat != http.StatusOK:
				http.Error(w, "the credentials have expired", repeat)
			default:
				serve(w)
			}
		})
		batcher := client.NewBatcher(untilFull)
		for _, text := range []string{"a", "b"} {
			Check(t, batcher.Add(t.Context(), keyed("k", Texts(text)...)))
		}
		if _, err := batcher.Flush(t.Context()); !errors.Is(err, want) {
			t.Errorf("after a repeat with status %d, Flush returned %v", repeat, err)
		}
		Equal(t, Gist(drain(t, client)["k"]), []string{"a", "b"})
	}
}

func TestAddWaitsWhileTwoCallsAreFull(t *testing.T) {
	release := make(chan struct{})
	client, _ := clientThrough(t, func(_ int64, w http.ResponseWriter, serve func(http.ResponseWriter)) {
		<-release
		serve(w)
	})
	batcher, full := client.NewBatcher(0), keyed("k", make([]parley.Message, limits.MessagesPerCall)...)
	Check(t, errors.Join(batcher.Add(t.Context(), full), batcher.Add(t.Context(), full)))
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	addErr := batcher.Add(brief, full)
	stored, flushErr := batcher.Flush(brief)
	if close(release); !errors.Is(addErr, context.DeadlineExceeded) || !errors.Is(flushErr, context.DeadlineExceeded) || stored != 0 {
		t.Fatalf("Add returned %v, and Flush %d and %v", addErr, stored, flushErr)
	}
	Equal(t, Must(batcher.Flush(t.Context()))(t), 2)
	Equal(t, len(drain(t, client)["k"]), 2*limits.MessagesPerCall)
}
