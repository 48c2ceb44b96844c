package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/parleymq/parley/internal/meter"
)

// partitionUnits is how many write units one partition takes in a second.
const partitionUnits = 1000

// family is the partition keys of one kind in one stack's table or index.
type family struct {
	name string
	keys int
	// total and busiest are write units a send.
	total, busiest float64
}

// ceiling is the sends a second at which the family's busiest key fills a partition.
func (f family) ceiling() float64 { return partitionUnits / f.busiest }

// families puts the one that fills a partition first at the front.
func families(writes map[meter.Partition]float64, sends float64, sendersTable string) []family {
	byName := map[string]family{}
	for partition, units := range writes {
		side := "receiver"
		if partition.Table == sendersTable {
			side = "sender"
		}
		name := side + ", " + cmp.Or(partition.Index, "table") + ": " + kindOf(partition.Key)
		f, perSend := byName[name], units/sends
		byName[name] = family{name, f.keys + 1, f.total + perSend, max(f.busiest, perSend)}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b family) int {
		return cmp.Or(cmp.Compare(b.busiest, a.busiest), cmp.Compare(a.name, b.name))
	})
}

// kindOf is what a partition key starts with. For an item of the audit's tables, that is the start of its part.
func kindOf(key string) string {
	if _, part, isItem := strings.Cut(key, "\x1fs"); isItem && strings.HasPrefix(key, "item#") {
		key = "item " + part
	}
	kind, _, _ := strings.Cut(key, "#")
	return kind
}
