package localstack

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/parley"
)

// The rig refuses, in every test, a call that the function's role does not allow. This test looks at the record from both sides.
func TestRolesAllowWhatIsCalledAndLittleElse(t *testing.T) {
	r := emulated(t)
	r.useEveryAction(t)
	called := map[string]bool{}
	for use := range r.cloud.Used() {
		called[use.Action] = true
		called[use.Function] = true
	}
	// Lambda itself writes the logs, and the tests of failures are the ones that change a message's visibility.
	unseen := []string{"logs:CreateLogStream", "logs:PutLogEvents", "sqs:ChangeMessageVisibility"}
	for _, function := range r.east.Template.OfType("AWS::Lambda::Function") {
		Equal(t, called[function], true, function+" has called AWS")
		for _, statement := range r.east.PolicyOf(function) {
			for _, action := range statement.Action {
				if !called[action] && !slices.Contains(unseen, action) {
					t.Errorf("%s may call %s, which nothing does", function, action)
				}
				if slices.Contains(statement.Resource, "*") && action != "dynamodb:ListStreams" {
					t.Errorf("%s may call %s on anything", function, action)
				}
			}
		}
	}

	const inAccount = ":us-east-1:123456789012:"
	for need, want := range map[[2]string]string{
		{"lambda:InvokeFunction", "arn:aws:lambda" + inAccount + "function:handler-x"}:             "Activation",
		{"lambda:InvokeFunction", "arn:aws:lambda" + inAccount + "function:other"}:                 "",
		{"dynamodb:PutItem", "arn:aws:dynamodb" + inAccount + "table/parley-orders"}:               "Activation Receive",
		{"dynamodb:Scan", "arn:aws:dynamodb" + inAccount + "table/parley-orders"}:                  "Admin",
		{"dynamodb:GetItem", "arn:aws:dynamodb" + inAccount + "table/other"}:                       "",
		{"dynamodb:Scan", "arn:aws:dynamodb" + inAccount + "table/" + r.east.Outputs["TableName"]}: "",
		{"kms:Decrypt", "arn:aws:kms" + inAccount + "key/alias/parley/another-bucket/wrapping-1"}:  "",
		{"kms:CreateKey", "*"}: "",
		{"sqs:ReceiveMessage", r.east.Outputs["InboundQueueArn"]}:                       "Deliver",
		{"sqs:SendMessage", "arn:aws:sqs" + inAccount + "east-dead-letters.fifo"}:       "Deliver",
		{"sqs:SendMessage", "arn:aws:sqs" + inAccount + "payroll.fifo"}:                 "",
		{"sqs:SendMessage", "arn:aws:sqs:us-east-1:111122223333:stranger-inbound.fifo"}: "",
	} {
		var allowed []string
		for _, function := range r.east.Template.OfType("AWS::Lambda::Function") {
			if r.east.PolicyOf(function).Allows(need[0], need[1]) {
				allowed = append(allowed, strings.TrimSuffix(function, "Function"))
			}
		}
		Equal(t, strings.Join(allowed, " "), want, fmt.Sprint("who may ", need))
	}
}

func (r regions) useEveryAction(t *testing.T) {
	t.Helper()
	west, east := memberAndMaster(t, r.west, r.east)
	large, table := strings.Repeat("spills to S3 ", 1000), r.east.newUserTable(t)
	west.beginSealed(t, east, large)
	handle := east.expect(t, large).Handle
	Must(east.End(t.Context(), parley.EndRequest{Handle: handle}))(t)
	key := []byte(`{"id": "1"}`)
	for _, ops := range [][]parley.Op{
		{{Put: &parley.PutOp{Table: table, Item: key}}},
		{{Check: &parley.KeyOp{Table: table, Key: key, If: &parley.Condition{Exists: true}}}},
		{{Delete: &parley.KeyOp{Table: table, Key: key}}},
	} {
		Must(east.Commit(t.Context(), parley.CommitRequest{Ops: ops}))(t)
	}
	Equal(t, len(all(t, east.Items, parley.Filter{Table: table})), 0, "items left")
	Check(t, east.RunSchedule(everyMinute))
	Check(t, east.RunSchedule(daily))
	Must(east.Invoke("ActivationFunction", jsonOf(t, object{"queue": east.name})))(t)
	Eventually(t, "the large message is deleted", func() bool {
		for use := range r.cloud.Used() {
			if use.Action == "s3:DeleteObject" {
				return true
			}
		}
		return false
	})
}
