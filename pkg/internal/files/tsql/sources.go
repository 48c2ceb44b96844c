package tsql

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sort"
	"strings"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// projectBytes has room for the scripts of a whole database.
	projectBytes  = 32 << 20
	expandedBytes = projectBytes
)

// sources are the files that have been read. Their lines are numbered through, so that one number tells both file and line.
type sources struct {
	// name stands for them all.
	name       string
	inOrder    []*source
	byIdentity map[string]*source
	bytes      int
	lines      int
	// projects has, for a directory, the name of the .sqlproj file in or above it.
	projects map[string]string
}

type source struct {
	name, text string
	// directory is absolute, and empty for a script that is no file.
	directory           string
	firstLine, lastLine int
}

// identityOf is the same for all paths to a file.
func identityOf(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func (s *sources) read(path string) (*source, error) {
	identity := identityOf(path)
	if file := s.byIdentity[identity]; file != nil {
		return file, nil
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	file, err := s.add(path, opened)
	if err != nil {
		return nil, err
	}
	if s.byIdentity == nil {
		s.byIdentity = map[string]*source{}
	}
	s.byIdentity[identity], file.directory = file, filepath.Dir(identity)
	return file, nil
}

func (s *sources) add(name string, from io.Reader) (*source, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(from), int64(projectBytes-s.bytes)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if s.bytes += len(text); s.bytes > projectBytes {
		return nil, refuse.With(parley.ErrTooLarge, "%s: the scripts hold at most %d bytes in all; script only the Service Broker objects",
			name, projectBytes)
	}
	file := &source{name: name, text: string(textfile.UnixLines(text)), firstLine: s.lines + 1}
	file.lastLine = file.firstLine + strings.Count(file.text, "\n")
	s.inOrder, s.lines = append(s.inOrder, file), file.lastLine
	return file, nil
}

func (s *sources) at(line int) *source {
	return s.inOrder[sort.Search(len(s.inOrder)-1, func(i int) bool { return s.inOrder[i].lastLine >= line })]
}

func (s *sources) locate(line int) (name string, lineInFile int) {
	file := s.at(line)
	return file.name, line - file.firstLine + 1
}

func (s *sources) place(line int) string {
	name, line := s.locate(line)
	return fmt.Sprintf("%s:%d", name, line)
}

// seenFrom names a line in a message about another.
func (s *sources) seenFrom(here, line int) string {
	if _, lineInFile := s.locate(line); s.at(here) == s.at(line) {
		return fmt.Sprintf("on line %d", lineInFile)
	}
	return "at " + s.place(line)
}
