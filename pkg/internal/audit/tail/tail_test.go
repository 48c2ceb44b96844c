package tail_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/tail"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// lines have no position, so only the following of the file keeps them from being stored twice.
func lines(numbers ...int) (text string) {
	for _, n := range numbers {
		text += fmt.Sprintf(`{"op":"c","after":{"n":%d},"source":{"table":"t","ts_ms":5}}`+"\n", n)
	}
	return text
}

type rig struct {
	*audittest.Site
	t       *testing.T
	path    string
	shipped atomic.Int64
	ended   chan error
	cancel  func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{Site: audittest.New(t), t: t, path: filepath.Join(t.TempDir(), "changes.jsonl")}
}

func (r *rig) start() {
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(r.t.Context())
	r.ended = make(chan error, 1)
	r.shipped.Store(0)
	go func() {
		r.ended <- tail.Run(ctx, r.Child.Client, tail.Options{
			ShipperOptions: audit.ShipperOptions{Source: "shop", Master: AddressOf("master"), Unencrypted: true},
			Path:           r.path, Poll: 2 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
			Progress: func(sofar debezium.Result) { r.shipped.Store(sofar.Shipped) },
		})
	}()
}

func (r *rig) await(shipped int64) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprint(shipped, " are shipped"), func() bool { return r.shipped.Load() >= shipped })
}

func (r *rig) stopAfter(shipped int64) {
	r.t.Helper()
	r.await(shipped)
	r.cancel()
	Check(r.t, <-r.ended)
}

func (r *rig) add(suffix, text string) {
	file := Must(os.OpenFile(r.path+suffix, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(r.t)
	defer file.Close()
	Must(file.WriteString(text))(r.t)
}

func (r *rig) expect(numbers string, gaps int64) {
	r.t.Helper()
	r.Pass(time.Minute)
	var got []string
	for _, row := range r.Rows(reading.Query{}) {
		got = append(got, strings.Trim(string(row.After), `{"n:}`))
	}
	Equal(r.t, strings.Join(got, " "), numbers)
	Equal(r.t, []any{r.Lag()[0].GapCount, len(r.Lag()[0].Missing)}, []any{gaps, 0})
}

func TestAFileIsFollowedAsItAppearsGrowsAndIsRenamed(t *testing.T) {
	r := newRig(t)
	r.start()
	r.add("", lines(1)+lines(2)[:20])
	r.await(1)
	r.add("", lines(2)[20:])
	Check(t, os.Rename(r.path, r.path+".1"))
	r.add("", "")
	r.await(2)
	r.add(".1", lines(3))
	r.add("", lines(4))
	r.stopAfter(4)
	r.add("", lines(5))
	r.start()
	r.stopAfter(1)
	r.expect("1 2 3 4 5", 0)
}

func TestWhatWasRotatedWhileNothingRanIsShippedInOrder(t *testing.T) {
	r := newRig(t)
	r.add(".9", lines(99))
	Check(t, os.Chtimes(r.path+".9", time.Time{}, time.Now().Add(-time.Hour)))
	r.add("", lines(1))
	r.start()
	r.stopAfter(1)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	Must(writer.Write([]byte(lines(1, 2))))(t)
	Check(t, writer.Close())
	r.add(".2.gz", packed.String())
	r.add(".1", lines(3))
	r.add(".of-another-database", lines(98))
	Check(t, os.WriteFile(r.path, []byte(lines(4)), 0o600))
	r.start()
	r.stopAfter(3)
	r.expect("1 2 3 4", 0)
}

func TestTruncationIsAGapUnlessThereIsACopy(t *testing.T) {
	r := newRig(t)
	r.add("", lines(1))
	r.start()
	r.await(1)
	r.add(".1", lines(1, 2))
	// To the follower this is a file that was truncated and has grown back between two looks.
	file := Must(os.OpenFile(r.path, os.O_WRONLY, 0))(t)
	defer file.Close()
	Must(file.WriteString(lines(3, 4)))(t)
	r.stopAfter(4)
	r.expect("1 2 3 4", 0)

	r.start()
	r.add("", lines(5))
	r.await(1)
	Check(t, file.Truncate(0))
	Must(file.WriteString(lines(6)))(t) // behind a hole
	r.stopAfter(2)
	r.expect("1 2 3 4 5 6", 1)
}

func TestABadLineStopsTheRunAndShowsInTheStatus(t *testing.T) {
	r := newRig(t)
	status := func() string {
		return fmt.Sprint(Must(r.Child.Client.Status(t.Context(), parley.StatusOptions{}))(t).Findings)
	}
	r.add("", lines(1)+"oops\n"+lines(2))
	r.start()
	Contains(t, fmt.Sprint(<-r.ended), "changes.jsonl: line 2: not valid JSON")
	Contains(t, status(), "line 2: not valid JSON")
	Equal(t, r.Lag()[0].Troubles()[0].Flag, "STOPPED")
	Check(t, os.WriteFile(r.path, []byte(lines(1, 2)), 0o600))
	r.start()
	r.stopAfter(1)
	r.expect("1 2", 0)
	Equal(t, []any{strings.Contains(status(), "line 2"), len(r.Lag()[0].Troubles())}, []any{false, 0})
}
