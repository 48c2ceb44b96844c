package sim

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/inspect"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/parley"
)

// maxLargeMessages keeps a seed from spending its time on copying bytes.
const maxLargeMessages = 8

// apps are the applications on every instance. They use the broker as a careful client would.
type apps struct {
	world *world
	// sides are those of known that have not been ended.
	known   map[string]*side
	sides   []*side
	turns   []turn
	counter int
	// cleanedUp has the conversations of which a side told nobody that it went.
	cleanedUp map[string]bool
}

// side is a dialog that an application knows of.
type side struct {
	instance     *instance
	handle       string
	conversation string
	group        string
	// key is the stream of the key that the dialog carries, if it does.
	key       *stream
	initiator bool
}

type turn struct {
	instance *instance
	batch    parley.Batch
}

func (a *apps) unique() string {
	a.counter++
	return "m" + strconv.Itoa(a.counter)
}

// commit repeats a request under one idempotency key until its outcome is known, and holds the broker to that outcome.
func (a *apps) commit(in *instance, request parley.CommitRequest, onLanding func()) (result parley.CommitResult, err error) {
	w, key, landings := a.world, a.unique(), 0
	landed := func(writes []store.Write) {
		if !carriesOut(request, writes) {
			return
		}
		if landings++; landings > 1 {
			w.failf("commit %s was applied twice", key)
		}
		onLanding()
	}
	err = in.insist(func(ctx context.Context, p *process) (err error) {
		result, err = p.Commit(withLanding(ctx, landed), request, key)
		return err
	})
	if w.tracef("instance %d commits %s: %v", in.number, key, err); w.log != nil {
		shown, _ := json.Marshal(request)
		w.logf("  %s", withoutPadding(string(shown)))
	}
	if (err == nil) != (landings == 1) {
		w.failf("commit %s landed %d times and was answered with error %v", key, landings, err)
	}
	if err != nil {
		landings = 1 // a straggler must not land after a refusal
		expected := []error{parley.ErrLeaseLost, parley.ErrDialogEnded, parley.ErrNotFound, parley.ErrGroupLocked, parley.ErrUndelivered, parley.ErrWrongState}
		if !slices.ContainsFunc(expected, func(kind error) bool { return errors.Is(err, kind) }) {
			w.must(err)
		}
	}
	return result, err
}

// compose makes the next messages of a stream, and what notes them as sent.
func (a *apps) compose(s *stream) ([]parley.Message, func()) {
	var messages []parley.Message
	var labels []string
	for range 1 + a.world.random.IntN(3) {
		label, size := a.unique(), a.world.random.IntN(200)
		if a.world.largeBodies && a.world.marks["large message"] < maxLargeMessages && a.world.fault("large message", 3) {
			size = 300<<10 + a.world.random.IntN(1<<20)
		}
		if a.world.encryption {
			a.world.members.composedAt[label] = a.world.now
		}
		messages, labels = append(messages, parley.Text("", bodyOf(s.name, label, size))), append(labels, label)
	}
	return messages, func() { s.sent = append(s.sent, labels...) }
}

func (a *apps) act(in *instance) {
	w := a.world
	switch choice := w.random.IntN(100); {
	case choice < 6:
		a.begin(in)
	case choice < 22 && !w.restore:
		a.sendByKey(in)
	case choice < 40 && len(a.sides) > 0:
		a.send(pick(w, a.sides))
	case choice < 47 && len(a.sides) > 0 && !w.restore:
		a.end(pick(w, a.sides))
	case choice < 75:
		if a.receive(in, pick(w, []string{clientQueue, serverQueue, serverQueue})) && w.chance(0.6) {
			a.finishTurn(len(a.turns) - 1)
		}
	case len(a.turns) > 0:
		a.finishTurn(w.random.IntN(len(a.turns)))
	}
}

// pickServer chooses the far service of a dialog.
func (a *apps) pickServer(in *instance) string {
	if w := a.world; w.encryption {
		return serverOf(pick(w, []int{0, 0, 0, in.number}))
	}
	return serverOf(a.world.random.IntN(instanceCount))
}

func (a *apps) begin(in *instance) {
	w := a.world
	request := parley.BeginRequest{To: a.pickServer(in)}
	if w.chance(0.3) && !w.encryption {
		request.To = poolService
	}
	if w.chance(0.3) {
		request.Group = "shared"
	}
	if w.chance(0.15) && !w.restore {
		request.LifetimeSeconds = new(1 + w.random.IntN(600))
	}
	a.open(in, request)
}

// open begins a dialog and sends on it. It returns nil if the begin was refused.
func (a *apps) open(in *instance, request parley.BeginRequest) *side {
	request.From, request.Encryption = clientOf(in.number), new(a.world.encryption)
	result, err := a.commit(in, parley.CommitRequest{Ops: []parley.Op{{Begin: &request}}}, func() {})
	if err != nil {
		return nil
	}
	begun := a.know(in, result.Results[0].Handle, true)
	begun.conversation, begun.group = result.Results[0].ConversationID, result.Results[0].Group
	a.send(begun)
	return begun
}

func (a *apps) streamOf(s *side) *stream {
	out := a.world.ledger.stream(s.handle, s.instance)
	out.conversation = s.conversation
	return out
}

func (a *apps) send(s *side) {
	if s.key == nil || !s.initiator {
		messages, sent := a.compose(a.streamOf(s))
		_, _ = a.commit(s.instance, parley.CommitRequest{Ops: []parley.Op{{Send: &parley.SendRequest{Handle: s.handle, Messages: messages}}}}, sent)
	}
}

func (a *apps) sendByKey(in *instance) {
	to := a.pickServer(in)
	key := a.world.ledger.stream("key:"+clientOf(in.number)+">"+to, in)
	messages, sent := a.compose(key)
	request := &parley.SendRequest{From: clientOf(in.number), To: to, Key: "k", Encryption: new(a.world.encryption), Messages: messages}
	if result, err := a.commit(in, parley.CommitRequest{Ops: []parley.Op{{Send: request}}}, sent); err == nil {
		s := a.know(in, result.Results[0].Handle, true)
		s.key, s.group = key, result.Results[0].Group
	}
}

func (a *apps) know(in *instance, handle string, initiator bool) *side {
	name := addressOf(in.number) + handle
	if a.known[name] == nil {
		a.known[name] = &side{instance: in, handle: handle, initiator: initiator}
		a.sides = append(a.sides, a.known[name])
	}
	return a.known[name]
}

// end ends a side in one of the ways open to it. A key's initiator uses only those that lose nothing.
func (a *apps) end(s *side) {
	request := parley.EndRequest{Handle: s.handle}
	switch choice := a.world.random.IntN(10); {
	case choice < 4 || s.key != nil && (s.initiator || choice < 7):
		request.Drain = true
	case choice < 8:
	case choice < 9 || s.key != nil:
		request.Error = &parley.DialogError{Code: 1, Description: "no more"}
	default:
		request.Cleanup = true
	}
	a.commitEnd(s, request)
}

func (a *apps) commitEnd(s *side, request parley.EndRequest) {
	dropsKeyed := s.key != nil && !s.initiator && !request.Drain
	if dropsKeyed {
		// How many unread messages go is known only from the answer, and nothing may be consumed before it is counted.
		defer a.world.suspendFaults()()
		if s.instance.unseen != nil {
			return
		}
	}
	result, err := a.commit(s.instance, parley.CommitRequest{Ops: []parley.Op{{End: &request}}}, func() {
		a.cleanedUp[s.conversation] = a.cleanedUp[s.conversation] || request.Cleanup
		// A drain ends a dialog at once only if nothing has been sent on it.
		if !request.Drain || s.initiator && s.key == nil && len(a.streamOf(s).sent) == 0 {
			a.world.timers.ended(s)
		}
	})
	if err != nil {
		return
	}
	if successor := result.Results[0].Successor; successor != "" {
		a.world.mark("resend")
		next := a.know(s.instance, successor, true)
		next.key, next.group = s.key, s.group
	}
	if dropsKeyed {
		s.key.excused += a.unreadDropped(s)
	}
	if !request.Drain {
		a.sides = slices.DeleteFunc(a.sides, func(other *side) bool { return other == s })
	}
}

func (a *apps) unreadDropped(s *side) int {
	for _, event := range list(s.instance, inspect.Instance.Events, parley.Filter{Handle: s.handle, Kind: parley.EventDiscarded}) {
		if strings.Contains(event.Message, "unread") {
			return int(event.Count)
		}
	}
	return 0
}
