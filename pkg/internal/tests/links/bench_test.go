//go:build unix

package links

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/pkg/parley"
)

func startHub(b *testing.B, flags ...string) *servertest.Server {
	hub := servertest.Start(b, "hub", flags...)
	Must(hub.Client.ApplyCatalog(b.Context(), []byte(`{"authority": true, "queues": [{"name": "q"}],
		"services": [{"name": "Hub", "queue": "q", "contracts": ["DEFAULT"], "send": ["members"]}],
		"routes": [{"name": "back", "address": "TRANSPORT"}]}`), parley.ApplyOptions{}))(b)
	return hub
}

func startMember(b *testing.B, name string, hub *servertest.Server) *servertest.Server {
	member := servertest.Start(b, name)
	Must(member.Client.ApplyCatalog(b.Context(), []byte(`{"queues": [{"name": "q"}], "services": [{"name": "Member", "queue": "q"}]}`),
		parley.ApplyOptions{}))(b)
	member.Must("join", hub.URL)
	return member
}

func text(size int) []parley.Message {
	return []parley.Message{parley.Text("", strings.Repeat("x", size))}
}

// consume takes one message, and returns its dialog's handle.
func consume(b *testing.B, at *servertest.Server) string {
	batch := Await(b, "a message", func() (parley.Batch, bool) {
		batch := Must(at.Client.Receive(b.Context(), parley.ReceiveRequest{Queue: "q", WaitSeconds: 20}))(b)
		return batch, batch.Lease != ""
	})
	Must(at.Client.Commit(b.Context(), parley.CommitRequest{Lease: batch.Lease}))(b)
	return batch.Messages[0].Handle
}

// BenchmarkSlowLink builds a backlog while the link is down. It reports the share of the link's rate that the bodies fill, from
// when the link comes back and an operator retries one dialog, until the last message is stored.
func BenchmarkSlowLink(b *testing.B) {
	const bytesPerSecond, delay = 1_000_000 / 8, 100 * time.Millisecond
	for _, backlog := range []struct{ dialogs, messages, bytes int }{{1, 1, 3_000_000}, {10, 1, 300_000}, {1, 1000, 2000}, {200, 1, 10_000}} {
		b.Run(fmt.Sprintf("dialogs=%d/messages=%d/bytes=%d", backlog.dialogs, backlog.messages, backlog.bytes), func(b *testing.B) {
			link := newSlowLink(b, bytesPerSecond, delay)
			hub := startHub(b, "--advertise", "http://"+link.Addr().String())
			go link.relayTo(strings.TrimPrefix(hub.URL, "http://"))
			member := startMember(b, "member", hub)
			var handle string
			for key := range backlog.dialogs {
				for range backlog.messages {
					request := parley.SendRequest{From: "Member", To: "Hub", Key: strconv.Itoa(key), Messages: text(backlog.bytes)}
					handle = Must(member.Client.Send(b.Context(), request))(b).Handle
				}
			}
			link.open.Store(true)
			began, count := time.Now(), backlog.dialogs*backlog.messages
			Must(member.Client.Retry(b.Context(), parley.RetryRequest{Handle: handle}))(b)
			Eventually(b, "the backlog arrives", func() bool {
				time.Sleep(100 * time.Millisecond)
				return int(Must(hub.Client.Queues(b.Context(), parley.Filter{Queue: "q"}))(b).Items[0].Messages) == count
			})
			b.ReportMetric(100*float64(count*backlog.bytes)/time.Since(began).Seconds()/bytesPerSecond, "%-of-link")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkHungPeer stops one member's process while 1,000 dialogs send to it. For 35 seconds, which include the first time-outs,
// it times messages to another member, from the start of the send until the message is consumed.
func BenchmarkHungPeer(b *testing.B) {
	hub := startHub(b)
	open := func(member *servertest.Server) string {
		Must(member.Client.Begin(b.Context(), parley.BeginRequest{From: "Member", To: "Hub", Messages: text(10)}))(b)
		return consume(b, hub)
	}
	send := func(handle string) {
		Must(hub.Client.Send(b.Context(), parley.SendRequest{Handle: handle, Messages: text(256)}))(b)
	}
	hung, healthy := startMember(b, "hung", hub), startMember(b, "healthy", hub)
	toHealthy, toHung := open(healthy), make([]string, 1000)
	for i := range toHung {
		toHung[i] = open(hung)
	}
	Check(b, syscall.Kill(hung.PID(), syscall.SIGSTOP))
	for _, handle := range toHung {
		send(handle)
	}
	var took []time.Duration
	for end := time.Now().Add(35 * time.Second); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		began := time.Now()
		send(toHealthy)
		consume(b, healthy)
		took = append(took, time.Since(began))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "slowest-ms")

	began := time.Now()
	Check(b, syscall.Kill(hung.PID(), syscall.SIGCONT))
	Eventually(b, "the hung member catches up", func() bool {
		return len(Must(hub.Client.Transmission(b.Context(), parley.Filter{Limit: 1}))(b).Items) == 0
	})
	b.ReportMetric(time.Since(began).Seconds(), "catch-up-s")
	b.ReportMetric(0, "ns/op")
}
