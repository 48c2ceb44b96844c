// Package pebblestore is the embedded home's store.
package pebblestore

import (
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"os"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/ordered"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Store implements store.Store, store.Expirer and store.Reclaimer.
type Store struct {
	db       *pebble.DB
	inFlight inFlight
	recent   recent

	shrinkage shrinkage

	directory string
	marker    marker

	// Ready and Due are read from the front and deleted from the front, where Pebble would have to skip many
	// tombstones. So they are read from a copy in memory.
	mirrorMutex sync.RWMutex
	mirrors     [store.IndexCount]*ordered.Map[store.Key]
}

// Open opens or creates the store in a directory, which one process at a time can hold.
func Open(directory string, logger *slog.Logger) (*Store, error) {
	return openOn(vfs.Default, directory, logger)
}

func openOn(disk vfs.FS, directory string, logger *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		FS: zeroFillingFS{disk}, CacheSize: 24 << 20, MemTableSize: 8 << 20, Logger: pebbleLogger{logger},
		// Pinned, so that a newer Pebble never rewrites the files on its own.
		FormatMajorVersion: pebble.FormatVirtualSSTables,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(directory, options)
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("%s is in use by another process", directory)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", directory, err)
	}
	s := &Store{
		db: db, directory: directory, inFlight: inFlight{byKey: map[store.Key]chan struct{}{}, active: map[chan struct{}][]store.Key{}},
	}
	s.recent.seed = maphash.MakeSeed()
	if err = s.checkFormat(directory); err == nil {
		err = errors.Join(s.loadMirror(store.Ready), s.loadMirror(store.Due), s.loadShrinkage(), s.identifyDirectory())
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close must follow every other call.
func (s *Store) Close() error {
	return errors.Join(s.saveShrinkage(), s.marker.write(s.directory), s.db.Close())
}

func (s *Store) checkFormat(directory string) error {
	stored, closer, err := s.db.Get([]byte{formatSpace})
	if errors.Is(err, pebble.ErrNotFound) {
		return s.db.Set([]byte{formatSpace}, []byte{format}, pebble.Sync)
	} else if err != nil {
		return err
	}
	defer closer.Close()
	if len(stored) != 1 || stored[0] != format {
		return refuse.With(parley.ErrUnsupportedFormat, "%s has format version %d and this build reads version %d; upgrade Parley",
			directory, stored, format)
	}
	return nil
}

func (s *Store) loadMirror(index store.Index) error {
	s.mirrors[index] = ordered.New[store.Key]()
	space := indexSpace + byte(index)
	return s.scan([]byte{space}, []byte{space + 1}, func(key, value []byte) (bool, error) {
		s.mirrors[index].Set(decodeKey(key), decodeKey(value))
		return true, nil
	})
}

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug(fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("the store failed", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return. After a failed write to its log, as on a full disk, only a restart makes Pebble safe again.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.logger.Error("the store cannot go on; check the disk's free space and restart", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
