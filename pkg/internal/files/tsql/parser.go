package tsql

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// parser reads tokens. After the importer's first mistake it sees only ends of batches, so its callers need not check.
type parser struct {
	*importer
	tokens []token
	// locals are the variables of this batch whose values are known, by their names in upper case.
	locals map[string]token
}

func (p *parser) peek(ahead int) token {
	if p.err != nil || ahead >= len(p.tokens) {
		return token{}
	}
	return p.tokens[ahead]
}

func (p *parser) next() token {
	next := p.peek(0)
	if next.kind != endOfBatch {
		p.tokens = p.tokens[1:]
	}
	return next
}

// at reports whether the keywords of a phrase come next.
func (p *parser) at(phrase string) bool {
	ahead := 0
	for keyword := range strings.SplitSeq(phrase, " ") {
		if next := p.peek(ahead); next.kind != word && next.kind != symbol || !strings.EqualFold(next.text, keyword) {
			return false
		}
		ahead++
	}
	return true
}

func (p *parser) accept(phrase string) bool {
	found := p.at(phrase)
	if found {
		p.tokens = p.tokens[1+strings.Count(phrase, " "):]
	}
	return found
}

func (p *parser) expect(phrase string) {
	for keyword := range strings.SplitSeq(phrase, " ") {
		p.oneOf(keyword)
	}
}

func (p *parser) oneOf(keywords ...string) string {
	if !slices.Contains(keywords, p.peek(0).keyword()) {
		p.unexpected(strings.Join(keywords, " or "))
	}
	return p.next().keyword()
}

func (p *parser) unexpected(wanted string) {
	found := "the end of the batch"
	if p.peek(0).kind != endOfBatch {
		found = strconv.Quote(refuse.Cut(p.peek(0).text, 60))
	}
	p.fail(p.peek(0).line, "expected %s and found %s", wanted, found)
}

func (p *parser) name() token {
	next := p.peek(0)
	isPlain := next.kind == word && !strings.HasPrefix(next.text, "@") && !reserved[next.keyword()]
	if !isPlain && next.kind != quotedName || next.text == "" {
		p.unexpected("a name")
	}
	return p.settled(p.next())
}

// qualifiedName reads name, schema.name, database.schema.name or database..name. The default schema is left out.
func (p *parser) qualifiedName() (database string, name token) {
	parts := []token{p.name()}
	for len(parts) < 3 && p.accept(".") {
		if p.accept(".") {
			parts = append(parts, token{text: "dbo"})
		}
		parts = append(parts, p.name())
	}
	name = parts[len(parts)-1]
	if len(parts) > 1 && !strings.EqualFold(parts[len(parts)-2].text, "dbo") {
		name.text = parts[len(parts)-2].text + "." + name.text
	}
	if len(parts) > 2 {
		database = parts[0].text
	}
	return database, name
}

func (p *parser) literal() token {
	if p.peek(0).kind != literal {
		p.unexpected("a string in single quotes")
	}
	return p.settled(p.next())
}

func (p *parser) settled(value token) token {
	// Bytes that are not UTF-8 are harmless in a comment. In a name they would never match the far instance's spelling.
	if !utf8.ValidString(value.text) {
		p.fail(value.line, "%.60q is not UTF-8; save the script as UTF-8 or UTF-16", value.text)
	}
	p.refuseUnset(value)
	return value
}

func (p *parser) number(least, most int) int {
	number, err := strconv.Atoi(p.peek(0).keyword())
	if err != nil || number < least || number > most {
		p.unexpected("a number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most))
	}
	p.next()
	return number
}

// isOn reads = ON or = OFF.
func (p *parser) isOn() bool {
	p.expect("=")
	return p.oneOf("ON", "OFF") == "ON"
}

// list reads one or more elements with commas between them.
func (p *parser) list(element func()) {
	for element(); p.accept(","); {
		element()
	}
}

// options reads one or more of the named options, each at most once. T-SQL lets the commas between them be left out.
func (p *parser) options(read func(option string), names ...string) {
	for more := true; more; more = p.accept(",") || slices.Contains(names, p.peek(0).keyword()) {
		option := p.oneOf(names...)
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == option })
		if read(option); len(names) == 0 {
			return
		}
	}
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for _, member := range strings.Fields(words) {
		set[member] = true
	}
	return set
}

const (
	// structuralWords begin the statements that bear on the catalog or on which statements run.
	structuralWords = "CREATE ALTER DROP GRANT DENY REVOKE IF ELSE WHILE BEGIN END EXEC EXECUTE USE "
	plainWords      = "SELECT INSERT UPDATE DELETE MERGE TRUNCATE DECLARE SET PRINT RAISERROR THROW RETURN GOTO BREAK CONTINUE WAITFOR " +
		"COMMIT ROLLBACK SAVE BACKUP RESTORE OPEN CLOSE FETCH DEALLOCATE DBCC CHECKPOINT RECONFIGURE REVERT "
)

var (
	structural = setOf(structuralWords)
	plain      = setOf(plainWords + "SEND RECEIVE GET MOVE ENABLE DISABLE")
	reserved   = setOf(structuralWords + "SELECT INSERT UPDATE DELETE DECLARE SET PRINT WITH ON TO FOR FROM AUTHORIZATION")
)
