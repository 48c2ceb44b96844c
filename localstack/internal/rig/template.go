package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/internal/tools"
)

// Root is the repository's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

func python(args ...string) ([]byte, error) {
	interpreter, err := tools.Python.Path()
	if err != nil {
		return nil, err
	}
	command := exec.Command(interpreter, args...)
	command.Dir = Root()
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true"}
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%w\n%s%s", err, output, exit.Stderr)
	}
	return output, err
}

// Lint runs cfn-lint on templates named from the root. A warning is an error.
func Lint(paths ...string) error {
	_, err := python(append([]string{"-c", "import sys; from cfnlint.runner import main; sys.exit(main())"}, paths...)...)
	return err
}

// Template is a CloudFormation template after the SAM transform.
type Template struct {
	Parameters map[string]struct {
		Type    string
		Default any
	} `json:",omitempty"`
	Conditions map[string]any `json:",omitempty"`
	Resources  map[string]Resource
	Outputs    map[string]struct{ Value any } `json:",omitempty"`
}

// Resource is an entry of a template.
type Resource struct {
	Type           string
	Condition      string         `json:",omitempty"`
	DeletionPolicy string         `json:",omitempty"`
	Properties     map[string]any `json:",omitempty"`
}

// Transform reads a template named from the root.
func Transform(path string) (*Template, error) {
	text, err := python("localstack/internal/rig/transform.py", path)
	if err != nil {
		return nil, fmt.Errorf("transform %s: %w", path, err)
	}
	var template Template
	return &template, json.Unmarshal(text, &template)
}

// OfType returns the logical ids of the resources of a type, sorted.
func (t *Template) OfType(kind string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Resources)), func(id string) bool { return t.Resources[id].Type != kind })
}

// Instantiate settles the parameters and conditions, of which moto understands only some.
// References to resources stay.
func (t *Template) Instantiate(stackName, region string, parameters map[string]string) *Template {
	known := scope{
		"AWS::StackName": stackName, "AWS::Region": region, "AWS::AccountId": emulator.Account,
		"AWS::Partition": "aws", "AWS::URLSuffix": "amazonaws.com", "AWS::NoValue": nil,
	}
	for name, declared := range t.Parameters {
		value, given := parameters[name]
		if !given {
			value = fmt.Sprint(declared.Default)
		}
		if known[name] = value; declared.Type == "CommaDelimitedList" {
			known[name] = convert[[]any](strings.Split(value, ","))
		}
	}
	for name, condition := range t.Conditions {
		known[name] = known.resolve(condition)
	}
	resources := map[string]Resource{}
	for id, resource := range t.Resources {
		if resource.Condition == "" || known[resource.Condition] == true {
			resource.Condition = ""
			resources[id] = resource
		}
	}
	return known.resolveAll(&Template{Resources: resources, Outputs: t.Outputs})
}

// convert gives JSON another Go shape. The rig cannot go on with a template that it misreads.
func convert[T any](value any) T {
	var converted T
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &converted)
	}
	if err != nil {
		panic(fmt.Sprintf("unexpected shape: %v: %s", err, text))
	}
	return converted
}

// scope holds the values of parameters, conditions, resources ("Table") and their attributes ("Table.Arn").
type scope map[string]any

var placeholder = regexp.MustCompile(`\$\{[^}]+\}`)

func (s scope) resolveAll(t *Template) *Template {
	return convert[*Template](s.resolve(convert[any](t)))
}

// resolve evaluates the intrinsic functions whose arguments are known, and drops AWS::NoValue.
func (s scope) resolve(node any) any {
	switch node := node.(type) {
	case []any:
		list := []any{}
		for _, element := range node {
			if value := s.resolve(element); value != nil {
				list = append(list, value)
			}
		}
		return list
	case map[string]any:
		object := map[string]any{}
		for name, member := range node {
			if name == "Ref" || strings.HasPrefix(name, "Fn::") {
				return s.call(name, member)
			}
			if value := s.resolve(member); value != nil {
				object[name] = value
			}
		}
		return object
	}
	return node
}

func (s scope) call(function string, argument any) any {
	arguments, _ := argument.([]any)
	switch function {
	case "Ref", "Fn::GetAtt":
		name := fmt.Sprint(argument)
		if arguments != nil {
			name = strings.Join(convert[[]string](arguments), ".")
		}
		if value, known := s[name]; known {
			return value
		}
		return map[string]any{function: argument}
	case "Fn::If":
		if s[arguments[0].(string)].(bool) {
			return s.resolve(arguments[1])
		}
		return s.resolve(arguments[2])
	case "Fn::Not":
		return !s.resolve(arguments[0]).(bool)
	case "Fn::Equals":
		return s.resolve(arguments[0]) == s.resolve(arguments[1])
	case "Fn::Join":
		return strings.Join(convert[[]string](s.resolve(arguments[1])), arguments[0].(string))
	case "Fn::Split":
		return convert[[]any](strings.Split(s.resolve(arguments[1]).(string), arguments[0].(string)))
	case "Fn::Select":
		return s.resolve(arguments[1]).([]any)[convert[int](arguments[0])]
	case "Fn::Sub":
		if arguments == nil {
			return s.substitute(argument.(string), nil)
		}
		return s.substitute(arguments[0].(string), s.resolve(arguments[1]).(map[string]any))
	}
	panic("the rig does not know " + function)
}

func (s scope) substitute(text string, locals map[string]any) any {
	text = placeholder.ReplaceAllStringFunc(text, func(match string) string {
		name := match[2 : len(match)-1]
		if reference, ok := locals[name].(map[string]any); ok {
			name = reference["Ref"].(string)
		} else if value, ok := locals[name]; ok {
			return fmt.Sprint(value)
		}
		if value, known := s[name]; known {
			return fmt.Sprint(value)
		}
		return "${" + name + "}"
	})
	if placeholder.MatchString(text) {
		return map[string]any{"Fn::Sub": text}
	}
	return text
}
