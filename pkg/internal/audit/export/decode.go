package export

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/parley"
)

// A row with column types shows its images and key decoded. The proof covers them as stored, so those go into its proof column.

type typedProof struct {
	Types   string   `json:"types"`
	Encoded *encoded `json:"encoded"`
}

type encoded struct {
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	Key    string `json:"key,omitempty"`
}

func (e encoded) proofPrefix() string { return `{"encoded":` + string(items.Encode(e)) + "," }

func typedProofOf(row audit.FlatRow) (p typedProof) {
	if strings.Contains(row.Proof, `"types"`) {
		_ = json.Unmarshal([]byte(row.Proof), &p) // the row's hash fails on a damaged one
	}
	return p
}

func decoded(row audit.FlatRow, table *coltypes.Table) audit.FlatRow {
	stored := encoded{row.Before, row.After, row.Key}
	for _, text := range []*string{&row.Before, &row.After, &row.Key} {
		*text = string(table.Decode([]byte(*text)))
	}
	if stored != (encoded{row.Before, row.After, row.Key}) {
		row.Proof = stored.proofPrefix() + strings.TrimPrefix(row.Proof, "{")
	}
	return row
}

// decode notes in the manifest the types that it has used.
func (r *run) decode(ctx context.Context, source Source, row audit.FlatRow) (_ audit.FlatRow, err error) {
	id := typedProofOf(row).Types
	if id != "" && r.types == nil {
		r.types, err = r.readTypes(ctx, source)
	}
	if r.types[id] == nil || err != nil {
		return row, err
	}
	into := r.segmentOf(source)
	if into.Types == nil {
		into.Types = coltypes.Set{}
	}
	into.Types[id] = r.types[id]
	return decoded(row, r.types[id]), nil
}

// readTypes goes on without those that are damaged, since the export reports damage when it comes to it.
func (r *run) readTypes(ctx context.Context, source Source) (coltypes.Set, error) {
	stored, err := audit.Sources(ctx, r.master, source.Sender, source.Name)
	for _, candidate := range stored {
		if candidate.Unverified != source.Unverified {
			continue
		}
		open, err := candidate.Open(ctx)
		if err != nil {
			return nil, err
		}
		types, err := open.Types(ctx)
		if _, refused := errors.AsType[*parley.Error](err); refused || ctx.Err() != nil {
			return nil, err
		}
		return types, nil
	}
	return coltypes.Set{}, err
}

// hashOf is the row's hash, if its columns show what is stored.
func hashOf(row audit.FlatRow, types coltypes.Set) (proof.Hash, error) {
	p, stored := typedProofOf(row), row
	if e := p.Encoded; e != nil {
		stored.Before, stored.After, stored.Key = e.Before, e.After, e.Key
		stored.Proof = "{" + strings.TrimPrefix(row.Proof, e.proofPrefix())
	}
	table := types[p.Types]
	if table != nil && (table.ID != p.Types || !table.IsSound()) || decoded(stored, table) != row {
		return proof.Hash{}, errors.New("its values are not what its column types make of the stored ones")
	}
	return stored.Hash()
}
