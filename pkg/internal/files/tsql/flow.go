package tsql

import (
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// condition is what must hold for a statement to run.
type condition int

const (
	always condition = iota
	// guarded is under a test of what exists. A CREATE then runs only if its object is missing, and an ALTER only if it is there.
	guarded
	// unknown is under a test that only SQL Server could answer.
	unknown
	// never is in the branch of an IF that is not taken.
	never
)

func (im *importer) run(tokens []token, under condition) {
	p := &parser{im, tokens, map[string]token{}}
	for len(p.tokens) > 0 && p.err == nil {
		if p.peek(0).kind == endOfBatch {
			p.tokens = p.tokens[1:]
			clear(p.locals)
		} else {
			p.statement(under)
		}
	}
}

func (p *parser) statement(under condition) {
	start := p.peek(0)
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > limits.Nesting:
		p.fail(start.line, "statements nest more than %d deep", limits.Nesting)
	case start.kind == endOfBatch || p.accept(";"):
	case p.accept("IF"):
		p.branches(under)
	case p.accept("WHILE") || p.accept("ELSE"):
		p.skipUntil(p.atStatement)
		p.perhaps(func() { p.statement(max(under, unknown)) })
	case p.at("DECLARE") || (p.at("SET") || p.at("SELECT")) && strings.HasPrefix(p.peek(1).keyword(), "@"):
		p.assignments()
	case p.at("BEGIN") && !slices.Contains([]string{"TRAN", "TRANSACTION", "DISTRIBUTED", "DIALOG", "CONVERSATION"}, p.peek(1).keyword()):
		p.block(under)
	case p.at("EXEC") || p.at("EXECUTE"):
		p.execute(under)
	case p.accept("USE"):
		p.use(p.next(), under)
	case p.at("GRANT") || p.at("DENY") || p.at("REVOKE"):
		p.permission(under)
	case p.at("CREATE") || p.at("ALTER") || p.at("DROP"):
		p.definition(under)
	default:
		p.skipStatement()
	}
}

func (p *parser) block(under condition) {
	start := p.next()
	if !p.accept("TRY") && p.accept("CATCH") {
		p.perhaps(func() { p.untilEnd(start, max(under, unknown)) })
	} else {
		p.untilEnd(start, under)
	}
}

func (p *parser) untilEnd(start token, under condition) {
	for !p.at("END") || p.at("END CONVERSATION") {
		if p.peek(0).kind == endOfBatch {
			p.fail(start.line, "this BEGIN has no END")
			return
		}
		p.statement(under)
	}
	_ = p.accept("END TRY") || p.accept("END CATCH") || p.accept("END")
}

func (p *parser) atStatement() bool {
	return structural[p.peek(0).keyword()] || plain[p.peek(0).keyword()]
}

// branches reads an IF, of which at most one branch takes effect.
func (p *parser) branches(under condition) {
	test := p.skipUntil(p.atStatement)
	result, changes := p.evaluate(test, 0), p.changes
	if under == unknown {
		result = undecided // a loop may come back with other values
	}
	if asksWhatExists(test) {
		under = max(under, guarded)
	} else if result == undecided {
		under = max(under, unknown)
	}
	p.branch(result, under)
	for p.accept(";") {
	}
	line := p.peek(0).line
	if !p.accept("ELSE") {
		return
	}
	if result != undecided || p.changes == changes {
		p.branch(-result, under)
		return
	}
	// The test could not be answered, but the first branch fitted what exists.
	before := p.tokens
	p.branch(fails, under)
	if changesObjects(before[:len(before)-len(p.tokens)]) >= 0 {
		p.note(line, Decide, "this ELSE is left out, since the statements under its IF apply; check that SQL Server would take that branch")
	}
}

func (p *parser) branch(taken verdict, under condition) {
	switch taken {
	case holds:
		p.statement(under)
	case undecided:
		p.perhaps(func() { p.statement(under) })
	default:
		line, locals, notes := p.peek(0).line, maps.Clone(p.locals), len(p.notes)
		p.statement(never)
		if p.locals, p.notes = locals, p.notes[:notes]; line > 0 {
			p.note(line, Skipped, "this branch of the IF is not taken")
		}
	}
}

// perhaps reads statements that may not run, so the variables that they set are unknown afterwards.
func (p *parser) perhaps(read func()) {
	before := maps.Clone(p.locals)
	read()
	maps.DeleteFunc(p.locals, func(name string, value token) bool { return before[name] != value })
}

// skipUntil skips tokens up to a semicolon, the batch's end or, outside brackets and CASE, one that stop accepts.
func (p *parser) skipUntil(stop func() bool) []token {
	before, depth := p.tokens, 0
	for p.peek(0).kind != endOfBatch && !p.at(";") && (depth > 0 || !stop()) {
		p.refuseMistypedVerb()
		switch p.next().keyword() {
		case "(", "CASE":
			depth++
		case ")", "END":
			depth = max(0, depth-1)
		case "CREATE":
			if depth > 0 {
				p.fail(before[0].line, "a bracket in this statement is never closed")
			}
		}
	}
	return before[:len(before)-len(p.tokens)]
}

// skipStatement skips a statement that does not affect the catalog, and lists it.
func (p *parser) skipStatement() {
	start, said := p.peek(0), p.opening()
	p.refuseMistypedVerb()
	if p.next(); start.keyword() == "GOTO" || p.at(":") {
		clear(p.locals)
	}
	p.skipRest(start)
	p.note(start.line, Skipped, "%s", said)
}

func (p *parser) skipRest(start token) {
	// These keywords carry on a statement of that kind, as well as beginning their own.
	continuation := map[string]string{"UPDATE": "SET", "ALTER": "SET", "INSERT": "SELECT"}[start.keyword()]
	p.forgetAssigned(p.skipUntil(func() bool {
		next := p.peek(0)
		if p.at("IF EXISTS") && !p.at("IF EXISTS (") || p.at("ALTER COLUMN") || p.at("DROP COLUMN") || p.at("DROP CONSTRAINT") {
			return false
		}
		return structural[next.keyword()] || plain[next.keyword()] && next.startsLine && next.keyword() != continuation
	}))
}

// opening is the first words of a statement. It leaves out strings, which may be passwords.
func (p *parser) opening() string {
	said := ""
	for ahead, words := 0, 0; ahead < 9; ahead++ {
		next := p.peek(ahead)
		joins := next.keyword() == "." || strings.HasSuffix(said, ".")
		if !joins && (words == 3 || next.kind != word && next.kind != quotedName || ahead > 0 && next.startsLine) {
			break
		}
		if !joins {
			said, words = said+" ", words+1
		}
		said += next.text
	}
	return strings.TrimSpace(said + " …")
}

// refuseMistypedVerb keeps CREAT QUEUE from being skipped as some other statement, or as the tail of one.
func (p *parser) refuseMistypedVerb() {
	verb, object := p.peek(0).keyword(), p.peek(1).keyword()
	if _, isBrokerObject := objectKinds[object]; !isBrokerObject && object != "SEND" || structural[verb] {
		return
	}
	for _, meant := range []string{"CREATE", "ALTER", "GRANT"} {
		if isWithinEdits(verb, meant, 2) {
			p.unexpected(meant)
		}
	}
}

func isWithinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || edits == 0 {
		return len(a)+len(b) <= edits
	}
	return isWithinEdits(a[1:], b, edits-1) || isWithinEdits(a, b[1:], edits-1) || isWithinEdits(a[1:], b[1:], edits-1)
}
