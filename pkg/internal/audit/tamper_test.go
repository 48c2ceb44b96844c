package audit_test

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// rawItem is an item of the master's table, as an admin who knows its layout sees it.
type rawItem struct {
	items.Key
	Format   int             `json:"format"`
	Revision int64           `json:"revision"`
	Value    json.RawMessage `json:"value"`
}

// The numbers of a stored row's fields.
const (
	positionField = 1
	userField     = 8
	afterField    = 11
	largeField    = 13
	ordinalField  = 30
)

type rawRow = map[int]any

// admin changes the master's table behind the audit's back.
type admin struct {
	t    *testing.T
	site *audittest.Site
}

// items lists those whose part starts with the prefix, except the journal's.
func (a admin) items(prefix string) []rawItem {
	var items []rawItem
	journal := ""
	for _, text := range List(a.t, a.site.Master.Items, parley.Filter{Table: "parley_audit"}) {
		var item rawItem
		Check(a.t, json.Unmarshal(text, &item))
		if item.Part == "tables#journal" {
			journal = "changes#" + item.ID
		} else if strings.HasPrefix(item.Part, prefix) && !strings.HasSuffix(item.Part, "journal") {
			items = append(items, item)
		}
	}
	return slices.DeleteFunc(items, func(item rawItem) bool { return item.Part == journal })
}

func (a admin) put(item rawItem) {
	Must(a.site.Master.Do("", parley.Op{Put: &parley.PutOp{Table: "parley_audit", Item: Must(json.Marshal(item))(a.t)}}))(a.t)
}

func (a admin) remove(items ...rawItem) {
	for _, item := range items {
		Must(a.site.Master.Do("", parley.Op{Delete: &parley.KeyOp{Table: "parley_audit", Key: Must(json.Marshal(item.Key))(a.t)}}))(a.t)
	}
}

// set replaces a field of an item's value, or with nil removes it.
func (a admin) set(item rawItem, field string, value any) {
	var fields map[string]json.RawMessage
	Check(a.t, json.Unmarshal(item.Value, &fields))
	if fields[field] = Must(json.Marshal(value))(a.t); value == nil {
		delete(fields, field)
	}
	item.Value = Must(json.Marshal(fields))(a.t)
	a.put(item)
}

func (a admin) rowsOf(chunk rawItem) (rows []rawRow) {
	var value struct{ Entries []byte }
	Check(a.t, json.Unmarshal(chunk.Value, &value))
	reader := Must(zlib.NewReader(bytes.NewReader(value.Entries)))(a.t)
	Check(a.t, codec.Decode("a chunk", Must(io.ReadAll(reader))(a.t), &rows))
	return rows
}

func (a admin) setRows(chunk rawItem, rows []rawRow) {
	a.set(chunk, "entries", compressed(codec.Encode(rows)))
}

// stripProof leaves the table as the first release would have written it.
func (a admin) stripProof() {
	a.remove(a.items("links#")...)
	a.remove(a.items("uploads#")...)
	a.remove(a.items("index#")...)
	for _, head := range a.items("sources") {
		a.set(head, "chain", nil)
	}
}

func positionOf(row rawRow) int64 { return int64(row[positionField].(uint64)) }
