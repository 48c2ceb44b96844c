package restores_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/changefile"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/dynamocapture"
	"github.com/parleymq/parley/pkg/internal/audit/secrets"
)

func timeOf(change int) time.Time { return time.Unix(1700000000+3600*int64(change), 0).UTC() }

func line(change int) string {
	return fmt.Sprintf(`{"op":"c","after":{"n":%d},"source":{"table":"t","ts_ms":%d}}`+"\n", change, timeOf(change).UnixMilli())
}

// Each way returns a function that ships one change.
var ways = map[string]func(*testing.T, *audittest.Instance) func(int){
	"requests": func(t *testing.T, child *audittest.Instance) func(int) {
		source := Must(debezium.Open(t.Context(), child.Shipper("shop"), debezium.Options{Transient: true}))(t)
		return func(change int) {
			Check(t, source.Take(t.Context(), "", Must(new(changefile.Parser).Parse([]byte(line(change))))(t)))
			Check(t, source.ReportIfAlive(t.Context()))
		}
	},
	"pipes": func(t *testing.T, child *audittest.Instance) func(int) {
		return func(change int) {
			Must(debezium.Ship(t.Context(), child.Shipper("shop"), io.MultiReader(strings.NewReader(line(change))), debezium.Options{}))(t)
		}
	},
	"a table's stream": func(t *testing.T, child *audittest.Instance) func(int) {
		return func(change int) {
			var record events.DynamoDBEventRecord
			Check(t, json.Unmarshal(fmt.Appendf(nil, `{"eventID":"e%d","eventName":"INSERT","eventSourceARN":"arn:table/t/stream/1",
				"dynamodb":{"ApproximateCreationDateTime":%d,"Keys":{"n":{"N":"%[1]d"}}}}`, change, timeOf(change).Unix()), &record))
			Check(t, dynamocapture.Ship(t.Context(), child.Shipper("shop"), []events.DynamoDBEventRecord{record}, secrets.Request{}))
		}
	},
}

// loseChange restores the child from before a change that the master has not got.
func loseChange(site *audittest.Site, ship func()) {
	site.Run()
	restore := site.Child.Backup()
	ship()
	site.TakeFrames()
	restore()
	site.Child.NoticeRestore()
}

func gapStarts(site *audittest.Site) (starts []time.Time) {
	site.Pass(time.Minute)
	for _, gap := range site.Lag()[0].CaptureGaps {
		starts = append(starts, gap.From)
	}
	return starts
}

func TestEachRestoreOfTheChildIsOneGapAndARestartIsNone(t *testing.T) {
	t.Parallel()
	for name, open := range ways {
		t.Run(name, func(t *testing.T) {
			site := audittest.New(t)
			ship := open(t, site.Child)
			ship(1)
			site.Child.Restart()
			ship(2)
			Equal(t, gapStarts(site), nil)

			loseChange(site, func() { ship(3) })
			ship(4)
			ship(5)
			Equal(t, gapStarts(site), []time.Time{timeOf(2)})

			loseChange(site, func() { ship(6) })
			ship(7)
			Equal(t, gapStarts(site), []time.Time{timeOf(2), timeOf(5)})
		})
	}
}

func TestAFileIsShippedAgainAndHasNoGap(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship := func(text string) {
		Must(debezium.Ship(t.Context(), site.Child.Shipper("shop"), strings.NewReader(text), debezium.Options{}))(t)
	}
	ship(line(1))
	loseChange(site, func() { ship(line(1) + line(2)) })
	ship(line(1) + line(2))
	Equal(t, gapStarts(site), nil)
	Equal(t, site.Lag()[0].Changes, 2)
}

func TestWriteTheChildsTable(t *testing.T) {
	audittest.SkipUnlessWriting(t)
	site := audittest.New(t)
	ways["a table's stream"](t, site.Child)(2)
	site.Child.WriteFixture(audit.ShippedTable)
}

func TestAnEarlierBuildsTableInAnotherStoreIsAGap(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	ship := ways["a table's stream"](t, site.Child)
	site.Child.Shipper("shop")
	site.Child.LoadFixture(audit.ShippedTable, "testdata/restores-1.json", `"first"`, `"an earlier store"`)
	ship(4)
	Equal(t, gapStarts(site), []time.Time{timeOf(2)})
}
