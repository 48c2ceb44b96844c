package rig

import (
	"context"
	"fmt"
	"maps"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/parleymq/parley/internal/emulator"
)

// Stack is a running instance.
type Stack struct {
	Name, Region string
	// URL stands for the output ApiUrl.
	URL     string
	Outputs map[string]string
	// Template has every reference resolved.
	Template *Template
	// LoseStream makes the stream triggers lose their records, as an outage of more than a day does.
	LoseStream atomic.Bool

	cloud     *Cloud
	sqs       *sqs.Client
	functions map[string]*function
	gateway   *httptest.Server
	ctx       context.Context
	cancel    context.CancelFunc
	working   sync.WaitGroup
	keys      sync.Once
}

// Deploy creates template.yaml and starts its triggers. Schedules fire only when RunSchedule says so.
func (c *Cloud) Deploy(name, region string, parameters map[string]string) (*Stack, error) {
	s := &Stack{Name: name, Region: region, Outputs: map[string]string{}, cloud: c, functions: map[string]*function{}}
	s.sqs = sqs.NewFromConfig(c.Config(region))
	s.ctx, s.cancel = context.WithCancel(context.Background())
	template := c.Template.Instantiate(name, region, parameters)
	held := heldByMoto(template)
	created, err := s.create(template, held)
	if err != nil {
		return nil, fmt.Errorf("create stack %s: %w", name, err)
	}
	s.Template = created.resolveAll(template)
	for name, output := range s.Template.Outputs {
		s.Outputs[name] = convert[string](output.Value)
	}
	for _, id := range s.Template.OfType(functionType) {
		s.functions[id] = s.newFunction(id)
	}
	if err := s.startGateway(); err != nil {
		return nil, err
	}
	if err := s.publishURL(held); err != nil {
		return nil, err
	}
	c.mutex.Lock()
	c.stacks = append(c.stacks, s)
	c.mutex.Unlock()
	return s, s.startTriggers()
}

// Stop ends the stack's API, triggers and functions. Its data stays.
func (s *Stack) Stop() {
	s.cancel()
	for _, function := range s.functions {
		function.stop()
	}
	s.gateway.Close()
	s.working.Wait()
}

// heldByMoto leaves out what the rig plays itself: moto has no HTTP API, and would run triggered functions in Docker.
func heldByMoto(template *Template) *Template {
	held := &Template{Resources: maps.Clone(template.Resources)}
	maps.DeleteFunc(held.Resources, func(_ string, resource Resource) bool {
		return strings.HasPrefix(resource.Type, "AWS::ApiGateway") || strings.HasPrefix(resource.Type, "AWS::KMS::") ||
			strings.HasPrefix(resource.Type, "AWS::Lambda::") && resource.Type != functionType
	})
	return held
}

// publishURL lets clients find the rig's gateway, the table and the kind of recovery by the stack's name.
func (s *Stack) publishURL(held *Template) error {
	held.Outputs = map[string]struct{ Value any }{
		"ApiUrl": {s.URL}, "TableName": {s.Outputs["TableName"]}, "RecoveryMode": {s.Outputs["RecoveryMode"]},
	}
	input := &cloudformation.UpdateStackInput{StackName: &s.Name, TemplateBody: aws.String(string(jsonOf(held)))}
	_, err := cloudformation.NewFromConfig(s.cloud.Config(s.Region)).UpdateStack(s.ctx, input)
	return err
}

// create returns what references to the new resources stand for.
func (s *Stack) create(template, held *Template) (scope, error) {
	client := cloudformation.NewFromConfig(s.cloud.Config(s.Region))
	input := &cloudformation.CreateStackInput{StackName: &s.Name, TemplateBody: aws.String(string(jsonOf(held)))}
	if _, err := client.CreateStack(s.ctx, input); err != nil {
		return nil, err
	}
	described, err := client.DescribeStackResources(s.ctx, &cloudformation.DescribeStackResourcesInput{StackName: &s.Name})
	if err != nil {
		return nil, err
	}
	physical := map[string]string{}
	for _, resource := range described.StackResources {
		physical[aws.ToString(resource.LogicalResourceId)] = aws.ToString(resource.PhysicalResourceId)
	}
	created := scope{}
	for id, resource := range template.Resources {
		if err := s.describe(created, id, physical[id], resource); err != nil {
			return nil, err
		}
	}
	return created, nil
}

func (s *Stack) describe(created scope, id, physical string, resource Resource) error {
	created[id], created[id+".Arn"] = id, id
	switch resource.Type {
	case "AWS::DynamoDB::Table":
		table, err := dynamodb.NewFromConfig(s.cloud.Config(s.Region)).DescribeTable(s.ctx, &dynamodb.DescribeTableInput{TableName: &physical})
		if err != nil {
			return err
		}
		created[id], created[id+".Arn"], created[id+".StreamArn"] = physical, *table.Table.TableArn, aws.ToString(table.Table.LatestStreamArn)
	case "AWS::S3::Bucket":
		created[id], created[id+".Arn"] = physical, "arn:aws:s3:::"+physical
	case "AWS::SQS::Queue":
		name := path.Base(physical)
		created[id+".Arn"], created[id+".QueueName"] = s.arn("sqs", name), name
		created[id] = s.queueURL(name)
	case functionType:
		name := resource.Properties["FunctionName"].(string)
		created[id], created[id+".Arn"] = name, s.arn("lambda", "function:"+name)
	}
	return nil
}

func (s *Stack) arn(service, resource string) string { return arn(service, s.Region, resource) }

func arn(service, region, resource string) string {
	return strings.Join([]string{"arn:aws", service, region, emulator.Account, resource}, ":")
}

// queueURL has the form that AWS gives. Nothing connects to its host, since every client has an endpoint.
func (s *Stack) queueURL(name string) string {
	return fmt.Sprintf("https://sqs.%s.amazonaws.com/%s/%s", s.Region, emulator.Account, name)
}

// functionFor takes a function's name or ARN.
func (s *Stack) functionFor(reference string) *function {
	for _, function := range s.functions {
		if reference == function.FunctionName || reference == function.arn {
			return function
		}
	}
	return nil
}

// permits reports whether the template lets a service invoke the function on behalf of a source.
func (s *Stack) permits(f *function, service, source string) bool {
	for _, id := range s.Template.OfType("AWS::Lambda::Permission") {
		permission := convert[struct{ FunctionName, Principal, SourceArn string }](s.Template.Resources[id].Properties)
		if s.functionFor(permission.FunctionName) == f && permission.Principal == service && matchesWildcards(permission.SourceArn, source) {
			return true
		}
	}
	return false
}

// Invoke calls a function, named by its logical id, and waits for its answer.
func (s *Stack) Invoke(id string, event []byte) ([]byte, error) {
	if s.functions[id] == nil {
		return nil, fmt.Errorf("the template has no function %s", id)
	}
	return s.functions[id].invoke(event)
}

// RunSchedule fires the rules that have this schedule, such as "rate(1 minute)", and waits for their functions.
func (s *Stack) RunSchedule(expression string) error {
	failure := fmt.Errorf("no rule has the schedule %s", expression)
	for _, id := range s.Template.OfType("AWS::Events::Rule") {
		rule := convert[struct {
			ScheduleExpression, State string
			Targets                   []struct{ Arn, Input string }
		}](s.Template.Resources[id].Properties)
		if rule.ScheduleExpression != expression || rule.State == "DISABLED" {
			continue
		}
		for _, target := range rule.Targets {
			function := s.functionFor(target.Arn)
			if !s.permits(function, "events.amazonaws.com", id) {
				return fmt.Errorf("rule %s may not invoke %s", id, target.Arn)
			}
			if _, failure = function.invoke([]byte(target.Input)); failure != nil {
				return failure
			}
		}
	}
	return failure
}
