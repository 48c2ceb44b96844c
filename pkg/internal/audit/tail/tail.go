// Package tail ships a file of change events as it grows, through rotation, truncation and restarts.
package tail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/parley"
)

// Options say what to follow, and as what to ship it.
type Options struct {
	audit.ShipperOptions
	// Path names the file. It need not exist yet.
	Path string
	// Rules change those that the child keeps for the source.
	Rules secrets.Request
	// Again also sends what was shipped before, for a master that has lost it.
	Again bool
	// Poll is the pause at the end of the file. The default is 100 ms.
	Poll time.Duration
	// ReportEvery is how often the master is told that the file has grown. The default is a minute.
	ReportEvery time.Duration
	Logger      *slog.Logger
	// Progress is called with the counts so far after each batch, and at the end.
	Progress func(debezium.Result)
	// Problem is called with the cause while the file is missing, and with nil once it is being followed.
	Problem func(cause error)
}

type follower struct {
	Options
	shipper *audit.Shipper
	source  *debezium.Source
	grown   atomic.Bool
}

// Run follows the file until the context ends, and then returns nil. It outlasts a restart of the child, and stops at an
// event that it cannot read.
func Run(ctx context.Context, client *parley.Client, options Options) (err error) {
	f := &follower{Options: options}
	f.Logger, f.Poll = cmp.Or(f.Logger, slog.Default()).With("source", f.Source), cmp.Or(f.Poll, 100*time.Millisecond)
	if f.Problem == nil {
		f.Problem = func(error) {}
	}
	if f.Path, err = filepath.Abs(f.Path); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Dir(f.Path)); err != nil {
		return err
	}
	shipper, err := audit.OpenShipper(ctx, client, f.ShipperOptions)
	if err != nil {
		return err
	}
	// A file that nobody writes to must not keep its source looking healthy.
	alive := func() bool { return f.grown.Swap(false) }
	f.shipper = shipper.Patient()
	var clearRefusal sync.Once
	progress := func(sofar debezium.Result) {
		if sofar.Shipped > 0 {
			clearRefusal.Do(func() { f.show(ctx, nil) })
		}
		if f.Progress != nil && sofar.Compared == 0 {
			f.Progress(sofar)
		}
	}
	if f.source, err = debezium.Open(ctx, shipper, debezium.Options{
		Rules: f.Rules, Again: f.Again, ReportEvery: f.ReportEvery, Progress: progress, Alive: alive,
	}); err != nil {
		return err
	}
	err = f.source.Close(ctx, f.follow(ctx))
	if progress(f.source.Result()); ctx.Err() != nil {
		return nil
	}
	if !errors.Is(err, secrets.ErrChanged) {
		f.show(ctx, err)
	}
	return err
}

func (f *follower) show(ctx context.Context, cause error) {
	if err := f.source.ShowRefusal(ctx, cause); err != nil && ctx.Err() == nil {
		f.Logger.Warn("cannot update the child's status", "error", err)
	}
}

// ending is how the reading of a file ended.
type ending int

const (
	// interrupted is by the end of an earlier run.
	interrupted ending = iota
	truncated
	// drained is at its end, after another file had taken its name.
	drained
)

func (f *follower) follow(ctx context.Context) error {
	last, err := f.readBookmark(ctx)
	for ended := interrupted; err == nil; {
		var file *os.File
		if file, err = f.open(ctx); err != nil {
			break
		}
		if err = f.catchUp(ctx, file, last, ended); err == nil {
			last, ended, err = f.shipLive(ctx, file)
		}
		file.Close()
	}
	return err
}

// open waits for the file.
func (f *follower) open(ctx context.Context) (*os.File, error) {
	for waited := false; ; waited = true {
		info, err := os.Stat(f.Path)
		if err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is no regular file, so it cannot be followed; give a pipe as standard input", f.Path)
		}
		var file *os.File
		if err == nil {
			file, err = os.Open(f.Path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
		if !waited {
			f.Logger.Warn("waiting for the file to be created", "file", f.Path)
			f.Problem(err)
		}
		if err := (clock.System{}).Pause(ctx, f.Poll); err != nil {
			return nil, err
		}
	}
}

// shipLive ships the file until it is replaced or truncated.
func (f *follower) shipLive(ctx context.Context, file *os.File) (bookmark, ending, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	live := &liveFile{ctx: reading, follower: f, file: file}
	f.Logger.Info("following", "file", f.Path)
	f.Problem(nil)
	switch err := f.source.ShipPart(ctx, live); {
	case err == nil:
		return live.mark, drained, nil
	case errors.Is(err, errTruncated):
		return live.mark, truncated, nil
	default:
		if bad, ok := errors.AsType[*changefile.LineError](err); ok && ctx.Err() == nil {
			err = errors.Join(err, live.keepBookmarkBefore(bad.Line))
		}
		return bookmark{}, interrupted, fmt.Errorf("%s: %w", f.Path, err)
	}
}
