// Package dynamocapture ships the records of a DynamoDB table's stream to the audit.
package dynamocapture

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/restores"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
)

var ops = map[string]audit.Op{"INSERT": audit.Insert, "MODIFY": audit.Update, "REMOVE": audit.Delete}

// Ship returns once the child has stored the records. After an error, give it the same records again.
//
// A record does not name its shard, so the child has no position to keep. The master drops the repeats instead:
// a record's position is its second, and its fingerprint comes from its id and sequence number.
func Ship(ctx context.Context, shipper *audit.Shipper, records []events.DynamoDBEventRecord, request secrets.Request) error {
	if len(records) == 0 {
		return nil
	}
	changes, err := changesUnder(ctx, shipper, records, request)
	if errors.Is(err, secrets.ErrChanged) { // the shards of a stream all bring a new rule at once
		changes, err = changesUnder(ctx, shipper, records, request)
	}
	if err != nil {
		return err
	}
	// All before the first record has been shipped.
	if err := restores.Check(ctx, shipper, changes[0].Time); err != nil {
		return err
	}
	var batch audit.Batch
	for i, record := range records {
		if batch.Add(changes[i]) || i == len(records)-1 || records[i+1].EventSourceArn != record.EventSourceArn {
			_, name, _ := strings.Cut(record.EventSourceArn, ":table/")
			if err := shipper.Ship(ctx, audit.Stream{Name: name, Timed: true}, batch.Changes); err != nil {
				return err
			}
			batch = audit.Batch{}
		}
	}
	return nil
}

// changesUnder applies the source's rules to the records, and keeps the requested ones only if they fit.
func changesUnder(
	ctx context.Context, shipper *audit.Shipper, records []events.DynamoDBEventRecord, request secrets.Request,
) ([]audit.Change, error) {
	request.Schemaless = true
	rules, err := secrets.Open(ctx, shipper, request)
	if err != nil {
		return nil, err
	}
	changes := make([]audit.Change, len(records))
	for i, record := range records {
		if changes[i], err = changeOf(record, rules); err != nil {
			return nil, fmt.Errorf("stream record %q: %w", record.EventID, err)
		}
		rules.Observe(&changes[i])
	}
	if err := rules.Unmatched(); err != nil {
		return nil, err
	}
	for i := range changes {
		if err := rules.Apply(&changes[i]); err != nil {
			return nil, fmt.Errorf("stream record %q: %w", records[i].EventID, err)
		}
	}
	return changes, rules.Save(ctx)
}

// changeOf applies the rules to the origin alone.
func changeOf(record events.DynamoDBEventRecord, rules *secrets.Rules) (audit.Change, error) {
	_, resource, _ := strings.Cut(record.EventSourceArn, ":table/")
	table, _, _ := strings.Cut(resource, "/")
	data := record.Change
	digest := sha256.Sum256([]byte(record.EventID + " " + data.SequenceNumber))
	change := audit.Change{
		Position: data.ApproximateCreationDateTime.Unix(), Fingerprint: binary.BigEndian.Uint64(digest[:]),
		Table: table, Op: ops[record.EventName], Time: data.ApproximateCreationDateTime.UnixMicro(),
	}
	if who := record.UserIdentity; who != nil {
		change.User = who.PrincipalID
		if change.Op == audit.Delete && who.Type == "Service" && who.PrincipalID == "dynamodb.amazonaws.com" {
			change.Context.Reason = "time to live expired"
		}
	}
	// A stream without images still tells which item it was.
	if change.Op == audit.Delete && data.OldImage == nil {
		data.OldImage = data.Keys
	} else if change.Op != audit.Delete && data.NewImage == nil {
		data.NewImage = data.Keys
	}
	hashed := func(name string) bool { return rules.Hashes(&change, name) }
	var beforeErr, afterErr, keyErr, originErr error
	change.Before, beforeErr = image(data.OldImage, hashed)
	change.After, afterErr = image(data.NewImage, hashed)
	change.Key, keyErr = image(data.Keys, hashed)
	keys, hideErr := rules.Hide(&change, change.Key)
	change.Origin, originErr = strictjson.Marshal(map[string]any{
		"region": record.AWSRegion, "event_id": record.EventID, "sequence_number": data.SequenceNumber,
		"view_type": data.StreamViewType, "keys": json.RawMessage(keys),
	})
	return change, cmp.Or(errors.Join(beforeErr, afterErr, keyErr, hideErr, originErr), change.Check())
}

// image sorts the sets of hashed attributes, since DynamoDB gives equal sets in any order.
func image(attributes map[string]events.DynamoDBAttributeValue, hashed func(name string) bool) ([]byte, error) {
	if attributes == nil {
		return nil, nil
	}
	members := make(map[string]any, len(attributes))
	for name, attribute := range attributes {
		if hashed(name) {
			sortSets(attribute)
		}
		members[name] = plain(attribute)
	}
	return strictjson.Marshal(members)
}

func sortSets(attribute events.DynamoDBAttributeValue) {
	switch attribute.DataType() {
	case events.DataTypeStringSet:
		slices.Sort(attribute.StringSet())
	case events.DataTypeNumberSet:
		slices.Sort(attribute.NumberSet())
	case events.DataTypeBinarySet:
		slices.SortFunc(attribute.BinarySet(), bytes.Compare)
	case events.DataTypeList:
		for _, element := range attribute.List() {
			sortSets(element)
		}
	case events.DataTypeMap:
		for _, member := range attribute.Map() {
			sortSets(member)
		}
	}
}

func plainMap(attributes map[string]events.DynamoDBAttributeValue) map[string]any {
	members := make(map[string]any, len(attributes))
	for name, attribute := range attributes {
		members[name] = plain(attribute)
	}
	return members
}

// plain shows binary as base64 and a set as an array. Numbers keep their digits.
func plain(attribute events.DynamoDBAttributeValue) any {
	elements := []any{}
	switch attribute.DataType() {
	case events.DataTypeString:
		return attribute.String()
	case events.DataTypeNumber:
		return number(attribute.Number())
	case events.DataTypeBoolean:
		return attribute.Boolean()
	case events.DataTypeBinary:
		return attribute.Binary()
	case events.DataTypeMap:
		return plainMap(attribute.Map())
	case events.DataTypeStringSet:
		return attribute.StringSet()
	case events.DataTypeBinarySet:
		return attribute.BinarySet()
	case events.DataTypeNumberSet:
		for _, digits := range attribute.NumberSet() {
			elements = append(elements, number(digits))
		}
	case events.DataTypeList:
		for _, element := range attribute.List() {
			elements = append(elements, plain(element))
		}
	default:
		return nil
	}
	return elements
}

// number falls back to a string for a spelling that JSON lacks, so that no record can block its shard.
func number(digits string) any {
	if _, err := json.Marshal(json.Number(digits)); err != nil {
		return digits
	}
	return json.Number(digits)
}
