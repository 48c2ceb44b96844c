package validation

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// encoding/xml lets attributes run together, as in <a b="1"c="2">.
var spacedAttributes = regexp.MustCompile(`^<[^\s"']+(\s+[^\s"'=]+\s*=\s*("[^"]*"|'[^']*'))*\s*/?>$`)

var (
	declaration = regexp.MustCompile(`^<\?xml\s+version\s*=\s*['"]1\.0['"](\s+encoding\s*=\s*['"][\w.-]+['"])?` +
		`(\s+standalone\s*=\s*['"](yes|no)['"])?\s*\?>$`)
	reference = regexp.MustCompile(`&#(?:x[0-9a-fA-F]+|[0-9]+);`)
)

// checkXML takes an empty body, as Service Broker does, or one document without a DTD.
func checkXML(body []byte) error {
	text, err := textfile.Decode(body)
	if err != nil || len(body) == 0 {
		return err
	}
	if !utf8.Valid(text) {
		return errors.New("the XML is not valid UTF-8 or UTF-16")
	}
	if at := bytes.IndexFunc(text, isForbidden); at >= 0 {
		return fmt.Errorf("XML line %d: there is a control character", 1+bytes.Count(text[:at], []byte("\n")))
	}
	document := xmlDocument{prefixes: map[string]int{"xml": 1, "xmlns": 1}}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = alreadyDecoded
	for {
		start := decoder.InputOffset()
		token, err := decoder.RawToken()
		switch {
		case errors.Is(err, io.EOF) && len(document.unclosed) > 0:
			return errors.New("unexpected EOF: an element is not closed")
		case errors.Is(err, io.EOF) && document.roots == 0:
			return errors.New("the XML has no root element")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if err := document.take(token, text[start:decoder.InputOffset()], start); err != nil {
			line, _ := decoder.InputPos()
			return fmt.Errorf("XML line %d: %w", line, err)
		}
	}
}

// alreadyDecoded ignores the declared encoding, because the bytes decide it: .NET declares utf-16 in text that is then saved
// as UTF-8.
func alreadyDecoded(charset string, input io.Reader) (io.Reader, error) {
	switch strings.ToLower(charset) {
	case "utf-16", "utf-16le", "utf-16be", "ucs-2", "unicode", "us-ascii", "utf8":
		return input, nil
	}
	return nil, errors.New("only UTF-8 and UTF-16 are supported")
}

func isForbidden(character rune) bool {
	return character < ' ' && character != '\t' && character != '\n' && character != '\r' || character == 0xFFFE || character == 0xFFFF
}

// xmlDocument applies the rules of well-formedness that encoding/xml leaves out.
type xmlDocument struct {
	roots    int
	unclosed []xml.StartElement
	// prefixes counts the open elements that declare each namespace prefix.
	prefixes map[string]int
}

func (d *xmlDocument) take(token xml.Token, source []byte, offset int64) error {
	switch token := token.(type) {
	case xml.StartElement:
		return cmp.Or(d.open(token), checkAttributes(token, source), checkReferences(source))
	case xml.EndElement:
		return d.close(token)
	case xml.CharData:
		if len(d.unclosed) == 0 && len(bytes.Trim(source, " \t\r\n")) > 0 {
			return errors.New("there is text outside the root element")
		}
		if !bytes.HasPrefix(source, []byte("<![CDATA[")) {
			return checkReferences(source)
		}
	case xml.Directive:
		return errors.New("a DTD is not allowed")
	case xml.ProcInst:
		if strings.EqualFold(token.Target, "xml") && (offset > 0 || !declaration.Match(source)) {
			return errors.New(`the XML declaration must come first, and be like <?xml version="1.0"?>`)
		}
	}
	return nil
}

func (d *xmlDocument) open(element xml.StartElement) error {
	if len(d.unclosed) == 0 {
		d.roots++
	}
	d.unclosed = append(d.unclosed, element)
	d.countPrefixes(element, 1)
	switch {
	case d.roots > 1:
		return errors.New("there is more than one root element")
	case len(d.unclosed) > limits.Nesting:
		return fmt.Errorf("elements nest more than %d deep", limits.Nesting)
	}
	err := d.checkPrefix(element.Name)
	for _, attribute := range element.Attr {
		if err == nil {
			err = d.checkPrefix(attribute.Name)
		}
	}
	return err
}

func (d *xmlDocument) close(end xml.EndElement) error {
	if len(d.unclosed) == 0 {
		return fmt.Errorf("</%s> closes no element", end.Name.Local)
	}
	start := d.unclosed[len(d.unclosed)-1]
	if start.Name != end.Name {
		return fmt.Errorf("element <%s> is closed by </%s>", start.Name.Local, end.Name.Local)
	}
	d.unclosed = d.unclosed[:len(d.unclosed)-1]
	d.countPrefixes(start, -1)
	return nil
}

func (d *xmlDocument) countPrefixes(element xml.StartElement, change int) {
	for _, attribute := range element.Attr {
		if attribute.Name.Space == "xmlns" {
			d.prefixes[attribute.Name.Local] += change
		}
	}
}

func (d *xmlDocument) checkPrefix(name xml.Name) error {
	if name.Space != "" && d.prefixes[name.Space] == 0 {
		return fmt.Errorf("the namespace prefix %q is not declared", name.Space)
	}
	return nil
}

func checkAttributes(element xml.StartElement, source []byte) error {
	if len(element.Attr) < 2 {
		return nil
	}
	if !spacedAttributes.Match(source) {
		return errors.New("attributes need a space between them")
	}
	seen := make(map[xml.Name]bool, len(element.Attr))
	for _, attribute := range element.Attr {
		if seen[attribute.Name] {
			return fmt.Errorf("attribute %q is given twice", attribute.Name.Local)
		}
		seen[attribute.Name] = true
	}
	return nil
}

// checkReferences refuses the character references that encoding/xml would silently turn into U+FFFD.
func checkReferences(source []byte) error {
	for at := reference.FindIndex(source); at != nil; at = reference.FindIndex(source) {
		match := source[at[0]:at[1]]
		source = source[at[1]:]
		digits, base := string(match[len("&#"):len(match)-len(";")]), 10
		if digits[0] == 'x' {
			digits, base = digits[1:], 16
		}
		if number, _ := strconv.ParseInt(digits, base, 32); utf16.IsSurrogate(rune(number)) {
			return fmt.Errorf("%.20s is half of a surrogate pair, which is no character", match)
		}
	}
	return nil
}
