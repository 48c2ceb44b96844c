package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit/items"
)

// Row is a stored change, as users read it.
type Row struct {
	Sender string `json:"sender"`
	// Unverified marks a sender whose name no certificate confirms.
	Unverified  bool            `json:"unverified,omitempty"`
	Source      string          `json:"source"`
	Database    string          `json:"database,omitempty"`
	Schema      string          `json:"schema,omitempty"`
	Table       string          `json:"table"`
	Op          Op              `json:"op"`
	Before      json.RawMessage `json:"before"`
	After       json.RawMessage `json:"after"`
	Time        time.Time       `json:"time"`
	User        string          `json:"user,omitempty"`
	Transaction string          `json:"transaction,omitempty"`
	Key         json.RawMessage `json:"key,omitempty"`
	Actor       string          `json:"actor,omitempty"`
	Context     Context         `json:"context,omitzero"`
	// Types is the id of the column types by which the images and the key can be decoded.
	Types    string          `json:"types,omitempty"`
	Stream   string          `json:"stream"`
	Position int64           `json:"position"`
	Origin   json.RawMessage `json:"origin,omitempty"`
	// Ordinal counts a source's rows in the order in which the master stored them.
	Ordinal int64 `json:"ordinal"`
	// Incomplete marks a large change whose documents the master lacks a piece of, as after a restore.
	Incomplete bool `json:"incomplete,omitempty"`
	// OmittedBytes is the size of documents that were too large for the query to read.
	OmittedBytes int64 `json:"omitted_bytes,omitempty"`
}

// QualifiedTable is the table's name within its schema or, where there are none, its database.
func (r Row) QualifiedTable() string { return qualified(cmp.Or(r.Schema, r.Database), r.Table) }

// Images are the row's as text, or what stands in their place.
func (r Row) Images() (before, after string) {
	switch {
	case r.Incomplete:
		return "(incomplete)", "(incomplete)"
	case r.OmittedBytes > 0:
		omitted := fmt.Sprintf("(%d bytes in all, too large to show)", r.OmittedBytes)
		return omitted, omitted
	}
	return string(r.Before), string(r.After)
}

// Spellings are the names that a table goes by.
func Spellings(database, schema, table string) []string {
	return []string{table, qualified(schema, table), qualified(database, table), qualified(database, schema, table)}
}

func qualified(names ...string) string {
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ".")
}

// Row leaves out documents of more than largest bytes.
func (s *Selection) Row(ctx context.Context, stored Stored, largest int64) (Row, error) {
	e, head := *stored.entry, s.head
	e.Change = unpackDetails(e.Change)
	row := Row{
		Key: document(e.Key), Actor: e.Actor, Context: e.Context, Types: e.Types,
		Sender: head.Value.Sender, Unverified: head.Value.Unverified, Source: head.Value.Name,
		Database: e.Database, Schema: e.Schema, Table: e.Table, Op: e.Op, Time: time.UnixMicro(e.Time).UTC(),
		User: e.User, Transaction: e.Transaction, Stream: e.Stream, Position: e.Position, Ordinal: e.Ordinal,
	}
	if large := e.Large; large != nil {
		if row.Incomplete = e.Incomplete; !e.Incomplete && large.total() > largest {
			row.OmittedBytes = large.total()
		}
		if row.Incomplete || row.OmittedBytes > 0 {
			return row, nil
		}
		s.Work += int(large.total() / bytesPerWork)
		var whole []byte
		complete, err := readPieces(ctx, s.tables, head.ID, &e, 0, func(piece []byte) {
			whole = append(slices.Grow(whole, int(large.total())-len(whole)), piece...)
		})
		if row.Incomplete = !complete; row.Incomplete {
			return row, err
		}
		e.Before, e.After, e.Origin = whole[:large.Before], whole[large.Before:][:large.After], whole[large.Before+large.After:]
	}
	row.Before, row.After, row.Origin = document(e.Before), document(e.After), document(e.Origin)
	return row, nil
}

// document turns what cannot be shown as JSON into a JSON string, so that no child can break the output.
func document(text []byte) json.RawMessage {
	switch {
	case len(text) == 0:
		return nil
	case json.Valid(text) && utf8.Valid(text):
		return text
	}
	return items.Encode(string(text))
}
