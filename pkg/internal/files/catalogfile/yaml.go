package catalogfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// pastedSpace finds the no-break spaces that a copy from a web page leaves in an indent or after a key.
var pastedSpace = regexp.MustCompile(`^[ -]*(\{?\w+:)?\x{A0}`)

// The parser reads YAML 1.2, but refuses a directive that says so.
var versionDirective = regexp.MustCompile(`(?m)^%YAML +1\.2\b`)

var nestingLimit = loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
	if depth > limits.Nesting {
		return fmt.Errorf("nests more than %d deep", limits.Nesting)
	}
	return nil
}))

// fromYAML converts to JSON by hand, to keep each field's line and each number's digits.
func (f *File) fromYAML(text []byte) ([]byte, error) {
	if err := f.checkYAMLText(text); err != nil {
		return nil, err
	}
	text = versionDirective.ReplaceAllLiteral(text, []byte("%YAML 1.1"))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(nestingLimit))
	if err != nil {
		return nil, err
	}
	var value any
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return strictjson.Marshal(value)
		} else if err != nil {
			return nil, f.syntaxMistake(err)
		}
		for _, body := range document.Content {
			if body.Kind == yaml.ScalarNode && body.Value == "" && body.Style == 0 {
				continue
			}
			if value != nil {
				return nil, f.mistakeAt(body.Line, "a catalog file holds one YAML document")
			}
			f.note(place{}, body.Line)
			if value, err = (&yamlConverter{file: f}).convert(body, place{}); err != nil {
				return nil, err
			}
		}
	}
}

func (f *File) syntaxMistake(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return f.mistakeAt(1, err.Error())
	case syntax.ContextMark.Line > 0 && syntax.ContextMark.Line != syntax.Mark.Line:
		return f.mistakeAt(syntax.Mark.Line, fmt.Sprintf("%s, %s from line %d", syntax.Message, syntax.ContextMsg, syntax.ContextMark.Line))
	}
	return f.mistakeAt(max(1, syntax.Mark.Line), syntax.Message)
}

// checkYAMLText refuses what the parser would misread, or report without its line.
func (f *File) checkYAMLText(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			return f.mistakeAt(number, "the text is not valid UTF-8; save the file as UTF-8 or UTF-16")
		}
		if pastedSpace.Match(line) {
			return f.mistakeAt(number, "YAML does not take a no-break space for a space; type it again")
		}
	}
	return nil
}

// yamlConverter counts what it converts, since aliases can repeat a value without end.
type yamlConverter struct {
	file                 *File
	nodes, bytes, nested int
}

func (c *yamlConverter) convert(node *yaml.Node, at place) (any, error) {
	c.nodes, c.bytes, c.nested = c.nodes+1, c.bytes+len(node.Value), c.nested+1
	defer func() { c.nested-- }()
	switch {
	case c.nodes > limits.CatalogValues || c.bytes > 2*limits.CatalogBytes || c.nested > limits.Nesting+1:
		return nil, c.file.mistakeAt(node.Line, "the catalog is too large or too deep once its aliases are expanded")
	case node.Style&yaml.TaggedStyle != 0:
		return nil, c.file.mistakeAt(node.Line, "YAML tags are not supported")
	case node.Kind == yaml.MappingNode:
		return c.mapping(node.Content, at)
	case node.Kind == yaml.SequenceNode:
		return c.sequence(node.Content, at)
	case node.Kind == yaml.AliasNode:
		return c.convert(node.Alias, at)
	}
	return scalar(node), nil
}

func scalar(node *yaml.Node) any {
	if node.Style != 0 {
		return node.Value
	}
	switch node.Value {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "true", "True", "TRUE":
		return true
	case "false", "False", "FALSE":
		return false
	}
	if jsonNumber.MatchString(node.Value) {
		return json.Number(node.Value)
	}
	return node.Value
}

func (c *yamlConverter) mapping(keysAndValues []*yaml.Node, at place) (any, error) {
	members, inherited, lines := map[string]any{}, map[string]any{}, map[string]int{}
	for i := 0; i < len(keysAndValues); i += 2 {
		key, member := splitAtColon(keysAndValues[i], keysAndValues[i+1])
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		name, inside := key.Value, at
		merges := name == "<<" && key.Style == 0
		switch c.bytes += len(name); {
		case key.Kind != yaml.ScalarNode:
			return nil, c.file.mistakeAt(key.Line, "a key must be text; put quotes around one that begins with a bracket")
		case lines[name] > 0:
			return nil, c.file.mistakeAt(key.Line, fmt.Sprintf("the key %.130q is already given on line %d", name, lines[name]))
		case !merges:
			inside = at.member(name)
			c.file.note(inside, key.Line)
		}
		lines[name] = key.Line
		value, err := c.convert(member, inside)
		if err != nil {
			return nil, err
		}
		if merged, ok := value.(map[string]any); ok && merges {
			inherited = merged
		} else {
			members[name] = value
		}
	}
	maps.Copy(inherited, members)
	return inherited, nil
}

// splitAtColon reads {type:object} as its writer means it. To YAML that is one key without a value, which a schema would ignore.
func splitAtColon(key, value *yaml.Node) (*yaml.Node, *yaml.Node) {
	name, rest, _ := strings.Cut(key.Value, ":")
	if rest == "" || key.Style != 0 || value.Kind != yaml.ScalarNode || value.Value != "" || value.Style != 0 {
		return key, value
	}
	var written yaml.Node
	if yaml.Load([]byte(rest), &written, yaml.WithPlugin(nestingLimit)) != nil || len(written.Content) != 1 {
		return key, value
	}
	written.Content[0].Line = key.Line
	return &yaml.Node{Kind: yaml.ScalarNode, Value: name, Line: key.Line}, written.Content[0]
}

func (c *yamlConverter) sequence(nodes []*yaml.Node, at place) (any, error) {
	elements := make([]any, len(nodes))
	for i, node := range nodes {
		inside := at.element(i)
		c.file.note(inside, node.Line)
		var err error
		if elements[i], err = c.convert(node, inside); err != nil {
			return nil, err
		}
	}
	return elements, nil
}
