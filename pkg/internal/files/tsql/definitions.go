package tsql

import (
	"slices"
	"strings"
)

// statement is a CREATE, ALTER or GRANT of a broker object.
type statement struct {
	line  int
	alter bool
	under condition
	// effects change the catalog. They run once the whole statement is read, and only if it would run.
	effects []func()
}

func (s *statement) then(effect func()) { s.effects = append(s.effects, effect) }

// objectKinds are the broker's kinds of object, by their first word.
var objectKinds = map[string]string{
	"MESSAGE": "MESSAGE TYPE", "CONTRACT": "CONTRACT", "QUEUE": "QUEUE", "SERVICE": "SERVICE", "ROUTE": "ROUTE",
	"REMOTE": "REMOTE SERVICE BINDING", "BROKER": "BROKER PRIORITY", "EVENT": "EVENT NOTIFICATION",
}

var readers = map[string]func(*parser, *statement){
	"MESSAGE": (*parser).messageType, "CONTRACT": (*parser).contract, "QUEUE": (*parser).queue, "SERVICE": (*parser).service,
	"ROUTE": (*parser).route, "REMOTE": (*parser).binding, "BROKER": (*parser).priority, "EVENT": (*parser).eventNotification,
}

// otherKinds are all else that T-SQL creates or alters. A word that is in neither list is a typo.
var otherKinds = setOf(`AGGREGATE APPLICATION ASSEMBLY ASYMMETRIC AUTHORIZATION AVAILABILITY CERTIFICATE CLUSTERED COLUMN COLUMNSTORE
	CREDENTIAL CRYPTOGRAPHIC DATABASE DEFAULT ENDPOINT EXTERNAL FULLTEXT INDEX JSON LOGIN MASTER MATERIALIZED NONCLUSTERED PARTITION
	PRIMARY RESOURCE ROLE RULE SCHEMA SEARCH SECURITY SELECTIVE SEQUENCE SERVER SPATIAL STATISTICS SYMMETRIC SYNONYM TABLE TYPE UNIQUE
	USER VECTOR WORKLOAD XML`)

func (p *parser) definition(under condition) {
	start, ahead := p.peek(0), parser{importer: p.importer, tokens: p.tokens[1:]}
	ahead.accept("OR ALTER")
	verb, first := start.keyword(), ahead.peek(0).keyword()
	kind, isBrokerObject := objectKinds[first]
	switch {
	case verb != "DROP" && slices.Contains([]string{"PROC", "PROCEDURE", "FUNCTION", "TRIGGER", "VIEW"}, first):
		p.tokens = ahead.tokens[1:]
		p.module(start, first)
	case otherKinds[first] || ahead.at("EVENT SESSION") || ahead.at("SERVICE MASTER KEY") || verb == "DROP" && !isBrokerObject:
		p.skipStatement()
	case !isBrokerObject:
		ahead.unexpected("a kind of object, such as QUEUE or SERVICE,")
	default:
		p.next()
		p.expect(kind)
		s := &statement{line: start.line, alter: verb == "ALTER", under: under}
		if verb == "DROP" {
			p.drop(s, first)
		} else {
			readers[first](p, s)
		}
		p.finish(s)
	}
}

// finish insists that nothing is left of the statement, since a clause that is not understood would be lost.
func (p *parser) finish(s *statement) {
	next := p.peek(0)
	isLabel := next.kind == word && p.peek(1).keyword() == ":"
	if next.kind != endOfBatch && !p.at(";") && !structural[next.keyword()] && !plain[next.keyword()] && !isLabel {
		p.unexpected("the end of the statement")
	}
	if s.under == never {
		return
	}
	if s.under == unknown {
		p.note(s.line, Decide,
			"this is not imported, since only SQL Server can tell whether it would run; move it out of its IF, WHILE or CATCH")
		return
	}
	for _, effect := range s.effects {
		if p.err == nil {
			effect()
		}
	}
}

// drop handles DROP, which removes only objects that this script has defined, so that the order of scripts does not matter.
func (p *parser) drop(s *statement, kind string) {
	p.accept("IF EXISTS")
	section := p.sections()[kind]
	p.list(func() {
		var name string
		if kind == "QUEUE" {
			name = p.queueName().text
		} else {
			name = p.name().text
		}
		s.then(func() {
			if section.has(name) {
				p.changes++
			}
			if said := strings.ToLower(objectKinds[kind]) + " " + name; section.isAnotherScripts(name) {
				p.note(s.line, Decide, "%s is kept, since another script defines it; to run scripts in an order, include them with :r", said)
			} else if section.drop(name) {
				p.note(s.line, Decide, "%s is left out, since the script drops it again", said)
			} else {
				p.note(s.line, Skipped, "the DROP of %s; a script drops nothing from the instance", said)
			}
		})
	})
	if kind == "EVENT" {
		p.notificationScope()
	}
}

// owner skips an AUTHORIZATION clause.
func (p *parser) owner(s *statement) {
	if s.alter || !p.accept("AUTHORIZATION") {
		return
	}
	if owner := p.name(); !strings.EqualFold(owner.text, "dbo") {
		s.then(func() { p.note(owner.line, Skipped, "AUTHORIZATION %s; objects have no owners", owner.text) })
	}
}
