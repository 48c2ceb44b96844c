package tsql

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"strings"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
)

// section is the objects of one kind: those that the instance has, and those that the script defines or changes.
type section[T any] struct {
	importer   *importer
	path, kind string
	// key folds the case of a name if SQL Server's usual collations do.
	key      func(string) string
	existing map[string]T
	byKey    map[string]*object[T]
	inOrder  []*object[T]
	// expected is what a survey has found that the scripts define.
	expected map[string]definition
}

type definition struct {
	name   string
	script *script
}

// anySection is a section of any kind.
type anySection interface {
	has(name string) bool
	hasInAnotherCase(name string) bool
	isAnotherScripts(name string) bool
	drop(name string) bool
	definitions() map[string]definition
	expect(map[string]definition)
}

type object[T any] struct {
	value   T
	line    int
	dropped bool
	// script has created or dropped the object. It is nil for one of the instance that is only changed.
	script *script
	// fields has the lines of the fields that the catalog may find fault with, by their paths within the object.
	fields map[string]int
}

func exact(name string) string { return name }

func newSection[T any](im *importer, path, kind string, key func(string) string, existing []T) *section[T] {
	s := &section[T]{importer: im, path: path, kind: kind, key: key, existing: map[string]T{}, byKey: map[string]*object[T]{}}
	for _, value := range existing {
		s.existing[key(nameField(&value).String())] = value
	}
	return s
}

func nameField[T any](value *T) reflect.Value {
	return reflect.ValueOf(value).Elem().FieldByName("Name")
}

// spelling returns a name in the case in which its object was defined.
func (s *section[T]) spelling(name string) string {
	if defined := s.byKey[s.key(name)]; defined != nil && !defined.dropped {
		return nameField(&defined.value).String()
	}
	if existing, ok := s.existing[s.key(name)]; ok {
		return nameField(&existing).String()
	}
	return cmp.Or(s.expected[s.key(name)].name, name)
}

// current is the object as the scripts have left it. What one script has dropped is still there for the others.
func (s *section[T]) current(name string) *object[T] {
	defined := s.byKey[s.key(name)]
	if defined != nil && defined.dropped && defined.script != s.importer.script {
		return nil
	}
	return defined
}

func (s *section[T]) has(name string) bool {
	if s.isAnotherScripts(name) {
		return true
	}
	if defined := s.current(name); defined != nil {
		return !defined.dropped
	}
	_, exists := s.existing[s.key(name)]
	return exists
}

func (s *section[T]) hasInAnotherCase(name string) bool {
	for _, keys := range []iter.Seq[string]{maps.Keys(s.existing), maps.Keys(s.byKey), maps.Keys(s.expected)} {
		for key := range keys {
			if key != s.key(name) && strings.EqualFold(key, name) {
				return true
			}
		}
	}
	return false
}

// isAnotherScripts reports whether a script other than the one that runs defines the object, now or later.
func (s *section[T]) isAnotherScripts(name string) bool {
	definer := s.expected[s.key(name)].script
	if defined := s.current(name); definer == nil && defined != nil {
		definer = defined.script
	}
	return definer != nil && s.importer.script != nil && definer != s.importer.script
}

func (s *section[T]) definitions() map[string]definition {
	found := map[string]definition{}
	for key, defined := range s.byKey {
		if !defined.dropped && defined.script != nil {
			found[key] = definition{nameField(&defined.value).String(), defined.script}
		}
	}
	return found
}

func (s *section[T]) expect(found map[string]definition) { s.expected = found }

func (s *section[T]) add(name string, line int) *object[T] {
	added := &object[T]{line: line, script: s.importer.script, fields: map[string]int{}}
	nameField(&added.value).SetString(s.spelling(name))
	s.byKey[s.key(name)], s.inOrder = added, append(s.inOrder, added)
	return added
}

// change runs a CREATE, whose edits apply to an empty object, or an ALTER.
func (s *section[T]) change(at *statement, name string, edits ...func(*object[T])) {
	target, earlier := s.current(name), (*object[T])(nil)
	switch exists := s.has(name); {
	case at.under == guarded && at.alter != exists:
		s.importer.note(at.line, Skipped, "this statement's IF does not hold for %s %s", s.kind, name)
		return
	case at.alter && (s.importer.surveying || s.isAnotherScripts(name)):
		s.importer.changes++
		s.importer.deferred = append(s.importer.deferred, func() { s.change(at, name, edits...) })
		return
	case at.alter && !exists:
		s.importer.fail(at.line, "there is no %s %q", s.kind, name)
		return
	case at.alter && target == nil:
		// A copy, so that the caller's catalog stays as it is.
		target = s.add(name, at.line)
		target.script = nil
		encoded, _ := json.Marshal(s.existing[s.key(name)])
		_ = json.Unmarshal(encoded, &target.value)
	case !at.alter:
		earlier, target = target, s.add(name, at.line)
	}
	s.importer.changes++
	for _, edit := range edits {
		edit(target)
	}
	// The two databases of a dialog each define its types and contract.
	if earlier != nil && !earlier.dropped {
		if earlier.dropped = true; !s.importer.surveying && !reflect.DeepEqual(earlier.value, target.value) {
			s.importer.fail(at.line, "%s %q is defined differently %s; if the two are for different instances, import them apart",
				s.kind, name, s.importer.files.seenFrom(at.line, earlier.line))
		}
	}
}

// drop reports whether the script had defined the object.
func (s *section[T]) drop(name string) bool {
	defined := s.current(name)
	if defined == nil {
		s.add(name, 0).dropped = true
		return false
	}
	had := !defined.dropped
	defined.dropped, defined.script = true, s.importer.script
	return had
}

// values lists the script's objects, and puts their lines in lines.
func (s *section[T]) values(lines map[string]int) (values []T) {
	for _, defined := range s.inOrder {
		if defined.dropped {
			continue
		}
		path := strictjson.Element(s.path, len(values))
		lines[path], values = defined.line, append(values, defined.value)
		for field, line := range defined.fields {
			lines[path+"."+field] = line
		}
	}
	return values
}

// edits collects what the clauses of a statement do to its object.
type edits[T any] []func(*object[T])

func (e *edits[T]) add(edit func(*object[T])) { *e = append(*e, edit) }

// applyTo makes the edits the effect of the statement.
func (e *edits[T]) applyTo(target *section[T], s *statement, name string) {
	s.then(func() { target.change(s, name, *e...) })
}
