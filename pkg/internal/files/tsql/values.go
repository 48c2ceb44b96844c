package tsql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// Past these, a value or a test counts as one that only SQL Server knows.
const (
	longestExpression = 4096
	mostLocals        = 100
)

// splitAt cuts tokens at a keyword, outside brackets and CASE.
func splitAt(tokens []token, keyword string) (parts [][]token) {
	start, depth := 0, 0
	for i, each := range tokens {
		switch each.keyword() {
		case "(", "CASE":
			depth++
		case ")", "END":
			depth--
		case keyword:
			if depth == 0 {
				parts, start = append(parts, tokens[start:i]), i+1
			}
		}
	}
	return append(parts, tokens[start:])
}

// inBrackets returns what one pair of brackets around all the tokens holds.
func inBrackets(tokens []token) ([]token, bool) {
	depth := 0
	for i, each := range tokens {
		switch each.keyword() {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth <= 0 {
			return tokens[min(1, i):i], i > 0 && i == len(tokens)-1
		}
	}
	return nil, false
}

// valueOf works out an expression of literals and known variables. A string is a literal token, and a whole number a word.
func (p *parser) valueOf(expression []token, depth int) (value token, known bool) {
	if len(expression) == 0 || len(expression) > longestExpression || depth > limits.Nesting {
		return token{}, false
	}
	if terms := splitAt(expression, "+"); len(terms) > 1 {
		values := p.valuesOf(terms, depth)
		if values == nil || slices.ContainsFunc(values, func(t token) bool { return t.kind != literal }) {
			return token{}, false
		}
		return p.concatenate(values)
	}
	if inner, ok := inBrackets(expression); ok {
		return p.valueOf(inner, depth+1)
	}
	if len(expression) > 1 {
		return p.resultOf(p.callIn(expression, depth))
	}
	if value = expression[0]; value.kind == literal {
		return value, true
	}
	if number, err := strconv.Atoi(value.keyword()); err == nil {
		return token{kind: word, text: strconv.Itoa(number), line: value.line}, true
	}
	value, known = p.locals[value.keyword()]
	return value, known
}

// valuesOf is nil unless all are known.
func (p *parser) valuesOf(expressions [][]token, depth int) []token {
	values := make([]token, len(expressions))
	for i, expression := range expressions {
		var known bool
		if values[i], known = p.valueOf(expression, depth+1); !known {
			return nil
		}
	}
	return values
}

// callIn returns no function unless the expression is one call whose arguments are known.
func (p *parser) callIn(expression []token, depth int) (function string, arguments []token) {
	if len(expression) == 0 {
		return "", nil
	}
	if inner, ok := inBrackets(expression[1:]); ok {
		if arguments = p.valuesOf(splitAt(inner, ","), depth); arguments != nil {
			return expression[0].keyword(), arguments
		}
	}
	return "", nil
}

func (p *parser) resultOf(function string, arguments []token) (token, bool) {
	if function == "CONCAT" {
		return p.concatenate(arguments)
	}
	if len(arguments) != 1 {
		return token{}, false
	}
	result := token{kind: literal, line: arguments[0].line}
	switch code, err := strconv.Atoi(arguments[0].text); {
	case function == "QUOTENAME" && p.mayExpand(result.line, len(arguments[0].text)):
		result.text = "[" + strings.ReplaceAll(arguments[0].text, "]", "]]") + "]"
	case (function == "CHAR" || function == "NCHAR") && err == nil && code > 0 && code < 128:
		result.text = string(rune(code))
	default:
		return token{}, false
	}
	return result, true
}

func (p *parser) concatenate(values []token) (token, bool) {
	var text strings.Builder
	for _, value := range values {
		if !p.mayExpand(value.line, len(value.text)) {
			return token{}, false
		}
		text.WriteString(value.text)
	}
	return token{kind: literal, text: text.String(), line: values[0].line}, true
}

// assignments reads a DECLARE, or a SET or SELECT of variables, and keeps the values that it can work out.
func (p *parser) assignments() {
	said, start := p.opening(), p.next()
	statement := p.skipUntil(p.atStatement)
	p.note(start.line, Skipped, "%s", said)
	// A SELECT with a clause assigns any number of times.
	if start.keyword() == "SELECT" && len(splitAt(statement, "FROM"))+len(splitAt(statement, "WHERE")) > 2 {
		p.forgetAssigned(statement)
		return
	}
	for _, assignment := range splitAt(statement, ",") {
		if len(assignment) == 0 || !strings.HasPrefix(assignment[0].keyword(), "@") {
			continue
		}
		var expression []token
		if sides := splitAt(assignment, "="); len(sides) == 2 && (len(sides[0]) == 1 || start.keyword() == "DECLARE") {
			expression = sides[1]
		} else if len(sides) == 2 && shapeOf(sides[0][1:]) == "+" {
			expression = slices.Concat(sides[0], sides[1])
		}
		if value, known := p.valueOf(expression, 0); known && len(p.locals) < mostLocals {
			p.locals[assignment[0].keyword()] = value
		} else {
			delete(p.locals, assignment[0].keyword())
		}
	}
}

// forgetAssigned drops the variables that a skipped statement may set.
func (p *parser) forgetAssigned(statement []token) {
	into := false
	for i, each := range statement {
		if len(p.locals) == 0 {
			return
		}
		after := ""
		if i+1 < len(statement) {
			after = statement[i+1].keyword()
		}
		compound := i+2 < len(statement) && statement[i+1].kind == symbol && statement[i+2].keyword() == "="
		if into = into || each.keyword() == "INTO"; into || compound || after == "=" || after == "OUT" || after == "OUTPUT" {
			delete(p.locals, each.keyword())
		}
	}
}
