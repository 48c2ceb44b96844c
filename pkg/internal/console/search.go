package console

import (
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

// search is the fields of the audit's form.
type search struct {
	Sender      string `json:"sender"`
	Source      string `json:"source"`
	Table       string `json:"table"`
	Row         string `json:"row"`
	User        string `json:"user"`
	Transaction string `json:"transaction"`
	Changed     string `json:"changed"`
	Op          string `json:"op"`
	Since       string `json:"since"`
	Until       string `json:"until"`
	Page        string `json:"page"`
	Format      string `json:"format"`
}

func searchFieldsAnd(more ...string) []string {
	return append(more, "sender", "source", "table", "row", "user", "transaction", "changed", "op", "since", "until")
}

func (s search) query() (reading.Query, error) { return s.parameters().Query() }

func (s search) parameters() reading.Search {
	return reading.Search{
		Sender: s.Sender, Source: s.Source, Table: s.Table, Where: conditionsOf(s.Row), User: s.User, Transaction: s.Transaction,
		Changed: s.Changed, Op: strings.Fields(s.Op), Since: s.Since, Until: s.Until, NewestFirst: true, Decode: true, Page: s.Page,
	}
}

// conditionsOf takes "shop=3, id=42" apart. A comma stays in its value if it is within JSON, or if no condition follows it.
func conditionsOf(row string) []string {
	var conditions []string
	for _, part := range splitOutsideJSON(row) {
		if last := len(conditions) - 1; last >= 0 && !strings.Contains(part, "=") {
			conditions[last] += "," + part
		} else if strings.TrimSpace(part) != "" {
			conditions = append(conditions, part)
		}
	}
	for i, condition := range conditions {
		if column, value, found := strings.Cut(condition, "="); found {
			conditions[i] = strings.TrimSpace(column) + "=" + strings.TrimSpace(value)
		}
	}
	return conditions
}

func splitOutsideJSON(text string) (parts []string) {
	start, depth, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch character := text[i]; {
		case character == '"':
			quoted = !quoted
		case quoted && character == '\\':
			i++
		case quoted:
		case character == '{' || character == '[':
			depth++
		case character == '}' || character == ']':
			depth--
		case character == ',' && depth <= 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}
