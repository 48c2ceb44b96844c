package postgres

import (
	"slices"

	"github.com/segmentio/encoding/json"

	"github.com/parleymq/parley/pkg/internal/audit/image"
)

// keyOf takes a row's key from its image, so it holds nothing that the rules keep out of that. choices are the table's
// key columns, the latest first. It uses the first choice that the image has whole, or else what it has of the latest.
func keyOf(row []byte, choices [][]string) []byte {
	if len(choices) == 0 || len(row) == 0 {
		return nil
	}
	var found image.Image
	image.Visit(row, func(column image.Column) {
		if slices.ContainsFunc(choices, func(names []string) bool { return slices.Contains(names, string(column.Name)) }) {
			found = append(found, column)
		}
	})
	place := func(name string) int {
		return slices.IndexFunc(found, func(column image.Column) bool { return string(column.Name) == name })
	}
	lacks := func(name string) bool { return place(name) < 0 }
	whole := slices.IndexFunc(choices, func(names []string) bool { return len(names) > 0 && !slices.ContainsFunc(names, lacks) })
	var key []byte
	for _, name := range choices[max(whole, 0)] {
		if !lacks(name) {
			quoted, _ := json.Marshal(name) // text always encodes
			key = append(append(append(append(key, ','), quoted...), ':'), found[place(name)].Value...)
		}
	}
	if key == nil {
		return nil
	}
	key[0] = '{'
	return append(key, '}')
}
