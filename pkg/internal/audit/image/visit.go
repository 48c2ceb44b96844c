package image

import (
	"bytes"
	"slices"
)

// Visit is Parse without the list. It looks only for where each member ends, which is several times quicker than a tokenizer.
// Text that is not JSON is safe, but its values need not be JSON either. No value is empty.
func Visit(text []byte, visit func(Column)) {
	rest, more := after(text, '{')
	for more {
		quoted := skipSpace(rest)
		if len(quoted) == 0 || quoted[0] != '"' {
			return
		}
		end := closingQuote(quoted, 0)
		if rest, more = after(quoted[min(end+1, len(quoted)):], ':'); !more {
			return
		}
		var value []byte
		if value, rest = cutValue(skipSpace(rest)); len(value) == 0 {
			return
		}
		name := quoted[1:end]
		if slices.Contains(name, '\\') {
			name = []byte(unquote(quoted[:end+1]))
		}
		visit(Column{name, value})
		rest, more = after(rest, ',')
	}
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

// after passes over a delimiter, if that comes next.
func after(text []byte, delimiter byte) (rest []byte, found bool) {
	if text = skipSpace(text); len(text) == 0 || text[0] != delimiter {
		return nil, false
	}
	return text[1:], true
}

// The kinds of bytes that matter outside a string.
const (
	quote = iota + 1
	opening
	closing
	separator
)

var kinds = func() (kinds [256]byte) {
	for c := range ' ' + 1 {
		kinds[c] = separator
	}
	kinds['"'], kinds['{'], kinds['['], kinds['}'], kinds[']'], kinds[','] = quote, opening, opening, closing, closing, separator
	return kinds
}()

// cutValue splits text behind the value that it starts with. It returns nothing if the value does not end.
func cutValue(text []byte) (value, rest []byte) {
	if end := flatObjectEnd(text); end > 0 {
		return text[:end], text[end:]
	}
	depth := 0
	for at := 0; at < len(text); at++ {
		kind := kinds[text[at]]
		if kind == 0 {
			continue
		}
		switch {
		case kind == quote:
			if at = closingQuote(text, at); depth == 0 && at < len(text) {
				return text[:at+1], text[at+1:]
			}
		case kind == opening:
			depth++
		case depth == 0:
			return text[:at], text[at:]
		case kind == closing:
			if depth--; depth == 0 {
				return text[:at+1], text[at+1:]
			}
		}
	}
	return nil, nil
}

// flatObjectEnd is 0 unless the first closing brace plainly ends an object that the text starts with.
// These searches take many bytes at a time.
func flatObjectEnd(text []byte) int {
	if len(text) == 0 || text[0] != '{' {
		return 0
	}
	end := bytes.IndexByte(text, '}') + 1
	inner := text[min(1, end):end]
	if bytes.IndexByte(inner, '{') >= 0 || bytes.IndexByte(inner, '\\') >= 0 || bytes.Count(inner, []byte(`"`))%2 != 0 {
		return 0
	}
	return end
}

// closingQuote is past the text if the string does not end.
func closingQuote(text []byte, opening int) int {
	at := opening + 1
	for ; at < len(text) && text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at
}
