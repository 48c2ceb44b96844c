package tsql

import (
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

func (p *parser) binding(s *statement) {
	var changes edits[catalog.Binding]
	changes.applyTo(p.bindings, s, p.name().text)
	if p.owner(s); !s.alter {
		p.expect("TO SERVICE")
		service := p.literal()
		changes.add(func(o *object[catalog.Binding]) { o.value.Service = service.text })
	}
	p.expect("WITH")
	p.options(func(option string) {
		if option == "USER" {
			p.expect("=")
			user := p.name()
			changes.add(func(o *object[catalog.Binding]) { o.value.User = p.user(user) })
		} else if p.isOn() {
			changes.add(func(o *object[catalog.Binding]) {
				p.note(s.line, Decide, "binding %s is no longer anonymous; give the far instance this one's certificate", o.value.Name)
			})
		}
	}, "USER", "ANONYMOUS")
}

// user adds a user unless the instance has it, whose credentials must stay.
func (im *importer) user(name token) string {
	if !im.users.has(name.text) {
		im.users.add(name.text, name.line)
		im.note(name.line, Decide, "user %s has no credentials; give it a certificate, a token or an IAM principal", name.text)
	}
	return im.users.spelling(name.text)
}

// permission reads a GRANT, DENY or REVOKE. Only SEND and RECEIVE have counterparts.
func (p *parser) permission(under condition) {
	said, start := p.opening(), p.next()
	if under == guarded {
		under = always // each of them is harmless to repeat
	}
	s := &statement{line: start.line, alter: true, under: under}
	optionOnly := p.accept("GRANT OPTION FOR")
	rights := p.rights()
	var service, queue token
	switch {
	case rights["SEND"]:
		p.expect("ON SERVICE : :")
		service = p.name()
	case rights["RECEIVE"]:
		p.expect("ON")
		p.accept("OBJECT : :")
		queue = p.queueName()
	default:
		p.skipUntil(func() bool { return p.at("TO") || p.at("FROM") })
	}
	p.oneOf("TO", "FROM")
	grants := start.keyword() == "GRANT"
	p.list(func() {
		switch user := p.name(); {
		case optionOnly:
		case systemQueues[strings.ToUpper(queue.text)] || strings.HasPrefix(service.text, systemServices):
			p.note(start.line, Skipped, "the right to %s, which is SQL Server's own", queue.text+service.text)
		case rights["SEND"]:
			s.then(func() {
				p.services.change(s, service.text, func(o *object[catalog.Service]) { p.setSend(o, user, grants) })
			})
		case rights["RECEIVE"]:
			s.then(func() { p.setReceive(s, queue, user, grants) })
		}
	})
	_ = p.accept("WITH GRANT OPTION") || p.accept("CASCADE")
	if p.accept("AS") {
		p.name()
	}
	switch {
	case optionOnly || !rights["SEND"] && !rights["RECEIVE"]:
		s.under = always
		p.note(start.line, Skipped, "%s", said)
	case start.keyword() == "DENY":
		p.note(start.line, Decide, "DENY is read as REVOKE, so it does not outweigh a grant to public")
	case len(rights) > 1:
		p.note(start.line, Skipped, "the rights besides SEND and RECEIVE")
	}
	p.finish(s)
}

const systemServices = "http://schemas.microsoft.com/SQL/"

var systemQueues = setOf("QUERYNOTIFICATIONERRORSQUEUE EVENTNOTIFICATIONERRORSQUEUE SERVICEBROKERQUEUE")

// rights reads the permissions before ON or TO, by their first words.
func (p *parser) rights() map[string]bool {
	rights := map[string]bool{}
	p.list(func() {
		if rights[p.peek(0).keyword()] = true; !permissionWords[p.peek(0).keyword()] {
			p.unexpected("a permission, such as SEND,")
		}
		if first := p.next().keyword(); first != "SEND" && first != "RECEIVE" {
			p.skipUntil(func() bool { return slices.ContainsFunc([]string{",", "ON", "TO", "FROM"}, p.at) })
		}
	})
	return rights
}

var permissionWords = setOf(`ADMINISTER ALL ALTER AUTHENTICATE BACKUP CHECKPOINT CONNECT CONTROL CREATE DELETE DROP ENABLE EXEC EXECUTE
	EXTERNAL IMPERSONATE INSERT KILL RECEIVE REFERENCES SELECT SEND SHOWPLAN SHUTDOWN SUBSCRIBE TAKE UNMASK UNSAFE UPDATE VIEW`)

func (im *importer) setSend(o *object[catalog.Service], user token, grants bool) {
	party := im.users.spelling(user.text)
	if strings.EqualFold(party, catalog.Public) {
		party = catalog.Public
	} else if grants {
		party = im.user(user)
	}
	at := slices.Index(o.value.Send, party)
	if grants && at < 0 {
		o.value.Send = append(o.value.Send, party)
	} else if !grants && at >= 0 {
		o.value.Send = slices.Delete(o.value.Send, at, at+1)
	}
	if grants && party == catalog.Public {
		im.note(user.line, Decide, "public lets anyone who can deliver to this instance begin dialogs with %s", o.value.Name)
	}
}

func (im *importer) setReceive(s *statement, queue, user token, grants bool) {
	name := im.users.spelling(user.text) + " receives " + queue.text
	im.changes++
	switch {
	case strings.EqualFold(user.text, catalog.Public):
		im.note(user.line, Decide, "RECEIVE cannot go to public; grant it to each user")
	case !grants && im.grants.isAnotherScripts(name):
		im.deferred = append(im.deferred, func() { im.setReceive(s, queue, user, grants) })
	case grants && !im.grants.has(name):
		grant := im.grants.add(name, s.line)
		grant.value.User, grant.value.Queue, grant.value.Rights = im.user(user), queue.text, []catalog.Right{catalog.RightReceive}
	case !grants && !im.grants.drop(name):
		im.note(s.line, Skipped, "taking RECEIVE from %s; a script drops no grant from the instance", user.text)
	}
}
