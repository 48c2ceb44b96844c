package sim

import (
	"fmt"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/parley"
)

// ledger is the checker. It knows only what applications asked for and saw, and which of their commits landed.
type ledger struct {
	world   *world
	streams []*stream
	byName  map[string]*stream
	// holders has the latest lease granted on each group, and states the latest state written to it.
	holders map[string]string
	states  map[string]string
	// journaled counts each instance's commits that wrote to its journal table.
	journaled map[int]int
}

// stream is the messages that must arrive in order: one direction of a dialog, or all that is sent under one key.
type stream struct {
	name string
	// sent and consumed are the bodies' labels, in the order of their commits.
	sent, consumed []string
	// next is where in sent the next consumed message must be, unless up to excused of them were reported as dropped.
	next, excused int
	// conversation is empty for a key. Reader is the instance that consumes, once known.
	conversation   string
	writer, reader *instance
}

func newLedger(w *world) ledger {
	return ledger{world: w, byName: map[string]*stream{}, holders: map[string]string{}, states: map[string]string{}, journaled: map[int]int{}}
}

func (l *ledger) stream(name string, writer *instance) *stream {
	if l.byName[name] == nil {
		l.byName[name] = &stream{name: name, writer: writer}
		l.streams = append(l.streams, l.byName[name])
	}
	return l.byName[name]
}

// bodyPrefix is what gives a body away in a frame.
const bodyPrefix = "confidential "

// A body is the prefix, its stream's name, a label that is never used twice, and padding that depends on the label.
func bodyOf(stream, label string, padding int) string {
	return bodyPrefix + stream + "|" + label + "|" + strings.Repeat(label, padding/len(label))
}

// withoutPadding shortens the bodies in a JSON text.
func withoutPadding(text string) string {
	parts := strings.Split(text, `"`)
	for i, part := range parts {
		if body := strings.SplitN(part, "|", 3); len(body) == 3 {
			parts[i] = body[0] + "|" + body[1]
		}
	}
	return strings.Join(parts, `"`)
}

func (l *ledger) parse(message parley.Received) (*stream, string) {
	body := string(message.Body())
	parts := strings.SplitN(strings.TrimPrefix(body, bodyPrefix), "|", 3)
	if len(parts) != 3 || l.byName[parts[0]] == nil || bodyOf(parts[0], parts[1], len(parts[2])) != body {
		l.world.failf("a body is damaged: %.80q", body)
	}
	return l.byName[parts[0]], parts[1]
}

// consume holds the promise of exactly once and in order.
func (l *ledger) consume(in *instance, message parley.Received) {
	s, label := l.parse(message)
	if s.conversation != "" && s.reader != nil && s.reader != in {
		l.world.failf("%s was delivered to two brokers", s.name)
	}
	if l.world.encryption && s.writer != in {
		l.world.members.checkCrossing(s.writer, in, message, label)
	}
	s.reader, s.consumed = in, append(s.consumed, label)
	if l.world.restore {
		return
	}
	for s.next < len(s.sent) && s.sent[s.next] != label && s.excused > 0 {
		s.next, s.excused = s.next+1, s.excused-1
	}
	if s.next >= len(s.sent) || s.sent[s.next] != label {
		l.world.failf("%s: consumed %s out of turn; sent %v, consumed %v", s.name, label, s.sent, s.consumed)
	}
	s.next++
}

func groupName(in *instance, batch parley.Batch) string {
	return fmt.Sprint(in.number, "/", batch.Queue, "/", batch.Group)
}

func (l *ledger) grant(in *instance, batch parley.Batch) {
	group := groupName(in, batch)
	l.holders[group] = batch.Lease
	// State goes with a group's last dialog, so it may be missing, but it may never be old.
	if batch.State != nil && string(batch.State) != l.states[group] && !l.world.restore {
		l.world.failf("group %s has state %s, and %s was written last", group, batch.State, l.states[group])
	}
}

// commit holds the promise of one reader per group.
func (l *ledger) commit(in *instance, batch parley.Batch, state string) {
	group := groupName(in, batch)
	if l.holders[group] != batch.Lease {
		l.world.failf("a reader of group %s committed after its lease was taken over", group)
	}
	l.states[group] = state
	l.journaled[in.number]++
}

// checkNothingVanished holds, once all has drained, that each message was consumed or recorded as discarded,
// and that each commit's table write landed with it.
func (l *ledger) checkNothingVanished() {
	discarded := map[string]int{}
	for _, in := range l.world.instances {
		for _, event := range list(in, inspect.Instance.Events, parley.Filter{}) {
			l.world.logf("instance %d recorded %+v", in.number, event)
			if event.Kind == parley.EventDiscarded {
				discarded[event.ConversationID] += int(event.Count) - droppedTimers(event)
			}
		}
		if rows := len(list(in, inspect.Instance.Items, parley.Filter{Table: "journal"})); rows != l.journaled[in.number] {
			l.world.failf("instance %d has %d journal rows after %d commits", in.number, rows, l.journaled[in.number])
		}
	}
	for _, s := range l.streams {
		missing := len(s.sent) - s.next
		if s.conversation != "" {
			discarded[s.conversation] -= missing
		}
		if s.conversation == "" && missing != s.excused || discarded[s.conversation] < 0 {
			l.world.failf("%s: %d messages vanished; sent %v, consumed %v", s.name, missing, s.sent, s.consumed)
		}
	}
}
