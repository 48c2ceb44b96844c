package tail

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/parley"
)

// headBytes reaches past the schema that the first events of two files can have in common.
const headBytes = 256 << 10

// bookmark names the file that was being followed by its first bytes, which stay as it is renamed, copied and compressed.
type bookmark struct {
	Bytes int    `json:"bytes"`
	Hash  string `json:"hash"`
	// Modified is when it was last written, as far as was seen.
	Modified time.Time `json:"modified"`
}

const bookmarks items.Table[bookmark] = audit.ShippedTable

func hashOf(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

func (f *follower) bookmarkKey() items.Key {
	return items.Key{Part: f.shipper.Part("followed"), ID: hashOf([]byte(f.Path))}
}

func (f *follower) readBookmark(ctx context.Context) (bookmark, error) {
	item, err := bookmarks.Get(ctx, f.shipper.Client, f.bookmarkKey())
	return item.Value, err
}

func (f *follower) writeBookmark(ctx context.Context, mark bookmark) error {
	_, err := f.shipper.Client.Commit(ctx, parley.CommitRequest{Ops: []parley.Op{bookmarks.Set(f.bookmarkKey(), mark)}})
	return err
}

// matches is false for a file that cannot be read, which then counts as gone.
func (b bookmark) matches(file *os.File, packed bool) bool {
	var contents io.Reader = io.NewSectionReader(file, 0, 1<<62)
	if packed {
		unpacked, err := gzip.NewReader(contents)
		if err != nil {
			return false
		}
		contents = unpacked
	}
	head := make([]byte, b.Bytes)
	_, err := io.ReadFull(afterHole(contents), head)
	return err == nil && hashOf(head) == b.Hash
}

// afterHole passes over the zeros that truncation leaves for a writer that does not append.
func afterHole(contents io.Reader) *bufio.Reader {
	buffered := bufio.NewReader(contents)
	if start, _ := buffered.Peek(2); string(start) == "\x00\x00" { // a read error comes again
		for next, err := buffered.Peek(1); err == nil && next[0] == 0; next, err = buffered.Peek(1) {
			_, _ = buffered.Discard(1)
		}
	}
	return buffered
}

// rotated is an earlier file beside the followed one.
type rotated struct {
	*os.File
	modified time.Time
}

// catchUp ships what was written between the file that was last followed and the one that now has its name:
// the rest of that file, unless it was drained, and the files that were rotated after it.
func (f *follower) catchUp(ctx context.Context, current *os.File, last bookmark, ending ending) error {
	if last.Bytes == 0 || ending == interrupted && last.matches(current, false) {
		return nil
	}
	files, err := f.openRotated(current, last)
	for _, file := range files {
		defer file.Close()
	}
	if err != nil {
		return err
	}
	found := ending == drained
	for _, file := range files {
		isLast := last.matches(file.File, strings.HasSuffix(file.Name(), ".gz"))
		if found = found || isLast; isLast && ending == drained || !isLast && !f.isRotation(file.Name()) {
			continue
		}
		f.Logger.Info("shipping a rotated file", "file", file.Name())
		if err := f.source.ShipPart(ctx, withoutHole(file.File)); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	if found {
		return nil
	}
	gap := audit.GapDetail{From: last.Modified.UTC(), To: time.Now().UTC()}
	gap.Cause = "the followed file was truncated or replaced, and no copy of it is beside it, so its last lines may not have been read"
	f.Logger.Warn(gap.Cause, "file", f.Path)
	return f.source.RecordGap(ctx, gap)
}

// withoutHole is afterHole for a file that must be read twice.
func withoutHole(file *os.File) io.ReadSeeker {
	whole := io.NewSectionReader(file, 0, 1<<62)
	rest := afterHole(whole)
	read, _ := whole.Seek(0, io.SeekCurrent) // a section always tells its offset
	return io.NewSectionReader(file, read-int64(rest.Buffered()), 1<<62)
}

// openRotated opens the files of a similar name that were written no earlier than the bookmark's, the oldest first.
// They are held open, since they can be renamed again.
func (f *follower) openRotated(current *os.File, last bookmark) (files []rotated, _ error) {
	directory, name := filepath.Split(f.Path)
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	own, err := current.Stat()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), strings.TrimSuffix(name, filepath.Ext(name))) || entry.Name() == name {
			continue
		}
		path := filepath.Join(directory, entry.Name())
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || os.SameFile(info, own) || info.ModTime().Before(last.Modified.Truncate(time.Second)) {
			continue
		}
		file, err := os.Open(path)
		if err == nil {
			files = append(files, rotated{file, info.ModTime()})
		} else if f.isRotation(path) && !os.IsNotExist(err) {
			return files, err
		}
	}
	// Of two with one time, the higher number is the older.
	slices.Reverse(files)
	slices.SortStableFunc(files, func(a, b rotated) int { return a.modified.Compare(b.modified) })
	return files, nil
}

// isRotation knows the names that logrotate and Java's loggers give: NAME.EXT.1, NAME.EXT-20300131 and NAME-2030-01-31.EXT,
// each also with .gz. A file of another name could be another database's.
func (f *follower) isRotation(path string) bool {
	extension := filepath.Ext(f.Path)
	stem, extension := regexp.QuoteMeta(strings.TrimSuffix(f.Path, extension)), regexp.QuoteMeta(extension)
	numbered, dated := extension+`[._-]\d[\d._T-]*`, `[._-]\d{4}[\d._T-]{4,}`+extension
	return regexp.MustCompile(`^` + stem + `(` + numbered + `|` + dated + `)(\.gz)?$`).MatchString(path)
}
