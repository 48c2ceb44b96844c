package tsql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// verdict is the result of a test. The order makes AND a minimum and OR a maximum.
type verdict int

const (
	fails verdict = iota - 1
	undecided
	holds
)

func verdictOf(truth bool) verdict {
	if truth {
		return holds
	}
	return fails
}

// views are the catalog views that list broker objects, with the first word of their kind.
var views = map[string]string{
	"SERVICE_MESSAGE_TYPES": "MESSAGE", "SERVICE_CONTRACTS": "CONTRACT", "SERVICE_QUEUES": "QUEUE", "SERVICES": "SERVICE",
	"ROUTES": "ROUTE", "REMOTE_SERVICE_BINDINGS": "REMOTE", "CONVERSATION_PRIORITIES": "BROKER",
	"EVENT_NOTIFICATIONS": "EVENT", "SERVER_EVENT_NOTIFICATIONS": "EVENT",
}

var otherExistenceTests = setOf("OBJECT_ID OBJECTS SYSOBJECTS DATABASE_PERMISSIONS DATABASE_PRINCIPALS DATABASE_PRINCIPAL_ID USER_ID")

func asksWhatExists(test []token) bool {
	return slices.ContainsFunc(test, func(t token) bool {
		name := strings.ToUpper(t.text)
		return views[name] != "" || otherExistenceTests[name]
	})
}

// evaluate answers the tests that need no server: whether a named broker object exists, and comparisons of known values.
func (p *parser) evaluate(test []token, depth int) verdict {
	if len(test) == 0 || depth > limits.Nesting || len(test) > longestExpression {
		return undecided
	}
	for _, operator := range []string{"OR", "AND"} {
		if parts := splitAt(test, operator); len(parts) > 1 {
			verdicts := make([]verdict, len(parts))
			for i, part := range parts {
				verdicts[i] = p.evaluate(part, depth+1)
			}
			if operator == "OR" {
				return slices.Max(verdicts)
			}
			return slices.Min(verdicts)
		}
	}
	if test[0].keyword() == "NOT" {
		return -p.evaluate(test[1:], depth+1)
	}
	if inner, ok := inBrackets(test); ok {
		return p.evaluate(inner, depth+1)
	}
	if query, ok := inBrackets(test[1:]); ok && test[0].keyword() == "EXISTS" {
		return p.exists(query)
	}
	if parts := splitAt(test, "IS"); len(parts) == 2 {
		switch shapeOf(parts[1]) {
		case "NULL":
			return -p.isObject(parts[0])
		case "NOT NULL":
			return p.isObject(parts[0])
		}
	}
	return p.compare(test)
}

// shapeOf writes tokens as words with spaces between them, and each string as a quote.
func shapeOf(tokens []token) string {
	words := make([]string, len(tokens))
	for i, each := range tokens {
		if words[i] = strings.ToUpper(each.text); each.kind == literal {
			words[i] = "'"
		}
	}
	return strings.Join(words, " ")
}

var byName = regexp.MustCompile(`^SELECT (?:TOP 1 )?(?:\* |(?:\w+ \. )?\w+ )FROM SYS \. (\w+) (?:(?:AS )?\w+ )?(?:WITH \( NOLOCK \) )?` +
	`WHERE (?:\w+ \. )?NAME$`)

// exists answers SELECT … FROM sys.view WHERE name = '…'.
func (p *parser) exists(query []token) verdict {
	sides := splitAt(query, "=")
	if len(sides) != 2 {
		return undecided
	}
	match := byName.FindStringSubmatch(shapeOf(sides[0]))
	name, known := p.valueOf(sides[1], 0)
	switch {
	case match == nil || !known || views[match[1]] == "" || variable.MatchString(name.text):
		return undecided
	case views[match[1]] == "QUEUE":
		return p.hasQueueInAnySchema(name.text)
	case p.sections()[views[match[1]]].has(name.text):
		return holds
	case p.sections()[views[match[1]]].hasInAnotherCase(name.text):
		return undecided // that depends on the collation
	}
	return fails
}

// isObject answers OBJECT_ID('…'). Any name but a queue's may be a table or a procedure.
func (p *parser) isObject(call []token) verdict {
	function, arguments := p.callIn(call, 0)
	if function != "OBJECT_ID" {
		return undecided
	}
	scratch := &importer{report: report{files: p.files}}
	reader := parser{importer: scratch, tokens: scratch.scanText(arguments[0])}
	database, name := reader.qualifiedName()
	asksForQueue := len(arguments) == 2 && strings.EqualFold(strings.TrimSpace(arguments[1].text), "SQ")
	switch {
	case scratch.err != nil || len(arguments) > 1 && !asksForQueue:
		return undecided
	case p.queues.has(p.catalogName(database, name.text)):
		return holds
	case asksForQueue:
		return fails
	}
	return undecided
}

// compare answers =, <> and !=. It ignores case, as the usual collations do.
func (p *parser) compare(test []token) verdict {
	at := slices.IndexFunc(test, func(t token) bool { return slices.Contains([]string{"=", "<", "!"}, t.keyword()) })
	if at < 0 {
		return undecided
	}
	end := at + 1
	differs := end < len(test) && slices.Contains([]string{"< >", "! ="}, shapeOf(test[at:end+1]))
	if differs {
		end++
	} else if test[at].keyword() != "=" {
		return undecided
	}
	left, leftKnown := p.valueOf(test[:at], 0)
	right, rightKnown := p.valueOf(test[end:], 0)
	if !leftKnown || !rightKnown || left.kind != right.kind || variable.MatchString(left.text+right.text) {
		return undecided
	}
	return verdictOf(strings.EqualFold(strings.TrimRight(left.text, " "), strings.TrimRight(right.text, " ")) != differs)
}
