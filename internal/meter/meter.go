// Package meter works out the capacity units of calls to instances' DynamoDB tables, from item sizes and by AWS's rules.
// What emulators report as consumed capacity is made up.
package meter

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	writeUnitBytes = 1 << 10
	readUnitBytes  = 4 << 10
)

// Partition is a partition key of a table or, with Index, of one of its indexes.
type Partition struct{ Table, Index, Key string }

// Units are what calls have consumed.
type Units struct {
	Read, Write float64
	// Writes has the write units of each partition key.
	Writes map[Partition]float64
}

// Meter must see every write to its tables, in order, since a write's price depends on the item that it replaces.
type Meter struct {
	units Units
	items map[[3]string]item
}

// New makes a meter for empty tables.
func New() *Meter {
	return &Meter{units: Units{Writes: map[Partition]float64{}}, items: map[[3]string]item{}}
}

// Take returns the units since the last call.
func (m *Meter) Take() Units {
	taken := m.units
	m.units = Units{Writes: map[Partition]float64{}}
	return taken
}

type target struct {
	TableName string
	Item, Key item
}

// Observe takes the JSON of a call, such as "PutItem", and of its reply. A write that was refused is paid for too.
func (m *Meter) Observe(operation string, request, reply []byte, refused bool) error {
	var call struct {
		target
		ConsistentRead bool
		TransactItems  []map[string]target
		RequestItems   map[string][]struct{ DeleteRequest target }
	}
	if operation == "BatchGetItem" {
		return m.readBatch(request, reply)
	}
	if err := json.Unmarshal(request, &call); err != nil {
		return err
	}
	switch operation {
	case "GetItem", "Query":
		return m.read(reply, call.ConsistentRead)
	case "PutItem", "DeleteItem":
		m.write(call.target, 1, !refused)
	case "TransactWriteItems":
		for _, step := range call.TransactItems {
			for action, each := range step {
				m.write(each, 2, !refused && action != "ConditionCheck")
			}
		}
	case "BatchWriteItem":
		for _, table := range slices.Sorted(maps.Keys(call.RequestItems)) {
			for _, each := range call.RequestItems[table] {
				m.write(target{TableName: table, Key: each.DeleteRequest.Key}, 1, !refused)
			}
		}
	case "DescribeTable":
	default:
		return fmt.Errorf("the meter has no rule for %s", operation)
	}
	return nil
}

func (m *Meter) read(reply []byte, consistent bool) error {
	var found struct {
		Item  item
		Items []item
	}
	if err := json.Unmarshal(reply, &found); err != nil {
		return err
	}
	size := found.Item.size()
	for _, each := range found.Items {
		size += each.size()
	}
	units := Started(size, readUnitBytes)
	if !consistent {
		units /= 2
	}
	m.units.Read += units
	return nil
}

// readBatch rounds each item up by itself. A key without an item costs a unit too.
func (m *Meter) readBatch(request, reply []byte) error {
	var call struct {
		RequestItems map[string]struct {
			Keys           []item
			ConsistentRead bool
		}
	}
	var found struct{ Responses map[string][]item }
	if err := errors.Join(json.Unmarshal(request, &call), json.Unmarshal(reply, &found)); err != nil {
		return err
	}
	for table, wanted := range call.RequestItems {
		units := float64(len(wanted.Keys) - len(found.Responses[table]))
		for _, each := range found.Responses[table] {
			units += Started(each.size(), readUnitBytes)
		}
		if !wanted.ConsistentRead {
			units /= 2
		}
		m.units.Read += units
	}
	return nil
}

// write is a put if it has an item, and otherwise a delete.
func (m *Meter) write(change target, factor float64, applied bool) {
	key := change.Key
	if change.Item != nil {
		key = change.Item
	}
	id := [3]string{change.TableName, key["pk"].S, key["sk"].S}
	before, after := m.items[id], change.Item
	m.charge(Partition{change.TableName, "", key["pk"].S}, factor*Started(max(before.size(), after.size()), writeUnitBytes))
	if !applied {
		return
	}
	m.items[id] = after
	for _, index := range indexes {
		partition, sort := index+"_pk", index+"_sk"
		if before[partition].S == after[partition].S && before[sort].S == after[sort].S {
			continue
		}
		for _, entry := range []item{before.entry(index), after.entry(index)} {
			if entry != nil {
				m.charge(Partition{change.TableName, index, entry[partition].S}, Started(entry.size(), writeUnitBytes))
			}
		}
	}
}

func (m *Meter) charge(partition Partition, units float64) {
	m.units.Write += units
	m.units.Writes[partition] += units
}
