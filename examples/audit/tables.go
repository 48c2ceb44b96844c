package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// spread ships a snapshot whose rows take turns among some tables, and reports what storing and reading it take.
func (s *scenario) spread(ctx context.Context, tables int) error {
	s.file = filepath.Join(s.directory, "snapshot.jsonl")
	if err := makeUpSnapshot(s.file, s.changes, tables); err != nil {
		return err
	}
	c, err := s.addChild(ctx, "north")
	if err != nil {
		return err
	}
	if _, err := c.parley(ctx, c.shipArgs(c.file)...); err != nil {
		return err
	}
	if _, err := s.awaitStored(ctx, c.changes); err != nil {
		return err
	}
	s.master.kill()
	s.report("master, storing", s.master.process.ProcessState)
	// A restart empties the write-ahead log.
	if err := s.master.start(ctx); err != nil {
		return err
	}
	query, err := s.verify(ctx, c)
	if err != nil {
		return err
	}
	s.report("audit query", query)
	var rows lineCount
	table := s.master.command(ctx, "audit", "table", "t0", "--source", c.source, "--key", "id")
	table.Stdout, table.Stderr = &rows, os.Stderr
	if err := table.Run(); err != nil {
		return err
	}
	if wanted := (c.changes + tables - 1) / tables; int(rows) != wanted {
		return fmt.Errorf("audit table printed %d rows of %d", rows, wanted)
	}
	s.report("audit table", table.ProcessState)
	s.master.kill()
	size, err := directoryBytes(filepath.Join(s.directory, s.master.name))
	s.say("The master keeps %d bytes a change on disk.", size/int64(c.changes))
	return err
}

func makeUpSnapshot(path string, count, tables int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, random, start := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 0)), time.Now().UnixMilli()-int64(count)
	for i := range count {
		fmt.Fprintf(out, `{"op":"r","after":{"id":%d,"name":"customer %d","ref":"%016x"},`+
			`"source":{"connector":"postgresql","db":"shop","schema":"public","table":"t%d","ts_ms":%d,"lsn":1}}`+"\n",
			i, random.IntN(count), random.Uint64(), i%tables, start+int64(i))
	}
	return errors.Join(out.Flush(), file.Close())
}

type lineCount int

func (n *lineCount) Write(text []byte) (int, error) {
	*n += lineCount(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

func directoryBytes(directory string) (size int64, err error) {
	err = filepath.WalkDir(directory, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
