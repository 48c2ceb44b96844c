package tsql

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endOfBatch tokenKind = iota
	word                 // a keyword, a plain name, a number or a variable
	quotedName
	literal
	symbol
)

type token struct {
	kind tokenKind
	// text is without its quotes.
	text       string
	line       int
	startsLine bool
}

// keyword is the token in upper case if it is a word or a symbol, and otherwise empty.
func (t token) keyword() string {
	if t.kind == word || t.kind == symbol {
		return strings.ToUpper(t.text)
	}
	return ""
}

var batchSeparator = regexp.MustCompile(`(?i)^GO([\t\p{Zs}]+\d+)?[\t\p{Zs}]*;?[\t\p{Zs}]*(--|/\*|\n|$)`)

// scanner splits text into tokens.
type scanner struct {
	*report
	// sqlcmd is nil for text that it does not see, such as the string that EXEC runs.
	*sqlcmd
	rest       string
	line       int
	startsLine bool
	tokens     []token
}

func (s *scanner) scan() {
	for s.rest != "" && s.err == nil {
		s.step()
	}
}

// scanText returns the tokens of a string, and an endOfBatch.
func (r *report) scanText(text token) []token {
	s := scanner{report: r, rest: text.text, line: text.line, startsLine: true}
	if r.mayExpand(text.line, len(text.text)) {
		s.scan()
	}
	return append(s.tokens, token{line: s.line})
}

func (s *scanner) step() {
	first, size := utf8.DecodeRuneInString(s.rest)
	switch {
	case unicode.IsSpace(first) || first == '\uFEFF' || first == '\x1a':
		s.take(size)
	case strings.HasPrefix(s.rest, "--"):
		s.takeLine()
	case strings.HasPrefix(s.rest, "/*"):
		s.comment()
	case s.sqlcmd != nil && s.startsLine && first == ':' && !strings.HasPrefix(s.rest, "::"):
		s.command()
	case s.startsLine && (first == 'G' || first == 'g') && batchSeparator.MatchString(s.rest):
		s.emit(endOfBatch, "", s.line)
		s.take(len(s.rest) - len(strings.TrimLeft(s.rest[2:], " \t\u00a00123456789")))
	case strings.HasPrefix(s.rest, "N'") || strings.HasPrefix(s.rest, "n'"):
		s.take(1)
	case first == '\'':
		s.quoted(literal, "'")
	case first == '"':
		s.quoted(quotedName, `"`)
	case first == '[':
		s.quoted(quotedName, "]")
	case first == '\x1b':
		s.fail(s.line, "there is a terminal's colour code here; remove it")
	case strings.ContainsRune("‘’“”", first):
		s.fail(s.line, "T-SQL does not take the curly quote %c; type a straight one", first)
	case isWordCharacter(first):
		s.word(s.take(wordLength(s.rest)))
	default:
		s.emit(symbol, s.take(size), s.line)
	}
}

// word scans a variable's value in turn, since it can be [a name] or a whole clause.
func (s *scanner) word(text string) {
	substituted := s.substitute(text)
	if substituted == text {
		s.emit(word, text, s.line)
		return
	}
	value := scanner{report: s.report, tokens: s.tokens, rest: substituted, line: s.line, startsLine: s.startsLine}
	value.scan()
	s.tokens, s.startsLine = value.tokens, false
}

func isWordCharacter(character rune) bool {
	return unicode.In(character, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune("_@#$", character) ||
		character == utf8.RuneError
}

func wordLength(text string) (length int) {
	for {
		length = len(text) - len(strings.TrimLeftFunc(text[length:], isWordCharacter))
		inner, opens := strings.CutPrefix(text[length:], "(")
		after := strings.TrimLeftFunc(inner, func(character rune) bool { return character == '-' || isWordCharacter(character) })
		if !opens || text[length-1] != '$' || !strings.HasPrefix(after, ")") {
			return length
		}
		length = len(text) - len(after) + 1
	}
}

func (s *scanner) take(length int) string {
	taken := s.rest[:length]
	s.rest = s.rest[length:]
	if lines := strings.Count(taken, "\n"); lines > 0 {
		// A string that was put together can have more lines than its file has left.
		s.line, s.startsLine = min(s.line+lines, s.files.at(s.line).lastLine), true
	}
	return taken
}

func (s *scanner) takeLine() string {
	line, _, _ := strings.Cut(s.rest, "\n")
	return s.take(len(line))
}

func (s *scanner) emit(kind tokenKind, text string, line int) {
	s.tokens, s.startsLine = append(s.tokens, token{kind, text, line, s.startsLine}), false
}

func (s *scanner) comment() {
	for at, depth := 0, 0; at+1 < len(s.rest); at++ {
		switch s.rest[at : at+2] {
		case "/*":
			depth, at = depth+1, at+1
		case "*/":
			if depth, at = depth-1, at+1; depth == 0 {
				s.take(at + 1)
				return
			}
		}
	}
	s.fail(s.line, "this comment is never closed")
}

// quoted reads up to closing, which stands for itself when doubled.
func (s *scanner) quoted(kind tokenKind, closing string) {
	for end := 1; ; end++ {
		length := strings.Index(s.rest[end:], closing)
		if length < 0 {
			s.fail(s.line, "this %s is never closed", s.rest[:1])
			return
		}
		if end += length + 1; !strings.HasPrefix(s.rest[end:], closing) {
			s.emit(kind, strings.ReplaceAll(s.substitute(s.rest[1:end-1]), closing+closing, closing), s.line)
			s.take(end)
			s.startsLine = false
			return
		}
	}
}
