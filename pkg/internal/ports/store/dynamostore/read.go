package dynamostore

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// possible reports whether an item could have the key. DynamoDB refuses to look for one that could not.
func possible(key store.Key) bool {
	return key.Partition != "" && key.Sort != "" && len(key.Partition) <= store.PartitionKeyBytes && len(key.Sort) <= store.SortKeyBytes
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if !possible(key) {
		return store.Item{Key: key}, ctx.Err()
	}
	output, err := s.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &s.table, Key: encodeKey(key), ConsistentRead: aws.Bool(true)})
	if err != nil || len(output.Item) == 0 {
		return store.Item{Key: key}, s.failure(err)
	}
	return decodeItem(output.Item)
}

// GetMany implements store.ManyGetter. It leaves out what DynamoDB has not processed.
func (s *Store) GetMany(ctx context.Context, keys []store.Key) ([]store.Item, error) {
	wanted, absent := types.KeysAndAttributes{ConsistentRead: aws.Bool(true)}, map[store.Key]bool{}
	for _, key := range keys {
		if possible(key) {
			wanted.Keys, absent[key] = append(wanted.Keys, encodeKey(key)), true
		}
	}
	if len(wanted.Keys) == 0 {
		return nil, ctx.Err()
	}
	output, err := s.client.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{RequestItems: map[string]types.KeysAndAttributes{s.table: wanted}})
	if err != nil {
		return nil, s.failure(err)
	}
	var items []store.Item
	// The one table may come back under its name or its ARN.
	for _, found := range output.Responses {
		for _, stored := range found {
			item, err := decodeItem(stored)
			if err != nil {
				return nil, err
			}
			items, absent[item.Key] = append(items, item), false
		}
	}
	for _, left := range output.UnprocessedKeys {
		for _, key := range left.Keys {
			absent[tableSchema.keyIn(key)] = false
		}
	}
	for _, key := range keys {
		if absent[key] {
			items = append(items, store.Item{Key: key})
		}
	}
	return items, nil
}

// Query implements store.Store.
func (s *Store) Query(ctx context.Context, within store.Range) ([]store.Item, error) {
	var items []store.Item
	size := 0
	err := s.walk(ctx, tableSchema, within, func(stored attributes) (bool, error) {
		item, err := decodeItem(stored)
		items, size = append(items, item), size+len(item.Data)
		return size < store.QueryBytes, err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// QueryIndex implements store.Store.
func (s *Store) QueryIndex(ctx context.Context, index store.Index, within store.Range) ([]store.Entry, error) {
	var entries []store.Entry
	schema := indexSchemas[index]
	err := s.walk(ctx, schema, within, func(stored attributes) (bool, error) {
		entries = append(entries, store.Entry{Sort: schema.keyIn(stored).Sort, Item: tableSchema.keyIn(stored)})
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// QueryIndexMany implements store.ManyQuerier.
func (s *Store) QueryIndexMany(ctx context.Context, index store.Index, ranges []store.Range) ([]store.Entry, error) {
	found := make([][]store.Entry, len(ranges))
	var queries errgroup.Group
	for i, within := range ranges {
		queries.Go(func() (err error) {
			found[i], err = s.QueryIndex(ctx, index, within)
			return err
		})
	}
	if err := queries.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// walk visits a range up to its limit. Only a page without a last key ends it: any page may be short or empty.
func (s *Store) walk(ctx context.Context, schema keySchema, within store.Range, visit func(attributes) (more bool, err error)) error {
	if !possible(store.Key{Partition: within.Partition, Sort: "any"}) || !within.Holds(within.From) {
		return ctx.Err()
	}
	input := s.queryOf(schema, within)
	for left := within.Limit; left > 0; {
		input.Limit = aws.Int32(int32(min(left, math.MaxInt32)))
		page, err := s.client.Query(ctx, input)
		if err != nil {
			return s.failure(err)
		}
		for _, stored := range page.Items {
			sort := schema.keyIn(stored).Sort
			if sort < within.From {
				continue
			}
			if !within.Holds(sort) {
				return nil
			}
			if more, err := visit(stored); !more || err != nil {
				return err
			}
			left--
		}
		if input.ExclusiveStartKey = page.LastEvaluatedKey; len(page.LastEvaluatedKey) == 0 {
			break
		}
	}
	return nil
}

// queryOf may select more than the range: BETWEEN includes its end, and a bound cannot be longer than a key.
func (s *Store) queryOf(schema keySchema, within store.Range) *dynamodb.QueryInput {
	from, to := strings.ToValidUTF8(within.From[:min(len(within.From), store.SortKeyBytes)], ""), within.To
	if len(to) > store.SortKeyBytes {
		to = ""
	}
	var e expression
	condition := e.name(schema.partition) + " = " + e.value(text(within.Partition)) + e.bounds(schema.sort, text(from), text(to))
	return &dynamodb.QueryInput{
		TableName: &s.table, IndexName: schema.index, ConsistentRead: aws.Bool(schema.index == nil),
		KeyConditionExpression: &condition, ExpressionAttributeNames: e.names, ExpressionAttributeValues: e.values,
	}
}
