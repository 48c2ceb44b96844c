package localstack

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleyaws"
)

const daily = "rate(1 day)"

// existingData are the parameters with which another deploy goes on with the stack's table and bucket.
func (in *instance) existingData(t *testing.T) map[string]string {
	t.Helper()
	table := in.Outputs["TableName"]
	described := Must(dynamodb.NewFromConfig(in.config).DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &table}))(t)
	return map[string]string{
		"ExistingTable": table, "ExistingTableStreamArn": *described.Table.LatestStreamArn, "ExistingBucket": in.Outputs["BucketName"],
	}
}

// bucket is a stack's bucket, as its account's operator sees it.
type bucket struct {
	*s3.Client
	name *string
}

func (r regions) bucketOf(stack *rig.Stack) bucket {
	client := s3.NewFromConfig(r.cloud.Config(stack.Region), func(options *s3.Options) { options.UsePathStyle = true })
	return bucket{client, new(stack.Outputs["BucketName"])}
}

func (b bucket) keys(t *testing.T) (keys []string) {
	t.Helper()
	for _, object := range Must(b.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: b.name}))(t).Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

func (b bucket) removeMark(t *testing.T) {
	t.Helper()
	Must(b.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: b.name, Key: new("parley-owner")}))(t)
}

// unusedStack has had no call yet.
func (r regions) unusedStack(t *testing.T, parameters map[string]string) (*rig.Stack, *parley.Client) {
	t.Helper()
	stack := Must(r.cloud.Deploy(uniqueName("stack"), ownRegion, parameters))(t)
	t.Cleanup(stack.Stop)
	return stack, Must(parleyaws.NewClientFromConfig(r.cloud.Config(ownRegion), stack.URL, parley.WithRetryFor(0)))(t)
}

// After a restore, a deploy that forgets ExistingTable leaves the stack with its old bucket and a new table.
// Moto cannot update a stack in that way, so each deploy here is a stack of its own.
func TestADeployThatForgetsTheTableHarmsNothing(t *testing.T) {
	t.Parallel()
	r := emulated(t)
	old := r.ownStack(t, nil)
	p, large, blobs := old.newParty(t), strings.Repeat("kept in the bucket ", 1000), r.bucketOf(old.Stack)
	p.begin(t, p, texts(large)...)
	old.Stop()
	forgetful, client := r.unusedStack(t, map[string]string{"ExistingBucket": *blobs.name})
	refuses := func(why string) {
		t.Helper()
		before := blobs.keys(t)
		Refused(t, ErrorOf(client.Health(t.Context())), parley.ErrInstanceStopped, 0, why, "ExistingTable")
		Contains(t, fmt.Sprint(forgetful.RunSchedule(daily)), why)
		Equal(t, blobs.keys(t), before)
	}
	// S3 tells a blob's age in whole seconds.
	time.Sleep(time.Second)
	refuses("belongs to broker")
	// The functions of earlier releases did not mark their bucket.
	blobs.removeMark(t)
	refuses("older than it")

	p.instance = r.ownStack(t, old.existingData(t))
	refuses("belongs to broker")
	p.expect(t, large)
}

func TestSchedulesLeaveANewBucketEmptySoThatAFailedDeployCanDeleteIt(t *testing.T) {
	t.Parallel()
	r := emulated(t)
	stack, client := r.unusedStack(t, nil)
	for _, schedule := range []string{everyMinute, "rate(5 minutes)", daily} {
		Check(t, stack.RunSchedule(schedule))
	}
	Equal(t, r.bucketOf(stack).keys(t), nil)
	Must(client.Health(t.Context()))(t)
	Equal(t, r.bucketOf(stack).keys(t), []string{"parley-owner"})
}

func TestASweepThatIsCutShortGoesOnInAnotherInvocation(t *testing.T) {
	r := emulated(t)
	in := r.ownStack(t, nil)
	blobs := r.bucketOf(in.Stack)
	const page = 1000
	for i := range page + 1 {
		Must(blobs.PutObject(t.Context(), &s3.PutObjectInput{Bucket: blobs.name, Key: new(fmt.Sprintf("blob/%04d", i))}))(t)
	}
	var listings atomic.Int32
	next := make(chan string, 1)
	r.inject(t, func(call rig.Call) rig.Fault {
		switch {
		case call.Stack != in.Stack:
		case call.Operation == "lambda:Invoke":
			next <- string(call.Body)
		case call.Operation == "s3:ListObjects" && listings.Add(1) == 2:
			return rig.Deny
		}
		return rig.NoFault
	})
	Check(t, in.RunSchedule(daily))
	Equal(t, len(next), 1, "invocations")
	Equal(t, <-next, `{"task":"sweep_blobs","after":"blob/0999"}`)
	Eventually(t, "the sweep has finished", func() bool {
		return strings.Contains(string(Must(r.cloud.Log())(t)), in.Name+`-tick","deleted":0,"finished":true`)
	})
	Equal(t, listings.Load(), 3, "pages asked for")
}
