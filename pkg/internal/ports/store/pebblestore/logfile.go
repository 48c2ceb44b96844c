package pebblestore

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var zeros [256 << 10]byte

// zeroFillingFS makes Pebble's logs grow in large steps. A sync of a file that has grown must also write its size, which
// takes a second write to the disk. Pebble reads the zeros as it does the old end of a log that it has recycled.
type zeroFillingFS struct{ vfs.FS }

func (f zeroFillingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return &logFile{File: file}, nil
}

// ReuseForWrite is called for logs alone.
func (f zeroFillingFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.ReuseForWrite(oldName, newName, category)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{File: file, size: info.Size()}, nil
}

func (f zeroFillingFS) Unwrap() vfs.FS { return f.FS }

type logFile struct {
	vfs.File
	written, size int64
}

func (f *logFile) Write(data []byte) (int, error) {
	// A large write pays little for the size, and would soon have used up the zeros.
	const small = len(zeros) / 32
	if end := f.written + int64(len(data)); end > f.size && len(data) <= small {
		if _, err := f.WriteAt(zeros[:], end); err != nil {
			return 0, err
		}
		f.size = end + int64(len(zeros))
	}
	count, err := f.File.Write(data)
	f.written += int64(count)
	return count, err
}
