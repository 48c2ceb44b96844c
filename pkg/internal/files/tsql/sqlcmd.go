package tsql

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// includeCost keeps many includes of small files within expandedBytes too.
const includeCost = 1 << 10

var (
	variable       = regexp.MustCompile(`\$\([\w-]+\)`)
	mentionsSetvar = regexp.MustCompile(`(?i):setvar`)
	sqlcmdCommand  = regexp.MustCompile(`^:(\w*)[\s\p{Zs}]*(.*)`)
	setvarArgument = regexp.MustCompile(`^([\w-]+)(?:[\s\p{Zs}]+(?:"((?:[^"]|"")*)"|([^\s\p{Zs}"]+))|[\s\p{Zs}]*$)`)
	// A path ends at a comment, outside its quotes.
	pathArgument = regexp.MustCompile(`^((?:"[^"]*"|[^"])*?)[\s\p{Zs};]*(?:$|[\s\p{Zs};](?:--|/\*))`)
)

// sqlcmd is the state of the part that sqlcmd does before SQL Server sees a script: :r, :setvar and $(Name).
type sqlcmd struct {
	// variables are keyed by referenceTo.
	variables map[string]string
	// reading is the script and the includes that are open, and included are all that it has had.
	reading  []*source
	included map[*source]bool
	circular bool
	// onlyVariables leaves includes out.
	onlyVariables bool
}

func newSQLCmd(variables map[string]string) *sqlcmd {
	return &sqlcmd{variables: maps.Clone(variables), included: map[*source]bool{}}
}

func referenceTo(name string) string { return "$(" + strings.ToUpper(name) + ")" }

// scanScript ends every batch, the last too, with an endOfBatch.
func (s *scanner) scanScript(file *source) {
	s.scanFile(file)
	s.tokens = append(s.tokens, token{line: file.lastLine})
}

func (s *scanner) scanFile(file *source) {
	inner := scanner{report: s.report, sqlcmd: s.sqlcmd, tokens: s.tokens, rest: file.text, line: file.firstLine, startsLine: true}
	s.reading = append(s.reading, file)
	inner.scan()
	s.tokens, s.reading = inner.tokens, s.reading[:len(s.reading)-1]
}

// substitute leaves a variable without a value as it is, which is a mistake only where the text is used.
func (s *scanner) substitute(text string) string {
	if s.sqlcmd == nil || !strings.Contains(text, "$(") {
		return text
	}
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		if value, ok := s.variables[strings.ToUpper(reference)]; ok && s.mayExpand(s.line, len(value)) {
			return value
		}
		return reference
	})
}

func (s *scanner) command() {
	parts := sqlcmdCommand.FindStringSubmatch(s.takeLine())
	switch name, argument := parts[1], parts[2]; strings.ToLower(name) {
	case "setvar":
		s.setVariable(argument)
	case "r":
		if !s.onlyVariables {
			s.include(argument)
		}
	case "connect":
		s.note(s.line, Decide, "the objects of all servers go into the one instance; split the script at :connect to keep them apart")
	default:
		s.note(s.line, Skipped, "the sqlcmd command :%.40s", name)
	}
}

func (s *scanner) setVariable(argument string) {
	switch match := setvarArgument.FindStringSubmatch(argument); {
	case match == nil:
		s.fail(s.line, `expected :setvar Name "value"`)
	case strings.TrimSpace(argument) == match[1]:
		delete(s.variables, referenceTo(match[1]))
	default:
		s.variables[referenceTo(match[1])] = s.substitute(strings.ReplaceAll(match[2], `""`, `"`) + match[3])
	}
}

// include looks beside the including file as Visual Studio does, then beside the script, and then in the working directory as sqlcmd does.
func (s *scanner) include(argument string) {
	match := pathArgument.FindStringSubmatch(argument)
	if match == nil || match[1] == "" {
		s.fail(s.line, `expected :r "file"`)
		return
	}
	written := s.substitute(strings.ReplaceAll(match[1], `"`, ""))
	if s.refuseUnset(token{text: written, line: s.line}); s.err != nil {
		return
	}
	var path string
	err := fs.ErrNotExist
	for _, directory := range []string{filepath.Dir(s.files.at(s.line).name), filepath.Dir(s.reading[0].name), "."} {
		if errors.Is(err, fs.ErrNotExist) && len(written) <= includeCost {
			path, err = findFile(directory, written)
		}
	}
	var file *source
	if err == nil {
		file, err = s.files.read(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.fail(s.line, "there is no file %s beside this one or in the working directory", written)
	case err != nil:
		s.fail(s.line, "cannot include %s: %v", written, err)
	case slices.Contains(s.reading, file):
		s.circular = true
		s.fail(s.line, "%s includes itself", file.name)
	case s.mayExpand(s.line, includeCost+len(file.text)):
		s.included[file] = true
		s.scanFile(file)
	}
}

func (r *report) refuseUnset(value token) {
	if reference := variable.FindString(value.text); reference != "" {
		r.fail(value.line, "%.60s has no value; give it one with :setvar or --var", reference)
	}
}
