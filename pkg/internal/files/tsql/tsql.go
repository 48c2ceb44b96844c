// Package tsql reads the Service Broker objects of T-SQL scripts into a catalog.
//
// Start reading at Import. It finds and scans the files (project.go, sqlcmd.go, tokens.go), and then runs their statements
// (flow.go) against sections of the catalog (section.go).
package tsql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// The kinds of Note.
const (
	Skipped = "skipped"
	Decide  = "decide"
)

// Note is a part of a script that was not carried over as it stands.
type Note struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// Import reads a project as if it ran on an instance with the existing catalog. The file has the objects that it defines or changes.
// The error of a mistake is a parley.ErrInvalidCatalog with the file and the line.
func Import(project Project, existing catalog.Document) (*catalogfile.File, []Note, error) {
	files := &sources{}
	scripts, err := files.scanAll(project)
	if err != nil {
		return nil, nil, err
	}
	im := newImporter(files, existing)
	if len(scripts) > 1 {
		// A script may use what a later one defines. The first survey finds the procedures, and the second the objects.
		for range 2 {
			im.surveying = true
			im.runAll(scripts)
			im = im.withSurvey(existing)
		}
	}
	im.runAll(scripts)
	im.script = nil
	for _, change := range im.deferred {
		change()
	}
	im.refuseMergedQueues()
	im.refuseMergedServices()
	im.leaveOutConfigurationService()
	im.settleRoutes()
	if im.err != nil {
		return nil, nil, im.err
	}
	slices.SortStableFunc(im.notes, func(a, b Note) int { return a.Line - b.Line })
	for i := range im.notes {
		im.notes[i].File, im.notes[i].Line = files.locate(im.notes[i].Line)
	}
	return im.file(), im.notes, nil
}

// report is what one pass over the scripts has to say. Its lines count through all files: see sources.
type report struct {
	files *sources
	// err is the first mistake.
	err   error
	notes []Note
	// expanded counts the text that includes, variables and EXEC have yielded.
	expanded int
}

func (r *report) fail(line int, format string, args ...any) {
	if r.err == nil {
		r.err = refuse.With(parley.ErrInvalidCatalog, "%s: %s", r.files.place(line), refuse.Cut(fmt.Sprintf(format, args...), 1000))
	}
}

func (r *report) note(line int, kind, format string, args ...any) {
	r.notes = append(r.notes, Note{Line: line, Kind: kind, Message: refuse.Cut(fmt.Sprintf(format, args...), 1000)})
}

// mayExpand bounds scripts that double their text again and again.
func (r *report) mayExpand(line, bytes int) bool {
	if r.expanded += bytes; r.expanded > expandedBytes {
		r.fail(line, "includes, variables and EXEC expand to more than %d bytes", expandedBytes)
	}
	return r.err == nil
}

type importer struct {
	report
	// surveying is set in a pass that only finds out what each script defines.
	surveying bool
	// script is the one that runs. It is nil while the deferred changes do, which are those to the objects of other scripts.
	script   *script
	deferred []func()
	// changes counts the statements that have taken effect.
	changes int

	depth    int
	database string
	// procedures are those that change broker objects, and executed are those that this script has run.
	procedures map[string][]token
	executed   map[string]bool
	queueOrigins

	types         *section[catalog.MessageType]
	contracts     *section[catalog.Contract]
	queues        *section[catalog.Queue]
	services      *section[catalog.Service]
	routes        *section[routing.Route]
	priorities    *section[catalog.Priority]
	notifications *section[catalog.EventNotification]
	users         *section[catalog.User]
	bindings      *section[catalog.Binding]
	grants        *section[catalog.Grant]
}

func newImporter(files *sources, existing catalog.Document) *importer {
	im := &importer{report: report{files: files}, procedures: map[string][]token{}, queueOrigins: originsOf(existing)}
	im.types = newSection(im, "message_types", "message type", exact, existing.MessageTypes)
	im.contracts = newSection(im, "contracts", "contract", exact, existing.Contracts)
	im.queues = newSection(im, "queues", "queue", strings.ToLower, existing.Queues)
	im.services = newSection(im, "services", "service", exact, existing.Services)
	im.routes = newSection(im, "routes", "route", strings.ToLower, existing.Routes)
	im.priorities = newSection(im, "priorities", "priority", strings.ToLower, existing.Priorities)
	im.notifications = newSection(im, "event_notifications", "event notification", strings.ToLower, existing.EventNotifications)
	im.users = newSection(im, "users", "user", strings.ToLower, existing.Users)
	im.bindings = newSection(im, "bindings", "binding", strings.ToLower, existing.Bindings)
	im.grants = newSection(im, "grants", "grant", strings.ToLower, existing.Grants)
	return im
}

// sections has the kinds of object by their first word in T-SQL.
func (im *importer) sections() map[string]anySection {
	return map[string]anySection{
		"MESSAGE": im.types, "CONTRACT": im.contracts, "QUEUE": im.queues, "SERVICE": im.services, "ROUTE": im.routes,
		"REMOTE": im.bindings, "BROKER": im.priorities, "EVENT": im.notifications, "GRANT": im.grants,
	}
}

// runAll runs each script as on a connection of its own.
func (im *importer) runAll(scripts []*script) {
	for _, each := range scripts {
		im.script, im.database, im.executed = each, each.database, map[string]bool{}
		im.notes = append(im.notes, each.notes...)
		if im.run(each.tokens, always); im.surveying {
			im.err = nil // the last pass meets the mistake again
		}
	}
}

// withSurvey starts a new pass that knows what this one has found.
func (im *importer) withSurvey(existing catalog.Document) *importer {
	next := newImporter(im.files, existing)
	next.procedures = im.procedures
	maps.Copy(next.origins, im.origins)
	for kind, surveyed := range im.sections() {
		next.sections()[kind].expect(surveyed.definitions())
	}
	return next
}

func (im *importer) file() *catalogfile.File {
	lines := map[string]int{"": 1}
	return &catalogfile.File{Name: im.files.name, Lines: lines, Locate: im.files.place, Document: catalog.Document{
		MessageTypes: im.types.values(lines), Contracts: im.contracts.values(lines), Queues: im.queues.values(lines),
		Services: im.services.values(lines), Routes: im.routes.values(lines), Priorities: im.priorities.values(lines),
		EventNotifications: im.notifications.values(lines), Users: im.users.values(lines), Bindings: im.bindings.values(lines),
		Grants: im.grants.values(lines),
	}}
}
