package changefile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit/image"
)

const (
	useJSON         = "set value.converter=org.apache.kafka.connect.json.JsonConverter, or debezium.format.value=json in Debezium Server"
	useDebezium     = "capture the database with Debezium, and set debezium.format.value=json"
	useMySQL        = "capture the database with Debezium's MySQL connector, and set debezium.format.value=json"
	usePostgres     = "use parley audit capture postgres, or Debezium's PostgreSQL connector with debezium.format.value=json"
	useStreamTarget = "from AWS DMS, use a Kinesis or Kafka target with MessageFormat=json-unformatted"
)

func refusal(format, remedy string) error {
	return fmt.Errorf("it is %s, which Parley does not read; %s", format, remedy)
}

// otherFormats are known by the members that their objects have.
var otherFormats = []struct {
	members      []string
	name, remedy string
}{
	{[]string{"database", "type", "isDdl"}, "Canal's format", useMySQL},
	{[]string{"database", "table", "type", "ts"}, "Maxwell's format", useMySQL},
	{[]string{"action", "schema", "table"}, "wal2json's format", usePostgres},
	{[]string{"op_type", "op_ts"}, "GoldenGate's format", useDebezium},
	{[]string{"eventName", "dynamodb"}, "a DynamoDB stream record", "deploy a child with CaptureStreamArn"},
	{[]string{"SequenceNumber", "Data"}, "a Kinesis record", "ship what its Data holds, as jq -r '.Data|@base64d' prints it"},
	{[]string{"Records"}, "a batch of AWS records", "ship what each holds, as jq -r '.Records[].Data|@base64d' prints it"},
}

var wal2jsonAction = regexp.MustCompile(`^"[BCIUDTM]"$`)

// refuseObject names the format of an object that is no event.
func refuseObject(members object) error {
	if wal2jsonAction.Match(members.get("action")) || bytes.HasPrefix(members.get("change"), []byte("[")) {
		return refusal("wal2json's format", usePostgres)
	}
	for _, format := range otherFormats {
		if !slices.ContainsFunc(format.members, func(name string) bool { return members.get(name) == nil }) {
			return refusal(format.name, format.remedy)
		}
	}
	return errors.New(`it has no "op", which in a Debezium change event is c, u, d, r or t; ` +
		`if ExtractNewRecordState has flattened it, take that transform out of the connector's settings`)
}

// refuseVariant names the events that have Debezium's fields and other contents.
func refuseVariant(envelope, source fields) error {
	if string(source.loose("connector")) == "mongodb" || source.isSet("collection") && !source.isSet("table") {
		return refusal("an event of Debezium's MongoDB connector", "set connector.class to the one for SQL Server, MySQL, Oracle or PostgreSQL")
	}
	// Avro's JSON wraps each value that can be null in an object that names its type.
	wrapped := bytes.HasPrefix(envelope.get("ts_ms"), []byte(`{"long"`)) || bytes.HasPrefix(source.get("snapshot"), []byte(`{"string"`))
	if wrapped || isAvroRecord(envelope.get("after")) || isAvroRecord(envelope.get("before")) {
		return refusal("Avro as kafka-avro-console-consumer prints it", useJSON)
	}
	return nil
}

func isAvroRecord(text []byte) bool {
	if !bytes.Contains(text, []byte(`.Value"`)) {
		return false
	}
	members := image.Parse(text)
	return len(members) == 1 && bytes.HasSuffix(members[0].Name, []byte(".Value")) && members[0].Value[0] == '{'
}

var dmsCSV = regexp.MustCompile(`^("?[IUD]"?|Op),`)

// refuseText names the format of what is no JSON.
func refuseText(text []byte) error {
	switch {
	case bytes.Contains(text, []byte("Struct{")):
		return refusal("what Kafka's StringConverter writes", useJSON)
	case dmsCSV.Match(text):
		return refusal("CSV, as AWS DMS writes it to S3", useStreamTarget)
	case bytes.HasPrefix(text, []byte{0}):
		return refusal("binary, as Avro and Protobuf are", useJSON)
	case !utf8.Valid(text):
		return errEncoding
	}
	return errors.New("not valid JSON at byte 1: an event must be a JSON object, alone or behind its key and a tab")
}
