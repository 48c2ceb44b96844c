package rig

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"
)

// Call is a request that a function makes to AWS.
type Call struct {
	Stack *Stack
	// Function is a logical id, such as SendFunction.
	Function string
	// Operation is named as in "dynamodb:TransactWriteItems".
	Operation string
	// Resource is the ARN of the first thing that the call touches.
	Resource string
	Body     []byte
}

// IsCommit reports whether the call is a conditional write to DynamoDB.
func (c Call) IsCommit() bool {
	return c.Operation == "dynamodb:TransactWriteItems" || c.Operation == "dynamodb:PutItem" || c.Operation == "dynamodb:DeleteItem"
}

// IsFrame reports whether the call sends a frame to another instance.
func (c Call) IsFrame() bool {
	return c.Operation == "sqs:SendMessage" && strings.HasSuffix(c.Resource, "-inbound.fifo")
}

// signature is the credential scope of a request's SigV4 header. The rig does not verify the rest.
type signature struct{ accessKey, region, service string }

func signatureOf(r *http.Request) (signature, bool) {
	credential, signed := strings.CutPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential=")
	if parts := strings.Split(credential, "/"); signed && len(parts) > 4 {
		return signature{parts[0], parts[2], parts[3]}, true
	}
	return signature{}, false
}

// need is an action on a resource, as IAM sees it.
type need struct{ action, resource string }

// needsOf names a request's operation and what IAM would ask for it.
func needsOf(r *http.Request, signed signature, body []byte) (string, []need) {
	_, name, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	operation := signed.service + ":" + name
	var fields struct {
		TableName, IndexName, QueueURL, KeyID, AliasName, TargetKeyID string
		TransactItems                                                 []map[string]struct{ TableName string }
		RequestItems                                                  map[string]json.RawMessage
	}
	if name != "" && json.Unmarshal(body, &fields) != nil {
		return operation, []need{{operation, "a request that is not JSON"}}
	}
	var needs []need
	onTable := func(action, table string) {
		if !strings.HasPrefix(table, "arn:") {
			table = arn("dynamodb", signed.region, "table/"+table)
		}
		needs = append(needs, need{action, table})
	}
	switch {
	case signed.service == "s3":
		return needsOfS3(r)
	case signed.service == "lambda":
		target := path.Base(path.Dir(r.URL.Path))
		if !strings.HasPrefix(target, "arn:") {
			target = arn("lambda", signed.region, "function:"+target)
		}
		return "lambda:Invoke", []need{{"lambda:InvokeFunction", target}}
	case signed.service == "sqs":
		// The region is the client's, so a queue that is sought in the wrong one is not found.
		queue := strings.Join([]string{"arn:aws:sqs", signed.region, path.Base(path.Dir(fields.QueueURL)), path.Base(fields.QueueURL)}, ":")
		needs = append(needs, need{strings.TrimSuffix(operation, "Batch"), queue})
	case operation == "kms:CreateAlias":
		needs = []need{{operation, arn("kms", signed.region, fields.AliasName)}, {operation, arn("kms", signed.region, "key/"+path.Base(fields.TargetKeyID))}}
	case signed.service == "kms":
		// An alias stays in the ARN, for the sake of kms:RequestAlias.
		needs = []need{{operation, arn("kms", signed.region, "key/"+fields.KeyID)}}
	case signed.service != "dynamodb":
		needs = []need{{operation, "*"}}
	case fields.TransactItems != nil:
		for _, step := range fields.TransactItems {
			for kind, item := range step {
				onTable("dynamodb:"+kind+"Item", item.TableName)
			}
		}
	case fields.RequestItems != nil:
		for table := range fields.RequestItems {
			onTable(operation, table)
		}
	case fields.IndexName != "":
		onTable(operation, fields.TableName+"/index/"+fields.IndexName)
	default:
		onTable(operation, fields.TableName)
	}
	return operation, needs
}

func needsOfS3(r *http.Request) (string, []need) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if key == "" {
		return "s3:ListObjects", []need{{"s3:ListBucket", "arn:aws:s3:::" + bucket}}
	}
	action := map[string]string{http.MethodGet: "s3:GetObject", http.MethodPut: "s3:PutObject", http.MethodDelete: "s3:DeleteObject"}[r.Method]
	return action, []need{{action, "arn:aws:s3:::" + bucket + "/" + key}}
}
