package localstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

func TestAMalformedFrameIsKeptAndBlocksNothing(t *testing.T) {
	t.Parallel()
	east, west := deployed(t).farParties(t)
	opened := Must(east.Begin(t.Context(), parley.BeginRequest{From: east.name, To: west.name, Encryption: new(false)}))(t)
	queues, junk := sqs.NewFromConfig(west.config), "not a frame: "+east.name
	Must(queues.SendMessage(t.Context(), &sqs.SendMessageInput{
		QueueUrl: &west.address, MessageBody: &junk, MessageGroupId: aws.String(opened.ConversationID + ":i"), MessageDeduplicationId: &east.name,
	}))(t)
	east.send(t, opened.Handle, "behind the junk")
	west.expect(t, "behind the junk")

	deadLetters := strings.Replace(west.address, "-inbound.fifo", "-dead-letters.fifo", 1)
	Eventually(t, "the junk is a dead letter", func() bool {
		input := &sqs.ReceiveMessageInput{QueueUrl: &deadLetters, MaxNumberOfMessages: 10, VisibilityTimeout: 1, MessageAttributeNames: []string{"All"}}
		for _, letter := range Must(queues.ReceiveMessage(t.Context(), input))(t).Messages {
			if *letter.Body == junk {
				Contains(t, aws.ToString(letter.MessageAttributes["reason"].StringValue), "not a Parley frame")
				Must(queues.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: &deadLetters, ReceiptHandle: letter.ReceiptHandle}))(t)
				return true
			}
		}
		return false
	})
	Contains(t, fmt.Sprint(all(t, west.Events, parley.Filter{Kind: "undeliverable"})), "not a Parley frame")
}

// withholdFrames keeps every frame from arriving, and returns those that the send function has sent, as records for deliver.
func (r regions) withholdFrames(t *testing.T, others func(rig.Call) rig.Fault) <-chan events.SQSMessage {
	frames := make(chan events.SQSMessage, 100)
	r.inject(t, func(call rig.Call) rig.Fault {
		// A retransmission would narrow the window, and keep later sends from leaving.
		if call.Function == "TickFunction" && call.IsCommit() {
			return rig.Conflict
		}
		var sent sqs.SendMessageInput
		if !call.IsFrame() || json.Unmarshal(call.Body, &sent) != nil {
			return others(call)
		}
		if call.Function == "SendFunction" {
			frames <- events.SQSMessage{Body: *sent.MessageBody, ReceiptHandle: "none", Attributes: map[string]string{"MessageGroupId": *sent.MessageGroupId}}
		}
		return rig.Drop
	})
	return frames
}

func TestAFailureHoldsBackOnlyTheRestOfItsGroup(t *testing.T) {
	r := emulated(t)
	east, west := r.farParties(t)
	good, bad := east.begin(t, west, texts("good 0")...), east.begin(t, west, texts("bad 0")...)
	west.consume(t, 2)
	east.awaitAcknowledgements(t)
	frames := r.withholdFrames(t, func(call rig.Call) rig.Fault {
		if call.Function == "DeliverFunction" && call.Operation == "s3:PutObject" {
			return rig.Throttle
		}
		return rig.NoFault
	})
	var batch events.SQSEvent
	for i, send := range [][2]string{{bad, strings.Repeat("large enough for S3 ", 1000)}, {good, "good 1"}, {bad, "bad 2"}, {good, "good 2"}} {
		east.send(t, send[0], send[1])
		record := <-frames
		record.MessageId = fmt.Sprint(i)
		batch.Records = append(batch.Records, record)
	}
	answer := Must(west.Invoke("DeliverFunction", jsonOf(t, batch)))(t)
	Equal(t, string(answer), `{"batchItemFailures":[{"itemIdentifier":"0"},{"itemIdentifier":"2"}]}`, "answer")
	west.expect(t, "good 1", "good 2")
	r.cloud.Inject(nil)
	Equal(t, string(west.consume(t, 2)[1].Body()), "bad 2", "the retransmitted message")
}

// killSenderAfterCommit lets the send function store a message and do nothing more.
func (r regions) killSenderAfterCommit(t *testing.T, from party, handle, body string) {
	t.Helper()
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "SendFunction" && call.IsCommit() {
			return rig.KillAfter
		}
		return rig.NoFault
	})
	_, err := from.withoutRetries(t).Send(t.Context(), parley.SendRequest{Handle: handle, Messages: texts(body)})
	Equal(t, errors.Is(err, parley.ErrUnavailable), true, "the send is cut off")
	r.cloud.Inject(nil)
}

func TestTheStreamTransmitsForASenderThatDied(t *testing.T) {
	r := emulated(t)
	east, west := r.farParties(t)
	handle := east.begin(t, west)
	r.killSenderAfterCommit(t, east, handle, "opens the dialog")
	west.expect(t, "opens the dialog")
	east.awaitAcknowledgements(t)

	// With tick out of the way, nothing but the transmit function is left.
	r.killSenderAfterCommit(t, east, handle, "follows")
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "TickFunction" && call.IsFrame() {
			return rig.Drop
		}
		return rig.NoFault
	})
	west.expect(t, "follows")
}

func TestTheSweepMakesUpForASenderThatDied(t *testing.T) {
	r := emulated(t)
	lonely := r.ownStack(t, nil)
	sender, far := regions{east: lonely, west: r.west}.farParties(t)
	var handled atomic.Int32
	activated := lonely.newActivatedParty(t, func(batch parley.Batch) parley.Answer {
		handled.Add(int32(len(batch.Messages)))
		return parley.Answer{}
	})
	r.killSenderAfterCommit(t, sender, sender.begin(t, far), "to another region")
	r.killSenderAfterCommit(t, sender, sender.begin(t, activated), "to a handler")
	Equal(t, handled.Load(), 0, "messages handled without a sweep")
	Check(t, lonely.RunSchedule(everyMinute))
	far.expect(t, "to another region")
	Eventually(t, "the handler has run", func() bool { return handled.Load() == 1 })
}

// The rig runs no sweep in these, and the stack has no trigger on its stream.
func TestARepeatedSendMakesUpForASenderThatDied(t *testing.T) {
	r := emulated(t)
	lonely := r.ownStack(t, nil)
	sender, far := regions{east: lonely, west: r.west}.farParties(t)
	var handled atomic.Int32
	activated := lonely.newActivatedParty(t, func(parley.Batch) parley.Answer {
		handled.Add(1)
		return parley.Answer{}
	})
	handles := []string{sender.begin(t, activated), sender.begin(t, far)}
	var kills atomic.Int32
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "SendFunction" && call.IsCommit() && kills.Add(-1) >= 0 {
			return rig.KillAfter
		}
		return rig.NoFault
	})
	kills.Store(1)
	sender.send(t, handles[0], "to a handler")
	Eventually(t, "the handler has run", func() bool { return handled.Load() == 1 })
	kills.Store(1)
	sender.send(t, handles[1], "to another region")
	far.expect(t, "to another region")
}

func TestAFrameThatSQSRefusesIsSentAgainWithoutASweep(t *testing.T) {
	r := emulated(t)
	sender, far := regions{east: r.ownStack(t, nil), west: r.west}.farParties(t)
	handle := sender.begin(t, far, texts("opens the dialog")...)
	far.expect(t, "opens the dialog")
	sender.awaitAcknowledgements(t)
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "SendFunction" && call.IsFrame() {
			return rig.Deny
		}
		return rig.NoFault
	})
	sender.send(t, handle, "follows")
	far.expect(t, "follows")
}

func TestACommitIsTransmittedWhileItsNextReceiveWaits(t *testing.T) {
	r := emulated(t)
	east, west := r.farParties(t)
	local := east.begin(t, east)
	transmitted := make(chan struct{})
	note := sync.OnceFunc(func() { close(transmitted) })
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Function == "ReceiveFunction" && call.IsFrame() {
			note()
		}
		return rig.NoFault
	})
	committed := make(chan func(testing.TB) parley.CommitResult, 1)
	go func() {
		committed <- Must(east.Commit(t.Context(), parley.CommitRequest{
			Ops:  []parley.Op{{Begin: &parley.BeginRequest{From: east.name, To: west.name, Messages: texts("ping"), Encryption: new(false)}}},
			Next: &parley.ReceiveRequest{Queue: east.name, WaitSeconds: 20},
		}))
	}()
	select {
	case <-transmitted:
	case early := <-committed:
		t.Fatalf("the call ended before its frame left: %+v", early(t))
	}
	east.send(t, local, "ends the wait")
	Equal(t, len((<-committed)(t).Next.Messages), 1, "messages that the call was still waiting for")
}

func TestAFunctionAnswersBeforeItsDeadline(t *testing.T) {
	r := emulated(t)
	// The rig reports an invocation that runs into its timeout.
	impatient := r.ownStack(t, nil)
	p := impatient.newParty(t)
	impatient.SetTimeout(8 * time.Second)
	r.inject(t, func(call rig.Call) rig.Fault {
		if call.Stack == impatient.Stack {
			return rig.Hang
		}
		return rig.NoFault
	})
	swept := make(chan error, 1)
	go func() { swept <- impatient.RunSchedule(everyMinute) }()
	_, err := impatient.withoutRetries(t).Begin(t.Context(), parley.BeginRequest{From: p.name, To: p.name})
	Contains(t, fmt.Sprint(err), "the instance's storage failed")
	Contains(t, fmt.Sprint(<-swept), "deadline exceeded")
}
