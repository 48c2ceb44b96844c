package rig

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"
)

const (
	traceHeader = "X-Amzn-Trace-Id"
	frameDelay  = 700 * time.Millisecond
)

// Fault is what becomes of a call.
type Fault int

// The faults. The last three are for sqs:SendMessage, which is then reported as a success.
const (
	NoFault    Fault = iota
	Conflict         // another transaction holds an item
	Throttle         // the service refuses the call
	Deny             // IAM refuses the call, as it does until a new tag or alias has reached it
	LoseReply        // the call happens and the connection breaks
	Hang             // the call gets no answer
	KillBefore       // the function dies and the call does not happen
	KillAfter        // the call happens and the function dies
	Drop             // the message never arrives
	Repeat           // the message arrives now and again later
	Delay            // the message arrives late, perhaps behind others
)

// serve takes every call that a function makes to AWS.
func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	signed, _ := signatureOf(r)
	c.mutex.Lock()
	caller := c.environments[signed.accessKey]
	c.mutex.Unlock()
	if err != nil || caller == nil {
		panic(http.ErrAbortHandler)
	}
	f := caller.function
	operation, needs := needsOf(r, signed, body)
	if r.Header.Get(traceHeader) != "" && (signed.service == "sqs" || signed.service == "lambda") {
		c.problem("%s passed its lineage on in %s, so Lambda could take a long dialog for a loop", f.id, operation)
	}
	for _, need := range needs {
		if !f.authorize(need.action, need.resource) {
			refuse(w, "AccessDeniedException", nil)
			return
		}
	}
	call := Call{Stack: f.stack, Function: f.id, Operation: operation, Resource: needs[0].resource, Body: body}
	w = c.recordExchange(caller, call, w)
	switch fault := c.faultFor(call); fault {
	case NoFault:
		c.perform(w, r, call)
	case Conflict:
		conflict(w, call)
	case Throttle:
		refuse(w, "ThrottlingException", nil)
	case Deny:
		refuse(w, "AccessDeniedException", nil)
	case Hang:
		<-r.Context().Done()
	case Drop, Repeat, Delay:
		c.misdeliver(w, r, call, fault)
	default:
		if fault != KillBefore {
			c.perform(nowhere{}, r, call)
		}
		if fault != LoseReply {
			caller.kill()
		}
		panic(http.ErrAbortHandler)
	}
}

func (c *Cloud) faultFor(call Call) Fault {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.fault == nil {
		return NoFault
	}
	return c.fault(call)
}

type nowhere struct{}

func (nowhere) Header() http.Header            { return http.Header{} }
func (nowhere) Write(data []byte) (int, error) { return len(data), nil }
func (nowhere) WriteHeader(int)                {}

func (c *Cloud) perform(w http.ResponseWriter, r *http.Request, call Call) {
	if call.Operation == "lambda:Invoke" {
		c.invoke(w, r, call)
		return
	}
	endpoint := c.URL
	if strings.HasPrefix(call.Operation, "kms:") {
		call.Stack.keys.Do(call.Stack.createKeys)
		endpoint = c.kms.URL
	}
	request, err := http.NewRequestWithContext(context.WithoutCancel(r.Context()), r.Method, endpoint+r.URL.RequestURI(), bytes.NewReader(call.Body))
	if err != nil {
		panic(err)
	}
	request.Header = r.Header.Clone()
	request.Header.Del("Expect")
	response, err := c.http.Do(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	maps.Copy(w.Header(), response.Header)
	w.Header().Del("Connection")
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // the caller may have been killed
}

func (c *Cloud) invoke(w http.ResponseWriter, r *http.Request, call Call) {
	c.mutex.Lock()
	handler := c.handlers[call.Resource[strings.LastIndex(call.Resource, ":")+1:]]
	c.mutex.Unlock()
	if own := call.Stack.functionFor(call.Resource); own != nil {
		handler = own.invoke
	}
	switch {
	case handler == nil:
		w.Header().Set("X-Amzn-Errortype", "ResourceNotFoundException")
		http.Error(w, `{"Message": "Function not found"}`, http.StatusNotFound)
	case r.Header.Get("X-Amz-Invocation-Type") == "DryRun":
		w.WriteHeader(http.StatusNoContent)
	case r.Header.Get("X-Amz-Invocation-Type") == "Event":
		go func() { _, _ = handler(call.Body) }() // nobody hears how an event fares
		w.WriteHeader(http.StatusAccepted)
	default:
		answer, err := handler(call.Body)
		if err != nil {
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			answer = jsonOf(map[string]string{"errorType": "Error", "errorMessage": err.Error()})
		}
		_, _ = w.Write(answer) // the caller may have been killed
	}
}

func jsonOf(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return text.Bytes()
}

func refuse(w http.ResponseWriter, kind string, reasons []map[string]string) {
	w.Header().Set("X-Amzn-Errortype", kind)
	http.Error(w, string(jsonOf(map[string]any{"__type": kind, "message": "by the rig", "CancellationReasons": reasons})), http.StatusBadRequest)
}

func conflict(w http.ResponseWriter, call Call) {
	steps := convert[struct{ TransactItems []any }](json.RawMessage(call.Body)).TransactItems
	if steps == nil {
		refuse(w, "TransactionConflictException", nil)
		return
	}
	reasons := make([]map[string]string, len(steps))
	for i := range reasons {
		reasons[i] = map[string]string{"Code": "None"}
	}
	reasons[len(steps)-1]["Code"] = "TransactionConflict"
	refuse(w, "TransactionCanceledException", reasons)
}

func (c *Cloud) misdeliver(w http.ResponseWriter, r *http.Request, call Call, fault Fault) {
	if fault == Repeat {
		c.perform(nowhere{}, r, call)
	}
	message := convert[map[string]any](json.RawMessage(call.Body))
	if fault != Drop {
		// With another id, as if the five minutes of deduplication had passed.
		message["MessageDeduplicationId"] = rand.Text()
		call.Body, r = jsonOf(message), r.Clone(r.Context())
		time.AfterFunc(frameDelay, func() { c.perform(nowhere{}, r, call) })
	}
	fmt.Fprintf(w, `{"MessageId": "1", "MD5OfMessageBody": "%x"}`, md5.Sum([]byte(message["MessageBody"].(string))))
}
