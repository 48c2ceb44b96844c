package tsql

import (
	"regexp"
	"slices"
	"strings"
)

// module skips a procedure, function, trigger or view, which runs to the end of its batch.
func (p *parser) module(start token, kind string) {
	_, name := p.qualifiedName()
	var body []token
	for previous := ""; p.peek(0).kind != endOfBatch; {
		next := p.next()
		isHeader := previous == "EXEC" || previous == "EXECUTE" || strings.HasPrefix(previous, "@")
		if body != nil {
			body = append(body, next)
		} else if next.keyword() == "AS" && !isHeader {
			body = []token{}
		}
		previous = next.keyword()
	}
	said, inside := strings.ToLower(kind)+" "+name.text, parser{importer: p.importer, tokens: body}
	if first := changesObjects(body); first >= 0 {
		p.procedures[strings.ToLower(name.text)] = body
		delete(p.executed, strings.ToLower(name.text))
		p.note(start.line, Decide, "%s changes broker objects, first %s; that is imported only if a script executes it",
			said, p.files.seenFrom(start.line, body[first].line))
		return
	}
	talks := false
	for ; len(inside.tokens) > 0 && p.err == nil; inside.next() {
		talks = talks || slices.ContainsFunc([]string{"RECEIVE", "SEND ON", "BEGIN DIALOG", "END CONVERSATION"}, inside.at)
	}
	if talks {
		p.note(start.line, Decide, "%s sends or receives; rewrite it as a handler or a client of the API", said)
	} else {
		p.note(start.line, Skipped, "%s", said)
	}
}

var brokerStatement = regexp.MustCompile(`(?i)\b((CREATE|ALTER)\s+(MESSAGE\s+TYPE|CONTRACT|QUEUE|SERVICE|ROUTE|REMOTE\s+SERVICE|` +
	`BROKER\s+PRIORITY|EVENT\s+NOTIFICATION)|GRANT\s+(SEND|RECEIVE))\b`)

// changesObjects returns the index of the first broker statement, or of a string that holds one, or -1.
func changesObjects(tokens []token) int {
	for i, each := range tokens {
		verb, object := each.keyword(), ""
		if i+1 < len(tokens) {
			object = tokens[i+1].keyword()
		}
		if (verb == "CREATE" || verb == "ALTER") && objectKinds[object] != "" || verb == "GRANT" && (object == "SEND" || object == "RECEIVE") ||
			each.kind == literal && brokerStatement.MatchString(each.text) {
			return i
		}
	}
	return -1
}

// execute reads the SQL in a string whose value is known, and that of a procedure of the scripts that changes broker objects.
func (p *parser) execute(under condition) {
	said, start := p.opening(), p.next()
	if strings.HasPrefix(p.peek(0).keyword(), "@") && p.peek(1).keyword() == "=" {
		delete(p.locals, p.peek(0).keyword())
		p.tokens = p.tokens[2:]
	}
	dynamic, called := p.accept("("), []string{}
	for !dynamic && (p.peek(0).kind == word || p.peek(0).kind == quotedName) {
		if called = append(called, p.next().text); !p.accept(".") {
			break
		}
		if p.accept(".") {
			called = append(called, "dbo")
		}
	}
	// A USE in what is executed ends with it.
	defer func(database string) { p.database = database }(p.database)
	if len(called) == 3 {
		p.database, called = called[0], called[1:]
	}
	name := strings.TrimPrefix(strings.ToLower(strings.Join(called, ".")), "dbo.")
	switch body, known := p.procedures[name]; {
	case under == never:
	case dynamic || strings.HasSuffix(name, "sp_executesql"):
		_ = p.accept("@statement =") || p.accept("@stmt =")
		p.executeString(start, under)
	case known && !p.executed[name]:
		// Once is enough for statements that only define, and it bounds procedures that call each other.
		p.executed[name] = true
		p.run(append(slices.Clip(body), token{line: start.line}), under)
	default:
		p.note(start.line, Skipped, "%s", said)
	}
	p.skipRest(start)
}

func (p *parser) executeString(start token, under condition) {
	text, known := p.valueOf(p.skipUntil(func() bool { return p.at(")") || p.at(",") || p.atStatement() }), 0)
	switch {
	case !known || text.kind != literal:
		p.note(start.line, Decide, "SQL that is built at run time is not read; write out any broker statements in it")
	case p.at(") AT"):
		p.note(start.line, Decide, "SQL for a linked server is not read; import it apart, for that server's instance")
	default:
		p.run(p.scanText(text), under)
	}
}
