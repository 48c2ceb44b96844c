package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// copyFiles puts the files that match the patterns into a directory, which it makes.
func copyFiles(directory string, patterns ...string) error {
	if err := os.MkdirAll(directory, 0o755); err != nil {
		return err
	}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if len(paths) == 0 {
			return errors.Join(fmt.Errorf("no file matches %s", pattern), err)
		}
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(directory, filepath.Base(path)), content, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeZip(path, directory string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(directory)), archive.Close(), file.Close())
}

func writeTarGz(path, directory string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(file)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(ownedByRoot{os.DirFS(directory)}), archive.Close(), compressed.Close(), file.Close())
}

// ownedByRoot hides who built the files. Unpacked by root, they would otherwise belong to whoever has that user id.
type ownedByRoot struct{ fs.FS }

func (o ownedByRoot) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(o.FS, name)
	for i, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		entries[i] = fs.FileInfoToDirEntry(withoutOwner{info})
	}
	return entries, err
}

type withoutOwner struct{ fs.FileInfo }

func (withoutOwner) Sys() any { return nil }
