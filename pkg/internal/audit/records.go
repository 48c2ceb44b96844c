package audit

import "github.com/parleymq/parley/pkg/internal/rules/codec"

// These name the fields that the tags name. See codec.Record.

func changeFields(c *Change, f *codec.Fields) {
	f.Int(1, &c.Position)
	f.Uint(2, &c.Fingerprint)
	f.Text(3, &c.Database)
	f.Text(4, &c.Schema)
	f.Text(5, &c.Table)
	f.Text(6, (*string)(&c.Op))
	f.Int(7, &c.Time)
	f.Text(8, &c.User)
	f.Text(9, &c.Transaction)
	f.Bytes(10, &c.Before)
	f.Bytes(11, &c.After)
	f.Bytes(12, &c.Origin)
	f.Rare(c.Large != nil)
}

func entryFields(row **entry, f *codec.Fields) {
	e := *row
	changeFields(&e.Change, f)
	f.Int(30, &e.Ordinal)
	f.Text(31, &e.Stream)
	f.Bool(32, &e.Incomplete)
}

func streamFields(s *Stream, f *codec.Fields) {
	f.Text(1, &s.Name)
	f.Bool(2, &s.Timed)
}

func (p *shipment) Fields(f *codec.Fields) {
	f.Text(1, &p.Instance)
	f.Text(2, &p.Source)
	codec.Nested(f, 3, &p.Stream, streamFields)
	codec.List(f, 4, &p.Changes, changeFields)
	f.Rare(p.Piece != nil || p.Report != nil)
	f.Bool(7, &p.Ask)
}
