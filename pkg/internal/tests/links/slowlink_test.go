//go:build unix

package links

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
)

const packetBytes = 1460

// slowLink is a TCP relay. In each direction its connections share one rate, and each byte is delayed.
type slowLink struct {
	net.Listener
	up, down direction
	// open is false while the link refuses traffic.
	open atomic.Bool
}

// direction is one way of a link.
type direction struct {
	bytesPerSecond int
	delay          time.Duration

	mutex  sync.Mutex
	freeAt time.Time
}

func newSlowLink(b *testing.B, bytesPerSecond int, delay time.Duration) *slowLink {
	link := &slowLink{
		Listener: Must(net.Listen("tcp", "127.0.0.1:0"))(b),
		up:       direction{bytesPerSecond: bytesPerSecond, delay: delay}, down: direction{bytesPerSecond: bytesPerSecond, delay: delay},
	}
	b.Cleanup(func() { _ = link.Close() })
	return link
}

func (l *slowLink) relayTo(address string) {
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		if !l.open.Load() {
			_ = near.Close()
			continue
		}
		go func() {
			// TCP's handshake.
			time.Sleep(l.up.delay + l.down.delay)
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				return
			}
			go l.up.carry(far, near)
			l.down.carry(near, far)
		}()
	}
}

func (w *direction) carry(to, from net.Conn) {
	type packet struct {
		data    []byte
		arrives time.Time
	}
	// Its capacity is TCP's window, of 64 KiB.
	onTheWay := make(chan packet, 44)
	defer close(onTheWay)
	go func() {
		for each := range onTheWay {
			time.Sleep(time.Until(each.arrives))
			_, _ = to.Write(each.data) // a broken connection also ends the reading
		}
		_ = to.Close()
	}()
	for {
		data := make([]byte, packetBytes)
		count, err := from.Read(data)
		if err != nil {
			return
		}
		onTheWay <- packet{data[:count], w.reserve(count)}
	}
}

// reserve takes the link for a packet, and returns when that arrives.
func (w *direction) reserve(size int) time.Time {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.freeAt = time.Now().Add(max(0, time.Until(w.freeAt)) + time.Duration(size)*time.Second/time.Duration(w.bytesPerSecond))
	return w.freeAt.Add(w.delay)
}
