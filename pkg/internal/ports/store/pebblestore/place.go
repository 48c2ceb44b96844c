package pebblestore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

const (
	markerName = "PLACE"
	// fileTimeTick is the step in which Linux's file times move, at most.
	fileTimeTick = 10 * time.Millisecond
)

// marker is a file that records its own identity in the file system, which a copy of it does not share.
// It is replaced at every start and stop, so that an older copy written over the directory is noticed too.
type marker struct {
	ID        string    `json:"id"`
	Origin    string    `json:"origin"`
	File      fileID    `json:"file"`
	WrittenAt time.Time `json:"written_at"`
}

// fileID leaves out the path and the device, which a rename, a remount or a reboot can change.
type fileID struct {
	Number uint64 `json:"number"`
	// Born is the creation time, or 0 where the file system does not say.
	Born int64 `json:"born"`
}

// is compares creation times where it can. Some file systems reuse file numbers, and others invent them at each mount.
func (f fileID) is(other fileID) bool {
	if f.Born != 0 && other.Born != 0 {
		return f.Born == other.Born
	}
	return f.Number == other.Number
}

// Place implements store.Placed.
func (s *Store) Place(context.Context) (store.Place, error) {
	return store.Place{ID: s.marker.ID, Origin: s.marker.Origin}, nil
}

// identifyDirectory keeps the directory's id if its marker is the very file that was last written, and otherwise gives it a new one.
func (s *Store) identifyDirectory() error {
	path := filepath.Join(s.directory, markerName)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if json.Unmarshal(text, &s.marker) != nil {
		s.marker = marker{ID: rand.Text(), Origin: "the data directory lacks its file store/" + markerName + ", as after a restore"}
		return s.marker.write(s.directory)
	}
	actual, err := identify(path)
	switch {
	case err != nil:
		return err
	case s.marker.ID == "":
		s.marker.ID = rand.Text()
	case !s.marker.File.is(actual):
		s.marker.ID = rand.Text()
		s.marker.Origin = "the data directory is a copy of one that was last started or stopped at " +
			s.marker.WrittenAt.Format(time.RFC3339)
	}
	return s.marker.write(s.directory)
}

func (m marker) write(directory string) error {
	path := filepath.Join(directory, markerName)
	if err := os.Remove(path + ".new"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	m.WrittenAt = time.Now().UTC()
	if m.File, err = identify(file.Name()); err == nil {
		err = json.NewEncoder(file).Encode(m)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	// No later marker or copy may have the same creation time.
	time.Sleep(fileTimeTick)
	parent, err := vfs.Default.OpenDir(directory)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// Checkpoint makes a new directory that holds every commit so far, and knows that it is a backup.
func (s *Store) Checkpoint(directory string) error {
	taken := time.Now().UTC()
	if err := s.db.Checkpoint(directory, pebble.WithFlushedWAL()); err != nil {
		return err
	}
	return marker{Origin: "the data directory was restored from a backup of " + taken.Format(time.RFC3339)}.write(directory)
}
