package image

import "bytes"

// Visit is Parse without the list. It looks only for where each member ends, which is several times quicker than a tokenizer.
// Text that is not JSON is safe, but its values need not be JSON either. No value is empty.
func Visit(text []byte, visit func(Column)) {
	rest, more := after(text, '{')
	for more {
		quoted := skipSpace(rest)
		if len(quoted) == 0 || quoted[0] != '"' {
			return
		}
		quoted, rest = cutValue(quoted)
		if rest, more = after(rest, ':'); !more {
			return
		}
		var value []byte
		if value, rest = cutValue(skipSpace(rest)); len(value) == 0 {
			return
		}
		name := quoted[1 : len(quoted)-1]
		if bytes.IndexByte(name, '\\') >= 0 {
			name = []byte(unquote(quoted))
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

// cutValue splits text behind the value that it starts with. It returns nothing if the value does not end.
func cutValue(text []byte) (value, rest []byte) {
	depth := 0
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			if at = closingQuote(text, at); depth == 0 && at < len(text) {
				return text[:at+1], text[at+1:]
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return text[:at], text[at:]
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return text[:at+1], text[at+1:]
			}
		}
	}
	return nil, nil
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
