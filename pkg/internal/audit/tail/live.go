package tail

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/ports/clock"
)

// errTruncated means that what has been read is no longer in the file.
var errTruncated = errors.New("the file was truncated")

// overlapBytes is how much each read takes in again. It shows a file that was truncated and has grown back since.
const overlapBytes = 8 << 10

// liveFile reads a file that grows. It ends once another has taken its name, and all has been read.
type liveFile struct {
	ctx      context.Context
	follower *follower
	file     *os.File
	// start is past the hole that truncation leaves for a writer that does not append.
	start, offset int64
	// head is the first bytes from start, and recent those before offset.
	head, recent, buffer []byte
	mark                 bookmark
	savedAt              time.Time
}

// Seek tells the offset, or goes back to the start.
func (l *liveFile) Seek(_ int64, whence int) (int64, error) {
	if whence == io.SeekStart {
		l.offset, l.recent = l.start, nil
	}
	return l.offset - l.start, nil
}

func (l *liveFile) Read(out []byte) (int, error) {
	for {
		// The writer goes on with the old file until it opens the new one, so that is looked for first.
		replaced := l.isReplaced()
		count, err := l.readOn(out)
		if count > 0 || err != nil {
			return count, err
		}
		if replaced {
			return 0, io.EOF
		}
		if err := (clock.System{}).Pause(l.ctx, l.follower.Poll); err != nil {
			return 0, err
		}
	}
}

func (l *liveFile) isReplaced() bool {
	named, namedErr := os.Stat(l.follower.Path)
	open, openErr := l.file.Stat()
	return namedErr == nil && openErr == nil && named.Size() > 0 && !os.SameFile(named, open)
}

// readOn returns nothing at the end of the file.
func (l *liveFile) readOn(out []byte) (int, error) {
	l.buffer = slices.Grow(l.buffer[:0], len(l.recent)+len(out))[:len(l.recent)+len(out)]
	count, err := l.file.ReadAt(l.buffer, l.offset-int64(len(l.recent)))
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	read, intact := bytes.CutPrefix(l.buffer[:count], l.recent)
	if l.head == nil && bytes.HasPrefix(read, []byte{0, 0}) {
		l.start += int64(len(read) - len(bytes.TrimLeft(read, "\x00")))
		l.offset = l.start
		return l.readOn(out)
	}
	known := l.head[min(l.offset-l.start, int64(len(l.head))):]
	both := min(len(known), len(read))
	if !intact || !bytes.Equal(known[:both], read[:both]) || len(read) == 0 && len(known) > 0 {
		return 0, errTruncated
	}
	if len(read) == 0 {
		return 0, nil
	}
	l.follower.grown.Store(true)
	l.head = append(l.head, read[both:min(len(read), both+headBytes-len(l.head))]...)
	l.offset, l.recent = l.offset+int64(len(read)), append(l.recent[:0], l.buffer[max(0, count-overlapBytes):count]...)
	return copy(out, read), l.keepBookmark()
}

// keepBookmark stores the file's bookmark before its first change is shipped, and then now and again.
func (l *liveFile) keepBookmark() error {
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	tellsMore := len(l.head) > l.mark.Bytes && len(l.head) >= min(2*l.mark.Bytes, headBytes)
	if l.mark.Modified = info.ModTime(); !tellsMore && time.Since(l.savedAt) < time.Minute {
		return nil
	}
	l.mark.Bytes, l.mark.Hash, l.savedAt = len(l.head), hashOf(l.head), time.Now()
	return l.follower.writeBookmark(l.ctx, l.mark)
}

// keepBookmarkBefore lets the file be known again once a bad line has been mended.
func (l *liveFile) keepBookmarkBefore(line int64) error {
	lines := bytes.SplitAfter(l.head, []byte("\n"))
	if line == 1 || line > int64(len(lines)) {
		return nil
	}
	good := bytes.Join(lines[:line-1], nil)
	return l.follower.writeBookmark(l.ctx, bookmark{len(good), hashOf(good), l.mark.Modified})
}
