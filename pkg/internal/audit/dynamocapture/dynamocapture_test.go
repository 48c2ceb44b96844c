package dynamocapture_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/dynamocapture"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

func record(t *testing.T, sequence, second int, name, images string) events.DynamoDBEventRecord {
	t.Helper()
	var parsed events.DynamoDBEventRecord
	Check(t, json.Unmarshal(fmt.Appendf(nil, `{"eventID":"e%d","eventName":%q,"awsRegion":"eu-west-1",
		"eventSourceARN":"arn:aws:dynamodb:eu-west-1:111122223333:table/Orders/stream/2024-01-01T00:00:00.000",
		"dynamodb":{"ApproximateCreationDateTime":%d,"SequenceNumber":"4421584500000000017450%[1]d","Keys":{"id":{"S":"k"}}%[4]s}}`,
		sequence, name, 1700000000+second, images), &parsed))
	return parsed
}

func TestRecordsBecomeRows(t *testing.T) {
	t.Parallel()
	site, big := audittest.New(t), strings.Repeat("x", 390_000)
	expired := record(t, 3, 1, "REMOVE", "")
	expired.UserIdentity = &events.DynamoDBUserIdentity{Type: "Service", PrincipalID: "dynamodb.amazonaws.com"}
	Check(t, dynamocapture.Ship(t.Context(), site.Child.Shipper("shop"), []events.DynamoDBEventRecord{
		record(t, 1, 0, "INSERT", `,"NewImage":{"n":{"N":"12345678901234567890123456789012345678"},"b":{"B":"AP8="},"t":{"BOOL":true},"z":{"NULL":true},
			"l":{"L":[{"S":"<名>"},{"M":{}},{"L":[]}]},"ns":{"NS":["1.10",".5"]},"ss":{"SS":["a"]},"bs":{"BS":["AA=="]}}`),
		record(t, 2, 0, "MODIFY", `,"OldImage":{"v":{"S":"old"}},"NewImage":{"v":{"S":"`+big+`"}}`),
		expired,
	}, secrets.Request{}))
	rows := site.Rows(reading.Query{Table: "Orders"})
	Equal(t, audittest.Gists(rows), []string{
		`insert >{"b":"AP8=","bs":["AA=="],"l":["<名>",{},[]],"n":12345678901234567890123456789012345678,"ns":[1.10,".5"],"ss":["a"],"t":true,"z":null}`,
		`update {"v":"old"}>{"v":"` + big + `"}`,
		`delete {"id":"k"}>`,
	})
	Equal(t, rows[2].User, "dynamodb.amazonaws.com")
	Equal(t, [2]string{rows[1].Context.Reason, rows[2].Context.Reason}, [2]string{"", "time to live expired"})
	Equal(t, [2]string{string(rows[0].Key), string(rows[2].Key)}, [2]string{`{"id":"k"}`, `{"id":"k"}`})
	Equal(t, rows[2].Time, time.Unix(1700000001, 0).UTC())
}

func TestEachRecordIsStoredOnceHoweverTheStreamRepeats(t *testing.T) {
	t.Parallel()
	site, random := audittest.New(t), rand.New(rand.NewPCG(1, 2))
	shipper := site.Child.Shipper("shop")
	var shards [2][]events.DynamoDBEventRecord
	var wanted [2][]string
	for n := range 600 {
		shards[n%2] = append(shards[n%2], record(t, n, n/3*2, "INSERT", fmt.Sprintf(`,"NewImage":{"n":{"N":"%d"}}`, n)))
		wanted[n%2] = append(wanted[n%2], fmt.Sprintf(`insert >{"n":%d}`, n))
	}
	// Each shard goes on at its own pace, and half the time its checkpoint is lost.
	for len(shards[0])+len(shards[1]) > 0 {
		shard := &shards[random.IntN(2)]
		count := min(len(*shard), 1+random.IntN(100))
		Check(t, dynamocapture.Ship(t.Context(), shipper, (*shard)[:count], secrets.Request{}))
		if random.IntN(2) == 0 {
			*shard = (*shard)[count:]
			site.Run()
		}
	}
	var got [2][]string
	for _, gist := range audittest.Gists(site.Rows(reading.Query{})) {
		shard := gist[len(gist)-2] % 2
		got[shard] = append(got[shard], gist)
	}
	Equal(t, got, wanted)
	if standing := site.Lag()[0]; standing.Repeats == 0 || standing.Missing != nil {
		t.Fatalf("%+v", standing)
	}
}
