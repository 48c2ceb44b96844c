package tsql

import (
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/validation"
)

func (p *parser) messageType(s *statement) {
	var changes edits[catalog.MessageType]
	changes.applyTo(p.types, s, p.name().text)
	if p.owner(s); !s.alter && !p.at("VALIDATION") {
		return
	}
	p.expect("VALIDATION =")
	given := p.oneOf("NONE", "EMPTY", "WELL_FORMED_XML", "VALID_XML")
	mode := map[string]validation.Mode{
		"EMPTY": validation.Empty, "WELL_FORMED_XML": validation.WellFormedXML, "VALID_XML": validation.WellFormedXML,
	}[given]
	changes.add(func(o *object[catalog.MessageType]) { o.value.Validation, o.value.Schema = mode, nil })
	if given == "VALID_XML" {
		p.expect("WITH SCHEMA COLLECTION")
		_, schema := p.qualifiedName()
		changes.add(func(o *object[catalog.MessageType]) {
			p.note(schema.line, Decide, "message type %s is now checked only as well-formed XML, not against %s", o.value.Name, schema.text)
		})
	}
}

func (p *parser) contract(s *statement) {
	if s.alter {
		p.fail(s.line, "T-SQL has no ALTER CONTRACT; create the contract again with all its messages")
	}
	var changes edits[catalog.Contract]
	changes.applyTo(p.contracts, s, p.name().text)
	p.owner(s)
	p.expect("(")
	messages, lines := map[string]catalog.SentBy{}, map[string]int{}
	p.list(func() {
		messageType := p.name()
		if _, twice := messages[messageType.text]; twice {
			p.fail(messageType.line, "the contract has message type %q twice (%d)", messageType.text, errnum.TypeTwiceInContract)
		}
		p.expect("SENT BY")
		messages[messageType.text] = catalog.SentBy(strings.ToLower(p.oneOf("INITIATOR", "TARGET", "ANY")))
		lines[strictjson.Member("messages", messageType.text)] = messageType.line
	})
	p.expect(")")
	changes.add(func(o *object[catalog.Contract]) { o.value.Messages, o.fields = messages, lines })
}

func (p *parser) service(s *statement) {
	var changes edits[catalog.Service]
	name := p.name().text
	changes.applyTo(p.services, s, name)
	if p.owner(s); !s.alter || !p.at("(") {
		p.expect("ON QUEUE")
		queue := p.queueName()
		changes.add(func(o *object[catalog.Service]) { o.value.Queue, o.fields["queue"] = queue.text, queue.line })
		if key := strings.ToLower(queue.text); !s.alter {
			p.tenants[key] = append(p.tenants[key], tenant{name, s.line, p.script})
		}
	}
	if !p.accept("(") {
		return
	}
	p.list(func() {
		adds := true
		if s.alter {
			adds = p.oneOf("ADD", "DROP") == "ADD"
			p.expect("CONTRACT")
		}
		contract := p.name()
		changes.add(func(o *object[catalog.Service]) {
			switch at := slices.Index(o.value.Contracts, contract.text); {
			case adds && at < 0:
				o.fields[strictjson.Element("contracts", len(o.value.Contracts))] = contract.line
				o.value.Contracts = append(o.value.Contracts, contract.text)
			case !adds && at >= 0:
				o.value.Contracts = slices.Delete(o.value.Contracts, at, at+1)
			case !adds && !p.contracts.has(contract.text):
				p.fail(contract.line, "there is no contract %q", contract.text)
			}
		})
	})
	p.expect(")")
}

func (p *parser) priority(s *statement) {
	var changes edits[catalog.Priority]
	changes.applyTo(p.priorities, s, p.name().text)
	if p.expect("FOR CONVERSATION"); !s.alter && !p.at("SET (") {
		return
	}
	p.expect("SET (")
	p.options(func(option string) {
		var value token
		var level *int
		switch p.expect("="); {
		case option == "PRIORITY_LEVEL":
			if !p.accept("DEFAULT") {
				level = new(p.number(1, 10))
			}
		case p.accept("ANY"):
		case option == "REMOTE_SERVICE_NAME":
			value = p.literal()
		default:
			value = p.name()
		}
		changes.add(func(o *object[catalog.Priority]) {
			switch option {
			case "CONTRACT_NAME":
				o.value.Contract, o.fields["contract"] = value.text, value.line
			case "LOCAL_SERVICE_NAME":
				o.value.LocalService, o.fields["local_service"] = value.text, value.line
			case "REMOTE_SERVICE_NAME":
				o.value.RemoteService = value.text
			default:
				o.value.Level = level
			}
		})
	}, "CONTRACT_NAME", "LOCAL_SERVICE_NAME", "REMOTE_SERVICE_NAME", "PRIORITY_LEVEL")
	p.expect(")")
}
