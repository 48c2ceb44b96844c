package reading

import (
	"context"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// decoder applies a source's column types, which it reads once they are needed.
type decoder struct {
	open  *audit.OpenSource
	types coltypes.Set
	// inWhere says that a condition is on a column that some of them decode.
	inWhere bool
}

func (d *decoder) load(ctx context.Context) (err error) {
	if d.types == nil {
		d.types, err = d.open.Types(ctx)
	}
	return err
}

// searchable returns the conditions that hold for values as they are stored, which is how the indexes have them.
func (d *decoder) searchable(ctx context.Context, where []image.Condition) ([]image.Condition, error) {
	if len(where) == 0 {
		return nil, nil
	}
	err := d.load(ctx)
	plain := slices.DeleteFunc(slices.Clone(where), func(c image.Condition) bool { return d.types.Decodes(c.Column) })
	d.inWhere = len(plain) < len(where)
	return plain, err
}

// matches lets a value be given as it is stored, or as it is decoded.
func (f *filter) matches(stored audit.Stored, before, after []byte) bool {
	q := &f.reader.query
	if matches := q.matches(stored.Op, before, after); matches || !f.decoder.inWhere {
		return matches
	}
	table := f.decoder.types[stored.Unpacked().Types]
	return table != nil && q.matches(stored.Op, table.Decode(before), table.Decode(after))
}

// pick returns the row if the query selects it.
func (f *filter) pick(ctx context.Context, stored audit.Stored) (audit.Row, bool, error) {
	row, picked, err := f.pickStored(ctx, stored)
	if !picked || row.Types == "" || !f.reader.query.Decode {
		return row, picked, err
	}
	err = f.decoder.load(ctx)
	table := f.decoder.types[row.Types]
	row.Before, row.After, row.Key = table.Decode(row.Before), table.Decode(row.After), table.Decode(row.Key)
	return row, err == nil, err
}
