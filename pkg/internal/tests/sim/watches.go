package sim

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	watchQueue   = "watchers"
	watchService = "Watcher"
	watchedTable = "prices"
)

var watchedKeys = []string{`{"id":"tea"}`, `{"id":"jam"}`}

// watches sets watches and writes what they watch. It holds that each gives one message, and that none misses a write.
type watches struct {
	world  *world
	all    []*watch
	byText map[string]*watch
}

type watch struct {
	instance *instance
	// key is empty for the whole table.
	text, key string
	// handle is known once the call that set the watch has returned.
	handle    string
	timeoutAt time.Time
	// hit is set by a write that began after that.
	hit, fired bool
}

func (ws *watches) act(in *instance) {
	switch w := ws.world; w.random.IntN(3) {
	case 0:
		ws.set(in)
	case 1:
		ws.write(in, pick(w, watchedKeys))
	default:
		if w.apps.receive(in, watchQueue) {
			w.apps.finishTurn(len(w.apps.turns) - 1)
		}
	}
}

func (ws *watches) set(in *instance) {
	w := ws.world
	// The long timeout is never reached, so only a write can fire that watch.
	timeout := pick(w, []time.Duration{20 * time.Second, 100 * 24 * time.Hour, 100 * 24 * time.Hour})
	set := &watch{instance: in, text: w.apps.unique(), timeoutAt: w.now.Add(timeout)}
	op := &parley.WatchOp{
		Table: watchedTable, Service: watchService, Text: set.text, TimeoutSeconds: timeout.Seconds(), Group: pick(w, []string{"", "cache"}),
	}
	if w.chance(0.7) {
		set.key = pick(w, watchedKeys)
		op.Key = json.RawMessage(set.key)
	}
	result, err := w.apps.commit(in, parley.CommitRequest{Ops: []parley.Op{{Watch: op}}}, func() {
		ws.all, ws.byText[set.text] = append(ws.all, set), set
	})
	if err == nil {
		set.handle = result.Results[0].Handle
	}
}

func (ws *watches) write(in *instance, key string) {
	var covering []*watch
	for _, each := range ws.all {
		if each.instance == in && each.handle != "" && (each.key == "" || each.key == key) {
			covering = append(covering, each)
		}
	}
	item := strings.TrimSuffix(key, "}") + `,"price":"` + ws.world.apps.unique() + `"}`
	put := parley.Op{Put: &parley.PutOp{Table: watchedTable, Item: json.RawMessage(item)}}
	_, _ = ws.world.apps.commit(in, parley.CommitRequest{Ops: []parley.Op{put}}, func() {
		for _, each := range covering {
			each.hit = true
		}
	})
}

func (ws *watches) consume(message parley.Received) {
	w := ws.world
	var notification parley.QueryNotification
	w.must(json.Unmarshal(message.Body(), &notification))
	fired := ws.byText[notification.Text]
	switch timedOut := notification.Source == parley.WatchSourceTimeout; {
	case fired == nil || fired.fired:
		w.failf("watch %s has fired twice, or was never set", notification.Text)
	case timedOut && w.now.Add(2*processSkew).Before(fired.timeoutAt):
		w.failf("watch %s has timed out early", fired.text)
	case !timedOut && fired.key != "" && string(notification.Key) != fired.key:
		w.failf("watch %s of %s has fired for %s", fired.text, fired.key, notification.Key)
	}
	w.marks["watch fired by "+notification.Source]++
	fired.fired = true
}

// checkAllFired comes once all has been read. It then writes every item, which leaves no watch.
func (ws *watches) checkAllFired() {
	w := ws.world
	ws.checkNoneIsOwed()
	for _, in := range w.instances {
		for _, key := range watchedKeys {
			ws.write(in, key)
		}
	}
	w.drain()
	ws.checkNoneIsOwed()
}

func (ws *watches) checkNoneIsOwed() {
	for _, each := range ws.all {
		if each.fired || !each.hit && each.timeoutAt.After(ws.world.now) {
			continue
		}
		// A message that nobody has read for its keep_seconds is dropped on record.
		if len(list(each.instance, inspect.Instance.Events, parley.Filter{Handle: each.handle, Kind: parley.EventDiscarded})) == 0 {
			ws.world.failf("watch %s has missed a write or its timeout", each.text)
		}
	}
}
