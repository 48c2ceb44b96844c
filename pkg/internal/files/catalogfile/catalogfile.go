// Package catalogfile reads catalog files, YAML or JSON, and maps the broker's complaints back to their lines.
package catalogfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/parley"
)

// File is a catalog document and where each of its fields came from.
type File struct {
	Name     string
	Document catalog.Document
	// Lines has the line of each path, such as services[1].queue.
	Lines map[string]int
	// Locate, if set, writes a line as file:line, for a document that came from several files.
	Locate func(line int) string
}

// Read parses a file, and inlines the schema files that it names relative to itself.
func Read(path string) (*File, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return ReadFrom(path, opened)
}

// ReadFrom is Read for a file that is already open.
func ReadFrom(name string, source io.Reader) (*File, error) {
	text, err := decodeText(name, source)
	if err != nil {
		return nil, err
	}
	file, err := Parse(name, text)
	if err != nil {
		return nil, err
	}
	return file, cmp.Or(file.inlineSchemas(filepath.Dir(name)), file.inlineCertificates(filepath.Dir(name)))
}

// Parse reads a catalog from UTF-8 text. A name ending in .json makes it JSON, and any other YAML.
func Parse(name string, text []byte) (*File, error) {
	file := &File{Name: name, Lines: map[string]int{"": 1}}
	text = textfile.UnixLines(text)
	// YAML takes JSON too, but for its escapes of surrogate pairs.
	isJSON := strings.EqualFold(filepath.Ext(name), ".json") || json.Valid(text)
	if !isJSON {
		converted, err := file.fromYAML(text)
		if err != nil {
			return nil, err
		}
		text = converted
	}
	// With pruning, a file that was emptied by accident would drop everything.
	if trimmed := string(bytes.TrimSpace(text)); trimmed == "" || trimmed == "null" {
		return nil, file.mistakeAt(1, "the file holds no catalog; write {} for an empty one")
	}
	most := strictjson.Counts{Elements: limits.CatalogValues, Members: limits.CatalogValues}
	if mistake, ok := errors.AsType[*strictjson.Error](strictjson.DecodeAtMost(text, &file.Document, most)); ok {
		if isJSON {
			return nil, file.mistakeAt(lineAt(text, mistake.Offset), mistake.Error())
		}
		return nil, file.mistakeAt(file.lineOf(mistake.Path), mistake.Error())
	}
	if isJSON {
		file.noteJSONLines(text)
	}
	return file, nil
}

// JSON is the document as the API takes it.
func (f *File) JSON() (json.RawMessage, error) { return strictjson.Marshal(f.Document) }

// Explain gives each cause of a parley.ErrInvalidCatalog its file and line. Other errors pass unchanged.
func (f *File) Explain(err error) error {
	refusal, ok := errors.AsType[*parley.Error](err)
	if !ok || !errors.Is(err, parley.ErrInvalidCatalog) || len(refusal.Details) == 0 {
		return err
	}
	details := slices.Clone(refusal.Details)
	slices.SortStableFunc(details, func(a, b parley.Detail) int { return f.lineOf(a.Path) - f.lineOf(b.Path) })
	lines := make([]string, len(details))
	for i, detail := range details {
		where := fmt.Sprintf("%s:%d", f.Name, f.lineOf(detail.Path))
		if f.Locate != nil {
			where = f.Locate(f.lineOf(detail.Path))
		}
		lines[i] = fmt.Sprintf("%s: %s: %s", where, detail.Path, detail.Message)
		if detail.Path == "" {
			lines[i] = f.Name + ": " + detail.Message
		}
	}
	return &parley.Error{Code: refusal.Code, Message: strings.Join(lines, "\n")}
}

// lineOf falls back on the enclosing object for a field that is missing.
func (f *File) lineOf(path string) int {
	for {
		if line, ok := f.Lines[path]; ok || path == "" {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
}

func (f *File) mistakeAt(line int, message string) error {
	return &parley.Error{Code: parley.ErrInvalidCatalog.Code, Message: fmt.Sprintf("%s:%d: %s", f.Name, line, message)}
}

func (f *File) inlineSchemas(directory string) error {
	for i := range f.Document.MessageTypes {
		messageType := &f.Document.MessageTypes[i]
		var name string
		if json.Unmarshal(messageType.Schema, &name) != nil || messageType.Validation != "json_schema" {
			continue
		}
		name = pathFrom(directory, name)
		text, err := readText(name)
		if err != nil {
			return f.mistakeAt(f.lineOf(strictjson.Element("message_types", i)+".schema"), err.Error())
		}
		messageType.Schema = nil
		if mistake, ok := errors.AsType[*strictjson.Error](strictjson.Decode(text, &messageType.Schema)); ok {
			return (&File{Name: name}).mistakeAt(lineAt(text, mistake.Offset), mistake.Error())
		}
	}
	return nil
}

func readText(path string) ([]byte, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return decodeText(path, opened)
}

func decodeText(path string, source io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(source), limits.CatalogBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(text) > limits.CatalogBytes {
		return nil, fmt.Errorf("%s: a catalog holds at most %d bytes", path, limits.CatalogBytes)
	}
	return text, nil
}
