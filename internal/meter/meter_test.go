package meter

import (
	"encoding/base64"
	"fmt"
	"maps"
	"testing"
)

// sized has exactly that many bytes before its index keys: 3 for pk, 3 for sk, 4 for v, and d.
func sized(size int, due string) string {
	if due != "" {
		due = fmt.Sprintf(`, "due_pk": {"S": "shard"}, "due_sk": {"S": %q}`, due)
	}
	return fmt.Sprintf(`{"pk": {"S": "p"}, "sk": {"S": "s"}, "v": {"N": "12300"}, "d": {"B": %q}%s}`,
		base64.StdEncoding.EncodeToString(make([]byte, size-11)), due)
}

func TestUnitsFollowAWSsRules(t *testing.T) {
	const key = `{"TableName": "t", "Key": {"pk": {"S": "p"}, "sk": {"S": "s"}}}`
	put := func(size int, due string) string { return `{"TableName": "t", "Item": ` + sized(size, due) + `}` }
	transaction := func(action, body string) string { return fmt.Sprintf(`{"TransactItems": [{%q: %s}]}`, action, body) }
	m := New()
	for _, step := range []struct {
		rule, operation, request, reply string
		refused                         bool
		read, write                     float64
	}{
		{rule: "a full KB", operation: "PutItem", request: put(1024, ""), write: 1},
		{rule: "a started KB", operation: "PutItem", request: put(1025, ""), write: 2},
		{rule: "the larger of old and new", operation: "PutItem", request: put(100, ""), write: 2},
		{rule: "a transaction pays double, and its index entry once", operation: "TransactWriteItems", request: transaction("Put", put(100, "1")), write: 3},
		{rule: "an unchanged entry", operation: "PutItem", request: put(200, "1"), write: 1},
		{rule: "a moved entry", operation: "PutItem", request: put(2000, "2"), write: 4},
		{rule: "a check", operation: "TransactWriteItems", request: transaction("ConditionCheck", key), write: 4},
		{rule: "a cancellation", operation: "TransactWriteItems", request: transaction("Delete", key), refused: true, write: 4},
		{rule: "a delete pays for the item and its entry", operation: "DeleteItem", request: key, write: 3},
		{rule: "a batch of reads that find nothing", operation: "BatchGetItem", request: `{"RequestItems": {"t": {"Keys": [{}, {}], "ConsistentRead": true}}}`, reply: `{}`, read: 2},
		{rule: "a delete of nothing", operation: "BatchWriteItem", request: `{"RequestItems": {"t": [{"DeleteRequest": ` + key + `}]}}`, write: 1},
		{rule: "a missing item", operation: "GetItem", request: `{"ConsistentRead": true}`, reply: `{}`, read: 1},
		{rule: "a started 4 KB", operation: "GetItem", request: `{"ConsistentRead": true}`, reply: `{"Item": ` + sized(4097, "") + `}`, read: 2},
		{rule: "an eventual query sums first", operation: "Query", request: `{}`, reply: `{"Items": [` + sized(2048, "") + `,` + sized(2048, "") + `]}`, read: 0.5},
	} {
		err := m.Observe(step.operation, []byte(step.request), []byte(step.reply), step.refused)
		if got := m.Take(); err != nil || got.Read != step.read || got.Write != step.write {
			t.Errorf("%s: got %+v and %v", step.rule, got, err)
		}
	}
	err := m.Observe("PutItem", []byte(put(1500, "1")), nil, false)
	if got := m.Take().Writes; err != nil || !maps.Equal(got, map[Partition]float64{{"t", "", "p"}: 2, {"t", "due", "shard"}: 1}) {
		t.Errorf("got %v and %v", got, err)
	}
	if m.Observe("Scan", []byte("{}"), nil, false) == nil {
		t.Error("an operation without a rule was free")
	}
}
