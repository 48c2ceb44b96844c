// Package export copies the audit's rows to files that Athena and DuckDB read, and proves such a copy without the master.
//
// The manifest is a sequence of numbered parts. Files are staged out of readers' sight, then their part is created, which
// only one run can do, and then they are moved into place. Each run first finishes moving those of the last part.
package export

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/ports/folder"
)

const (
	manifestVersion = 1

	changesDirectory  = "changes"
	manifestDirectory = "_manifest"
	stagingDirectory  = "_staging"
)

// Source is what one sender has shipped under one name.
type Source struct {
	Sender     string `json:"sender"`
	Unverified bool   `json:"unverified,omitempty"`
	Name       string `json:"source"`
}

func sourceOf(head proof.SourceHead) Source { return Source{head.Sender, head.Unverified, head.Source} }

func (s Source) at(head proof.Head) proof.SourceHead {
	return proof.SourceHead{Sender: s.Sender, Unverified: s.Unverified, Source: s.Name, Head: head}
}

func (s Source) start() audit.ChainPlace { return audit.ChainStart(s.at(proof.Head{})) }

func (s Source) String() string {
	if s.Unverified {
		return fmt.Sprintf("source %q of %q (unverified)", s.Name, s.Sender)
	}
	return fmt.Sprintf("source %q of %q", s.Name, s.Sender)
}

// part is one file of the manifest.
type part struct {
	Version int    `json:"version"`
	Format  Format `json:"format"`
	// Digest was signed when the run began. The run's last part reaches its heads.
	Digest proof.Digest `json:"digest"`
	// Run keeps the staged files of two runs apart.
	Run      string    `json:"run"`
	Segments []segment `json:"segments"`
	// Places say how far every source has got, so that a run reads the last part alone. Verification does not rely on them.
	Places []place `json:"places"`

	number int
}

// segment is the next links of one source, and their rows.
type segment struct {
	Source
	Steps []step `json:"steps"`
	// Types are those by which the segment's rows are decoded.
	Types coltypes.Set `json:"types,omitempty"`
	// Batches follow one another in the order of the rows. Each fits in memory, and has a file for each of its days.
	Batches [][]file `json:"batches,omitempty"`
}

type step struct {
	proof.Step
	// Absent says why the rows are not in the export. Nothing proves it.
	Absent Cause `json:"absent,omitempty"`
}

type file struct {
	Path   string     `json:"path"`
	Rows   int        `json:"rows"`
	SHA256 proof.Hash `json:"sha256"`
}

type place struct {
	Source
	audit.ChainPlace
}

func (p *part) files() (files []file) {
	for _, s := range p.Segments {
		for _, batch := range s.Batches {
			files = append(files, batch...)
		}
	}
	return files
}

func partPath(number int) string { return fmt.Sprintf("%s/%010d.json", manifestDirectory, number) }

// stagedPath has no extension, so that not even a search of the whole export for data finds it.
func (p *part) stagedPath(index int) string {
	return fmt.Sprintf("%s/%010d-%s-%d", stagingDirectory, p.number, p.Run, index)
}

func (p *part) filePath(index int, source, day string) string {
	return fmt.Sprintf("%s/source_key=%s/day=%s/%010d-%05d.%s", changesDirectory, sourceKey(source), day, p.number, index, p.Format)
}

func dayOf(row audit.FlatRow) string { return time.UnixMicro(row.Time).UTC().Format(time.DateOnly) }

var (
	partPattern   = regexp.MustCompile(`^` + manifestDirectory + `/(\d{10})\.json$`)
	stagedPattern = regexp.MustCompile(`^` + stagingDirectory + `/\.?(\d{10})-`)
	unsafeInPath  = regexp.MustCompile(`[^a-z0-9_-]+`)
)

// numberIn is 0 for a name that does not match.
func numberIn(pattern *regexp.Regexp, name string) (number int) {
	if match := pattern.FindStringSubmatch(name); match != nil {
		number, _ = strconv.Atoi(match[1]) // it is all digits
	}
	return number
}

// sourceKey is a name that needs no escaping anywhere, and that means the same where paths ignore case.
func sourceKey(name string) string {
	const longest = 60
	key := unsafeInPath.ReplaceAllString(strings.ToLower(name), "_")
	// DuckDB reads the last as no value.
	if key == name && key != "" && len(key) <= longest && key != "null" {
		return key
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.*s-%x", longest, key, sum[:4])
}

// lastPart is 0 if there is none.
func lastPart(ctx context.Context, in folder.Folder) (last int, _ error) {
	for name, err := range in.List(ctx, manifestDirectory) {
		if err != nil {
			return 0, err
		}
		last = max(last, numberIn(partPattern, name))
	}
	return last, nil
}

func readPart(ctx context.Context, in folder.Folder, number int) (*part, error) {
	text, err := in.Read(ctx, partPath(number))
	if err != nil {
		return nil, err
	}
	p := &part{number: number}
	err = json.Unmarshal(text, p)
	if p.Version > manifestVersion {
		return nil, fmt.Errorf("%s has version %d and this build reads version %d", partPath(number), p.Version, manifestVersion)
	}
	if err == nil && (p.Version != manifestVersion || p.Format.Check() != nil) {
		err = errors.New("it has no version or format")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", partPath(number), errDamaged, err)
	}
	return p, nil
}

var errDamaged = errors.New("damaged")
