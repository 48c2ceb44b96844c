// Package advice words what is wrong and what to type next.
package advice

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

// Findings collects findings.
type Findings []parley.Finding

// Add notes a finding. Give it its fix before adding another.
func (f *Findings) Add(level parley.Level, code, format string, args ...any) Pending {
	*f = append(*f, parley.Finding{Level: level, Code: code, Message: fmt.Sprintf(format, args...)})
	return Pending{&(*f)[len(*f)-1]}
}

// Pending is a finding that has no fix yet.
type Pending struct{ finding *parley.Finding }

// Fix says what to do.
func (p Pending) Fix(format string, args ...any) { p.finding.Fix = fmt.Sprintf(format, args...) }

// Sorted puts the gravest first. It is never nil.
func (f Findings) Sorted() []parley.Finding {
	levels := []parley.Level{parley.LevelError, parley.LevelWarning, parley.LevelInfo}
	sorted := append([]parley.Finding{}, f...)
	slices.SortStableFunc(sorted, func(a, b parley.Finding) int {
		return cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level))
	})
	return sorted
}

// Distinct leaves out repeats.
func (f Findings) Distinct() Findings {
	var distinct Findings
	for _, finding := range f {
		if !slices.Contains(distinct, finding) {
			distinct = append(distinct, finding)
		}
	}
	return distinct
}

// Has reports whether any finding has that level.
func (f Findings) Has(level parley.Level) bool {
	return slices.ContainsFunc(f, func(finding parley.Finding) bool { return finding.Level == level })
}

var plainWord = regexp.MustCompile(`^[\w/][\w/.:@-]*$`)

// Word quotes a name for a POSIX shell, so that a suggested command is safe to paste whatever the name holds.
func Word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Age writes a duration as coarsely as a person wants it.
func Age(duration time.Duration) string {
	switch {
	case duration >= 48*time.Hour:
		return fmt.Sprintf("%d days", duration/(24*time.Hour))
	case duration >= 2*time.Hour:
		return fmt.Sprintf("%d hours", duration/time.Hour)
	case duration >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", duration/time.Minute)
	}
	return fmt.Sprintf("%d s", max(0, duration/time.Second))
}
