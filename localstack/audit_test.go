package localstack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/internal/servertest"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

const auditMaster, auditSource = "//parley/audit/Master", "//parley/audit/Source"

// cli runs the parley command against the stack, and returns what it prints.
func (in *instance) cli(t *testing.T, input string, args ...string) string {
	t.Helper()
	command := servertest.Command(t, slices.Concat(args, in.located, []string{"--retry-for", Patience.String()})...)
	if in.Stack != nil {
		command.Env = append(command.Env, world.cloud.Environment(in.Region)...)
	} else {
		// A stack of the user's takes the user's credentials.
		command.Env = append(os.Environ(), "AWS_REGION="+in.config.Region)
	}
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("parley %s: %v\n%s", strings.Join(args, " "), err, &complaints)
	}
	return string(output)
}

func debeziumInsert(id int) string {
	return fmt.Sprintf(`{"before":null,"after":{"id":%d},"op":"c","ts_ms":%d,`+
		`"source":{"connector":"postgresql","name":"shop","ts_ms":%[2]d,"db":"shop","schema":"public","table":"orders","lsn":%d}}`+"\n",
		id, 1767605400000+id, 24_000_000+168*id)
}

// afterImages are the documents of the rows that the master holds for a source, in its order.
func (in *instance) afterImages(t *testing.T, source string) (images []string) {
	t.Helper()
	for line := range strings.Lines(in.cli(t, "", "audit", "query", "--source", source, "--json")) {
		var row struct{ After json.RawMessage }
		Check(t, json.Unmarshal([]byte(line), &row))
		images = append(images, string(row.After))
	}
	return images
}

func TestTheAuditJobAcrossRegionsUnderFaults(t *testing.T) {
	r := emulated(t)
	master, child := r.east, r.west
	master.cli(t, "", "audit", "init")
	child.join(t, master)
	faults := r.unleash(t, 3, 5)
	var file strings.Builder
	var want []string
	for round := 0; round < 4 || !faults.hasDoneAll() && round < 40; round++ {
		for range 250 {
			file.WriteString(debeziumInsert(len(want)))
			want = append(want, fmt.Sprintf(`{"id":%d}`, len(want)))
		}
		child.cli(t, file.String(), "audit", "ship", "-", "--source", "shop")
		if round%2 == 1 {
			Eventually(t, "the master has a dialog to end", func() bool { return all(t, master.Dialogs, parley.Filter{Service: auditMaster}) != nil })
			master.endAuditDialogs(t)
		}
	}
	r.cloud.Inject(nil)
	// A receipt needs an open dialog, and all so far may have been ended too soon.
	file.WriteString(debeziumInsert(len(want)))
	want = append(want, fmt.Sprintf(`{"id":%d}`, len(want)))
	child.cli(t, file.String(), "audit", "ship", "-", "--source", "shop")
	Eventually(t, "the master has every change", func() bool { return len(master.afterImages(t, "shop")) >= len(want) })
	// The activation function has signed the child's heads with KMS, and the admin function signs the digest.
	Eventually(t, "the child holds a signed head", func() bool {
		return all(t, child.Items, parley.Filter{Table: "parley_audit_shipped", Key: `{"part": "heads"}`}) != nil
	})
	Check(t, master.RunSchedule(nightly))
	master.awaitClosed(t, auditMaster)
	child.awaitClosed(t, auditSource)
	Equal(t, strings.Join(master.afterImages(t, "shop"), ""), strings.Join(want, ""), "audited rows")
	digest := filepath.Join(t.TempDir(), "digest.json")
	Check(t, os.WriteFile(digest, Must(master.AuditDigest(t.Context()))(t), 0o600))
	master.cli(t, "", "audit", "verify", "--digest", digest)
}

func (r regions) newStreamedTable(t *testing.T) (table, stream string) {
	t.Helper()
	table = r.cloud.UserTable(t, ownRegion, emulator.KeyAttribute{Name: "id"})
	updated := Must(dynamodb.NewFromConfig(r.cloud.Config(ownRegion)).UpdateTable(t.Context(), &dynamodb.UpdateTableInput{
		TableName: &table, StreamSpecification: &types.StreamSpecification{StreamEnabled: new(true), StreamViewType: types.StreamViewTypeNewAndOldImages},
	}))(t)
	return table, *updated.TableDescription.LatestStreamArn
}

func TestCaptureAuditsEachChangeOnceThoughTheStreamRepeats(t *testing.T) {
	r := emulated(t)
	tables := dynamodb.NewFromConfig(r.cloud.Config(ownRegion))
	table, stream := r.newStreamedTable(t)
	child := r.ownStack(t, map[string]string{"CaptureStreamArn": stream, "CaptureSource": table})
	r.east.cli(t, "", "audit", "init")
	child.join(t, r.east)

	// The function dies with its batch shipped, so Lambda hands the batch over again.
	var killed atomic.Bool
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "CaptureFunction" && call.IsFrame() && !killed.Swap(true) {
			return rig.KillAfter
		}
		return rig.NoFault
	})
	var want []string
	for i := range 5 {
		item := map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "42"}, "total": &types.AttributeValueMemberN{Value: fmt.Sprint(i)}}
		Must(tables.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item}))(t)
		want = append(want, fmt.Sprintf(`{"id":"42","total":%d}`, i))
	}
	Eventually(t, "the function has been killed", killed.Load)
	// The last change is behind the repeated batch.
	Must(tables.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &table, Key: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "42"}}}))(t)
	Eventually(t, "the master has the delete", func() bool { return slices.Contains(r.east.afterImages(t, table), "null") })
	Equal(t, strings.Join(r.east.afterImages(t, table), " "), strings.Join(append(want, "null"), " "), "audited rows")
	Check(t, r.east.RunSchedule(nightly))
	r.east.awaitClosed(t, auditMaster)
}

func TestCaptureKeepsSecretsAtHome(t *testing.T) {
	const card, email = "4111111111111111", "ann@example.com"
	r := emulated(t)
	tables := dynamodb.NewFromConfig(r.cloud.Config(ownRegion))
	table, stream := r.newStreamedTable(t)
	child := r.ownStack(t, map[string]string{
		"CaptureStreamArn": stream, "CaptureSource": table, "CaptureExclude": table + ".card", "CaptureHash": table + ".id",
	})
	r.east.cli(t, "", "audit", "init")
	child.join(t, r.east)
	for total := range 2 {
		Must(tables.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: map[string]types.AttributeValue{
			"id": &types.AttributeValueMemberS{Value: email}, "card": &types.AttributeValueMemberS{Value: card},
			"total": &types.AttributeValueMemberN{Value: fmt.Sprint(total)},
		}}))(t)
	}
	Eventually(t, "the master has both changes", func() bool { return len(r.east.afterImages(t, table)) == 2 })
	rows := r.east.cli(t, "", "audit", "query", "--source", table, "--json")
	Equal(t, strings.Contains(rows, card) || strings.Contains(rows, email), false, rows)
	id := `"id":"` + regexp.MustCompile(`hmac:[0-9a-f]{64}`).FindString(rows) + `"`
	Equal(t, r.east.afterImages(t, table), []string{`{` + id + `,"total":0}`, `{` + id + `,"total":1}`})
	Contains(t, rows, `"before":{`+id+`,"total":0}`, `"key":{`+id+`}`, `"keys":{`+id+`}`)
	Contains(t, r.east.cli(t, "", "audit", "query", "--source", table, "--op", "ddl", "--json"), ".card is excluded", ".id is hashed")
	Check(t, r.east.RunSchedule(nightly))
	r.east.awaitClosed(t, auditMaster)
}

func (in *instance) endAuditDialogs(t *testing.T) {
	t.Helper()
	// Lambda retries a scheduled invocation that fails.
	Eventually(t, "the schedule has run", func() bool { return in.RunSchedule(nightly) == nil })
}
