package localstack

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/parley"
)

func TestAWatchSeesAWriteMadeOutsideParley(t *testing.T) {
	r := emulated(t)
	table, stream := r.newStreamedTable(t)
	in, tables := r.ownStack(t, map[string]string{"WatchStreamArn": stream, "TableArns": ""}), dynamodb.NewFromConfig(r.cloud.Config(ownRegion))
	in.apply(t, object{"tables": []object{{"name": "prices", "key": []string{"id"}, "dynamodb": table}}})
	cache := in.newParty(t)
	watch := &parley.WatchOp{Table: "prices", Key: []byte(`{"id": "tea"}`), If: &parley.Condition{Absent: true}, Service: cache.name}
	Must(in.Commit(t.Context(), parley.CommitRequest{Ops: []parley.Op{{Watch: watch}}}))(t)
	Must(tables.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "tea"}}}))(t)
	cache.expect(t, `{"type":"change","source":"data","info":"insert","table":"prices","key":{"id":"tea"}}`)
	in.awaitClosed(t, cache.name)
}
