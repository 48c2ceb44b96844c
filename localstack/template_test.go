package localstack

import (
	"archive/zip"
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

func TestTheTemplatesPassCfnLint(t *testing.T) {
	t.Parallel()
	emulated(t)
	Check(t, rig.Lint(append(Must(filepath.Glob(filepath.Join(rig.Root(), "infra", "*.yaml")))(t), "template.yaml")...))
}

func TestTheReleasedFunctionsAreReadyToDeployAndSmall(t *testing.T) {
	t.Parallel()
	template, directory := emulated(t).cloud.Template, t.TempDir()
	release := exec.Command("make", "-C", rig.Root(), "release", "PLATFORMS=aws", "VERSION=v1.2.3-test", "RELEASE_DIR="+directory)
	if output, err := release.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	bundle := Must(zip.OpenReader(filepath.Join(directory, "parley_1.2.3-test_aws.zip")))(t)
	Check(t, errors.Join(os.CopyFS(directory, bundle), bundle.Close()))
	directory = filepath.Join(directory, "parley_1.2.3-test_aws")
	Check(t, rig.Lint(filepath.Join(directory, "template.yaml")))
	released := string(Must(os.ReadFile(filepath.Join(directory, "template.yaml")))(t))
	Equal(t, strings.Contains(released, "BuildMethod") || strings.Contains(released, "CodeUri: ."), false, "something is left to build")
	Contains(t, string(Must(os.ReadFile(filepath.Join(directory, "samconfig.toml")))(t)), `stack_name = "parley"`, "confirm_changeset = true")

	functions := template.OfType("AWS::Lambda::Function")
	Equal(t, len(functions), len(namesIn(t, "functions")), "functions in the template")
	for _, id := range functions {
		_, declared, _ := strings.Cut(released, "\n  "+id+":\n")
		path := regexp.MustCompile(`CodeUri: (.*)`).FindStringSubmatch(declared)[1]
		zipped := Must(os.ReadFile(filepath.Join(directory, path)))(t)
		if t.Logf("%s: %.1f MB", id, float64(len(zipped))/1e6); len(zipped) >= 12e6 {
			t.Errorf("the zip of %s has %d bytes", id, len(zipped))
		}
		archive := Must(zip.NewReader(bytes.NewReader(zipped), int64(len(zipped))))(t)
		Equal(t, archive.File[0].Mode()&0o100, 0o100, "the mode of "+id)
		binary := Must(fs.ReadFile(archive, "bootstrap"))(t)
		built := Must(buildinfo.Read(bytes.NewReader(binary)))(t).String()
		Contains(t, built, "aws-lambda-go")
		Equal(t, logicalID(filepath.Base(Must(buildinfo.Read(bytes.NewReader(binary)))(t).Path)), id)
		Contains(t, built, "GOARCH="+template.Resources[id].Properties["Architectures"].([]any)[0].(string))
		for _, heavy := range []string{"cockroachdb/pebble", "spf13/cobra", "protobuf"} {
			if strings.Contains(built, heavy) {
				t.Errorf("%s links %s", id, heavy)
			}
		}
	}
}

func TestBothKindsOfAPIHaveTheSameSignedRoutes(t *testing.T) {
	t.Parallel()
	r := emulated(t)
	want := map[string]rig.Route{rig.DefaultRoute: {Function: "AdminFunction", IAM: true}}
	for function, calls := range map[string]string{"send": "begin send", "receive": "receive commit rollback extend", "end-conversation": "end"} {
		for call := range strings.FieldsSeq(calls) {
			want["POST /v1/"+call] = rig.Route{Function: logicalID(function), IAM: true}
		}
	}
	for _, in := range []*instance{r.east, r.west} {
		if got := in.Routes(); !maps.Equal(got, want) {
			t.Errorf("%s has the routes %v", in.Name, got)
		}
		_, err := Must(parley.NewClient(in.url))(t).Health(t.Context())
		Contains(t, fmt.Sprint(err), "HTTP 403")
	}
}

// These are the settings whose effect no emulator shows.
func TestTheTemplateIsSafeOnAWS(t *testing.T) {
	t.Parallel()
	template := emulated(t).east.Template
	byName := map[any]object{}
	for id, resource := range template.Resources {
		properties := resource.Properties
		switch resource.Type {
		case "AWS::DynamoDB::Table", "AWS::S3::Bucket", "AWS::KMS::Key", "AWS::KMS::Alias":
			Equal(t, resource.DeletionPolicy, "RetainExceptOnCreate", "deletion policy of "+id)
		case "AWS::SQS::Queue":
			byName[properties["QueueName"]] = properties
		case "AWS::Lambda::Function":
			byName[properties["FunctionName"]] = properties
			Equal(t, properties["RecursiveLoop"], "Allow", "loop detection of "+id)
			Equal(t, properties["ReservedConcurrentExecutions"], nil, "reserved concurrency of "+id)
			Equal(t, properties["Role"], any(strings.TrimSuffix(id, "Function")+"Role"), "role of "+id)
		}
	}
	for _, id := range template.OfType("AWS::Lambda::EventSourceMapping") {
		trigger := template.Resources[id].Properties
		source := trigger["EventSourceArn"].(string)
		if queue := byName[source[strings.LastIndex(source, ":")+1:]]; queue != nil {
			Equal(t, queue["VisibilityTimeout"].(float64), 6*byName[trigger["FunctionName"]]["Timeout"].(float64), "visibility timeout for "+id)
			continue
		}
		Equal(t, trigger["StartingPosition"], "TRIM_HORIZON", "starting position of "+id)
		if strings.Contains(source, "table/"+template.Outputs["TableName"].Value.(string)+"/") {
			Equal(t, trigger["FilterCriteria"] != nil && trigger["MaximumRetryAttempts"] != nil, true, id+" is filtered and gives up on a record")
		}
	}
	table := string(jsonOf(t, template.Resources["Table"].Properties))
	for _, setting := range []string{`"PAY_PER_REQUEST"`, `"PointInTimeRecoveryEnabled":true`, `{"AttributeName":"ttl","Enabled":true}`} {
		Contains(t, table, setting)
	}
}

func TestOnlyNamedPeersMayExchangeFrames(t *testing.T) {
	t.Parallel()
	template := emulated(t).cloud.Template
	granted := func(parameters map[string]string) string {
		stack := template.Instantiate("hub", "us-east-1", parameters)
		var allowing []any
		for _, statement := range stack.Resources["InboundQueuePolicy"].Properties["PolicyDocument"].(object)["Statement"].([]any) {
			if fields := statement.(object); fields["Effect"] == "Allow" {
				allowing = append(allowing, fields["Action"], fields["Principal"], fields["Condition"])
			}
		}
		return string(jsonOf(t, slices.DeleteFunc(allowing, func(field any) bool { return field == nil })))
	}
	Equal(t, granted(nil), "null", "by default")
	Equal(t, granted(map[string]string{"PeerAccounts": "111122223333,444455556666"}), `["sqs:SendMessage",{"AWS":["111122223333","444455556666"]}]`, "for accounts")

	Equal(t, granted(map[string]string{"PeerOrganization": "o-a1b2c3d4e5"}), `["sqs:SendMessage","*",{"StringEquals":{"aws:PrincipalOrgID":"o-a1b2c3d4e5"}}]`, "for an organization")

}

func TestAlarmsTellOfRecoveryAndNoneRingsForLackOfData(t *testing.T) {
	t.Parallel()
	const topic = "arn:aws:sns:us-east-1:123456789012:pager"
	stack := emulated(t).cloud.Template.Instantiate("hub", "us-east-1", map[string]string{"AlarmTopicArn": topic, "CaptureStreamArn": "stream"})
	for _, id := range stack.OfType("AWS::CloudWatch::Alarm") {
		alarm := stack.Resources[id].Properties
		Equal(t, []any{alarm["AlarmActions"], alarm["OKActions"]}, []any{[]any{topic}, []any{topic}}, id)
		Equal(t, alarm["TreatMissingData"] == "breaching", false, id)
	}
	Equal(t, stack.Resources["ProblemsAlarm"].Properties["InsufficientDataActions"], any([]any{topic}))
	Contains(t, string(jsonOf(t, stack.Resources["ThrottlesAlarm"].Properties)), `"MetricName":"Throttles"`, "TickFunction", "SendFunction")
}

func TestObserversMayAskForTheStatusAndReadNoBody(t *testing.T) {
	t.Parallel()
	emulated(t)
	callers := Must(rig.Transform("infra/callers.yaml"))(t)
	callers.Outputs = nil
	policy := callers.Instantiate("callers", "us-east-1", map[string]string{"ApiArn": "api"}).PolicyIn("ObserverPolicy")
	for call, allowed := range map[string]bool{
		"GET/v1/status": true, "GET/v1/why": true, "GET/v1/trace": true, "GET/metrics": true, "GET/v1/messages": false, "POST/v1/trace": false,
	} {
		Equal(t, policy.Allows("execute-api:Invoke", "api/stage/"+call), allowed, call)
	}
}
