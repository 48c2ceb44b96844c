package emulator

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	. "github.com/parleymq/parley/internal/check"
)

func TestDynoxideServesTheTablesAndMotoTheRest(t *testing.T) {
	SkipIfShort(t, "it needs an emulator")
	t.Setenv("PARLEY_DYNAMODB", "dynoxide")
	e := Must(startChosen())(t)
	table := e.Table(t, "eu-west-1")
	described := Must(dynamodb.NewFromConfig(e.Config("eu-west-1")).DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &table}))(t)
	Equal(t, strings.Contains(*described.Table.TableArn, Account), false, "the table is in moto's account")
	e.Bucket(t, "eu-west-1")
}
