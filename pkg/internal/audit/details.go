package audit

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// A change's key, actor and context, and the ops gap and ddl, travel and are stored in a form that every master keeps whole:
// as the first member of the origin, and as inserts into two reserved tables. Only readers take that form apart.
const (
	detailsPrefix = `{"parley":`
	notesSchema   = "parley"
	gapsTable     = "parley_audit_gaps"
	ddlTable      = "parley_audit_ddl"

	keyBytes     = 32 << 10
	contextBytes = 512
	reasonBytes  = 2000
)

var (
	noteTables = map[Op]string{Gap: gapsTable, DDL: ddlTable}
	noteOps    = map[string]Op{gapsTable: Gap, ddlTable: DDL}
)

// AllTables is the table of a gap or ddl row that concerns the whole source.
const AllTables = "*"

// Context is the session that made a change, and the reason that it gave.
type Context struct {
	Role        string `json:"role,omitempty"`
	Application string `json:"application,omitempty"`
	Client      string `json:"client,omitempty"`
	Reason      string `json:"reason,omitempty"`
}

// GapDetail is the image after of a gap row: changes made in that span may be missing.
type GapDetail struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Cause string    `json:"cause"`
}

// OfAllTables is the row for a gap in which any table's changes may be missing.
func (g GapDetail) OfAllTables() Change {
	return Change{Table: AllTables, Op: Gap, Time: g.To.UnixMicro(), After: items.Encode(g)}
}

type details struct {
	Key     json.RawMessage `json:"key,omitempty"`
	Actor   string          `json:"actor,omitempty"`
	Context Context         `json:"context,omitzero"`
	Types   string          `json:"types,omitempty"`
	// Op, Schema and Table are those of a gap or ddl row.
	Op     Op     `json:"op,omitempty"`
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`
	// Origin is here only if it is no object that the details could be a member of.
	Origin []byte `json:"origin,omitempty"`
}

func hasDetails(c *Change) bool {
	return len(c.Key) > 0 || c.Actor != "" || c.Types != "" || c.Context != (Context{}) || c.Op.IsNote() ||
		bytes.HasPrefix(c.Origin, []byte(detailsPrefix))
}

// packDetails turns a change into its shipped form.
func packDetails(c Change) Change {
	d := details{Types: c.Types, Actor: refuse.Cut(c.Actor, contextBytes), Context: Context{
		refuse.Cut(c.Context.Role, contextBytes), refuse.Cut(c.Context.Application, contextBytes),
		refuse.Cut(c.Context.Client, contextBytes), refuse.Cut(c.Context.Reason, reasonBytes),
	}}
	if len(c.Key) <= keyBytes {
		d.Key = document(c.Key)
	}
	if table := noteTables[c.Op]; table != "" {
		d.Op, d.Schema, d.Table = c.Op, c.Schema, c.Table
		c.Op, c.Schema, c.Table = Insert, notesSchema, table
	}
	c.Key, c.Actor, c.Context, c.Types = nil, "", Context{}, ""
	if d.Key == nil && d.Actor+d.Types == "" && d.Context == (Context{}) && d.Op == "" && !bytes.HasPrefix(c.Origin, []byte(detailsPrefix)) {
		return c
	}
	rest := []byte("}")
	if members, isObject := bytes.CutPrefix(c.Origin, []byte("{")); isObject && !bytes.HasPrefix(bytes.TrimSpace(members), rest) {
		rest = append([]byte(","), members...)
	} else {
		d.Origin = c.Origin
	}
	text, _ := strictjson.Marshal(d) // the key is valid JSON, and the rest always encodes
	c.Origin = slices.Concat([]byte(detailsPrefix), text, rest)
	return c
}

// splitOrigin undoes packDetails for an origin. One without details, or with unreadable ones, stays as it is.
func splitOrigin(packed []byte) (d details, origin []byte) {
	text, ok := bytes.CutPrefix(packed, []byte(detailsPrefix))
	if !ok {
		return details{}, packed
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.Decode(&d) != nil {
		return details{}, packed
	}
	switch rest := text[decoder.InputOffset():]; {
	case string(rest) == "}":
		return d, d.Origin
	case len(rest) > 0 && rest[0] == ',':
		return d, append([]byte("{"), rest[1:]...)
	}
	return details{}, packed
}

// unpackDetails turns a stored change back into what its source gave.
func unpackDetails(c Change) Change {
	var d details
	d, c.Origin = splitOrigin(c.Origin)
	c.Key, c.Actor, c.Context, c.Types = d.Key, d.Actor, d.Context, d.Types
	if c.Schema == notesSchema && c.Table == noteTables[d.Op] {
		c.Op, c.Schema, c.Table = d.Op, d.Schema, d.Table
	}
	return c
}
