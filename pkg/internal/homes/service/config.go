// Package service is what parley serve --config adds to an instance: it reads the file, and runs and restarts its sources.
// A source uses the broker as an application does.
package service

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/kit/near"
)

const configBytes = 1 << 20

// pathKeys name files, which are found from the configuration's directory.
var pathKeys = []string{"data", "tls_cert", "tls_key", "ca_file", "secret_file", "follow"}

// Config is a configuration file that has been read.
type Config struct {
	Sources []Source

	path string
	// lines has the line of each flag that the file has set.
	lines map[string]int
}

// Read sets the flags that the file has keys for, unless the command line has, and returns the file's sources.
// A key is a flag's name with underscores.
func Read(path string, flags *pflag.FlagSet) (*Config, error) {
	c := &Config{path: path, lines: map[string]int{}}
	root, err := c.parse()
	if err != nil {
		return nil, err
	}
	return c, c.eachKey(root, func(key, value *yaml.Node) error {
		if key.Value == "sources" {
			return c.readSources(value)
		}
		flag, err := c.flagFor(key, value, flags, "sources")
		if err != nil || flag.Changed {
			return err
		}
		c.lines[flag.Name] = key.Line
		return c.set(flag, key, value)
	})
}

var flagName = regexp.MustCompile(`--([a-z0-9-]+)`)

// Locate puts its line before an error that names a flag which the file has set.
func (c *Config) Locate(err error) error {
	for _, match := range flagName.FindAllStringSubmatch(fmt.Sprint(err), -1) {
		if line, ok := c.lines[match[1]]; ok {
			return fmt.Errorf("%s:%d: %w", c.path, line, err)
		}
	}
	return err
}

func (c *Config) mistake(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", c.path, at.Line, fmt.Sprintf(format, args...))
}

func (c *Config) parse() (*yaml.Node, error) {
	file, err := os.Open(c.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), configBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	} else if len(text) > configBytes {
		return nil, fmt.Errorf("%s: a configuration holds at most %d bytes", c.path, configBytes)
	}
	var documents []yaml.Node
	err = yaml.Load(text, &documents, yaml.WithAllDocuments())
	syntax, isSyntax := errors.AsType[*yaml.LoadError](err)
	switch {
	case isSyntax:
		return nil, fmt.Errorf("%s:%d: %s", c.path, max(1, syntax.Mark.Line), syntax.Message)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c.path, err)
	case len(documents) == 0:
		// Otherwise a file that was emptied by accident would start a new instance somewhere else.
		return nil, fmt.Errorf("%s:1: the file is empty", c.path)
	case len(documents) > 1:
		return nil, c.mistake(&documents[1], "a configuration is one YAML document")
	}
	return documents[0].Content[0], nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (c *Config) eachKey(mapping *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode {
		return c.mistake(mapping, "expected keys with values, such as name: north")
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if line, repeated := seen[key.Value]; repeated {
			return c.mistake(key, "the key is on line %d already", line)
		}
		seen[key.Value] = key.Line
		if err := visit(key, resolved(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

var plainKey = regexp.MustCompile(`^[\w-]{1,30}$`)

func (c *Config) flagFor(key, value *yaml.Node, flags *pflag.FlagSet, otherKeys ...string) (*pflag.Flag, error) {
	known := otherKeys
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != "help" {
			known = append(known, strings.ReplaceAll(flag.Name, "-", "_"))
		}
	})
	switch {
	case slices.Contains(known, key.Value):
		return flags.Lookup(strings.ReplaceAll(key.Value, "_", "-")), nil
	case !plainKey.MatchString(key.Value) || value.Kind == yaml.ScalarNode && value.Value == "":
		// It is not shown, since it may be the rest of a password that has a comma.
		return nil, c.mistake(key, "this is not a key; put a space after each colon, and quotes around a value that has a comma")
	}
	return nil, c.mistake(key, "unknown key %q%s", key.Value, near.Hint(key.Value, known))
}

// set gives the flag a value, or each of a list's.
func (c *Config) set(flag *pflag.Flag, key, value *yaml.Node) error {
	values := []*yaml.Node{value}
	if takesList := strings.HasPrefix(flag.Value.Type(), "string") && flag.Value.Type() != "string"; takesList && value.Kind == yaml.SequenceNode {
		values = value.Content
	}
	for _, each := range values {
		each = resolved(each)
		if each.Kind != yaml.ScalarNode {
			return c.mistake(each, "%s: expected one value", key.Value)
		}
		text, err := expand(each.Value)
		if err == nil && (text == "" || each.ShortTag() == "!!null") {
			err = errors.New("it has no value")
		}
		if slices.Contains(pathKeys, key.Value) && !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(c.path), text)
		}
		if err == nil {
			if err = flag.Value.Set(text); err != nil && flag.Value.Type() == "bool" {
				err = errors.New("expected true or false")
			}
		}
		if err != nil {
			return c.mistake(each, "%s: %v", key.Value, err)
		}
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expand works on a value that has been parsed, so that a variable can hold any character.
func expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		value := os.Getenv(name)
		if value == "" {
			err = fmt.Errorf("the environment variable %s is empty or not set", name)
		}
		return value
	})
	return expanded, err
}
