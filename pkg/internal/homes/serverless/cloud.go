package serverless

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	lambdatypes "github.com/aws/aws-sdk-go-v2/service/lambda/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

const (
	// hintTimeout keeps a hint from holding up the answer to a call that has succeeded.
	hintTimeout  = 3 * time.Second
	messageBytes = 1 << 20
	reasonBytes  = 1000
)

// cloud is the resources that the template names in the environment.
type cloud struct {
	config aws.Config
	sqs    *sqs.Client
	lambda *lambda.Client

	name, table, bucket, kmsAlias              string
	inboundQueue, deadLetterQueue, wakeupQueue string
	activationFunction, ownFunction            string
	admins                                     access.Admins
	// quickRecovery goes with the triggers on the table's stream.
	quickRecovery bool
}

func cloudFromEnvironment(ctx context.Context) (*cloud, error) {
	var missing error
	variable := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			missing = errors.Join(missing, fmt.Errorf("%s is not set; template.yaml sets it", name))
		}
		return value
	}
	c := &cloud{
		name: variable("PARLEY_NAME"), table: variable("PARLEY_TABLE"),
		bucket: variable("PARLEY_BUCKET"), kmsAlias: variable("PARLEY_KMS_ALIAS"),
		inboundQueue: variable("PARLEY_INBOUND_QUEUE"), deadLetterQueue: variable("PARLEY_DEAD_LETTER_QUEUE"),
		wakeupQueue: variable("PARLEY_WAKEUP_QUEUE"), activationFunction: variable("PARLEY_ACTIVATION_FUNCTION"),
		ownFunction: os.Getenv("AWS_LAMBDA_FUNCTION_NAME"), admins: access.ParseAdmins(os.Getenv("PARLEY_ADMIN_PRINCIPALS")),
		quickRecovery: os.Getenv("PARLEY_RECOVERY") != "sweep",
	}
	if missing != nil {
		return nil, missing
	}
	var err error
	if c.config, err = config.LoadDefaultConfig(ctx); err != nil {
		return nil, err
	}
	c.config.APIOptions = append(c.config.APIOptions, withoutLineage)
	c.sqs, c.lambda = sqs.NewFromConfig(c.config), lambda.NewFromConfig(c.config)
	return c, nil
}

// withoutLineage leaves out the header by which Lambda counts a chain of invocations.
// The template exempts Parley's own functions from that count, but cannot exempt the user's handlers.
func withoutLineage(stack *middleware.Stack) error {
	_, _ = stack.Build.Remove("RecursionDetection") // fails only if there is nothing to remove
	return nil
}

func (c *cloud) sendWakeup(ctx context.Context, body string, delay time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	_, err := c.sqs.SendMessage(ctx, &sqs.SendMessageInput{
		QueueUrl: &c.wakeupQueue, MessageBody: &body, DelaySeconds: int32(delay.Seconds()),
	})
	return err
}

func (c *cloud) startReader(ctx context.Context, queue string) error {
	return c.invoke(ctx, c.activationFunction, broker.ReadyGroup{Queue: queue})
}

// invoke does not wait for the function.
func (c *cloud) invoke(ctx context.Context, function string, event any) error {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	payload, _ := json.Marshal(event) // the events hold only strings
	_, err := c.lambda.Invoke(ctx, &lambda.InvokeInput{
		FunctionName: &function, InvocationType: lambdatypes.InvocationTypeEvent, Payload: payload,
	})
	return err
}

// keepRefused copies a message to the dead-letter queue, with the reason if there is room for it.
func (c *cloud) keepRefused(ctx context.Context, message events.SQSMessage, reason error) error {
	input := &sqs.SendMessageInput{
		QueueUrl: &c.deadLetterQueue, MessageBody: &message.Body,
		// With a group each, every dead letter can be read without deleting another.
		MessageGroupId: &message.MessageId, MessageDeduplicationId: &message.MessageId,
	}
	// Quoting keeps out the characters that SQS refuses.
	text := strconv.QuoteToASCII(refuse.Cut(reason.Error(), reasonBytes))
	if len(message.Body)+len(text)+len("reasonString") < messageBytes {
		input.MessageAttributes = map[string]sqstypes.MessageAttributeValue{"reason": {DataType: aws.String("String"), StringValue: &text}}
	}
	_, err := c.sqs.SendMessage(ctx, input)
	return err
}

// redeliver has at most 10 messages of the inbound queue come again after a delay.
func (c *cloud) redeliver(ctx context.Context, messages []events.SQSMessage, delayOf func(events.SQSMessage) time.Duration) error {
	input := &sqs.ChangeMessageVisibilityBatchInput{QueueUrl: &c.inboundQueue}
	for i, message := range messages {
		input.Entries = append(input.Entries, sqstypes.ChangeMessageVisibilityBatchRequestEntry{
			Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &message.ReceiptHandle, VisibilityTimeout: int32(delayOf(message).Seconds()),
		})
	}
	output, err := c.sqs.ChangeMessageVisibilityBatch(ctx, input)
	if err == nil && len(output.Failed) > 0 {
		return fmt.Errorf("SQS refused %d of them: %s", len(output.Failed), aws.ToString(output.Failed[0].Code))
	}
	return err
}
