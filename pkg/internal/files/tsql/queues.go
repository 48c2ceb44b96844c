package tsql

import (
	"cmp"
	"math"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
)

func (p *parser) queue(s *statement) {
	var changes edits[catalog.Queue]
	if !s.alter {
		name := p.newQueueName(s)
		changes.applyTo(p.queues, s, name)
		changes.add(func(o *object[catalog.Queue]) { o.value.Database = p.origins[strings.ToLower(name)].database })
	} else if name := p.queueName(); p.accept("REBUILD") || p.accept("REORGANIZE") || p.accept("MOVE TO") {
		p.skipRest(name)
		p.note(s.line, Skipped, "the upkeep of queue %s", name.text)
		return
	} else {
		changes.applyTo(p.queues, s, name.text)
	}
	if s.alter || p.at("WITH") {
		p.expect("WITH")
		p.options(func(option string) { changes.add(p.queueOption(option)) },
			"STATUS", "RETENTION", "ACTIVATION", "POISON_MESSAGE_HANDLING")
	}
	if !s.alter && p.accept("ON") {
		p.name() // a filegroup
	}
}

// statusOf leaves out the default.
func statusOf(on bool) string {
	if on {
		return ""
	}
	return catalog.Off
}

func (p *parser) queueOption(option string) func(*object[catalog.Queue]) {
	switch option {
	case "STATUS":
		on := p.isOn()
		return func(o *object[catalog.Queue]) { o.value.Status = statusOf(on) }
	case "RETENTION":
		on := p.isOn()
		return func(o *object[catalog.Queue]) { o.value.Retention = on }
	case "ACTIVATION":
		return p.activation()
	}
	on := true
	if p.accept("(") {
		p.expect("STATUS")
		on = p.isOn()
		p.expect(")")
	}
	return func(o *object[catalog.Queue]) { o.value.Poison = catalog.Poison(statusOf(on)) }
}

// activation reads an ACTIVATION clause. T-SQL cannot name a handler, so it only adjusts one that the queue has already.
func (p *parser) activation() func(*object[catalog.Queue]) {
	line := p.peek(0).line
	if p.expect("("); p.accept("DROP )") {
		return func(o *object[catalog.Queue]) { o.value.Activation = nil }
	}
	var procedure token
	var readers *int
	var on *bool
	p.options(func(option string) {
		switch option {
		case "STATUS":
			on = new(p.isOn())
		case "PROCEDURE_NAME":
			p.expect("=")
			_, procedure = p.qualifiedName()
		case "MAX_QUEUE_READERS":
			p.expect("=")
			readers = new(p.number(0, math.MaxInt16))
		default:
			if p.expect("AS"); !p.accept("SELF") && !p.accept("OWNER") {
				p.literal()
			}
		}
	}, "STATUS", "PROCEDURE_NAME", "MAX_QUEUE_READERS", "EXECUTE", "EXEC")
	p.expect(")")
	return func(o *object[catalog.Queue]) {
		switch existing := cmp.Or(o.value.Activation, p.queues.existing[p.queues.key(o.value.Name)].Activation); {
		case existing != nil:
			kept := *existing
			if kept.MaxReaders = cmp.Or(readers, kept.MaxReaders); on != nil {
				kept.Status = statusOf(*on)
			}
			o.value.Activation = &kept
		case procedure.text == "":
			p.note(line, Skipped, "the activation settings of queue %s, which has no handler", o.value.Name)
		default:
			p.note(procedure.line, Decide,
				"replace procedure %s with a handler, and give queue %s activation: {function: NAME, max_readers: %d}",
				procedure.text, o.value.Name, *cmp.Or(readers, new(1)))
		}
	}
}
