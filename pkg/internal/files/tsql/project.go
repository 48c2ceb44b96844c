package tsql

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Project is scripts that make one catalog.
type Project struct {
	// Paths are files, and directories to search for .sql files. Their order does not matter.
	Paths []string
	// Input, if set, is one more script, called InputName.
	Input     io.Reader
	InputName string
	// Database is the one that a script starts in. The default is the name of the .sqlproj file beside or above it.
	Database string
	// Variables are sqlcmd's, as its -v gives them.
	Variables map[string]string
}

// script is a file with all that it includes.
type script struct {
	tokens   []token
	notes    []Note
	database string
}

// scanAll returns the scripts in the order of their paths. A file that another includes is no script of its own.
func (s *sources) scanAll(project Project) ([]*script, error) {
	files, err := s.open(project)
	if err != nil {
		return nil, err
	}
	given := map[string]string{}
	for name, value := range project.Variables {
		given[referenceTo(name)] = value
	}
	variables, included := s.sharedVariables(files, given), map[*source]bool{}
	scans := make([]*scanner, len(files))
	var before report
	for i, file := range files {
		scans[i] = &scanner{report: &report{files: s, expanded: before.expanded}, sqlcmd: newSQLCmd(variables)}
		if scans[i].scanScript(file); scans[i].circular || scans[i].expanded > expandedBytes {
			return nil, scans[i].err
		}
		maps.Copy(included, scans[i].included)
		before = *scans[i].report
	}
	var scripts []*script
	for i, file := range files {
		if included[file] {
			continue
		}
		if scans[i].err != nil {
			return nil, scans[i].err
		}
		scripts = append(scripts, &script{scans[i].tokens, scans[i].notes, cmp.Or(project.Database, s.projectAbove(file.directory))})
	}
	return scripts, nil
}

// sharedVariables adds those to which the files give one value, for the scripts that do not set them.
func (s *sources) sharedVariables(files []*source, given map[string]string) map[string]string {
	shared, disputed := map[string]string{}, map[string]bool{}
	for _, file := range files {
		if len(files) == 1 || !mentionsSetvar.MatchString(file.text) {
			continue
		}
		scan := &scanner{report: &report{files: s}, sqlcmd: newSQLCmd(given)}
		scan.onlyVariables = true
		scan.scanScript(file)
		for reference, value := range scan.variables {
			if earlier, set := shared[reference]; set && earlier != value || variable.MatchString(value) {
				disputed[reference] = true
			}
			shared[reference] = value
		}
	}
	maps.DeleteFunc(shared, func(reference, _ string) bool { return disputed[reference] })
	maps.Copy(shared, given)
	return shared
}

func (s *sources) open(project Project) (files []*source, err error) {
	var paths []string
	for _, path := range project.Paths {
		found, err := scriptsAt(path)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(identityOf(a), identityOf(b)) })
	for _, path := range paths {
		file, err := s.read(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if project.Input != nil {
		file, err := s.add(project.InputName, project.Input)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if s.name = strings.Join(project.Paths, ", "); s.name == "" {
		s.name = project.InputName
	}
	if !slices.ContainsFunc(files, func(file *source) bool { return strings.TrimSpace(file.text) != "" }) {
		empty := report{files: s}
		empty.fail(1, "the script is empty")
		return nil, empty.err
	}
	return slices.Compact(files), nil
}

// scriptsAt returns a file whatever its name, or the .sql files under a directory.
func scriptsAt(root string) (paths []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	// The separator makes the walk follow a root that is a link.
	err = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch path = filepath.Clean(path); {
		case err != nil || path == filepath.Clean(root):
			return err
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || isBuildOutput(path)):
			return fs.SkipDir
		case !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && strings.EqualFold(filepath.Ext(path), ".sql"):
			paths = append(paths, path)
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no .sql file", root)
	}
	return paths, err
}

// isBuildOutput finds the directories in which Visual Studio leaves copies of a project's scripts.
func isBuildOutput(directory string) bool {
	name := strings.ToLower(filepath.Base(directory))
	return (name == "bin" || name == "obj") && projectIn(filepath.Dir(directory)) != ""
}

// projectIn is the name of a directory's .sqlproj file, or "".
func projectIn(directory string) string {
	entries, _ := os.ReadDir(directory) // one that cannot be read names no project
	for _, entry := range entries {
		if extension := filepath.Ext(entry.Name()); strings.EqualFold(extension, ".sqlproj") {
			return strings.TrimSuffix(entry.Name(), extension)
		}
	}
	return ""
}

func (s *sources) projectAbove(directory string) string {
	name, known := s.projects[directory]
	if known || directory == "" {
		return name
	}
	if name = projectIn(directory); name == "" && filepath.Dir(directory) != directory {
		name = s.projectAbove(filepath.Dir(directory))
	}
	if s.projects == nil {
		s.projects = map[string]string{}
	}
	s.projects[directory] = name
	return name
}

// findFile looks under the directory for a path that was written on Windows, where case does not matter.
func findFile(directory, written string) (string, error) {
	path := filepath.FromSlash(strings.ReplaceAll(written, `\`, "/"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(directory, path)
	}
	path = inAnyCase(path)
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a file")
	}
	return path, err
}

func inAnyCase(path string) string {
	if _, err := os.Lstat(path); err == nil || filepath.Dir(path) == path {
		return path
	}
	directory := inAnyCase(filepath.Dir(path))
	entries, _ := os.ReadDir(directory) // the caller reports a file that is not found
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), filepath.Base(path)) {
			return filepath.Join(directory, entry.Name())
		}
	}
	return path
}
