package catalog

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// Apply creates or updates the submitted objects by name and, with Prune, drops the others.
// It refuses with parley.ErrInvalidCatalog, whose details point into submitted.
func (c *Catalog) Apply(submitted Document, options parley.ApplyOptions, now time.Time) (*Catalog, []parley.CatalogChange, error) {
	m := &merger{
		prune: options.Prune || submitted.whole, whole: submitted.whole, changes: []parley.CatalogChange{}, paths: map[[2]string]string{},
	}
	old, builtIn := c.Document, BuiltIn()
	merged := Document{
		MessageTypes: merge(m, "message_types", old.MessageTypes, submitted.MessageTypes, builtIn.MessageTypes),
		Contracts:    merge(m, "contracts", old.Contracts, submitted.Contracts, builtIn.Contracts),
		Queues:       merge(m, "queues", old.Queues, m.settleQueues(old.Queues, submitted.Queues), nil),
		Services:     merge(m, "services", old.Services, submitted.Services, nil),
		Routes:       merge(m, "routes", old.Routes, settleRoutes(old.Routes, submitted.Routes, now), builtIn.Routes),
		Priorities:   merge(m, "priorities", old.Priorities, submitted.Priorities, nil),
		Tables:       merge(m, "tables", old.Tables, submitted.Tables, nil),

		EventNotifications: merge(m, "event_notifications", old.EventNotifications, submitted.EventNotifications, nil),
		Authority:          mergeSetting(m, "authority", old.Authority, submitted.Authority),
		Transport:          mergeSetting(m, "transport", old.Transport, submitted.Transport),
		Users:              merge(m, "users", old.Users, submitted.Users, nil),
		Certificates:       merge(m, "certificates", old.Certificates, submitted.Certificates, nil),
		Bindings:           merge(m, "bindings", old.Bindings, submitted.Bindings, nil),
		Grants:             merge(m, "grants", old.Grants, submitted.Grants, nil),
	}
	next := index(merged)
	next.check(m, c)
	if err := m.refusal(); err != nil {
		return nil, nil, err
	}
	return next, m.changes, nil
}

type merger struct {
	problems
	prune, whole bool
	changes      []parley.CatalogChange
	// paths has, by section and name, where each submitted object stands in its document.
	paths map[[2]string]string
}

func merge[T any](m *merger, section string, old, submitted, builtIn []T) []T {
	change := func(action, name string) {
		m.changes = append(m.changes, parley.CatalogChange{Action: action, Kind: kindOf(section), Name: name})
	}
	merged, existing, permanent := []T{}, byName(old), byName(builtIn)
	for i, object := range submitted {
		name, path := nameOf(object), strictjson.Element(section, i)
		if first, twice := m.paths[[2]string{section, name}]; twice && name != "" {
			place{&m.problems, path, ""}.field("name").problem("%q is already defined by %s", name, first)
			continue
		}
		m.paths[[2]string{section, name}] = path
		merged = append(merged, object)
		if before, ok := existing[name]; !ok {
			change(parley.CatalogCreate, name)
		} else if !sameJSON(before, object) && !reflect.DeepEqual(unordered(before), unordered(object)) {
			change(parley.CatalogUpdate, name)
		}
	}
	for _, object := range old {
		name := nameOf(object)
		_, isPermanent := permanent[name]
		switch _, replaced := m.paths[[2]string{section, name}]; {
		case replaced:
		case m.prune && !isPermanent && (m.whole || !isJoined(section, name)):
			change(parley.CatalogDrop, name)
		default:
			merged = append(merged, object)
		}
	}
	slices.SortStableFunc(merged, func(a, b T) int { return strings.Compare(nameOf(a), nameOf(b)) })
	return merged
}

// settleRoutes starts a route's lifetime when it is first applied, so that applying a file again does not renew it.
func settleRoutes(old, submitted []routing.Route, now time.Time) []routing.Route {
	existing, routes := byName(old), slices.Clone(submitted)
	for i := range routes {
		route := &routes[i]
		route.Broker = strings.ToLower(route.Broker)
		if word := strings.ToUpper(route.Address); word == routing.Local || word == routing.Transport {
			route.Address = word
		}
		if route.LifetimeSeconds <= 0 || !route.ExpiresAt.IsZero() {
			continue
		}
		route.ExpiresAt = existing[route.Name].ExpiresAt
		if !sameJSON(*route, existing[route.Name]) {
			route.ExpiresAt = now.Add(time.Duration(route.LifetimeSeconds) * time.Second).UTC()
		}
	}
	return routes
}

// settleQueues lets a queue keep its database, which only a document for the whole catalog can change.
func (m *merger) settleQueues(old, submitted []Queue) []Queue {
	existing, queues := byName(old), slices.Clone(submitted)
	for i := range queues {
		switch queue, had := &queues[i], existing[queues[i].Name].Database; {
		case queue.Database == "" || strings.EqualFold(queue.Database, had):
			queue.Database = had
		case had != "" && !m.prune:
			place{&m.problems, strictjson.Element("queues", i), ""}.field("database").problem(
				"the instance's queue %q is that of database %s; give this one another name, or import both databases together", queue.Name, had)
		}
	}
	return queues
}

// nameOf reads the Name field that every catalog object has.
func nameOf(object any) string { return reflect.ValueOf(object).FieldByName("Name").String() }

func kindOf(section string) string {
	if stem, ok := strings.CutSuffix(section, "ies"); ok {
		return stem + "y"
	}
	return strings.TrimSuffix(section, "s")
}

// unordered is an object's JSON without the order of its members, in which a schema differs between YAML and JSON files.
func unordered(object any) (value any) {
	text, _ := json.Marshal(object) // catalog objects are decoded JSON
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

func sameJSON(a, b any) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// mergeSetting is merge for a section that is one value. Nil stands for a document that leaves it out.
func mergeSetting[T any](m *merger, name string, old, submitted *T) *T {
	var unset T
	var action string
	if submitted == nil && !m.prune {
		return old
	}
	if submitted != nil && sameJSON(*submitted, unset) {
		submitted = nil
	}
	switch {
	case sameJSON(old, submitted):
		return old
	case old == nil:
		action = parley.CatalogCreate
	case submitted == nil:
		action = parley.CatalogDrop
	default:
		action = parley.CatalogUpdate
	}
	m.changes = append(m.changes, parley.CatalogChange{Action: action, Kind: "setting", Name: name})
	return submitted
}
