package localstack

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/parley"
)

// The master stores changes in a handler, so this also shows activation, and KMS on both sides.
func TestAChildJoinsAndItsAuditArrivesSealed(t *testing.T) {
	r := deployed(t)
	master, child, source := r.east, r.west, uniqueName("source")
	master.cli(t, "", "audit", "init")
	child.join(t, master)
	child.cli(t, debeziumInsert(1)+debeziumInsert(2), "audit", "ship", "-", "--source", source)
	Eventually(t, "the master's handler has stored the changes", func() bool { return len(master.afterImages(t, source)) >= 2 })
	Equal(t, master.afterImages(t, source), []string{`{"id":1}`, `{"id":2}`})
	// Only a sealed frame has a sender.
	Contains(t, master.cli(t, "", "audit", "query", "--source", source, "--json"), `"sender":"`+Must(child.Health(t.Context()))(t).Name+`"`)

	digest := filepath.Join(t.TempDir(), "digest.json")
	Check(t, os.WriteFile(digest, Must(master.AuditDigest(t.Context()))(t), 0o600))
	Contains(t, master.cli(t, "", "audit", "verify", "--digest", digest), source)
}

// canaries are items in a stack's table, each of which one trigger's function deletes.
type canaries struct {
	client *dynamodb.Client
	table  *string
	keys   map[string]map[string]types.AttributeValue
}

func (in *instance) writeCanaries(t *testing.T) canaries {
	t.Helper()
	text := func(value string) types.AttributeValue { return &types.AttributeValueMemberS{Value: value} }
	number := func(value int64) types.AttributeValue {
		return &types.AttributeValueMemberN{Value: strconv.FormatInt(value, 10)}
	}
	c := canaries{client: dynamodb.NewFromConfig(in.config), keys: map[string]map[string]types.AttributeValue{}}
	described := Must(cloudformation.NewFromConfig(in.config).DescribeStacks(t.Context(), &cloudformation.DescribeStacksInput{StackName: &in.stack}))(t)
	triggers := map[string]string{"the stream to transmit": "out#" + rand.Text(), "the stream to activation": rand.Text(), "the sweep": "sweep"}
	for _, output := range described.Stacks[0].Outputs {
		if *output.OutputKey == "TableName" {
			c.table = output.OutputValue
		} else if *output.OutputKey == "RecoveryMode" && *output.OutputValue == "sweep" {
			triggers = map[string]string{"the sweep": "sweep"}
		}
	}
	for trigger, sort := range triggers {
		c.keys[trigger] = map[string]types.AttributeValue{"pk": text("canary"), "sk": text(sort)}
		item := maps.Clone(c.keys[trigger])
		item["ttl"], item["v"] = number(time.Now().Add(time.Hour).Unix()), number(1)
		if strings.HasSuffix(trigger, "activation") {
			item["ready_pk"], item["ready_sk"] = text("ready#"), text(sort)
		}
		Must(c.client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: c.table, Item: item}))(t)
	}
	return c
}

// silent names the triggers whose canaries are still there.
func (c canaries) silent(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.keys)), func(trigger string) bool {
		input := &dynamodb.GetItemInput{TableName: c.table, Key: c.keys[trigger], ConsistentRead: new(true)}
		return Must(c.client.GetItem(t.Context(), input))(t).Item == nil
	})
}

func TestBothStreamTriggersAndTheSweepRun(t *testing.T) {
	r := deployed(t)
	for _, in := range []*instance{r.east, r.west} {
		written := in.writeCanaries(t)
		if in.Stack != nil {
			Check(t, in.RunSchedule(everyMinute))
		}
		Await(t, "no trigger of "+in.stack+" is silent", func() ([]string, bool) {
			silent := written.silent(t)
			return silent, len(silent) == 0
		})
	}
}

func TestDeadTriggersLeaveTheirCanaries(t *testing.T) {
	t.Parallel()
	in := emulated(t).ownStack(t, map[string]string{"Recovery": "quick"})
	in.LoseStream.Store(true)
	written, p := in.writeCanaries(t), in.newParty(t)
	p.begin(t, p, texts("other work")...)
	p.expect(t, "other work")
	Equal(t, written.silent(t), []string{"the stream to activation", "the stream to transmit", "the sweep"})
	Check(t, in.RunSchedule(everyMinute))
	Equal(t, written.silent(t), []string{"the stream to activation", "the stream to transmit"})
}

// The suite runs again in another process, which knows the rig's stacks only by their names, as it would know a user's.
func TestTheSuiteChecksStacksThatItDidNotDeploy(t *testing.T) {
	r := emulated(t)
	stacks := []*instance{r.ownStack(t, nil), r.ownStack(t, map[string]string{"ApiType": "REST", "Recovery": "quick"})}
	// The largest bodies have crossed the rig already, and take long.
	suite := exec.CommandContext(t.Context(), Must(os.Executable())(t), "-test.v", "-test.skip", "TestTheLargestBodies")
	suite.Env = append(os.Environ(), r.cloud.Environment(ownRegion)...)
	suite.Env = append(suite.Env, fmt.Sprintf("PARLEY_STACKS=%s@%s,%s@%[2]s", stacks[0].stack, ownRegion, stacks[1].stack))
	var output strings.Builder
	suite.Stdout, suite.Stderr = &output, &output
	ended := make(chan error, 1)
	go func() { ended <- suite.Run() }()
	for sweeps := time.Tick(3 * time.Second); ; {
		select {
		case <-sweeps:
			for _, in := range stacks {
				Check(t, in.RunSchedule(everyMinute))
			}
		case err := <-ended:
			if err != nil {
				t.Fatalf("%v\n%s", err, &output)
			}
			Contains(t, output.String(), "--- PASS: TestAChildJoins", "--- PASS: TestBothStreamTriggers", "--- PASS: TestRequestReplyAndEnd")
			Equal(t, len(all(t, stacks[0].Dialogs, parley.Filter{Service: auditMaster})) > 0, true, "it has used these stacks")
			t.Logf("%d tests passed", strings.Count(output.String(), "\n--- PASS"))
			return
		}
	}
}
