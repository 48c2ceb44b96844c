package tsql

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

// queueOrigins keeps like-named queues of two databases apart, or their readers would get each other's messages.
type queueOrigins struct {
	// origins has the queues of the instance and the scripts, by their names in the catalog in lower case.
	origins map[string]origin
	// creations and tenants have each CREATE QUEUE and CREATE SERVICE, whether or not it runs, by the queue's key.
	creations map[string][]creation
	tenants   map[string][]tenant
}

type origin struct {
	// database is empty if unknown. Written is the name within it, and is empty for a queue of the instance, as script is.
	database, written string
	script            *script
}

type creation struct {
	origin
	line  int
	plain bool
}

type tenant struct {
	service string
	line    int
	script  *script
}

func originsOf(existing catalog.Document) queueOrigins {
	q := queueOrigins{map[string]origin{}, map[string][]creation{}, map[string][]tenant{}}
	for _, queue := range existing.Queues {
		q.origins[strings.ToLower(queue.Name)] = origin{database: queue.Database}
	}
	return q
}

func (p *parser) use(database token, under condition) {
	if under != never {
		p.database = strings.ToValidUTF8(database.text, "?")
	}
	if strings.EqualFold(database.text, "master") {
		p.note(database.line, Skipped, "USE master")
	} else {
		p.note(database.line, Skipped, "USE %s; the objects of all databases go into the one instance", database.text)
	}
}

// catalogName is a queue's own name, or Database.Name if another database has that. An empty database is the current one.
func (im *importer) catalogName(database, name string) string {
	database = cmp.Or(database, im.database)
	qualified := database + "." + name
	first, taken := im.origins[strings.ToLower(name)]
	_, hasQualified := im.origins[strings.ToLower(qualified)]
	switch {
	case !taken || database == "" || strings.EqualFold(first.database, database):
	case first.database != "" || hasQualified || first.script == im.script:
		name = qualified
	}
	return im.queues.spelling(name)
}

// queueName reads the name of a queue, and returns its name in the catalog.
func (p *parser) queueName() token {
	database, name := p.qualifiedName()
	written := name.text
	name.text = p.catalogName(database, written)
	if first := p.origins[strings.ToLower(written)]; database+p.database == "" && first.database != "" {
		for key, other := range p.origins {
			if other.database != "" && key == strings.ToLower(other.database+"."+written) && !strings.EqualFold(other.database, first.database) {
				p.note(name.line, Decide, "several databases have a queue %s, and this is taken for that of %s; say which with USE or --database",
					written, first.database)
				break
			}
		}
	}
	return name
}

// newQueueName is queueName for a CREATE.
func (p *parser) newQueueName(s *statement) string {
	database, written := p.qualifiedName()
	name := p.catalogName(database, written.text)
	key, this := strings.ToLower(name), origin{cmp.Or(database, p.database), written.text, p.script}
	p.creations[key] = append(p.creations[key], creation{this, s.line, s.under == always})
	s.then(func() {
		first, taken := p.origins[key]
		renamed := !strings.EqualFold(name, written.text)
		switch {
		case first.written != "" && !strings.EqualFold(first.written, written.text),
			renamed && first.database != "" && !strings.EqualFold(first.database, this.database):
			p.fail(s.line, "this queue and another would both be named %s; rename one of them", name)
		case renamed:
			p.note(written.line, Decide, "this queue is named %s, since another database has a queue %s too", name, written.text)
		}
		if !taken || first.database == "" && this.database != "" {
			p.origins[key] = this
		}
	})
	return name
}

// hasQueueInAnySchema answers sys.service_queues, whose names have no schema.
func (p *parser) hasQueueInAnySchema(name string) verdict {
	if p.queues.has(p.catalogName("", name)) {
		return holds
	}
	for key, queue := range p.origins {
		elsewhere := queue.database != "" && p.database != "" && !strings.EqualFold(queue.database, p.database)
		if !elsewhere && strings.HasSuffix(key, "."+strings.ToLower(name)) {
			return undecided
		}
	}
	return fails
}

// refuseMergedServices keeps a second database's service from replacing the first's, or from being taken for it under an IF.
func (im *importer) refuseMergedServices() {
	databases := map[string]string{}
	for name, service := range im.services.existing {
		databases[name] = im.origins[strings.ToLower(service.Queue)].database
	}
	for _, key := range slices.Sorted(maps.Keys(im.tenants)) {
		for _, each := range im.tenants[key] {
			first, this := databases[each.service], im.origins[key].database
			if first != "" && this != "" && !strings.EqualFold(first, this) {
				im.fail(each.line, "there is a service %s of database %s too, and this one is of %s; rename one, or give each its own instance",
					each.service, first, this)
			}
			databases[each.service] = cmp.Or(first, this)
		}
	}
}

// refuseMergedQueues looks at the queues whose database is not known on one side. It takes them for two if their services differ.
func (im *importer) refuseMergedQueues() {
	served := map[string][]string{}
	for _, service := range slices.Sorted(maps.Keys(im.services.existing)) {
		key := strings.ToLower(im.services.existing[service].Queue)
		served[key] = append(served[key], service)
	}
	for _, key := range slices.Sorted(maps.Keys(im.creations)) {
		first := im.creations[key][0]
		im.compareWithInstance(key, first, served[key])
		for _, other := range im.creations[key][1:] {
			if other.script != first.script && (first.database == "" || other.database == "") {
				im.compareScripts(key, first, other)
			}
		}
	}
}

func (im *importer) compareWithInstance(key string, created creation, served []string) {
	queue, tenants := im.queues.existing[key], im.tenants[key]
	switch {
	case len(served) == 0 || len(tenants) == 0 || queue.Database != "" && created.database != "":
	case slices.ContainsFunc(tenants, func(t tenant) bool { return slices.Contains(served, t.service) }):
	case created.database == "":
		im.note(created.line, Decide, "the instance's queue %s, which serves %s, is taken for this one; if this is another database's, "+
			"name that with USE or --database", queue.Name, served[0])
	default:
		im.fail(created.line, "the instance has a queue %s for service %s, and does not say of which database; "+
			"add database: NAME to that queue with parley catalog and apply, and try again", queue.Name, served[0])
	}
}

func (im *importer) compareScripts(key string, first, other creation) {
	inFirst, all := map[string]bool{}, map[string]bool{}
	for _, each := range im.tenants[key] {
		inFirst[each.service], all[each.service] = inFirst[each.service] || each.script == first.script, true
	}
	if len(all) < 2 || slices.ContainsFunc(im.tenants[key], func(t tenant) bool { return t.script == other.script && inFirst[t.service] }) {
		return
	}
	if there := im.files.seenFrom(other.line, first.line); first.plain && other.plain {
		im.fail(other.line, "queue %s is also created %s; begin both scripts with USE, to tell whether these are one queue or two",
			other.written, there)
	} else {
		im.note(other.line, Decide, "queue %s is taken for the one %s; if they are of two databases, begin both scripts with USE",
			other.written, there)
	}
}
