package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
)

const (
	indexShards = 4
	// tableUnits is a table's default quota of write units a second.
	tableUnits = 40_000
)

// ceiling is how many sources like the metered one fill something that a master's sources share.
type ceiling struct {
	name    string
	sources float64
}

// masterCeilings puts the lowest first.
func (r *regions) masterCeilings(ctx context.Context, trickle usage) ([]ceiling, error) {
	shared, total := map[string]float64{}, 0.0
	for partition, units := range trickle.writes {
		if partition.Table != r.far.Outputs["TableName"] {
			continue
		}
		total += units
		switch kind, rest, _ := strings.Cut(partition.Key, "#"); {
		case partition.Index != "":
			shared["A shard of the index "+partition.Index+": "+kind] += units / indexShards
		case kind == "readers":
			shared["The partition of the reader slots"] += units
		case kind == "item" && !strings.Contains(rest, "#"):
			// A part that belongs to one source has that in its name, after a #.
			shared["The partition "+strconv.Quote(rest)] += units
		}
	}
	seconds, reading := trickleWindow.Seconds(), 0.0
	for _, invocation := range trickle.invocations {
		if invocation.Stack == r.far && invocation.Function == "ActivationFunction" {
			reading += callTime(invocation.Exchanges).Seconds()
		}
	}
	readers, err := r.auditReaders(ctx)
	ceilings := []ceiling{{"The table's default quota", tableUnits * seconds / total}, {"The queue's max_readers", readers * seconds / reading}}
	for name, units := range shared {
		ceilings = append(ceilings, ceiling{name, partitionUnits * seconds / units})
	}
	slices.SortFunc(ceilings, func(a, b ceiling) int { return cmp.Or(cmp.Compare(a.sources, b.sources), cmp.Compare(a.name, b.name)) })
	return ceilings, err
}

func (r *regions) auditReaders(ctx context.Context) (float64, error) {
	text, err := r.master.Catalog(ctx)
	if err != nil {
		return 0, err
	}
	var catalog struct {
		Queues []struct {
			Activation struct {
				Builtin    string
				MaxReaders float64 `json:"max_readers"`
			}
		}
	}
	err = json.Unmarshal(text, &catalog)
	for _, queue := range catalog.Queues {
		if queue.Activation.Builtin != "" {
			return queue.Activation.MaxReaders, nil
		}
	}
	return 0, errors.Join(err, errors.New("the master has no queue for the audit"))
}
