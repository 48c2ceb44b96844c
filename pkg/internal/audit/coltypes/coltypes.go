// Package coltypes reads a table's column types from a Kafka Connect schema, and decodes the values of those types
// that Debezium writes as base64 or as counts of days and microseconds.
package coltypes

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

// Change is what the ddl row that holds a Table has as its change.
const Change = "types"

// Table has the type of each column, such as "int32", "io.debezium.time.Date" or "array of string".
// A decimal's name is followed by its scale in parentheses.
type Table struct {
	// ID is a hash of the columns, by which a row refers to them.
	ID      string            `json:"types"`
	Columns map[string]string `json:"columns"`
}

type schema struct {
	Field      string   `json:"field"`
	Type       string   `json:"type"`
	Name       string   `json:"name"`
	Fields     []schema `json:"fields"`
	Items      *schema  `json:"items"`
	Parameters struct {
		Scale json.Number `json:"scale"`
	} `json:"parameters"`
}

const arrayOf = "array of "

func (s schema) typeName() string {
	switch {
	case s.Name == decimal:
		return fmt.Sprintf("%s(%s)", decimal, s.Parameters.Scale)
	case s.Name != "":
		return s.Name
	case s.Type == "array" && s.Items != nil:
		return arrayOf + s.Items.typeName()
	}
	return s.Type
}

// FromSchema reads the schema of a change event. It returns nil if that describes no image.
func FromSchema(text []byte) *Table {
	var envelope schema
	_ = json.Unmarshal(text, &envelope) // a part that has the wrong form gives no type, and its values stay as they are
	columns := map[string]string{}
	for _, image := range envelope.Fields {
		if image.Field == "before" || image.Field == "after" {
			for _, column := range image.Fields {
				columns[column.Field] = column.typeName()
			}
		}
	}
	if len(columns) == 0 {
		return nil
	}
	return &Table{idOf(columns), columns}
}

func idOf(columns map[string]string) string {
	sorted, _ := json.Marshal(columns) // strings always encode
	digest := sha256.Sum256(sorted)
	return hex.EncodeToString(digest[:16])
}

// Image is the image after of the table's ddl row.
func (t *Table) Image() []byte {
	text, _ := json.Marshal(struct { // strings always encode
		Change string `json:"change"`
		Detail string `json:"detail"`
		*Table
	}{Change, "the types of the columns", t})
	return text
}

// FromImage undoes Image. It returns nil for any other ddl row.
func FromImage(text []byte) *Table {
	var t Table
	if !IsImage(text) || json.Unmarshal(text, &t) != nil || !t.IsSound() {
		return nil
	}
	return &t
}

// IsImage reports whether Image may have written the text.
func IsImage(text []byte) bool { return bytes.HasPrefix(text, []byte(`{"change":"`+Change+`"`)) }

// IsSound reports whether the id is that of the columns. A row's proof covers the id, and so the types.
func (t *Table) IsSound() bool { return t != nil && t.ID == idOf(t.Columns) }

// NeedsDecoding reports whether Decode would change the values of some column.
func (t *Table) NeedsDecoding() bool {
	for _, name := range t.Columns {
		if isEncoded(name) {
			return true
		}
	}
	return false
}

// Set is a source's tables of types, by their ids.
type Set map[string]*Table

// Decodes reports whether some table decodes a column of that name, in any letter case.
func (s Set) Decodes(column string) bool {
	for _, t := range s {
		for name, typeName := range t.Columns {
			if strings.EqualFold(name, column) && isEncoded(typeName) {
				return true
			}
		}
	}
	return false
}

func isEncoded(typeName string) bool {
	name, _, _ := strings.Cut(strings.ReplaceAll(typeName, arrayOf, ""), "(")
	_, counted := clocks[name]
	return counted || name == decimal || name == variableDecimal
}
