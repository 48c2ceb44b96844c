package flow_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/google/uuid"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/broker/link/flow"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
)

type work flow.Demand

func (w work) Demand() flow.Demand { return flow.Demand(w) }

func (work) Merge(later work) work { return later }

type rig struct {
	*flow.Scheduler[work]
	clock *clock.Manual
	wakes int
}

func newRig() *rig {
	r := &rig{clock: clock.NewManual(time.Unix(1e9, 0))}
	r.Scheduler = flow.New[work](r.clock.Now, func() { r.wakes++ })
	return r
}

func (r *rig) add(count int, each work) (last uuid.UUID) {
	for range count {
		each.Dialog = uuid.New()
		r.Add(each)
	}
	return each.Dialog
}

func (r *rig) takeAll() (turns []*flow.Turn[work]) {
	for turn := r.Take(); turn != nil; turn = r.Take() {
		turns = append(turns, turn)
	}
	for _, turn := range turns {
		turn.Leaving()
	}
	return turns
}

// round sends all that may leave, and returns how many frames that was. They are answered after a while, or fail.
func (r *rig) round(took time.Duration, failure error) int {
	turns := r.takeAll()
	r.clock.Advance(took)
	for _, turn := range turns {
		if failure == nil {
			turn.Answered()
		} else {
			turn.Failed(failure)
		}
		turn.End()
	}
	return len(turns)
}

func TestTheWindowFollowsTheLink(t *testing.T) {
	r := newRig()
	r.add(1000, work{FrameBytes: 500_000})
	var frames []int
	for range 8 {
		frames = append(frames, r.round(time.Millisecond, nil))
	}
	Equal(t, frames, []int{1, 2, 4, 8, 16, 17, 17, 17})
	r.round(17*time.Second, nil)
	Equal(t, r.round(2*time.Second, nil), 2, "a frame now takes a second")
	r.round(time.Second, io.EOF)
	Equal(t, r.round(time.Minute, nil), 1)
	Equal(t, r.round(time.Minute, nil), 1, "one frame leaves, however slow the link")
}

func TestAFullWindowHoldsUpNoOtherPeer(t *testing.T) {
	r := newRig()
	waits := r.add(1000, work{Peer: "hung"})
	Equal(t, len(r.takeAll()), 16)
	r.wakes = 0
	r.add(1, work{Peer: "hung"})
	Equal(t, r.wakes, 0)
	r.add(1, work{Peer: "well"})
	Equal(t, []any{r.wakes, r.Take().Work.Peer, r.Progressing(waits)}, []any{1, "well", false})
}

func TestADialogHasOneTurnAtATime(t *testing.T) {
	r := newRig()
	dialog := r.add(1, work{})
	first := r.Take()
	r.Add(work{Dialog: dialog, FrameBytes: 1})
	r.Add(work{Dialog: dialog, FrameBytes: 2, Peer: "moved"})
	Equal(t, len(r.takeAll()), 0)
	first.End()
	second := r.takeAll()
	Equal(t, []int{len(second), second[0].Work.FrameBytes}, []int{1, 2})
}

func TestAPeerThatIsDownIsProbedAndItsDialogsResume(t *testing.T) {
	r := newRig()
	r.add(100, work{Repeat: true})
	Equal(t, []int{r.round(0, io.EOF), r.round(0, io.EOF), r.round(0, io.EOF)}, []int{16, 1, 1})
	r.add(1, work{Repeat: true})
	refused := 0
	for turn := r.Take(); turn != nil; turn = r.Take() {
		Equal(t, errors.Is(turn.Refusal, io.EOF), true)
		Equal(t, turn.End(), nil)
		refused++
	}
	Equal(t, refused, 83)

	r.add(1, work{})
	Equal(t, r.round(0, io.EOF), 1, "new work need not wait for the pause")
	r.clock.Advance(time.Second)
	r.add(3, work{Repeat: true, FrameBytes: 1000})
	small := r.add(1, work{Repeat: true})
	probes := r.takeAll()
	Equal(t, []any{len(probes), probes[0].Work.Dialog, probes[0].Refusal}, []any{1, small, nil})
	probes[0].Answered()
	Equal(t, len(probes[0].End()), refused)
	Equal(t, len(r.takeAll()), 3)
}
