package serverless

import (
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker"
)

func TestOnlyAGroupThatComesAloneIsNamed(t *testing.T) {
	var starts readerStarts
	group, now := broker.ReadyGroup{Queue: "orders", Group: "a"}, time.Unix(1_800_000_000, 0)
	var got []string
	for _, gap := range []int{0, 100, 100, 100, 100, 300} {
		now = now.Add(time.Duration(gap) * time.Millisecond)
		switch chosen, start := starts.choose(group, now); {
		case !start:
			got = append(got, "none")
		case chosen.Group == "":
			got = append(got, "index")
		default:
			got = append(got, "named")
		}
	}
	Equal(t, got, []string{"named", "index", "none", "none", "index", "named"})
}

func TestSeveralGroupsOfAQueueAreLeftToTheIndexAndAServedQueueWaits(t *testing.T) {
	w := newWakeups()
	done := w.whileServing("served")
	own, twice := broker.ReadyGroup{Queue: "served", Group: "a"}, broker.ReadyGroup{Queue: "one", Group: "a"}
	w.groupsReady([]broker.ReadyGroup{own, twice, twice, {Queue: "two", Group: "a"}, {Queue: "two", Group: "b"}, {Queue: "two", Group: "a"}})
	Equal(t, w.takeReady(), []broker.ReadyGroup{twice, {Queue: "two"}})
	held, _ := done()
	Equal(t, held, own)
	Equal(t, w.takeReady(), nil)
}
