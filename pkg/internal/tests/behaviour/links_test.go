package behaviour

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestALargeMessageResumesAfterARestartOfBothSides(t *testing.T) {
	OnEveryStore(t, func(t *testing.T, c *Cluster) {
		near, far := twoInstances(c)
		body := strings.Repeat("0123456789abcdef!", 100_000)
		near.Open(toOrders(body))
		c.Deliver(c.TakeFrames()[:3]...)
		c.Deliver(c.TakeFrames()...)
		near.Restart()
		far.Restart()
		c.Clock.Advance(5 * time.Second)
		c.Tick()
		rest := c.TakeFrames()
		Equal(t, len(rest), 1)
		c.Deliver(rest...)
		Equal(t, slices.Equal(Gist(far.Read("orders")), []string{body}), true)
	})
}

func TestALargeMessageStartsEarlierIfTheFarSideHasLostFragments(t *testing.T) {
	c := NewCluster(t, Memory)
	near, far := twoInstances(c)
	body := strings.Repeat("0123456789abcdef!", 100_000)
	near.Open(toOrders(body))
	frames := c.TakeFrames()
	// Fragments of this size are kept in blobs, and those are still there.
	c.Deliver(frames[0])
	earlier := far.Config.Store.(*memory.Store).Items()
	c.Deliver(frames[1:3]...)
	c.Deliver(c.TakeFrames()...)
	far.Config.Store = memory.Restore(earlier)
	far.Restart()
	c.Advance(5 * time.Second)
	Equal(t, slices.Equal(Gist(far.Read("orders")), []string{body}), true)
}

func TestDialogsThatWereHeldBackFollowACorrectedRoute(t *testing.T) {
	c := NewCluster(t, Memory)
	near, far := twoInstances(c)
	routeTo := func(address string) {
		Must(near.Apply("routes: [{name: orders, service: Orders, address: '"+address+"'}]", parley.ApplyOptions{}))(t)
	}
	c.Unreachable[AddressOf("typo")] = true
	routeTo(AddressOf("typo"))
	for range 20 {
		near.Open(toOrders("a"))
	}
	c.Settle()
	c.Advance(time.Minute)
	c.Advance(time.Minute)
	retries := map[time.Time]bool{}
	for _, row := range waiting(t, near) {
		Contains(t, row.Status, "cannot reach http://typo.test (9753)", "connection refused")
		retries[row.RetryAt.Truncate(time.Second)] = true
	}
	Equal(t, len(retries) > 1, true, "the retries are spread")
	routeTo(far.Config.Address)
	c.Settle()
	Equal(t, len(far.Read("orders")), 20)
}
